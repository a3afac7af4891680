"""Keeps a policy's current plan, and runs the scheduling pass that turns it into decisions.

Every policy but Spark's own is expressed as the same plan: an order of jobs, a parallelism limit
for each job, and a rank and a delay for each stage. A heuristic policy sets these when a job
arrives. The learned agent revises them before each pass.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from bide.dag.engine.rules import heaps
from bide.dag.engine.rules.decisions import apply, assign_free, release
from bide.dag.engine.rules.view import NONE, View, headroom, is_ready, may_idle
from bide.dag.policy import POLICIES, Policy
from bide.dag.workload.graphs import SECOND
from bide.runtime.compiled import inlined, one, record

LONG_STAGE = 10 * SECOND  # `idle-rule` delays only jobs whose first stage is at least this long
_WORK_UNIT = 1000 * SECOND  # the unit of work when it is raised to the power alpha or beta
_ROUNDING = 1e-9  # keeps float error from adding an executor when a fair share is rounded up


class Sharing(IntEnum):
    FIFO = 0
    FAIR = 1
    SJF = 2


RULE = record(sharing="i8", alpha="f8", c="f8", beta="f8", k="i8", ignores_work="?")
"""A `Policy` for compiled code. With `ignores_work`, SJF orders jobs by their `scale` alone."""

QUEUE = record(
    first="i8",  # `order[first:end]` holds the unfinished jobs
    end="i8",
    reach="i8",  # no job in `order[reach:]` has an executor
    weight="f8",  # the total fair-share weight of the jobs with unstarted tasks
)

JOB_PLAN = record(scale="f8", limit="i8", weight="f8", ready="i8")
"""Jobs are ordered by unstarted work × `scale`, lowest first, and then by arrival. `ready` is the
root of a heap that holds the job's ready stages by rank, and some that are no longer ready."""

STAGE_PLAN = record(
    rank="f8",  # a job's stages are ordered by rank, highest first, and then by number
    delay="i8",  # the blocks for which the stage idles when it is next offered executors
)


class Plan(NamedTuple):
    rule: Any
    queue: Any
    order: Any
    jobs: Any
    stages: Any
    ranked: Any  # a heap node for each stage


def new_plan(view: View, policy: Policy) -> Plan:
    rule, kind = one(RULE), POLICIES[policy.name]
    rule["sharing"] = Sharing[kind.sharing]
    for name in kind.options:
        rule[name] = getattr(policy, name)
    jobs, stages = len(view.jobs), len(view.stages)
    order = np.zeros(jobs, np.int64)
    blank = np.zeros(jobs, JOB_PLAN), np.zeros(stages, STAGE_PLAN), heaps.new_nodes(stages)
    return Plan(rule, one(QUEUE), order, *blank)


@inlined
def update_queue(view: View, plan: Plan) -> None:
    """Remove finished jobs from the queue, add new ones, and restore the order and the weights."""
    queue, order = plan.queue, plan.order
    kept, reweigh = queue.reach, queue.end < view.pool.arrived
    for place in range(queue.reach - 1, queue.first - 1, -1):
        number = order[place]
        if view.jobs[number].unexhausted == 0 and plan.jobs[number].weight:
            plan.jobs[number].weight, reweigh = 0, True
        if view.jobs[number].unfinished:
            kept -= 1
            order[kept] = number
    queue.first = kept
    sort_front(view, plan, queue.reach)
    for number in range(queue.end, view.pool.arrived):
        _admit(view, plan, number)
        order[number] = number
        queue.end += 1
        if _move_up(view, plan, number) < queue.reach:
            queue.reach += 1
    for row in view.readied[: view.pool.readied]:
        set_rank(view, plan, row, plan.stages[row].rank)
    if reweigh and plan.rule.sharing == Sharing.FAIR:
        queue.weight = 0
        for number in order[queue.first : queue.end]:
            queue.weight += plan.jobs[number].weight


@inlined
def sort_front(view: View, plan: Plan, end: int) -> None:
    """Insertion-sort `order[first:end]`. Only SJF changes the order of jobs after they arrive."""
    if plan.rule.sharing == Sharing.SJF:
        for place in range(plan.queue.first + 1, end):
            _move_up(view, plan, place)


@inlined
def schedule(view: View, plan: Plan) -> None:
    """Run one scheduling pass.

    Executors that have just reached a job start work there first. Then each job, in queue order,
    starts its waiting executors and acquires more. Under SJF it may also take executors that are
    waiting at jobs behind it.
    """
    pool, queue = view.pool, plan.queue
    for number in plan.order[queue.first : queue.reach]:
        if view.jobs[number].joined == pool.now:
            _start_waiting(view, plan, number)
    place, behind = queue.first, pool.waiting
    while place < queue.end and (pool.free or behind):
        number = plan.order[place]
        if view.jobs[number].waiting:
            behind -= view.jobs[number].waiting
            _start_waiting(view, plan, number)
        takeable = behind if plan.rule.sharing == Sharing.SJF else 0
        if view.jobs[number].demand and (pool.free or takeable):
            behind -= _grow(view, plan, number, takeable)
        place += 1
    queue.reach = max(queue.reach, place)
    while queue.reach > queue.first and _has_no_executor(view.jobs[plan.order[queue.reach - 1]]):
        queue.reach -= 1


