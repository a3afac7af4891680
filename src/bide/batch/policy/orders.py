"""Queue orders. Each is a function from a waiting job to a key, and the lowest key goes first.

The engine calls built-in orders and users' own in the same way, through the address of their
machine code. A new order therefore needs no new compilation of the engine.

The docstring of a built-in order is its help, in which a job's "limit" is its time limit, or its
predicted run time under `predict`. The constants of f1 to f4 are those published for these four
learned orders.
"""

import inspect
import math
import re
import threading
from collections.abc import Callable
from typing import Any

import numba

from bide.batch.policy.keys import (
    POOL_SIGNATURE,
    SITE_SIGNATURE,
    Job,
    Key,
    Sees,
    compile_for_site,
    compile_with_fewest_fields,
    frozen,
)
from bide.common.errors import InputError, quote
from bide.runtime.compiled import cached, inlined

MULTIFACTOR = -1  # stands in for the address of multifactor, whose key needs more than the job


class Order:
    """A named key function. `changes` says whether its keys change as jobs wait."""

    def __init__(
        self, key: Key, sees: Sees, code: Any = None, partitions: tuple[str, ...] = ()
    ) -> None:
        self.name: str = key.__name__
        self.summary = (inspect.getdoc(key) or "Your own order.").splitlines()[0]
        self.changes, self.needs_site = sees.wait, sees.site
        self._key, self._sees, self._partitions = key, sees, partitions
        self._code: Any = None if sees.site else code
        self._site_code: Any = code if sees.site else None
        self._for_partitions: dict[tuple[str, ...], Order] = {}
        self._lock = threading.Lock()

    def __call__(self, job: Job) -> float:
        return self._key(job)

    def __repr__(self) -> str:
        return f"<Order {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the key and not its machine code, so that another process compiles it again."""
        return (order, (self._key,)) if self.own_key else (_built_in, (self.name,))

    @property
    def own_key(self) -> Key | None:
        """The key function if a user wrote it, and None for a built-in order."""
        return None if self.name in _BUILT_IN else self._key

    @property
    def address(self) -> int:
        """The address of the key's machine code, which stays valid as long as this object lives."""
        if self._key is multifactor:
            return MULTIFACTOR
        if self.needs_site:
            raise InputError(
                f"order {self.name!r} reads a job's memory, GPUs, nodes or partition, which one "
                f"pool of processors lacks. Use slurm:{self.name} with --site."
            )
        with self._lock:
            if self._code is None:
                entry = _entry_point(self._key)
                self._code = cached(entry, numba.cfunc, POOL_SIGNATURE, error_model="numpy")
        return int(self._code.address)

    @property
    def site_address(self) -> int:
        """Like `address`, for the code that a site's scheduler calls. See `SITE_SIGNATURE`."""
        with self._lock:
            if self._site_code is None and self.own_key:
                self._site_code = compile_for_site(self._key, self._sees, self._partitions)
            elif self._site_code is None:
                entry = _site_entry_point(self._key)
                self._site_code = cached(entry, numba.cfunc, SITE_SIGNATURE, error_model="numpy")
        return int(self._site_code.address)

    def for_partitions(self, names: tuple[str, ...]) -> "Order":
        """Return this order for a site with these partitions, so that its key sees their names."""
        if not self.needs_site:
            return self
        named = Order(self._key, self._sees, partitions=names)
        return self._for_partitions.setdefault(names, named)


def fcfs(job: Job) -> float:
    """First come, first served."""
    return job.submit


def lcfs(job: Job) -> float:
    """Last come, first served."""
    return -job.submit


def sjf(job: Job) -> float:
    """Shortest time limit first."""
    return job.predicted


def ljf(job: Job) -> float:
    """Longest time limit first."""
    return -job.predicted


def narrowest(job: Job) -> float:
    """Fewest CPUs first."""
    return job.procs


def widest(job: Job) -> float:
    """Most CPUs first."""
    return -job.procs


def saf(job: Job) -> float:
    """Smallest jobs first, by CPUs × time limit."""
    return job.predicted * job.procs


