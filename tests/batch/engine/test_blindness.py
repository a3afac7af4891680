"""No decision depends on the run time of an unfinished job, or on a later arrival."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.batch.agents.inspector.features import FEATURE_NAMES, FeatureSet, observe
from bide.batch.engine.loop import Stop, advance, apply
from bide.batch.engine.state import new_state
from bide.batch.policy import parse_policy
from tests.helpers import crowded_machines, queue_rules, spec_of, starts, workload


def another_future(rows, procs, began, now, rng):
    """The same up to `now`, and different in all that a scheduler cannot know then."""
    changed = []
    for (submit, run, request, *rest), start in zip(rows, began, strict=True):
        if submit > now:
            break
        if start + run > now:
            run = int(rng.integers(max(1, now - start + 1), request + 1))
        changed.append((submit, run, request, *rest))
    for gap in np.sort(rng.integers(1, 9, rng.integers(6))).tolist():
        changed.append((now + gap, 2, 5, int(rng.integers(1, procs + 1)), 0))
    return changed


@settings(max_examples=300)
@given(crowded_machines(), queue_rules(), st.data())
def test_classic_policies_are_blind(machine, rules, data):
    rows, procs = machine
    began = starts(rows, procs, spec_of(rules))
    now = data.draw(st.sampled_from(began))
    other = another_future(rows, procs, began, now, np.random.default_rng(now))

    def so_far(times):
        return [(job, start) for job, start in enumerate(times) if start <= now]

    assert so_far(starts(other, procs, spec_of(rules))) == so_far(began)


@settings(max_examples=150)
@given(crowded_machines(20), queue_rules(), st.sampled_from(list(FeatureSet)), st.data())
def test_an_inspector_is_blind(machine, rules, feature_set, data):
    rows, procs = machine

    def seen(rows):
        state = new_state(workload(rows, procs), parse_policy(spec_of(rules)), inspected=True)
        decisions = []
        while advance(state) == Stop.INSPECT:
            features = np.zeros(len(FEATURE_NAMES[feature_set]), np.float32)
            observe(state.visible, feature_set.value, 0, features)
            decisions.append((state.visible.machine["now"], features.tolist()))
            apply(state, int(len(decisions) % 3 == 0))
        return decisions, state.visible.jobs["start"].tolist()

    decisions, began = seen(rows)
    now = data.draw(st.sampled_from(began))
    others, _ = seen(another_future(rows, procs, began, now, np.random.default_rng(now)))
    assert [d for d in others if d[0] <= now] == [d for d in decisions if d[0] <= now]
