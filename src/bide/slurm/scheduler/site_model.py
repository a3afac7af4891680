"""A Slurm site as a machine model for the event loop: its timers, and the order of its events.

At each instant jobs complete, grace times end, outages and reservations begin or end, suspended
jobs resume, nodes finish booting or powering down, and jobs are submitted and become eligible. Then
come the main pass, the backfill pass and a pass of steering, each if it is due. Last, idle nodes
begin to power down.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.batch.engine.hooks import NO_QUESTION, MachineModel, register
from bide.batch.engine.loop import Stop
from bide.batch.engine.rules.sorted_queue import SortedQueue, at, find, remove, size
from bide.batch.engine.rules.view import NEVER, NOT_STARTED
from bide.runtime.compiled import compact, inlined
from bide.runtime.references import loaded, pass_by_reference
from bide.slurm.scheduler.rules import eligibility, lifecycle, power
from bide.slurm.scheduler.rules.allocation import nodes_among
from bide.slurm.scheduler.rules.backfill import backfill_pass
from bide.slurm.scheduler.rules.bitsets import fill, put
from bide.slurm.scheduler.rules.main_pass import main_pass
from bide.slurm.scheduler.rules.queue import job_at
from bide.slurm.scheduler.rules.site_factors import note_submission
from bide.slurm.scheduler.rules.starting import fits_now
from bide.slurm.scheduler.rules.steering import steering_pass
from bide.slurm.scheduler.rules.view import NONE, Outcome, Preemption, SiteView, StartedBy

HISTORY_BETWEEN_PAUSES = 1 << 16
"""The loop pauses for Python to empty the history once it has this many attempts or nodes."""
_EFFORT_PER_INSTANT = 100
_EFFORT_PER_ENTRY = 10


class SiteLog(NamedTuple):
    """The jobs in order of submission. Only the loop reads `run`, and only `_reveal` the rest."""

    submit: NDArray[np.int64]
    run: NDArray[np.int64]
    rows: Any  # of `ROW` in `tables/log.py`
    gates: NDArray[np.int64]  # the dependencies of all rows, one after another


@inlined
def _reset(view: SiteView) -> None:
    """Do nothing, since each replay of a site builds a new state."""


@inlined
def _begin_instant(view: SiteView, has_event: bool) -> None:
    view.machine.last_refresh = view.machine.now - view.machine.now % view.settings.calc_period


@inlined
def _release(view: SiteView, job: int, run: int) -> None:
    lifecycle.end(view, job, Outcome.COMPLETED.value)


@inlined
def _after_ends(view: SiteView) -> None:
    machine = view.machine
    while _first_time(view.doomed) <= machine.now:
        job = job_at(view.doomed, 0)
        kind = view.kinds[view.jobs[job].kind]
        requeues = kind.preempt_mode == Preemption.REQUEUE and kind.may_requeue
        lifecycle.end(view, job, Outcome.REQUEUED.value if requeues else Outcome.PREEMPTED.value)
    while view.edges[machine.next_edge].time <= machine.now:
        _cross_edge(view, view.edges[machine.next_edge])
        machine.next_edge += 1
    if size(view.suspended):
        lifecycle.resume_jobs(view)
    while _first_time(view.configuring) <= machine.now:
        lifecycle.launch(view, job_at(view.configuring, 0))
    if machine.off_due <= machine.now:
        power.finish_powering_down(view)


@compact
def _cross_edge(view: SiteView, edge: Any) -> None:
    """Begin or end an outage or a reservation. A reservation's edge has no node."""
    eligibility.request_pass(view)
    if edge.node == NONE:
        if edge.change != NONE:
            remove(view.coming, find(view.coming, edge.change))
        return
    spec, failed = view.nodes.specs[edge.node], view.scratch.usable
    spec.outages += edge.change
    put(view.allocations.up, edge.node, spec.outages == 0)
    fill(failed, 0)
    put(failed, edge.node, edge.kills and view.machine.now >= view.settings.begin)
    for position in range(size(view.running) - 1, -1, -1):
        job = job_at(view.running, position)
        if nodes_among(view.allocations, view.jobs[job].slot, failed):
            lifecycle.end(view, job, Outcome.NODE_FAIL.value)


@inlined
def _reveal(view: SiteView, job: int, log: SiteLog, row: int) -> bool:
    details, logged, now = view.jobs[job], log.rows[row], view.machine.now
    details.submit, details.not_before, details.start = now, now + logged.hold, NOT_STARTED
    details.first_kind, details.kinds = logged.first_kind, logged.kinds
    details.array, details.tasks = logged.array, logged.tasks
    details.recorded, details.recorded_nodes = logged.recorded, logged.recorded_nodes
    details.may_join_backlog = logged.may_join_backlog
    details.preempted_at, details.planned_start = -NEVER, NEVER
    for index in range(logged.first_gate, logged.stop_gate):
        eligibility.wait_at(view, job, log.gates[index])
    details.waits_for += logged.follows  # The task before it hands on its queue entries.
    for event in (eligibility.STARTED, eligibility.ENDED):
        view.gates[2 * job + event].open_jobs = 1
        if details.array != NONE:
            view.gates[eligibility.gate_of_array(view, details.array, event)].open_jobs += 1
    if details.array != NONE:
        view.arrays[details.array].throttle = logged.throttle
    for kind in range(details.first_kind, details.first_kind + details.kinds):
        index = view.kinds[kind].association
        while index != NONE and view.shares.associations[index].joined > now:
            view.shares.associations[index].joined = now
            index = view.shares.associations[index].parent
    if view.settings.steers:
        note_submission(loaded(view.steerer), job, now)
    return False


