"""Backfill's plan: slices of time, each with the nodes that no waiting job has reserved.

Neighbouring slices always differ. Running jobs are not in the plan, since will-run covers them.
"""

from typing import Any

import numpy as np

from bide.batch.engine.rules.view import NEVER
from bide.runtime.compiled import inlined, move_within, outlined
from bide.slurm.scheduler.rules.bitsets import (
    Bits,
    assign,
    bits_in,
    equal,
    fill,
    shared,
    subtract,
    within,
)
from bide.slurm.scheduler.rules.view import NONE, Plan


@inlined
def clear(plan: Plan, begin: int, end: int) -> None:
    state = plan.state
    state.slices, state.made, state.end, state.version = 1, 1, end, state.version + 1
    plan.begins[0], plan.begins[1] = begin, end  # The end follows the last slice's beginning.
    fill(plan.unreserved[0], -1)


@outlined
def find_room(
    plan: Plan, time: int, kind: Any, wanted: Bits, usable: Bits, goes_on: bool
) -> tuple[int, int]:
    """Fill `usable` with the wanted nodes that are not reserved from `time` to the job's end.

    Return that time and the next one to try, which is the next boundary at which a wanted node
    comes back. If too few nodes are left, go on to that time if `goes_on`, or else return NEVER as
    the first. As in Slurm, a slice that begins at the job's end counts, and the search for the next
    time stops one slice further on.
    """
    begins, unreserved, slices = plan.begins, plan.unreserved, plan.state.slices
    first = _slice_at(plan, time)
    stop, hopeless = min(_slice_at(plan, time + kind.planned_limit) + 1, slices), NONE
    while True:
        while stop < slices and begins[stop] <= time + kind.planned_limit:
            stop += 1
        following = first + 1
        while following < min(stop + 2, slices) and not _regains(unreserved, following, wanted):
            following += 1
        later = begins[following] if following < min(stop + 2, slices) else NEVER
        if first > hopeless:
            # Going backwards finds the last slice from which too few nodes are left. No later try
            # that begins by then can succeed.
            index, left = _narrow(unreserved, first, stop, kind.fewest_nodes, wanted, usable)
            if left >= kind.fewest_nodes:
                return time, later
            hopeless = index
        if later == NEVER or not goes_on:
            return NEVER, later
        time, first = later, following


@inlined
def _narrow(
    unreserved: Any, first: int, stop: int, fewest: int, wanted: Bits, usable: Bits
) -> tuple[int, int]:
    """Go back from `stop`, and keep in `usable` the wanted nodes that each slice leaves.

    End at `first` or when too few are left, and return that slice and their number.
    """
    assign(usable, wanted)
    index, left = stop, shared(wanted, wanted)
    while index > first and left >= fewest:
        index, left = index - 1, 0
        for word in range(len(usable)):
            usable[word] &= unreserved[np.uint64(index), word]
            left += bits_in(usable[word])
    return index, left


@inlined
def _regains(unreserved: Any, index: int, wanted: Bits) -> bool:
    regained, before, after = 0, np.uint64(index - 1), np.uint64(index)
    for word in range(len(wanted)):
        regained |= wanted[word] & unreserved[after, word] & ~unreserved[before, word]
    return regained != 0


@inlined
def is_reserved(plan: Plan, begin: int, end: int, nodes: Bits) -> bool:
    """Return whether any of the nodes is reserved at some time from `begin` up to `end`."""
    for index in range(_slice_at(plan, begin), plan.state.slices):
        if plan.begins[index] >= end:
            break
        if not within(nodes, plan.unreserved[index]):
            return True
    return False


@outlined
def reserve(plan: Plan, begin: int, end: int, nodes: Bits) -> None:
    first = _split_at(plan, begin)
    stop = _split_at(plan, end)
    for index in range(first, stop):
        subtract(plan.unreserved[index], nodes)
    for index in range(min(stop, plan.state.slices - 1), max(first, 1) - 1, -1):
        if equal(plan.unreserved[index - 1], plan.unreserved[index]):
            _remove_slice(plan, index)
    plan.state.version += 1
    if begin <= plan.state.hoped_until and shared(nodes, plan.hoped_for):
        plan.state.hoped_until = NONE


@inlined
def _slice_at(plan: Plan, time: int) -> int:
    """Return the first slice that ends after `time`, or the number of slices if none does."""
    begins, low, count = plan.begins, 0, plan.state.slices
    while count > 0:
        half = count >> 1
        low += (count - half) * (begins[np.uint64(low + half + 1)] <= time)
        count = half
    return low


@inlined
def _split_at(plan: Plan, time: int) -> int:
    """Return the slice that begins at `time`, making it if need be. Past the end, there is none."""
    state = plan.state
    if time >= state.end:
        return int(state.slices)
    index = _slice_at(plan, time)
    index += plan.begins[index] < time
    if plan.begins[index] > time:
        _shift(plan, index - 1, 1)
        plan.begins[index] = time
        state.slices, state.made = state.slices + 1, state.made + 1
    return int(index)


@inlined
def _remove_slice(plan: Plan, index: int) -> None:
    _shift(plan, index + 1, -1)
    plan.state.slices -= 1


@inlined
def _shift(plan: Plan, first: int, by: int) -> None:
    """Move the slices from this one on, and the plan's end, by one place."""
    count, words = plan.state.slices + 1 - first, plan.unreserved.shape[1]
    move_within(plan.begins, first, count, by)
    move_within(plan.unreserved, first * words, count * words, by * words)
