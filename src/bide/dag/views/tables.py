"""Builds the lines and tables that the terminal and the HTML report both show."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bide.common.units import counted
from bide.dag.studies.compare import Change, Comparison, Run, featured
from bide.dag.studies.describe import Recorded, Summary
from bide.dag.studies.inputs import pool_and_pace, seconds
from bide.dag.studies.recorded import Fidelity
from bide.dag.workload.jobs import SYNTHETIC, Workload
from bide.render.parts import (
    GAP,
    Line,
    Part,
    Table,
    as_change,
    change_with_interval,
    interval_of_change,
    plain,
    ratio_of,
    some_epochs,
    table,
    tallies,
)

JCT = plain("JCT, the job completion time, runs from a job's arrival to its end.", "dim")
_TIMES = ("work", "length")


def heading(workload: Workload, settings: Mapping[str, Any]) -> Iterator[Line]:
    jobs = "" if workload.format == SYNTHETIC else f": {counted(len(workload), 'DAG job')}"
    mix = f", mixed with {settings['mix']:.0%} synthetic ones" if settings["mix"] else ""
    yield plain(f"{workload.name}{jobs}{mix}", "bold")
    if workload.skipped or workload.adjusted:
        yield plain("Some of the input was left out or adjusted. 'bide dag describe' says what.")
    episodes = f"{counted(settings['episodes'], 'episode')} of " if "episodes" in settings else ""
    yield plain(
        f"{episodes}{counted(settings['jobs'], 'job')} with {settings['arrivals']} arrivals. "
        f"An executor takes {settings['move_cost']:g} s to move to another job."
    )


def description(facts: Summary) -> Iterator[Part]:
    sample = "a sample of " if facts["format"] == SYNTHETIC else ""
    yield plain(
        f"{facts['name']}: {sample}{counted(facts['jobs'], 'DAG job')}, with "
        f"{counted(facts['stages'], 'stage')} and {counted(facts['tasks'], 'task')}",
        "bold",
    )
    if facts["interarrival"]:
        yield plain(
            f"They arrived over {seconds(facts['span'])}, {seconds(facts['interarrival'])} apart."
        )
    if facts["with_waves"]:
        yield plain(f"{facts['with_waves']:.0%} of the stages have task times by wave.")
    yield GAP
    yield table(
        ["a job's", "least", "median", "mean", "p90", "most"],
        (
            [name, *map(seconds if name in _TIMES else _count, spread.values())]
            for name, spread in facts["per_job"].items()
        ),
    )
    pool = counted(facts["executors"], "executor")
    yield plain(f"Length is the critical path on {pool}. Width is work ÷ length.", "dim")
    gap = facts["per_job"]["work"]["mean"] / facts["executors"]
    yield plain(f"A job every {seconds(gap)} would keep {pool} busy.")
    if "recorded" in facts:
        yield GAP
        yield from _as_logged(facts["recorded"])
    if counts := tallies(dict(facts)):
        yield GAP
        yield table(["reading", "count"], counts)


def _as_logged(log: Recorded) -> Iterator[Part]:
    yield plain(f"Recorded: {_setup(log['policy'], log['cores'], log['applications'])}", "bold")
    yield plain(
        f"A task uses {log['task_cpus']:g} of those cores, and an executor takes "
        f"{log['move_cost']:g} s to move to another job."
    )
    yield plain(
        f"The mean JCT was {seconds(log['mean_jct'])}. Of that, {seconds(log['driver_time'])} was "
        "driver time, which no pool shortens."
    )
    share = log["idle_core_hours"] / (log["core_hours"] or 1)
    yield plain(
        f"Of {amount(log['core_hours'])} core-hours, {amount(log['idle_core_hours'])} were idle "
        f"({share:.0%})."
    )
    skewed = counted(log["skewed_stages"], "skewed stage")
    yield plain(f"{skewed}, with a task of at least 3 times the median and 1 s more.")
    if log["most_skewed"]:
        rows = (
            [
                each["job"],
                each["stage"],
                f"{each['tasks']:,}",
                seconds(each["median"]),
                seconds(each["longest"]),
            ]
            for each in log["most_skewed"]
        )
        yield table(["job", "stage", "tasks", "median task", "longest task"], rows)


def recorded(log: Fidelity | None) -> Iterator[Part]:
    """Yield a Spark log's recorded times beside those of its replay."""
    if log is None:
        return
    own = " Each is replayed on its own." * (log["applications"] > 1)
    yield GAP
    yield plain(
        f"The log: {_setup(log['policy'], log['executors'], log['applications'])}.{own}", "bold"
    )
    error = "" if log["error"] is None else as_change(1 + log["error"])
    yield table(
        ["", "mean JCT", "longest JCT", "error"],
        [
            ["recorded", seconds(log["recorded_mean_jct"]), seconds(log["recorded_max_jct"]), ""],
            [
                "replayed",
                seconds(log["replayed_mean_jct"]),
                seconds(log["replayed_max_jct"]),
                error,
            ],
        ],
    )
    if log["applications"] > 1:
        yield plain("Below, all their queries share one pool, as if in one application.", "dim")


