"""The availability profile: the number of free processors as a step function of time.

Each step lasts until the next one begins, and the last step lasts for ever.
"""

import numpy as np

from bide.batch.engine.rules.sorted_queue import (
    SPAN,
    SortedQueue,
    at,
    clear,
    make_room,
    size,
)
from bide.batch.engine.rules.view import NEVER
from bide.runtime.compiled import either, inlined, item, move_within, one, outlined

_STEP = np.dtype([("time", "i8"), ("free", "i8")])
_STEPS_SPAN = np.dtype([*SPAN.descr, ("tidy_at", "i8"), ("last_search", "i8")])
_NEARBY_STEPS = 8  # searches come in runs, so each first looks this far around the last one
_LONG_PROFILE = 128  # from this many steps on, searching and shifting the steps is most of the cost


def new_profile(capacity: int) -> SortedQueue:
    return SortedQueue(np.zeros(capacity, _STEP), one(_STEPS_SPAN))


def capacity(jobs: int, edges: int) -> int:
    """Return the most steps that so many jobs and downtime edges can give a profile."""
    return _size_to_tidy_at(2 * jobs + edges + 3) + 4


@inlined
def fits(procs: int, free: int) -> bool:
    """Return whether a job has room. Every rule of the pool decides this here."""
    return procs <= free


@inlined
def begin(profile: SortedQueue, time: int, free: int) -> None:
    """Reset the profile to a single step."""
    clear(profile)
    profile.span.count, profile.span.tidy_at, profile.span.last_search = 1, 0, 0
    at(profile, 0).time, at(profile, 0).free = time, free


@inlined
def extend(profile: SortedQueue, time: int, change: int) -> None:
    """Add `change` free processors from `time` on, which must not precede the last step."""
    last = at(profile, size(profile) - 1)
    if time > last.time:
        profile.span.count += 1
        at(profile, size(profile) - 1).time = time
    at(profile, size(profile) - 1).free = last.free + change


@inlined
def forget_before(profile: SortedQueue, now: int) -> None:
    while size(profile) > 1 and at(profile, 1).time <= now:
        profile.span.first += 1
        profile.span.count -= 1
    at(profile, 0).time = now
    profile.span.tidy_at = min(profile.span.tidy_at, _size_to_tidy_at(size(profile)))


@inlined
def step_at(profile: SortedQueue, time: int) -> int:
    """Return the step that contains `time`, or the first step if `time` is in the past."""
    low, count = 0, size(profile)
    near = max(0, profile.span.last_search - _NEARBY_STEPS)
    far = near + 2 * _NEARBY_STEPS
    if (
        count > _LONG_PROFILE
        and far < count
        and at(profile, near).time <= time < at(profile, far).time
    ):
        low, count = near, far - near
    return _step_among(profile, time, low, count)


@inlined
def _step_among(profile: SortedQueue, time: int, low: int, count: int) -> int:
    while count > 1:
        half = count >> 1
        low = either(at(profile, low + half).time <= time, low + half, low)
        count -= half
    return low


@inlined
def add_from_now(profile: SortedQueue, stop: int, procs: int) -> int:
    tidy(profile)
    return _add_from(profile, 0, at(profile, 0).time, stop, procs)


@outlined
def add(profile: SortedQueue, start: int, stop: int, procs: int) -> int:
    """Add `procs` free processors from `start` to `stop`. Return the most now free in that span."""
    tidy(profile)
    return _add_from(profile, step_at(profile, start), start, stop, procs)


@inlined
def move(profile: SortedQueue, procs: int, length: int, booked: int, start: int) -> int:
    """Move a booking to the earlier `start`. Return the most now free in the room that it left."""
    tidy(profile)
    freed_from, taken, freed, count = max(start + length, booked), 0, 0, size(profile)
    while count > 1:  # The CPU runs the two searches side by side.
        half = count >> 1
        taken = either(at(profile, taken + half).time <= start, taken + half, taken)
        freed = either(at(profile, freed + half).time <= freed_from, freed + half, freed)
        count -= half
    most_free = _add_from(profile, freed, freed_from, booked + length, procs)
    _add_from(profile, taken, start, min(start + length, booked), -procs)
    return most_free


@inlined
def _add_from(profile: SortedQueue, step: int, start: int, stop: int, procs: int) -> int:
    if at(profile, step).time != start:
        step += 1
        _split(profile, step, start, at(profile, step - 1).free)
    steps, first, count, most = profile.entries, profile.span.first, size(profile), -NEVER
    while True:
        free = item(steps, first + step).free + procs
        item(steps, first + step).free, most = free, max(most, free)
        step += 1
        if step == count or item(steps, first + step).time >= stop:
            break
    if step == count or item(steps, first + step).time > stop:
        _split(profile, step, stop, free - procs)
    return most


@inlined
def _split(profile: SortedQueue, step: int, time: int, free: int) -> None:
    make_room(profile, step)
    added = at(profile, step)
    added.time, added.free = time, free


@inlined
def room_until(profile: SortedQueue, procs: int, stop: int) -> int:
    """Return the first time at which `procs` are not free, or `stop` if that is sooner."""
    return _first_shortage(profile, procs, 0, stop)


