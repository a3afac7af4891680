"""The inspector's inputs, which describe the head job (the first in the queue) and the machine.

Widths are fractions of the machine, and times and counts are on fixed log scales, so a model
runs on any log. Saved models depend on every formula here. This module must not import true run
times or the workload.
"""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from bide.batch.engine.rules.backfill import fits_gap, gap_before
from bide.batch.engine.rules.pool import fits_now
from bide.batch.engine.rules.queue_pass import head
from bide.batch.engine.rules.sorted_queue import at, size
from bide.batch.engine.rules.view import View
from bide.batch.metrics import BSLD_FLOOR, Metric
from bide.batch.policy.spec import MAX_REJECTIONS, REJECTION_SECONDS
from bide.runtime.compiled import inlined, kernel


class FeatureSet(IntEnum):
    FULL = 0
    COMPACT = 1
    RAW = 2
    LINEAR = 3


RAW_JOBS = 16  # how many jobs behind the head the raw feature set describes
_JOB_FEATURES = ("wait", "request", "width")
_COMPACT = (*_JOB_FEATURES, "free", "rejections", "fits")
FEATURE_NAMES = {
    FeatureSet.FULL: (*_COMPACT, "queue_delay", "backfillable"),
    FeatureSet.COMPACT: _COMPACT,
    FeatureSet.LINEAR: ("wait_share", "request_share", *_COMPACT[2:], "queue_delay_share"),
    FeatureSet.RAW: (
        *_JOB_FEATURES,
        "free",
        *(f"queue_{place}_{name}" for place in range(1, RAW_JOBS + 1) for name in _JOB_FEATURES),
    ),
}

_LOG_UNIT = 5.0  # keeps the features near 1: a day becomes 2.3
# The linear set has the scales of the authors' code, and cuts its features off at 1. That code
# divides a request by the log's longest run time, which would tie a model to one log.
_LONGEST_WAIT, _LONGEST_REQUEST, _LARGEST_DELAY = 12 * 3600, 48 * 3600, 128 * 60


@inlined
def log_scale(value: float) -> float:
    """Return ln(1 + value) / 5."""
    return math.log(1.0 + value) / _LOG_UNIT


@inlined
def scaled_request(seconds: float, feature_set: int) -> float:
    if feature_set == FeatureSet.LINEAR:
        return min(1.0, seconds / _LONGEST_REQUEST)
    return log_scale(seconds)


def in_natural_units(name: str, values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Undo a feature's scaling, to give seconds, a count or a fraction of the machine."""
    exact = values.astype(np.float64)
    if name.endswith(("wait", "request", "backfillable")):
        return np.rint(np.expm1(exact * _LOG_UNIT))
    if name == "queue_delay":
        return np.expm1(exact * _LOG_UNIT)
    return np.rint(exact * MAX_REJECTIONS) if name == "rejections" else exact


@inlined
def queue_delay(view: View, job: int, metric: int) -> float:
    """Estimate what rejecting `job` for 600 s costs the other waiting jobs, in the given metric.

    For bsld that is Σ 600 / max(planned run time, 10). For max_bsld it is the largest such term,
    and for wait it is 600 s per job.
    """
    if metric == Metric.WAIT:
        return float(REJECTION_SECONDS * (size(view.queue) - 1))
    delay = 0.0
    for position in range(size(view.queue)):
        entry = at(view.queue, position)
        if entry.job != job:
            cost = REJECTION_SECONDS / max(entry.length, BSLD_FLOOR)
            delay = delay + cost if metric == Metric.BSLD else max(delay, cost)
    return delay


@inlined
def backfillable(view: View, job: int) -> int:
    """Count the jobs that EASY could backfill behind `job`. Return 0 if `job` fits now."""
    if fits_now(view, job) or view.machine.free == 0:
        return 0
    gap, count = gap_before(view, job), 0
    for position in range(size(view.queue)):
        entry = at(view.queue, position)
        count += fits_gap(entry.procs, entry.length, gap)
    return count


@kernel
def observe(view: View, feature_set: int, metric: int, features: NDArray[np.float32]) -> None:
    """Fill `features` in the order of FEATURE_NAMES."""
    job = head(view)
    _describe_job(view, job, features)
    features[3] = view.machine.free / view.machine.procs
    if feature_set == FeatureSet.RAW:
        _describe_queue(view, features[4:])
        return
    features[4] = view.jobs[job].rejections / MAX_REJECTIONS
    features[5] = fits_now(view, job)
    if feature_set == FeatureSet.FULL:
        features[6] = log_scale(queue_delay(view, job, metric))
        features[7] = log_scale(backfillable(view, job))
    elif feature_set == FeatureSet.LINEAR:
        features[0] = min(1.0, (view.machine.now - view.jobs[job].submit) / _LONGEST_WAIT)
        features[1] = scaled_request(float(view.jobs[job].request), feature_set)
        features[6] = min(1.0, queue_delay(view, job, metric) / _LARGEST_DELAY)


@inlined
def _describe_job(view: View, job: int, features: NDArray[np.float32]) -> None:
    details = view.jobs[job]
    features[0] = log_scale(view.machine.now - details.submit)
    features[1] = log_scale(details.request)
    features[2] = details.procs / view.machine.procs


@inlined
def _describe_queue(view: View, features: NDArray[np.float32]) -> None:
    """Describe the jobs right behind the head. Pad with zeros if the queue is too short."""
    for index in range(len(features)):
        features[index] = 0
    behind = view.memo.head + 1
    for place in range(min(RAW_JOBS, size(view.queue) - behind)):
        _describe_job(
            view, at(view.queue, behind + place).job, features[place * len(_JOB_FEATURES) :]
        )
