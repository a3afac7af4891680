"""The interface that every batch agent implements, so that no caller asks which kind it has.

An agent is a subclass of `Agent` with a subclass of `Settings`. One line in
`bide.batch.agents.model.AGENT_TYPES` then makes it available to every command.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.agents.insight import Insight
from bide.batch.engine.loop import State
from bide.batch.engine.simulation import Driver
from bide.batch.metrics import FIGURE_OF_METRIC
from bide.batch.policy.spec import Policy, parse_policy
from bide.batch.workload.jobs import Workload
from bide.common.errors import InputError, require_name, require_number, require_seed, require_whole
from bide.common.units import counted
from bide.learn.dense import Floats

Ids = Mapping[str, NDArray[np.int64]]
_NO_IDS: Ids = {}
_NO_WEIGHTS = np.zeros(0, np.float32)
Replay = Callable[[Driver], None]  # replays the jobs of a study under the given driver


@dataclass(frozen=True, kw_only=True)
class Settings(ABC):
    """The settings that every agent has.

    Each field is a keyword of `bide.train` and a flag of `bide train`, and its docstring is the
    flag's help. The fields are stored in the model file, so they must be JSON values.
    """

    base: str = "easy"
    """The policy that the agent works over."""
    metric: str = "bsld"
    """What to cut: bsld, wait or max_bsld."""
    epochs: int = 30
    """Rounds of playing episodes and learning from them."""
    validation: float = 0.2
    """The last fraction of the jobs, kept from the episodes to choose the best epoch."""
    seed: int = 0
    """Seed of the weights and the episodes."""

    def __post_init__(self) -> None:
        require_name("metric", self.metric, FIGURE_OF_METRIC)
        require_whole("epochs", self.epochs, 1, 1_000_000)
        require_number("validation", self.validation, 0.01, 0.9)
        require_seed(self.seed)

    @property
    @abstractmethod
    def feature_names(self) -> tuple[str, ...]:
        """The names of the agent's inputs, which are stored in the model file."""

    @abstractmethod
    def weight_count(self, ids: Ids) -> int:
        """Return how many weights a model must have. `load` refuses a file with another number."""

    def accepts(self, count: int, ids: Ids) -> bool:
        """Return whether a model may have `count` weights. Override this to allow several sizes."""
        return count == self.weight_count(ids)

    @property
    def policy(self) -> Policy:
        """The base policy. Override this to raise an InputError for a base that does not suit."""
        return parse_policy(self.base)

    @property
    def base_label(self) -> str:
        """The text between the parentheses of a model's label, as in `inspector(easy:sjf)`."""
        return self.base

    def changed(self, given: dict[str, Any]) -> Self:
        """Return a copy with the `given` values, and with the base in its canonical spelling."""
        settings = replace(self, **given)
        return replace(settings, base=str(settings.policy))

    @classmethod
    def from_file(cls, stored: dict[str, Any]) -> Self:
        """Return a model file's settings. Override this if a default differs for older files."""
        return cls(**stored)

    def to_file(self) -> dict[str, Any]:
        """Return the values that a model file stores, and that identify a training in a sweep."""
        return asdict(self)

    def fitted_to(self, workload: Workload) -> Self:
        """Return a copy in which the values that depend on the training jobs are filled in."""
        return self

    def split(self, workload: Workload) -> tuple[Workload, Workload]:
        """Split the jobs into those to learn from and the validation slice that follows them."""
        later = int(len(workload) * self.validation)
        earlier = len(workload) - later
        fewest, needs = self._jobs_needed()
        if earlier < fewest or later < 2:
            are = "is" if len(workload) == 1 else "are"
            jobs = counted(len(workload), "job")
            raise InputError(f"{workload.name}: {jobs} {are} too few for {needs}")
        return workload.window(0, earlier), workload.window(earlier, later)

    def _jobs_needed(self) -> tuple[int, str]:
        """Return the fewest jobs to learn from, and the end of the message for too few."""
        return 2, "training and a validation slice."


class Checkpoint(NamedTuple):
    """The state of training after an epoch."""

    weights: Floats  # the weights of the best epoch so far
    learner: dict[str, NDArray[Any]]  # the next epoch's start; `actor` holds the latest weights
    curve: pl.DataFrame  # the learning curve, with one row per epoch
    ids: Ids = _NO_IDS  # by kind, the users, applications and queues with weights of their own
    site: Floats = _NO_WEIGHTS  # the weights of a policy for Slurm sites, which `bide.slurm` reads

    @property
    def epochs(self) -> int:
        """The number of epochs done. With `start_from`, the starting model is epoch 0."""
        return int(self.curve["epoch"][-1]) if len(self.curve) else 0

    def after(self, row: dict[str, Any], learner: dict[str, NDArray[Any]]) -> "Checkpoint":
        """Return the checkpoint after one more epoch, whose row of the learning curve is `row`.

        The new actor becomes `weights` if its epoch is now the `kept_epoch`.
        """
        if not np.isfinite(learner["actor"]).all():
            raise InputError(f"training diverged in epoch {row['epoch']}. Lower --learning-rate.")
        curve = pl.concat([self.curve, pl.DataFrame([row], self.curve.schema)], rechunk=True)
        best = "validation" in row and kept_epoch(curve)["epoch"] == row["epoch"]
        weights = learner["actor"] if best else self.weights
        return self._replace(weights=weights, learner=learner, curve=curve)


