"""Trains the frugal agent by policy gradient (PGPE), and keeps the epoch that validates best.

Each episode is a small subgraph of the training graph, usually with dispatch and transfer costs of
its own, so that a model meets many kinds of graph and machine.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bide.common.errors import require_number, require_seed, require_whole
from bide.learn import pgpe
from bide.runtime.compiled import kernel
from bide.runtime.threads import parallel_map
from bide.tasks.agents.frugal import FEATURES, WEIGHTS, driver, new_weights
from bide.tasks.agents.interface import Agent, Checkpoint, Tensors
from bide.tasks.engine.rules import policy_driver
from bide.tasks.engine.simulation import simulate
from bide.tasks.policy import Policy
from bide.tasks.workload.adjacency import NONE, Adjacency, Tasks, build_adjacency, depths
from bide.tasks.workload.machine import Machine, lower_bounds

_MIN_EPISODE_TASKS = 1000
_COST_RANGE = (0.02, 1.0)  # from which an episode's own dispatch and transfer costs are drawn
_P_GIVEN_COSTS = 0.25  # the chance that an episode keeps the user's costs
_P_FREE_DISPATCH, _P_OTHER_TRANSFER = 0.1, 0.3  # the chances in the other episodes
_P_WIDE = 0.35  # the chance that an episode is cut from the early levels only
_VALIDATIONS, _VALIDATION_EPISODES = 20, 96
_FINAL_LEARNING_RATE = 0.1  # as a share of the first
_USUAL_DIFFERENCE = 0.02
"""Larger differences in cost are damped, or the few episodes with free dispatch would dominate."""
_TRAINING, _VALIDATION = 0, 1  # keys of two separate random streams


class Episode(NamedTuple):
    graph: Adjacency
    machine: Machine
    lower_bound: float
    random_makespan: float  # under the policy `random`, with all the workers
    most_transfer: float


class EpisodeSampler:
    def __init__(self, whole: Adjacency, machine: Machine, most_tasks: int) -> None:
        self._whole, self._machine, self._most_tasks = whole, machine, most_tasks
        self._by_level = np.argsort(depths(whole), kind="stable").astype(np.int32)

    def draw(self, rng: np.random.Generator) -> Episode:
        graph, machine = self._subgraph(rng), self._machine
        if rng.random() > _P_GIVEN_COSTS:
            dispatch = 0 if rng.random() < _P_FREE_DISPATCH else _log_uniform(*_COST_RANGE, rng)
            other = rng.random() < _P_OTHER_TRANSFER
            transfer = _log_uniform(*_COST_RANGE, rng) if other else machine.transfer_cost
            machine = Machine(machine.workers, dispatch, transfer)
        random = policy_driver(Policy("random"), int(rng.integers(2**63)))
        random_makespan = simulate(graph, machine, random).makespan
        bound, most = max(lower_bounds(graph, machine).values()), graph.weights[graph.parents].sum()
        return Episode(graph, machine, bound, random_makespan, float(most))

    def _subgraph(self, rng: np.random.Generator) -> Adjacency:
        """Cut a subgraph of random size. Roots in early levels make it wide, and late ones deep."""
        count, fewest = len(self._by_level), min(_MIN_EPISODE_TASKS, self._most_tasks)
        tasks = round(_log_uniform(fewest, self._most_tasks, rng))
        if tasks >= count:
            return self._whole
        among = round(_log_uniform(tasks, count, rng)) if rng.random() < _P_WIDE else count
        roots = self._by_level[rng.choice(among, tasks, replace=False)]
        return ancestor_subgraph(self._whole, roots)


def ancestor_subgraph(whole: Adjacency, roots: Tasks) -> Adjacency:
    """Return a subgraph of `len(roots)` tasks, by taking each root with all its ancestors."""
    taken = np.zeros(len(roots), np.int32)
    _take_ancestors(whole, roots, taken, *np.zeros((2, len(whole.weights)), np.int32))
    taken.sort()
    counts = whole.first_parent[taken + 1] - whole.first_parent[taken]
    children = np.repeat(np.arange(len(taken), dtype=np.int32), counts)
    offsets = whole.first_parent[taken] - (counts.cumsum() - counts)
    parents = np.searchsorted(taken, whole.parents[np.arange(len(children)) + offsets[children]])
    return build_adjacency(whole.weights[taken], parents.astype(np.int32), children)


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


@kernel
def _take_ancestors(
    graph: Adjacency, roots: Tasks, taken: Tasks, visited: Tasks, path: Tasks
) -> None:
    """Fill `taken` by depth-first search, so that each task comes after its ancestors.

    `visited` counts a task's explored parents, and is `NONE` once the task is taken.
    """
    count = 0
    for root in roots:
        path[0], depth = root, int(visited[root] != NONE)
        while depth and count < len(taken):
            task = path[depth - 1]
            place = graph.first_parent[task] + visited[task]
            visited[task] += 1
            if place == graph.first_parent[task + 1]:
                taken[count], visited[task] = task, NONE
                count, depth = count + 1, depth - 1
            elif visited[graph.parents[place]] != NONE:
                path[depth] = graph.parents[place]
                depth += 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The training settings of frugal. `bide tasks train --help` explains each."""

    epochs: int = 1500
    episodes: int = 8
    episode_tasks: int = 8000
    price: float = 0.025
    transfer_price: float = 0.03
    lateness: float = 4
    learning_rate: float = 0.6
    noise: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        require_whole("epochs", self.epochs, 1, 1_000_000)
        require_whole("episodes", self.episodes, 1, 10_000)
        require_whole("episode_tasks", self.episode_tasks, 2, 1_000_000)
        require_number("price", self.price, 0, 1)
        require_number("transfer_price", self.transfer_price, 0, 100)
        require_number("lateness", self.lateness, 0, 100)
        require_number("learning_rate", self.learning_rate, 1e-7, 10)
        require_number("noise", self.noise, 1e-7, 1)
        require_seed(self.seed)


