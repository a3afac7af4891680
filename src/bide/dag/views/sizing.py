"""Builds the lines and tables of `bide dag size`."""

from collections.abc import Iterator

from bide.common.units import counted
from bide.dag.studies.inputs import pace, seconds
from bide.dag.studies.size import Sized, Sizing
from bide.dag.studies.spark_settings import POOLS_FILE, SETTINGS_FILE
from bide.dag.views import tables
from bide.io.sources import PathLike
from bide.render.parts import GAP, Part, plain, table, wrote

_FIGURES = {"max": "longest JCT", "total": "total time"}


def lines(found: Sizing) -> Iterator[Part]:
    comparison, answer, target = found.comparison, found.answer, found.target
    scenario, figure = comparison.scenarios[0], _FIGURES.get(target.metric, f"{target.metric} JCT")
    goal = f"a {figure} of {seconds(target.seconds)}"
    if answer and (metrics := answer.run.metrics):
        cores, cost = counted(answer.run.scenario.executors, "core"), found.cost(answer.run)
        yield plain(
            f"For {goal}, the smallest pool is {cores} under {answer.run.scheduler.label}: "
            f"{seconds(target.of(answer.run))}, with {tables.amount(metrics.core_hours)} core-hours"
            + ("." if cost is None else f", which cost {tables.amount(cost)}."),
            "bold",
        )
    elif any(each.meets for each in found.pools):
        yield plain(f"Only a policy that Spark cannot run gives {goal}.", "bold")
    else:
        best = min(target.of(each.run) for each in found.pools)
        yield plain(f"No pool gives {goal} with room to spare.", "bold")
        if best <= found.aim:
            yield plain("Even the largest cannot carry this load for long.")
        elif best < float("inf"):
            yield plain(f"The largest takes {seconds(best)}.")
    yield from (GAP, *tables.heading(scenario.workload, comparison.settings()))
    yield from (*tables.recorded(comparison.fidelity), GAP)
    headers = ["policy", "cores", figure, "core-hours", *["cost"] * bool(found.price)]
    yield table(headers, (_cells(found, each)[: len(headers)] for each in found.pools))
    load = "" if scenario.recorded else f", with {pace(scenario.gap)}"
    yield plain(
        f"To leave room for error, a pool must give {seconds(found.aim)} in the replay{load}. "
        "Core-hours run from the first arrival to the last end.",
        "dim",
    )
    yield tables.JCT
    yield from tables.beyond_spark([each.run for each in found.pools])
    if answer:
        yield from _settings(answer, found.out)
    yield from wrote(*found.written)


def _cells(found: Sizing, pool: Sized) -> list[object]:
    run, cost = pool.run, found.cost(pool.run)
    if not (pool.meets and run.metrics):
        return [
            run.scheduler.label,
            "none",
            seconds(found.target.of(run)) * bool(run.metrics),
            "",
            "",
        ]
    return [
        run.scheduler.label,
        f"{run.scenario.executors:,}",
        seconds(found.target.of(run)),
        tables.amount(run.metrics.core_hours),
        "" if cost is None else tables.amount(cost),
    ]


def _settings(answer: Sized, out: PathLike | None) -> Iterator[Part]:
    assert answer.settings
    files = {
        f"{SETTINGS_FILE}, for spark-submit --properties-file:": answer.settings.text(out),
        f"{POOLS_FILE}:": answer.settings.pools_xml,
    }
    for title, text in files.items():
        if text:
            yield from (GAP, plain(title))
            yield from (plain(f"  {line}", "code") for line in text.splitlines())
    if answer.settings.pool_per_query:
        yield GAP
        yield plain(
            "Before each query, in its own thread, name a new pool that sorts after the last:"
        )
        code = 'sc.setLocalProperty("spark.scheduler.pool", f"query-{time.time_ns()}")'
        yield plain(f"  {code}", "code")
