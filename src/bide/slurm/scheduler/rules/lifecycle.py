"""Starts, ends, requeues, suspends and resumes jobs, and writes each attempt to the history."""

from typing import Any

from bide.batch.engine.rules.sorted_queue import SortedQueue, at, insert, remove, search, size
from bide.batch.engine.rules.view import (
    NEVER,
    NO_JOB,
    NOT_STARTED,
    report_preemption,
    report_start,
)
from bide.runtime.compiled import compact, inlined
from bide.runtime.references import loaded
from bide.slurm.scheduler.rules import allocation, eligibility, limits, power, reasons, site_factors
from bide.slurm.scheduler.rules.bitsets import assign
from bide.slurm.scheduler.rules.fair_share import bill
from bide.slurm.scheduler.rules.queue import eligible_since, hand_on, job_at, priority_of
from bide.slurm.scheduler.rules.view import (
    CPUS,
    FIRST_GPU,
    NONE,
    Outcome,
    Reason,
    SiteView,
    Status,
    Tres,
)


@compact
def draft(view: SiteView, kind: Any, room: Any) -> int:
    """Draft an allocation on the chosen nodes, and return its first slot."""
    stop_gpu = FIRST_GPU + len(view.limits.granted) - Tres.FIRST_GPU_TYPE.value
    return allocation.draft(view.nodes, view.allocations, kind, room, stop_gpu)


@compact
def limit_on_draft(view: SiteView, kind: Any, slot: int) -> int:
    """Return the limit that forbids a drafted allocation, or Reason.NONE."""
    if kind.first_charge == kind.stop_charge and kind.job_caps == NONE:
        return Reason.NONE.value
    _tally(view, kind, slot)
    granted, now = view.limits.granted, view.machine.now
    reason = limits.limit_on_job(view.limits, kind)
    reason = reason or limits.limit_on_tres(view.limits, kind, granted, 0, now)
    return reason or limits.limit_on_nodes(view.limits, view.allocations, kind, slot)


@compact
def start_entry(view: SiteView, position: int, started_by: int) -> int:
    """Start an entry's job on the chosen nodes. Return the limit that stops it, or Reason.NONE."""
    entry = at(view.queue, position)
    job, kind = job_at(view.queue, position), view.kinds[entry.kind]
    slot = draft(view, kind, view.allocations.free)
    reason = limit_on_draft(view, kind, slot)
    if reason:
        allocation.discard(view.allocations, slot)
        return reason
    details = view.jobs[job]
    details.priority = priority_of(view, job, kind)
    reasons.note_reason(view, job, details.reason)
    successor = job + 1 if details.tasks > 1 else NO_JOB
    hand_on(view, position, successor)
    _hand_on_accrual(view, job, successor)
    if successor != NO_JOB:
        following = view.jobs[successor]
        following.status, following.eligible = Status.QUEUED.value, details.eligible
        following.accrues_from = details.accrues_from
        reasons.inherit_reasons(view, job, successor)
    details.eligible = eligible_since(view, job)
    start(view, job, entry.kind, slot, started_by)
    return Reason.NONE.value


@compact
def start(view: SiteView, job: int, kind_index: int, slot: int, started_by: int) -> None:
    details, kind = view.jobs[job], view.kinds[kind_index]
    details.kind, details.slot, details.started_by = kind_index, slot, started_by
    details.start, details.tasks, details.killed_at = view.machine.now, 1, NEVER
    allocation.occupy(view.nodes.specs, view.allocations, slot, 1)
    _count(view, job, kind, 1)
    now = view.machine.now
    if view.settings.steers:
        site_factors.note_start(view.steerer, job, now)
    details.boot = power.wake(view, slot) - now if view.settings.saves_power else 0
    if details.boot:
        details.status, details.since = Status.CONFIGURING.value, now
        allocation.keep_busy(view.nodes.specs, view.allocations, slot, 1)
        insert(view.configuring, float(now + details.boot), job, 0, 0)
        eligibility.note_change(view)
    else:
        _run(view, job, kind)
    if details.array != NONE:
        view.arrays[details.array].running += 1
    if not details.has_started:
        details.has_started = True
        eligibility.pass_gates(view, job, eligibility.STARTED)