def train(
    graph: Adjacency,
    machine: Machine,
    settings: Settings,
    past: Checkpoint | None,
    threads: int | None,
) -> Iterator[Checkpoint]:
    episodes = EpisodeSampler(graph, machine, settings.episode_tasks)

    def drawn(*key: int) -> Episode:
        return episodes.draw(np.random.default_rng([settings.seed, *key]))

    def mirrored_costs(epoch: int, weights: pgpe.Values, noises: Any, index: int) -> list[float]:
        played = drawn(_TRAINING, epoch, index)
        return [_evaluate(settings, weights + sign * noises[index], played)[0] for sign in (1, -1)]

    def validated(reached: Checkpoint, losses: list[float]) -> Checkpoint:
        weights = reached.tensors["learner.weights"].astype(np.float32)
        figures = parallel_map(partial(_evaluate, settings, weights), holdout, threads)
        row = dict(zip(AGENT.curve[2:], np.mean(figures, axis=0).tolist(), strict=True))
        return reached.validated(weights, loss=float(np.mean(losses)) if losses else None, **row)

    holdout = [drawn(_VALIDATION, 0, index) for index in range(_VALIDATION_EPISODES)]
    first = pgpe.new_learner(new_weights(np.random.default_rng(settings.seed)))
    reached = past or validated(Checkpoint(_tensors(first) | {"losses": np.zeros(2)}, 0, ()), [])
    for epoch in range(reached.epochs + 1, settings.epochs + 1):
        learner = pgpe.Learner(*(reached.tensors[f"learner.{f}"] for f in pgpe.Learner._fields))
        rng = np.random.default_rng([settings.seed, epoch])  # so that resuming changes nothing
        noises = rng.normal(0, settings.noise, (settings.episodes, WEIGHTS))
        play = partial(mirrored_costs, epoch, learner.weights, noises)
        played = parallel_map(play, range(settings.episodes), threads)
        differences = np.arcsinh(np.subtract(*np.transpose(played)) / _USUAL_DIFFERENCE)
        rate = 1 - (1 - _FINAL_LEARNING_RATE) * (epoch - 1) / settings.epochs
        learner = pgpe.update(learner, noises, differences, settings.learning_rate * rate)
        total, count = reached.tensors["losses"] + (np.mean(played), 1)
        due = epoch % -(-settings.epochs // _VALIDATIONS) == 0 or epoch == settings.epochs
        losses = {"losses": np.zeros(2) if due else np.array([total, count])}
        reached = Checkpoint(reached.tensors | _tensors(learner) | losses, epoch, reached.curve)
        reached = validated(reached, [total / count]) if due else reached
        yield reached


def _evaluate(settings: Settings, weights: Any, played: Episode) -> tuple[float, ...]:
    """Return an episode's cost, workers used, makespan ÷ lower bound and share of inputs moved.

    cost = log(makespan ÷ lower bound) + lateness·max(0, log(makespan ÷ that of `random`))
        + price·workers + transfer_price·(the share of all inputs that were transferred)
    """
    outcome = simulate(played.graph, played.machine, driver(weights))
    stretch, late = (
        outcome.makespan / each if each else 1.0
        for each in (played.lower_bound, played.random_makespan)
    )
    moved = outcome.transfer / (played.most_transfer or 1)
    cost = math.log(stretch) + settings.lateness * max(0, math.log(late))
    cost += settings.price * outcome.workers_used + settings.transfer_price * moved
    return cost, outcome.workers_used, stretch, moved


def _tensors(learner: pgpe.Learner) -> Tensors:
    return {f"learner.{name}": value for name, value in learner._asdict().items()}


AGENT = Agent(
    settings=Settings,
    features=FEATURES,
    shapes=lambda *_: {
        **dict.fromkeys(("weights", "learner.weights", "learner.velocity"), (WEIGHTS,)),
        "learner.square": (1,),
        "losses": (2,),
    },
    driver=lambda weights, *_: driver(weights),
    train=train,
    any_workers=True,
    any_unit=True,
    curve=("epoch", "loss", "validation", "workers_used", "over_bound", "transfer_share"),
    curve_table={
        "loss": ("training\ncost", ".4f"),
        "validation": ("validation\ncost", ".4f"),
        "workers_used": ("workers\nused", ".1f"),
        "over_bound": ("makespan ÷\nlower bound", ".3f"),
        "transfer_share": ("share of inputs\ntransferred", ".1%"),
    },
    loss_name="cost of an episode",
    curve_note="Means over parts of the graph, at dispatch costs from 0 to 1.",
)
