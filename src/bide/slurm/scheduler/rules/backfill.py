"""Slurm's backfill pass. It starts each job that delays none before it, and reserves for the rest.

The plan is thrown away after each pass, so only its effect on starts matters. The pass therefore
looks ahead for an entry that could still start now, and ends when there is none. It looks again
only after a start, or after a reservation on the nodes that this entry would have taken.
"""

from enum import IntEnum
from typing import Any

from bide.batch.engine.rules.sorted_queue import at, size
from bide.batch.engine.rules.view import NEVER, NO_JOB
from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules import backlog, plan, queue
from bide.slurm.scheduler.rules.allocation import mark_chosen
from bide.slurm.scheduler.rules.bitsets import intersect, shared
from bide.slurm.scheduler.rules.limits import limit_on_jobs
from bide.slurm.scheduler.rules.preemption import fits_by_preempting
from bide.slurm.scheduler.rules.reservations import keep_off_reservations
from bide.slurm.scheduler.rules.starting import (
    fits_now,
    limit_on_request,
    sure_limit,
    try_to_start,
)
from bide.slurm.scheduler.rules.view import NONE, Reason, SiteView, StartedBy, Status
from bide.slurm.scheduler.rules.will_run import will_run

_LIMIT_DELAY = 500  # Under assoc_limit_stop, Slurm guesses that a limit lifts in this many seconds.


class _Result(IntEnum):
    NOTHING = 0
    STARTED = 1
    RESERVED = 2
    PLAN_IS_FULL = 3


@compact
def backfill_pass(view: SiteView) -> None:
    settings, machine = view.settings, view.machine
    # A watched job's planned start is shown, so the whole plan is made while it waits.
    watched = machine.watched
    in_full = 0 <= watched < machine.arrived and view.jobs[watched].status == Status.QUEUED
    if not (in_full or settings.preempts or shared(view.allocations.up, view.allocations.open)):
        return
    queue.sort_queue(view)
    machine.passes += 1
    for partition in view.partitions:
        partition.reserved = 0
    now, resolution = machine.now, settings.bf_resolution
    window_end = now + settings.bf_window
    plan.clear(view.plan, now - now % resolution, window_end - window_end % resolution)
    if in_full:
        view.jobs[watched].planned_start = NEVER
    tested, starts_left = 0, settings.bf_max_job_start or NEVER
    position, ahead, tested_ahead = -1, NONE, 0
    while position + 1 < size(view.queue) and tested < settings.bf_max_job_test and starts_left:
        position += 1
        if not _is_tried(view, at(view.queue, position)):
            continue
        if not _is_within_depth(view, view.kinds[at(view.queue, position).kind]):
            continue
        if not in_full and (ahead < position or view.plan.state.hoped_until == NONE):
            if ahead <= position:
                ahead, tested_ahead = position, tested
            ahead, tested_ahead = _look_ahead(view, ahead, tested_ahead)
            if ahead == NONE:
                break
        if backlog.leads(view, at(view.queue, position)):
            ahead += backlog.bring_forward(view, at(view.queue, position).kind) <= ahead
        tests, starts = _backfill_entry(view, position, starts_left)
        tested, starts_left = tested + tests, starts_left - starts
    queue.drop_spent_entries(view)


@inlined
def _is_tried(view: SiteView, entry: Any) -> bool:
    if entry.job == NO_JOB or queue.is_throttled(view, entry.job):
        return False
    return not limit_on_jobs(view.limits, view.kinds[entry.kind])


@inlined
def _has_depth_caps(settings: Any) -> bool:
    caps = settings.bf_max_job_user | settings.bf_max_job_part
    return bool(caps | settings.bf_max_job_user_part | settings.bf_max_job_assoc)


@inlined
def _look_ahead(view: SiteView, position: int, tested: int) -> tuple[int, int]:
    """Return the first entry from `position` on that might start now, or NONE.

    `tested` is the fewest entries that the pass will have tested by then, and is returned updated.
    Nodes only become scarcer during a pass, so a kind that cannot start stays so.
    """
    counts = not _has_depth_caps(view.settings)
    while position < size(view.queue) and tested < view.settings.bf_max_job_test:
        entry = at(view.queue, position)
        kind = view.kinds[entry.kind]
        if _is_tried(view, entry) and (counts or _is_within_depth(view, kind)):
            if kind.blocked_in != view.machine.passes:
                if _might_start(view, entry.kind):
                    mark_chosen(view.nodes, view.plan.hoped_for)
                    view.plan.state.hoped_until = view.machine.now + kind.planned_limit
                    return position, tested
                kind.blocked_in = view.machine.passes
            tested += counts
            if counts and backlog.leads(view, entry):
                backlog.bring_forward(view, entry.kind)
        position += 1
    return NONE, tested


@compact
def _might_start(view: SiteView, index: int) -> bool:
    kind, allocations = view.kinds[index], view.allocations
    with_room = allocations.idle if kind.exclusive else allocations.open
    if not kind.preempts and shared(view.nodes.sets[kind.node_set], with_room) < kind.fewest_nodes:
        return False
    if sure_limit(view, index):
        return False
    if _find_usable(view, kind, view.machine.now, False)[0] == NEVER:
        return False
    if fits_now(view, kind, view.scratch.usable):
        return True
    return bool(kind.preempts and fits_by_preempting(view, kind, NEVER, view.scratch.usable))


