"""Priorities, and the queue that is sorted by them.

The queue has one entry for each eligible job in each of its partitions, unless the job is in a
backlog. The alike tasks of an array share their entries. Priorities stand still between refreshes,
and are computed only for a pass that might start a job.
"""

import math
import sys
from typing import Any

import numpy as np

from bide.batch.engine.rules.queue_order import BadKeyError, call_order
from bide.batch.engine.rules.sorted_queue import SortedQueue, at, make_room, size
from bide.batch.engine.rules.view import NO_JOB
from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules.fair_share import refresh_factors
from bide.slurm.scheduler.rules.view import NONE, Reason, SiteView, Tres

_HIGHEST_PRIORITY = 2**32 - 1
_ROUNDING_MARGIN = 1e-6  # keeps a sum that should be whole from being truncated to one less
_STARVED = -math.inf
_LOWEST_KEY = -sys.float_info.max
_NEARBY = 16  # An entry that has moved up by at most this many places is sorted by insertion.


@inlined
def job_at(jobs: SortedQueue, position: int) -> int:
    """Return an entry's job in 64 bits. With 32, Numba would compile each callee a second time."""
    return int(np.int64(at(jobs, position).job))


@inlined
def priority_of(view: SiteView, job: int, kind: Any) -> int:
    """Return the job's priority as of the last refresh. The factors must be up to date."""
    settings, refresh = view.settings, view.machine.last_refresh
    age = min(max(refresh - view.jobs[job].accrues_from, 0) / settings.max_age, 1.0)
    is_new = view.jobs[job].eligible >= refresh
    total = (kind.first_priority if is_new else kind.fixed_priority) + settings.age * age
    total += settings.fair_share * view.shares.associations[kind.association].factor
    if settings.steers:
        total += view.steerer.jobs[view.steerer.jobs[job].unit].factor
    return int(min(max(total + _ROUNDING_MARGIN, 1), _HIGHEST_PRIORITY))


@inlined
def eligible_since(view: SiteView, job: int) -> int:
    """Return when the job became eligible. An array's tasks are not so while it is at its cap."""
    details = view.jobs[job]
    if details.array == NONE:
        return int(details.eligible)
    return int(max(details.eligible, view.arrays[details.array].opened))


@inlined
def is_throttled(view: SiteView, job: int) -> bool:
    array = view.jobs[job].array
    return bool(array != NONE and view.arrays[array].running >= view.arrays[array].throttle)


@inlined
def may_hold_back_others(view: SiteView, job: int, kind: Any) -> bool:
    """Return whether the job is old and important enough to reserve nodes or block a partition."""
    if kind.least_to_reserve and priority_of(view, job, kind) < kind.least_to_reserve:
        return False
    return bool(view.machine.now - eligible_since(view, job) >= view.settings.bf_min_age_reserve)


@inlined
def enqueue(view: SiteView, job: int) -> None:
    details = view.jobs[job]
    for kind in range(details.first_kind, details.first_kind + details.kinds):
        add_entry(view, new_entry(view, job, kind), not _is_stale(view))


@inlined
def new_entry(view: SiteView, job: int, kind: int) -> Any:
    """Return an entry that has no key yet. The next call overwrites it."""
    entry, details = view.scratch.entries[0], view.jobs[job]
    entry.job, entry.row, entry.submit = job, job + details.tasks - 1, details.submit
    entry.kind, entry.rank = kind, view.kinds[kind].rank
    entry.lift, entry.reason = 0, Reason.NONE.value
    asked = view.kinds[kind]
    is_free = asked.first_charge == asked.stop_charge and asked.reservation == NONE
    entry.only_partition = asked.partition if is_free and details.array == NONE else NONE
    return entry


@compact
def add_entry(view: SiteView, entry: Any, in_order: bool) -> int:
    """Put an entry at its sorted place, or else at the end. Return its position."""
    queue, position = view.queue, size(view.queue)
    if in_order:
        entry.key = key_of(view, entry)
        position = _place_of(queue, entry)
    make_room(queue, position)
    queue.entries[queue.span.first + position] = entry
    view.machine.last_spent += position <= view.machine.last_spent
    return position


@compact
def sort_queue(view: SiteView) -> None:
    """Bring the priorities up to the last refresh."""
    if view.settings.fair_share:
        refresh_factors(view.shares, view.settings, view.machine.last_refresh)
    if _is_stale(view):
        view.machine.sorted_at = view.machine.last_refresh
        first = view.queue.span.first
        entries = view.queue.entries[first : first + size(view.queue)]
        for entry in entries:
            entry.lift, entry.key = 0, key_of(view, entry)
        _merge_sort(entries, view.scratch.entries)
        if len(view.groups):
            _lift_preemptors(view, entries)
            _merge_sort(entries, view.scratch.entries)


@inlined
def hand_on(view: SiteView, position: int, successor: int) -> None:
    """Give the entries of a job that has started to the next task of its array, or to NO_JOB."""
    queue, job = view.queue, at(view.queue, position).job
    left = view.jobs[job].kinds
    place = position if left == 1 else 0
    while left:
        if at(queue, place).job == job:
            at(queue, place).job, left = successor, left - 1
            if successor == NO_JOB:
                view.machine.last_spent = max(view.machine.last_spent, place)
                if view.backlogs[at(queue, place).kind].row == job:
                    view.backlogs[at(queue, place).kind].row = NONE
        place += 1


