"""Finds the running jobs that must make way for a job, and preempts them."""

from typing import Any

from bide.batch.engine.rules.sorted_queue import insert, size
from bide.batch.engine.rules.view import NEVER
from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules import lifecycle
from bide.slurm.scheduler.rules.allocation import mark_chosen, nodes_among
from bide.slurm.scheduler.rules.bitsets import Bits, assign, has, lowest_bit
from bide.slurm.scheduler.rules.eligibility import note_change
from bide.slurm.scheduler.rules.queue import job_at
from bide.slurm.scheduler.rules.selection import select
from bide.slurm.scheduler.rules.view import CPUS, NONE, Preemption, SiteView, Status

_SEARCHES = 3  # Slurm searches for victims, and reorders them twice to spare some.
_PATIENCE = 40  # KillWait plus MessageTimeout: a job takes no further victims for this long
_MOST_NODES = 2**16 - 1  # Slurm orders victims by their nodes up to this many
_FIRST = 2**31  # more than any count of nodes


@inlined
def can_preempt(view: SiteView, kind: Any, priority: int, job: int) -> bool:
    """Return whether a job of this kind and priority may preempt a running job."""
    details = view.jobs[job]
    victim = view.kinds[details.kind]
    if victim.preempt_mode == Preemption.OFF or details.status == Status.CONFIGURING:
        return False
    if victim.preempt_group == kind.preempt_group:
        allowed = kind.preempts_within and victim.preempt_mode != Preemption.SUSPEND
        allowed = allowed and priority > details.priority
    else:
        allowed = view.preempts[kind.preempt_group, victim.preempt_group]
        allowed = allowed and (priority > details.priority or not view.settings.needs_priority)
    return bool(allowed and view.machine.now - details.start >= victim.exempt_time)


@inlined
def freed_columns(view: SiteView, job: int) -> int:
    """Return how many columns of resources a victim gives up. Suspension frees only its CPUs."""
    return CPUS + 1 if _mode(view, job) == Preemption.SUSPEND else len(view.nodes.total[0])


@inlined
def _copy_free(view: SiteView, usable: Bits) -> None:
    for word in range(len(usable)):
        bits = usable[word]
        while bits:
            node = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            assign(view.scratch.future[node], view.allocations.free[node])


@compact
def fits_by_preempting(view: SiteView, kind: Any, priority: int, usable: Bits) -> bool:
    """Choose nodes as if all that the job may preempt were gone, and leave that in `future`."""
    _copy_free(view, usable)
    for position in range(size(view.running)):
        job = job_at(view.running, position)
        if can_preempt(view, kind, priority, job):
            _set_aside(view, job, usable)
    return select(view.nodes, view.scratch.future, kind, usable)


@compact
def choose_victims(view: SiteView, kind: Any, priority: int, usable: Bits) -> int:
    """Choose nodes and the jobs to preempt on them. Return how many are in `scratch.victims`.

    Jobs are set aside one by one until the preemptor fits. The search is then repeated with the
    last of them first, followed by those that have the most of the chosen nodes.
    """
    if not fits_by_preempting(view, kind, priority, usable):
        return 0
    victims, chosen = view.scratch.victims, view.scratch.trial
    count = _list_candidates(view, kind, priority, usable)
    last = 0
    for search in range(_SEARCHES):
        _copy_free(view, usable)
        for last in range(count):
            _set_aside(view, victims[last].job, usable)
            if select(view.nodes, view.scratch.future, kind, usable):
                break
        mark_chosen(view.nodes, chosen)
        if search + 1 >= min(_SEARCHES, count):
            break
        for index in range(count):
            nodes = nodes_among(view.allocations, view.jobs[victims[index].job].slot, chosen)
            victims[index].order = -_FIRST if index == last else -nodes * (index < last)
        _sort(victims, count)
    kept = 0
    for index in range(last + 1):
        if nodes_among(view.allocations, view.jobs[victims[index].job].slot, chosen):
            victims[kept].job, kept = victims[index].job, kept + 1
    return kept


@inlined
def must_wait_for(view: SiteView, victims: int) -> bool:
    """Return whether any victim has to end before the preemptor can start."""
    for index in range(victims):
        if _mode(view, view.scratch.victims[index].job) != Preemption.SUSPEND:
            return True
    return False


@inlined
def doom(view: SiteView, preemptor: int, victims: int) -> None:
    """Begin the grace time of the victims that are to be cancelled or requeued."""
    now = view.machine.now
    if now - view.jobs[preemptor].preempted_at < _PATIENCE:
        return
    view.jobs[preemptor].preempted_at = now
    for index in range(victims):
        job = view.scratch.victims[index].job
        details = view.jobs[job]
        if details.killed_at == NEVER and _mode(view, job) != Preemption.SUSPEND:
            details.killed_at = now + max(view.kinds[details.kind].grace_time, 1)
            insert(view.doomed, float(details.killed_at), job, 0, 0)
            note_change(view)


@inlined
def suspend_victims(view: SiteView, victims: int) -> None:
    for index in range(victims):
        job = view.scratch.victims[index].job
        if view.jobs[job].status == Status.RUNNING:
            lifecycle.suspend(view, job)


@inlined
def _mode(view: SiteView, job: int) -> int:
    return int(view.kinds[view.jobs[job].kind].preempt_mode)


@inlined
def _set_aside(view: SiteView, job: int, usable: Bits) -> None:
    """Free a victim's resources in `scratch.future`."""
    allocations, future, slot = view.allocations, view.scratch.future, view.jobs[job].slot
    columns = freed_columns(view, job)
    while slot != NONE:
        node = allocations.slots[slot].node
        for column in range(columns * has(usable, node)):
            future[node, column] += allocations.amounts[slot, column]
        slot = allocations.slots[slot].next


@inlined
def _list_candidates(view: SiteView, kind: Any, priority: int, usable: Bits) -> int:
    victims, count = view.scratch.victims, 0
    for position in range(size(view.running)):
        job = job_at(view.running, position)
        slot = view.jobs[job].slot
        if can_preempt(view, kind, priority, job) and nodes_among(view.allocations, slot, usable):
            victims[count].job, victims[count].order, count = job, job, count + 1
    _sort(victims, count)
    for index in range(count):
        details, nodes = view.jobs[victims[index].job], 0
        slot = details.slot
        while slot != NONE:
            nodes, slot = nodes + 1, view.allocations.slots[slot].next
        order = view.kinds[details.kind].preempt_order * (_MOST_NODES + 1) + min(nodes, _MOST_NODES)
        victims[index].order = -details.start if view.settings.youngest_first else order
    _sort(victims, count)
    return count


@compact
def _sort(victims: Any, count: int) -> None:
    """Sort by `order`, and keep ties as they are."""
    for index in range(1, count):
        job, order, hole = victims[index].job, victims[index].order, index
        while hole > 0 and victims[hole - 1].order > order:
            victims[hole], hole = victims[hole - 1], hole - 1
        victims[hole].job, victims[hole].order = job, order
