"""Reads Spark event logs as DAG jobs: one per SQL query, and one per Spark job outside a query.

A query may run several Spark jobs. To keep the order in which the driver ran them, each Spark job
depends on jobs of the same DAG that had ended when it was submitted. The time from there until its
tasks could start is the driver's.

A stage's tasks start in the recorded order. Each takes the time of its successful attempt, plus the
typical gap between two tasks on a core. A stage that two queries share counts for the one that
submitted it. A log that is cut off still gives its finished jobs, with a warning.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from bide.common.errors import caveat, quote
from bide.dag.workload.formats.spark_events import (
    Application,
    Job,
    Query,
    Stage,
    is_rolled,
    read_events,
)
from bide.dag.workload.formats.spark_usage import Usage
from bide.dag.workload.stage_table import Reader, StageTable
from bide.io.sources import Source

FORMAT = "spark"


class SparkReader(Reader):
    reads_truncated_files = True

    def __init__(self, table: StageTable) -> None:
        super().__init__(table)
        self._applications: dict[object, Application] = {}

    def recognises(self, source: Source, start: str) -> bool:
        first = start.lstrip().partition("\n")[0]
        if first.startswith("{") and re.search(r'"Event"\s*:', first):
            return True
        # A truncated part of a rolled log may end before its first event.
        return is_rolled(source.name) and source.was_cut()

    def read(self, source: Source, pieces: Iterable[str]) -> None:
        application = read_events(source.name, pieces, self._applications)
        application.truncated |= source.was_cut()

    def forget(self, name: str) -> None:
        for key, application in list(self._applications.items()):
            if name in (application.file, application.last_file):
                application.parts.discard(application.part)
                application.truncated = True
                if not application.parts and not is_rolled(name):
                    del self._applications[key]

    def finish(self) -> None:
        if self._applications:
            _add_applications(self._applications.values(), self.table)


class _Dag(NamedTuple):
    name: str
    start: int
    end: int
    jobs: list[Job]
    ran: set[int]  # the stages that ran for it


def _add_applications(applications: Iterable[Application], table: StageTable) -> None:
    """Add every DAG once. Complete logs go first, so they win over a partial copy."""
    rows: list[dict[str, Any]] = []
    seen: set[tuple[str, float]] = set()
    incomplete = []
    for application in sorted(applications, key=lambda each: not each.complete):
        incomplete += [] if application.complete else [application.file]
        name = application.name or application.file.rpartition("/")[2]
        usage, starts = Usage(application), []
        for dag in _dags(application, name.encode(errors="replace").decode(), table):
            stages = _rows(application, usage, dag, table)
            if (dag.name, dag.start) in seen:
                table.skipped["jobs that another file has too"] += 1
                continue
            seen.add((dag.name, dag.start))
            starts.append(dag.start)
            common = {"file": application.file, "job": len(seen), "application": len(table.setups)}
            rows += [stage | common for stage in stages]
        if starts:
            table.setups.append(usage.setup(name, min(starts)))
    table.add(FORMAT, rows)
    if incomplete:
        more = f" and {len(incomplete) - 1:,} more" if incomplete[1:] else ""
        caveat(
            f"{quote(incomplete[0], 200)}{more}: the log is cut off or lacks a part, "
            "so only the jobs that it shows finished are read."
        )


def _dags(application: Application, name: str, table: StageTable) -> Iterator[_Dag]:
    """Yield each finished DAG that ran a stage, and count the others."""
    grouped: dict[int | None, list[Job]] = defaultdict(list)
    for job in sorted(_jobs(application, table), key=lambda job: job.start or 0):
        grouped[_root_query(application, job.query)].append(job)
    for nested in application.queries:
        grouped.setdefault(_root_query(application, nested), [])
    # Two queries may share a stage, which then runs once, for the one that submitted it.
    ran_for: dict[int | None, set[int]] = defaultdict(set)
    owners = {stage: root for root, jobs in grouped.items() for job in jobs for stage in job.stages}
    for place, stage in application.stages.items():
        owner = owners.get(place) if stage.query is None else _root_query(application, stage.query)
        ran_for[owner].add(place)
    for number, jobs in grouped.items():
        query = Query() if number is None else application.query(number)
        done = [job for job in jobs if job.succeeded]
        if number is None:
            table.skipped["Spark jobs that failed or did not finish"] += len(jobs) - len(done)
        elif not query.ended and not (application.ended and done == jobs):
            table.skipped["queries that did not finish"] += 1
            continue
        elif application.lacks_part_of(query):
            table.skipped["queries that lie partly in a missing file"] += 1
            continue
        elif query.failed or (jobs and not max(jobs, key=lambda job: job.start or 0).succeeded):
            table.skipped["queries that failed"] += 1
            continue
        else:  # adaptive execution cancels jobs that it finds it does not need
            table.skipped["Spark jobs that a query gave up"] += len(jobs) - len(done)
        known = application.stages
        parts = [done] if number is not None or _is_plain_script(done, grouped) else zip(done)
        for own in map(list, parts):
            listed = {each for job in own for each in job.stages}
            ran = {each for each in listed if each in ran_for[number] and _has_run(known[each])}
            table.skipped["stages that Spark skipped"] += len(listed - ran)
            if number is None:
                ran_for[None] -= ran
            if not ran:
                table.skipped["queries that ran no stage"] += number is not None
                continue
            label = f" query {number}"
            if number is None:
                label = "" if len(own) == len(done) else f" job {own[0].number}"
            start = query.start or min(job.start or 0 for job in own)
            end = query.end or max(job.end or 0 for job in own)
            yield _Dag(name + label, start, end, own, ran)


def _is_plain_script(jobs: list[Job], grouped: dict[int | None, list[Job]]) -> bool:
    """Return whether an application has no query, and ran these jobs in turn and in one group."""
    in_turn = all((before.end or 0) <= (after.start or 0) for before, after in pairwise(jobs))
    return len(grouped) == 1 and in_turn and len({(job.pool, job.group) for job in jobs}) == 1


def _has_run(stage: Stage) -> bool:
    return any(each.succeeded for each in stage.attempts) or bool(stage.tasks and stage.span)


def _jobs(application: Application, table: StageTable) -> Iterator[Job]:
    """Yield the Spark jobs that started.

    Spark drops events under load. A stage whose JobStart event was lost becomes a job of its own.
    """
    started = [job for job in application.jobs.values() if job.start is not None]
    yield from started
    listed = {number for job in started for number in job.stages}
    for number, stage in application.stages.items():
        if number not in listed and stage.span:
            table.adjusted["stages whose Spark job is missing, placed by their times"] += 1
            stage.parents = [parent for parent in stage.parents if parent in application.stages]
            yield Job([number], stage.query, *stage.span, True, number=f"of stage {number}")


def _root_query(application: Application, number: int | None) -> int | None:
    """Return the id of the outermost query that contains this one."""
    query = None if number is None else application.queries.get(number)
    return query.root if query and query.root in application.queries else number


def _parents(application: Application, dag: _Dag) -> tuple[dict[int, list[int]], dict[int, Job]]:
    """Return each stage's parents, with edges added between Spark jobs, and its Spark job."""
    known, ran = application.stages, dag.ran
    # Adaptive execution lists the shuffles that a job reads as skipped copies of earlier stages.
    by_rdd = {known[number].rdd: number for number in sorted(ran) if known[number].rdd is not None}
    reads = {
        number: [
            by_rdd[known[each].rdd]
            for each in known[number].parents
            if each in known and each not in ran and by_rdd.get(known[each].rdd, number) < number
        ]
        for number in ran
    }
    shuffles = {each for sources in reads.values() for each in sources}
    parents: dict[int, list[int]] = {}
    jobs: dict[int, Job] = {}
    ended: list[tuple[Job, list[int]]] = []
    for job in dag.jobs:
        own = {number for number in job.stages if number in ran and number not in parents}
        before = _predecessors(ended, job.start or 0)
        # A shuffle for another branch that had merely ended by then is no reason to wait.
        last = max((jobs[each].end or 0 for each in before), default=0)
        before = [each for each in before if each not in shuffles or jobs[each].end == last]
        for number in own:
            # A parent that the log never mentions is kept, so that it is reported as missing.
            direct = [each for each in known[number].parents if each in ran or each not in known]
            read = [each for each in reads[number] if each in jobs and jobs[each] is not job]
            parents[number] = direct + read + ([] if own.intersection(direct) else before)
            jobs[number] = job
        if own:
            feeding = {parent for number in own for parent in known[number].parents}
            ended.append((job, sorted(own - feeding)))
    return parents, jobs


