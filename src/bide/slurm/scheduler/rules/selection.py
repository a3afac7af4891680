"""Chooses a job's nodes, as select/cons_tres and select/linear do without a topology."""

from typing import Any

import numpy as np

from bide.runtime.compiled import compact, inlined, outlined
from bide.slurm.scheduler.rules.bitsets import Bits, has, lowest_bit, within
from bide.slurm.scheduler.rules.view import CPUS, MEMORY, NONE, Nodes

_ABOVE_ALL_WEIGHTS = 2**40
ASLEEP = 2 * _ABOVE_ALL_WEIGHTS
"""This is added to the weight of a node while it is powered down, so that it is taken last."""
_HEAVIER_THAN_ANY = 2 * ASLEEP


@inlined
def offer(spec: Any, free: Any, node: int, kind: Any) -> int:
    """Return how many CPUs a node can give to a job, or 0 if it lacks anything that it needs."""
    free = free[np.uint64(node)]  # With an unsigned index, Numba does not test for a negative one.
    cpus: int = free[CPUS]
    if cpus < (spec.cpus if kind.exclusive else kind.least_cpus):
        return 0
    if kind.cpu_cap != NONE:
        cpus = min(cpus, free[kind.cpu_cap])
    if kind.mem_per_cpu:
        if cpus * kind.mem_per_cpu > free[MEMORY]:
            if kind.least_cpus * kind.mem_per_cpu > free[MEMORY]:
                return 0
            cpus = free[MEMORY] // kind.mem_per_cpu
    elif memory_for(spec, kind, 0) > min(free[MEMORY], spec.memory):
        return 0
    if spec.unit > 1:
        cpus -= _remainder(cpus, spec.unit)
    if cpus < kind.least_cpus:
        return 0
    if kind.gpus:
        gpus = 0
        for column in range(kind.first_gpu, kind.stop_gpu):
            gpus += free[column]
        if gpus < kind.gpus:
            return 0
    if kind.cpus_per_node:
        return int(kind.cpus_per_node)
    if kind.cpus_per_task > 1 and (kind.mem_per_cpu or kind.max_nodes > 1):
        cpus -= _remainder(cpus, kind.cpus_per_task)
    return cpus


@inlined
def _remainder(cpus: int, divisor: int) -> int:
    """Return `cpus % divisor` by an unsigned division of 32 bits, which is several times faster."""
    return int(np.int64(np.uint32(cpus) % np.uint32(divisor)))


@inlined
def memory_for(spec: Any, kind: Any, cpus: int) -> int:
    """Return the memory that a job takes on a node where it has this many CPUs."""
    if kind.mem_per_cpu:
        return int(min(kind.mem_per_cpu * cpus, spec.memory))
    return int(spec.memory if kind.mem_per_node < 0 else kind.mem_per_node)


@compact
def select(nodes: Nodes, free: Any, kind: Any, usable: Bits) -> bool:
    """Return whether a job fits in `free` on the usable nodes, and put its nodes in `chosen`."""
    if kind.required != NONE and not within(nodes.sets[kind.required], usable):
        return False
    need, candidates, specs = nodes.need, nodes.candidates, nodes.specs
    need.chosen, need.nodes, need.cpus = 0, kind.nodes, kind.cpus
    if kind.max_nodes == 1 and kind.required == NONE and not kind.least_loaded:
        return _select_one(nodes, free, kind, usable)
    count = total = heaviest = 0
    lightest = _HEAVIER_THAN_ANY
    for word in range(len(usable)):
        bits = usable[word]
        while bits:
            node = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            cpus = offer(specs[node], free, node, kind)
            if kind.required != NONE and has(nodes.sets[kind.required], node):
                if not cpus:
                    return False
                _take(nodes, kind, node, cpus)
            elif cpus:
                candidates[count].node, candidates[count].cpus = node, cpus
                candidates[count].weight = weight = _weight(nodes, kind, node)
                lightest, heaviest = min(lightest, weight), max(heaviest, weight)
                count, total = count + 1, total + cpus
    if count < need.nodes or total < need.cpus:
        return False
    if kind.prefers_most_nodes:
        need.nodes = min(count, kind.max_nodes)
    need.optional = need.nodes - kind.nodes + need.chosen
    if kind.linear and lightest < heaviest:
        count = _keep_lightest(candidates, count, need, kind.max_nodes)
    before = need.chosen, need.nodes, need.cpus
    if kind.least_loaded:
        _take_least_loaded(nodes, free, kind, count)
    else:
        _take_best_runs(nodes, kind, count)
    if not _is_met(need):
        # The preferred nodes were too small for the job to stay within its most nodes.
        need.chosen, need.nodes, need.cpus = before
        _take_largest(nodes, kind, count)
    return _is_met(need)