def beyond_spark(runs: Sequence[Run]) -> Iterator[Line]:
    """Yield a line that names the policies that Spark cannot run, if there are any."""
    others = (run.scheduler for run in runs if not run.scheduler.on_spark)
    if names := dict.fromkeys(each.policy.name if each.policy else each.label for each in others):
        yield plain(
            f"Spark cannot run {', '.join(names)}: it has settings only for spark-fifo and "
            "spark-fair."
        )


def amount(value: float) -> str:
    """Format core-hours or money, which may be far below one."""
    return (
        f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 3, False, False, "-")
    )


def _setup(policy: str, cores: int, applications: int) -> str:
    several = f" at the most, over {applications:,} applications" * (applications > 1)
    return f"{policy} on {counted(cores, 'core')}{several}"


def answer(found: Comparison) -> str:
    """Say how the best policy compares with the first, in the featured scenario."""
    scenario, runs, best = featured(found)
    if best is None:
        return "The pool cannot carry this load."
    is_one_of_several = len(runs) < len(found.runs + found.baselines)
    sentence = _headline(runs[0], best, f" on {pool_and_pace(scenario)}" * is_one_of_several)
    is_beyond_spark = bool(found.fidelity) and not best.scheduler.on_spark
    return sentence + " Spark cannot run that policy." * is_beyond_spark


def _headline(first: Run, best: Run, where: str) -> str:
    assert first.metrics and best.metrics
    before, after = first.metrics, best.metrics
    reference, policy = first.scheduler.label, best.scheduler.label
    ratio, _, high = ratio_of(best.change.columns(), "mean_jct")
    if best is first or ratio is None:
        return (
            f"Under {policy}{where}, jobs take {seconds(after.mean_jct)} on average, and "
            f"{seconds(after.max_jct)} at the longest."
        )
    effect = (
        f"takes the mean JCT from {seconds(before.mean_jct)} to {seconds(after.mean_jct)} "
        f"({_percent(best.change)}), and the longest from {seconds(before.max_jct)} to "
        f"{seconds(after.max_jct)}."
    )
    if high is not None and high < 1:
        sentence = f"Against {reference}{where}, {policy} {effect}"
    else:
        sentence = f"Nothing is clearly better than {reference}{where}: {policy} {effect}"
    if best.baseline:
        heuristic, change = best.baseline
        if change.ratio and heuristic != reference:
            sentence += f" Against the best simple policy, {heuristic}, it is {_percent(change)}."
    return sentence


def _percent(change: Change) -> str:
    ratio, low, high = ratio_of(change.columns(), "mean_jct")
    if low is None:
        return f"{ratio - 1:+z.0%}, with too few jobs or episodes for an interval"
    return f"{ratio - 1:+z.0%}, {interval_of_change(low, high)}"


