"""The disciplines that promise each job a start time when it arrives: conservative, pc and dc.

They follow "Backfilling with guarantees granted upon job submission", and `docs/scheduling.md` has
their rules. Every waiting job has a booking in the profile, which only ever moves earlier. Moving
the bookings up after an early end is called compression. Conservative's queue is sorted by the
first booking of each group, and the other two are sorted by priority.
"""

from bide.batch.engine.rules import bookings, holes, pool, profile
from bide.batch.engine.rules.bookings import (
    Turn,
    first_booked_after,
    last_booking,
    move_up,
)
from bide.batch.engine.rules.groups import after, is_like_previous, position_of
from bide.batch.engine.rules.holes import ANYTHING, Freed, earliest_start, joined
from bide.batch.engine.rules.profile import fits
from bide.batch.engine.rules.queue_order import group_to_join, key_of, refresh_keys
from bide.batch.engine.rules.sorted_queue import (
    NOWHERE,
    at,
    insert,
    place_of,
    resettle,
    sink,
    size,
)
from bide.batch.engine.rules.view import (
    NEVER,
    NOT_STARTED,
    SCANS_PER_EFFORT,
    Discipline,
    Phase,
    View,
)
from bide.runtime.compiled import inlined, item, outlined, wide

_LARGE_GROUP = 8  # from this many jobs on, it pays to find out how many can move unnoticed


@inlined
def give_back(view: View, job: int) -> None:
    """Free the processors of a job that has ended, and note any room that an early end leaves."""
    most_free = pool.give_back(view, job)
    if most_free != -NEVER:
        limit = item(view.jobs, job).start + item(view.jobs, job).request
        holes.note_freed(view, Freed(view.machine.now, limit, most_free))
        view.memo.most_freed = max(view.memo.most_freed, most_free)


@inlined
def after_ends(view: View) -> None:
    """Compress the bookings after an early end. dc moves only jobs that can start now."""
    discipline, most_free = view.rules.discipline, view.memo.most_freed
    view.memo.most_freed = -NEVER
    if discipline == Discipline.DC:
        _start_now_pass(view)
    elif most_free != -NEVER:
        if discipline == Discipline.PC:
            _compress_by_priority(view)
        else:
            _compress_by_booked_time(view, most_free)
        holes.note_settled(view)


@inlined
def admit(view: View, job: int) -> None:
    """Book an arriving job at its earliest start, which becomes its promise."""
    holes.follow_profile(view)
    details, discipline = item(view.jobs, job), view.rules.discipline
    procs, length, group = wide(details.procs), details.request, NOWHERE
    start = earliest_start(view, procs, length, NEVER, ANYTHING)
    if discipline == Discipline.CONSERVATIVE:
        key = float(start)
        if is_like_previous(view, job) and view.jobs[job - 1].start == NOT_STARTED:
            group = position_of(view, job - 1)
    else:
        if discipline == Discipline.DC:
            _put_in_order(view)
        key = key_of(view, view.rules.order, job)
        place = place_of(view.queue, key, job)
        group = group_to_join(view, place, key, job)
        if discipline == Discipline.DC and _make_way(view, place, start + length):
            start = earliest_start(view, procs, length, NEVER, ANYTHING)
    if group != NOWHERE and start >= view.bookings[job - 1]:
        at(view.queue, group).count += 1
    else:
        insert(view.queue, key, job, procs, length)
    if start == view.machine.now:
        profile.add_from_now(view.profile, start + length, -procs)
    else:
        profile.add(view.profile, start, start + length, -procs)
    view.bookings[job] = details.promised = start
    view.memo.wake = min(view.memo.wake, start)


@inlined
def after_arrivals(view: View) -> None:
    """Start the jobs that are booked for now, and ask to be woken at the next booking."""
    memo, queue, now = view.memo, view.queue, view.machine.now
    memo.phase = Phase.DONE.value
    if view.rules.discipline == Discipline.DC:
        _start_now_pass(view)
    if memo.wake > now:
        return
    wake, oldest_left, position, last_due = NEVER, NEVER, NEVER, NOWHERE
    for each in range(size(queue)):
        job, stop = wide(at(queue, each).job), after(at(queue, each))
        if item(view.bookings, job) == now:
            position, last_due = min(position, each), each
            job = first_booked_after(view, job + 1, stop, now)
        if job < stop:
            wake, oldest_left = min(wake, item(view.bookings, job)), min(oldest_left, job)
    memo.wake = wake
    while position < min(size(queue), last_due + 1):
        job, others = at(queue, position).job, at(queue, position).count - 1
        if item(view.bookings, job) > now:
            position += 1
            continue
        item(view.jobs, job).backfilled = job > oldest_left
        pool.start_waiting(view, position)
        if others and view.rules.discipline == Discipline.CONSERVATIVE:
            at(queue, position).key = float(view.bookings[job + 1])
            sink(queue, position)


@inlined
def _put_in_order(view: View) -> None:
    if view.rules.order_changes:
        refresh_keys(view)


@inlined
def _compress_by_booked_time(view: View, most_free: int) -> None:
    """Move each job to its earliest start. One pass is enough: a move helps only later jobs.

    `most_free` is the most processors that are free anywhere in the room freed so far.
    """
    queue, position = view.queue, 0
    while position < size(queue):
        entry = at(queue, position)
        if entry.count > 1 or (view.memo.keeps_holes and fits(entry.procs, most_free)):
            freed, is_done = _take_turn(view, position)
            position, most_free = position + is_done, max(most_free, freed.most)
            continue
        if fits(entry.procs, most_free):
            freed = bookings.move_one_up(view, entry, wide(entry.job), NEVER)
            if freed.begin != NEVER:
                entry.key = float(item(view.bookings, entry.job))
                resettle(queue, position)
                most_free = max(most_free, freed.most)
        position += 1


