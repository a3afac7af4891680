"""Trains the DQN as its paper does: in one long ε-greedy run, through the graph many times."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bide.common.errors import (
    InputError,
    quote,
    require_name,
    require_number,
    require_seed,
    require_whole,
)
from bide.learn.dense import Floats, initial_weights, weight_count
from bide.learn.replay import Memory, new_memory, sample
from bide.runtime.compiled import bound, calling
from bide.runtime.sampling import new_stream
from bide.tasks.agents import dqn
from bide.tasks.agents.interface import Agent, Checkpoint, Tensors
from bide.tasks.engine.loop import State, new_state
from bide.tasks.engine.simulation import TASKS_PER_CALL, Driver, outcome_of
from bide.tasks.workload.adjacency import NONE, Adjacency, Tasks
from bide.tasks.workload.machine import Machine

_VALIDATION_TASKS = 5 * TASKS_PER_CALL  # validation stops after this many decisions
_MAX_MEMORY_VALUES = 1 << 29  # 32-bit floats, which take 2 GB
_LEARNER_TENSORS = ("weights", "adam_steps", "adam_mean", "adam_square")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The training settings of dqn. `bide tasks train --help` explains each."""

    epochs: int = 40
    epoch_steps: int = 5000
    load: str = "all"
    alpha: float = 0.01
    hidden: Sequence[int] = (256, 256, 128)
    learning_rate: float = 1e-4
    batch: int = 64
    discount: float = 0.95
    memory: int = 10_000
    target_period: int = 10
    epsilon_decay: float = 0.99998
    init: str = "he"
    keep: str = "best"
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("epochs", self.epochs, 1, 1_000_000)
        require_whole("target_period", self.target_period, 1, 1000)
        require_whole("epoch_steps", self.epoch_steps, self.target_period, 100_000_000)
        require_name("load", self.load, dqn.LOADS)
        require_number("alpha", self.alpha, 0, 1000)
        if not isinstance(self.hidden, list | tuple) or len(self.hidden) > 8:
            raise InputError(f"hidden must be up to 8 layers' sizes, not {quote(self.hidden)}.")
        for units in self.hidden:
            require_whole("a hidden layer", units, 1, 2048)
        object.__setattr__(self, "hidden", tuple(map(int, self.hidden)))
        require_number("learning_rate", self.learning_rate, 1e-9, 1)
        require_whole("batch", self.batch, 1, 256)
        require_number("discount", self.discount, 0, 0.9999)
        require_whole("memory", self.memory, 1, 10_000_000)
        require_number("epsilon_decay", self.epsilon_decay, 0, 1)
        require_name("init", self.init, _INITIAL_WEIGHTS)
        require_name("keep", self.keep, ("best", "last"))
        require_seed(self.seed)


def _pytorch_weights(sizes: Sequence[int], rng: np.random.Generator) -> Floats:
    """Draw weights and biases uniformly within ±1 ÷ √inputs, as PyTorch does by default."""
    layers = (rng.uniform(-1, 1, weight_count(pair)) / np.sqrt(pair[0]) for pair in pairwise(sizes))
    return np.concatenate(list(layers)).astype(np.float32)


_INITIAL_WEIGHTS: dict[str, Callable[[Sequence[int], np.random.Generator], Floats]] = {
    "he": initial_weights,
    "pytorch": _pytorch_weights,
}


def _keeps_last(settings: Settings) -> bool:
    return settings.keep == "last"


def _layer_sizes(settings: Settings, workers: int, features: int) -> tuple[int, ...]:
    return (dqn.input_count(workers, features), *settings.hidden, workers)


def train(
    graph: Adjacency,
    machine: Machine,
    settings: Settings,
    past: Checkpoint | None,
    threads: int | None,
) -> Iterator[Checkpoint]:
    from bide.learn.dqn import Learner, new_learner, update  # JAX is slow to import

    sizes = _layer_sizes(settings, machine.workers, len(dqn.FEATURES))
    if settings.memory * sizes[0] > _MAX_MEMORY_VALUES:
        raise InputError("the replay memory would take over 2 GB. Lower --memory or --workers.")
    if past is None:
        first = _INITIAL_WEIGHTS[settings.init](sizes, np.random.default_rng(settings.seed))
        tensors = _tensors(new_learner(first), new_memory(settings.memory, sizes[0]))
        past = Checkpoint(tensors | {"placed": np.full(len(graph.weights), NONE, np.int32)}, 0, ())
        past = past.validated(
            first, loss=None, epsilon=1.0, **_validate(graph, machine, settings, first)
        )
    reached, rounds = past, settings.epoch_steps // settings.target_period
    learner = Learner(*(past.tensors[f"learner.{name}"] for name in _LEARNER_TENSORS))
    run = _Rollout(graph, machine, settings, past)
    for epoch in range(past.epochs + 1, settings.epochs + 1):
        rng = np.random.default_rng([settings.seed, epoch])  # so that resuming changes nothing
        stream, losses = new_stream(rng), []
        for _ in range(rounds):
            run.act(np.asarray(learner.weights), stream)
            batches = sample(run.memory, run.steps, (settings.target_period, settings.batch), rng)
            rates = float(settings.discount), float(settings.learning_rate)
            learner, loss = update(learner, sizes, batches, *rates)
            losses.append(float(loss))
        weights = np.array(learner.weights)
        if not (np.isfinite(weights).all() and np.isfinite(losses).all()):
            raise InputError(f"training diverged in epoch {epoch}. Lower --learning-rate.")
        tensors = _tensors(learner, run.memory) | {"placed": run.state.visible.placed.copy()}
        tensors |= {"weights": weights} if _keeps_last(settings) else {}
        reached = Checkpoint(reached.tensors | tensors, epoch, reached.curve).validated(
            weights,
            loss=float(np.mean(losses)),
            epsilon=float(settings.epsilon_decay**run.steps),
            **_validate(graph, machine, settings, weights),
        )
        yield reached


