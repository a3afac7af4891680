"""Trains the agent, and keeps the weights of the epoch that does best in validation.

The method is PGPE (policy gradients with parameter-based exploration). Each episode is played
twice, with a random perturbation added to and subtracted from the weights, and the difference in
mean JCT estimates the gradient.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypedDict

import numpy as np

from bide.common.errors import (
    InputError,
    require_bool,
    require_name,
    require_number,
    require_seed,
    require_whole,
)
from bide.dag.agents.inference.agent import AgentParams
from bide.dag.agents.inference.features import ABSTRACTION
from bide.dag.agents.inference.network import FEATURES, new_weights, weight_noise
from bide.dag.agents.rollout import agent_driver, measure_features
from bide.dag.engine.scenario import JOBS, Purpose, Scenario
from bide.dag.engine.simulation import Episode, simulate
from bide.dag.policy import Policy
from bide.learn import pgpe
from bide.runtime.threads import parallel_map

_VALIDATIONS = 20  # spread evenly over the epochs
_VALIDATION_EPISODES, _SCALING_EPISODES = 48, 8
_FINAL_LEARNING_RATE, _FINAL_NOISE = 0.1, 0.6  # as shares of their initial values
_RAMP_UP = 0.2  # the share of the epochs over which the load grows to the full load
_SHORTEST_TIME = 1e-6  # one tick of the clock in seconds, which keeps divisors above zero
_FEATURE_SETS = {
    "all": FEATURES,
    "decima": ("tasks", "work", "stage_tasks_left", "held", "waiting", "free"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The training settings. Each is a keyword of `bide.dag.train` and a command-line flag."""

    epochs: int = 3000
    """The number of rounds of playing episodes and learning from them."""
    episodes: int = 6
    """The number of episodes in each epoch. Each is played twice."""
    episode_jobs: int = 96
    """The number of jobs in each training episode."""
    learning_rate: float = 0.15
    """The size of the first steps, as a share of --noise. It falls to a tenth of that."""
    noise: float = 0.05
    """The standard deviation of the noise that is added to the weights at first. It falls to 0.6 of
    that."""
    first_load: float = 0.6
    """The share of the load that training begins with. It grows to the whole load in the first
    fifth of the epochs."""
    idle: bool = True
    """Whether the agent may insert idle slots."""
    abstraction: bool = True
    """Whether the agent sees each job's length and width."""
    features: str = "all"
    """What else the agent sees: all the features (all), or only those that Decima has (decima)."""
    rule: bool = True
    """Whether training starts from a tuned rule. If not, it starts from the oldest job first."""
    seed: int = 0
    """The seed of the weights and the episodes."""

    def __post_init__(self) -> None:
        require_whole("epochs", self.epochs, 1, 1_000_000)
        require_whole("episodes", self.episodes, 1, 10_000)
        require_whole("episode_jobs", self.episode_jobs, 2, 10_000)
        require_number("learning_rate", self.learning_rate, 1e-7, 10)
        require_number("noise", self.noise, 1e-7, 1)
        require_number("first_load", self.first_load, 0.01, 1)
        require_seed(self.seed)
        require_name("features", self.features, _FEATURE_SETS)
        for name in ("idle", "abstraction", "rule"):
            require_bool(name, getattr(self, name))


def hidden_features(settings: Settings) -> list[str]:
    seen = {*_FEATURE_SETS[settings.features]} - {*ABSTRACTION}
    seen |= {*ABSTRACTION} if settings.abstraction else set()
    return [name for name in FEATURES if name not in seen]


class CurvePoint(TypedDict):
    """One validation: the mean and the longest JCT of the agent and of its base rule."""

    epoch: int
    load: float | None
    validation: float
    validation_base: float
    max_jct: float
    max_jct_base: float


class Checkpoint(NamedTuple):
    params: AgentParams  # of the best epoch so far, whereas `learner` has those of the latest
    learner: pgpe.Learner
    epochs: int
    curve: tuple[CurvePoint, ...]


