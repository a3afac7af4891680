"""Reads a job log into the table of requests that a site would receive. See `docs/sites.md`."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from typing import Any

import polars as pl

from bide.batch.workload.cleaning import OPEN_LIMIT, OUTSIDE_DATES, Rows, clean, wanted_period
from bide.batch.workload.columns import EPOCH_TIMES_FROM, MAX_PROCS, id_numbers
from bide.batch.workload.formats import details
from bide.batch.workload.formats.fields import JobColumns
from bide.batch.workload.formats.files import read_rows
from bide.batch.workload.formats.records import LABELS
from bide.batch.workload.jobs import Workload
from bide.batch.workload.scope import Scope
from bide.common.errors import InputError, caveat
from bide.common.progress import Progress, silent
from bide.common.units import DAY, MINUTE, counted
from bide.io.tables.spelling import Spelling
from bide.slurm.site.model import Site
from bide.slurm.workload import eligibility
from bide.slurm.workload.attempts import MERGED, merge_attempts
from bide.slurm.workload.columns import SCHEMA, with_defaults
from bide.slurm.workload.gaps import warn_of_unknown_gpus, warn_of_unknown_memory
from bide.slurm.workload.options import with_options
from bide.slurm.workload.resources import with_resources

SITES_LIMIT = "no limit, so the partition's applies"
TO_DEFAULT_PARTITION = "in a partition that the site lacks, so sent to its default"

_UNLIMITED = 365 * DAY  # Slurm plans with a year for a job that has no limit.
_KILLED_WITHIN = 2 * MINUTE  # Slurm takes a while to end a job that has reached its limit.
_ARRAY_TASK = r"^[0-9]+(?:_[0-9]+$|\[[0-9]+\]|-[0-9]+(?:\.|$))"
_GUESSES = (eligibility.INFERRED_DEPENDENCY, eligibility.INFERRED_THROTTLE, eligibility.HELD)
_TEXTS = ("job_id", *LABELS, *details.TEXTS)
_NUMBERS = ("submit", "run", "request", "recorded_wait", "procs", "nodes", "gpus", "memory")
_KINDS = dict.fromkeys(_TEXTS, pl.String) | dict.fromkeys((*_NUMBERS, *details.NUMBERS), pl.Int64)
# Beside the final columns, these are needed to join attempts and to explain eligible times.
_CLUES = ("ended", "end", "raw_id", "number", "place", "task", "dependency", "delay")
_WHOLE_LOG = Scope()


@dataclass(frozen=True, eq=False, repr=False)
class RequestLog(Workload):
    """A workload whose `jobs` is a table of requests."""

    background: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The jobs that make up a replay's starting state, and that are not themselves judged.

    They were submitted before --since, or else their column `ended` is False: they were still
    running at the export, and their `run` is the time so far. Those in `jobs` may depend on them.
    """


def read_requests(
    log: Any,
    site: Site,
    scope: Scope = _WHOLE_LOG,
    columns: JobColumns | None = None,
    spelling: Spelling | None = None,
    progress: Progress = silent,
) -> RequestLog:
    """Read a log as `read_log` does, but keep all that its jobs asked of the site."""
    columns = (columns or JobColumns()).with_details()
    if scope.procs or columns.resource == "gpus":
        option = "--procs" if scope.procs else "--resource gpus"
        raise InputError(f"{option} is for a pool of processors, and a site has nodes. Drop it.")
    name, rows = read_rows(log, columns, spelling or Spelling(timezone=scope.timezone), progress)
    return requests_of(name, rows, site, scope)


def attempts_of(
    name: str, rows: Rows, site: Site, scope: Scope
) -> tuple[Workload, pl.DataFrame, Counter[str]]:
    """Return the facts of the whole log, each attempt with its resources, and what was changed.

    This empties `rows.columns`, and ignores the dates of `scope`.
    """
    pool, jobs, adjusted = _cleaned(name, rows, site, scope._replace(since=None, until=None))
    jobs = with_options(_in_slurms_terms(jobs)).with_columns(held_nodes="nodes")
    return pool, with_resources(jobs, site, whole_nodes=rows.resource == "nodes"), adjusted


