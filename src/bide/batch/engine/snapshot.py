"""Starts the engine from a snapshot of a busy machine, instead of from an empty one.

A snapshot lists the finished, running and waiting jobs at one moment. The engine first replays
that history with the scheduler switched off, starting each job when it really started. This builds
up fair-share usage, the users' run times and the starvation marks exactly as a replay would. The
policy then takes over the waiting jobs.

A snapshot does not hold the scheduler's earlier decisions, so these begin afresh: the head that
`commit` held, the promised start times, an inspector's rejections, and the heads that `fattened`
has already let a job pass.
"""

from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.engine import hooks
from bide.batch.engine.loop import State, Stop, advance, restart
from bide.batch.engine.pool_model import QUEUE_MODEL
from bide.batch.engine.rules import pool, profile
from bide.batch.engine.rules.groups import waiting_jobs
from bide.batch.engine.rules.queue_order import enqueue, promote_starved
from bide.batch.engine.rules.sorted_queue import at, clear, find, insert, size
from bide.batch.engine.rules.view import NEVER, Phase, View
from bide.batch.engine.state import new_state
from bide.batch.engine.truth import Log
from bide.batch.policy.spec import Policy, Predictor
from bide.batch.workload.jobs import Workload
from bide.common.units import MINUTE
from bide.runtime.compiled import bound, inlined, kernel, one, record

Ints = NDArray[np.int64]
UNKNOWN = 2**60  # a start or end that has not happened yet; it is later than any real time
_AHEAD_OF_ALL = -(2.0**52)  # below all built-in orders' keys; adding a position to it is exact


class Jobs(NamedTuple):
    """A table of jobs, with one array per column. `request` is the time limit."""

    submit: Ints
    start: Ints
    end: Ints
    request: Ints
    procs: Ints
    user: Ints

    @property
    def size(self) -> int:
        return len(self.submit)

    def only(self, rows: NDArray[np.int64 | np.bool_] | slice) -> "Jobs":
        return Jobs(*(each[rows] for each in self))

    def joined(self, other: "Jobs") -> "Jobs":
        return Jobs(*map(np.concatenate, zip(self, other, strict=True)))

    def with_overdue_extended(self, now: int) -> "Jobs":
        """Return the jobs with one more minute for each that still runs past its time limit."""
        elapsed = now - self.start
        overdue = (self.end == UNKNOWN) & (self.request <= elapsed)
        return self._replace(request=np.where(overdue, elapsed + MINUTE, self.request))


@dataclass(frozen=True)
class Snapshot:
    """What is known about one pool of processors at the time `now`."""

    now: int
    procs: int
    jobs: Jobs  # the finished, running and waiting jobs, in any order
    downtime: tuple[tuple[int, int, int], ...] = ()  # begin, end and processors out of service
    zero: int = 0  # the time from which orders count submit times and `interval` counts its ticks

    @cached_property
    def finished(self) -> Jobs:
        return self.jobs.only(self.jobs.end != UNKNOWN)

    @cached_property
    def running(self) -> Jobs:
        return self.jobs.only((self.jobs.start != UNKNOWN) & (self.jobs.end == UNKNOWN))

    @cached_property
    def waiting(self) -> Jobs:
        return self.jobs.only(self.jobs.start == UNKNOWN)


def snapshot_at(now: int, jobs: Jobs, procs: int, history: int) -> Snapshot:
    """Return what was known at `now` about a whole schedule, whose jobs are in arrival order.

    Jobs that ended more than `history` seconds earlier are left out.
    """
    jobs = jobs.only(slice(int(np.searchsorted(jobs.submit, now, side="right"))))
    jobs = jobs.only(np.flatnonzero(jobs.end > now - history))
    start, end = (np.where(times <= now, times, UNKNOWN) for times in (jobs.start, jobs.end))
    return Snapshot(now, procs, jobs._replace(start=start, end=end))


