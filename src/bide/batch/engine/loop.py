"""The engine's seam: `advance` runs to the next decision, and `apply` carries out the answer.

Replays, rollouts and environments all alternate these two. This is the only module that
holds both the truth and the view, and the only one that sets the order of events.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.batch.engine.lineup import size
from bide.batch.engine.machine import give_back, take
from bide.batch.engine.queueing import accept, admit, reject, schedule
from bide.batch.engine.truth import Truth, next_end, pop_end, push_end, run_time, submit_time
from bide.batch.engine.view import NEVER, NOT_STARTED, Phase, View, empty_view
from bide.compiled import inlined, kernel

# Effort counts queue entries that may have been looked at. A pause comes every 0.1 s or so.
_EFFORT_OF_A_STEP = 20
_EFFORT_TO_PAUSE = 20_000_000


class State(NamedTuple):
    truth: Truth
    visible: View  # not `view`, which Numba takes for the array method


class Stop(IntEnum):
    """Why `advance` returned."""

    FINISHED = 0
    PAUSED = 1
    """For progress bars and Ctrl-C. Call `advance` again."""
    INSPECT = 2
    """The head waits for an `Action`."""


class Action(IntEnum):
    ACCEPT = 0
    REJECT = 1


@kernel
def advance(state: State) -> int:
    truth, view = state
    while True:
        truth.cursor.effort += _EFFORT_OF_A_STEP + size(view.queue)
        if truth.cursor.effort > _EFFORT_TO_PAUSE:
            truth.cursor.effort = 0
            return Stop.PAUSED.value
        if schedule(view):
            return Stop.INSPECT.value
        _look_up_ends(truth, view)
        if view.machine.arrived == truth.cursor.count and size(view.queue) == 0:
            return Stop.FINISHED.value
        _begin_next_instant(truth, view)


@kernel
def apply(state: State, action: int) -> None:
    if action == Action.REJECT:
        reject(state.visible)
    else:
        accept(state.visible)


@kernel
def restart(state: State, first: int, count: int) -> None:
    """Empty the machine, and aim at `count` jobs from row `first` of the log."""
    cursor = state.truth.cursor
    cursor.first, cursor.count, cursor.running, cursor.effort = first, count, 0, 0
    empty_view(state.visible)


@kernel
def occupy(state: State, now: int, starts: NDArray[np.int64]) -> None:
    """Begin at `now`. `starts` has, for each job submitted by then, its start or NOT_STARTED."""
    truth, view = state
    view.machine.now = now
    for start in starts:
        job = _reveal_arrival(truth, view)
        if start == NOT_STARTED:
            admit(view, job)
        elif start + run_time(truth, job) > now:
            take(view, job, start)
        else:
            view.jobs[job].start = start
    view.memo.phase = Phase.ORDERING.value


@inlined
def _begin_next_instant(truth: Truth, view: View) -> None:
    """Jobs that end now leave, then jobs that arrive now join, then the scheduler decides."""
    machine = view.machine
    now = min(next_end(truth), submit_time(truth, machine.arrived), view.memo.wake)
    machine.now, view.memo.wake = now, NEVER
    while next_end(truth) == now:
        give_back(view, pop_end(truth))
    while submit_time(truth, machine.arrived) == now:
        admit(view, _reveal_arrival(truth, view))
    view.memo.phase = Phase.ORDERING.value


@inlined
def _reveal_arrival(truth: Truth, view: View) -> int:
    job: int = view.machine.arrived
    view.machine.arrived += 1
    log, row, details = truth.log, truth.cursor.first + job, view.jobs[job]
    details.submit, details.request = log.submit[row], log.request[row]
    details.procs, details.user = log.procs[row], log.user[row]
    details.start, details.rejections, details.backfilled = NOT_STARTED, 0, False
    return job


@inlined
def _look_up_ends(truth: Truth, view: View) -> None:
    for index in range(view.machine.just_started):
        job = view.just_started[index]
        push_end(truth, view.jobs[job].start + run_time(truth, job), job)
    view.machine.just_started = 0
