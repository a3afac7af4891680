"""Keeps alike waiting jobs out of the queue, so that sorting and passes cost nothing for them.

A job that can never overtake the last waiting job of its kind joins that kind's *backlog*. The
backlog waits in order behind one entry of the queue, its *leader*. A pass that reaches the leader
either passes over the whole backlog, because what stops the leader stops them all, or brings its
first job forward into the queue. That job then leads the rest.
"""

from typing import Any

from bide.batch.engine.rules.sorted_queue import at
from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules import queue, reasons
from bide.slurm.scheduler.rules.view import NONE, SiteView


@inlined
def join(view: SiteView, job: int) -> bool:
    """Put a job that has become eligible in its kind's backlog. Return False if it cannot join.

    It is the youngest of its kind, so age never favours it. It therefore stays behind the last one
    if a tie would put it there, and if an order does not put it ahead from the beginning.
    """
    details = view.jobs[job]
    if not (view.settings.keeps_backlogs and details.may_join_backlog):
        return False
    backlog = view.backlogs[details.first_kind]
    entry = queue.new_entry(view, job, details.first_kind)
    key = queue.key_of(view, entry) if view.settings.order else 0.0
    joins = backlog.row != NONE and key >= backlog.key
    joins = joins and (entry.submit, entry.row) > (backlog.submit, backlog.row)
    if joins:
        if backlog.leader == NONE:
            backlog.leader, backlog.first = backlog.row, job
        else:
            view.jobs[backlog.last].next_alike = job
        backlog.last, details.next_alike = job, NONE
        if backlog.unexplained == NONE:
            backlog.unexplained = job
    if joins or backlog.leader == NONE:
        backlog.key, backlog.submit, backlog.row = key, entry.submit, entry.row
    return bool(joins)


@inlined
def leads(view: SiteView, entry: Any) -> bool:
    return bool(view.backlogs[entry.kind].leader == entry.row)


@compact
def bring_forward(view: SiteView, kind: int) -> int:
    """Move the first job of a backlog into the sorted queue, and return its position.

    Other entries move in memory, so the caller must look them up again.
    """
    backlog = view.backlogs[kind]
    job = backlog.first
    backlog.first = view.jobs[job].next_alike
    if job == backlog.unexplained:
        backlog.unexplained = backlog.first
    else:
        reasons.leave_backlog(view.jobs[job], backlog)
    position = queue.add_entry(view, queue.new_entry(view, job, kind), True)
    entry = at(view.queue, position)
    entry.reason = view.jobs[job].reason
    backlog.leader = NONE if backlog.first == NONE else entry.row
    return position


@compact
def reaches_past(view: SiteView, kind: int, position: int) -> bool:
    """Return whether a kind has a backlog whose last job belongs after this position."""
    if view.backlogs[kind].leader == NONE:
        return False
    last = queue.new_entry(view, view.backlogs[kind].last, kind)
    last.key = queue.key_of(view, last)
    return queue.precedes(at(view.queue, position), last)
