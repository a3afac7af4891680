import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide
from bide.batch.engine.loop import Action, Stop, advance, apply
from bide.batch.engine.state import new_state
from bide.batch.orders import ORDERS
from bide.batch.policy import parse_policy
from bide.batch.simulation import schedule_of
from tests.helpers import crowded_machines, queue_rules, spec_of, workload
from tests.reference import batch as reference


def outcome(jobs):
    return [(job.start, job.backfilled, job.rejections) for job in jobs]


def replayed(log, spec):
    return bide.replay(log, spec).select("start", "backfilled", "rejections").rows()


@settings(max_examples=1000)
@given(crowded_machines(), queue_rules(), st.booleans())
def test_engine_equals_the_reference(machine, rules, fit):
    expected = reference.Scheduler(*machine, **rules, inspector=reference.fit_rule if fit else None)
    spec = spec_of(rules) + (",inspect=fit" if fit else "")
    assert replayed(workload(*machine), spec) == outcome(expected.run())


@pytest.mark.parametrize("order", reference.ORDERS)
@pytest.mark.parametrize("rules", [{}, {"commit": True, "starve": 20_000, "backfill": "unicep"}])
def test_engine_equals_the_reference_on_long_queues(log, order, rules):
    log = log.window(0, 500).with_load(4)
    rules = {"discipline": "easy", "order": order} | rules
    rows = log.jobs.select("submit", "run", "request", "procs").rows()
    expected = reference.Scheduler(rows, log.procs, **rules).run()
    assert replayed(log, spec_of(rules)) == outcome(expected)


@settings(max_examples=300)
@given(crowded_machines(20), queue_rules(), st.sampled_from([0.2, 0.6, 1]), st.integers(0, 99))
def test_any_answers_of_an_inspector_equal_the_reference(machine, rules, rejecting, seed):
    ours, theirs = np.random.default_rng(seed), np.random.default_rng(seed)
    expected = reference.Scheduler(
        *machine, **rules, inspector=lambda *_: theirs.random() >= rejecting
    ).run()
    state = new_state(workload(*machine), parse_policy(spec_of(rules)), inspected=True)
    while advance(state) == Stop.INSPECT:
        apply(state, int(Action.REJECT if ours.random() < rejecting else Action.ACCEPT))
    got = schedule_of(state)
    rows = zip(got.submit + got.wait, got.backfilled, got.rejections, strict=True)
    assert list(rows) == outcome(expected)


def test_the_reference_has_every_built_in_order():
    built_in = {name for name, order in ORDERS.items() if order._key.__module__.startswith("bide")}
    assert built_in == set(reference.ORDERS)
