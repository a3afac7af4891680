"""Builds the engine's state for a site and its jobs."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide.batch.engine.loop import State
from bide.batch.engine.rules import sorted_queue
from bide.batch.engine.rules.sorted_queue import SPAN, SortedQueue
from bide.batch.engine.rules.view import NEVER, NO_JOB
from bide.batch.engine.truth import new_truth
from bide.batch.policy.orders import Order
from bide.runtime.compiled import one
from bide.slurm.scheduler.rules import view as records
from bide.slurm.scheduler.rules.bitsets import packed
from bide.slurm.scheduler.rules.view import NONE, Preemption, SiteView
from bide.slurm.scheduler.site_model import HISTORY_BETWEEN_PAUSES
from bide.slurm.scheduler.steering import BoundedSteering
from bide.slurm.scheduler.tables.calendar import reservations_and_edges, usage_resets
from bide.slurm.scheduler.tables.kinds import Kinds
from bide.slurm.scheduler.tables.log import site_log
from bide.slurm.scheduler.tables.power import power_tables
from bide.slurm.scheduler.tables.priority import preempting_groups
from bide.slurm.scheduler.tables.steerer import idle_steerer, steerer_for
from bide.slurm.site.model import Site

_LN_2 = 0.693  # as Slurm rounds it in its decay of usage
_NEWEST = (99, 99)  # stands in for the version of a site that does not state it
# At one instant an allocation can end an attempt, and a new one can be suspended and then ended.
_ATTEMPTS_PER_INSTANT = 3
_REMEMBERED = 1 << 22  # answers of will-run about single nodes, which take 50 MB at most


class Steering(NamedTuple):
    """An order that takes the place of the site's priorities, as it would through SiteFactor."""

    order: Order
    starve: int | None = None  # jobs that have been eligible for this long go first
    zero: int = 0  # the time that the order counts submissions from


AnySteering = Steering | BoundedSteering | None


