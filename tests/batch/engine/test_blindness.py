"""No decision depends on the run time of an unfinished job, or on a later arrival."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.batch.agents.inspector.features import FEATURE_NAMES, FeatureSet, observe
from bide.batch.engine.loop import Stop, advance, apply
from bide.batch.engine.state import new_state
from tests.helpers import cases, inspected_cases, replayed, setting


def has_no_oracle(case):
    return case[2].get("predict") != "exact"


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
@given(cases().filter(has_no_oracle), st.data())
def test_classic_policies_are_blind(case, data):
    rows, procs, rules = case
    began = replayed(*case)["start"].to_list()
    now = data.draw(st.sampled_from(began))
    other = another_future(rows, procs, began, now, np.random.default_rng(now))

    def so_far(times):
        return [(job, start) for job, start in enumerate(times) if start <= now]

    assert so_far(replayed(other, procs, rules)["start"]) == so_far(began)


@settings(max_examples=150)
@given(inspected_cases().filter(has_no_oracle), st.sampled_from(list(FeatureSet)), st.data())
def test_an_inspector_is_blind(case, feature_set, data):
    rows, procs, rules = case

    def seen(rows):
        state = new_state(*setting(rows, procs, rules), inspected=True)
        decisions = []
        while (stop := advance(state)) != Stop.FINISHED:
            if stop != Stop.INSPECT:
                continue
            features = np.zeros(len(FEATURE_NAMES[feature_set]), np.float32)
            observe(state.visible, feature_set.value, 0, features)
            decisions.append((state.visible.machine["now"], features.tolist()))
            apply(state, int(len(decisions) % 3 == 0))
        return decisions, state.visible.jobs["start"].tolist()

    decisions, began = seen(rows)
    now = data.draw(st.sampled_from(began))
    others, _ = seen(another_future(rows, procs, began, now, np.random.default_rng(now)))
    assert [d for d in others if d[0] <= now] == [d for d in decisions if d[0] <= now]