@inlined
def room_from(profile: SortedQueue, procs: int, start: int, stop: int) -> int:
    """Like `room_until`, from the time `start` on."""
    return _first_shortage(profile, procs, step_at(profile, start), stop)


@inlined
def _first_shortage(profile: SortedQueue, procs: int, first: int, stop: int) -> int:
    for step in range(first, size(profile)):
        if at(profile, step).time >= stop:
            break
        if not fits(procs, at(profile, step).free):
            return int(at(profile, step).time)
    return stop


@inlined
def next_room(profile: SortedQueue, procs: int, start: int, stop: int) -> int:
    """Return the first time from `start` on with `procs` free, or `stop` if that is sooner."""
    for step in range(step_at(profile, start), size(profile)):
        if at(profile, step).time >= stop:
            break
        if fits(procs, at(profile, step).free):
            return max(start, int(at(profile, step).time))
    return stop


@inlined
def fits_from_now(profile: SortedQueue, procs: int, length: int) -> bool:
    stop: int = at(profile, 0).time + length
    return room_until(profile, procs, stop) == stop


@inlined
def stays_narrower(profile: SortedQueue, procs: int, length: int, width: int) -> int:
    """Return until when fewer than `width` processors are free while jobs of one size move up.

    A job that moves into some room leaves as much free one length later, and so on. So time is cut
    into rounds of that length, and each passes on at most the most room that these jobs could use.
    """
    passed_on, peak, round_ends = 0, 0, at(profile, 0).time
    for step in range(size(profile) - 1):
        time, free = at(profile, step).time, max(at(profile, step).free, 0)
        usable = free - free % procs
        peak = max(peak, usable) if time < round_ends else peak
        new_rounds = (at(profile, step + 1).time - round_ends + length - 1) // length
        if new_rounds > 0:
            passed_on += peak + (new_rounds - 1) * usable
            peak, round_ends = usable, round_ends + new_rounds * length
        if passed_on + peak + free - usable >= width:
            return int(time)
    return int(at(profile, size(profile) - 1).time)


@outlined
def earliest(profile: SortedQueue, procs: int, length: int, not_before: int) -> int:
    """Return the first time from `not_before` on with `procs` free for `length` seconds."""
    start = max(not_before, int(at(profile, 0).time))
    return _scan(profile, procs, length, step_at(profile, start), start, NEVER)


@inlined
def earliest_by(profile: SortedQueue, procs: int, length: int, booked: int) -> int:
    """Like `earliest`, from now on, for a job that holds its own processors from `booked` on."""
    return _scan(profile, procs, length, 0, at(profile, 0).time, booked)


@inlined
def earliest_between(
    profile: SortedQueue, procs: int, length: int, booked: int, known: int, before: int
) -> int:
    """Like `earliest_by`, given that any hole ends after `known` and begins before `before`.

    Each start is tested from the job's end backwards, and so most steps are skipped.
    """
    back = profile.span.last_search = step_at(profile, known - 1)
    start, first = max(known, at(profile, 0).time), back
    while back >= 0 and fits(procs, at(profile, back).free):
        start = at(profile, back).time
        back -= 1
    if known >= booked:
        return start
    while start < min(booked, before):
        end, span = min(start + length, booked) - 1, _NEARBY_STEPS
        if first == size(profile) or at(profile, first).time > end:
            return start
        while first + span < size(profile) and at(profile, first + span).time <= end:
            span *= 4
        last = short = _step_among(profile, end, first, min(span, size(profile) - first))
        while short >= first and fits(procs, at(profile, short).free):
            short -= 1
        if short < first:
            return start
        start, first = max(start, at(profile, short + 1).time), last + 1
    return booked


@inlined
def _scan(profile: SortedQueue, procs: int, length: int, first: int, start: int, limit: int) -> int:
    """Return the first start with enough room, searching from step `first`, or else `limit`."""
    step, last = first, size(profile) - 1
    while step < last:
        following = at(profile, step + 1).time
        start = either(fits(procs, at(profile, step).free), start, following)
        if following >= min(start + length, limit):
            break
        step += 1
    return min(start, limit)


@inlined
def least_free(profile: SortedQueue, start: int, stop: int) -> int:
    step, least = step_at(profile, start), NEVER
    while step < size(profile) and at(profile, step).time < stop:
        least = min(least, at(profile, step).free)
        step += 1
    return least


@inlined
def tidy(profile: SortedQueue) -> None:
    """Merge equal steps, but only now and then, since jobs often reuse an edge."""
    if size(profile) < profile.span.tidy_at:
        return
    steps, first = profile.entries, profile.span.first
    kept, before = first + 1, item(steps, first).free
    for step in range(first + 1, first + size(profile)):
        time, free = item(steps, step).time, item(steps, step).free
        item(steps, kept).time, item(steps, kept).free = time, free
        kept, before = kept + (free != before), free
    count = kept - first
    profile.span.count, profile.span.tidy_at = count, _size_to_tidy_at(count)
    # With room in front, a new step can shift whichever side is shorter.
    lacking = min(profile.span.tidy_at - count - first, len(steps) - kept)
    if lacking > 0:
        move_within(steps, first, count, lacking)
        profile.span.first += lacking


@inlined
def _size_to_tidy_at(steps: int) -> int:
    return steps + (steps >> 2) + _NEARBY_STEPS