@outlined
def _select_one(nodes: Nodes, free: Any, kind: Any, usable: Bits) -> bool:
    """Choose as `_take_best_runs` does for a job of one node, without listing the candidates.

    Every candidate suffices, so the job gets the tightest node of the lightest and smallest run.
    """
    specs, lightest = nodes.specs, _HEAVIER_THAN_ANY
    best = best_cpus = best_total = last = NONE
    tightest = least = total = NONE  # of the present run
    for word in range(len(usable)):
        bits = usable[word]
        while bits:
            node = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            weight = _weight(nodes, kind, node)
            cpus = offer(specs[np.uint64(node)], free, node, kind) if weight <= lightest else 0
            if not cpus:
                continue
            if weight < lightest:
                lightest, best, tightest, least, total = weight, NONE, node, cpus, 0
            elif node != last + 1:
                if best == NONE or total < best_total:
                    best, best_cpus, best_total = tightest, least, total
                tightest, least, total = node, cpus, 0
            elif cpus < least:
                tightest, least = node, cpus
            total, last = total + cpus, node
    if best == NONE or total < best_total:
        best, best_cpus = tightest, least
    if best != NONE:
        _take(nodes, kind, best, best_cpus)
    return best != NONE


@inlined
def _weight(nodes: Nodes, kind: Any, node: int) -> int:
    is_last_resort = kind.preferred != NONE and not has(nodes.sets[kind.preferred], node)
    return int(nodes.specs[np.uint64(node)].weight + _ABOVE_ALL_WEIGHTS * is_last_resort)


@compact
def _keep_lightest(candidates: Any, count: int, need: Any, most: int) -> int:
    """Keep the candidates up to the lowest weight that suffices, as equals. Return their number."""
    heaviest, nodes = NONE, 0
    while nodes < count and (
        nodes < need.nodes
        or _most_cpus(candidates, count, heaviest, most - need.chosen) < need.cpus
    ):
        lighter, heaviest = heaviest, _HEAVIER_THAN_ANY
        for index in range(count):
            if candidates[index].weight > lighter:
                heaviest = min(heaviest, candidates[index].weight)
        for index in range(count):
            nodes += candidates[index].weight == heaviest
    kept = 0
    for index in range(count):
        if candidates[index].weight <= heaviest:
            candidates[kept] = candidates[index]
            candidates[kept].weight, kept = 0, kept + 1
    return kept


@inlined
def _most_cpus(candidates: Any, count: int, heaviest: int, nodes: int) -> int:
    """Return the most CPUs that so many candidates of at most this weight offer together."""
    total, larger = 0, _ABOVE_ALL_WEIGHTS
    while nodes > 0 and larger:
        size = alike = 0
        for index in range(count):
            cpus = candidates[index].cpus
            if candidates[index].weight <= heaviest and size <= cpus < larger:
                size, alike = cpus, alike + 1 if cpus == size else 1
        total, nodes, larger = total + size * min(alike, nodes), nodes - alike, size
    return total


@inlined
def _is_met(need: Any) -> bool:
    return bool(need.nodes <= 0 and need.cpus <= 0)


@inlined
def _takes_more(need: Any, kind: Any) -> bool:
    return bool(need.chosen < kind.max_nodes and not _is_met(need))


