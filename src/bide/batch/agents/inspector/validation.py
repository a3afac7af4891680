"""Judges an inspector against its base during training, with what its gain costs."""

import numpy as np

from bide.batch.agents.inspector.rollout import EpisodeRunner, Played
from bide.batch.agents.inspector.rules import NO_RULE, Rule
from bide.batch.agents.inspector.settings import AUTHORS, InspectorSettings
from bide.batch.agents.training import CurveRow
from bide.batch.workload.jobs import Workload
from bide.learn.dense import Floats

_WINDOWS = 128  # over all the loads
SAFE_LOADS = (1.0, 1.1, 0.9, 1.2)  # Later jobs seldom come at just the load of the training jobs.


def at_each_load(
    jobs: Workload, settings: InspectorSettings, length: int, threads: int | None
) -> list[EpisodeRunner]:
    """Return a runner for each load that the variant trains and validates at."""
    loaded = map(jobs.with_load, SAFE_LOADS) if settings.is_safe else [jobs]
    return [EpisodeRunner(each, settings, min(length, len(jobs)), threads) for each in loaded]


def points_lost(base: Played, ours: Played) -> float:
    """Return the mean utilization that `ours` loses on the same episodes, in percentage points."""
    return 100 * float((base.utilization - ours.utilization).mean())


class Windows:
    """Windows that are spread evenly over some jobs, and are twice as long as an episode."""

    def __init__(self, jobs: Workload, settings: InspectorSettings, threads: int | None) -> None:
        self._settings = settings
        self._runners = at_each_load(jobs, settings, 2 * settings.episode_jobs, threads)
        firsts = np.linspace(0, self._runners[0].count - 1, _WINDOWS).astype(np.int64)
        loads = len(self._runners)
        self._firsts = [np.unique(firsts[place::loads]) for place in range(loads)]
        self._unused = np.zeros(settings.weight_count({}), np.float32)
        self._base = self._play(self._unused, NO_RULE, inspected=False)

    def judge(self, actor: Floats | Rule) -> CurveRow:
        """Return the validation columns of the learning curve, for weights or for a rule."""
        answers = (self._unused, actor) if isinstance(actor, Rule) else (actor, NO_RULE)
        ours, base = self._play(*answers), self._base
        waits = ours.longest_waits.max(), base.longest_waits.max()
        figures = {"validation": ours.scores.mean(), "validation_base": base.scores.mean()}
        return figures | self._settings.costs(points_lost(base, ours), *waits)

    def sample_loss(self, actor: Floats, count: int, rng: np.random.Generator) -> float:
        """Return the points of utilization that the actor loses in a few random windows."""
        runner = self._runners[rng.integers(len(self._runners))]
        firsts = rng.integers(runner.count, size=count)
        return points_lost(runner.play(actor, firsts, inspected=False), runner.play(actor, firsts))

    def _play(self, actor: Floats, rule: Rule, inspected: bool = True) -> Played:
        settings = self._settings
        rng = np.random.default_rng(settings.seed) if settings.variant == AUTHORS else None
        played = (
            runner.play(actor, firsts, rng, inspected=inspected, rule=rule)
            for runner, firsts in zip(self._runners, self._firsts, strict=True)
        )
        return Played(*map(np.concatenate, zip(*played, strict=True)))
