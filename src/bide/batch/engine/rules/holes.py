"""Remembers where a long profile has no hole, since searching it is the slow part of a promise.

A hole is room in the profile that is large enough for a job. What is remembered holds until more
room is freed. A short profile is quicker to scan than to remember.
"""

from typing import NamedTuple

import numpy as np

from bide.batch.engine.rules import profile
from bide.batch.engine.rules.profile import fits
from bide.batch.engine.rules.sorted_queue import size
from bide.batch.engine.rules.view import NEVER, SEARCH_EFFORT, Holes, View
from bide.runtime.compiled import inlined, outlined

_SHORT_PROFILE = 64  # steps
_SLOTS = 64  # the number of job sizes that are remembered at a time
_WIDTH_CLASSES = 32  # one per power of two, since a job's width has 32 bits


class Freed(NamedTuple):
    """Bounds on some room that has been freed: when it lies, and the most processors free in it."""

    begin: int
    end: int
    most: int


NOTHING = Freed(NEVER, 0, 0)
ANYTHING = Freed(0, NEVER, NEVER)


def new_holes() -> Holes:
    sizes = (_SLOTS,) * 4 + (_WIDTH_CLASSES,) * 2
    return Holes(*(np.zeros(each, np.int64) for each in sizes))


@inlined
def joined(one: Freed, other: Freed) -> Freed:
    return Freed(min(one.begin, other.begin), max(one.end, other.end), max(one.most, other.most))


@inlined
def follow_profile(view: View) -> None:
    """Begin to remember holes when the profile grows long, and stop when it is short again."""
    is_long = size(view.profile) >= _SHORT_PROFILE
    if is_long and not view.memo.keeps_holes:
        for slot in range(_SLOTS):
            view.holes.until[slot] = 0
        _set_freed(view, ANYTHING)
    view.memo.keeps_holes = is_long


@inlined
def note_settled(view: View) -> None:
    """Record that no waiting job can move until more room is freed."""
    if view.memo.keeps_holes:
        _set_freed(view, NOTHING)


@inlined
def note_freed(view: View, freed: Freed) -> None:
    if view.memo.keeps_holes:
        _forget(view, freed)


@inlined
def freed_for(view: View, procs: int) -> Freed:
    """Return bounds on the room that has been freed for this width since no job could move."""
    if not view.memo.keeps_holes:
        return ANYTHING
    width_class = _width_class(procs)
    return Freed(view.holes.freed_from[width_class], view.holes.freed_until[width_class], NEVER)


@outlined
def earliest_start(view: View, procs: int, length: int, booked: int, freed: Freed) -> int:
    """Return the earliest start of a job if it gave up its booking, which is NEVER if it has none.

    The caller guarantees that the job can move only into room that overlaps `freed`.
    """
    view.memo.effort += SEARCH_EFFORT
    if not view.memo.keeps_holes:
        return profile.earliest_by(view.profile, procs, length, booked)
    # The multipliers only spread job sizes over the slots. A collision costs time, nothing else.
    holes, slot = view.holes, ((procs * 40503 + length) * 2654435761 >> 26) % _SLOTS
    if holes.procs[slot] != procs or holes.length[slot] != length:
        holes.procs[slot], holes.length[slot], holes.until[slot] = procs, length, 0
    elif holes.found[slot] == booked <= holes.until[slot]:
        return booked
    known = min(max(holes.until[slot], freed.begin), booked)
    start = profile.earliest_between(view.profile, procs, length, booked, known, freed.end)
    holes.found[slot], holes.until[slot] = start, max(holes.until[slot], start + length - 1)
    return start


@outlined
def _forget(view: View, freed: Freed) -> None:
    """Drop whatever the freed room may have made false."""
    widths, until = view.holes.procs, view.holes.until
    for slot in range(_SLOTS):
        until[slot] = min(until[slot], freed.begin if fits(widths[slot], freed.most) else NEVER)
    begins, ends = view.holes.freed_from, view.holes.freed_until
    for each in range(_width_class(freed.most) + 1):
        begins[each], ends[each] = min(begins[each], freed.begin), max(ends[each], freed.end)


@inlined
def _set_freed(view: View, freed: Freed) -> None:
    begins, ends = view.holes.freed_from, view.holes.freed_until
    for width_class in range(_WIDTH_CLASSES):
        begins[width_class], ends[width_class] = freed.begin, freed.end


@inlined
def _width_class(procs: int) -> int:
    """Return ⌊log2(procs)⌋."""
    exponent = 0
    while procs >> (exponent + 1) > 0:
        exponent += 1
    return exponent