def new_state(
    kinds: Kinds, jobs: pl.DataFrame, steering: AnySteering, begin: int | None, explain: bool
) -> State:
    """Return an empty site that is about to replay the jobs. Keep the steering's order alive."""
    site, hardware, count = kinds.site, kinds.hardware, len(jobs)
    log = site_log(jobs, kinds, begin)
    reservations, edges = reservations_and_edges(hardware, kinds.reservations)
    partitions = np.zeros(len(site.partitions), records.PARTITION)
    partitions["node_set"] = list(map(hardware.number, hardware.partitions))
    entries, arrays = int(log.rows["kinds"].sum()), int(log.rows["array"].max(initial=NONE)) + 1
    first, last = (int(log.submit[0]), int(log.submit[-1])) if count else (0, 0)
    # A reset between the reading of usage and the first job counts too.
    since = first if site.usage_date is None else min(first, site.usage_date)
    coming = _job_list(len(reservations))
    coming.entries["job"], coming.span["count"] = np.arange(len(reservations)), len(reservations)

    # Every job holds a CPU on each of its nodes, and only suspension lets jobs share one.
    suspended = kinds.records["preempt_group"][kinds.records["preempt_mode"] == Preemption.SUSPEND]
    slots = int(hardware.specs["cpus"].sum()) * (1 + len(np.unique(suspended)))
    slots = min(slots, count * int(kinds.records["max_nodes"].max(initial=0))) + len(site.nodes)
    history = HISTORY_BETWEEN_PAUSES + _ATTEMPTS_PER_INSTANT * (slots + log.rows["recorded"].sum())
    up, columns = packed(hardware.in_service), hardware.total.shape[1]
    needs = min(kinds.records["node_need"].max(initial=0) + 1, _REMEMBERED // len(site.nodes) + 1)
    slices = site.scheduler.bf_node_space_size + 4  # The last reservation may add two.
    machine = one(records.MACHINE)
    machine["now"] = machine["scheduled_at"] = machine["main_due"] = machine["sorted_at"] = NONE
    machine["main_granted"], machine["last_spent"], machine["watched"] = -NEVER, NONE, NO_JOB
    power = power_tables(hardware, max(first, begin or 0))
    saves_power = bool(power.may_sleep.any())
    machine["sleep_due"], machine["off_due"] = first if saves_power else NEVER, NEVER
    settings = _settings(site, kinds, steering, begin, explain)
    settings["saves_power"] = saves_power
    steerer = idle_steerer()
    if isinstance(steering, BoundedSteering) and count:
        steerer, settings["steers"] = steerer_for(steering.on(site), kinds, jobs), True
    backlogs = np.zeros(len(kinds.records), records.BACKLOG)
    backlogs["leader"] = backlogs["row"] = backlogs["unexplained"] = NONE
    groups = preempting_groups(site, kinds.preempts)
    settings["keeps_backlogs"] = not len(groups) and _favours_age(steering)
    pool, tree = one(records.POOL), one(records.TREE)
    pool["free"] = tree["computed_at"] = NONE
    view = SiteView(
        settings=settings,
        machine=machine,
        jobs=np.zeros(count, records.JOB),
        reports=np.zeros(2 * _ATTEMPTS_PER_INSTANT * count, np.int64),
        kinds=kinds.records.copy(),
        partitions=partitions,
        arrays=np.zeros(arrays, records.ARRAY),
        gates=np.zeros(2 * (count + arrays), records.GATE),
        links=np.zeros(len(log.gates) + 1, records.LINK),
        depths=np.zeros(kinds.records["depth_groups"].max(initial=0) + 1, records.DEPTH),
        reservations=reservations,
        coming=coming,
        edges=edges,
        preempts=kinds.preempts,
        groups=groups,
        queue=SortedQueue(np.zeros(2 * entries, records.ENTRY), one(SPAN)),
        backlogs=backlogs,
        running=_job_list(2 * count),
        suspended=_job_list(count),
        configuring=_job_list(2 * count * saves_power),
        held=_job_list(2 * count),
        doomed=_job_list(count),
        not_accruing=_job_list(count),
        readiness=records.Readiness(
            rows=np.zeros(needs, records.READINESS),
            known=np.zeros((needs, len(up)), np.int64),
            times=np.zeros((needs, 64 * len(up)), np.int64),
            jobs=np.zeros((needs, len(site.nodes)), np.int32),
            changed_at=np.zeros(64 * len(up), np.int64),
        ),
        nodes=hardware.nodes(),
        allocations=records.Allocations(
            free=hardware.total.copy(),
            up=up,
            open=up.copy(),
            idle=up.copy(),
            slots=np.zeros(slots, records.SLOT),
            amounts=np.zeros((slots, columns), np.int64),
            pool=pool,
        ),
        limits=records.Limits(
            **kinds.accounting.limit_tables(),
            asked=kinds.asked,
            granted=np.zeros(len(hardware.tres), np.int64),
            billing_weights=kinds.billing_weights,
        ),
        shares=records.Shares(
            *kinds.accounting.share_tree(first), usage_resets(site.priority, since, last), tree
        ),
        plan=records.Plan(
            begins=np.zeros(slices, np.int64),
            unreserved=np.zeros((slices, len(up)), np.int64),
            hoped_for=np.zeros_like(up),
            state=one(records.PLAN),
        ),
        power=power,
        steerer=steerer,
        history=records.History(
            attempts=np.zeros(history, records.ATTEMPT),
            nodes=np.zeros(history, np.int32),
            amounts=np.zeros((history, columns), np.int64),
            sleeps=np.zeros(
                saves_power * (HISTORY_BETWEEN_PAUSES + len(site.nodes)), records.SLEEP
            ),
        ),
        scratch=records.Scratch(
            available=np.zeros_like(up),
            usable=np.zeros_like(up),
            trial=np.zeros_like(up),
            future=np.zeros_like(hardware.total),
            times=np.zeros(len(site.nodes), np.int64),
            entries=np.zeros(entries + 1, records.ENTRY),
            passed=np.zeros(len(kinds.records), np.int32),
            victims=np.zeros(count, records.VICTIM),
        ),
    )
    truth = new_truth(log, count + 1)  # type: ignore[arg-type]
    truth.cursor["count"], truth.cursor["shown_at"] = count, NONE
    return State(truth, view)  # type: ignore[arg-type]


def _settings(
    site: Site, kinds: Kinds, steering: AnySteering, begin: int | None, explain: bool
) -> Any:
    priority, version = site.priority, site.version or _NEWEST
    age, fair_share = (priority.age, priority.fair_share) if priority.multifactor else (0, 0)
    sizes_change = (kinds.records["first_priority"] != kinds.records["fixed_priority"]).any()
    per_second = max(0.0, 1 - _LN_2 / priority.half_life) if priority.half_life else 1.0
    values = asdict(site.scheduler) | {
        "sched_interval": site.scheduler.sched_interval or 0,
        "begin": begin or 0,
        "calc_period": priority.calc_period,
        "max_age": max(priority.max_age, 1),
        "age": age,
        "fair_share": fair_share,
        "decay": per_second**priority.calc_period,
        "dampening": priority.dampening,
        "keys_change": bool(age or fair_share or steering or sizes_change),
        "accrue_always": "accrue_always" in priority.flags,
        "fair_tree": "no_fair_tree" not in priority.flags,
        "max_tres": "max_tres" in priority.flags,
        "linear": site.select.linear,
        "preempts": kinds.records["preempts"].any(),
        "youngest_first": site.preempt.youngest_first,
        "needs_priority": site.preempt.needs_priority,
        "rounds_plan_up": version >= (24, 11),
        "starts_on_own_nodes": version >= (25, 5),
        "counts_busy_spares": version > (22, 5),
        "explains": explain,
    }
    if site.scheduler.sched_interval == 0:  # Slurm's timer ticks once a second.
        values["sched_interval"] = 1
    if isinstance(steering, Steering):
        starve = NEVER if steering.starve is None else steering.starve
        values |= {"order": steering.order.site_address, "starve": starve, "zero": steering.zero}
        values["keys_change"] = steering.order.changes or steering.starve is not None
    settings = one(records.SETTINGS)
    for name, value in values.items():
        settings[name] = value
    return settings


def _favours_age(steering: AnySteering) -> bool:
    """Return whether waiting can never put a job behind a younger one that asks for the same."""
    if isinstance(steering, Steering):
        return not (steering.order.changes and steering.order.own_key)
    return steering is None


def _job_list(capacity: int) -> SortedQueue:
    return SortedQueue(np.zeros(capacity, sorted_queue.ENTRY), one(SPAN))
