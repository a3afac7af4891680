"""Slurm's will-run test: when a job could start on given nodes, if jobs run to their limits.

Slurm releases the running jobs in batches, and tries to choose nodes after each. Here each node
remembers when it will first be of use to a job, so that most batches and nodes need no trying.
"""

from typing import Any

import numpy as np

from bide.batch.engine.rules.sorted_queue import at, size
from bide.batch.engine.rules.view import NEVER
from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules.allocation import nodes_among
from bide.slurm.scheduler.rules.bitsets import Bits, at_most, bits_in, fill, folded, has, lowest_bit
from bide.slurm.scheduler.rules.preemption import can_preempt, freed_columns
from bide.slurm.scheduler.rules.queue import job_at
from bide.slurm.scheduler.rules.selection import offer, select
from bide.slurm.scheduler.rules.starting import fits_now
from bide.slurm.scheduler.rules.view import NONE, SiteView

_FIRST_REACH = 30  # seconds; select/cons_tres releases jobs in batches whose reach grows from this
_NOW = 0  # before every end


@compact
def will_run(view: SiteView, kind: Any, priority: int, usable: Bits, until: int) -> int:
    """Return when the job could start, and choose its nodes. Return NEVER if that is past `until`.

    The result may also be a time past `until`.
    """
    now, running, settings = view.machine.now, view.running, view.settings
    ready = _ready_by(view, kind, priority, usable, until)
    if ready == NEVER:
        return NEVER
    if ready == _NOW:
        if fits_now(view, kind, usable):
            return int(now)
        if kind.preempts and _fits_after(view, kind, priority, usable, _NOW, NONE):
            return int(now)
    # Under select/linear each job is a batch, so the earlier ones have no effect on the later.
    position = _ended_by(view, ready - 1) if settings.linear else 0
    position = _next_released(view, kind, priority, usable, position)
    if position == size(running):
        return NEVER
    base = _end_at(view, position)
    base += _FIRST_REACH - base % _FIRST_REACH
    # Where a batch ends depends only on its reach, so those that end too early are skipped.
    reach = _last_reach_below(ready - base, settings.bf_window_linear)
    while position < size(running) and _end_at(view, position) <= until:
        if not settings.linear:
            position = _last_of_batch(view, kind, priority, usable, position, base + reach)
        end, job = _end_at(view, position), job_at(running, position)
        if end > until and not settings.starts_on_own_nodes:
            break
        if end >= ready and _fits_after(view, kind, priority, usable, end, job):
            if settings.starts_on_own_nodes:
                end = _last_end_on_chosen_nodes(view)
            return int(max(end, now + 1))  # A suspended job may be past its expected end.
        if position + 1 < size(running):
            needed = _end_at(view, position + 1) - base
            reach = _next_reach(reach, needed, settings.bf_window_linear)
        position = _next_released(view, kind, priority, usable, position + 1)
    return NEVER


@inlined
def _end_at(view: SiteView, position: int) -> int:
    return int(at(view.running, position).key)


@inlined
def _ended_by(view: SiteView, time: int) -> int:
    """Count the running jobs that are expected to have ended by this time."""
    low, count = 0, size(view.running)
    while count > 0:
        half = count >> 1
        low += (count - half) * (at(view.running, low + half).key <= float(time))
        count = half
    return low


@inlined
def _is_released(view: SiteView, kind: Any, priority: int, usable: Bits, position: int) -> bool:
    """Return whether a running job holds a usable node, and would not be preempted anyway."""
    entry = at(view.running, position)
    if entry.procs != NONE:  # The job has just this node.
        is_in_the_way = has(usable, entry.procs)
    else:
        is_in_the_way = nodes_among(view.allocations, view.jobs[entry.job].slot, usable) > 0
    return is_in_the_way and not (kind.preempts and can_preempt(view, kind, priority, entry.job))


