"""Backfilling: starting lower-priority jobs that delay no job with a reservation.

When the head does not fit, it gets a reservation at the shadow time, which is the earliest time at
which enough processors are expected to be free. Plain EASY then needs only a `Gap`. Several
reservations, a horizon, downtime and fattened backfilling need a whole profile, `view.plan`.
"""

import math
from typing import NamedTuple

from bide.batch.engine.rules import profile
from bide.batch.engine.rules.groups import split
from bide.batch.engine.rules.pool import draw_profile, earliest_fit, fits_now, start_waiting
from bide.batch.engine.rules.profile import fits
from bide.batch.engine.rules.queue_order import hold, key_of
from bide.batch.engine.rules.sorted_queue import NOWHERE, SHORT_QUEUE, at, size
from bide.batch.engine.rules.users import over_limit
from bide.batch.engine.rules.view import (
    NEVER,
    NO_JOB,
    SCANS_PER_EFFORT,
    SEARCH_EFFORT,
    Discipline,
    View,
    need,
    optional,
    options,
)
from bide.runtime.compiled import inlined, outlined


class Gap(NamedTuple):
    """The room that EASY may backfill into without delaying the head.

    `free` processors are idle for the `seconds` until the shadow time. `spare` of them, which the
    literature calls the extra processors, are not needed by the head and stay idle after that.
    """

    free: int
    seconds: int
    spare: int


@inlined
def gap_before(view: View, head: int) -> Gap:
    """Return the room that is left in front of a reservation for `head`."""
    machine, procs = view.machine, need(view, head)
    shadow, free_then = earliest_fit(view, procs)
    return Gap(machine.free, shadow - machine.now, min(free_then - procs, machine.free))


@inlined
def fits_gap(procs: int, length: int, gap: Gap) -> bool:
    return fits(procs, gap.free if length <= gap.seconds else gap.spare)


@inlined
def any_is_narrow_enough(view: View, reach: int) -> bool:
    """Return whether any of the first `reach` waiting jobs fits the free processors."""
    for position in range(reach):  # noqa: SIM110
        if fits(at(view.queue, position).procs, view.machine.free):
            return True
    return False


@inlined
def backfill(view: View) -> None:
    """Reserve for a head that does not fit, and start every job that may pass it."""
    memo = view.memo
    if options(view).plans:
        if options(view).commit or any_is_narrow_enough(view, memo.reach):
            _backfill_by_plan(view)
        return
    head = at(view.queue, memo.head).job
    if options(view).commit:
        hold(view, memo.head)
    if view.machine.free == 0 or memo.reach == 1:
        return
    if memo.reach < SHORT_QUEUE and not any_is_narrow_enough(view, memo.reach):
        return
    gap = gap_before(view, head)
    if was_tried(view, gap):
        return
    position = 0
    while gap.free > 0:
        position = _next_to_backfill(view, gap, position, 0)
        if position == NOWHERE:
            note_no_job_fits(view, gap)
            return
        entry = at(view.queue, position)
        procs = view.jobs[entry.job].procs
        free = gap.free - procs
        spare = gap.spare - (procs if entry.length > gap.seconds else 0)
        gap = Gap(free, gap.seconds, min(spare, free))
        view.jobs[entry.job].backfilled = True
        start_waiting(view, position)


@inlined
def was_tried(view: View, gap: Gap) -> bool:
    """Return whether an earlier scan found no waiting job for a gap at least this large."""
    tried = _tried_gap(view)
    return gap.free <= tried.free and gap.seconds <= tried.seconds and gap.spare <= tried.spare


@inlined
def note_no_job_fits(view: View, gap: Gap) -> None:
    """Remember a gap that no waiting job fits, so that smaller ones need no scan."""
    memo = view.memo
    if memo.reach == size(view.queue) and not options(view).limits_users:
        memo.tried_free, memo.tried_seconds, memo.tried_spare = gap


@inlined
def note_arrival(view: View, position: int) -> None:
    """Forget the remembered gap if the new job at this position fits it."""
    entry = at(view.queue, position)
    if fits_gap(entry.procs, entry.length, _tried_gap(view)):
        view.memo.tried_free = view.memo.tried_spare = 0


@optional()
def _backfill_by_plan(view: View) -> None:
    head, shadow = protect(view)
    position = 0
    while head != NO_JOB:
        free = view.machine.free
        seconds = _fattened_seconds(view, head, shadow)
        position = _next_to_backfill(view, Gap(free, NEVER, free), position, seconds)
        if position == NOWHERE:
            return
        fattened = not fits_plan(view, position)
        view.jobs[head].passed |= fattened
        backfill_in_plan(view, position, shadow if fattened else NEVER)


