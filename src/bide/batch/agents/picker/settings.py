"""The training settings of DRAS and IRLS, and the ids that a model has embeddings for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.agents.interface import Ids
from bide.batch.agents.picker.features import feature_names
from bide.batch.agents.picker.rewards import Objective
from bide.batch.agents.training import PolicyGradientSettings
from bide.batch.policy.spec import Policy
from bide.batch.workload.columns import FIRST_NAME
from bide.batch.workload.jobs import Workload, ids_of
from bide.common.errors import InputError, quote, require_name
from bide.common.units import period
from bide.learn.scorer import Layout, Slots

KINDS = ("user", "application", "queue")
_FEWEST_JOBS = 8  # an id with fewer jobs gets no slot, since its embedding would only overfit
_MOST_NEW = {"user": 2000, "application": 2000, "queue": 12}
"""The most ids of each kind that one training adds. Those with the most jobs are taken."""
HIDDEN_LAYERS = (32, 16)
_THIRDS = (1 / 3, 1 / 3, 1 / 3)  # the default weights of the paper's reward
_BASE_OPTIONS = ("starve", "predict", "user_jobs", "user_procs", "commit")

Numbers = NDArray[np.int64]


class KnownIds(NamedTuple):
    """The users, applications and queues that a model knows.

    An id's slot is its position in its list, counted from 1. A user's or an application's slot
    selects an embedding, and a queue's slot is its priority.
    """

    user: Numbers
    application: Numbers
    queue: Numbers
    site: Numbers  # the training log's machine size and date of time 0; each is 0 if not stated

    def is_from_elsewhere(self, workload: Workload) -> bool:
        """Return whether the log is from another site, where user number 5 is someone else."""
        theirs = _site_of(workload)
        return bool(((self.site != theirs) & (self.site != 0) & (theirs != 0)).any())

    def with_ids_of(self, workload: Workload) -> "KnownIds":
        """Append the workload's new users and applications, so that no existing slot changes."""
        lists = self._valid_in(workload)
        for kind in KINDS[:2]:
            lists[kind] = np.concatenate([lists[kind], _busiest(workload, kind, lists[kind])])
        stated = _site_of(workload)
        return KnownIds(**lists, site=stated if stated.any() else self.site)

    def tags(self, workload: Workload) -> Slots:
        """Return one row per job, with its slot for each of the `KINDS`, or 0 if unknown."""
        tags = np.zeros((len(workload), len(KINDS)), np.int32)
        for place, (kind, known) in enumerate(self._valid_in(workload).items()):
            slots = pl.Series(np.arange(1, len(known) + 1))
            found = pl.Series(ids_of(workload, kind)).replace_strict(
                pl.Series(known), slots, default=0
            )
            tags[:, place] = found.to_numpy()
        return tags

    def gaps(self, workload: Workload) -> Iterator[str]:
        """Describe the ids that the workload lacks, or that the model mostly does not know."""
        lacking = [kind for kind in KINDS[:2] if (ids_of(workload, kind) < 0).all()]
        if lacking:
            yield f"{workload.name} has no {'s or '.join(lacking)}s, so it does without"
        unknown = (self.tags(workload)[:, 0] == 0).mean()
        if "user" not in lacking and unknown > 0.5:
            why = ", since the log is of another site" * self.is_from_elsewhere(workload)
            yield f"{unknown:.0%} of these jobs are of users that it does not know{why}"

    def _valid_in(self, workload: Workload) -> dict[str, Numbers]:
        """Return the lists of ids as they apply to this workload.

        At another site, numeric ids are replaced by values that match no job. Names stay valid.
        """
        lists = {kind: getattr(self, kind) for kind in KINDS}
        if not self.is_from_elsewhere(workload):
            return lists
        return {
            kind: np.where(ids >= FIRST_NAME, ids, np.iinfo(np.int64).min + np.arange(len(ids)))
            for kind, ids in lists.items()
        }


