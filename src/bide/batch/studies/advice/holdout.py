"""Holds out the second half of a log, and tests the chosen policy on it.

The choice is made on the first half alone. The second half then shows the gain, how steady it is
from week to week and at other loads, and who loses. A log that is too weak is "unsupported".
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.studies.comparison import Comparison, break_down, groupings_of
from bide.batch.studies.fidelity import MOST_MISSING
from bide.batch.studies.schedulers import Scheduler
from bide.batch.studies.trial import Outcome, Trial
from bide.batch.workload.jobs import Workload, column, recorded_schedule
from bide.batch.workload.occupancy import occupancy
from bide.common.statistics import FEWEST_UNITS
from bide.common.units import MINUTE
from bide.render.parts import Row

_MIN_JOBS = 1000
# With less waiting than this under the baseline, no policy has anything to gain.
_MIN_SHARE_WAITING, _MIN_BSLD = 0.02, 1.05
_OTHER_LOADS = (0.9, 1.1)

Verdict = Literal["holds", "unconfirmed", "over_limit", "keep", "unsupported"]


class Period(NamedTuple):
    """The jobs that arrive in one week or day, under the chosen policy and under the baseline."""

    begin: int
    jobs: int
    mean_bsld: float
    mean_bsld_baseline: float
    mean_wait: float
    mean_wait_baseline: float


class Loser(NamedTuple):
    """A group of jobs whose mean wait rises. It is one of `groups` groups by the trait `by`."""

    by: str
    group: str
    jobs: int
    groups: int
    mean_wait: float
    mean_wait_baseline: float
    share_delayed: float


class Evidence(NamedTuple):
    """What the second half shows. `AdviceStudy.run` gives keep and unsupported, untested."""

    verdict: Verdict
    periods: Sequence[Period] = ()
    loads: Sequence[Row] = ()  # the choice against the baseline at 0.9, 1 and 1.1 times the load
    losers: Sequence[Loser] = ()


def first_half(workload: Workload) -> Workload:
    """Return the first half of the jobs, with nothing in it that was derived from the second."""
    half = replace(workload.part(0, 0.5), recorded=None)
    # Resampled copies at a lower load last longer, and would run into later downtime.
    downtime = tuple(each for each in half.downtime if each[0] <= half.jobs["submit"][-1])
    procs = _estimated_size(half) if half.sized_by == "estimate" else half.procs
    return _with_stand_in_limits(replace(half, downtime=downtime, procs=procs))


def second_half(workload: Workload) -> Workload:
    return _with_stand_in_limits(workload).part(0.5, 1)


def _with_stand_in_limits(workload: Workload) -> Workload:
    """Give each job without a time limit one that tells nothing of its own run time.

    That is the longest limit in its partition. If a job there ran longer, it is the longest
    limit or run of all these jobs.
    """
    if workload.exact_requests:
        return workload
    limit = pl.when("has_request").then("request")
    longest_of_all = pl.max_horizontal(limit.max(), pl.col("run").max())
    long_enough: pl.Expr = pl.when(limit.max() >= pl.col("run").max()).then(limit.max())
    if "partition" in workload.jobs:
        long_enough = long_enough.over("partition")
    request = pl.coalesce(limit, long_enough, longest_of_all)
    return replace(workload, jobs=workload.jobs.with_columns(request=request))


def _estimated_size(workload: Workload) -> int:
    ran = recorded_schedule(workload)
    peak = occupancy(*(ran[name].to_numpy() for name in ("start", "end", "procs"))).peak()
    return max(peak, int(workload.jobs["procs"].to_numpy().max()))


def check_jobs(workload: Workload) -> Iterator[str]:
    """Yield a reason to give no verdict if the log has too few jobs, or too few time limits."""
    if len(workload) < _MIN_JOBS:
        yield (
            f"Too few jobs: it has {len(workload):,}, and advice needs {_MIN_JOBS:,}. "
            "Export a longer span."
        )
    missing = len(workload) - int(workload.jobs["has_request"].sum())
    if missing > MOST_MISSING * len(workload) and not workload.exact_requests:
        yield (
            f"Too many missing time limits: {missing / len(workload):.0%} of its jobs have no time "
            "limit, and the most is a fifth. Every policy here plans by them. "
            "--exact-requests shows what perfect ones would give."
        )


def check_waiting(half: str, baseline: Outcome) -> Iterator[str]:
    """Yield a reason to give no verdict if hardly any job of this half waits."""
    waiting, bsld = float(np.mean(baseline.wait > MINUTE)), baseline.row["mean_bsld"]
    if waiting < _MIN_SHARE_WAITING or bsld < _MIN_BSLD:
        yield (
            f"Hardly any waiting: in a replay of its {half} half, {waiting:.1%} of the jobs wait "
            f"over a minute, and the mean slowdown is {bsld:.2f}. "
            "Check --procs and --partition, or ask about a higher --load."
        )


def check_days(trial: Trial) -> Iterator[str]:
    """Yield a reason to give no verdict if the second half is too short for an interval."""
    if len(trial.unit_sizes) < FEWEST_UNITS:
        yield (
            f"Too few days: the jobs of its second half arrive on {len(trial.unit_sizes)}, and an "
            f"interval needs {FEWEST_UNITS}. Export a longer span."
        )


def at_three_loads(trial: Trial) -> list[Trial]:
    less, more = (trial.what_if(trial.workload.procs, load) for load in _OTHER_LOADS)
    return [less, trial, more]


def evidence_for(
    chosen: Scheduler,
    comparison: Comparison,
    at_loads: Sequence[Trial],
    options: AdviceOptions,
) -> Evidence:
    """Test `chosen` against the baseline, which is the first policy of the comparison.

    The comparison must have the outcomes of both in each of the trials `at_loads`.
    """
    trial, baseline = comparison.runs[0]
    before, after = (comparison.outcomes[trial, each] for each in (baseline, chosen))
    pairs = [[comparison.outcomes[at, each] for each in (chosen, baseline)] for at in at_loads]
    loads = [ours.row | trial.difference(ours, theirs) for ours, theirs in pairs]
    periods, losers = _periods(trial, after, before), list(_losers(trial, after, before))
    return Evidence(_verdict(loads[1], options), periods, loads, losers)


def _verdict(row: Row, options: AdviceOptions) -> Verdict:
    if any((row[f"{name}_ratio"] or 0) > limit for name, limit in options.limits.items()):
        return "over_limit"
    high = row[f"{options.figure}_ratio_high"]
    return "holds" if high is not None and high < 1 else "unconfirmed"


def _periods(trial: Trial, after: Outcome, before: Outcome) -> list[Period]:
    sizes = trial.unit_sizes.astype(np.int64)
    begins = column(trial.workload, "submit")[np.cumsum(sizes) - sizes]
    means = (
        (outcome.sums[name] / sizes).tolist()
        for name in ("mean_bsld", "mean_wait")
        for outcome in (after, before)
    )
    return list(map(Period, begins.tolist(), sizes.tolist(), *means))


def _losers(trial: Trial, after: Outcome, before: Outcome) -> Iterator[Loser]:
    """Yield the groups whose mean wait rises. By each trait, the largest total loss is first."""
    for by in groupings_of(trial.workload):
        groups, baseline = (break_down(trial, each, before, by) for each in (after, before))
        losers = []
        for ours, theirs in zip(groups, baseline, strict=True):
            if ours["mean_wait"] > theirs["mean_wait"]:
                figures = ours["mean_wait"], theirs["mean_wait"], ours["share_delayed"]
                losers.append(Loser(by, ours["group"], ours["jobs"], len(groups), *figures))
        yield from sorted(losers, key=lambda g: g.jobs * (g.mean_wait_baseline - g.mean_wait))