@compact
def end(view: SiteView, job: int, outcome: int) -> None:
    """Free a job's resources, and requeue it if the outcome calls for that."""
    details, machine = view.jobs[job], view.machine
    kind = view.kinds[details.kind]
    _count(view, job, kind, -1)
    if details.status == Status.RUNNING:
        _halt(view, job, kind, outcome)
    else:
        if details.status == Status.CONFIGURING:
            _stop_configuring(view, job)
        else:
            _withdraw(view.suspended, 0, job)
            details.eligible, details.boot = machine.now, 0
        details.since = machine.now
        _record(view, job, kind, outcome)
    allocation.occupy(view.nodes.specs, view.allocations, details.slot, -1)
    if view.settings.saves_power:
        power.note_release(view, details.slot)
    allocation.discard(view.allocations, details.slot)
    if details.killed_at != NEVER:
        _withdraw(view.doomed, details.killed_at, job)
    if details.array != NONE:
        array = view.arrays[details.array]
        array.running -= 1
        if array.running == array.throttle - 1:
            array.opened = machine.now
    if outcome == Outcome.REQUEUED or (outcome == Outcome.NODE_FAIL and kind.may_requeue):
        details.submit, details.start, details.recorded = machine.now, NOT_STARTED, False
        details.not_before = machine.now + view.settings.requeue_delay + 1
        eligibility.hold(view, job)
        if view.settings.steers:
            site_factors.note_requeue(view.steerer, job)
    else:
        details.status, machine.ended = Status.ENDED.value, machine.ended + 1
        eligibility.pass_gates(view, job, eligibility.ENDED)
        if view.settings.steers:
            run = machine.now - details.start
            site_factors.note_end(loaded(view.steerer), job, machine.now, run)
    eligibility.note_change(view)
    if view.settings.defer:
        machine.has_asked = True
    else:
        machine.main_due = machine.now


@compact
def suspend(view: SiteView, job: int) -> None:
    details = view.jobs[job]
    _halt(view, job, view.kinds[details.kind], Outcome.SUSPENDED.value)
    details.status, details.since = Status.SUSPENDED.value, view.machine.now
    insert(view.suspended, 0.0, job, 0, 0)


@compact
def resume_jobs(view: SiteView) -> None:
    """Resume each suspended job whose CPUs are no longer in use, in order of their rows."""
    position, now = 0, view.machine.now
    while position < size(view.suspended):
        job = job_at(view.suspended, position)
        details = view.jobs[job]
        if not _has_room_to_resume(view, details.slot):
            position += 1
            continue
        remove(view.suspended, position)
        details.eligible, details.reason, details.boot = now, Reason.NONE.value, 0
        reasons.note_reason(view, job, details.reason)
        _run_after_pause(view, job)


@inlined
def launch(view: SiteView, job: int) -> None:
    """Run a job whose nodes have booted. As in Slurm, its start and its limit count from now."""
    _stop_configuring(view, job)
    _run_after_pause(view, job)


@compact
def _stop_configuring(view: SiteView, job: int) -> None:
    details = view.jobs[job]
    _withdraw(view.configuring, details.since + details.boot, job)
    details.boot = view.machine.now - details.since
    allocation.keep_busy(view.nodes.specs, view.allocations, details.slot, -1)


@compact
def _run_after_pause(view: SiteView, job: int) -> None:
    details = view.jobs[job]
    kind = view.kinds[details.kind]
    _count(view, job, kind, -1)
    details.start += view.machine.now - details.since
    _count(view, job, kind, 1)
    _run(view, job, kind)


@inlined
def _has_room_to_resume(view: SiteView, slot: int) -> bool:
    while slot != NONE:
        spec = view.nodes.specs[view.allocations.slots[slot].node]
        if spec.busy_cpus + view.allocations.amounts[slot, CPUS] > spec.cpus:
            return False
        slot = view.allocations.slots[slot].next
    return True


@inlined
def _tally(view: SiteView, kind: Any, slot: int) -> float:
    weights = view.limits.billing_weights[kind.partition]
    return limits.tally(view.limits, view.allocations, slot, weights, view.settings.max_tres)


