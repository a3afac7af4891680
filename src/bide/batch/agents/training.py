"""What the agents share in training: the loop over epochs, validation, and common settings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from bide.batch.agents.interface import Checkpoint, Settings
from bide.batch.engine.loop import State
from bide.batch.engine.simulation import Driver, Simulator, classic_driver
from bide.batch.engine.truth import run_time
from bide.batch.metrics import FIGURE_OF_METRIC, Figures, Metric, bounded_slowdown, measure
from bide.batch.policy.spec import Policy, parse_policy
from bide.batch.workload.jobs import Workload
from bide.common.errors import InputError, require_name, require_number, require_whole
from bide.common.units import HOUR, period
from bide.learn.dense import Floats
from bide.runtime.compiled import inlined, kernel
from bide.runtime.threads import parallel_map

_MAX_JOBS_PER_EPOCH = 2_000_000  # an epoch's decisions must fit in memory
_FINAL_ENTROPY = 0.05  # the share of the entropy bonus that is left when training ends
_MOST_VALIDATED = 20_000  # jobs; this bounds the time that validation takes on a long log
_COLUMNS = ("validation", "longest_wait", "validation_base", "longest_wait_base")

SAFE, PUBLISHED = "safe", "published"
_UTILIZATION_LOSS = 1.5  # points
_UNSTATED: dict[str, Any] = {"variant": PUBLISHED, "utilization_loss": _UTILIZATION_LOSS}
"""Files leave these values out, as bide 0.1.0 did, which had only the published variant."""
_AUTO, _NO_BOUND = "auto", "none"  # the values of `starve` that are not durations
_BOUND_FACTOR, _STRICT_BOUND_FACTOR = 0.5, 2.0
"""An automatic bound is the longest wait in arrival order, times one of these. A starved job may
wait as long again as it would in that order, so a half leaves room for the load to change. Without
backfilling, a starved job stops all the others, and so the bound must be reached more rarely."""
_LONGEST_ALLOWED = 1.5  # in validation, against the base's longest wait, or the bound if longer
COST_COLUMNS = ("longest_wait", "longest_wait_base", "utilization_loss", "overrun")

LearnerState = dict[str, Any]  # the arrays that one epoch hands to the next, as in a `Checkpoint`
CurveRow = dict[str, float]  # some columns of one row of the learning curve


def run_epochs(
    reached: Checkpoint,
    past: Checkpoint | None,
    epochs: int,
    train_epoch: Callable[[int, LearnerState], tuple[LearnerState, CurveRow]],
    validate: Callable[[Floats], CurveRow],
    validate_every: int,
) -> Iterator[Checkpoint]:
    """Train from `reached` until `epochs` are done, and yield a checkpoint after each epoch.

    The first, the last and every `validate_every`th epoch are validated. `past` is what
    `Agent.train` was given. With `--start-from`, the weights of `reached` are validated as epoch 0.
    `train_epoch` must seed its draws with the epoch's number, so that resuming changes nothing.
    """
    if past and past.curve.is_empty():
        reached = reached.after({"epoch": 0} | validate(reached.weights), reached.learner)
    for epoch in range(reached.epochs + 1, epochs + 1):
        learner, row = train_epoch(epoch, reached.learner)
        if epoch % validate_every == 0 or epoch in (1, epochs):
            row |= validate(learner["actor"])
        reached = reached.after(row | {"epoch": epoch}, learner)
        yield reached


@dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(Settings):
    """The settings of the agents that learn from episodes by policy gradient."""

    variants: ClassVar[tuple[str, ...]] = (SAFE, PUBLISHED)

    variant: str = SAFE
    """safe bounds waits and counts lost utilization. published counts only --metric, as the papers
    do. For an inspector, authors is published with the rules of its authors' code."""
    starve: str | None = None
    """Jobs that have waited this long, like 2d, go first in any case. Except for a ranker, it may
    be none, or auto to take it from the training jobs, as the safe variant does by default."""
    utilization_loss: float = _UTILIZATION_LOSS
    """The points of utilization that a safe model may lose against its base in validation."""
    reward: str
    """For an inspector: percentage, difference or winloss. For the others: metric or paper."""
    episodes: int
    """Episodes an epoch."""
    episode_jobs: int
    """Consecutive jobs an episode."""
    rollouts: int = 8
    """Episodes that share one run of jobs, and are each other's baseline."""
    learning_rate: float
    """Adam's step at first. It falls as training goes on."""
    entropy: float
    """The bonus for exploring at first. It falls to a twentieth."""
    gae_lambda: float = 1.0
    """λ of the advantage estimate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_name("variant", self.variant, self.variants)
        require_number("utilization_loss", self.utilization_loss, 0, 100)
        require_whole("episodes", self.episodes, 1, 100_000)
        require_whole("episode_jobs", self.episode_jobs, 2, 10_000)
        require_whole("rollouts", self.rollouts, 1, 64)
        require_number("learning_rate", self.learning_rate, 1e-7, 1)
        require_number("entropy", self.entropy, 0, 10)
        require_number("gae_lambda", self.gae_lambda, 0, 1)
        if self.episodes * self.episode_jobs > _MAX_JOBS_PER_EPOCH:
            raise InputError(
                f"{self.episodes:,} episodes of {self.episode_jobs:,} jobs are over the limit of "
                f"{_MAX_JOBS_PER_EPOCH:,} jobs an epoch. Use fewer or shorter episodes."
            )

    @classmethod
    def from_file(cls, stored: dict[str, Any]) -> Self:
        return cls(**_UNSTATED | stored)

    def to_file(self) -> dict[str, Any]:
        stored = super().to_file()
        if stored.items() >= _UNSTATED.items():
            return {name: value for name, value in stored.items() if name not in _UNSTATED}
        return stored

    @property
    def is_safe(self) -> bool:
        return self.variant == SAFE

    @property
    def policy(self) -> Policy:
        """The base with its bound. An automatic one is there only after `fitted_to`."""
        policy = parse_policy(self.base)
        if self.starve in (None, _AUTO):
            return policy
        bound = None if self.starve == _NO_BOUND else period("starve", self.starve, 0)
        return replace(policy, starve=bound)

    def changed(self, given: dict[str, Any]) -> Self:
        """Return a copy with the `given` values, in which a bound has moved into the base.

        `starve` is then auto, none for a safe model without a bound, or else None.
        """
        fresh: dict[str, Any] = {"starve": None} if "base" in given else {}
        settings = replace(self, **fresh | given)
        policy, starve = settings.policy, settings.starve
        if settings.is_safe and policy.starve is None:
            starve = starve or _AUTO
        elif starve != _AUTO:
            starve = None
        if starve == self.starve == _AUTO and policy == replace(self.policy, starve=None):
            policy = self.policy  # The command that began a training must also resume it.
        return replace(settings, base=str(policy), starve=starve)

    def fitted_to(self, workload: Workload) -> Self:
        """Set an automatic bound, in whole hours, by the base's discipline in arrival order."""
        if self.starve != _AUTO:
            return self
        discipline = self.policy.discipline
        longest = replayed(classic_driver(Policy(discipline)), workload).max_wait
        factor = _STRICT_BOUND_FACTOR if discipline == "strict" else _BOUND_FACTOR
        bound = HOUR * max(1, round(factor * longest / HOUR))
        return replace(self, base=str(replace(self.policy, starve=bound)))

    def costs(self, loss: float, longest: float, longest_base: float) -> CurveRow:
        """Return the columns of the learning curve on what an epoch costs in validation.

        `loss` is in points of utilization. The `overrun` is 0 within both limits, and otherwise
        adds the points too many to the share by which the longest wait is too long.
        """
        allowed = _LONGEST_ALLOWED * max(longest_base, self.policy.starve or HOUR)
        overrun = max(0.0, loss - self.utilization_loss) + max(0.0, longest / allowed - 1)
        return {
            "longest_wait": longest,
            "longest_wait_base": longest_base,
            "utilization_loss": loss,
            "overrun": overrun if self.is_safe else 0.0,
        }

    def annealed(self, epoch: int, final_rate: float) -> tuple[float, float]:
        """Return the learning rate and the entropy bonus of an epoch.

        The rate falls linearly to the share `final_rate`, and the bonus falls geometrically.
        """
        done = (epoch - 1) / self.epochs
        rate = self.learning_rate * (1 - (1 - final_rate) * done)
        return rate, self.entropy * _FINAL_ENTROPY**done

    def _jobs_needed(self) -> tuple[int, str]:
        needs = f"episodes of {self.episode_jobs} and a validation slice"
        return self.episode_jobs, f"{needs}. Give more jobs, or a smaller --episode-jobs."