@inlined
def _find_usable(view: SiteView, kind: Any, time: int, goes_on: bool) -> tuple[int, int]:
    """Fill `scratch.usable`, and return the time to try and the next one, as `find_room` does."""
    wanted, reservation_end = view.scratch.available, NEVER
    intersect(wanted, view.nodes.sets[kind.node_set], view.allocations.up)
    if size(view.coming) or kind.reservation != NONE:  # The wanted nodes then depend on the time.
        reservation_end, goes_on = keep_off_reservations(view, kind, time, wanted), False
    time, later = plan.find_room(view.plan, time, kind, wanted, view.scratch.usable, goes_on)
    return time, min(later, reservation_end) if reservation_end < view.plan.state.end else later


@compact
def _backfill_entry(view: SiteView, position: int, starts_left: int) -> tuple[int, int]:
    """Start or plan an entry's job or tasks. Return how many were tested, and how many started."""
    entry, settings = at(view.queue, position), view.settings
    kind = view.kinds[entry.kind]
    may_reserve = kind.may_reserve and queue.may_hold_back_others(view, entry.job, kind)
    if settings.bf_one_resv_per_job and view.jobs[entry.job].planned_in == view.machine.passes:
        may_reserve = False
    partition = view.partitions[kind.partition]
    tests = starts = reserved = 0
    while starts < starts_left and _is_tried(view, entry) and _is_within_depth(view, kind):
        _count_depth(view, kind)
        has_place = not 0 < settings.bf_job_part_count_reserve <= partition.reserved
        result = _start_or_reserve(view, position, may_reserve and has_place)
        tests += 1
        if result == _Result.PLAN_IS_FULL:
            return NEVER, starts
        if result == _Result.NOTHING:
            break
        view.plan.state.version += 1
        if result == _Result.STARTED:
            starts, view.plan.state.hoped_until = starts + 1, NONE
            continue
        partition.reserved, reserved = partition.reserved + 1, reserved + 1
        details = view.jobs[entry.job]
        tasks = min(details.tasks, settings.bf_max_job_array_resv)
        if details.array != NONE:
            array = view.arrays[details.array]
            tasks = min(tasks, array.throttle - array.running)
        if reserved >= tasks:
            break
    return tests, starts


@inlined
def _is_within_depth(view: SiteView, kind: Any) -> bool:
    """Return False if the pass has reached bf_max_job_user or one of its kin for this job."""
    settings = view.settings
    if not _has_depth_caps(settings):
        return True
    per_user = 0 if settings.bf_max_job_assoc else settings.bf_max_job_user
    caps = (
        per_user,
        settings.bf_max_job_part,
        settings.bf_max_job_user_part,
        settings.bf_max_job_assoc,
    )
    for group in range(len(caps)):
        depth = view.depths[kind.depth_groups[group]]
        if depth.counted_in != view.machine.passes:
            depth.counted_in, depth.jobs = view.machine.passes, 0
        if 0 < caps[group] <= depth.jobs:
            return False
    return True


@inlined
def _count_depth(view: SiteView, kind: Any) -> None:
    for group in range(len(kind.depth_groups) * _has_depth_caps(view.settings)):
        view.depths[kind.depth_groups[group]].jobs += 1


@inlined
def _start_or_reserve(view: SiteView, position: int, may_reserve: bool) -> int:
    entry, settings = at(view.queue, position), view.settings
    kind, version = view.kinds[entry.kind], view.plan.state.version
    is_hopeless = not may_reserve and kind.blocked_in == view.machine.passes
    if is_hopeless or (kind.unplanned_in == version and not kind.preempts):
        return _Result.NOTHING.value
    if not settings.assoc_limit_stop and sure_limit(view, entry.kind):
        return _Result.NOTHING.value
    result = _search_plan(view, position, may_reserve)
    if result == _Result.NOTHING and may_reserve:
        kind.unplanned_in = version
    return result


@compact
def _search_plan(view: SiteView, position: int, may_reserve: bool) -> int:
    """Try now, and then each later time at which the plan has more nodes for the job."""
    entry, settings, now = at(view.queue, position), view.settings, view.machine.now
    job, kind = queue.job_at(view.queue, position), view.kinds[entry.kind]
    usable, chosen = view.scratch.usable, view.scratch.available
    priority, window_end = queue.priority_of(view, job, kind), now + settings.bf_window
    time = now
    while time != NEVER:
        time, later = _find_usable(view, kind, time, may_reserve)
        start = NEVER
        if time != NEVER:
            until = min(later, window_end) if may_reserve else now
            start = max(will_run(view, kind, priority, usable, until), time)
        if start <= min(later, window_end):
            mark_chosen(view.nodes, chosen)
        if start == now:
            reason = try_to_start(view, position, usable, StartedBy.BACKFILL.value)
            if not reason:
                return _Result.STARTED.value
            if reason >= Reason.LIMIT:
                if not settings.assoc_limit_stop:
                    break
                start = later if later != NEVER else now + _LIMIT_DELAY
        if not may_reserve:
            break
        if start > later or start == NEVER:
            time = later
            continue
        if start > window_end:
            break
        resolution, end = settings.bf_resolution, start + kind.planned_limit
        begin = start - start % resolution
        end += -end % resolution if settings.rounds_plan_up else -(end % resolution)
        if start > now and plan.is_reserved(view.plan, begin, end, chosen):
            time = start
            continue
        if not settings.assoc_limit_stop and limit_on_request(view, entry.kind):
            break
        if view.plan.state.made >= settings.bf_node_space_size:
            return _Result.PLAN_IS_FULL.value
        plan.reserve(view.plan, begin, max(end, begin + resolution), chosen)
        details = view.jobs[job]
        if details.planned_in != view.machine.passes or start < details.planned_start:
            details.planned_in, details.planned_start = view.machine.passes, start
        return _Result.RESERVED.value
    return _Result.NOTHING.value
