"""Each rule of docs/dag.md and tests/reference/dag.py, on jobs that can be worked out by hand."""

import pytest

import bide
from bide.dag.engine import loop
from tests.dag.cases import job, saved, stage

WAVES = {
    "executors": [1, 5],
    "fresh_ms": [4000, 8000],
    "first_wave_ms": [2000, 2000],
    "rest_wave_ms": [1000, 3000],
}


@pytest.fixture
def run(tmp_path):
    def jct(policy, *jobs, executors=1, move_cost=0, of=bide.dag.replay):
        setting = {"arrivals": "recorded", "executors": executors, "move_cost": move_cost}
        found = of(saved(tmp_path, *jobs), policy, **setting)
        return found["jct"].to_list() if of is bide.dag.replay else found

    return jct


def overloaded(test):
    return pytest.mark.filterwarnings("ignore:The pool cannot carry")(test)


def test_joining_costs_a_move_even_from_the_free_pool(run):
    assert run(
        "fifo", job(stage(0, 4), stage(1, 2, parents=[0]), at=0), executors=2, move_cost=2
    ) == [5]


def test_waves_at_one_executor(run):
    # Fresh 4, rest 1 + 1; then first wave 2, rest 1.
    assert run("fifo", job(stage(0, 3, **WAVES), stage(1, 2, parents=[0], **WAVES), at=0)) == [9]


def test_times_are_linear_between_the_listed_counts_and_flat_outside(run):
    assert run("fifo", job(stage(0, 6, **WAVES), at=0), executors=3) == [6 + 2]
    assert run("fifo", job(stage(0, 18, **WAVES), at=0), executors=9) == [8 + 3]


def test_an_executor_that_waited_is_fresh(run):
    # Both start at 0. One waits from 1 until 3, and then takes 5 s where the other takes 2.
    stages = stage(0, ms=1000), stage(1, ms=3000), stage(2, 2, parents=[0, 1], **WAVES)
    assert run("fifo", job(*stages, at=0), executors=2) == [3 + 5]


@overloaded
def test_fifo_and_fair_share_differently(run):
    jobs = job(stage(0, 8), at=0), job(stage(0, 2), at=0)
    assert run("fifo", *jobs, executors=4) == [2, 3]
    assert run("fair", *jobs, executors=4) == [3, 1]


@overloaded
def test_fair_takes_nothing_back(run):
    first = job(stage(0, 4), stage(1, 4, parents=[0]), at=0)
    assert run("fair", first, job(stage(0), at=500), executors=4) == [2, 2.5]


@overloaded
def test_sjf_takes_executors_between_stages_and_not_within_one(run):
    long, short = job(stage(0, 3), stage(1, 9, parents=[0]), at=0), job(stage(0), at=500)
    assert run("sjf-cp,c=1,beta=0", long, short) == [13, 3.5]


def test_sjf_follows_the_critical_path_and_fifo_the_numbers(run):
    stages = stage(0), stage(1), stage(2), stage(3, ms=5000, parents=[2])
    assert run("sjf-cp,c=2,beta=0", job(*stages, at=0), executors=2) == [6]
    assert run("fifo", job(*stages, at=0), executors=2) == [7]


def test_the_cap_follows_work(run):
    # 250 s of work: 4 × 0.25^0.5 is 2 executors.
    assert run("sjf-cp,c=4,beta=0.5", job(stage(0, 250), at=0), executors=50) == [125]


@overloaded
def test_an_arrival_at_the_instant_a_slot_ends_is_seen_first(run):
    long = job(stage(0, ms=10_000), at=0)
    assert run("idle-rule,c=1,beta=0,k=3", long, job(stage(0), at=3000)) == [14, 1]
    assert run("idle-rule,c=1,beta=0,k=3", long, job(stage(0), at=3001)) == [13, 10.999]


def test_only_a_long_first_stage_idles_and_it_holds_back_its_job(run):
    rule, of = "idle-rule,c=2,beta=0,k=2", bide.dag.timeline
    assert run(rule, job(stage(0, ms=9999), at=0)) == [9.999]
    spans = run(rule, job(stage(0), stage(1, 3, ms=5000), at=0), executors=2, of=of)
    assert spans.row(0) == ("idle", None, 0, 1, 0, 0, 2)
    assert spans["begin"][1] == 2


def test_too_many_jobs_at_once_stop_the_run(tmp_path):
    setting = {"jobs": loop.MAX_BACKLOG + 10, "interarrival": 1e-6, "episodes": 1}
    with pytest.warns(bide.Caveat) as caught:
        row = bide.dag.compare("synthetic", "fifo", **setting).row(0, named=True)
    assert row["mean_jct"] is None
    assert ["cannot carry" in str(each.message) for each in caught] == [True, False]
    assert "was stopped" in str(caught[1].message)


def test_time_cannot_run_off_the_clock(run, tmp_path):
    largest = job(stage(0, 10**5, ms=10**10), at=0)
    assert run("idle-rule,c=1,beta=0,k=10", largest) == [2e12]
    with pytest.warns(bide.Caveat, match="years"):
        found = bide.dag.compare(
            saved(tmp_path, largest), "sjf-cp,c=1,beta=0", arrivals="recorded", executors=10_000
        )
    assert found["mean_jct"][0] is None
