"""Slurm's main pass. It starts jobs in order, and one that must wait blocks its partition."""

from typing import Any

import numpy as np

from bide.batch.engine.rules.sorted_queue import at, size
from bide.batch.engine.rules.view import NEVER, NO_JOB
from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules import backlog, queue
from bide.slurm.scheduler.rules.bitsets import Bits, assign, intersect, shared, subtract, within
from bide.slurm.scheduler.rules.limits import limit_on_jobs
from bide.slurm.scheduler.rules.reasons import note_backlog_reason, note_reason
from bide.slurm.scheduler.rules.reservations import keep_off_reservations, own_reservation
from bide.slurm.scheduler.rules.selection import select
from bide.slurm.scheduler.rules.starting import sure_limit, try_to_start
from bide.slurm.scheduler.rules.view import NONE, Reason, SiteView, StartedBy


@compact
def main_pass(view: SiteView, whole_queue: bool) -> None:
    """Walk the queue, or only its first `default_queue_depth` entries plus one."""
    settings, available = view.settings, view.scratch.available
    # On an empty machine the reasons are always kept, since a job may then wait for ever.
    explains = whole_queue and (settings.explains or not size(view.running))
    assign(available, view.allocations.up)
    if not explains and not _has_room(view):
        return
    queue.sort_queue(view)
    view.machine.passes += 1
    for partition in view.partitions:
        partition.depth = 0
    depth_left = NEVER if whole_queue else settings.default_queue_depth + 1
    starts_left = settings.sched_max_job_start or NEVER
    counts_jobs = not whole_queue or settings.partition_job_depth > 0
    position = view.machine.passed = 0
    while position < size(view.queue) and depth_left and starts_left:
        entry = at(view.queue, position)
        if entry.job == NO_JOB or (not counts_jobs and _waits_as_before(view, entry, explains)):
            position += 1
            continue
        kind = view.kinds[entry.kind]
        if backlog.leads(view, entry):
            reason = _pass_over_backlog(view, entry.kind, counts_jobs, explains)
            if not reason:  # The entry then gets its turn as any other does.
                backlog.bring_forward(view, entry.kind)
                continue
        elif queue.is_throttled(view, entry.job):
            reason = Reason.ARRAY_LIMIT.value
        elif _is_too_deep(view, kind):
            reason = Reason.PRIORITY.value
        else:
            view.partitions[kind.partition].depth += 1
            depth_left -= 1
            if _is_blocked(view, kind):
                reason = _sure_reason(view, entry.kind) if explains else Reason.PRIORITY.value
            else:
                nodes = shared(available, available) if view.machine.passed else 0
                reason = _consider(view, position, kind)
                if not explains and not _has_room(view):
                    break
                if view.machine.passed and (not reason or shared(available, available) < nodes):
                    position = _review_backlogs(view, position, explains)
                    entry = at(view.queue, position)
        if not reason:  # The same entry may now hold the next task of an array.
            starts_left -= 1
            continue
        if explains and reason != entry.reason:
            _explain(view, entry, reason)
        position += 1
    for index in range(view.machine.passed * explains):
        passed = view.backlogs[view.scratch.passed[index]]
        note_backlog_reason(view, passed, passed.passed_for)
    queue.drop_spent_entries(view)


@inlined
def _waits_as_before(view: SiteView, entry: Any, explains: bool) -> bool:
    """Return True if only a blocked partition stops an entry, and there is nothing new to note.

    That holds for most of a long queue, and takes no look at the job or its kind.
    """
    if entry.only_partition == NONE:
        return False
    if view.partitions[np.uint64(entry.only_partition)].blocked_in != view.machine.passes:
        return False
    has_new_jobs = view.backlogs[np.uint64(entry.kind)].unexplained != NONE
    return not explains or (entry.reason == Reason.PRIORITY and not has_new_jobs)


@inlined
def _explain(view: SiteView, entry: Any, reason: int) -> None:
    entry.reason = reason
    if entry.kind == view.jobs[entry.job].first_kind:
        note_reason(view, entry.job, reason)


@inlined
def _sure_reason(view: SiteView, index: int) -> int:
    """Return why any job of a kind would now wait, or Reason.NONE if it may start or block."""
    kind = view.kinds[index]
    reason = limit_on_jobs(view.limits, kind)
    if reason:
        return reason
    if _is_blocked(view, kind):
        return sure_limit(view, index) or Reason.PRIORITY.value
    nodes = view.nodes.sets[view.partitions[kind.partition].node_set]
    may_block = view.settings.assoc_limit_stop or kind.required != NONE
    if may_block or shared(view.scratch.available, nodes) < kind.nodes:
        return Reason.NONE.value
    return sure_limit(view, index)


