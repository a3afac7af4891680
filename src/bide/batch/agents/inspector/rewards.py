"""An episode's reward: the inspector's figure against its base's, on the same jobs."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bide.batch.agents.inspector.features import Metric
from bide.batch.engine.loop import State
from bide.batch.engine.truth import run_time
from bide.batch.metrics import bounded_slowdown
from bide.compiled import kernel

Scores = NDArray[np.float64]


def percentage(base: Scores, inspected: Scores) -> Scores:
    """(base − inspected) / the larger of the two, as the authors' code has it."""
    return (base - inspected) / np.maximum(np.maximum(base, inspected), 1e-12)


def difference(base: Scores, inspected: Scores) -> Scores:
    """base − inspected."""
    return base - inspected


def winloss(base: Scores, inspected: Scores) -> Scores:
    """1 if the inspector did better than its base, else 0."""
    return np.asarray(inspected < base, np.float64)


REWARDS: dict[str, Callable[[Scores, Scores], Scores]] = {
    reward.__name__: reward for reward in (percentage, difference, winloss)
}


@kernel
def score(state: State, metric: int) -> float:
    """The figure of a finished replay in this metric. Lower is better."""
    truth, view = state
    total, worst = 0.0, 0.0
    for job in range(truth.cursor.count):
        cost = float(view.jobs[job].start - view.jobs[job].submit)
        if metric != Metric.WAIT:
            cost = bounded_slowdown(cost, run_time(truth, job))
        total, worst = total + cost, max(worst, cost)
    return worst if metric == Metric.MAX_BSLD else total / int(truth.cursor.count)
