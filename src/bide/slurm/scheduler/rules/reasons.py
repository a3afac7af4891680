"""Sums how long a job has been pending for each reason, to name the main one when it starts."""

from typing import Any

from bide.runtime.compiled import compact, inlined
from bide.slurm.scheduler.rules.queue import eligible_since
from bide.slurm.scheduler.rules.view import NONE, Reason, SiteView


@compact
def note_reason(view: SiteView, job: int, reason: int) -> None:
    """Count the time since the last change under the old reason, and begin the new one.

    The time before the first reason was found counts under that reason.
    """
    details, eligible = view.jobs[job], eligible_since(view, job)
    if details.counted_from != eligible:
        details.counted_from = details.reason_since = eligible
        for index in range(len(details.waited)):
            details.waited[index] = 0
    _change_reason(details, reason, view.machine.now)


@inlined
def _change_reason(waiting: Any, reason: int, now: int) -> None:
    """`waiting` is a job or a backlog."""
    if waiting.reason >= Reason.PRIORITY:
        index = min(waiting.reason, Reason.LIMIT.value) - Reason.PRIORITY.value
        waiting.waited[index] += min(now - waiting.reason_since, 2**30)
        waiting.reason_since = now
    if reason >= Reason.LIMIT:
        waiting.last_limit = reason
    waiting.reason = reason


@inlined
def note_backlog_reason(view: SiteView, backlog: Any, reason: int) -> None:
    """Note one reason for all the jobs of a backlog. Only the new ones need a visit."""
    if reason == backlog.reason and backlog.unexplained == NONE:
        return
    _change_reason(backlog, reason, view.machine.now)
    backlog.reason_since = view.machine.now
    while backlog.unexplained != NONE:
        details = view.jobs[backlog.unexplained]
        for _ in range(2):  # The second call counts the time since the job became eligible.
            note_reason(view, backlog.unexplained, reason)
        for index in range(len(details.waited)):
            details.waited[index] -= backlog.waited[index]
        details.reason, backlog.unexplained = NONE, details.next_alike


@inlined
def leave_backlog(details: Any, backlog: Any) -> None:
    """Give a job the reasons that were noted for its backlog."""
    details.reason, details.reason_since = backlog.reason, backlog.reason_since
    details.last_limit = backlog.last_limit
    for index in range(len(details.waited)):
        details.waited[index] += backlog.waited[index]


@inlined
def main_reason(view: SiteView, job: int) -> int:
    """Return the reason that the job has waited longest for. All limits count as the last one."""
    details, longest = view.jobs[job], 0
    for index in range(len(details.waited)):
        if details.waited[index] > details.waited[longest]:
            longest = index
    reason = Reason.PRIORITY.value + longest
    if not details.waited[longest]:
        return Reason.NONE.value
    return int(details.last_limit) if reason == Reason.LIMIT else reason


@inlined
def inherit_reasons(view: SiteView, job: int, successor: int) -> None:
    """Let the next task of an array share the wait that its predecessor has had."""
    old, new = view.jobs[job], view.jobs[successor]
    new.reason, new.reason_since = old.reason, old.reason_since
    new.counted_from, new.last_limit = old.counted_from, old.last_limit
    for index in range(len(old.waited)):
        new.waited[index] = old.waited[index]
