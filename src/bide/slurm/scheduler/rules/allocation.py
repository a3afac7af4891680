"""Turns chosen nodes into a job's allocation, and keeps what is free on each node."""

from typing import Any

from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules.bitsets import Bits, fill, has, put
from bide.slurm.scheduler.rules.selection import memory_for
from bide.slurm.scheduler.rules.view import CPUS, MEMORY, NONE, Allocations, Nodes


@compact
def draft(nodes: Nodes, allocations: Allocations, kind: Any, room: Any, stop_gpu: int) -> int:
    """Fill slots for the chosen nodes, and return the first. Nothing is taken from the nodes yet.

    `room` is what is free on each node, and `stop_gpu` is the column after the last type of GPU.
    """
    first, pool = NONE, allocations.pool
    for index in range(nodes.need.chosen):
        node, spec = nodes.chosen[index].node, nodes.specs[nodes.chosen[index].node]
        if pool.free == NONE:
            slot, pool.used = pool.used, pool.used + 1
        else:
            slot, pool.free = pool.free, allocations.slots[pool.free].next
        allocations.slots[slot].node, allocations.slots[slot].next, first = node, first, slot
        amounts, free = allocations.amounts[slot], room[node]
        fill(amounts, 0)
        cpus = spec.cpus if kind.exclusive else nodes.chosen[index].cpus
        allocations.slots[slot].cpus = given = cpus + -cpus % spec.unit
        amounts[CPUS] = cpus + -cpus % spec.grain
        amounts[MEMORY] = min(memory_for(spec, kind, given), free[MEMORY])
        if kind.cpu_cap != NONE:
            amounts[kind.cpu_cap] = given
        if kind.exclusive:
            for column in range(MEMORY + 1, stop_gpu):
                amounts[column] = free[column]
        else:
            gpus = kind.gpus
            for column in range(kind.first_gpu, kind.stop_gpu):
                amounts[column] = min(gpus, free[column])
                gpus -= amounts[column]
    return first


@inlined
def discard(allocations: Allocations, slot: int) -> None:
    """Return a list of slots to the pool."""
    while slot != NONE:
        following = allocations.slots[slot].next
        allocations.slots[slot].next, allocations.pool.free = allocations.pool.free, slot
        slot = following


@compact
def occupy(specs: Any, allocations: Allocations, slot: int, sign: int) -> None:
    """Take an allocation's resources from its nodes, or give them back if `sign` is −1."""
    while slot != NONE:
        node, free = allocations.slots[slot].node, allocations.free
        for column in range(free.shape[1]):
            free[node, column] -= sign * allocations.amounts[slot, column]
        put(allocations.open, node, free[node, CPUS] > 0)
        put(allocations.idle, node, free[node, CPUS] == specs[node].cpus)
        slot = allocations.slots[slot].next


@inlined
def list_on_nodes(specs: Any, slots: Any, slot: int, job: int, end: int, sign: int) -> None:
    """Link a job's slots into their nodes' lists, or unlink them if `sign` is −1."""
    while slot != NONE:
        own = slots[slot]
        spec, own.job, own.end = specs[own.node], job, end
        before, after = NONE, spec.first_slot
        while after != NONE and (slots[after].end, slots[after].job) < (end, job):
            before, after = after, slots[after].later
        if sign > 0:
            own.later = after
        following = slot if sign > 0 else own.later
        if before == NONE:
            spec.first_slot = following
        else:
            slots[before].later = following
        slot = own.next


@inlined
def date_nodes(changed_at: Any, slots: Any, slot: int, date: int) -> None:
    while slot != NONE:
        changed_at[slots[slot].node], slot = date, slots[slot].next


@inlined
def keep_busy(specs: Any, allocations: Allocations, slot: int, sign: int) -> None:
    """Count an allocation's CPUs as running, or no longer so if `sign` is −1."""
    while slot != NONE:
        specs[allocations.slots[slot].node].busy_cpus += sign * allocations.amounts[slot, CPUS]
        slot = allocations.slots[slot].next


@inlined
def nodes_among(allocations: Allocations, slot: int, nodes: Bits) -> int:
    """Count the nodes of an allocation that are in a set."""
    count = 0
    while slot != NONE:
        count += has(nodes, allocations.slots[slot].node)
        slot = allocations.slots[slot].next
    return count


@inlined
def folded_nodes(slots: Any, slot: int) -> int:
    """Return the nodes of an allocation in one word, as `bitsets.folded` does for a set."""
    bits = 0
    while slot != NONE:
        bits, slot = bits | 1 << (slots[slot].node & 63), slots[slot].next
    return bits


@inlined
def mark_chosen(nodes: Nodes, target: Bits) -> None:
    fill(target, 0)
    for index in range(nodes.need.chosen):
        put(target, nodes.chosen[index].node, True)
