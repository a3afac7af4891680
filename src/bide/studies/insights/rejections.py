"""How the decisions that an inspector rejects differ from those that it accepts."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.agents.inspector.features import in_natural_units
from bide.batch.agents.model import Model
from bide.batch.engine.loop import Action
from bide.learn.dense import Floats
from bide.progress import Progress
from bide.report.learned import feature_contrasts
from bide.studies.contestants import driver_of
from bide.studies.insights.insight import (
    MOST_KEPT,
    Insight,
    Values,
    distributions,
    medians,
    share_up_to,
)
from bide.studies.trial import Trial


def of_inspector(trial: Trial, model: Model, progress: Progress) -> Insight:
    sample = _Sample(trial.seed)
    outcome = trial.run(driver_of(model, sample.add), progress)
    features, rejected = sample.decisions()
    rows, curves = [], []
    for name, scaled in zip(model.settings.feature_names, features.T, strict=True):
        values = in_natural_units(name, scaled)
        groups = {"all": values, "accepted": values[~rejected], "rejected": values[rejected]}
        gap = _separation(groups["accepted"], groups["rejected"])
        rows.append({"feature": name, **medians(groups), "separation": gap})
        curves.append(distributions(name, groups))
    table = pl.DataFrame(rows).cast({key: pl.Float64 for key in rows[0] if key != "feature"})
    table = table.sort("separation", descending=True, maintain_order=True)
    rate = sample.rejections / sample.count
    return Insight(
        f"rejected {rate:.1%} of {sample.count:,} decisions",
        {"decisions": sample.count, "rejection_rate": rate, "features": table.to_dicts()},
        table.with_columns(rejection_rate=rate),
        [feature_contrasts(table)],
        pl.concat(curves),
        outcome,
    )


def _separation(accepted: Values, rejected: Values) -> float | None:
    """The largest gap between the two distributions, from 0 to 1."""
    if not len(accepted) or not len(rejected):
        return None
    at = np.unique(np.concatenate([accepted, rejected]))
    return float(np.abs(share_up_to(accepted, at) - share_up_to(rejected, at)).max())


class _Sample:
    """Counts every decision, and keeps a random share that halves whenever it grows too large."""

    def __init__(self, seed: int) -> None:
        self.count = self.rejections = self._kept = 0
        self._share = 1.0
        self._rng = np.random.default_rng(seed)
        self._pieces: list[tuple[Floats, NDArray[np.bool_]]] = []

    def add(self, features: Floats, actions: NDArray[np.int8]) -> None:
        rejected = actions == Action.REJECT
        self.count += len(actions)
        self.rejections += int(rejected.sum())
        self._keep(features, rejected, self._share)
        if self._kept > MOST_KEPT:
            so_far = self.decisions()
            self._pieces, self._kept, self._share = [], 0, self._share / 2
            self._keep(*so_far, 0.5)

    def decisions(self) -> tuple[Floats, NDArray[np.bool_]]:
        features, rejected = map(np.concatenate, zip(*self._pieces, strict=True))
        return features, rejected

    def _keep(self, features: Floats, rejected: NDArray[np.bool_], share: float) -> None:
        chosen = self._rng.random(len(rejected)) < share
        self._pieces.append((features[chosen], rejected[chosen]))
        self._kept += int(chosen.sum())
