"""Free processors over time, as steps. Each step lasts until the next, and the last for ever."""

import numpy as np

from bide.batch.engine.lineup import Lineup, at, clear, make_room, remove, size
from bide.batch.engine.view import NEVER
from bide.compiled import inlined, outlined

STEP = np.dtype([("time", "i8"), ("free", "i8")])


@inlined
def fits(procs: int, free: int) -> bool:
    """The one test of whether a job has room."""
    return procs <= free


@inlined
def begin(profile: Lineup, time: int, free: int) -> None:
    clear(profile)
    profile.span.count = 1
    at(profile, 0).time, at(profile, 0).free = time, free


@inlined
def extend(profile: Lineup, time: int, change: int) -> None:
    """Change what is free from `time` on, where that is no earlier than the last step."""
    last = at(profile, size(profile) - 1)
    if time > last.time:
        profile.span.count += 1
        at(profile, size(profile) - 1).time = time
    at(profile, size(profile) - 1).free = last.free + change


@inlined
def forget_before(profile: Lineup, now: int) -> None:
    while size(profile) > 1 and at(profile, 1).time <= now:
        profile.span.first += 1
        profile.span.count -= 1
    at(profile, 0).time = now


@inlined
def step_at(profile: Lineup, time: int) -> int:
    """The step that holds at `time`, or the first one if `time` is past."""
    low, count = 0, size(profile)
    while count > 1:
        half = count >> 1
        low += half * (at(profile, low + half).time <= time)
        count -= half
    return low


@outlined
def add(profile: Lineup, start: int, stop: int, procs: int) -> int:
    """Make `procs` more free, or fewer if negative. Returns the most now free in that span."""
    first = _cut(profile, step_at(profile, start), start)
    step, most = first, -NEVER
    for each in profile.entries[profile.span.first + first : profile.span.first + size(profile)]:
        if each.time >= stop:
            break
        each.free += procs
        most = max(most, each.free)
        step += 1
    if step == size(profile) or at(profile, step).time > stop:
        make_room(profile, step)
        at(profile, step).time, at(profile, step).free = stop, at(profile, step - 1).free - procs
    else:
        _join(profile, step)
    _join(profile, first)
    return most


@inlined
def room_until(profile: Lineup, procs: int, stop: int) -> int:
    """Until when `procs` are free from now on, looking no further than `stop`."""
    for step in range(size(profile)):
        if at(profile, step).time >= stop:
            break
        if not fits(procs, at(profile, step).free):
            return int(at(profile, step).time)
    return stop


@inlined
def fits_from_now(profile: Lineup, procs: int, length: int) -> bool:
    stop: int = at(profile, 0).time + length
    return room_until(profile, procs, stop) == stop


@outlined
def earliest(profile: Lineup, procs: int, length: int, not_before: int, limit: int) -> int:
    """The first time from `not_before` with room for `length`, or with room up to `limit`.

    So it is `limit` at the latest. A job's own booking starts there, and needs no room twice.
    """
    start = max(not_before, int(at(profile, 0).time))
    for step in range(step_at(profile, start), size(profile) - 1):
        following = at(profile, step + 1).time
        if not fits(procs, at(profile, step).free):
            start = following
        if following >= min(start + length, limit):
            break
    return min(start, limit)


@inlined
def least_free(profile: Lineup, start: int, stop: int) -> int:
    step, least = step_at(profile, start), NEVER
    while step < size(profile) and at(profile, step).time < stop:
        least = min(least, at(profile, step).free)
        step += 1
    return least


@inlined
def room_since(profile: Lineup, procs: int, time: int) -> int:
    """Since when `procs` are free without a break, up to `time`."""
    step, since = step_at(profile, time - 1), max(time, int(at(profile, 0).time))
    while step >= 0 and fits(procs, at(profile, step).free):
        since = at(profile, step).time
        step -= 1
    return since


@inlined
def _cut(profile: Lineup, step: int, time: int) -> int:
    """The step that begins at `time`, made from `step` if there is none."""
    if at(profile, step).time == time:
        return step
    make_room(profile, step + 1)
    at(profile, step + 1).time, at(profile, step + 1).free = time, at(profile, step).free
    return step + 1


@inlined
def _join(profile: Lineup, step: int) -> None:
    if step > 0 and at(profile, step).free == at(profile, step - 1).free:
        remove(profile, step)