def comparison(found: Comparison) -> Iterator[Part]:
    runs, first = found.runs + found.baselines, found.scenarios[0]
    yield from heading(first.workload, found.settings())
    yield from recorded(found.fidelity)
    by_scenario: dict[tuple[int, float], list[Run]] = defaultdict(list)
    for run in runs:
        by_scenario[run.scenario.executors, run.scenario.gap].append(run)
    for group in by_scenario.values():
        scenario = group[0].scenario
        load = "" if scenario.load is None or scenario.is_burst else f" (load {scenario.load:,.0%})"
        yield GAP
        yield plain(pool_and_pace(scenario) + load, "bold")
        yield _metrics_table(group)
        for run in group:
            if run.baseline and run.baseline[1].diff is not None:
                change = change_with_interval(run.baseline[1].columns(), "mean_jct")
                words = f"{run.scheduler.label} against the best simple policy, {run.baseline[0]}"
                yield plain(f"{words}: {change.text}", change.style)
    yield GAP
    yield from beyond_spark(runs)
    yield from (JCT, plain("Busy is the share of the executors' time spent in tasks.", "dim"))
    if len(runs) > len(by_scenario):
        if any(run.change.columns()["mean_jct_diff_low"] is not None for run in runs):
            yield plain(f"In brackets, paired 95% intervals over {found.intervals_over}.", "dim")
        else:
            yield plain(f"There are too few {found.intervals_over} for intervals.", "dim")
    if any(run.scheduler.sees_task_times for run in runs):
        blind = "Spark's own, fifo" if any(run.scheduler.on_spark for run in runs) else "fifo"
        yield plain(
            f"All but {blind} and fair know each stage's mean task time, as from a profile.", "dim"
        )
        if first.recorded:
            yield plain("Policies are tuned on these same jobs, in other orders.", "dim")


def training_answer(curve: pl.DataFrame, kept: int) -> str:
    row = curve.row(by_predicate=pl.col("epoch") == kept, named=True)
    return (
        f"In validation, jobs take {seconds(row['validation'])} on average under the model, "
        f"against {seconds(row['validation_base'])} under its base."
    )


def learning_curve(curve: pl.DataFrame, kept: int) -> Table:
    metrics = ["validation\nmean JCT", "against\nthe base", "longest\nJCT"]
    return table(
        ["epoch", "share of\nthe load", *metrics],
        (
            [
                epoch,
                "" if row["load"] is None else f"{row['load']:.0%}",
                seconds(row["validation"]),
                f"{row['validation'] / row['validation_base'] - 1:+z.1%}",
                seconds(row["max_jct"]),
            ]
            for epoch, row in some_epochs(curve.to_dicts(), kept)
        ),
    )


def _metrics_table(runs: Sequence[Run]) -> Table:
    idles, rivals = any(run.metrics and run.metrics.idled for run in runs), len(runs) > 1
    headers = ["policy", "mean\nJCT", "p99\nJCT", "longest\nJCT", "busy"]
    spark, log = any(run.scheduler.on_spark for run in runs), runs[0].fidelity
    elsewhere = log and (log["policy"], log["executors"]) != (
        runs[0].scheduler.label,
        runs[0].scenario.executors,
    )
    logged = bool(elsewhere) and any(run.against_recorded for run in runs)
    headers += ["core-hours"] * spark + ["jobs\nidled"] * idles
    headers += ["against the\nlog's setup"] * logged + ["mean JCT against\nthe first"] * rivals

    def cells(run: Run) -> list[object]:
        if not (metrics := run.metrics):
            return [run.scheduler.label, plain("stopped", "red"), *[""] * (len(headers) - 2)]
        compared = run is not runs[0] and run.change.diff is not None
        return [
            run.scheduler.label,
            *map(seconds, (metrics.mean_jct, metrics.p99_jct, metrics.max_jct)),
            f"{metrics.utilization:.0%}",
            *[amount(metrics.core_hours)] * spark,
            *[f"{metrics.idled:.0%}"] * idles,
            *[as_change(run.against_recorded) if run.against_recorded else ""] * logged,
            *[change_with_interval(run.change.columns(), "mean_jct") if compared else ""] * rivals,
        ]

    return table(headers, map(cells, runs))


def _count(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value % 1 == 0 else f"{value:.1f}"