@inlined
def cap(view: View, rule: Any, job: Any) -> float:
    """Return the job's parallelism limit, c·(work ÷ 1000 s)^β, between 1 and the pool size."""
    wanted = rule.c * (max(job.work, 1) / _WORK_UNIT) ** rule.beta
    return float(min(max(wanted, 1.0), view.pool.executors))


@inlined
def first_delay(view: View, rule: Any, row: int) -> int:
    """Return the blocks that `idle-rule` idles a stage: k for a job's long first stage, else 0."""
    stage = view.stages[row]
    untouched = view.jobs[stage.job].changes == 0
    return int(rule.k) if untouched and stage.length >= LONG_STAGE else 0


@inlined
def set_rank(view: View, plan: Plan, row: int, rank: float) -> None:
    """Set the rank of a stage that is ready."""
    planned, plan.stages[row].rank = plan.jobs[view.stages[row].job], rank
    planned.ready = heaps.place(plan.ranked, planned.ready, row, -rank, 0)


@inlined
def best_ready(view: View, plan: Plan, number: int) -> int:
    """Return the row of the job's highest-ranked ready stage, or NONE."""
    planned = plan.jobs[number]
    while planned.ready != NONE:
        if view.stages[planned.ready].unstarted and is_ready(view.stages[planned.ready]):
            break
        planned.ready = heaps.remove(plan.ranked, planned.ready, planned.ready)
    return int(planned.ready)


@inlined
def _admit(view: View, plan: Plan, number: int) -> None:
    """Fill in the plan for a job that has just arrived."""
    rule, job, planned = plan.rule, view.jobs[number], plan.jobs[number]
    planned.limit, planned.ready = view.pool.executors, NONE
    if rule.sharing == Sharing.FAIR:
        planned.weight = (max(job.work, 1) / _WORK_UNIT) ** rule.alpha
    elif rule.sharing == Sharing.SJF:
        planned.scale, planned.limit = 1, int(cap(view, rule, job) + 0.5)
        first = NONE
        for row in range(job.first_stage, job.first_stage + job.stages):
            stage = view.stages[row]
            plan.stages[row].rank = stage.path
            if stage.parents == 0 and (first == NONE or stage.path > view.stages[first].path):
                first = row
        plan.stages[first].delay = first_delay(view, rule, first)


@inlined
def _start_waiting(view: View, plan: Plan, number: int) -> None:
    """Start the job's waiting executors on its ready stages, highest rank first."""
    job = view.jobs[number]
    if plan.rule.sharing == Sharing.SJF:
        release(view, job, job.held - plan.jobs[number].limit)
    while job.waiting:
        row = best_ready(view, plan, number)
        if row == NONE:
            break
        apply(view, row, job.held, _take_delay(view, plan, row))


@inlined
def _grow(view: View, plan: Plan, number: int, behind: int) -> int:
    """Send executors to a job up to its limit, and return how many were taken from other jobs.

    Free executors are used first, and then up to `behind` of those that wait at later jobs.
    """
    pool, job, limit = view.pool, view.jobs[number], plan.jobs[number].limit
    if plan.rule.sharing == Sharing.FAIR:
        share = pool.executors * plan.jobs[number].weight / plan.queue.weight
        limit = max(math.ceil(share - _ROUNDING), 1)
    if not headroom(job, limit) or _held_back(job):
        return 0
    row = best_ready(view, plan, number)
    blocks = 0 if row == NONE else _take_delay(view, plan, row)
    if blocks:
        apply(view, row, limit, blocks)
        if _held_back(job):
            return 0
    taken = max(0, min(headroom(job, limit) - pool.free, behind))
    _release_from_back(view, plan, taken)
    assign_free(view, number, limit)
    return taken


@inlined
def _take_delay(view: View, plan: Plan, row: int) -> int:
    """Return the blocks that the stage should idle now, and clear its planned delay."""
    blocks = plan.stages[row].delay if may_idle(view.stages[row]) else 0
    plan.stages[row].delay = 0
    return int(blocks)


@inlined
def _held_back(job: Any) -> bool:
    """Return whether the job may not acquire executors: it has none, and a stage is idling."""
    return bool(job.idling) and _has_no_executor(job)


@inlined
def _release_from_back(view: View, plan: Plan, count: int) -> None:
    """Free `count` waiting executors, starting from the last job in the queue that has any."""
    place, enough = plan.queue.reach, view.pool.free + count
    while view.pool.free < enough:
        place -= 1
        release(view, view.jobs[plan.order[place]], enough - view.pool.free)


@inlined
def _has_no_executor(job: Any) -> bool:
    return bool(job.held + job.moving == 0)


@inlined
def _move_up(view: View, plan: Plan, place: int) -> int:
    """Move the job at `place` forward to its sorted position, and return that position."""
    order, number = plan.order, plan.order[place]
    key = _sort_key(view, plan, number)
    while place > plan.queue.first:
        ahead = order[place - 1]
        theirs = _sort_key(view, plan, ahead)
        if theirs < key or (theirs == key and ahead < number):
            break
        order[place], place = ahead, place - 1
    order[place] = number
    return place


@inlined
def _sort_key(view: View, plan: Plan, number: int) -> float:
    work = 1 if plan.rule.ignores_work else view.jobs[number].unstarted_work
    return float(work * plan.jobs[number].scale)
