"""Replays a table of requests on a site."""

import copy
import time
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from bide.batch.engine.loop import Stop, advance
from bide.batch.engine.rules.sorted_queue import jobs_in
from bide.batch.engine.rules.view import NEVER
from bide.common.errors import InputError
from bide.common.progress import Progress, silent
from bide.runtime.compiled import calling
from bide.runtime.threads import stop_if_cancelled
from bide.slurm.scheduler.replay import Replay as Replay
from bide.slurm.scheduler.rules.view import NONE, Reason, Status
from bide.slurm.scheduler.state import AnySteering, new_state
from bide.slurm.scheduler.state import Steering as Steering
from bide.slurm.scheduler.tables.kinds import Kinds
from bide.slurm.scheduler.tables.reason_names import reason_names
from bide.slurm.site.model import Site
from bide.slurm.workload.soundness import require_sound_jobs, require_sound_site


class Pending(NamedTuple):
    """Why a watched job is pending, from `time` on."""

    time: int
    reason: str
    priority: int | None  # None while it is not in the queue, or if an order steers the queue
    jobs_ahead: int
    planned_start: int | None  # the start that backfill has reserved nodes for


Watch = tuple[int, Callable[[Pending], None]]
"""A row, and a function to call whenever that job's reason for waiting changes."""


def refusals(site: Site, jobs: pl.DataFrame) -> pl.Series:
    """Return for each job why the site could never run it, or null if it could."""
    return Kinds(site, jobs).refusals()


class SiteSimulator:
    """Replays jobs that the site could run, in order of `submit`.

    With `begin`, nothing is scheduled before that time, and the jobs whose column `started` is
    earlier start then, on the nodes in `started_on`. Without `explain`, attempts have no pending
    reason, and a replay with a long queue is faster.
    """

    def __init__(
        self,
        site: Site,
        jobs: pl.DataFrame,
        steering: AnySteering = None,
        begin: int | None = None,
        explain: bool = True,
    ) -> None:
        self.seconds = 0.0  # the time spent in replays, not counting compiling or loading
        self.plan_changes = 0  # of backfill's plan, which measure its work alike on any machine
        require_sound_site(site)
        require_sound_jobs(jobs)
        self._kinds, self._jobs = Kinds(site, jobs), jobs
        self._steering, self._begin, self._explain = steering, begin, explain
        self._reasons = reason_names(len(self._kinds.hardware.tres))
        if not (refused := self._kinds.refusals().is_not_null().arg_true()).is_empty():
            row = refused[0]
            raise InputError(
                f"job {jobs['job_id'][row]} is {self._kinds.refusals()[row]}, so {site.name} "
                "could never run it. Read the log with this site, which skips and counts such jobs."
            )

    def steered(self, steering: AnySteering) -> Self:
        """Return a simulator of the same jobs with other steering, which shares their tables."""
        other = copy.copy(self)
        other._steering = steering
        return other

    def run(self, progress: Progress = silent, watch: Watch | None = None) -> Replay:
        explain = self._explain or watch is not None
        state = new_state(self._kinds, self._jobs, self._steering, self._begin, explain)
        view: Any = state.visible
        run, machine, history = calling(advance, state), view.machine, view.history
        if watch:
            # The jobs ahead of the watched one are counted in the queue, so all must be there.
            machine["watched"], view.settings["keeps_backlogs"] = watch[0], False
        began, stop, shown = time.perf_counter(), Stop.PAUSED.value, None
        pieces: list[tuple[Any, ...]] = []
        while stop not in (Stop.FINISHED, Stop.STALLED):
            stop = run()
            stop_if_cancelled()
            if watch and stop == Stop.WATCHED:
                pending = self._pending(state, watch[0])
                if pending.reason not in (shown, "None"):
                    shown = pending.reason
                    watch[1](pending)
                continue
            ends = machine["attempts"], machine["shares"], machine["shares"], machine["sleeps"]
            pieces.append(tuple(part[:end].copy() for part, end in zip(history, ends, strict=True)))
            machine["attempts"] = machine["shares"] = machine["sleeps"] = 0
            progress("slurm", machine["ended"] / max(len(view.jobs), 1))
        self.seconds += time.perf_counter() - began
        self.plan_changes += (changes := int(view.plan.state["version"]))
        attempts, nodes, amounts, sleeps = map(np.concatenate, zip(*pieces, strict=True))
        hardware, never_ran = self._kinds.hardware, self._never_ran(state)
        rest = sleeps, view.power.nodes, changes
        return Replay(hardware, self._reasons, attempts, nodes, amounts, never_ran, *rest)

    def _never_ran(self, state: Any) -> pl.Series:
        view = state.visible
        left = np.flatnonzero(view.jobs["status"] != Status.ENDED)
        reasons = [self._reason(view, _head(state, job)) for job in left.tolist()]
        reasons = ["Priority" if each == "None" else each for each in reasons]
        unknown = pl.repeat(None, len(view.jobs), dtype=pl.String, eager=True)
        return unknown.scatter(left, pl.Series(reasons, dtype=pl.String))

    def _reason(self, view: Any, job: int) -> str:
        details = view.jobs[job]
        if details["status"] == Status.HELD:
            if details["waits_for"]:
                return "Dependency"
            return "BeginTime" if details["not_before"] > view.machine["now"] else "Reservation"
        if details["array"] != NONE:
            array = view.arrays[details["array"]]
            if array["running"] >= array["throttle"]:
                return self._reasons[Reason.ARRAY_LIMIT]
        reason = details["reason"]
        if reason == NONE:
            reason = view.backlogs[details["first_kind"]]["reason"]
        return self._reasons[Reason.NONE if reason == Reason.ARRAY_LIMIT else reason]

    def _pending(self, state: Any, row: int) -> Pending:
        view = state.visible
        job, queued = _head(state, row), jobs_in(view.queue)
        places, priority, ahead = np.flatnonzero(queued == job), None, 0
        if len(places):
            key = view.queue.entries["key"][view.queue.span["first"] + places[0]]
            priority = None if isinstance(self._steering, Steering) else int(-key)
            ahead = int(view.jobs["tasks"][np.unique(queued[: places[0]])].sum()) + row - job
        planned = int(view.jobs["planned_start"][row])
        reason, now = self._reason(view, job), int(view.machine["now"])
        return Pending(now, reason, priority, ahead, None if planned == NEVER else planned)


def _head(state: Any, row: int) -> int:
    """Return the task that holds the queue entries for this row, which may be the row itself."""
    started, tasks = state.visible.jobs["has_started"], state.truth.log.rows["tasks"]
    if started[row]:
        return row
    # The alike tasks of an array share their last row, and start in order.
    last = row + tasks[row]
    return bisect_left(range(row), True, key=lambda at: at + tasks[at] == last and not started[at])
