"""What a schedule costs the people who wait."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.compiled import inlined
from bide.durations import HOUR

FIGURE_OF_METRIC = {"bsld": "mean_bsld", "wait": "mean_wait", "max_bsld": "max_bsld"}
BSLD_FLOOR = 10


class Metric(IntEnum):
    BSLD = 0
    WAIT = 1
    MAX_BSLD = 2


class Schedule(NamedTuple):
    """The outcome of one replay, a job an entry, in arrival order."""

    submit: NDArray[np.int64]
    run: NDArray[np.int64]
    procs: NDArray[np.int64]
    wait: NDArray[np.int64]
    backfilled: NDArray[np.bool_]
    rejections: NDArray[np.int16]
    promised: NDArray[np.int64] | None
    predicted: NDArray[np.int64] | None

    def only(self, jobs: slice) -> "Schedule":
        columns: list[Any] = [None if values is None else values[jobs] for values in self]
        return Schedule(*columns)


class Figures(NamedTuple):
    mean_wait: float
    p99_wait: float
    max_wait: float
    mean_bsld: float
    max_bsld: float
    utilization: float
    mean_promised_wait: float
    mean_ahead_of_promise: float
    """Both are NaN where nothing is promised."""


@inlined
def bounded_slowdown(wait: Any, run: Any) -> Any:
    """max(1, (wait + run) / max(run, 10)), of one job or of arrays."""
    return np.maximum(1.0, (wait + run) / np.maximum(run, BSLD_FLOOR))


def is_delayed(wait: NDArray[np.int64], before: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The test of the fairness figure: does a job wait at least an hour longer than before?"""
    return wait >= before + HOUR


def utilization(schedule: Schedule, machine: int) -> float:
    """Σ run·width / (machine × (last end − first submit))."""
    span = (schedule.submit + schedule.wait + schedule.run).max() - schedule.submit[0]
    work = np.multiply(schedule.run, schedule.procs, dtype=np.float64).sum()
    return float(work / (machine * float(span)))


def measure(schedule: Schedule, machine: int) -> Figures:
    wait = schedule.wait
    bsld = bounded_slowdown(wait, schedule.run)
    promised = (
        math.nan if schedule.promised is None else (schedule.promised - schedule.submit).mean()
    )
    return Figures(
        mean_wait=float(wait.mean()),
        p99_wait=float(np.quantile(wait, 0.99)),
        max_wait=float(wait.max()),
        mean_bsld=float(bsld.mean()),
        max_bsld=float(bsld.max()),
        utilization=utilization(schedule, machine),
        mean_promised_wait=float(promised),
        mean_ahead_of_promise=float(promised - wait.mean()),
    )