class _Rollout:
    """The ε-greedy run, which fills the replay memory and starts over at the end of the graph."""

    def __init__(
        self, graph: Adjacency, machine: Machine, settings: Settings, past: Checkpoint
    ) -> None:
        self._adjacency, self._machine, self._settings = graph, machine, settings
        self._agent = _agent_state(past.tensors["weights"], settings, machine.workers)
        # Compiled code checks neither types nor bounds, and these may come from a file.
        self.memory = new_memory(settings.memory, len(self._agent.observation))
        for name, rows in self.memory._asdict().items():
            rows[:] = past.tensors[f"memory.{name}"]
        rounds = settings.epoch_steps // settings.target_period
        self.steps = past.epochs * rounds * settings.target_period
        self._restart(past.tensors["placed"].astype(np.int32).clip(NONE, machine.workers - 1))

    def act(self, weights: Floats, stream: Any) -> None:
        """Take `target_period` steps with these weights."""
        self._agent.network.weights[:] = weights
        step = bound(dqn.act, *self._arguments(), 0.0, stream)
        for _ in range(self._settings.target_period):
            epsilon = float(self._settings.epsilon_decay**self.steps)
            more = step(*self._arguments(), epsilon, stream)
            self.steps += 1
            if more:
                self._observe(*self._arguments())
            else:
                self._restart(np.full(len(self._adjacency.weights), NONE, np.int32))

    def _restart(self, placed: Tasks) -> None:
        self.state = new_state(self._adjacency, self._machine)
        calling(dqn.replay_choices, self.state, placed)()
        self._observe = bound(dqn.store_observation, *self._arguments())
        self._observe(*self._arguments())

    def _arguments(self) -> tuple[State, dqn.AgentState, Memory, int]:
        return self.state, self._agent, self.memory, self.steps


def _agent_state(weights: Floats, settings: Settings, workers: int) -> dqn.AgentState:
    sizes = _layer_sizes(settings, workers, len(dqn.FEATURES))
    return dqn.new_agent_state(weights, sizes, settings.load, settings.alpha)


def _validate(
    graph: Adjacency, machine: Machine, settings: Settings, weights: Floats
) -> dict[str, Any]:
    """Run greedily on the graph's first tasks. The validation cost is minus the mean reward."""
    state, agent = new_state(graph, machine), _agent_state(weights, settings, machine.workers)
    run, dispatcher = calling(dqn.run_steps, state, agent), state.visible.dispatcher
    while dispatcher["dispatched"] < _VALIDATION_TASKS and run():
        pass
    used = outcome_of(state, machine.workers).workers_used
    mean_reward = float(agent.scalars["rewards"] / dispatcher["dispatched"])
    return {"validation": -mean_reward, "workers_used": used}


def _tensors(learner: Any, memory: Memory) -> Tensors:
    parts = {"learner": learner._asdict(), "memory": memory._asdict()}
    return {f"{part}.{name}": np.array(each[name]) for part, each in parts.items() for name in each}


def _shapes(settings: Settings, trained_on: dict[str, Any], features: int) -> dict[str, Any]:
    sizes, rows = _layer_sizes(settings, trained_on["workers"], features), settings.memory + 1
    return {
        **{f"learner.{name}": (weight_count(sizes),) for name in _LEARNER_TENSORS},
        **{f"memory.{name}": (rows,) for name in Memory._fields},
        "weights": (weight_count(sizes),),
        "learner.adam_steps": (1,),
        "memory.observations": (rows, sizes[0]),
        "placed": (trained_on["tasks"],),
    }


def _driver(weights: Floats, settings: Settings, workers: int, features: int) -> Driver:
    sizes = _layer_sizes(settings, workers, features)
    given = weights, sizes, settings.load, settings.alpha
    return Driver(lambda _: dqn.new_agent_state(*given), dqn.choose, dqn.run_steps)


AGENT = Agent(
    settings=Settings,
    features=tuple(each.name for each in dqn.FEATURES),
    shapes=_shapes,
    driver=_driver,
    train=train,
    any_workers=False,
    any_unit=False,
    curve=("epoch", "loss", "validation", "workers_used", "epsilon"),
    curve_table={
        "epsilon": ("ε", ".3f"),
        "loss": ("training\nloss", ".4g"),
        "validation": ("greedy cost:\n−reward", ".3f"),
        "workers_used": ("workers\nused", "d"),
    },
    loss_name="mean squared error of Q",
    keeps_last=_keeps_last,
)