@inlined
def _admit(view: SiteView, job: int) -> None:
    if not view.jobs[job].waits_for:
        eligibility.hold(view, job)


@inlined
def _schedule(view: SiteView) -> int:
    settings, machine, now = view.settings, view.machine, view.machine.now
    if max(machine.attempts, machine.shares, machine.sleeps) > HISTORY_BETWEEN_PAUSES:
        return Stop.PAUSED.value
    if machine.scheduled_at == now:  # The loop calls again after it has stopped for its caller.
        return NO_QUESTION
    machine.scheduled_at = now
    while _first_time(view.held) <= now:
        job = job_at(view.held, 0)
        remove(view.held, 0)
        if view.jobs[job].recorded:
            _start_as_recorded(view, job)
        else:
            eligibility.make_eligible(view, job)
    if now >= settings.begin:
        _run_passes(view)
    # Which nodes are kept as spares may change at any event.
    if machine.sleep_due <= now or len(view.power.spare_counts):
        power.power_down(view)
    if machine.accrual_wanted:
        eligibility.grant_accrual(view)
    return NO_QUESTION


@compact
def _run_passes(view: SiteView) -> None:
    settings, machine, now = view.settings, view.machine, view.machine.now
    if now == machine.last_refresh and size(view.running):
        eligibility.note_change(view)
    if machine.has_asked and now >= machine.main_granted + settings.batch_sched_delay:
        machine.has_asked, machine.main_granted, machine.main_due = False, now, now
    if not size(view.queue):
        return
    if settings.sched_interval:
        in_full = machine.full_pass_wanted and now % settings.sched_interval == 0
        if in_full or machine.main_due == now:
            machine.full_pass_wanted &= not in_full
            main_pass(view, in_full)
    if settings.backfill and machine.backfill_wanted and now % settings.bf_interval == 0:
        machine.backfill_wanted = False
        backfill_pass(view)
    if settings.steers and now % view.steerer.settings.every == 0:
        steering_pass(view)


@compact
def _start_as_recorded(view: SiteView, job: int) -> None:
    """Put a job from before the replay on its recorded nodes, or else wherever it fits.

    A job that is over before the replay begins needs no nodes, and only adds to usage. So does one
    for which the site as described has no room.
    """
    details, sets = view.jobs[job], view.nodes.sets
    kind = view.kinds[details.first_kind]
    fits = details.recorded_nodes != NONE and (
        fits_now(view, kind, sets[details.recorded_nodes])
        or fits_now(view, kind, sets[kind.node_set])
    )
    details.eligible = view.machine.now
    slot = lifecycle.draft(view, kind, view.allocations.free) if fits else NONE
    lifecycle.start(view, job, details.first_kind, slot, StartedBy.RECORD.value)


@inlined
def _answer(view: SiteView, action: int) -> None:
    """Do nothing, since a site asks no questions."""


@inlined
def _finished(view: SiteView) -> bool:
    """A replay goes on until the last node has powered down, so that its energy is known."""
    return bool(view.machine.ended == view.machine.arrived and view.machine.sleep_due == NEVER)


@inlined
def _next_wake_up(view: SiteView) -> int:
    settings, machine, now = view.settings, view.machine, view.machine.now
    wake_up = min(_first_time(view.held), _first_time(view.doomed))
    wake_up = min(wake_up, view.edges[machine.next_edge].time)
    wake_up = min(wake_up, _first_time(view.configuring), machine.sleep_due, machine.off_due)
    if now < settings.begin:
        return int(min(wake_up, settings.begin))
    for position in range(size(view.suspended)):
        # A suspension may have left room for another job to resume, or for the victim itself.
        if view.jobs[job_at(view.suspended, position)].since == now:
            return int(now + 1)
    if machine.has_asked:
        wake_up = min(wake_up, max(now + 1, machine.main_granted + settings.batch_sched_delay))
    if size(view.queue):
        if size(view.running):
            wake_up = min(wake_up, machine.last_refresh + settings.calc_period)
        if settings.sched_interval and machine.full_pass_wanted:
            wake_up = min(wake_up, _next_multiple(now, settings.sched_interval))
        if settings.backfill and machine.backfill_wanted:
            wake_up = min(wake_up, _next_multiple(now, settings.bf_interval))
        if settings.steers and (size(view.running) or not view.steerer.counts.is_settled):
            wake_up = min(wake_up, _next_multiple(now, view.steerer.settings.every))
    return int(wake_up)


@inlined
def _effort(view: SiteView) -> int:
    return _EFFORT_PER_INSTANT + _EFFORT_PER_ENTRY * size(view.queue) + len(view.nodes.specs)


@inlined
def _first_time(jobs: SortedQueue) -> int:
    return int(at(jobs, 0).key) if size(jobs) else NEVER


@inlined
def _next_multiple(now: int, period: int) -> int:
    return now - now % period + period


pass_by_reference(SiteView)
register(
    SiteView,
    MachineModel(
        reset=_reset,
        begin_instant=_begin_instant,
        release=_release,
        after_ends=_after_ends,
        reveal=_reveal,
        admit=_admit,
        schedule=_schedule,
        answer=_answer,
        finished=_finished,
        next_wake_up=_next_wake_up,
        effort=_effort,
    ),
)