def kept_epoch(curve: pl.DataFrame) -> dict[str, Any]:
    """Return the row of the best validated epoch, or of the latest among equals.

    If the curve has an `overrun`, a lower one counts for more than any figure. If it has an
    `overall` figure, that chooses among the epochs that are no worse than the base in validation.
    """
    first = [pl.col("overrun")] if "overrun" in curve else []
    if "overall" in curve:
        first += [pl.col("validation") > pl.col("validation_base"), pl.col("overall")]
    ranked = curve.drop_nulls("validation").sort(*first, "validation", -pl.col("epoch"))
    return ranked.row(0, named=True)


class Steering(NamedTuple):
    """How an agent steers a live queue, where bide can only reorder and delay jobs."""

    lost: str  # a warning about what the agent does in a replay and cannot do there
    delays: bool = False  # whether it may delay the first job in the queue; see `Agent.rejects`


SettingsType = TypeVar("SettingsType", bound=Settings)


@dataclass(frozen=True, eq=False)
class Agent(ABC, Generic[SettingsType]):
    """A kind of learned scheduler. An instance is one trained model of that kind.

    A subclass must set `settings_type` and implement `train` and `driver`. The rest is optional.
    """

    settings_type: ClassVar[type[Settings]]
    steering: ClassVar[Steering | None] = None  # None if `bide slurm steer` must refuse the agent
    can_promise: ClassVar[bool] = False  # whether its base may promise start times
    adjustable_starve: ClassVar[bool] = False  # whether `starve` can change without retraining

    name: str  # the agent's name, as `--agent` takes it
    label: str  # the model's name in tables and messages
    settings: SettingsType
    checkpoint: Checkpoint

    @staticmethod
    @abstractmethod
    def train(
        workload: Workload, settings: SettingsType, past: Checkpoint | None, threads: int | None
    ) -> Iterator[Checkpoint]:
        """Train on the workload, and yield a checkpoint after each epoch.

        With `--resume`, `past` is the checkpoint to continue from. With `--start-from`, it holds
        the weights to start with and an empty curve. `bide.batch.agents.training` has the loop
        over epochs and the validation. Import JAX only inside this method.
        """

    @abstractmethod
    def driver(self) -> Driver:
        """Return the driver that answers the engine's questions in a replay."""

    def explain(self, replay: Replay, workload: Workload, seed: int) -> Insight:
        """Call `replay` once with a driver that records its decisions, and summarize them."""
        raise InputError(f"{self.label} is a model of {self.name}, which has nothing to explain.")

    def missing_inputs(self, workload: Workload) -> Iterator[str]:
        """Yield a warning for each input that the model relies on and this workload lacks."""
        yield from ()

    # How the commands describe the model.

    @property
    def noun(self) -> str:
        """The words for the agent in "Trained ... over easy"."""
        return self.name

    @property
    def verb(self) -> str:
        """The words that join the model's label to its base, as in "m.bide is irls over easy"."""
        return f"is {self.name} over"

    # What `bide slurm steer` calls. `state` is the engine's state of the live cluster.

    def order_queue(self, workload: Workload, state: State, jobs: list[int]) -> list[int]:
        """Return the waiting jobs in the agent's order. They are given in the engine's order."""
        return jobs

    def rejects(self, workload: Workload, state: State, job: int, times: int) -> bool:
        """Return whether to delay `job`, the first in the queue, after `times` earlier delays."""
        return False

    # What `bide advise` calls.

    @classmethod
    def advice_settings(cls, starve: str, promises: bool, epochs: int) -> dict[str, Any]:
        """Return the settings that `bide advise` trains the agent with.

        `starve` is the bound on waits, and `promises` asks for a base that promises start times.
        `epochs` is what `--effort` allows, which an agent with longer training may ignore.
        """
        return {"base": f"{cls.settings_type.base},starve={starve}"}

    def revalidated(
        self, workload: Workload, trained_starve: int, epoch: int, threads: int | None
    ) -> Checkpoint:
        """Return the checkpoint with the validation figures of `epoch` measured again.

        That is needed only if the bound has changed since training from `trained_starve` seconds.
        """
        return self.checkpoint
