"""The studies behind describe and compare, and the extra data that reports need.

An HTML report shows more than the terminal does: which policy to name in its first sentence, who
gains and who loses, and the schedules over time. That data is computed only if a report is wanted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from bide.batch.studies.comparison import (
    LONGEST_MAY_GROW,
    Comparison,
    Evaluator,
    Run,
    Site,
    break_down,
    groupings_of,
)
from bide.batch.studies.fidelity import Fidelity, can_be_checked, check_fidelity
from bide.batch.studies.schedulers import (
    EASY_OR_SLURM,
    Judged,
    Learned,
    Scheduler,
    driver_of,
    resolve_for,
    unfairness,
)
from bide.batch.studies.timeline import RECORDED, Seconds, Timeline, timeline_of
from bide.batch.studies.trial import Outcome, Trial
from bide.batch.workload.facts import facts
from bide.batch.workload.jobs import Workload
from bide.batch.workload.scope import Moment, When, parse_when
from bide.common.errors import InputError, quote
from bide.common.progress import Progress
from bide.io.sources import PathLike
from bide.render.parts import Row
from bide.render.report import Report

FIRST, RIVAL = "first", "rival"  # the labels of the two replays in `ReportData.timeline`
_VISIBLE_GAIN = 0.995  # a higher ratio would be printed as a cut of 0%

Span = str | tuple[Moment, Moment] | None  # what a Gantt chart covers: "FROM,TO" or (FROM, TO)


@dataclass(frozen=True)
class BatchReport(Report):
    """A request for a report on batch jobs, which can also name the span of the Gantt chart."""

    span: tuple[When, When] | None = None

    @classmethod
    def with_span(
        cls,
        path: PathLike | None,
        charts: PathLike | None,
        span: Span,
        command: str,
        timezone: str | None = None,
    ) -> "BatchReport | None":
        """Check the request. Return None if neither a page nor charts are wanted."""
        if Report.asked(path, charts, command):
            ends = None if span is None else _parse_span(span, timezone)
            return cls(path, charts, command, ends)
        if span is not None:
            raise InputError("--span is that of a report's Gantt chart. Add --report or --charts.")
        return None

    def span_in(self, workload: Workload) -> Seconds | None:
        """Return the span on the log's clock. Call this before the work, to fail early."""
        if self.span is None:
            return None
        begin, end = (when.on_clock(workload.zero, workload.origin) for when in self.span)
        jobs = workload.jobs
        last_end = (jobs["submit"] + jobs["run"]).to_numpy().max()
        if begin >= end or end <= jobs["submit"][0] or begin > last_end:
            raise InputError(
                f"--span {self.span[0].text},{self.span[1].text} has none of these jobs. "
                "Give two times within the log, the earlier first."
            )
        return begin, end


class ReportData(NamedTuple):
    """Everything that the page of a comparison shows. All of it is from the first trial's jobs."""

    comparison: Comparison
    rivals: list[Row]  # the results that are compared with the first one
    rival: Row | None  # the one among them that the page is about
    best_of: int  # the number of results from which `rival` was chosen
    gains: dict[str, list[pl.DataFrame]]  # by grouping and rival: the mean waits now and `before`
    group_waits: dict[str, pl.DataFrame]  # without rivals: by grouping, the mean waits by `label`
    timeline: Timeline
    fidelity: Fidelity | None
    warnings: list[str]  # the reasons why a model's figures may mislead
    command: str


def run_description(
    workload: Workload, site: Site | None, report: BatchReport | None, progress: Progress
) -> tuple[Row, ReportData | None]:
    """Summarize a log. For a report, also replay it under the site's policy, or else under easy."""
    data = None
    if report:
        policy = resolve_for(workload, site.policy if site else EASY_OR_SLURM)
        evaluator = Evaluator([Trial(workload)], [policy], site=site)
        _, data = run_comparison(evaluator, report, 1, progress)
    return facts(workload), data


def run_comparison(
    evaluator: Evaluator, report: BatchReport | None, threads: int | None, progress: Progress
) -> tuple[Comparison, ReportData | None]:
    if report:
        report.span_in(evaluator.trials[0].workload)
    found = evaluator.run(threads, progress)
    return found, report_data(found, report, progress) if report else None