@compact
def drop_spent_entries(view: SiteView) -> None:
    """Close the gaps that a pass has left. They are mostly near the front, so the front moves."""
    queue, target = view.queue, view.machine.last_spent
    for position in range(target, -1, -1):
        if at(queue, position).job != NO_JOB:
            queue.entries[queue.span.first + target] = at(queue, position)
            target -= 1
    queue.span.count -= target + 1
    queue.span.first = queue.span.first + target + 1 if size(queue) else 0
    view.machine.last_spent = NONE


@inlined
def _is_stale(view: SiteView) -> bool:
    if len(view.groups):  # The order then depends on which jobs are waiting.
        return True
    return bool(view.settings.keys_change and view.machine.sorted_at != view.machine.last_refresh)


@inlined
def _lift_preemptors(view: SiteView, entries: Any) -> None:
    """Mark each entry to go just ahead of the first that its QOS could preempt."""
    groups, deepest = view.groups, 0
    for group in groups:
        group.first = group.ahead_of = len(entries)
        deepest = max(deepest, group.depth)
    for position in range(len(entries) - 1, -1, -1):
        groups[view.kinds[entries[position].kind].preempt_group].first = position
    for depth in range(deepest, 0, -1):
        for index in range(len(groups)):
            victim = groups[index]
            for other in range(
                len(groups) * (victim.depth == depth and victim.first < len(entries))
            ):
                if view.preempts[other, index]:
                    groups[other].ahead_of = min(
                        groups[other].ahead_of, victim.first, victim.ahead_of
                    )
    for position in range(len(entries)):
        group = groups[view.kinds[entries[position].kind].preempt_group]
        entries[position].lift = min(position, group.ahead_of) * (deepest + 1) + group.depth


@compact
def key_of(view: SiteView, entry: Any) -> float:
    settings, kind = view.settings, view.kinds[entry.kind]
    if not settings.order:
        return -float(priority_of(view, entry.job, kind))
    wait = max(view.machine.last_refresh - view.jobs[entry.job].eligible, 0)
    if wait >= settings.starve:
        return _STARVED
    asked = view.limits.asked[entry.kind]
    fields = (
        float(entry.submit - settings.zero),
        float(kind.limit),
        float(kind.limit),
        float(kind.cpus),
        kind.user,
        float(wait),
        float(asked[Tres.MEMORY.value]),
        float(asked[Tres.GPU.value]),
        float(kind.nodes),
        kind.partition + 0,  # The sum widens it to 64 bits.
    )
    key: float = call_order(settings.order, fields)
    if math.isnan(key):
        raise BadKeyError
    return max(key, _LOWEST_KEY)


@inlined
def precedes(first: Any, second: Any) -> bool:
    if first.lift != second.lift:
        return bool(first.lift < second.lift)
    if first.rank != second.rank:
        return bool(first.rank < second.rank)
    if first.key != second.key:
        return bool(first.key < second.key)
    if first.submit != second.submit:
        return bool(first.submit < second.submit)
    return (first.row, first.kind) < (second.row, second.kind)


@inlined
def _place_of(queue: SortedQueue, entry: Any) -> int:
    low, high = 0, size(queue)
    while low < high:
        middle = (low + high) >> 1
        if precedes(at(queue, middle), entry):
            low = middle + 1
        else:
            high = middle
    return low


@compact
def _merge_sort(entries: Any, spare: Any) -> None:
    """Merge neighbouring sorted runs until one is left. A queue that is in order costs one scan."""
    merged = _lengthen_runs(entries, spare)
    while merged:
        first, merged = 0, False
        while first < len(entries):
            middle = _end_of_run(entries, first)
            if middle == len(entries):
                break
            stop = _end_of_run(entries, middle)
            for index in range(middle - first):
                spare[index] = entries[first + index]
            left, right = 0, middle
            while left < middle - first:
                target = first + left + right - middle
                if right < stop and precedes(entries[right], spare[left]):
                    entries[target], right = entries[right], right + 1
                else:
                    entries[target], left = spare[left], left + 1
            first, merged = stop, first > 0 or stop < len(entries)


@inlined
def _lengthen_runs(entries: Any, spare: Any) -> bool:
    """Mend the many small changes that come from rounding. Return whether several runs are left."""
    first = 0
    for index in range(1, len(entries)):
        if precedes(entries[index - 1], entries[index]):
            continue
        if index - first > _NEARBY and precedes(entries[index], entries[index - _NEARBY]):
            first = index
            continue
        spare[0], hole = entries[index], index
        while hole > first and precedes(spare[0], entries[hole - 1]):
            entries[hole], hole = entries[hole - 1], hole - 1
        entries[hole] = spare[0]
    return first > 0


@inlined
def _end_of_run(entries: Any, first: int) -> int:
    stop = first + 1
    while stop < len(entries) and precedes(entries[stop - 1], entries[stop]):
        stop += 1
    return stop