@compact
def _next_released(view: SiteView, kind: Any, priority: int, usable: Bits, position: int) -> int:
    running, bits = view.running, folded(usable)
    while position < size(running):
        may_share = at(running, position).length & bits
        if may_share and _is_released(view, kind, priority, usable, position):
            break
        position += 1
    return position


@inlined
def _last_of_batch(
    view: SiteView, kind: Any, priority: int, usable: Bits, first: int, reached: int
) -> int:
    """Return the first released job that a job past the reach follows, or else the last one."""
    count = size(view.running)
    within_reach = max(first, _ended_by(view, reached) - 1)
    last = _next_released(view, kind, priority, usable, within_reach)
    if last == count:
        last = within_reach
        while not _is_released(view, kind, priority, usable, last):
            last -= 1
    return last


@inlined
def _last_reach_below(needed: int, step: int) -> int:
    """Return the longest reach that is shorter than `needed`, or else the first reach."""
    reach = _FIRST_REACH
    if step:
        return reach + step * max(0, (needed - reach - 1) // step)
    while 2 * reach < needed:
        reach *= 2
    return reach


@inlined
def _next_reach(reach: int, needed: int, step: int) -> int:
    """Grow the reach at least once, and until it covers the next job's end."""
    if step:
        return reach + step * max(1, -((reach - needed) // step))
    reach *= 2
    while reach < needed:
        reach *= 2
    return reach


@inlined
def _ready_by(view: SiteView, kind: Any, priority: int, usable: Bits, until: int) -> int:
    """Return when enough usable nodes can first serve the job, or NEVER if that is past `until`."""
    row = _recall(view, kind)
    known, times = view.readiness.known[row], view.readiness.times[row]
    in_time, count = view.scratch.trial, 0
    for word in range(len(usable)):
        if usable[word] & ~known[word]:
            _learn(view, kind, priority, row, word, usable[word] & ~known[word])
        in_time[word] = usable[word] and usable[word] & at_most(times, word, until)
        count += bits_in(in_time[word])
    if count < kind.fewest_nodes:
        return NEVER
    listed, count, first = view.scratch.times, 0, NEVER
    for word in range(len(in_time)):
        bits = in_time[word]
        while bits:
            # With an unsigned index, Numba leaves out its test for a negative one.
            time = listed[np.uint64(count)] = times[np.uint64(64 * word + lowest_bit(bits))]
            bits, count, first = bits & (bits - 1), count + 1, min(first, time)
    return first if kind.fewest_nodes == 1 else _nth_lowest(listed, count, kind.fewest_nodes - 1)


@inlined
def _row_of(view: SiteView, kind: Any) -> int:
    rows = len(view.readiness.rows)
    return int(kind.node_need if kind.node_need < rows else kind.node_need % rows)


@inlined
def _recall(view: SiteView, kind: Any) -> int:
    """Return the job's row of `readiness`, after forgetting the answers that no longer hold.

    A node's answer holds for all kinds of one `node_need`, until a job starts or ends on it.
    """
    row = _row_of(view, kind)
    state, known = view.readiness.rows[row], view.readiness.known[row]
    if state.need != kind.node_need or kind.preempts:
        fill(known, 0)
    elif state.checked_at != view.machine.node_changes:
        for word in range(len(known)):
            known[word] &= at_most(view.readiness.changed_at, word, state.checked_at)
    state.need, state.checked_at = kind.node_need, view.machine.node_changes
    return row


@compact
def _learn(view: SiteView, kind: Any, priority: int, row: int, word: int, bits: int) -> None:
    readiness = view.readiness
    readiness.known[row, word] |= bits
    while bits:
        node = 64 * word + lowest_bit(bits)
        bits &= bits - 1
        time, job = _ready_time(view, kind, priority, node)
        readiness.times[row, node], readiness.jobs[row, node] = time, job


@inlined
def _nth_lowest(values: Any, count: int, place: int) -> int:
    """Return what would be at this place if the first `count` values were sorted (quickselect)."""
    while True:  # Each round keeps the values on one side of a pivot, without branching on them.
        pivot, lower, equal = values[count >> 1], 0, 0
        for index in range(count):
            lower, equal = lower + (values[index] < pivot), equal + (values[index] == pivot)
        if lower <= place < lower + equal:
            return int(pivot)
        sign, kept = 1 if place < lower else -1, 0
        for index in range(count):
            value = values[np.uint64(kept)] = values[index]
            kept += sign * (pivot - value) > 0
        count, place = kept, place if sign > 0 else place - lower - equal


@inlined
def _ready_time(view: SiteView, kind: Any, priority: int, node: int) -> tuple[int, int]:
    """Return the end after which a node first has an offer for the job, and whose end it is."""
    spec, slots, time, job = view.nodes.specs[node], view.allocations.slots, _NOW, NONE
    _begin_future(view, kind, priority, node)
    slot = spec.first_slot
    while not offer(spec, view.scratch.future, node, kind):
        if slot == NONE:
            return NEVER, NONE
        _release(view, kind, priority, slot)
        time, job, slot = slots[slot].end, slots[slot].job, slots[slot].later
    return time, job


@compact
def _fits_after(view: SiteView, kind: Any, priority: int, usable: Bits, end: int, job: int) -> bool:
    """Choose among the usable nodes as they will be when this job and all before it have ended."""
    row, ready, count = _row_of(view, kind), view.scratch.trial, 0
    times = view.readiness.times[row]
    for word in range(len(usable)):
        bits = ready[word] = usable[word] and usable[word] & at_most(times, word, end)
        bits = bits and bits & ~at_most(times, word, end - 1)
        while bits:  # These are ready at the same second, but perhaps only after a later job.
            bit = lowest_bit(bits)
            bits &= bits - 1
            ready[word] ^= int(view.readiness.jobs[row, 64 * word + bit] > job) << bit
        count += bits_in(ready[word])
    if count < kind.fewest_nodes:
        return False
    if kind.exclusive and not kind.preempts:  # A node that is ready for it is empty.
        fits = select(view.nodes, view.nodes.total, kind, ready)
        for index in range(view.nodes.need.chosen):
            node = view.nodes.chosen[index].node
            view.nodes.specs[node].freed_at = times[node]
        return fits
    slots = view.allocations.slots
    for word in range(len(ready)):
        bits = ready[word]
        while bits:
            node = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            _begin_future(view, kind, priority, node)
            spec = view.nodes.specs[node]
            slot, spec.freed_at = spec.first_slot, _NOW
            while slot != NONE and (slots[slot].end, slots[slot].job) <= (end, job):
                if _release(view, kind, priority, slot):
                    spec.freed_at = slots[slot].end
                slot = slots[slot].later
    return select(view.nodes, view.scratch.future, kind, ready)


@inlined
def _begin_future(view: SiteView, kind: Any, priority: int, node: int) -> None:
    """Set a node's `scratch.future` to what is free now, or would be after preemption."""
    allocations, future = view.allocations, view.scratch.future
    for column in range(future.shape[1]):
        future[node, column] = allocations.free[node, column]
    slot = view.nodes.specs[node].first_slot if kind.preempts else NONE
    while slot != NONE:
        job = allocations.slots[slot].job
        for column in range(freed_columns(view, job) * can_preempt(view, kind, priority, job)):
            future[node, column] += allocations.amounts[slot, column]
        slot = allocations.slots[slot].later


@inlined
def _release(view: SiteView, kind: Any, priority: int, slot: int) -> bool:
    allocations, future = view.allocations, view.scratch.future
    if kind.preempts and can_preempt(view, kind, priority, allocations.slots[slot].job):
        return False
    node = allocations.slots[slot].node
    for column in range(future.shape[1]):
        future[node, column] += allocations.amounts[slot, column]
    return True


@inlined
def _last_end_on_chosen_nodes(view: SiteView) -> int:
    last_end = _NOW
    for index in range(view.nodes.need.chosen):
        last_end = max(last_end, view.nodes.specs[view.nodes.chosen[index].node].freed_at)
    return last_end