class SnapshotSimulator:
    """Simulates the future of a snapshot under a policy, as often as wanted.

    With `keep_order`, the waiting jobs keep the order of their rows and stay ahead of later
    arrivals. That needs a policy with a fixed order and no promises. `most_arrivals` is the largest
    number of later arrivals that `start` will be given. The other keywords are as in `new_state`.
    After `start`, an agent may read or drive `state`.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        *,
        keep_order: bool = False,
        most_arrivals: int = 0,
        inspected: bool = False,
        picks: bool = False,
        ranks: bool = False,
    ) -> None:
        if keep_order and (policy.promises or policy.order.changes):
            raise ValueError(f"'{policy}' cannot keep the order of a queue")
        if most_arrivals and policy.cluster_nodes:
            raise ValueError("Slurm's size factor is known only for the jobs of the snapshot")
        self._now, self._keep_order = snapshot.now, keep_order
        self._policy = policy  # This keeps the machine code of its orders alive.
        now, jobs = snapshot.now, snapshot.jobs.with_overdue_extended(snapshot.now)
        submit = np.minimum(np.minimum(jobs.submit, jobs.start), now)
        # The engine numbers jobs in arrival order, so it needs a mapping to and from rows.
        self._row_of_job = np.argsort(submit, kind="stable")
        self._job_of_row = np.argsort(self._row_of_job)
        self._waiting = self._job_of_row[jobs.start == UNKNOWN]
        self._jobs = jobs = jobs._replace(submit=submit).only(self._row_of_job)

        capacity = jobs.size + most_arrivals
        self._columns = np.ones((4, capacity), np.int64)
        self._columns[:, : jobs.size] = jobs.submit, _run_times(jobs), jobs.request, jobs.procs
        read_only = self._columns.view()
        read_only.flags.writeable = False
        submit, run, request, procs = read_only
        users, user_ids = np.zeros(capacity, np.int32), np.zeros(capacity, np.int64)
        log = Log(submit, run, request, procs, users, user_ids)
        # Jobs may still run on nodes that are being drained, so the machine grows to hold them.
        self._procs = max(snapshot.procs, int(snapshot.running.procs.sum()), int(procs.max()))
        sizes = {"procs": procs, "request": request} if policy.cluster_nodes else {}
        downtime = tuple(each for each in snapshot.downtime if each[1] > now)
        self.state = new_state(
            Workload(pl.DataFrame(sizes), self._procs, "", zero=snapshot.zero, downtime=downtime),
            policy,
            inspected=inspected,
            picks=picks,
            ranks=ranks,
            capacity=capacity,
            log=log,
            most_running=capacity,  # Nothing says that the history fitted this machine.
        )
        self._history = _history_state(self.state, jobs.start, now)

    def start(
        self,
        runs: Ints | None = None,
        arrivals: Jobs | None = None,
        ranker: Callable[[State], int] | None = None,
    ) -> None:
        """Bring the state to the moment of the snapshot, just before the policy's first decision.

        `runs` has the run time to assume for each row. By default, unfinished jobs run to their
        limits. `arrivals` are the jobs that come later, in arrival order, and each runs for its end
        less its start. A ranker must see the history too, so pass its function that runs a state.
        """
        jobs, state, history = self._jobs, self.state, self._history
        count, log, users = jobs.size, state.truth.log, jobs.user
        log_runs = _run_times(jobs) if runs is None else runs[self._row_of_job]
        self._columns[1, :count] = np.minimum(log_runs, jobs.request)
        if arrivals is not None:
            count, users = count + arrivals.size, np.concatenate([users, arrivals.user])
            self._columns[:, jobs.size : count] = (
                np.maximum(arrivals.submit, self._now + 1),
                _run_times(arrivals),
                arrivals.request,
                np.minimum(arrivals.procs, self._procs),
            )
        ids, log.user[:count] = np.unique(users, return_inverse=True)
        log.user_ids[: len(ids)] = ids

        restart(state, 0, count)
        history.visible.progress["started"] = 0  # type: ignore[attr-defined]
        run = ranker or bound(advance, history)
        while run(history) != Stop.FINISHED:
            pass
        _hand_over(state.visible, self._waiting, self._keep_order)

    def queue(self) -> list[int]:
        """Return the rows of the waiting jobs, highest priority first."""
        rows: list[int] = self._row_of_job[waiting_jobs(self.state.visible)].tolist()
        return rows

    def free_procs(self) -> int:
        return int(self.state.visible.machine["free"])

    def finish(self) -> Ints:
        """Simulate until every job has started, and return the start time of each row.

        The policy must be one that asks no agent and no Python discipline.
        """
        run = bound(advance, self.state)
        while (stop := run(self.state)) == Stop.PAUSED:
            pass
        assert stop == Stop.FINISHED
        starts: Ints = self.state.visible.jobs["start"][self._job_of_row]
        return starts


def _run_times(jobs: Jobs) -> Ints:
    """Return the run time of each finished job, and the time limit of each other one."""
    return np.where(
        jobs.end == UNKNOWN, jobs.request, (jobs.end - jobs.start).clip(1, jobs.request)
    )


# The history is replayed by a machine model of its own, which shares the arrays of the real view.

_START = record(time="i8", job="i8")
_PROGRESS = record(started="i8", until="i8")
HistoryView = namedtuple("HistoryView", (*View._fields, "starts", "progress"))  # type: ignore[misc]


def _history_state(state: State, starts: Ints, now: int) -> State:
    """Return a state that shares the arrays of `state`, and starts each job at its given time."""
    started = np.argsort(starts, kind="stable")[: np.count_nonzero(starts != UNKNOWN)]
    recorded = np.full(len(started) + 1, NEVER, _START)  # The last entry never falls due.
    recorded["time"][:-1], recorded["job"][:-1] = starts[started], started
    progress, rules = one(_PROGRESS), state.visible.rules.base.copy()[0]
    progress["until"] = now
    rules["keeps_profile"] = False  # The profile is about the future, so `_hand_over` fills it.
    rules["groups"] = False  # Alike jobs may have started in any order.
    view: Any = HistoryView._make((*state.visible._replace(rules=rules), recorded, progress))
    return State(state.truth, view)


@inlined
def _admit_past_job(view: View, job: int) -> None:
    enqueue(view, job)


@inlined
def _start_recorded_jobs(view: Any) -> int:
    now, progress = view.machine.now, view.progress
    if view.memo.phase == Phase.DONE:  # The first instant has not begun.
        return hooks.NO_QUESTION
    if view.rules.starve != NEVER:
        promote_starved(view)
    while view.starts[progress.started].time <= now:
        pool.start_waiting(view, find(view.queue, view.starts[progress.started].job))
        progress.started += 1
    return Stop.FINISHED.value if now == progress.until else hooks.NO_QUESTION


@inlined
def _next_recorded_start(view: Any) -> int:
    wake_up = min(view.starts[view.progress.started].time, view.progress.until)
    if view.rules.predict != Predictor.REQUEST:
        wake_up = min(wake_up, pool.next_expiry(view))
    return int(wake_up)


@inlined
def _never_finished(view: View) -> bool:
    """The history ends at the moment of the snapshot, even if the queue empties earlier."""
    return False


hooks.register(
    HistoryView,
    QUEUE_MODEL._replace(
        admit=_admit_past_job,
        schedule=_start_recorded_jobs,
        finished=_never_finished,
        next_wake_up=_next_recorded_start,
    ),
)


@kernel
def _hand_over(view: View, waiting: Ints, keep_order: bool) -> None:
    """Put the running jobs in the profile, and admit the waiting ones as the policy does."""
    pool.follow_clock(view)
    if view.rules.keeps_profile:
        for position in range(size(view.running)):
            details = view.jobs[at(view.running, position).job]
            end = details.start + details.request
            profile.add(view.profile, view.machine.now, end, -details.procs)
    clear(view.queue)
    for place, job in enumerate(waiting):
        if keep_order:
            details = view.jobs[job]
            insert(view.queue, _AHEAD_OF_ALL + place, job, details.procs, details.predicted)
        else:
            hooks.admit(view, job)