def requests_of(name: str, rows: Rows, site: Site, scope: Scope) -> RequestLog:
    """Turn the detailed rows of a log into requests. This empties `rows.columns`."""
    # The dates apply last, because earlier jobs are needed to explain the later ones.
    pool, jobs, adjusted = attempts_of(name, rows, site, scope)
    attempts = len(jobs)
    warn_of_unknown_gpus(name, jobs, site)
    warn_of_unknown_memory(name, jobs, site)
    jobs = _in_order_of_submission(merge_attempts(_only(jobs, *_CLUES), site))
    jobs = eligibility.with_conditions(jobs, site.scheduler)
    adjusted.update(jobs.filter("ended").select(pl.col(_GUESSES).sum()).row(0, named=True))
    jobs = jobs.with_columns(inferred=pl.any_horizontal(_GUESSES) | eligibility.RELEASED)
    jobs = with_defaults(_only(jobs, "ended"))

    submit, ended = pl.col("submit"), pl.col("ended")
    origin, begin, end = wanted_period(
        name, jobs.filter(ended)["submit"].to_numpy(), rows.origin, scope
    )
    chosen = jobs.filter(ended, submit >= begin, submit < end).drop("ended")
    skipped = Counter(pool.skipped)
    skipped[MERGED] = attempts - len(jobs)
    skipped[OUTSIDE_DATES] = int(jobs["ended"].sum()) - len(chosen)
    first = chosen["submit"][0]
    changed = {
        "jobs": chosen,
        "background": jobs.filter(~ended | (submit < begin), submit < end),
        "procs": _cpus(site, scope),
        "zero": first if first >= EPOCH_TIMES_FROM else 0,
        "first_submit": first,
        "skipped": dict(+skipped),
        "adjusted": dict(+adjusted),
        "origin": origin,
        "resource": "cpus",
        "sized_by": "slurm_config",
    }
    return RequestLog(**{each.name: getattr(pool, each.name) for each in fields(pool)} | changed)


def _cleaned(
    name: str, rows: Rows, site: Site, scope: Scope
) -> tuple[Workload, pl.DataFrame, Counter[str]]:
    """Return the facts of the whole log, its jobs with the running ones, and what was changed."""
    adjusted = Counter[str]()
    if rows.columns:
        jobs = _uniform(pl.DataFrame(rows.columns))
        rows.columns.clear()  # A large log is not to be in memory twice.
        limits = _limits(jobs, site)
        adjusted[SITES_LIMIT] = int(((limits != jobs["request"]) & (jobs["run"] > 0)).sum())
        rows.columns.update(jobs.with_columns(request=limits).to_dict())
        del jobs
    pool = clean(rows, name, scope._replace(procs=MAX_PROCS))
    jobs = pool.jobs.with_columns(has_request="stated", ended=True)
    pool = replace(pool, jobs=jobs.clear())
    rows.columns.clear()
    if rows.still_running is not None and len(rows.still_running):
        running = _uniform(rows.still_running).with_columns(end=None, ended=False)
        running = running.with_columns(request=_limits(running, site), has_request="stated")
        running = running.with_columns(request=pl.max_horizontal("request", "run"))
        if scope.partitions:
            running = running.filter(pl.col("partition").is_in(scope.partitions))
        jobs = pl.concat([jobs, running], how="diagonal_relaxed").sort(
            "submit", maintain_order=True
        )
    if adjusted[SITES_LIMIT] > len(jobs) / 5:
        caveat(
            f"{adjusted[SITES_LIMIT]:,} of {counted(len(jobs), 'job')} in {name} have no time "
            "limit. Their partition's applies, so backfilling has little to go by."
        )
    adjusted.update(pool.adjusted)
    jobs = jobs.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in _KINDS.items() if name not in jobs
    )
    named = jobs["partition"].drop_nulls()
    jobs = jobs.with_columns(recorded_partition="partition")
    if len(named) and not named.is_in([each.name for each in site.partitions]).any():
        caveat(f"The site has none of the partitions of {name}, so its default one gets every job.")
        adjusted[TO_DEFAULT_PARTITION] = len(named)
        jobs = jobs.with_columns(partition=pl.lit(None, pl.String))
    return pool, jobs, adjusted


