"""Builds the engine's state for a workload and a policy, on a pool of identical processors."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import bide.batch.engine.pool_model  # noqa: F401 (It registers the hooks of the views.)
from bide.batch.engine.loop import State, restart
from bide.batch.engine.rules import profile
from bide.batch.engine.rules.holes import new_holes
from bide.batch.engine.rules.queue_order import BadKeyError
from bide.batch.engine.rules.sorted_queue import ENTRY, SPAN, SortedQueue
from bide.batch.engine.rules.view import (
    ARRIVAL,
    EDGE,
    ENDED,
    JOB,
    MACHINE,
    MEMO,
    OFFER,
    RANK,
    RANKED,
    RULES,
    USER,
    Discipline,
    PickingView,
    PlainView,
    PromisingView,
    View,
)
from bide.batch.engine.truth import Log, new_truth
from bide.batch.policy.orders import MULTIFACTOR, ORDERS
from bide.batch.policy.spec import OPTIONS, Policy, Predictor, require_pool_policy
from bide.batch.workload.jobs import Workload, column, numbers_of
from bide.common.errors import InputError
from bide.common.units import MINUTE
from bide.runtime.compiled import one
from bide.workers.forks import fork_safe

_RUNNING_SLACK = 16  # entries per running job in `view.running`, so that they seldom move


def new_state(
    workload: Workload,
    policy: Policy,
    *,
    inspected: bool = False,
    picks: bool = False,
    ranks: bool = False,
    capacity: int | None = None,
    log: Log | None = None,
    most_running: int | None = None,
) -> State:
    """Return an empty machine that is ready to replay the first `capacity` jobs.

    `restart` moves it to other jobs. `inspected`, `picks` and `ranks` say which questions an agent
    will answer. Pass the workload's `engine_log` to share it between states. `most_running` bounds
    how many jobs run at once, and is by default the number of processors.

    The state points at the machine code of the policy's orders, so keep the policy alive.
    """
    require_pool_policy(policy)
    jobs = len(workload) if capacity is None else capacity
    at_once = min(jobs, most_running or workload.procs)
    machine = one(MACHINE)
    machine["procs"] = workload.procs
    log, edges = log or engine_log(workload), _downtime_edges(workload.downtime, workload.procs)
    if policy.cluster_nodes:
        log = log._replace(size_factors=slurm_size_factors(workload, policy))
    rules = _engine_rules(policy, workload, inspected, picks, ranks)
    steps = profile.capacity(jobs, len(edges))  # Pages that are never touched take no memory.
    view_type = PromisingView if policy.promises else PickingView if picks else View
    if _is_plain(policy) and not (inspected or picks or ranks or workload.downtime):
        view_type = PlainView
    view = view_type(
        rules=rules,
        machine=machine,
        memo=one(MEMO),
        jobs=np.zeros(jobs, JOB),
        users=np.zeros(len(log.user_ids) + 1, USER),
        queue=_new_queue(jobs),
        running=_new_queue(min(2 * jobs, _RUNNING_SLACK * at_once)),
        reports=np.zeros(at_once, np.int64),
        downtime=edges,
        profile=profile.new_profile(steps if rules["keeps_profile"] else 0),
        plan=profile.new_profile(steps if rules["plans"] else 0),
        holes=new_holes(),
        bookings=np.zeros(jobs * policy.promises, np.int64),
        offered=np.zeros(OFFER, np.int64),
        ranks=np.zeros(jobs * ranks, RANK),
        ended=np.zeros(jobs * ranks, ENDED),
        size_factors=np.zeros(min(jobs, len(log.size_factors))),
    )
    state = State(new_truth(log, at_once), view)
    restart(state, 0, jobs)
    return state


def engine_log(workload: Workload) -> Log:
    """Return the workload's columns as arrays, after checking what compiled code relies on."""
    users = numbers_of(workload, "user").to_numpy()
    ids = np.sort(pl.Series(users).unique().to_numpy())
    submit, run, request, procs = (column(workload, name) for name in Log._fields[:4])
    user = np.searchsorted(ids, users).astype(np.int32)
    log = Log(submit, run, request, procs, user, user_ids=ids.astype(np.int64))
    sound = (
        len(workload) > 0
        and log.submit[0] >= 0
        and (log.submit[1:] >= log.submit[:-1]).all()
        and ((log.run > 0) & (log.run <= log.request)).all()
        and ((log.procs > 0) & (log.procs <= workload.procs)).all()
    )
    if not sound:
        raise InputError(
            f"{workload.name}: the jobs are unsorted, or one cannot run on this machine. "
            "Get workloads from bide.read or bide.generate, which clean them."
        )
    return log


