"""Runs episodes under the agent, and measures the scale of its features in such episodes."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from bide.dag.agents.inference.agent import AgentParams, AgentState, new_agent_state, revise
from bide.dag.agents.inference.features import STAGE_FEATURES, observe_stage
from bide.dag.agents.inference.network import FEATURES, SUMMARIES, WEIGHTS
from bide.dag.engine.loop import State, Stop, advance
from bide.dag.engine.rules.scheduler import Plan, new_plan, schedule, update_queue
from bide.dag.engine.rules.view import View
from bide.dag.engine.scenario import MAX_EXECUTORS
from bide.dag.engine.simulation import STOPS_PER_CALL, Driver, Episode, new_state, play
from bide.dag.policy import Policy
from bide.learn.dense import Floats
from bide.learn.pgpe import whitening
from bide.runtime.compiled import calling, kernel

NO_RULE = Policy("fifo")
"""The base of an agent that must learn by itself that short jobs go first."""
_UNCAPPED = Policy("sjf-cp", c=MAX_EXECUTORS, beta=0)  # fifo's own plan cannot be reordered
_OBSERVATIONS_PER_EPISODE = 20_000
_MIN_DEVIATION = 0.2  # keeps a nearly constant feature from being amplified without bound
_WHITENING_FLOOR = 0.1  # does the same for a nearly constant combination of features


def agent_driver(params: AgentParams, base: Policy) -> Driver:
    return lambda state: _bind(state, base, new_agent_state(state.visible, params))


def _bind(state: State, base: Policy, agent: AgentState) -> Callable[[], int]:
    plan = new_plan(state.visible, _UNCAPPED if base == NO_RULE else base)
    plan.rule["ignores_work"] = base == NO_RULE
    return calling(_follow_agent, state, plan, agent)


@kernel
def _follow_agent(state: State, plan: Plan, agent: AgentState) -> int:
    for _ in range(STOPS_PER_CALL):
        stop = advance(state)
        if stop == Stop.DECIDE:
            update_queue(state.visible, plan)
            revise(state.visible, plan, agent)
            schedule(state.visible, plan)
        elif stop != Stop.PAUSED:
            return stop
    return Stop.PAUSED.value


def measure_features(
    episodes: Sequence[Episode], base: Policy, gap: float, hidden: Sequence[str]
) -> tuple[Floats, NDArray[np.float64]]:
    """Return the features' scales and whitening matrix, measured under the base rule.

    The `hidden` features get a gain of 0, so the agent never sees them.
    """
    blank = AgentParams(
        np.zeros(WEIGHTS, np.float32), np.zeros((len(FEATURES), 2), np.float32), gap, True
    )
    per_stage, per_decision = [], []
    for episode in episodes:
        state = new_state(episode)
        agent = new_agent_state(state.visible, blank, _OBSERVATIONS_PER_EPISODE)
        play(state, _bind(state, base, agent))
        per_decision.append(agent.seen[: agent.cursor["seen"], SUMMARIES:])
        arrived = np.count_nonzero(state.visible.stages["tasks"])
        per_stage.append(np.zeros((arrived, len(STAGE_FEATURES)), np.float32))
        _observe_stages(state.visible, per_stage[-1])
    samples = [np.concatenate(each).astype(np.float64) for each in (per_stage, per_decision)]
    means = np.concatenate([each.mean(axis=0) for each in samples])
    gains = 1 / np.concatenate([each.std(axis=0) for each in samples]).clip(_MIN_DEVIATION)
    gains[[name in hidden for name in FEATURES]] = 0
    standard = (samples[1] - means[len(STAGE_FEATURES) :]) * gains[len(STAGE_FEATURES) :]
    # Hide features that never vary. Their weights would be pure noise, and would take effect
    # only when the model is used in another scenario.
    gains[len(STAGE_FEATURES) :][standard.std(axis=0) < 1e-6] = 0
    scales = np.stack([means, gains], axis=1).astype(np.float32)
    return scales, whitening(standard, _WHITENING_FLOOR)


@kernel
def _observe_stages(view: View, features: Floats) -> None:
    for row in range(len(features)):
        observe_stage(view.stages[row], features[row])