@compact
def _count(view: SiteView, job: int, kind: Any, sign: int) -> None:
    """Add a job to the running list and to its limits' counters, or take it off."""
    details, now = view.jobs[job], view.machine.now
    expected_end = details.start + kind.limit
    slots = view.allocations.slots
    allocation.list_on_nodes(view.nodes.specs, slots, details.slot, job, expected_end, sign)
    view.machine.node_changes += 1
    allocation.date_nodes(view.readiness.changed_at, slots, details.slot, view.machine.node_changes)
    if sign > 0:
        has_one_node = details.slot != NONE and slots[details.slot].next == NONE
        node = slots[details.slot].node if has_one_node else NONE
        folded = allocation.folded_nodes(slots, details.slot)
        insert(view.running, float(expected_end), job, node, folded)
    else:
        _withdraw(view.running, expected_end, job)
    _tally_job(view, details, kind)
    if kind.stop_charge > kind.first_charge:
        stopped = details.since if sign < 0 and details.status != Status.RUNNING else now
        limits.charge(
            view.limits, view.allocations, kind, details.slot, sign, expected_end - stopped
        )


@compact
def _tally_job(view: SiteView, details: Any, kind: Any) -> None:
    """Put a started job's resources in `limits.granted`, and set its billing."""
    if details.slot == NONE:
        details.billing = kind.billing
        assign(view.limits.granted, view.limits.asked[details.kind])
    else:
        details.billing = _tally(view, kind, details.slot)


@inlined
def _run(view: SiteView, job: int, kind: Any) -> None:
    details = view.jobs[job]
    details.status, details.since = Status.RUNNING.value, view.machine.now
    _use_cpus(view, details, kind, 1)
    report_start(view, job)
    eligibility.note_change(view)


@inlined
def _halt(view: SiteView, job: int, kind: Any, outcome: int) -> None:
    _use_cpus(view, view.jobs[job], kind, -1)
    _record(view, job, kind, outcome)
    if outcome != Outcome.COMPLETED:
        report_preemption(view, job)


@inlined
def _use_cpus(view: SiteView, details: Any, kind: Any, sign: int) -> None:
    allocation.keep_busy(view.nodes.specs, view.allocations, details.slot, sign)
    if kind.stop_charge > kind.first_charge:
        _tally_job(view, details, kind)
        limits.count_running(view.limits, kind, sign, view.machine.now)
    if view.settings.fair_share:
        rate = details.billing * kind.usage_factor
        bill(view.shares, view.settings, kind.association, rate, sign, view.machine.now)


@compact
def _record(view: SiteView, job: int, kind: Any, outcome: int) -> None:
    details, machine, history = view.jobs[job], view.machine, view.history
    attempt = history.attempts[machine.attempts]
    machine.attempts += 1
    attempt.row, attempt.eligible = job, details.eligible
    attempt.start, attempt.end, attempt.boot = details.since, machine.now, details.boot
    attempt.priority, attempt.billing = details.priority, details.billing
    attempt.partition, attempt.reason = kind.partition, reasons.main_reason(view, job)
    attempt.started_by, attempt.outcome, attempt.nodes = details.started_by, outcome, 0
    slot = details.slot
    while slot != NONE:
        history.nodes[machine.shares] = view.allocations.slots[slot].node
        assign(history.amounts[machine.shares], view.allocations.amounts[slot])
        history.amounts[machine.shares, CPUS] = view.allocations.slots[slot].cpus
        machine.shares, attempt.nodes = machine.shares + 1, attempt.nodes + 1
        slot = view.allocations.slots[slot].next


@inlined
def _hand_on_accrual(view: SiteView, job: int, successor: int) -> None:
    """Pass a starting job's place under the limits on accrual to the next task, or free it."""
    details = view.jobs[job]
    if details.accrues_from == NEVER:
        _withdraw(view.not_accruing, 0, job)
        if successor != NO_JOB:
            insert(view.not_accruing, 0.0, successor, 0, 0)
    elif details.holds_accrual and successor != NO_JOB:
        view.jobs[successor].holds_accrual = True
    elif details.holds_accrual:
        limits.count_accruing(view.limits, view.kinds[details.first_kind], -1)
        view.machine.accrual_wanted = True
    details.holds_accrual = False


@compact
def _withdraw(jobs: SortedQueue, time: int, job: int) -> None:
    remove(jobs, search(jobs, float(time), job, size(jobs)))
