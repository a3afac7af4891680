"""Bounds the work of replays that the user did not ask for by name.

With a long queue, some policies take a thousand times as long as others. So the replay of a
default policy is stopped once it has done too much work, and the policy is left out. Work is
estimated from the engine's pauses and never read from a clock, so the same policies are left out
on any machine and with any number of threads. Its unit is about a second of one core.
"""

import math
from collections.abc import Callable, Sequence

from bide.batch.workload.jobs import Workload
from bide.batch.workload.on_site import OnSite
from bide.render.parts import Row

_PER_PAUSE, _PER_PAUSE_ON_SITE, _PER_JOB = 0.1, 0.03, 5e-7
# Seven default policies that all use this up still end within a minute on two cores.
_ALLOWED, _ALLOWED_PER_JOB = 15.0, 2e-5
_TIMES_THE_REST = 3  # A replay may always do this many times the work of one that must run.


class TooSlowError(Exception):
    """A replay has used up its allowance."""


class Meter:
    """Adds up the work of one replay, and raises `TooSlowError` when that is too much.

    `rest` returns the work of the slowest replay that must run beside this one. It is called only
    once `allowed` is used up, so it may wait for those replays to end.
    """

    def __init__(
        self, workload: Workload, allowed: float = math.inf, rest: Callable[[], float] = float
    ) -> None:
        self.work, self._allowed, self._rest = _PER_JOB * len(workload), allowed, rest
        self._per_pause = _PER_PAUSE_ON_SITE if isinstance(workload, OnSite) else _PER_PAUSE

    @property
    def share_used(self) -> float:
        return min(self.work / self._allowed, 1)

    def pause(self) -> None:
        self.work += self._per_pause
        if self.work > self._allowed:
            self._allowed = max(self._allowed, _TIMES_THE_REST * self._rest())
            if self.work > self._allowed:
                raise TooSlowError


def allowance(workload: Workload) -> float:
    """Return the work that a default policy may do in a replay of all these jobs."""
    return max(_ALLOWED, _ALLOWED_PER_JOB * len(workload))


def left_out_row(label: str, *flags: str) -> Row:
    """Return an entry of the JSON key `left_out`. `flags` and their values make the policy run."""
    return {"policy": label, "ask_with": list(flags)}


def left_out_sentence(rows: Sequence[Row]) -> str:
    *others, last = (row["policy"] for row in rows)
    names = f"{'; '.join(others)}; and {last}" if others[1:] else " and ".join([*others, last])
    return (
        f"Left out, because the queue is so long that {'they' if others else 'it'} would take far "
        f"longer than the rest: {names}."
    )
