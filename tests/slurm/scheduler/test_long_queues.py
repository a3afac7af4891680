"""The shortcuts for long queues: backlogs of alike jobs, the sort, and will-run's skipping."""

import itertools
import random

import numpy as np
import polars as pl
import pytest

import bide
from bide.batch.engine.loop import Stop, advance
from bide.batch.policy.orders import ORDERS
from bide.runtime.compiled import calling
from bide.slurm.scheduler.rules import queue
from bide.slurm.scheduler.rules.view import ENTRY
from bide.slurm.scheduler.simulation import SiteSimulator, Steering
from bide.slurm.scheduler.state import new_state
from bide.slurm.scheduler.tables.kinds import Kinds
from bide.slurm.site.model import Node, Partition, Qos, Usage
from bide.slurm.workload.columns import with_defaults
from tests.slurm.scheduler.drawing import START, Case
from tests.slurm.scheduler.replays import assert_as_in_the_reference, runnable
from tests.slurm.scheduler.test_against_reference import SCALE

# Each of these could reorder alike jobs, or give them different answers within one pass.
LIMITS = "partitions", "qos per_user jobs", "qos group tres", "association group tres"
MEET_BACKLOGS = (
    ("age", "fair_share", "hold", "after_end"),
    ("age", "accrue_always", "qos per_user jobs_accruing"),
    ("favor_small", "exclusive", "age"),
    ("order", "hold"),
    ("starve", "after_start"),
    ("age", "arrays", "down", "drain"),
    ("age", "throttle"),
    ("age", "preempt_by_qos"),
    ("age", "suspend_by_tier", *LIMITS),
    ("age", "default_queue_depth", *LIMITS),
    ("job_size", "defer", "backfill", *LIMITS),
    ("fair_share", "several_partitions", "required_nodes", "defer", *LIMITS),
    ("assoc_limit_stop", "in_reservation", *LIMITS),
    ("partition_job_depth", "defer", *LIMITS),
    ("sched_max_job_start", "defer", "bf_max_job_test", *LIMITS),
    ("age", "partitions", "bf_max_job_user", "bf_max_job_part"),
)
_OUTCOME = ["start", "kind", "priority", "started_by", "waited"]


@pytest.mark.parametrize("rules", MEET_BACKLOGS, ids=", ".join)
def test_alike_jobs_against_the_reference(rules):
    for seed in range(SCALE):
        case = Case(f"{seed} {rules}", {"alike", *rules})
        assert_as_in_the_reference(case, explain=bool((len(rules) + seed) % 3))


def outcomes(case, kinds, jobs, with_backlogs):
    """Return the jobs' records, which have the seconds that each waited for each reason."""
    order, starve = case.options.get("order"), case.options.get("starve")
    state = new_state(kinds, jobs, order and Steering(ORDERS[order], starve), None, explain=True)
    state.visible.settings["keeps_backlogs"] &= with_backlogs
    while calling(advance, state)() == Stop.PAUSED:
        pass
    return state.visible.jobs[_OUTCOME][state.visible.jobs["has_started"]]


def assert_backlogs_change_nothing(case):
    jobs = runnable(case.site, case.jobs)
    if len(jobs):
        kinds = Kinds(case.site, jobs)
        ours, expected = (outcomes(case, kinds, jobs, each) for each in (True, False))
        assert np.array_equal(ours, expected), case.name


@pytest.mark.parametrize("rules", MEET_BACKLOGS, ids=", ".join)
def test_backlogs_change_nothing_in_queues_too_long_for_the_reference(rules):
    for seed in range(3 * SCALE):
        assert_backlogs_change_nothing(Case(f"{seed} {rules}", {"alike", *rules}, 250))


