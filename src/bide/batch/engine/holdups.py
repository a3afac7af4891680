"""Why a job still waits when an instant is over."""

from enum import IntEnum

from bide.batch.engine.lineup import at, find
from bide.batch.engine.machine import fits_now
from bide.batch.engine.profile import fits
from bide.batch.engine.queueing import backfills_now, head
from bide.batch.engine.users import over_limit
from bide.batch.engine.view import NO_JOB, Discipline, View, promises
from bide.compiled import kernel


class Holdup(IntEnum):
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
def holdup(view: View, job: int) -> tuple[int, int, int]:
    """The reason, the job at the head of the queue or NO_JOB, and this job's booked time."""
    position = find(view.queue, job)
    if promises(view):
        return Holdup.BOOKED.value, NO_JOB, int(at(view.queue, position).booked)
    if view.machine.now < view.memo.rest_until:
        return Holdup.REJECTED.value, head(view), 0
    if over_limit(view, job):
        return Holdup.USER_LIMIT.value, NO_JOB, 0
    first = 0
    while over_limit(view, at(view.queue, first).job):
        first += 1
    leader = int(at(view.queue, first).job)
    edge = view.machine.next_edge
    down = view.downtime[edge - 1].down if edge > 0 else 0
    if not fits(view.jobs[job].procs, view.machine.free + down):
        return Holdup.NO_ROOM.value, leader, 0
    if not fits_now(view, job):
        return Holdup.DOWNTIME.value, NO_JOB, 0
    if view.rules.discipline == Discipline.PYTHON:
        return Holdup.NOT_CHOSEN.value, NO_JOB, 0
    if position >= view.memo.reach:
        return Holdup.TOO_DEEP.value, NO_JOB, 0
    reason = Holdup.WOULD_DELAY if backfills_now(view) else Holdup.NO_BACKFILLING
    return reason.value, leader, 0
