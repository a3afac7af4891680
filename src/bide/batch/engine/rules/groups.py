"""Lets alike waiting jobs, such as the tasks of a job array, share one entry of the queue.

A group is jobs that arrived one after another, and that the order cannot tell apart. No other job
can come between them, and they start in arrival order. So a pass sorts, tests and skips a group in
one step, however large it is. An agent looks at single jobs, and so its replays have no groups.
"""

from typing import Any

import numpy as np

from bide.batch.engine.rules.sorted_queue import NOWHERE, at, insert_at, remove, size
from bide.batch.engine.rules.view import View
from bide.runtime.compiled import inlined, item


def waiting_jobs(view: View) -> Any:
    """Return the waiting jobs, highest priority first, as an array. This is for Python callers."""
    first, count = view.queue.span.tolist()
    entries = view.queue.entries[first : first + count]
    before = entries["count"].cumsum() - entries["count"]
    return np.repeat(entries["job"] - before, entries["count"]) + np.arange(entries["count"].sum())


@inlined
def after(entry: Any) -> int:
    """Return the job that arrived next after a group's last one."""
    return int(entry.job + entry.count)


@inlined
def is_like_previous(view: View, job: int) -> bool:
    """Return whether a job may share a group with the one that arrived before it."""
    if job == 0 or not view.rules.groups:
        return False
    this, other, factors = item(view.jobs, job), item(view.jobs, job - 1), view.size_factors
    return bool(
        (this.procs == other.procs)
        & (this.request == other.request)
        & (this.predicted == other.predicted)
        & ((this.submit == other.submit) & (this.user == other.user) | view.rules.groups_by_size)
        and (len(factors) == 0 or factors[job] == factors[job - 1])
    )


@inlined
def position_of(view: View, job: int) -> int:
    """Return the position of the group that holds a job, or NOWHERE if the job does not wait."""
    for position in range(size(view.queue) - 1, -1, -1):
        if at(view.queue, position).job <= job < after(at(view.queue, position)):
            return position
    return NOWHERE


@inlined
def take_first(view: View, position: int) -> None:
    """Take a group's first job out of the queue. The rest of the group keeps the position."""
    entry = at(view.queue, position)
    if entry.count > 1:
        entry.job += 1
        entry.count -= 1
    else:
        remove(view.queue, position)
        view.memo.reach -= 1


@inlined
def split(view: View, position: int, count: int) -> None:
    """Leave only the first `count` jobs of a group at its position, and the rest behind them."""
    entry = at(view.queue, position)
    rest = entry.count - count
    if rest > 0:
        entry.count = count
        insert_at(view.queue, position + 1, entry.key, after(entry), entry.procs, entry.length)
        at(view.queue, position + 1).count = rest
        view.memo.reach += 1