@fork_safe
def slurm_size_factors(workload: Workload, policy: Policy) -> NDArray[np.float64]:
    """Return each job's size factor, as Slurm's multifactor plugin computes it.

    Take a job with n nodes, c CPUs and a time limit of L minutes, on a cluster of N nodes and C
    CPUs. Its size is (n/N + c/C) / 2, or max(c, n·C/N) / (L·C) when size is relative to time. GPUs
    never count. The source is `set_priority_factors` in Slurm.
    """
    assert policy.cluster_nodes and policy.cluster_cpus
    cpus_per_node = policy.cluster_cpus / policy.cluster_nodes

    def logged(resource: str) -> pl.Expr:
        name = "procs" if resource == workload.resource else resource
        count = pl.col(name) if name in workload.jobs else pl.lit(0)
        return pl.when(count > 0).then(count)

    # Where the log lacks one of the two counts, the job is taken to fill average nodes.
    nodes = pl.coalesce(logged("nodes"), (logged("cpus") / cpus_per_node).ceil(), 1)
    cpus = pl.coalesce(logged("cpus"), nodes * cpus_per_node)
    if policy.favor in ("short", "long"):
        minutes = (pl.col("request") / MINUTE).ceil()
        size = pl.max_horizontal(cpus, nodes * cpus_per_node) / minutes / policy.cluster_cpus
    else:
        size = (nodes / policy.cluster_nodes + cpus / policy.cluster_cpus) / 2
    factor = (1 - size if policy.favor in ("small", "long") else size).clip(0, 1)
    return workload.jobs.with_columns(factor=factor)["factor"].to_numpy(writable=True)


def state_bytes(state: State) -> list[NDArray[np.uint8]]:
    """Return writable byte views of everything in the state that can change.

    Copy them to save a state, and assign to them to restore it. NumPy copies bytes much faster
    than records.
    """
    return [array.view(np.uint8) for array in _mutable_arrays(state)]


@contextmanager
def reporting_bad_keys(policy: Policy) -> Iterator[None]:
    """Turn a failure of the policy's order in compiled code into an InputError."""
    try:
        yield
    except BadKeyError:
        raise InputError(
            f"policy '{policy}': its order raised an error or gave NaN for a job. Look for 0 / 0 "
            "or the root of a negative number; job.wait is 0 on arrival."
        ) from None


def _engine_rules(
    policy: Policy, workload: Workload, inspected: bool, picks: bool, ranks: bool
) -> Any:
    rules = one(RULES)
    for name, option in OPTIONS.items():
        rules[name] = option.kind.encode(getattr(policy, name))
    rules["discipline"] = Discipline["PYTHON" if policy.custom else policy.discipline.upper()]
    rules["order"] = ARRIVAL if policy.order is ORDERS["fcfs"] else policy.order.address
    rules["order_changes"] = policy.order.changes
    rules["inspected"], rules["picks"], rules["ranks"] = inspected, picks, ranks
    rules["zero"], rules["commit"] = workload.zero, picks or policy.commit
    if ranks and policy.order is ORDERS["fcfs"]:  # A ranker's scores replace only the default.
        rules["order"], rules["backfill"] = RANKED, rules["backfill"] or RANKED

    downtime = bool(workload.downtime)
    rules["promises"] = policy.promises
    rules["limits_users"] = policy.user_jobs is not None or policy.user_procs is not None
    rules["tracks_usage"] = MULTIFACTOR in (rules["order"], rules["backfill"])
    rules["tracks_runs"] = picks or rules["predict"] != Predictor.REQUEST
    rules["keeps_profile"] = policy.promises or downtime
    rules["plans"] = policy.discipline == "fattened" or (
        policy.discipline == "easy"
        and (downtime or policy.reservations > 1 or policy.horizon is not None)
    )
    has_agent = picks or ranks or policy.custom or (inspected and not policy.inspect)
    rules["groups"] = not has_agent
    reads_more = policy.order.changes or policy.backfill or policy.starve is not None
    rules["groups_by_size"] = not (reads_more or rules["limits_users"])
    return rules


def _is_plain(policy: Policy) -> bool:
    bare = policy in (Policy("strict", policy.order), Policy("easy", policy.order))
    return bare and policy.order is not ORDERS["multifactor"]


def _downtime_edges(downtime: Iterable[tuple[int, int, int]], machine: int) -> Any:
    """Return one `EDGE` for each time at which processors go out of service or come back."""
    changes: Counter[int] = Counter()
    for begin, end, procs in downtime:
        changes[begin] += procs
        changes[end] -= procs
    times = sorted(changes)
    down = accumulate(changes[time] for time in times)
    return np.array([(t, min(n, machine)) for t, n in zip(times, down, strict=True)], EDGE)


def _new_queue(capacity: int) -> SortedQueue:
    return SortedQueue(np.zeros(capacity, ENTRY), one(SPAN))


def _mutable_arrays(part: Any) -> Iterator[Any]:
    if isinstance(part, Log):
        return
    if isinstance(part, tuple):
        for member in part:
            yield from _mutable_arrays(member)
    else:
        yield part.base if isinstance(part, np.void) else part