def _predecessors(ended: list[tuple[Job, list[int]]], start: int) -> list[int]:
    """Return the final stages that a Spark job submitted at `start` must directly follow.

    `ended` holds the earlier jobs with their final stages. A job that another finished job already
    follows is removed from it, because an edge from it would be redundant from now on.
    """
    over = [place for place, (job, _) in enumerate(ended) if (job.end or 0) <= start]
    latest = ended[over[-1]][0] if over else Job()
    ended[:] = [
        (job, last) for job, last in ended if job is latest or (job.end or 0) > (latest.start or 0)
    ]
    return [number for job, last in ended if (job.end or 0) <= start for number in last]


def _rows(
    application: Application, usage: Usage, dag: _Dag, table: StageTable
) -> list[dict[str, Any]]:
    """Return a row for each stage that ran, with the driver's time around them."""
    parents, jobs = _parents(application, dag)
    rows, periods = {}, {}
    for number in sorted(dag.ran):
        rows[number], periods[number] = _row(application, usage, number, table)
    reached, driver = float(dag.start), 0.0
    for begin, end in sorted(periods.values()):
        reached, driver = max(reached, end), driver + max(begin - reached, 0)
    tail, firsts = max(dag.end - reached, 0), dict[int, int]()
    for place, (number, row) in enumerate(rows.items()):
        after = max([dag.start, *(periods[each][1] for each in parents[number] if each in periods)])
        row |= {
            "job_name": dag.name,
            "arrival": dag.start / 1000,
            "parents": [*map(str, parents[number])],
            "delay": max(periods[number][0] - after, 0) / 1000,
            "tail": tail / 1000,
            "spark_job": firsts.setdefault(id(jobs[number]), place),
            "pool": jobs[number].pool,
            "jct": ((dag.end if dag.end > dag.start else reached) - dag.start) / 1000,
            "driver": (driver + tail) / 1000,
        }
    return list(rows.values())


def _row(
    application: Application, usage: Usage, number: int, table: StageTable
) -> tuple[dict[str, Any], tuple[float, float]]:
    """Return a stage's own columns, and the period from when it could start until it ended."""
    stage, cpus = application.stages[number], application.cpus_of(number)
    table.adjusted["stages whose tasks take several executors, one for each core"] += cpus > 1
    table.skipped["task attempts that failed or were killed"] += stage.failures
    done = sorted(each for each in stage.attempts if each.succeeded)
    if done:
        times, handover = [each.finish - each.launch for each in done], usage.handover
        period = usage.available[number], max(each.finish for each in done) + handover
    else:
        assert stage.span
        table.adjusted["stages with no task in the log, timed by the whole stage"] += 1
        times, handover, period = [stage.span[1] - stage.span[0]], 0, stage.span
    mean = min(times) if min(times) < 0 else sum(times) / len(times)
    row = {
        "line": stage.line,
        "stage": str(number),
        "stage_name": str(number),
        "tasks": stage.tasks or len(times),
        "cores": cpus,
        "mean": mean / 1000,
        "times": [max(each + handover, 0) / 1000 for each in times],
    }
    return row, period