def _uniform(jobs: pl.DataFrame) -> pl.DataFrame:
    """Give the rows of every format the same types, and note when each job ended."""
    jobs = jobs.select(pl.col(name).cast(kind) for name, kind in _KINDS.items() if name in jobs)
    if "end" not in jobs:
        jobs = jobs.with_columns(end=pl.lit(None, pl.Int64))
    return jobs.with_columns(
        pl.col("job_id").fill_null("running" + pl.int_range(1, pl.len() + 1).cast(pl.String)),
        pl.col("end").fill_null(pl.col("submit") + pl.col("recorded_wait") + pl.col("run")),
        pl.col("request").fill_null(-1),
        stated=(pl.col("request") > 0).fill_null(False),
    )


def _limits(jobs: pl.DataFrame, site: Site) -> pl.Series:
    """Give a job without a limit its partition's DefaultTime, or MaxTime if it outlasted that."""
    default = next((each.name for each in site.partitions if each.is_default), None)
    known = pl.col("partition").is_in([each.name for each in site.partitions])
    partition = pl.when(known).then("partition").otherwise(pl.lit(default, pl.String))
    choices = []
    for setting in ("default_time", "max_time"):
        limits = {each.name: getattr(each, setting) for each in site.partitions}
        limit = partition.replace_strict(limits, default=None, return_dtype=pl.Int64)
        choices.append(pl.when(pl.col("run") <= limit + _KILLED_WITHIN).then(limit))
    request = pl.col("request")
    unlimited = pl.when(request == OPEN_LIMIT).then(pl.max_horizontal(_UNLIMITED, "run"))
    stated = pl.when(request > 0).then(request)
    return jobs.select(pl.coalesce(stated, *choices, unlimited, request)).to_series()


def _in_slurms_terms(jobs: pl.DataFrame) -> pl.DataFrame:
    """Part submission from eligibility, and name the arrays and what the log recorded."""
    flags = pl.col("flags").str.to_lowercase()
    by_main = flags.str.contains("sched(?:main|submit)|started_on_(?:schedule|submit)")
    number, task = id_numbers(jobs["job_id"])
    is_task = pl.col("job_id").str.contains(_ARRAY_TASK)
    return jobs.with_columns(
        submit=pl.when(pl.col("submitted") > 0).then("submitted").otherwise("submit"),
        recorded_eligible="submit",
        recorded_start=pl.col("submit") + pl.col("recorded_wait"),
        recorded_nodes=pl.col("node_list").replace("None assigned", None),
        recorded_by=pl.when(flags.str.contains("backfill"))
        .then(pl.lit("backfill"))
        .when(by_main)
        .then(pl.lit("main")),
        number=number,
        place=task,
        task=pl.when(is_task).then(task),
        array=pl.when(is_task).then(number).cast(pl.String),
    ).drop("flags", "node_list", "submitted")


def _only(jobs: pl.DataFrame, *others: str) -> pl.DataFrame:
    return jobs.select(name for name in (*SCHEMA, *others) if name in jobs)


def _in_order_of_submission(jobs: pl.DataFrame) -> pl.DataFrame:
    ties = () if jobs["number"].has_nulls() else ("number", "place")
    return jobs.sort("submit", *ties, maintain_order=True)


def _cpus(site: Site, scope: Scope) -> int:
    """Return the CPUs of the site, or of the partitions that were chosen."""
    names = {name for p in site.partitions if p.name in scope.partitions for name in p.nodes}
    return sum(node.cpus for node in site.nodes if not names or node.name in names)
