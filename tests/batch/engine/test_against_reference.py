import random
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide
from bide.batch.engine.loop import Action, Stop, advance, apply
from bide.batch.engine.simulation import schedule_of
from bide.batch.engine.state import new_state
from bide.batch.policy.orders import ORDERS
from bide.batch.policy.spec import DISCIPLINES, OPTIONS
from tests import reference
from tests.helpers import (
    DRAW,
    OPTIONS_OF,
    cases,
    crowded_machine,
    draw_rules,
    inspected_cases,
    replayed,
    setting,
    spec_of,
)


def assert_equal_to_the_reference(rows, procs, rules):
    ours = replayed(rows, procs, rules).select(
        "start", "backfilled", "rejections", "promised_start"
    )
    jobs = reference.replay(rows, procs, **rules)
    expected = [(job.start, job.backfilled, job.rejections, job.promised) for job in jobs]
    assert ours.rows() == expected, (rows, procs, rules)


@pytest.mark.parametrize("discipline", OPTIONS_OF)
@pytest.mark.parametrize("together", [0, 1, 2])
def test_every_option_alone_and_in_pairs(discipline, together):
    rng = random.Random(together)
    choices = list(combinations(OPTIONS_OF[discipline], together))
    for options in choices * max(8, 200 // len(choices)):
        rows, procs = crowded_machine(rng, 30)
        assert_equal_to_the_reference(rows, procs, draw_rules(rng, rows, discipline, options))


@settings(max_examples=600)
@given(cases())
def test_many_options_at_once(case):
    assert_equal_to_the_reference(*case)


@pytest.mark.parametrize("order", [name for name in reference.ORDERS if name != "multifactor"])
@pytest.mark.parametrize(
    "rules",
    [
        {"discipline": "easy"},
        {"discipline": "easy", "commit": True, "starve": 20_000, "backfill": "unicep"},
        {"discipline": "easy", "reservations": 9, "depth": 40, "predict": "last2"},
        {"discipline": "pc"},
        {"discipline": "dc"},
    ],
    ids=lambda rules: "-".join(map(str, rules.values())),
)
def test_long_queues(log, order, rules):
    log = log.window(0, 130 if rules["discipline"] == "pc" else 300).with_load(4)
    rows = log.jobs.select("submit", "run", "request", "procs", "user").rows()
    assert_equal_to_the_reference(rows, log.procs, rules | {"order": order})


@pytest.mark.parametrize("spec", ["conservative:fcfs", "pc:sjf", "dc:sjf", "easy:fcfs"])
def test_profiles_of_hundreds_of_steps(spec):
    rng, rows = random.Random(0), []
    for job in range(300):
        request = rng.randint(500, 3000)
        run = request if rng.random() < 0.9 else rng.randint(1, request)
        rows.append((job, run, request, rng.choice([1] * 30 + [2, 7, 40]), 0))
    rules = dict(zip(("discipline", "order"), spec.split(":"), strict=True))
    if spec.startswith("easy"):
        rules |= {"reservations": 20, "downtime": ((4000, 4500, 100),)}
    assert_equal_to_the_reference(rows, 420, rules)


@pytest.mark.parametrize(
    "spec",
    ["conservative:fcfs", "pc:sjf", "pc:wfp3", "pc:lcfs", "dc:sjf", "dc:widest", "easy:wfp3"],
)
@pytest.mark.parametrize(("procs", "jobs", "seeds"), [(6, 60, 25), (60, 170, 2)])
def test_job_arrays_that_take_several_rounds(spec, procs, jobs, seeds):
    """The larger machine has a profile long enough for its holes to be remembered."""
    rules = dict(zip(("discipline", "order"), spec.split(":"), strict=True))
    for rng in map(random.Random, range(seeds)):
        rows, now = [], 0
        while len(rows) < jobs:
            request, width = rng.randint(20, 300), rng.choice([1, 1, 1, 2, 3, procs // 2])
            for _ in range(rng.choice([1, 1, 2, 8, 30 // width])):
                run = rng.choice([request, rng.randint(1, request)])
                rows.append((now, run, request, width, 0))
                now += rng.random() < 0.3
            now += rng.randint(0, 20)
        assert_equal_to_the_reference(rows[:jobs], procs, rules)


@settings(max_examples=300)
@given(inspected_cases(), st.sampled_from([0.2, 0.6, 1]), st.integers(0, 99))
def test_any_answers_of_an_inspector(case, rejecting, seed):
    rows, procs, rules = case
    ours, theirs = np.random.default_rng(seed), np.random.default_rng(seed)
    jobs = reference.replay(rows, procs, **rules, inspector=lambda *_: theirs.random() >= rejecting)
    state = new_state(*setting(*case), inspected=True)
    while (stop := advance(state)) != Stop.FINISHED:
        if stop == Stop.INSPECT:
            apply(state, int(Action.REJECT if ours.random() < rejecting else Action.ACCEPT))
    got = schedule_of(state)
    outcome = zip(got.submit + got.wait, got.backfilled, got.rejections, strict=True)
    assert list(outcome) == [(job.start, job.backfilled, job.rejections) for job in jobs]


@settings(max_examples=300)
@given(cases())
def test_every_job_runs_no_promise_is_broken_and_the_machine_is_never_overfull(case):
    rows, procs, rules = case
    table = replayed(*case)
    assert len(table) == len(rows)
    assert (table["start"] >= table["submit"]).all()
    assert table["promised_start"].count() == len(rows) * (
        rules["discipline"] in reference.PROMISING
    )
    assert (table["start"] <= table["promised_start"]).all()
    downtime, jobs = rules.get("downtime", ()), table.select("start", "end", "procs").rows()
    for time in {begin for begin, _, _ in (*jobs, *downtime)}:
        used, down = (sum(n for b, e, n in each if b <= time < e) for each in (jobs, downtime))
        assert used <= max(0, procs - down)
    assert bide.check(table, setting(*case)[0]).is_empty()


def test_the_cases_cover_all_that_is_built_in():
    built_in = {name for name, order in ORDERS.items() if order._key.__module__.startswith("bide")}
    assert built_in == set(reference.ORDERS)
    assert set(OPTIONS_OF) == set(DISCIPLINES)
    rng = random.Random(0)
    for discipline, options in OPTIONS_OF.items():
        spec = spec_of(draw_rules(rng, crowded_machine(rng, 1)[0], discipline, options))
        drawn = {setting.partition("=")[0] for setting in spec.split(",")[1:]}
        assert drawn == {name for name, o in OPTIONS.items() if discipline in o.disciplines}
    assert OPTIONS_OF["easy"] == list(DRAW)