def report_data(
    found: Comparison, report: BatchReport, progress: Progress, featured: Scheduler | None = None
) -> ReportData:
    """Compute what the page shows. It is about `featured`, or else about the best policy."""
    trial, first = found.runs[0]
    workload, whole = trial.workload, Trial(trial.workload)

    def in_one_run(scheduler: Judged) -> Outcome:
        """Charts over time need the wait of every job, which windows and trimming do not give."""
        if trial.windows or trial.trim:
            return whole.run(driver_of(scheduler), progress)
        return found.outcomes[trial, scheduler]

    rivals = _rivals(found)
    candidates = [each for each in rivals if featured in (None, each.run[1])]
    rival, first_run = _best(candidates), in_one_run(first)
    outcomes = {FIRST: first_run}
    if rival and rival.run[0] is trial:  # at another size or load, it would need other axes
        outcomes[RIVAL] = in_one_run(rival.run[1])
    recorded, fidelity = can_be_checked(whole), found.fidelity
    if recorded and not fidelity and not isinstance(first, Learned):
        fidelity = check_fidelity(whole, first_run)
    groupings = groupings_of(workload)
    models = dict.fromkeys(each for _, each in found.runs if isinstance(each, Learned))
    return ReportData(
        comparison=found,
        rivals=[each.row for each in rivals],
        rival=rival.row if rival else None,
        best_of=len(candidates),
        gains={by: _gains(found, rivals, by) for by in groupings if rivals},
        group_waits={by: _group_waits(whole, first_run, by) for by in groupings if not rivals},
        timeline=timeline_of(workload, outcomes, recorded, report.span_in(workload)),
        fidelity=fidelity,
        warnings=[warning for model in models for warning in unfairness(model, workload)],
        command=report.command,
    )


def best_rival(found: Comparison) -> tuple[Row | None, int]:
    """Return the result that a comparison's finding names, and of how many it is the best."""
    rivals = _rivals(found)
    best = _best(rivals)
    return best.row if best else None, len(rivals)


def is_clearly_better(row: Row) -> bool:
    """Tell whether a result has a lower slowdown than the first, also by its interval, if any."""
    high = row["mean_bsld_ratio_high"]
    return bool(row["mean_bsld_ratio"] < _VISIBLE_GAIN and (high is None or high < 1))


class _Result(NamedTuple):
    row: Row
    run: Run


def _rivals(found: Comparison) -> list[_Result]:
    """Return the other policies in the first trial, or a lone policy's other trials, each once."""
    results = list(map(_Result, found.results + found.baselines, found.runs))
    in_first_trial = [each for each in results if each.run[0] is found.trials[0]]
    distinct = {
        (each.row["policy"], each.row["procs"], each.row["load"]): each
        for each in (in_first_trial if len(in_first_trial) > 1 else results)
    }
    return list(distinct.values())[1:]


def _best(rivals: Sequence[_Result]) -> _Result | None:
    """Return the one with the lowest slowdown, preferring a clear gain that starves no job.

    A policy that sees true run times is chosen only if all do.
    """

    def rank(rival: _Result) -> tuple[bool, bool, float]:
        starves = (rival.row["max_wait_ratio"] or 0) > LONGEST_MAY_GROW
        return not is_clearly_better(rival.row), starves, rival.row["mean_bsld"]

    fair = [each for each in rivals if not each.row["sees_run_times"]]
    return min(fair or rivals, key=rank, default=None)


def _gains(found: Comparison, rivals: Sequence[_Result], by: str) -> list[pl.DataFrame]:
    first = found.outcomes[found.runs[0]]
    before = [group["mean_wait"] for group in break_down(found.trials[0], first, first, by)]
    return [
        pl.DataFrame(break_down(run[0], found.outcomes[run], first, by))
        .select("group", "jobs", "mean_wait", "share_delayed")
        .with_columns(before=pl.Series(before, dtype=pl.Float64))
        for _, run in rivals
    ]


def _group_waits(trial: Trial, replayed: Outcome, by: str) -> pl.DataFrame:
    outcomes = {FIRST: replayed}
    if can_be_checked(trial):
        recorded = trial.workload.jobs["recorded_wait"].cast(pl.Float64)
        outcomes[RECORDED] = replayed._replace(wait=recorded.to_numpy(), ran=None)
    return pl.concat(
        pl.DataFrame(
            break_down(trial, outcome, outcome, by), schema_overrides={"mean_wait": pl.Float64}
        ).select("group", "jobs", "mean_wait", label=pl.lit(label))
        for label, outcome in outcomes.items()
    )


def _parse_span(span: Span, timezone: str | None) -> tuple[When, When]:
    ends = span.split(",") if isinstance(span, str) else span
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(
            f"--span {quote(span)}: give two times, like 2024-03-01,2024-03-08 or 30d,37d."
        )
    return parse_when("--span", ends[0], timezone), parse_when("--span", ends[1], timezone)
