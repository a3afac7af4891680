"""SchedInspector (Zhang, Dai and Xie): a network accepts or rejects the base policy's choice.

The base policy orders the queue. Before the first job starts or gets a reservation, the inspector
may reject it, which delays all starts until the next event or for ten minutes at most.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.agents.insight import (
    DecisionSample,
    Insight,
    Values,
    distributions,
    medians,
    share_up_to,
)
from bide.batch.agents.inspector.features import in_natural_units, observe
from bide.batch.agents.inspector.rollout import inspector_driver
from bide.batch.agents.inspector.settings import AUTHORS, InspectorSettings
from bide.batch.agents.interface import Agent, Checkpoint, Replay, Steering
from bide.batch.engine.loop import Action, State
from bide.batch.engine.simulation import Driver
from bide.batch.workload.jobs import Workload
from bide.common.units import counted
from bide.learn.dense import Floats, dense, forward_rows


@dataclass(frozen=True, eq=False, kw_only=True)
class InspectorInsight(Insight):
    """How the decisions that an inspector rejects differ from those that it accepts."""

    decisions: int
    rejection_rate: float

    def as_json(self) -> dict[str, Any]:
        return {
            "decisions": self.decisions,
            "rejection_rate": self.rejection_rate,
            "features": self.features.drop("rejection_rate").to_dicts(),
        }


class Inspector(Agent[InspectorSettings]):
    settings_type = InspectorSettings
    steering = Steering(
        "a rejection delays only the first job, where in a replay it stops all starts", delays=True
    )
    noun, verb = "an inspector", "inspects"

    @staticmethod
    def train(
        workload: Workload,
        settings: InspectorSettings,
        past: Checkpoint | None,
        threads: int | None,
    ) -> Iterator[Checkpoint]:
        from bide.batch.agents.inspector.training import train_inspector

        return train_inspector(workload, settings, past, threads)

    def driver(self) -> Driver:
        return inspector_driver(self.label, self.settings, self.checkpoint.weights)

    def missing_inputs(self, workload: Workload) -> Iterator[str]:
        if self.settings.variant == AUTHORS:
            yield (
                f"{self.label} runs as in its authors' code, which knows when the last job has "
                "arrived. No real scheduler can."
            )

    def rejects(self, workload: Workload, state: State, job: int, times: int) -> bool:
        settings, view = self.settings, state.visible
        if settings.is_safe and job < view.memo["next_to_starve"]:
            return False
        view.jobs["rejections"][job] = times
        features = np.zeros((1, len(settings.feature_names)), np.float32)
        observe(view, settings.feature_code, settings.metric_code, features[0])
        logits = np.zeros((1, len(Action)), np.float32)
        forward_rows(dense(self.checkpoint.weights, settings.layers(len(Action))), features, logits)
        return bool(logits.argmax() == Action.REJECT)

    def explain(self, replay: Replay, workload: Workload, seed: int) -> InspectorInsight:
        sample = DecisionSample[_Decisions](np.random.default_rng(seed))
        count = rejections = 0

        def record(features: Floats, actions: NDArray[np.int8]) -> None:
            nonlocal count, rejections
            rejected = actions == Action.REJECT
            count += len(actions)
            rejections += int(rejected.sum())
            sample.add(_Decisions(features, rejected))

        replay(inspector_driver(self.label, self.settings, self.checkpoint.weights, record))
        features, rejected = sample.whole()
        rows, curves = [], []
        for name, scaled in zip(self.settings.feature_names, features.T, strict=True):
            values = in_natural_units(name, scaled)
            groups = {"all": values, "accepted": values[~rejected], "rejected": values[rejected]}
            gap = _separation(groups["accepted"], groups["rejected"])
            rows.append({"feature": name, **medians(groups), "separation": gap})
            curves.append(distributions(name, groups))
        table = pl.DataFrame(rows).cast({key: pl.Float64 for key in rows[0] if key != "feature"})
        table = table.sort("separation", descending=True, maintain_order=True)
        rate = rejections / count
        return InspectorInsight(
            summary=f"rejected {rate:.1%} of {counted(count, 'decision')}",
            features=table.with_columns(rejection_rate=rate),
            distributions=pl.concat(curves),
            decisions=count,
            rejection_rate=rate,
        )


def _separation(accepted: Values, rejected: Values) -> float | None:
    """Return the Kolmogorov-Smirnov distance: the largest gap between the two distributions."""
    if not len(accepted) or not len(rejected):
        return None
    at = np.unique(np.concatenate([accepted, rejected]))
    return float(np.abs(share_up_to(accepted, at) - share_up_to(rejected, at)).max())


class _Decisions(NamedTuple):
    features: Floats
    rejected: NDArray[np.bool_]

    @property
    def decisions(self) -> int:
        return len(self.rejected)

    def only(self, chosen: NDArray[np.bool_]) -> "_Decisions":
        return _Decisions(self.features[chosen], self.rejected[chosen])
