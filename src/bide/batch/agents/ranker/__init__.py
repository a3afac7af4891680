"""The ranker: a network predicts each job's run time, and short formulas schedule by it.

From the predicted distribution the formulas give the job's place in the queue, the run time that
backfilling plans with, and how many processors the job must leave free for later short jobs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.agents.insight import Insight, distributions
from bide.batch.agents.interface import Agent, Checkpoint, Replay, Steering
from bide.batch.agents.ranker.features import FEATURES
from bide.batch.agents.ranker.forecast import bins_of, possible_bins
from bide.batch.agents.ranker.rollout import new_feature_log, ranker_driver
from bide.batch.agents.ranker.rules import knob_values
from bide.batch.agents.ranker.settings import RankerSettings
from bide.batch.agents.ranker.weights import network_of, steps_of
from bide.batch.engine.simulation import Driver
from bide.batch.workload.jobs import Workload, column
from bide.learn.dense import Floats, forward_rows

_MOST_SHUFFLED = 20_000  # jobs, which is enough to measure an importance to within 1%


@dataclass(frozen=True, eq=False, kw_only=True)
class RankerInsight(Insight):
    """How good a ranker's predictions are, what they rest on, and which jobs it holds back."""

    held_rate: float  # the share of the jobs that had to leave some processors free
    right_bin: float  # the share of the jobs whose run time fell in the likeliest predicted bin
    knobs: dict[str, float]  # the tuned coefficients of the formulas

    def as_json(self) -> dict[str, Any]:
        figures = {"held_rate": self.held_rate, "right_bin": self.right_bin, "knobs": self.knobs}
        return figures | super().as_json()


class Ranker(Agent[RankerSettings]):
    settings_type = RankerSettings
    steering = Steering("Slurm gets its order, but backfills by time limits and holds no room back")
    noun, verb = "a ranker", "ranks the jobs of"
    can_promise = adjustable_starve = True

    @staticmethod
    def train(
        workload: Workload, settings: RankerSettings, past: Checkpoint | None, threads: int | None
    ) -> Iterator[Checkpoint]:
        from bide.batch.agents.ranker.training import train_ranker

        return train_ranker(workload, settings, past, threads)

    def driver(self) -> Driver:
        return ranker_driver(self.label, self.settings, self.checkpoint.weights)

    @classmethod
    def advice_settings(cls, starve: str, promises: bool, epochs: int) -> dict[str, Any]:
        return {"base": "dc" if promises else "easy", "starve": starve, "epochs": epochs}

    def revalidated(
        self, workload: Workload, trained_starve: int, epoch: int, threads: int | None
    ) -> Checkpoint:
        from bide.batch.agents.ranker.training import revalidate

        if self.settings.bound == trained_starve:
            return self.checkpoint
        return revalidate(workload, self.settings, self.checkpoint, epoch, threads)

    def explain(self, replay: Replay, workload: Workload, seed: int) -> RankerInsight:
        rng, log = np.random.default_rng(seed), new_feature_log(len(workload))
        replay(ranker_driver(self.label, self.settings, self.checkpoint.weights, log))
        jobs = rng.permutation(np.flatnonzero(log.first.any(axis=1)))[:_MOST_SHUFFLED]
        run, request, procs = (column(workload, name)[jobs] for name in ("run", "request", "procs"))
        network, steps = network_of(self.checkpoint.weights), steps_of(self.checkpoint.weights)
        names = FEATURES[: network.sizes[0]]

        def likeliest_bins(features: Floats) -> NDArray[np.int64]:
            logits = np.zeros((len(features), len(network.outputs)), np.float32)
            forward_rows(network, features, logits)
            return np.asarray(np.where(possible_bins(request), logits, -np.inf).argmax(axis=1))

        seen = np.ascontiguousarray(log.first[jobs, : len(names)])
        held = log.held[jobs] & (not self.settings.policy.promises)
        predicted = likeliest_bins(seen)

        def importance(place: int) -> float:
            """Return the share of the predictions that change when one feature is shuffled."""
            shuffled = seen.copy()
            shuffled[:, place] = rng.permutation(seen[:, place])
            return float((likeliest_bins(shuffled) != predicted).mean())

        importances = map(importance, range(len(names)))
        table = pl.DataFrame({"feature": names, "importance": importances})
        shown = {"request": request.astype(np.float64), "width": procs / workload.procs}
        return RankerInsight(
            summary=f"kept room from {held.mean():.1%} of the jobs",
            features=table.sort("importance", descending=True, maintain_order=True),
            distributions=pl.concat(
                distributions(name, {"held": values[held], "free": values[~held]})
                for name, values in shown.items()
            ),
            held_rate=float(held.mean()),
            right_bin=float((predicted == bins_of(run, request)).mean()),
            knobs=knob_values(steps),
        )