@inlined
def _fattened_seconds(view: View, head: int, shadow: int) -> int:
    """Return the longest run time with which a job may delay the head, or 0 if none may.

    Under `fattened`, one job per head may, if it ends before the shadow time plus the mean wait.
    """
    machine = view.machine
    if view.rules.discipline != Discipline.FATTENED or view.jobs[head].passed:
        return 0
    mean_wait = machine.finished_wait / max(machine.finished, 1)
    return int(shadow - machine.now + math.ceil(mean_wait) - 1)


@inlined
def _tried_gap(view: View) -> Gap:
    return Gap(view.memo.tried_free, view.memo.tried_seconds, view.memo.tried_spare)


@inlined
def _next_to_backfill(view: View, gap: Gap, begin: int, fattened_seconds: int) -> int:
    """Return the position of the next job to backfill, or NOWHERE.

    That is the first job from `begin` on that may start, or the best one if `backfill=` names an
    order. Room only shrinks, so taking the best each time is the same as one pass in that order.
    """
    order = options(view).backfill
    view.memo.effort += view.memo.reach // (1 if options(view).plans else SCANS_PER_EFFORT)
    best, best_key, best_job = NOWHERE, 0.0, NO_JOB
    for position in range(0 if order else begin, view.memo.reach):
        entry = at(view.queue, position)
        if fits_gap(entry.procs, entry.length, gap) and _may_backfill(
            view, position, fattened_seconds
        ):
            if not order:
                return position
            key = key_of(view, order, entry.job)
            if best == NOWHERE or key < best_key or (key == best_key and entry.job < best_job):
                best, best_key, best_job = position, key, int(entry.job)
    return best


@optional(True)
def _may_backfill(view: View, position: int, fattened_seconds: int) -> bool:
    entry = at(view.queue, position)
    if over_limit(view, entry.job):
        return False
    if not options(view).plans or fits_plan(view, position):
        return True
    return bool(entry.length <= fattened_seconds and fits_now(view, entry.job))


@outlined
def protect(view: View) -> tuple[int, int]:
    """Draw the plan, and make the reservations of this instant.

    From the blocked head on, each job starts if it fits the plan and otherwise gets a reservation,
    until there are `reservations` of them. Return the first reserved job and its time, or NO_JOB
    and NEVER.
    """
    rules, memo, now = view.rules, view.memo, view.machine.now
    draw_profile(view, view.plan)
    memo.effort += size(view.running) + memo.reach
    head, shadow, reserved = NO_JOB, NEVER, 0
    position = startable = memo.head
    while position < memo.reach and reserved < rules.reservations:
        if reserved and startable < position:
            # A reservation matters only if some later job could start, so stop when none can.
            startable = _next_startable(view, position)
            if startable == memo.reach:
                break
        job = at(view.queue, position).job
        if fits_plan(view, position):
            backfill_in_plan(view, position, NEVER)
            startable -= 1
            continue
        if not over_limit(view, job):
            time = _earliest_start(view, position)
            memo.effort += SEARCH_EFFORT
            if time - now < rules.horizon or job == memo.held:
                split(view, position, 1)
                entry = at(view.queue, position)
                profile.add(view.plan, time, time + entry.length, -entry.procs)
                reserved += 1
                if reserved == 1:
                    head, shadow = job, time
                    if options(view).commit:
                        hold(view, position)
        position += 1
    return head, shadow


@inlined
def fits_plan(view: View, position: int) -> bool:
    """Return whether the job at this position can start now without delaying a reservation."""
    entry = at(view.queue, position)
    return (
        profile.fits_from_now(view.plan, entry.procs, entry.length)
        and not over_limit(view, entry.job)
        and fits_now(view, entry.job)
    )


@outlined
def backfill_in_plan(view: View, position: int, until: int) -> None:
    """Start a job ahead of its turn, and take its room in the plan until `until` at the latest."""
    entry, now = at(view.queue, position), view.machine.now
    profile.add(view.plan, now, min(now + entry.length, until), -view.jobs[entry.job].procs)
    view.jobs[entry.job].backfilled = True
    start_waiting(view, position)


@inlined
def _next_startable(view: View, position: int) -> int:
    while position < view.memo.reach and not fits_plan(view, position):
        position += 1
    return position


@inlined
def _earliest_start(view: View, position: int) -> int:
    entry, now = at(view.queue, position), view.machine.now
    time = profile.earliest(view.plan, entry.procs, entry.length, now)
    if time > now:
        return time
    # The job's prediction fits before the downtime, but its time limit does not.
    cleared = profile.earliest(view.profile, entry.procs, view.jobs[entry.job].request, now)
    return profile.earliest(view.plan, entry.procs, entry.length, cleared)
