"""The event loop: `advance` runs to the next decision, and `apply` carries out the answer.

Replays, training rollouts and Gymnasium environments all alternate these two calls. The order of
events is decided here and nowhere else: at each instant jobs end, then jobs arrive, and then the
scheduler starts jobs. What a machine is and how it schedules is left to the hooks in `hooks.py`.
"""

from enum import IntEnum
from typing import Any, NamedTuple

from bide.batch.engine import hooks
from bide.batch.engine.rules.view import NEVER, NO_JOB, NOT_STARTED, View
from bide.batch.engine.truth import (
    Truth,
    next_end,
    pop_end,
    push_end,
    remove_end,
    run_time,
    submit_time,
)
from bide.runtime.compiled import inlined, item, kernel
from bide.runtime.references import referred

# Compiled code ignores Ctrl-C, so the loop counts its effort and returns to Python about every
# 0.1 s. Studies also count these pauses, to bound their work.
_EFFORT_PER_INSTANT = 20
EFFORT_BETWEEN_PAUSES = 20_000_000


class State(NamedTuple):
    """The whole state of a replay, split by what a real scheduler could know."""

    truth: Truth
    visible: View  # Numba would take a field named `view` for the array method.


class Stop(IntEnum):
    """Why `advance` returned."""

    FINISHED = 0
    PAUSED = 1
    """The loop has paused for progress bars and Ctrl-C. Call `advance` again."""
    INSPECT = 2
    """An inspector must `apply` an `Action` to the head, which is the highest-priority job."""
    CHOOSE = 3
    """A Python discipline must `apply` each job that it starts, and then NO_JOB."""
    WATCHED = 4
    """An instant is over, and the job in `machine.watched` still waits. Call `advance` again."""
    STALLED = 5
    """Jobs still wait, but no event is left that could start them."""
    PICK = 6
    """An agent must `apply` the index of one of the two or more jobs in `view.offered`."""
    RANK = 7
    """A job has arrived or ended. An agent may `rank` jobs, and then calls `advance` again."""


class Action(IntEnum):
    """An inspector's answer."""

    ACCEPT = 0
    REJECT = 1


@kernel
def advance(state: State) -> int:
    """Simulate until the caller is needed, and return the reason as a `Stop`."""
    truth, view = state.truth, referred(state.visible)
    cursor, machine = truth.cursor, view.machine
    while True:
        cursor.effort += _EFFORT_PER_INSTANT + hooks.effort(view)
        if cursor.effort > EFFORT_BETWEEN_PAUSES:
            cursor.effort = 0
            return Stop.PAUSED.value
        if cursor.arriving and _take_arrivals(truth, view):
            return Stop.RANK.value
        question: int = hooks.schedule(view)
        if question != hooks.NO_QUESTION:
            return question
        _read_reports(truth, view)
        if machine.watched != NO_JOB and _must_show_watched(truth, view):
            return Stop.WATCHED.value
        if machine.arrived == cursor.count and hooks.finished(view):
            return Stop.FINISHED.value
        next_event = min(next_end(truth), submit_time(truth, machine.arrived))
        now = min(next_event, hooks.next_wake_up(view))
        if now == NEVER:
            return Stop.STALLED.value
        machine.now, cursor.arriving = now, True
        hooks.begin_instant(view, now == next_event)
        while next_end(truth) == now:
            job = pop_end(truth)
            hooks.release(view, job, run_time(truth, job))
        hooks.after_ends(view)


@kernel
def apply(state: State, action: int) -> None:
    """Carry out the answer to the question that `advance` stopped for."""
    hooks.answer(referred(state.visible), action)


@kernel
def restart(state: State, first: int, count: int) -> None:
    """Empty the machine, and prepare to replay `count` jobs from row `first` of the log."""
    cursor, machine = state.truth.cursor, state.visible.machine
    cursor.first, cursor.count, cursor.shown_at, cursor.arriving = first, count, -1, False
    cursor.admitted = cursor.running = cursor.effort = 0
    machine.now = machine.arrived = machine.reports = 0
    machine.watched = NO_JOB
    hooks.reset(referred(state.visible))


@inlined
def _take_arrivals(truth: Truth, view: Any) -> bool:
    """Reveal and admit the jobs that arrive now. Return True to stop between the two steps."""
    cursor, machine = truth.cursor, view.machine
    while True:
        job = machine.arrived
        if cursor.admitted < job:
            hooks.admit(view, cursor.admitted)
            cursor.admitted += 1
        if submit_time(truth, job) != machine.now:
            cursor.arriving = False
            return False
        machine.arrived += 1
        if hooks.reveal(view, job, truth.log, cursor.first + job):
            return True


@inlined
def _read_reports(truth: Truth, view: Any) -> None:
    """Schedule the true end of each job that was started, and cancel that of each preempted one."""
    for index in range(view.machine.reports):
        job = item(view.reports, index)
        if job >= 0:
            push_end(truth, item(view.jobs, job).start + run_time(truth, job), job)
        else:
            remove_end(truth, ~job)
    view.machine.reports = 0


@inlined
def _must_show_watched(truth: Truth, view: Any) -> bool:
    """Return True once for each instant after which the watched job still waits."""
    job, now = view.machine.watched, view.machine.now
    waits = job < view.machine.arrived and view.jobs[job].start == NOT_STARTED
    shown, truth.cursor.shown_at = truth.cursor.shown_at == now, now if waits else -1
    return bool(waits and not shown)