@inlined
def _take_turn(view: View, position: int) -> tuple[Freed, bool]:
    """Under conservative, move a group's jobs up. Return the room they left, and if that was all.

    The bookings of two groups may interleave. A group's turn then ends where the next one's begins,
    and it waits for another turn with the booking of its next job as its key.
    """
    queue, entry = view.queue, at(view.queue, position)
    job, stop = entry.job + entry.done, after(entry)
    if job + 1 < stop and position + 1 < size(queue):
        rival = at(queue, position + 1)
        stop = first_booked_after(view, job + 1, stop, int(rival.key) - (rival.job < job))
    turn = Turn(job, stop, NEVER, 0, holes.freed_for(view, wide(entry.procs)))
    freed = bookings.move_group_up(view, entry, turn).freed
    if stop < after(entry):
        entry.key, entry.done = float(view.bookings[stop]), stop - entry.job
        sink(queue, position)
        return freed, False
    if freed.begin != NEVER or entry.done:
        entry.key, entry.done = float(view.bookings[entry.job]), 0
        resettle(queue, position)
    return freed, True


@inlined
def _compress_by_priority(view: View) -> None:
    """Move jobs earlier in priority order, going back whenever a move may help one ahead."""
    _put_in_order(view)
    latest = 0  # the latest booking of the groups ahead
    for position in range(size(view.queue)):
        entry = at(view.queue, position)
        job = wide(entry.job)
        while job < after(entry):
            if (
                job == entry.job
                and entry.count >= _LARGE_GROUP
                and item(view.bookings, job) < latest
            ):
                job = _move_unnoticed(view, position)
                if job == after(entry):
                    break
            room = holes.freed_for(view, wide(entry.procs))
            job, freed = move_up(view, entry, Turn(job, after(entry), NEVER, latest, room))
            if freed.begin < latest:
                latest, any_moved = _recompress_front(view, position, freed)
                job = wide(entry.job) if any_moved else job
        latest = max(latest, last_booking(view, entry))


@outlined
def _move_unnoticed(view: View, position: int) -> int:
    """Move those jobs of a group whose room is too narrow for any job ahead. Return the next job.

    They need not move one at a time, with a look at the jobs ahead after each.
    """
    entry, narrowest = at(view.queue, position), NEVER
    job, procs = wide(entry.job), wide(entry.procs)
    for ahead in range(position):
        if last_booking(view, at(view.queue, ahead)) > item(view.bookings, job):
            narrowest = min(narrowest, at(view.queue, ahead).procs)
    until = profile.stays_narrower(view.profile, procs, entry.length, narrowest)
    stop = first_booked_after(view, job, after(entry), until - entry.length)
    if job < stop:
        move_up(view, entry, Turn(job, stop, NEVER, 0, holes.freed_for(view, procs)))
    return stop


@outlined
def _recompress_front(view: View, stop: int, room: Freed) -> tuple[int, bool]:
    """Compress the groups before `stop` again, now that a move has freed this room.

    Return their latest booking, and whether any of them moved.
    """
    position, latest, any_moved = 0, 0, False
    view.memo.effort += stop // SCANS_PER_EFFORT
    while position < stop:
        entry = at(view.queue, position)
        position += 1
        if fits(entry.procs, room.most) & (last_booking(view, entry) > room.begin):
            turn = Turn(wide(entry.job), after(entry), NEVER, latest, room)
            freed = move_up(view, entry, turn).freed
            room, any_moved = joined(room, freed), any_moved or freed.begin != NEVER
            if freed.begin < latest:
                position = latest = 0
                continue
        latest = max(latest, last_booking(view, entry))
    return latest, any_moved


@inlined
def _make_way(view: View, stop: int, end: int) -> bool:
    """Under dc, move up the jobs before `stop` that can start by `end`. Return whether any did."""
    any_moved = False
    for position in range(stop):
        entry = at(view.queue, position)
        moved = move_up(view, entry, Turn(wide(entry.job), after(entry), end, 0, ANYTHING))
        any_moved |= moved.freed.begin != NEVER
    return any_moved


@outlined
def _start_now_pass(view: View) -> None:
    """Go through the queue once, and move the booking of each job that can start now."""
    now, free = view.machine.now, at(view.profile, 0).free
    if free == 0:
        return
    _put_in_order(view)
    short_of, short_at = NEVER, NEVER  # `short_of` processors are not free at `short_at`.
    for position in range(size(view.queue)):
        entry = at(view.queue, position)
        job = wide(entry.job)
        if item(view.bookings, job) == now:
            job = first_booked_after(view, job + 1, after(entry), now)
        while fits(entry.procs, free) & (job < after(entry)):
            stop = min(now + entry.length, item(view.bookings, job))
            if (entry.procs >= short_of) & (stop > short_at):
                break
            short_of, short_at = entry.procs, profile.room_until(view.profile, entry.procs, stop)
            if short_at < stop:
                break
            bookings.move(view, entry, job, now)
            job, short_of, free = job + 1, NEVER, at(view.profile, 0).free
            if free == 0:
                return