def laf(job: Job) -> float:
    """Largest jobs first, by CPUs × time limit."""
    return -job.predicted * job.procs


def srf(job: Job) -> float:
    """Short jobs with many CPUs first, by time limit ÷ CPUs."""
    return job.predicted / job.procs


@inlined
def _log_submit(job: Job) -> float:
    return math.log10(max(job.submit, 1.0))


def f1(job: Job) -> float:
    """Small and early jobs first, by log10(limit)·CPUs + 870·log10(submit time)."""
    return math.log10(job.predicted) * job.procs + 870 * _log_submit(job)


def f2(job: Job) -> float:
    """Small and early jobs first, by √limit·CPUs + 25600·log10(submit time)."""
    return math.sqrt(job.predicted) * job.procs + 25600 * _log_submit(job)


def f3(job: Job) -> float:
    """Small and early jobs first, by limit·CPUs + 6.86e6·log10(submit time)."""
    return job.predicted * job.procs + 6.86e6 * _log_submit(job)


def f4(job: Job) -> float:
    """Small and early jobs first, by limit·√CPUs + 5.3e5·log10(submit time)."""
    return job.predicted * math.sqrt(job.procs) + 5.3e5 * _log_submit(job)


def wfp3(job: Job) -> float:
    """Old and short jobs with many CPUs first, by (wait ÷ limit)³·CPUs."""
    ratio = job.wait / job.predicted
    return -(ratio * ratio * ratio) * job.procs


def unicep(job: Job) -> float:
    """Old and short jobs with few CPUs first, by wait ÷ (limit·log2(CPUs, at least 2))."""
    return -job.wait / (math.log2(max(job.procs, 2.0)) * job.predicted)


def multifactor(job: Job) -> float:
    """Slurm's priority, which is a weighted sum of age, size and fair share."""
    raise TypeError("multifactor depends on the machine and its users: the engine computes it")


_FIXED = (fcfs, lcfs, sjf, ljf, narrowest, widest, saf, laf, srf, f1, f2, f3, f4)
_CHANGING = (wfp3, unicep, multifactor)

ORDERS = {
    key.__name__: Order(inlined(key), Sees(wait=key in _CHANGING, site=False))
    for key in _FIXED + _CHANGING
}
_BUILT_IN = frozenset(ORDERS)


def order(key: Key) -> Order:
    """Compile a queue order of your own, which policy specs can then name. Lowest first.

    `key` gets a job with `submit`, `wait`, `request`, `predicted`, `procs` and `user`. On a site
    it also has `memory` in megabytes, `gpus`, `nodes`, and the name of its `partition`.
    """
    key = getattr(key, "py_func", key)
    name = getattr(key, "__name__", "")
    if not inspect.isfunction(key) or not re.fullmatch(r"\w+", name):
        raise InputError(f"@bide.order needs a function made with def, not {quote(name or key)}.")
    if name in _BUILT_IN:
        raise InputError(f"{name!r} is a built-in order. Give your function another name.")
    key = frozen(key)
    ORDERS[name] = made = Order(key, *compile_with_fewest_fields(key))
    return made


def _built_in(name: str) -> Order:
    return ORDERS[name]


def _entry_point(key: Key) -> Callable[..., float]:
    """Wrap a built-in key in a function of six scalars, which is how the engine calls it."""

    def entry(s: float, r: float, predicted: float, n: float, user: int, w: float) -> float:
        return key(Job(s, r, predicted, n, user, w))

    entry.__qualname__ = key.__name__  # Numba names the cache file after this
    return entry


def _site_entry_point(key: Key) -> Callable[..., float]:
    """Wrap a built-in key for a site's scheduler. No built-in key reads the last four scalars."""

    def entry(
        s: float, r: float, predicted: float, n: float, user: int, w: float,
        memory: float, gpus: float, nodes: float, partition: int,
    ) -> float:  # fmt: skip
        return key(Job(s, r, predicted, n, user, w))

    entry.__qualname__ = f"{key.__name__}_on_site"
    return entry
