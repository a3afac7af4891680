"""Moves the bookings of a group of alike jobs earlier, for the disciplines with a promise.

A group's bookings lie side by side in `view.bookings`, and ascend. By the rules, each job moves in
turn, often into the place of the one before it. But for alike jobs there is only one set of
bookings in which none can move, so the order of the moves does not matter. The latest booking that
can take a hole is therefore moved into it, and the others pass from job to job without touching
the profile. That shortcut is taken only while no job ahead could use the room that a move frees.
"""

from typing import Any, NamedTuple

from bide.batch.engine.rules import holes, profile
from bide.batch.engine.rules.groups import after
from bide.batch.engine.rules.holes import NOTHING, Freed, joined
from bide.batch.engine.rules.view import NEVER, View
from bide.runtime.compiled import either, inlined, item, move_within, outlined, wide


class Turn(NamedTuple):
    """Which jobs of a group may move, and how."""

    job: int  # the first of them
    stop: int  # the job after the last
    by: int  # a job moves only if it would then start by this time
    wanted_until: int  # the turn ends at a move that frees room before this time
    room: Freed  # if the jobs can move at all, it is into room that overlaps this


class Moved(NamedTuple):
    next_job: int  # the first job that has not had its turn
    freed: Freed


@inlined
def last_booking(view: View, entry: Any) -> int:
    return int(item(view.bookings, after(entry) - 1))


@inlined
def first_booked_after(view: View, job: int, stop: int, time: int) -> int:
    """Return the first of a group's jobs from `job` on that is booked after `time`, or `stop`."""
    bookings, count = view.bookings, stop - job
    if count == 0 or item(bookings, stop - 1) <= time:
        return stop
    while count > 0:
        half = count >> 1
        job = either(item(bookings, job + half) <= time, job + count - half, job)
        count = half
    return job


@inlined
def move_up(view: View, entry: Any, turn: Turn) -> Moved:
    """Move some jobs of a group to their earliest starts."""
    if turn.job + 1 < turn.stop or view.memo.keeps_holes:
        return move_group_up(view, entry, turn)
    return Moved(turn.stop, move_one_up(view, entry, turn.job, turn.by))


@inlined
def move_one_up(view: View, entry: Any, job: int, by: int) -> Freed:
    """Do as `move_up` for one job and a short profile, which is by far the most common case."""
    booked = item(view.bookings, job)
    start = profile.earliest_by(view.profile, wide(entry.procs), entry.length, booked)
    return move(view, entry, job, start) if (start < booked) & (start <= by) else NOTHING


@inlined
def move(view: View, entry: Any, job: int, start: int) -> Freed:
    """Move one job of a group to the earlier time `start`."""
    booked, view.bookings[job] = item(view.bookings, job), start
    return _move_in_profile(view, wide(entry.procs), entry.length, booked, start)


@outlined
def move_group_up(view: View, entry: Any, turn: Turn) -> Moved:
    """Do as `move_up` in any case."""
    job, stop, procs, bookings = turn.job, turn.stop, wide(entry.procs), view.bookings
    known, freed = turn.room.begin, NOTHING
    if item(bookings, job) <= known:
        job = first_booked_after(view, job + 1, stop, known)
    while job < stop and freed.begin >= turn.wanted_until:
        booked, room = item(bookings, job), Freed(known, max(turn.room.end, freed.end), NEVER)
        known = holes.earliest_start(view, procs, entry.length, booked, room)
        if known > turn.by:
            job = stop
        elif known < booked:
            if job + 1 == stop or max(known + entry.length, booked) < turn.wanted_until:
                moved = Moved(job + 1, move(view, entry, job, known))
            else:
                moved = _fill_hole(view, entry, job, stop, known, turn.by)
            job, freed = moved.next_job, joined(freed, moved.freed)
        else:  # No later job can move unless it is booked after some room.
            last = item(bookings, stop - 1)
            end = min(last, room.end)
            known = profile.next_room(view.profile, procs, booked, end) if booked < end else end
            job = first_booked_after(view, job + 1, stop, known) if known < end else stop
    return Moved(job, freed)


@inlined
def _fill_hole(view: View, entry: Any, job: int, stop: int, start: int, by: int) -> Moved:
    """Book `job` for `start`, and give up the group's latest booking that could move there."""
    bookings, procs, length = view.bookings, wide(entry.procs), entry.length
    end = min(start + length, bookings[stop - 1])
    room_ends = profile.room_from(view.profile, procs, start, end)
    reach = by if room_ends == end else min(by, room_ends)
    after_source = max(first_booked_after(view, job, stop, reach), job + 1)
    booked, count = bookings[after_source - 1], 1
    if after_source - 1 > job and bookings[after_source - 2] == booked:
        room = profile.least_free(view.profile, start, min(start + length, booked))
        count = min(after_source - first_booked_after(view, job, stop, booked - 1), room // procs)
    _hand_on(view, job, after_source - count, count, start)

    # Jobs that are booked back to back behind those follow them, and all move as one long job.
    span, to_source, to_target = length, 0, 0
    while start + length >= booked and booked + span <= min(by, bookings[stop - 1]):
        to_source = _distance(view, after_source, stop, booked + span, to_source)
        source = after_source + to_source - count
        if source < after_source or bookings[source] != booked + span:
            break
        to_target = _distance(view, after_source, source, start + span, to_target)
        _hand_on(view, after_source + to_target, source, count, start + span)
        after_source, span = source + count, span + length
    return Moved(job + count, _move_in_profile(view, procs * count, span, booked, start))


@inlined
def _distance(view: View, job: int, stop: int, time: int, guess: int) -> int:
    """Return how many jobs from `job` on are booked by `time`. It is often as in the last round."""
    bookings, beyond = view.bookings, job + guess
    is_not_too_far = beyond < stop and (guess == 0 or item(bookings, beyond - 1) <= time)
    if is_not_too_far and item(bookings, beyond) > time:
        return guess
    return first_booked_after(view, job, stop, time) - job


@inlined
def _hand_on(view: View, target: int, source: int, count: int, start: int) -> None:
    """Drop `count` bookings at `source`, and insert as many for `start` at the earlier `target`."""
    if target < source:
        move_within(view.bookings, target, source - target, count)
    for job in range(target, target + count):
        view.bookings[job] = start


@outlined
def _move_in_profile(view: View, procs: int, length: int, booked: int, start: int) -> Freed:
    most = profile.move(view.profile, procs, length, booked, start)
    freed = Freed(max(start + length, booked), booked + length, most)
    view.memo.wake = min(view.memo.wake, start)
    holes.note_freed(view, freed)
    return freed