def known_in(workload: Workload, with_ids: bool) -> KnownIds:
    """Collect the ids of a training workload: its queues, and if `with_ids` the other kinds too.

    Numbered queues rank by number. Named queues have no order, so the one whose jobs waited least
    in the log ranks highest.
    """
    nobody = np.zeros(0, np.int64)
    queues = _busiest(workload, "queue", nobody)
    if (queues >= FIRST_NAME).any():
        ids, waits = ids_of(workload, "queue"), workload.jobs["recorded_wait"].fill_null(0)
        means = [waits.to_numpy()[ids == queue].mean() for queue in queues]
        queues = queues[np.argsort(-np.array(means), kind="stable")]
    known = KnownIds(nobody, nobody, queues, _site_of(workload))
    return known.with_ids_of(workload) if with_ids else known


def _busiest(workload: Workload, kind: str, but: Numbers) -> Numbers:
    """Return the users, applications or queues (`kind`) with most jobs, except those in `but`."""
    ids, jobs = np.unique(ids_of(workload, kind), return_counts=True)
    new = (ids >= 0) & (jobs >= _FEWEST_JOBS) & ~np.isin(ids, but)
    return np.sort(ids[new][np.argsort(-jobs[new], kind="stable")[: _MOST_NEW[kind]]])


def _site_of(workload: Workload) -> Numbers:
    return np.array([workload.stated_procs or 0, workload.origin or 0], np.int64)


@dataclass(frozen=True, kw_only=True)
class PickerSettings(PolicyGradientSettings):
    """The settings of DRAS, which IRLS-0 and IRLS inherit."""

    sees_ids: ClassVar[bool] = False
    calibrates: ClassVar[bool] = False

    reward: str = "metric"
    epochs: int = 40
    episodes: int = 512
    episode_jobs: int = 256
    learning_rate: float = 0.015
    entropy: float = 0.02
    weights: str | Sequence[float] | None = None
    """dras, irls: W1,W2,W3 of the paper's reward, for waits, widths and use. Thirds by default."""
    horizon: str = "1d"
    """dras, irls: a reward this far ahead counts 1/e as much."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_name("reward", self.reward, ("metric", "paper"))
        if self.weights is not None:
            object.__setattr__(self, "weights", _three_weights(self.weights))
            if self.reward != "paper":
                raise InputError("weights are those of the paper's reward. Add --reward paper.")
        period("horizon", self.horizon)

    def changed(self, given: dict[str, Any]) -> Self:
        unweighted: dict[str, Any] = {"weights": None} if given.get("reward") == "metric" else {}
        return super().changed(unweighted | given)

    @property
    def policy(self) -> Policy:
        policy = super().policy
        allowed = {name: getattr(policy, name) for name in _BASE_OPTIONS}
        if policy != Policy("easy", **allowed):
            raise InputError(
                f"base '{policy}': this agent picks among the oldest jobs, and backfills as easy "
                f"does. Use easy, with no order, and any of {', '.join(_BASE_OPTIONS[:-1])}."
            )
        # When a user's limit releases an older job, the reservation must stay with the picked one.
        return replace(policy, commit=bool(policy.commit or policy.user_jobs or policy.user_procs))

    @property
    def objective(self) -> Objective:
        return Objective[(self.metric if self.reward == "metric" else self.reward).upper()]

    @property
    def paper_weights(self) -> tuple[float, ...]:
        return _three_weights(self.weights or _THIRDS)

    @property
    def horizon_seconds(self) -> int:
        return period("horizon", self.horizon)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return feature_names(self.calibrates)

    def weight_count(self, ids: Ids) -> int:
        return self.layout(KnownIds(**ids)).size

    def layout(self, known: KnownIds) -> Layout:
        tables = (len(known.user) + 1, len(known.application) + 1) if self.sees_ids else ()
        return Layout(len(self.feature_names), HIDDEN_LAYERS, tables)


class UncalibratedSettings(PickerSettings):
    """The settings of IRLS-0, which also sees user and application ids."""

    sees_ids = True


class IrlsSettings(UncalibratedSettings):
    """The settings of IRLS, which also sees calibrated time limits."""

    calibrates = True


def _three_weights(given: str | Sequence[float]) -> tuple[float, ...]:
    try:
        weights = tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except (TypeError, ValueError):
        weights = ()
    if len(weights) != 3 or not all(0 <= each <= 100 for each in weights) or not any(weights):
        raise InputError(f"weights {quote(given)}: give three numbers to 100, like 0.5,0.25,0.25.")
    return weights
