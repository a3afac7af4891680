"""Shows a log, the check of a schedule, and the list of policies as lines and tables."""

from collections.abc import Iterator

import polars as pl

from bide.batch.studies.check import ScheduleCheck
from bide.batch.workload.jobs import UNITS
from bide.common.units import counted, round_duration
from bide.render.parts import GAP, Line, Part, Row, plain, table, tallies

_SIZED_BY = {"estimate": " (an estimate)", "slurm_config": " (from Slurm's configuration)"}
_STARTS_FROM = {
    "recorded": "The replay starts from the recorded state: the earlier jobs' usage, and those "
    "that were running or waiting.",
    "replayed": "The earlier jobs are replayed too, but do not count.",
}
_MOST_PARTITIONS = 10
_NOTABLE_SHARE = 0.001  # the smallest that is not printed as 0.0%
_MANY_FAULTS = 1 / 20  # this share of missing or early jobs suggests that other flags were used


def heading(
    workload: Row, windows: tuple[int, int] | None = None, trim: float = 0, several: bool = False
) -> Iterator[Line]:
    """Yield the log's name and size, then each fact that affects how to read the results.

    `workload` is the log's `identity`. If there are `several` machine sizes or loads, they are
    left out here, because each result names its own.
    """
    load = "" if workload["load"] == 1 else f", at {workload['load']:g} times the load"
    unit, source = UNITS[workload["resource"]], _SIZED_BY.get(workload["sized_by"], "")
    machine = "" if several else f" on {workload['procs']:,} {unit}{source}{load}"
    if site := workload.get("site"):
        size = f"{counted(site['nodes'], 'node')}, {counted(workload['procs'], 'CPU')}"
        kind = "a generated site" if site["generated"] else f"site {site['name']}"
        machine = f" on {kind} ({size}){'' if several else load}"
    yield plain(f"{workload['name']}: {counted(workload['jobs'], 'job')}{machine}", "bold")
    skipped, adjusted = (sum(workload[key].values()) for key in ("skipped", "adjusted"))
    if skipped or adjusted:
        yield plain(
            f"Cleaning the log skipped {counted(skipped, 'row')} and adjusted {adjusted:,}."
        )
    if workload["downtimes"]:
        yield plain(f"Downtimes booked in advance: {workload['downtimes']:,}.")
    if workload["exact_requests"]:
        yield plain("Exact requests: policies see true run times, as no real one can.", "yellow")
    elif (seen := workload["share_run_times_seen"]) >= _NOTABLE_SHARE:
        yield plain(
            f"{seen:.1%} of the jobs have no time limit, so policies see their true run times.",
            "yellow",
        )
    if workload["covered"]:
        yield _covered(workload["covered"])
    if site and not windows and site["starts_from"] in _STARTS_FROM:
        yield plain(_STARTS_FROM[site["starts_from"]])
    if windows:
        state = "from the state that the earlier jobs left" if site else "on an empty machine"
        yield plain(
            f"Figures are means over {counted(windows[0], 'window')} of "
            f"{counted(windows[1], 'job')}, each {state}."
        )
    if trim:
        yield plain(f"The first and the last {100 * trim:g}% of jobs run, but do not count.")


def _covered(span: tuple[int, int]) -> Line:
    return plain(
        "The log begins with a ramp-up. Utilization and offered load are measured over the "
        f"{round_duration(span[1] - span[0])} that it covers fully."
    )


def check_lines(name: str, found: ScheduleCheck, on_site: bool) -> Iterator[Part]:
    jobs, promises, windows, faults = found
    if windows:
        yield plain(f"Windows, each checked alone: {windows:,}. They need not cover the whole log.")
    if faults.is_empty():
        kept = f", and all {promises:,} promises are kept" if promises else ""
        held = "start no sooner than they arrive, run as logged and never overfill the machine"
        if on_site:
            held = (
                "run as logged, after their dependencies and on nodes that they may use. "
                "No node is overfilled, and no limit is broken"
            )
        yield plain(f"{name} is valid", "bold green")
        yield plain(f"Its {counted(jobs, 'job')} {held}{kept}.")
        return
    first = faults.row(0, named=True)
    where = "" if first["row"] is None else f", row {first['row']}"
    yield plain(f"{name} is not valid", "bold red")
    yield plain(f"The first fault ({first['kind']}{where}): {first['message']}.")
    if len(faults) > 1:
        yield GAP
        yield table(["fault", "count"], faults.group_by("kind", maintain_order=True).len().rows())
    misplaced = faults["kind"].is_in(["missing", "arrival"]).sum()
    if first["kind"] == "unknown" or misplaced > _MANY_FAULTS * jobs:
        flags = "--part, --load or " + ("--since" if on_site else "--procs")
        yield plain(f"If the replay had {flags}, give the same here.", "dim")