@inlined
def _take(nodes: Nodes, kind: Any, node: int, offered: int) -> None:
    """Take as many tasks as the node offers, but leave one for each node that is still needed."""
    need = nodes.need
    wanted = need.cpus - max(need.nodes - 1, 0) * kind.cpus_per_task
    cpus = min(offered, max(wanted, kind.cpus_per_task))
    nodes.chosen[need.chosen].node, nodes.chosen[need.chosen].cpus = node, cpus
    need.chosen, need.nodes, need.cpus = need.chosen + 1, need.nodes - 1, need.cpus - cpus


@inlined
def _take_best_runs(nodes: Nodes, kind: Any, count: int) -> None:
    """Fill the job from runs of consecutive nodes of equal weight, the best fitting run first."""
    need, candidates, runs = nodes.need, nodes.candidates, nodes.runs
    made = 0
    for index in range(count):
        node, weight = candidates[index].node, candidates[index].weight
        if not made or candidates[index - 1].node != node - 1 or runs[made - 1].weight != weight:
            runs[made].first, runs[made].cpus, runs[made].weight = index, 0, weight
            made += 1
        runs[made - 1].stop = index + 1
        runs[made - 1].cpus += candidates[index].cpus
    for _ in range(made):
        if not _takes_more(need, kind):
            return
        run = runs[_best_run(runs, made, need)]
        first, stop = run.first, run.stop
        run.stop = first
        if need.nodes <= 1:
            tightest = NONE
            for index in range(first, stop):
                cpus = candidates[index].cpus
                if cpus >= need.cpus and (tightest == NONE or cpus < candidates[tightest].cpus):
                    tightest = index
            if tightest != NONE:
                first, stop = tightest, tightest + 1
        for index in range(first, stop):
            if not _takes_more(need, kind):
                return
            if need.chosen + 1 < kind.max_nodes or candidates[index].cpus >= need.cpus:
                _take(nodes, kind, candidates[index].node, candidates[index].cpus)


@inlined
def _best_run(runs: Any, count: int, need: Any) -> int:
    """Return the lightest run. Among those, prefer the smallest that suffices, or the largest."""
    best, best_suffices = NONE, False
    for index in range(count):
        run = runs[index]
        if run.stop == run.first:
            continue
        suffices = run.cpus >= need.cpus and run.stop - run.first >= need.nodes - need.optional
        if best == NONE or run.weight != runs[best].weight:
            is_better = best == NONE or run.weight < runs[best].weight
        elif suffices:
            is_better = not best_suffices or run.cpus < runs[best].cpus
        else:  # As in Slurm, this may displace a smaller run that suffices.
            is_better = run.cpus > runs[best].cpus
        if is_better:
            best, best_suffices = index, suffices
    return best


@inlined
def _take_least_loaded(nodes: Nodes, free: Any, kind: Any, count: int) -> None:
    """Take the lightest nodes, and among those the ones with the largest share of CPUs free."""
    candidates, specs = nodes.candidates, nodes.specs
    for _ in range(count):
        if not _takes_more(nodes.need, kind):
            return
        best, best_key = NONE, (0, 0.0)
        for index in range(count):
            node = candidates[index].node
            key = candidates[index].weight, -free[node, CPUS] / specs[node].cpus
            if candidates[index].cpus > 0 and (best == NONE or key < best_key):
                best, best_key = index, key
        _take(nodes, kind, candidates[best].node, candidates[best].cpus)
        candidates[best].cpus *= -1  # This marks it as taken.


@inlined
def _take_largest(nodes: Nodes, kind: Any, count: int) -> None:
    candidates = nodes.candidates
    for index in range(count):
        candidates[index].cpus = abs(candidates[index].cpus)
    for _ in range(count):
        if not _takes_more(nodes.need, kind):
            return
        best = 0
        for index in range(count):
            if candidates[index].cpus > candidates[best].cpus:
                best = index
        _take(nodes, kind, candidates[best].node, candidates[best].cpus)
        candidates[best].cpus = 0
