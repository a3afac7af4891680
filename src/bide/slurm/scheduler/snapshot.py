"""Starts a site's scheduler from a snapshot of its running and waiting jobs, as often as wanted.

The engine first brings the jobs to the moment of the snapshot, with its passes switched off. That
state is saved, and each future begins from a copy of it, with run times and arrivals of its own.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.engine.loop import EFFORT_BETWEEN_PAUSES, Stop, advance
from bide.batch.engine.rules.view import NEVER, NO_JOB
from bide.runtime.compiled import calling
from bide.slurm.scheduler.rules.view import NONE, Status
from bide.slurm.scheduler.state import new_state
from bide.slurm.scheduler.tables.kinds import Kinds

Ints = NDArray[np.int64]
_EFFORT_BETWEEN_LOOKS = 30_000  # A future stops at the first look after its jobs have started.
_PASSES_PER_WAIT = 30
"""Far from the snapshot, timers tick only this often in the time so far, which saves most work."""
_TIMERS = ("bf_interval", "sched_interval")


class Usage(NamedTuple):
    """Each association's decayed usage, in billing-seconds."""

    amounts: NDArray[np.float64]
    users: Ints  # the associations that have submitted a job


class SiteFutures:
    """The futures of a site from the time `now`.

    `jobs` has the unfinished jobs in order of `submit`, and then one further row that is never run,
    submitted at `now`. After that come the later arrivals of all futures, and `arrivals` says how
    many each has. A running job has `started` and `started_on`, and a `run` that ends after `now`.
    """

    def __init__(
        self, kinds: Kinds, jobs: pl.DataFrame, now: int, arrivals: Sequence[int], usage: Usage
    ) -> None:
        self._begin, self._present = now + 1, len(jobs) - sum(arrivals)
        self._bounds = self._present + np.cumsum([0, *arrivals])
        self._state: Any = new_state(kinds, jobs, None, self._begin, explain=False)
        log: Any = self._state.truth.log
        view: Any = self._state.visible
        view.settings["keeps_backlogs"] = False  # `priorities` reads every job's entry.
        self._submit, self._rows = log.submit.copy(), log.rows.copy()
        self._advance = calling(advance, self._state)
        # The further row waits for ever, so watching it stops the loop at the end of each instant.
        log.rows["follows"][self._present - 1], view.machine["watched"] = True, self._present - 1
        self._to_next_instant()
        _set_usage(view, usage, now)
        self._saved = [(array, array.copy()) for array in _changing_arrays(self._state)]
        self.effort = self.plan_changes = 0  # of all futures, which measure the work on any machine

    def priorities(self) -> Ints:
        """Return the priority of each unfinished job in the queue, or NONE for the others."""
        view = self._restored()
        view.allocations.up[:], view.settings["explains"] = 0, True
        view.settings["sched_interval"] = 1
        self._to_next_instant()
        first, priorities = view.queue.span["first"], np.full(self._present - 1, NONE)
        entries = view.queue.entries[first : first + view.queue.span["count"]]
        np.maximum.at(priorities, entries["job"], -entries["key"].astype(np.int64))
        follows = self._rows["follows"][: len(priorities)]
        leaders: Ints = np.flatnonzero(~follows)[np.cumsum(~follows) - 1]
        return priorities[leaders]

    def waits(self, future: int | None, runs: Ints, wanted: Ints) -> Ints:
        """Return the wait from now of each wanted row, or NEVER if nothing would start it.

        `runs` has a run time for each unfinished job, and then for each arrival of this future. In
        the future None, no job arrives.
        """
        view, truth, present = self._restored(), self._state.truth, self._present
        later = slice(0, 0) if future is None else slice(*self._bounds[future : future + 2])
        truth.cursor["count"] = count = present + later.stop - later.start
        truth.log.submit[present:count] = self._submit[later]
        truth.log.rows[present:count] = self._rows[later]
        truth.log.run[:count] = np.insert(runs, present - 1, 1)
        ends = truth.ends[1 : truth.cursor["running"] + 1]
        ends["time"] = view.jobs["start"][ends["job"]] + truth.log.run[ends["job"]]
        ends[:] = ends[np.lexsort((ends["job"], ends["time"]))[::-1]]

        machine, starts, stop = view.machine, np.full(count, NEVER), Stop.PAUSED.value
        machine["watched"], periods = NO_JOB, [int(view.settings[name]) for name in _TIMERS]
        started, effort = view.jobs["has_started"], _EFFORT_BETWEEN_LOOKS + 100 * present
        while stop == Stop.PAUSED and not started[wanted].all():
            coarse = (int(machine["now"]) - self._begin) // _PASSES_PER_WAIT
            for name, period in zip(_TIMERS, periods, strict=True):
                view.settings[name] = period and period * max(coarse // period, 1)
            truth.cursor["effort"] = EFFORT_BETWEEN_PAUSES - effort
            machine["attempts"] = machine["shares"] = machine["sleeps"] = 0
            stop, self.effort = self._advance(), self.effort + effort
            ended = view.history.attempts[: machine["attempts"]]
            np.minimum.at(starts, ended["row"], ended["start"])  # A preempted job starts again.
        self.plan_changes += int(view.plan.state["version"])
        jobs = view.jobs[wanted]
        last = jobs["start"] + jobs["boot"] * (jobs["status"] == Status.CONFIGURING)
        first = np.where(started[wanted] & (starts[wanted] == NEVER), last, starts[wanted])
        return np.where(first == NEVER, NEVER, first - self._begin)

    def _to_next_instant(self) -> None:
        machine = self._state.visible.machine
        while self._advance() == Stop.PAUSED:
            machine["attempts"] = machine["shares"] = machine["sleeps"] = 0

    def _restored(self) -> Any:
        for array, saved in self._saved:
            array[...] = saved
        return self._state.visible


def _set_usage(view: Any, usage: Usage, now: int) -> None:
    """Replace the usage that the running jobs alone have built up."""
    tree, joining = view.shares.associations, usage.users
    tree["usage"], tree["recent"], tree["updated"] = usage.amounts, 0, now
    tree["period"] = now // view.settings["calc_period"]
    while len(joining := np.unique(joining[joining != NONE])):
        tree["joined"][joining], joining = NONE, tree["parent"][joining]
    view.shares.tree["next_reset"] = np.searchsorted(view.shares.resets, now, side="right")
    view.shares.tree["computed_at"] = view.machine["sorted_at"] = NONE


def _changing_arrays(part: Any) -> Iterator[Any]:
    """Yield the bytes of each array of a state that a future both reads and changes."""
    for name, each in zip(part._fields, part, strict=True):
        if name in ("log", "history", "steerer"):
            continue
        if isinstance(each, tuple):
            yield from _changing_arrays(each)
            continue
        array: Any = each.base if isinstance(each, np.void) else each
        if array.size:
            # NumPy copies records field by field, which is many times slower.
            yield array.view(np.uint8) if array.dtype.names else array
