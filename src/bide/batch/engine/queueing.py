"""One instant under `strict` or `easy`, with or without an inspector."""

from bide.batch.engine.backfill import backfill, note_arrival
from bide.batch.engine.lineup import at, find, size
from bide.batch.engine.machine import fits, fits_now, start_waiting
from bide.batch.engine.view import NEVER, NO_JOB, Discipline, Phase, View
from bide.batch.engine.waiting import enqueue, promote_starved, refresh_keys
from bide.compiled import inlined

REJECTION_SECONDS = 600
MAX_REJECTIONS = 72


@inlined
def admit(view: View, job: int) -> None:
    enqueue(view, job)
    note_arrival(view, job)


@inlined
def head(view: View) -> int:
    return int(at(view.queue, 0).job if view.memo.held == NO_JOB else view.memo.held)


@inlined
def schedule(view: View) -> bool:
    """Go on with this instant. True if it stopped because the head must be inspected."""
    memo = view.memo
    if memo.phase == Phase.ORDERING:
        _put_in_order(view)
        memo.phase = Phase.STARTING.value
    while memo.phase == Phase.STARTING and size(view.queue) > 0:
        if _must_inspect(view):
            return True
        accept(view)
    if memo.phase == Phase.BACKFILLING and view.rules.discipline == Discipline.EASY:
        backfill(view, head(view))
    memo.phase = Phase.DONE.value
    return False


@inlined
def accept(view: View) -> None:
    """Start the head if it fits. If not, it blocks the queue."""
    job, memo = head(view), view.memo
    if fits_now(view, job):
        start_waiting(view, find(view.queue, job))
        memo.held = NO_JOB
    else:
        memo.phase = Phase.BACKFILLING.value
        if view.rules.commit:
            memo.held = job


@inlined
def reject(view: View) -> None:
    """Start nothing more until the next instant, which comes within REJECTION_SECONDS."""
    view.jobs[head(view)].rejections += 1
    view.memo.wake = view.machine.now + REJECTION_SECONDS
    view.memo.phase = Phase.DONE.value


@inlined
def _must_inspect(view: View) -> bool:
    if not view.rules.inspected or view.memo.held != NO_JOB:
        return False
    return bool(view.jobs[head(view)].rejections < MAX_REJECTIONS)


@inlined
def _put_in_order(view: View) -> None:
    if view.rules.starve != NEVER:
        promote_starved(view)
    if view.rules.order_changes and _order_matters(view):
        refresh_keys(view)


@inlined
def _order_matters(view: View) -> bool:
    """It does not when no job can start and nobody looks at which one is the head."""
    if view.memo.held == NO_JOB and (view.rules.inspected or view.rules.commit):
        return True
    for position in range(size(view.queue)):
        if fits(at(view.queue, position).procs, view.machine.free):
            return True
    return False
