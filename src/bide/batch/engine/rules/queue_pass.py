"""One scheduling pass under strict, easy, fattened or a Python discipline.

A pass sorts the queue, starts jobs from the front until one does not fit, and then backfills. An
inspector, if there is one, is asked before each head is started. `pending_reason` says afterwards
why a job was left waiting.
"""

from enum import IntEnum

from bide.batch.engine.rules.backfill import any_is_narrow_enough, backfill, note_arrival
from bide.batch.engine.rules.groups import position_of, split
from bide.batch.engine.rules.pool import fits_now, start_waiting
from bide.batch.engine.rules.profile import fits
from bide.batch.engine.rules.queue_order import enqueue, hold, let_go, promote_starved, refresh_keys
from bide.batch.engine.rules.sorted_queue import at, size
from bide.batch.engine.rules.users import over_limit
from bide.batch.engine.rules.view import (
    NEVER,
    NO_JOB,
    Discipline,
    Phase,
    View,
    optional,
    options,
    promises,
)
from bide.batch.policy.spec import MAX_REJECTIONS, REJECTION_SECONDS
from bide.runtime.compiled import inlined, item, kernel


@inlined
def admit(view: View, job: int) -> None:
    note_arrival(view, enqueue(view, job))


@inlined
def head(view: View) -> int:
    """Return the highest-priority job that no user limit blocks. Call `find_head` first."""
    return int(at(view.queue, view.memo.head).job)


@inlined
def schedule(view: View) -> bool:
    """Continue this instant's pass. Return True to ask an inspector or a Python discipline."""
    memo = view.memo
    begin(view)
    while memo.phase == Phase.STARTING and find_head(view):
        if _must_ask(view):
            return True
        accept(view)
    if memo.phase == Phase.BACKFILLING:
        if backfills_now(view):
            backfill(view)
        elif options(view).commit:
            hold(view, memo.head)
    memo.phase = Phase.DONE.value
    return False


@inlined
def begin(view: View) -> None:
    """Sort the queue, if this instant's pass has not begun and a job may start in it."""
    memo = view.memo
    if memo.phase == Phase.ORDERING:
        memo.phase = Phase.DONE.value
        if memo.wake <= view.machine.now:
            memo.wake = NEVER
        if size(view.queue) > 0 and view.machine.now >= memo.rest_until:
            _put_in_order(view)
            memo.phase = Phase.STARTING.value


@inlined
def accept(view: View) -> None:
    """Start the head if it fits. Otherwise go on to backfilling."""
    if fits_now(view, head(view)):
        start_waiting(view, view.memo.head)
        view.memo.held = NO_JOB
    else:
        view.memo.phase = Phase.BACKFILLING.value


@inlined
def reject(view: View) -> None:
    """Start no job until the next arrival or end, or for REJECTION_SECONDS at most."""
    view.jobs[head(view)].rejections += 1
    view.memo.rest_until = view.machine.now + REJECTION_SECONDS
    view.memo.phase = Phase.DONE.value


@optional(NEVER)
def next_wake(view: View) -> int:
    """Return the end of a rejection's pause, or else the next tick of `interval`, or NEVER."""
    rules, now = view.rules, view.machine.now
    if now < view.memo.rest_until:
        return int(view.memo.rest_until)
    if options(view).interval == NEVER or size(view.queue) == 0:
        return NEVER
    return int(now + options(view).interval - (now - rules.zero) % options(view).interval)


@inlined
def backfills_now(view: View) -> bool:
    rules = view.rules
    on_tick = (
        options(view).interval == NEVER
        or (view.machine.now - rules.zero) % options(view).interval == 0
    )
    return bool(rules.discipline != Discipline.STRICT and on_tick)


@inlined
def find_head(view: View) -> bool:
    """Skip the jobs that user limits block, and return whether a job is left within `depth`."""
    memo = view.memo
    while memo.head < memo.reach and over_limit(view, head(view)):
        memo.head += 1
    return bool(memo.head < memo.reach)


@optional(False)
def _must_ask(view: View) -> bool:
    if not options(view).inspected:
        return bool(view.rules.discipline == Discipline.PYTHON)
    return bool(view.memo.held == NO_JOB and view.jobs[head(view)].rejections < MAX_REJECTIONS)


@inlined
def _put_in_order(view: View) -> None:
    rules, memo = view.rules, view.memo
    if memo.held != NO_JOB and over_limit(view, memo.held):
        let_go(view)
    if options(view).starve != NEVER:
        promote_starved(view)
    if rules.order_changes and _order_matters(view):
        refresh_keys(view)
    memo.head, memo.reach = 0, size(view.queue)
    if options(view).depth < view.machine.arrived - view.machine.started:
        _cut_at_depth(view)


@optional()
def _cut_at_depth(view: View) -> None:
    """Let this instant reach only the first `depth` jobs that no user limit blocks."""
    position, left = 0, options(view).depth
    while position < size(view.queue) and left > 0:
        if not over_limit(view, at(view.queue, position).job):
            split(view, position, left)
            left -= at(view.queue, position).count
        position += 1
    view.memo.reach = position


@inlined
def _order_matters(view: View) -> bool:
    """Return False if sorting can be skipped: no job can start, and nobody looks at the head."""
    rules = view.rules
    if view.memo.held == NO_JOB and (options(view).inspected or options(view).commit):
        return True
    shown = rules.discipline == Discipline.PYTHON or view.machine.watched != NO_JOB
    return bool(shown or any_is_narrow_enough(view, size(view.queue)))


class PendingReason(IntEnum):
    """Why a job still waits after a pass. `bide.why` shows these names in lower case."""

    NO_ROOM = 0
    WOULD_DELAY = 1
    NO_BACKFILLING = 2
    BOOKED = 3
    REJECTED = 4
    USER_LIMIT = 5
    DOWNTIME = 6
    TOO_DEEP = 7
    NOT_CHOSEN = 8


@kernel
def pending_reason(view: View, job: int) -> tuple[int, int, int]:
    """Return why the job waits, the head or NO_JOB, and the job's booked time if it has one."""
    position = position_of(view, job)
    if promises(view):
        return PendingReason.BOOKED.value, NO_JOB, int(view.bookings[job])
    if view.machine.now < view.memo.rest_until:
        return PendingReason.REJECTED.value, head(view), 0
    if over_limit(view, job):
        return PendingReason.USER_LIMIT.value, NO_JOB, 0
    first = 0
    while over_limit(view, at(view.queue, first).job):
        first += 1
    leader = int(at(view.queue, first).job)
    edge = view.machine.next_edge
    down = view.downtime[edge - 1].down if edge > 0 else 0
    if not fits(item(view.jobs, job).procs, view.machine.free + down):
        return PendingReason.NO_ROOM.value, leader, 0
    if not fits_now(view, job):
        return PendingReason.DOWNTIME.value, NO_JOB, 0
    if view.rules.discipline == Discipline.PYTHON:
        return PendingReason.NOT_CHOSEN.value, NO_JOB, 0
    if position >= view.memo.reach:
        return PendingReason.TOO_DEEP.value, NO_JOB, 0
    reason = PendingReason.WOULD_DELAY if backfills_now(view) else PendingReason.NO_BACKFILLING
    return reason.value, leader, 0
