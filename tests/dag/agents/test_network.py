"""What the agent keeps up step by step equals the same worked out afresh in JAX."""

from functools import cache
from itertools import accumulate

import numpy as np
import pytest

import bide
from bide.dag.agents.candidates import advance_to_candidates, decide, new_candidates
from bide.dag.agents.inference import network
from bide.dag.agents.inference.agent import new_agent_state, observe, update_summaries
from bide.dag.agents.inference.features import ABSTRACTION, DECISION_FEATURES, STAGE_FEATURES
from bide.dag.agents.rollout import measure_features
from bide.dag.agents.training import Settings, hidden_features
from bide.dag.engine.loop import Stop
from bide.dag.engine.scenario import Purpose, Scenario
from bide.dag.engine.simulation import new_state
from bide.dag.policy import Policy
from bide.dag.workload.graphs import SECOND
from bide.learn import dense_jax
from bide.learn.dense import weight_count
from bide.runtime.compiled import calling, kernel
from tests.dag.cases import episode_of, random_params

DIAMOND = [
    (4, SECOND, [], [3]),
    (2, 3 * SECOND, [], [3]),
    (5, SECOND, [], [0, 1]),
    (6, 2 * SECOND, [], []),
]
CHAIN = [(3, SECOND, [], []), (1, 5 * SECOND, [], [0])]
JOBS = [(0, DIAMOND), (SECOND, CHAIN), (3 * SECOND, DIAMOND), (40 * SECOND, CHAIN)]
PARAMS = random_params(3)


def look(view, agent, row):
    update_summaries(view, agent)
    agent.cursor.observed = -1
    observe(view, agent, row)
    return network.head_output(agent.net, 1, agent.inputs)


def through(place, inputs):
    first = [0, *accumulate(map(weight_count, network._LAYERS))][place]
    return np.asarray(dense_jax.forward(PARAMS.weights[first:], network._LAYERS[place], inputs))


def squashed(values):
    return values / (1 + np.abs(values))


@cache
def embedded(number, place):
    stages = JOBS[number][1]
    tasks, mean, _, parents = stages[place]
    children = [child for child, stage in enumerate(stages) if place in stage[3]]
    times = np.log([mean / SECOND + 0.05, tasks * mean / SECOND + 0.05])
    own = 0.5 * np.array([np.log(tasks), *times, *np.log1p([len(children), len(parents)])])
    below = sum((embedded(number, child)[0] for child in children), np.zeros(8))
    embedding = squashed(through(0, np.concatenate([below, own])))
    return embedding, squashed(through(1, np.concatenate([embedding, own])))


def summary(view, number):
    own = view.stages[view.stages["job"] == number][: len(JOBS[number][1])]
    left = [embedded(number, place)[1] for place in np.flatnonzero(own["unstarted"])]
    return sum(left, np.zeros(8)) / len(own)


def test_summaries_and_answers():
    state = new_state(episode_of(JOBS, 3, SECOND))
    view, looks = state.visible, 0
    candidates, agent, compiled = (
        new_candidates(view, 1.0),
        new_agent_state(view, PARAMS),
        kernel(look),
    )
    while calling(advance_to_candidates, state, candidates)() == Stop.DECIDE:
        row = candidates.rows[0]
        answer, number = compiled(view, agent, row), view.stages["job"][row]
        present = np.flatnonzero(view.jobs["unfinished"])
        overall = np.mean([summary(view, each) for each in present], axis=0)
        embedding = embedded(number, row - view.jobs["first_stage"][number])[0]
        expected = np.concatenate([embedding, summary(view, number), overall])
        assert agent.inputs[: network.SUMMARIES] == pytest.approx(expected, abs=1e-5)
        both = through(3, agent.inputs) + through(6, agent.inputs)
        assert answer == pytest.approx(np.clip(both[0], -8, 8), abs=1e-4)
        calling(decide, view, candidates, 0, 2, 0)()
        looks += 1
    assert looks > 15


def test_the_features_of_a_first_decision():
    state = new_state(episode_of(JOBS, 3, SECOND))
    candidates = new_candidates(state.visible, 1.0)
    calling(advance_to_candidates, state, candidates)()
    seen = dict(zip(DECISION_FEATURES, np.exp(candidates.features[0]), strict=True))
    # On three executors the stages are 2, 3, 2 and 4 s long, so the critical path is 4 + 3 + 2.
    expected = {"stage_tasks_left": 6, "job_work": 27.05, "length": 9.05, "width": 27.05 / 9.05}
    expected |= {"demand": 7, "held": 1, "executors": 3, "arrivals_lately": 2, "age": 0.05}
    assert {name: seen[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("features", ["all", "decima"])
@pytest.mark.parametrize("abstraction", [True, False])
def test_the_settings_hide_features(abstraction, features):
    episode = Scenario(workload=bide.dag.read("synthetic")).episode(Purpose.TRAINING, 0, 0)
    asked = hidden_features(Settings(abstraction=abstraction, features=features))
    scales, _ = measure_features([episode], Policy("idle-rule", c=50, beta=0.4, k=2), 25, asked)
    hidden = {
        name
        for name, gain in zip((*STAGE_FEATURES, *DECISION_FEATURES), scales[:, 1], strict=True)
        if not gain
    }
    decimas = {"tasks", "work", "stage_tasks_left", "held", "waiting", "free", *ABSTRACTION}
    others = {"executors"} if features == "all" else {*network.FEATURES} - decimas
    assert hidden == {*others, *(() if abstraction else ABSTRACTION)}
