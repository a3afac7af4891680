"""Lays out the HTML reports of `describe` and `compare`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from bide.common.units import counted
from bide.dag.studies.compare import CloseUp, Comparison, Run
from bide.dag.studies.describe import Description, JobGraph
from bide.dag.studies.inputs import pool_and_pace, seconds
from bide.dag.views import charts, tables
from bide.render.page import Figure, Page, Section
from bide.render.parts import Part, plain, printable

# These limits keep the charts legible and the page small.
_MAX_DRAWN_STAGES, _MAX_DRAWN_JOBS = 300, 3000
_TIMELINE_JOBS, _MAX_SPANS = 12, 4000
_LONGEST_PAUSE = 5  # a timeline ends at a pause this many times as long as all before it
_QUANTILES = np.linspace(0, 1, 201)


def description_page(found: Description, command: str) -> Page:
    summary = found.summary
    shown = found.jobs.sample(min(len(found.jobs), _MAX_DRAWN_JOBS), seed=0)
    sections = [
        Section("The jobs", [*tables.description(summary), Figure("jobs", charts.sizes(shown))]),
        Section("One job", list(_one_job(found.example))),
    ]
    median = {name: spread["median"] for name, spread in summary["per_job"].items()}
    headline = (
        f"Of {counted(summary['jobs'], 'DAG job')}, the median one has "
        f"{counted(round(median['stages']), 'stage')}, {seconds(median['work'])} of work, and a "
        f"critical path of {seconds(median['length'])} on "
        f"{counted(summary['executors'], 'executor')}."
    )
    return Page(_title(summary["name"]), printable(headline), [], sections, command)


def comparison_page(found: Comparison, detail: CloseUp, command: str) -> Page:
    runs = found.runs + found.baselines
    sections = [Section("The policies side by side", list(tables.comparison(found)))]
    if sweeps := list(_sweeps(runs)):
        over = any(scenario.overloaded for scenario in found.scenarios)
        note = [plain("A cross marks a load that the pool cannot carry.", "dim")] * over
        sections.append(Section("Pool size and load", [*sweeps, *note]))
    if best := detail.best:
        where = pool_and_pace(best.scenario)
        spread = Figure("jct", charts.distribution(_quantiles(detail.runs), where))
        sections.append(Section("How long jobs take", [spread]))
        sections.append(Section("The executors", list(_timelines(detail, best))))
    sections.append(Section("One job", list(_one_job(detail.example))))
    cautions = [plain(each, "yellow") for each in found.cautions]
    title = _title(found.scenarios[0].workload.name)
    return Page(title, printable(tables.answer(found)), cautions, sections, command)


def _title(workload: str) -> str:
    return printable(f"bide: {workload.rpartition('/')[2]}")


def _sweeps(runs: list[Run]) -> Iterator[Figure]:
    rows = [
        run.row() | {"asked": run.asked, "over": run.scenario.overloaded}
        for run in runs
        if run.metrics
    ]
    if rows:
        frame = pl.DataFrame(
            rows, ["asked", "policy", "executors", "interarrival", "load", "over", "mean_jct"]
        )
        if frame["executors"].n_unique() > 1:
            yield Figure("pool", charts.sweep(frame, "executors"))
        if frame["interarrival"].n_unique() > 1:
            yield Figure("load", charts.sweep(frame, "load"))


def _quantiles(runs: list[Run]) -> pl.DataFrame:
    return pl.concat(
        pl.select(
            asked=pl.lit(run.asked), share=_QUANTILES, jct=np.quantile(run.jct, _QUANTILES).round(4)
        )
        for run in runs
    )


def _timelines(detail: CloseUp, best: Run) -> Iterator[Part | Figure]:
    """Yield a timeline for each recorded policy, all over the same dozen arrivals."""
    featured = detail.spans[best.scheduler.label]
    first = _first_shown(featured)
    theirs = featured.filter(pl.col("job").is_between(first, first + _TIMELINE_JOBS - 1))
    begin, end = min(each[first] for each in detail.arrivals.values()), _end_of_activity(theirs)
    for table in detail.spans.values():
        begins = table.filter(pl.col("begin") >= begin)["begin"]
        end = min(end, begins[_MAX_SPANS]) if len(begins) > _MAX_SPANS else end
    end = max(end, begin + 1e-3)
    for place, (name, table) in enumerate(detail.spans.items(), 1):
        arrivals = pl.DataFrame({"time": detail.arrivals[name]}).with_row_index("job")
        within = table.filter(pl.col("end") > begin, pl.col("begin") < end).head(2 * _MAX_SPANS)
        spec = charts.timeline(within, arrivals, best.scenario.executors, (begin, end), name)
        yield Figure(f"executors-{place}", spec)
    yield plain(
        "A stretch of the first episode. Each job has a colour, and moves are grey. Above the "
        "executors, a triangle is an arrival and an outlined bar an idle slot.",
        "dim",
    )


def _first_shown(spans: pl.DataFrame) -> int:
    """Return the job at which a timeline starts, chosen so that it shows the longest idle slot."""
    slots = spans.filter(kind="idle").sort(pl.col("begin") - pl.col("end"), maintain_order=True)
    if slots.is_empty():
        return 0
    slot = slots.row(0, named=True)
    meanwhile = spans.filter(pl.col("end") >= slot["begin"], pl.col("begin") <= slot["end"])
    return int(max(meanwhile["job"].to_numpy().min(), slot["job"] - _TIMELINE_JOBS // 2))


def _end_of_activity(spans: pl.DataFrame) -> float:
    """Return when the spans end, or when a pause begins that would dominate the chart."""
    begins, ends = spans["begin"].to_numpy(), np.maximum.accumulate(spans["end"].to_numpy())
    pauses = np.flatnonzero(begins[1:] - ends[:-1] > _LONGEST_PAUSE * (ends[:-1] - begins[0]))
    return float(ends[pauses[0] if len(pauses) else -1])


def _one_job(job: JobGraph) -> Iterator[Part | Figure]:
    if (count := len(job.stages)) > _MAX_DRAWN_STAGES:
        yield plain(
            f"{job.name} has {count:,} stages, too many to draw. Choose another with --job."
        )
        return
    yield Figure("dag", charts.dag(job))
    yield plain(
        "A circle is a stage, and its area the stage's work. Stages run from left to right. "
        f"The critical path on {counted(job.executors, 'executor')} is orange.",
        "dim",
    )