class Validator:
    """Measures a driver by replaying the validation slice, `later`.

    It averages over several loads, because the figure of one replay depends on a few bad days.
    """

    def __init__(
        self,
        later: Workload,
        loads: Sequence[float],
        base: Policy,
        metric: str,
        threads: int | None,
    ) -> None:
        self.jobs = later.window(0, min(len(later), _MOST_VALIDATED))
        self._loaded = [self.jobs.with_load(load) for load in loads]
        self._figure, self._threads = FIGURE_OF_METRIC[metric], threads
        self._base = self._measure(classic_driver(base))

    def __call__(self, driver: Driver) -> CurveRow:
        """Return the driver's and the base's mean figure and longest wait."""
        return self.with_loss(driver)[0]

    def with_loss(self, driver: Driver) -> tuple[CurveRow, float]:
        """Also return the points of utilization that the driver loses against the base."""
        (*ours, used), (*base, base_used) = self._measure(driver), self._base
        return dict(zip(_COLUMNS, (*ours, *base), strict=True)), 100 * (base_used - used)

    def _measure(self, driver: Driver) -> tuple[float, float, float]:
        found = parallel_map(partial(replayed, driver), self._loaded, self._threads)
        figures = [getattr(each, self._figure) for each in found]
        used = np.mean([each.utilization for each in found])
        return float(np.mean(figures)), max(each.max_wait for each in found), float(used)


def empty_curve(rate: str, *more: str) -> pl.DataFrame:
    """Return a learning curve with no rows, which has the columns that `Validator` fills.

    `rate` names the agent's own column: a share of its decisions, with a name that ends in _rate.
    """
    floats = dict.fromkeys(("reward", rate, *_COLUMNS, *more), pl.Float64())
    return pl.Schema({"epoch": pl.Int64()} | floats).to_frame()


def replayed(driver: Driver, workload: Workload) -> Figures:
    return measure(Simulator(workload, driver).replay(), workload.procs)


@kernel
def score(state: State, metric: int) -> float:
    """Return the value of a `Metric` for a finished replay, in compiled code. Lower is better."""
    return score_of_first(state, metric, state.truth.cursor.count)


@inlined
def score_of_first(state: State, metric: int, count: int) -> float:
    """Return the value of a `Metric` for the first `count` jobs, which must have started."""
    truth, view = state
    total, worst = 0.0, 0.0
    for job in range(count):
        cost = float(view.jobs[job].start - view.jobs[job].submit)
        if metric != Metric.WAIT:
            cost = bounded_slowdown(cost, run_time(truth, job))
        total, worst = total + cost, max(worst, cost)
    return worst if metric == Metric.MAX_BSLD else total / count