@inlined
def _pass_over_backlog(view: SiteView, index: int, counts_jobs: bool, explains: bool) -> int:
    """Return the reason why a whole backlog and its leader wait, or else Reason.NONE."""
    settings, reason = view.settings, Reason.NONE.value
    if explains and settings.sched_max_job_start:  # The pass might end within the backlog.
        return reason
    if _is_too_deep(view, view.kinds[index]):
        reason = Reason.PRIORITY.value
    elif not counts_jobs:
        reason = _sure_reason(view, index)
    if reason:
        view.backlogs[index].passed_for, view.scratch.passed[view.machine.passed] = reason, index
        view.machine.passed += 1
    return reason


@compact
def _review_backlogs(view: SiteView, position: int, explains: bool) -> int:
    """React to a start or to the loss of nodes, after which a backlog may get another answer.

    Its jobs up to this position keep the old answer, and the next one is brought forward for the
    pass to reach. Return the new position of the same entry.
    """
    if view.settings.partition_job_depth:  # A backlog that lies too deep stays so.
        return position
    kinds, count, view.machine.passed = view.scratch.passed, view.machine.passed, 0
    for place in range(count):
        index = kinds[place]
        before, reason = view.backlogs[index].passed_for, _sure_reason(view, index)
        differs = reason != before if explains else not reason
        if not (differs and backlog.reaches_past(view, index, position)):
            kinds[view.machine.passed] = index
            view.machine.passed += 1
            continue
        while view.backlogs[index].leader != NONE:
            brought = backlog.bring_forward(view, index)
            if brought > position:
                break
            position += 1
            if explains:
                _explain(view, at(view.queue, brought), before)
    return position


@inlined
def _has_room(view: SiteView) -> bool:
    """Return False if no further job can start in this pass."""
    return bool(view.settings.preempts or shared(view.scratch.available, view.allocations.open))


@inlined
def _is_too_deep(view: SiteView, kind: Any) -> bool:
    return bool(0 < view.settings.partition_job_depth <= view.partitions[kind.partition].depth)


@inlined
def _is_blocked(view: SiteView, kind: Any) -> bool:
    if kind.reservation == NONE:
        return bool(view.partitions[kind.partition].blocked_in == view.machine.passes)
    own = own_reservation(view, kind, view.machine.now)
    return bool(own != NONE and view.reservations[own].blocked_in == view.machine.passes)


@compact
def _consider(view: SiteView, position: int, kind: Any) -> int:
    """Start an entry's job, or else return why it waits and withhold the nodes that it needs."""
    entry, sets = at(view.queue, position), view.nodes.sets
    available, usable = view.scratch.available, view.scratch.usable
    reason = limit_on_jobs(view.limits, kind)
    if reason:
        return reason
    if shared(available, sets[view.partitions[kind.partition].node_set]) < kind.nodes:
        _block_partition(view, kind)
        return sure_limit(view, entry.kind) or Reason.RESOURCES.value
    reason = sure_limit(view, entry.kind)
    if not reason:
        intersect(usable, available, sets[kind.node_set])
        keep_off_reservations(view, kind, view.machine.now, usable)
        reason = try_to_start(view, position, usable, StartedBy.MAIN.value)
    if not reason:
        return reason
    if reason == Reason.RESOURCES and not _would_fit_if_idle(view, kind, usable):
        reason = Reason.NODES_UNAVAILABLE.value
    blocks = reason == Reason.RESOURCES or (
        reason >= Reason.LIMIT and view.settings.assoc_limit_stop
    )
    if kind.required != NONE and shared(sets[kind.required], sets[kind.required]) >= kind.nodes:
        subtract(available, sets[kind.required])
    elif blocks and kind.reservation != NONE:
        own = own_reservation(view, kind, view.machine.now)
        if own != NONE:
            view.reservations[own].blocked_in = view.machine.passes
    elif blocks and queue.may_hold_back_others(view, entry.job, kind):
        _block_partition(view, kind)
    return reason


@inlined
def _would_fit_if_idle(view: SiteView, kind: Any, usable: Bits) -> bool:
    has_all_its_nodes = within(view.nodes.sets[kind.node_set], usable)
    return has_all_its_nodes or select(view.nodes, view.nodes.total, kind, usable)


@inlined
def _block_partition(view: SiteView, kind: Any) -> None:
    partition = view.partitions[kind.partition]
    partition.blocked_in = view.machine.passes
    subtract(view.scratch.available, view.nodes.sets[partition.node_set])