def interleaved(seed, jobs):
    """Two users' backlogs alternate in two partitions, and passes over the whole queue start them.

    A start or a blocked partition then often changes the answer for a part of another backlog.
    """
    case, rng = Case(seed, jobs=1), random.Random(seed)
    nodes = tuple(Node(f"n{at}", 8, 8000) for at in range(8))
    names = tuple(node.name for node in nodes)
    left, right = Partition("left", names[: rng.choice([4, 6, 7])]), Partition("right", names[4:])
    caps = Usage(jobs=rng.choice([None, 2, 3]), tres={"cpu": rng.choice([24, 32])})
    case.set(nodes=nodes, partitions=(left, right), qos=(Qos("normal", per_user=caps),))
    case.set("scheduler", sched_interval=1, backfill=seed % 3 == 0, assoc_limit_stop=seed % 5 == 0)
    case.set("scheduler", bf_resolution=1)
    case.set("priority", job_size=1000 * (seed % 4 == 1), favor_small=True)
    case.options = {"order": "lcfs"} if seed % 8 == 7 else {}
    shapes = itertools.product(("ann", "bob"), ("left", "right"), (1, 2, 3))
    models = [(*each, rng.choice([60, 150, 400])) for each in rng.sample(list(shapes), 7)]
    columns = "user", "partition", "nodes", "request"
    common = {"qos": "normal", "cpus_per_node": 2, "exclusive": True}
    case.jobs = with_defaults([
        dict(zip(columns, rng.choice(models), strict=True))
        | common
        | {"submit": START + rng.randrange(3 * jobs), "run": rng.choice([10, 20, 45])}
        for _ in range(jobs)
    ])  # fmt: skip
    case.name = f"interleaved({seed}, {jobs})"
    return case


def test_interleaved_backlogs():
    for seed in range(16 * SCALE):
        assert_backlogs_change_nothing(interleaved(seed, 200))
    for seed in range(3 * SCALE):
        assert_as_in_the_reference(interleaved(seed, 24))


def spread_out(seed):
    """Jobs with many different limits, on nodes whose bits lie in two words of a set."""
    case, rng = Case(seed, {"shared_nodes"}, 1), random.Random(seed)
    nodes = tuple(Node(f"n{at}", 8, 8000) for at in range(68))
    names = tuple(node.name for node in nodes)
    partitions = Partition("left", names[62:65]), Partition("right", names[65:])
    case.set(nodes=nodes, partitions=partitions, version=(22, 5) if seed % 4 else None)
    case.set("scheduler", bf_resolution=1, bf_interval=10, bf_window_linear=seed % 2 * 40)
    case.jobs = with_defaults([
        {"submit": START + rng.randrange(30), "run": rng.randint(10, 30), "mem_per_node": 500}
        | {"request": rng.randint(3, 50) * 10, "partition": rng.choice(["left", "right"])}
        | {"nodes": rng.choice([1, 1, 1, 2, 3]), "cpus_per_node": rng.choice([1, 2, 2, 7])}
        for _ in range(36)
    ])  # fmt: skip
    case.name = f"spread_out({seed})"
    return case


def test_will_run_skips_only_batches_and_jobs_that_cannot_matter():
    for seed in range(8 * SCALE):
        assert_as_in_the_reference(spread_out(seed), explain=False)


def test_jobs_that_end_in_one_second_are_released_one_by_one_under_select_linear():
    assert_as_in_the_reference(Case("5 ['linear', 'alike']", {"linear", "alike"}, 24))


def alike_jobs(count):
    row = {"run": 600, "request": 900, "user": "ann", "qos": "normal", "cpus": 8, "nodes": 1}
    return with_defaults(pl.DataFrame({"submit": START + np.arange(count)}).with_columns(
        pl.lit(value).alias(name) for name, value in row.items()
    ))  # fmt: skip


def test_jobs_that_a_limit_holds_back_add_no_work():
    case, pauses = Case(0, {"age"}), []
    case.each("qos", 1, lambda _: {"per_user": Usage(jobs=1)})
    replay = SiteSimulator(case.site, alike_jobs(5000)).run(lambda *_: pauses.append(1))
    assert replay.jobs["start"].diff().drop_nulls().unique().to_list() == [600]
    assert len(pauses) < 8  # Studies take the pauses for a measure of time.


def test_an_order_of_your_own_may_put_the_youngest_first(monkeypatch):
    def youngest(job):
        return job.wait

    monkeypatch.setitem(ORDERS, "youngest", None)
    case = Case(0, {"age"})
    case.each("qos", 1, lambda _: {"per_user": Usage(jobs=1)})
    replay = SiteSimulator(case.site, alike_jobs(5), Steering(bide.order(youngest))).run()
    assert replay.jobs.sort("start")["row"].to_list() == [0, 4, 3, 2, 1]


@pytest.mark.parametrize("disorder", [0, 3, 20, 1000])
def test_the_sort_mends_any_disorder(disorder):
    rng = np.random.default_rng(disorder)
    entries, spare = (np.zeros(120, ENTRY).view(np.recarray) for _ in range(2))
    entries.row = np.arange(120)
    entries.key = entries.row + rng.integers(disorder + 1, size=120)
    expected = np.argsort(entries.key, kind="stable")
    queue._merge_sort(entries, spare)
    assert entries.row.tolist() == expected.tolist()
