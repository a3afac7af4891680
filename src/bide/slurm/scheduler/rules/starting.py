"""Tries to start one queue entry on given nodes, which both passes do in the same way."""

from typing import Any

from bide.batch.engine.rules.sorted_queue import at
from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules import limits, preemption
from bide.slurm.scheduler.rules.allocation import discard
from bide.slurm.scheduler.rules.bitsets import Bits, intersect, shared
from bide.slurm.scheduler.rules.lifecycle import draft, limit_on_draft, start_entry
from bide.slurm.scheduler.rules.queue import job_at, priority_of
from bide.slurm.scheduler.rules.selection import select
from bide.slurm.scheduler.rules.view import Reason, SiteView


@inlined
def sure_limit(view: SiteView, index: int) -> int:
    """Return a limit on resources that stops a kind on any nodes, or Reason.NONE.

    Limits only tighten during a pass, so one that is found holds until the pass ends. If none
    is found, that holds until the next start.
    """
    kind = view.kinds[index]
    if kind.checked_in == view.machine.passes:
        return int(kind.limit_reason)
    moment = view.machine.passes + view.machine.node_changes
    if kind.first_charge == kind.stop_charge or kind.allowed_at == moment:
        return Reason.NONE.value
    reason = limits.limit_on_tres(view.limits, kind, view.limits.asked[index], 0, view.machine.now)
    if reason:
        kind.checked_in, kind.limit_reason = view.machine.passes, reason
    else:
        kind.allowed_at = moment
    return reason


@inlined
def limit_on_request(view: SiteView, index: int) -> int:
    """Return a limit that stops a job which has no nodes yet. All its nodes count as new ones."""
    kind = view.kinds[index]
    asked = view.limits.asked[index]
    return limits.limit_on_tres(view.limits, kind, asked, kind.nodes, view.machine.now)


@compact
def fits_now(view: SiteView, kind: Any, usable: Bits) -> bool:
    """Choose among the usable nodes by what is free now."""
    allocations, trial = view.allocations, view.scratch.trial
    with_room = allocations.idle if kind.exclusive else allocations.open
    if shared(usable, with_room) < kind.fewest_nodes:
        return False
    intersect(trial, usable, with_room)
    return select(view.nodes, allocations.free, kind, trial)


@compact
def try_to_start(view: SiteView, position: int, usable: Bits, started_by: int) -> int:
    """Start an entry's job, preempting if need be. Return why it must wait, or Reason.NONE."""
    entry = at(view.queue, position)
    job, kind, victims = job_at(view.queue, position), view.kinds[entry.kind], 0
    if not fits_now(view, kind, usable):
        reason = limit_on_request(view, entry.kind)
        if reason:
            return reason
        if kind.preempts:
            victims = preemption.choose_victims(view, kind, priority_of(view, job, kind), usable)
        if not victims:
            return Reason.RESOURCES.value
        if preemption.must_wait_for(view, victims):
            # A job that a limit would stop anyway must not requeue its victims again and again.
            slot = draft(view, kind, view.scratch.future)
            reason = limit_on_draft(view, kind, slot)
            discard(view.allocations, slot)
            if not reason:
                preemption.doom(view, job, victims)
            return reason or Reason.RESOURCES.value
    reason = start_entry(view, position, started_by)
    if not reason:
        preemption.suspend_victims(view, victims)
    return reason
