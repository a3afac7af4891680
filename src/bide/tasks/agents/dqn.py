"""The DQN scheduler of Morchdi, Chiu, Huang and Zhou: its state, its reward and its actions.

To add a feature to the state, write one more function under `@feature`, after the others. Models
that were trained without it keep working.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.learn.dense import Dense, Floats, dense, forward
from bide.learn.replay import Memory
from bide.runtime.compiled import inlined, kernel, one, record
from bide.runtime.sampling import likeliest, uniform
from bide.tasks.engine.loop import State, advance, apply, count_waiting, needs_pause
from bide.tasks.engine.simulation import TASKS_PER_CALL
from bide.tasks.engine.view import View, duration, load, transfer

LOADS = ("all", "waiting")
"""Whether a queue's load includes the rest of the running task. The authors' code omits it."""

FeatureFunction = Callable[[View, int, bool], float]


class Feature(NamedTuple):
    name: str
    per_worker: bool
    read: FeatureFunction


FEATURES: list[Feature] = []


def feature(per_worker: bool) -> Callable[[FeatureFunction], FeatureFunction]:
    """Register a feature. It gets the view, a worker, and whether only waiting tasks are load."""

    def register(function: FeatureFunction) -> FeatureFunction:
        FEATURES.append(Feature(function.__name__, per_worker, inlined(function)))
        return FEATURES[-1].read

    return register


@feature(per_worker=True)
def queue_load(view: View, worker: int, only_waiting: bool) -> float:
    return float(view.workers[worker].waiting) if only_waiting else load(view, worker)


@feature(per_worker=True)
def parents_work(view: View, worker: int, only_waiting: bool) -> float:
    graph, task, total = view.graph, view.dispatcher.task, 0.0
    for parent in graph.parents[graph.first_parent[task] : graph.first_parent[task + 1]]:
        total += graph.weights[parent] if view.placed[parent] == worker else 0.0
    return total


@feature(per_worker=False)
def weight(view: View, worker: int, only_waiting: bool) -> float:
    return float(view.graph.weights[view.dispatcher.task])


def input_count(workers: int, features: int) -> int:
    return sum(workers if each.per_worker else 1 for each in FEATURES[:features])


def _observer(features: list[Feature]) -> Any:
    """Chain the features into one compiled function, since Numba cannot loop over functions."""
    if not features:
        return inlined(lambda view, only_waiting, observation: 0)
    earlier, (_, per_worker, read) = _observer(features[:-1]), features[-1]

    @inlined
    def observe(view: View, only_waiting: bool, observation: Floats) -> int:
        first = earlier(view, only_waiting, observation)
        count = min(len(view.workers) if per_worker else 1, len(observation) - first)
        for worker in range(count):
            observation[first + worker] = math.log10(1 + read(view, worker, only_waiting))
        return int(first + count)

    return observe


observe = _observer(FEATURES)
"""Fills an observation with log10(1 + x) of as many features as it has room for."""


@inlined
def reward(view: View, chosen: int, only_waiting: bool, alpha: float) -> float:
    """Return the paper's reward for queueing the current task on the chosen worker.

    It is −log10(1 + highest − lowest queue load) − α·log10(1 + transfer), with the loads as they
    are once the task is queued.
    """
    moved = transfer(view, view.dispatcher.task, chosen)
    low, high = math.inf, 0.0
    for worker in range(len(view.workers)):
        after = queue_load(view, worker, only_waiting)
        if worker == chosen and not (only_waiting and load(view, worker) == 0):
            after += duration(view, view.dispatcher.task, moved)
        low, high = min(low, after), max(high, after)
    return -math.log10(1 + high - low) - alpha * math.log10(1 + moved)


_SCALARS = record(only_waiting="?", alpha="f8", rewards="f8")


class AgentState(NamedTuple):
    network: Dense
    observation: Floats
    scalars: Any


def new_agent_state(weights: Floats, sizes: tuple[int, ...], load: str, alpha: float) -> AgentState:
    scalars = one(_SCALARS)
    scalars["only_waiting"], scalars["alpha"] = load == "waiting", alpha
    return AgentState(dense(weights, sizes), np.zeros(sizes[0], np.float32), scalars)


@kernel
def choose(view: View, agent: AgentState) -> int:
    observe(view, agent.scalars.only_waiting, agent.observation)
    forward(agent.network, agent.observation)
    return likeliest(agent.network.outputs)


@kernel
def run_steps(state: State, agent: AgentState) -> bool:
    """Simulate greedy decisions, and add up their rewards for validation."""
    scalars = agent.scalars
    for _ in range(TASKS_PER_CALL):
        if not advance(state):
            return False
        count_waiting(state)
        worker = choose(state.visible, agent)
        scalars.rewards += reward(state.visible, worker, scalars.only_waiting, scalars.alpha)
        apply(state, worker)
        if needs_pause(state):
            break
    return True


@kernel
def store_observation(state: State, agent: AgentState, memory: Memory, step: int) -> None:
    count_waiting(state)
    observe(
        state.visible, agent.scalars.only_waiting, memory.observations[step % len(memory.actions)]
    )


@kernel
def act(
    state: State,
    agent: AgentState,
    memory: Memory,
    step: int,
    epsilon: float,
    stream: NDArray[np.uint64],
) -> bool:
    """Make one ε-greedy decision, record it and advance. Return False if the graph is finished."""
    row, view, scalars = step % len(memory.actions), state.visible, agent.scalars
    explores = uniform(stream) < epsilon
    worker = int(uniform(stream) * len(view.workers)) if explores else choose(view, agent)
    memory.actions[row] = worker
    memory.rewards[row] = reward(view, worker, scalars.only_waiting, scalars.alpha)
    apply(state, worker)
    memory.ends[row] = not advance(state)
    return not memory.ends[row]


@kernel
def replay_choices(state: State, placed: NDArray[np.int32]) -> None:
    """Repeat an earlier run's choices, and stop at the first decision that it had not made."""
    while advance(state) and placed[state.visible.dispatcher.task] >= 0:
        apply(state, placed[state.visible.dispatcher.task])