class Trainer:
    """Trains one agent on one or more scenarios.

    Episodes cycle through the scenarios. JCTs are divided by the base rule's in the same scenario,
    so that a heavily loaded scenario does not dominate the others.
    """

    def __init__(
        self, scenarios: Sequence[Scenario], base: Policy, settings: Settings, threads: int | None
    ) -> None:
        self._scenarios, self._base, self._settings = scenarios, base, settings
        self._threads = threads
        gap = max(float(np.median([each.gap for each in scenarios])), _SHORTEST_TIME)
        probes = range(max(_SCALING_EPISODES, len(scenarios)))
        episodes = [self._episode(index, 1.0) for index in probes]
        scales, self._whitening = measure_features(episodes, base, gap, hidden_features(settings))
        weights = new_weights(np.random.default_rng([settings.seed, 0]))
        self._first = AgentParams(weights, scales, gap, settings.idle)
        self._base_jct, self._base_longest = self._validate(self._first)
        if not np.isfinite(self._base_jct).all():
            raise InputError("these jobs would take years on this pool. Give more --executors.")

    def epochs(self, past: Checkpoint | None) -> Iterator[Checkpoint]:
        """Yield a checkpoint after each epoch, continuing from `past` if it is given."""
        settings = self._settings
        checkpoint = past or self._validated(
            Checkpoint(self._first, pgpe.new_learner(self._first.weights), 0, ()), 1.0
        )
        for epoch in range(checkpoint.epochs + 1, settings.epochs + 1):
            # Each epoch has its own generator, so a resumed run draws the same numbers.
            rng = np.random.default_rng([settings.seed, epoch])
            done = (epoch - 1) / settings.epochs
            load = min(1, settings.first_load + (1 - settings.first_load) * done / _RAMP_UP)
            size = settings.noise * (1 - (1 - _FINAL_NOISE) * done)
            noises = size * weight_noise(settings.episodes, self._whitening, rng)
            differences = parallel_map(
                partial(self._difference, checkpoint.learner.weights, load),
                enumerate(noises, epoch * settings.episodes),
                self._threads,
            )
            rate = settings.learning_rate * (1 - (1 - _FINAL_LEARNING_RATE) * done)
            learner = pgpe.update(checkpoint.learner, noises, np.array(differences), rate)
            checkpoint = checkpoint._replace(learner=learner, epochs=epoch)
            if epoch % -(-settings.epochs // _VALIDATIONS) == 0 or epoch == settings.epochs:
                checkpoint = self._validated(checkpoint, load)
            yield checkpoint

    def _episode(self, index: int, load: float) -> Episode:
        scenario, settings = self._scenarios[index % len(self._scenarios)], self._settings
        return scenario.episode(Purpose.TRAINING, settings.seed, index, settings.episode_jobs, load)

    def _with_weights(self, weights: pgpe.Values) -> AgentParams:
        return self._first._replace(weights=weights.astype(np.float32))

    def _difference(self, weights: pgpe.Values, load: float, trial: tuple[int, Any]) -> float:
        """Return the relative difference in mean JCT between adding and subtracting the noise."""
        index, noise = trial
        episode = self._episode(index, load)
        plus, minus = (
            simulate(episode, agent_driver(self._with_weights(each), self._base)).jct.mean()
            for each in (weights + noise, weights - noise)
        )
        if not np.isfinite([plus, minus]).all():
            return 0.0  # the episode was abandoned as overloaded
        return float((plus - minus) / self._base_jct[index % len(self._scenarios)])

    def _validate(self, params: AgentParams) -> tuple[pgpe.Values, float]:
        """Return each scenario's mean JCT in validation, and the longest JCT of all."""
        driver, seed = agent_driver(params, self._base), self._settings.seed
        count = -(-_VALIDATION_EPISODES // len(self._scenarios))

        def times(trial: tuple[Scenario, int]) -> tuple[float, float]:
            scenario, index = trial
            episode = scenario.episode(Purpose.VALIDATION, seed, index, min(scenario.length, JOBS))
            jct = simulate(episode, driver).jct
            return jct.mean(), jct.max()

        trials = [(scenario, index) for scenario in self._scenarios for index in range(count)]
        means, longest = np.array(parallel_map(times, trials, self._threads)).T
        return means.reshape(-1, count).mean(axis=1).clip(_SHORTEST_TIME), float(longest.max())

    def _validated(self, checkpoint: Checkpoint, load: float) -> Checkpoint:
        """Return the checkpoint with a new point on its curve, and the new weights if they win."""
        params = self._with_weights(checkpoint.learner.weights)
        means, longest = self._validate(params)
        if not np.isfinite(means).all():
            return checkpoint
        row: CurvePoint = {
            "epoch": checkpoint.epochs,
            "load": load if checkpoint.epochs else None,
            "validation": float(np.exp(np.log(means).mean())),
            "validation_base": float(np.exp(np.log(self._base_jct).mean())),
            "max_jct": longest,
            "max_jct_base": self._base_longest,
        }
        best = all(row["validation"] < earlier["validation"] for earlier in checkpoint.curve)
        kept = params if best else checkpoint.params
        return checkpoint._replace(params=kept, curve=(*checkpoint.curve, row))