def description_sentence(facts: Row) -> str:
    users = f" of {counted(facts['users'], 'user')}" if facts["users"] else ""
    load, waited = facts["offered_load"], facts["recorded_wait"]
    machine = f"{facts['procs']:,} {_size_unit(facts)}"
    asked = f"ran on {machine}" if load is None else f"asked for {load:.0%} of {machine}"
    waits = f", and waited {round_duration(waited['mean'])} on average" if waited else ""
    jobs = counted(facts["jobs"], "job")
    return f"Over {round_duration(facts['span'])}, {jobs}{users} {asked}{waits}."


def _size_unit(facts: Row) -> str:
    return "CPUs" if "site" in facts else UNITS[facts["resource"]]


def description(facts: Row) -> Iterator[Part]:
    yield from (plain(description_sentence(facts), "bold"), GAP)
    yield from (next(heading(facts)), GAP)
    yield from job_facts(facts)
    yield GAP
    yield from cleaning(facts)
    if facts["exact_requests"]:
        yield plain("Exact requests: each time limit is the true run time.", "yellow")


def job_facts(facts: Row) -> Iterator[Part]:
    used, load = facts["median_request_used"], facts["offered_load"]
    counts = ("users", "applications")
    if facts["covered"]:
        yield _covered(facts["covered"])
    yield table(
        ["", ""],
        [
            ("first to last arrival", round_duration(facts["span"])),
            ("offered load", "unknown" if load is None else f"{load:.1%}"),
            *((key, f"{facts[key]:,}" if facts[key] else "not given") for key in counts),
            ("jobs with a time limit", f"{facts['with_request']:.2%}"),
            ("median share of it used", "unknown" if used is None else f"{used:.1%}"),
        ],
    )
    spreads = (
        ("run", "run time", round_duration),
        ("request", "time limit", round_duration),
        ("recorded_wait", "recorded wait", round_duration),
        ("width", _size_unit(facts), "{:,.0f}".format),
    )
    yield GAP
    yield table(
        ["", "median", "mean", "p99", "largest"],
        ([name, *map(show, facts[key].values())] for key, name, show in spreads if facts[key]),
    )
    if len(partitions := facts["partitions"]) > 1:
        yield GAP
        rows = [[p["name"], f"{p['jobs']:,}", f"{p['share']:.1%}"] for p in partitions]
        yield table(["partition", "jobs", "share of the work"], rows[:_MOST_PARTITIONS])
        if partitions[_MOST_PARTITIONS:]:
            yield plain(f"These are the busiest of {len(partitions):,}.", "dim")
        if "site" not in facts:
            yield plain("All share one machine in a replay. --partition picks some.", "dim")


def cleaning(workload: Row) -> Iterator[Part]:
    if counts := tallies(workload):
        yield table(["cleaning the whole log", "rows"], counts)
    else:
        yield plain("Cleaning changed nothing.")


def policy_list(listed: pl.DataFrame) -> Iterator[Part]:
    yield plain("A policy is DISCIPLINE[:ORDER][,option=value]..., or a model file.", "bold")
    yield plain(
        "For example, easy:saf,starve=2d backfills and takes the smallest jobs first, except that "
        "a job goes first once it has waited two days. The default order is fcfs."
    )
    for (kind,), group in listed.partition_by("kind", as_dict=True).items():
        rows = [
            (f"{name}={values}" if values else name, summary)
            for _, name, values, summary in group.rows()
        ]
        yield from (GAP, table([kind, "what it does"], rows, left=2))
