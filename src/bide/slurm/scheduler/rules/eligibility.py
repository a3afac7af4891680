"""Holds a job until its dependencies and its begin time allow it into the queue."""

from bide.batch.engine.rules.sorted_queue import at, insert, remove, size
from bide.batch.engine.rules.view import NEVER
from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules import backlog
from bide.slurm.scheduler.rules.limits import count_accruing, may_accrue
from bide.slurm.scheduler.rules.queue import enqueue
from bide.slurm.scheduler.rules.reservations import own_reservation
from bide.slurm.scheduler.rules.view import NONE, Reason, SiteView, Status

STARTED, ENDED = 0, 1
"""Each job and then each array has two gates, in this order. A gate opens when all have done so."""


@inlined
def note_change(view: SiteView) -> None:
    """Make the next periodic passes run. They are skipped while nothing changes."""
    view.machine.full_pass_wanted = view.machine.backfill_wanted = True


@inlined
def request_pass(view: SiteView) -> None:
    note_change(view)
    view.machine.has_asked = True


@inlined
def gate_of_array(view: SiteView, array: int, event: int) -> int:
    return 2 * (len(view.jobs) + array) + event


@inlined
def wait_at(view: SiteView, job: int, gate: int) -> None:
    if view.gates[gate].open_jobs:
        view.machine.links += 1  # Link 0 is never used, so that 0 can end a list.
        link = view.links[view.machine.links]
        link.job, link.next = job, view.gates[gate].first_link
        view.gates[gate].first_link = view.machine.links
        view.jobs[job].waits_for += 1


@compact
def pass_gates(view: SiteView, job: int, event: int) -> None:
    """Note that a job has STARTED or ENDED, and let go of the jobs that waited only for that."""
    array = view.jobs[job].array
    for turn in range(1 + (array != NONE)):
        gate = view.gates[gate_of_array(view, array, event) if turn else 2 * job + event]
        gate.open_jobs -= 1
        while gate.first_link and not gate.open_jobs:
            waiter = view.links[gate.first_link].job
            gate.first_link = view.links[gate.first_link].next
            details = view.jobs[waiter]
            details.waits_for -= 1
            # A start happens within a pass, so it is the next second that sees it.
            details.not_before = max(details.not_before, view.machine.now + (event == STARTED))
            if not details.waits_for:
                hold(view, waiter)


@compact
def hold(view: SiteView, job: int) -> None:
    """Set the time at which a job without open dependencies becomes eligible."""
    details = view.jobs[job]
    kind, time = view.kinds[details.first_kind], details.not_before
    if kind.reservation != NONE and not kind.flexible and not details.recorded:
        own = own_reservation(view, kind, time)
        if own != NONE:
            time = max(time, view.reservations[own].begin)
    details.status = Status.HELD.value
    insert(view.held, float(time), job, 0, 0)


@compact
def make_eligible(view: SiteView, job: int) -> None:
    details, settings = view.jobs[job], view.settings
    details.status, details.eligible = Status.QUEUED.value, view.machine.now
    details.reason, details.counted_from = Reason.NONE.value, NONE
    details.accrues_from = details.submit if settings.accrue_always else details.eligible
    if view.kinds[details.first_kind].accrual_limited:
        details.accrues_from, view.machine.accrual_wanted = NEVER, True
    if not backlog.join(view, job):
        enqueue(view, job)
    if settings.steers:
        view.steerer.counts.is_settled = False
    request_pass(view)
    if details.accrues_from == NEVER:
        insert(view.not_accruing, 0.0, job, 0, 0)


@compact
def grant_accrual(view: SiteView) -> None:
    """Let waiting jobs begin to gain age, in order of their rows, as far as the limits allow."""
    position, view.machine.accrual_wanted = 0, False
    while position < size(view.not_accruing):
        details = view.jobs[at(view.not_accruing, position).job]
        kind = view.kinds[details.first_kind]
        if may_accrue(view.limits, kind):
            count_accruing(view.limits, kind, 1)
            details.accrues_from, details.holds_accrual = view.machine.now, True
            remove(view.not_accruing, position)
        else:
            position += 1
