"""Builds the log that the loop reveals job by job, with arrays and dependencies as numbers."""

from typing import Any

import numpy as np
import polars as pl

from bide.batch.engine.rules.view import NEVER
from bide.runtime.compiled import record
from bide.slurm.scheduler.rules.eligibility import ENDED, STARTED
from bide.slurm.scheduler.rules.view import NONE
from bide.slurm.scheduler.site_model import SiteLog
from bide.slurm.scheduler.tables.kinds import Kinds
from bide.slurm.scheduler.tables.requests import distinct

ROW = record(
    hold="i8",
    throttle="i8",
    first_kind="i4",
    kinds="i4",
    array="i4",
    tasks="i4",
    first_gate="i4",  # its dependencies are `SiteLog.gates` from here up to `stop_gate`
    stop_gate="i4",
    recorded_nodes="i4",
    recorded="?",
    follows="?",  # whether it is an array's task that is just like the row before
    may_join_backlog="?",
)


def site_log(jobs: pl.DataFrame, kinds: Kinds, begin: int | None) -> SiteLog:
    submit, run = (jobs[name].to_numpy(writable=True) for name in ("submit", "run"))
    rows, request = np.zeros(len(jobs), ROW), kinds.request_of_job
    rows["first_kind"] = kinds.first_of_request[request]
    rows["kinds"] = kinds.count_of_request[request]
    rows["hold"], throttle = jobs["hold"], jobs["throttle"].to_numpy()
    rows["throttle"] = np.where(throttle > 0, throttle, NEVER)
    rows["array"] = np.where(jobs["array"].is_null(), NONE, distinct(jobs, "array")[1])
    rows["recorded_nodes"], rows["may_join_backlog"] = NONE, _may_join_backlog(rows, kinds)
    if begin is not None and "started" in jobs:
        _mark_recorded(rows, jobs, kinds, begin)

    alike = (
        pl.col(name) == pl.col(name).shift() for name in ("submit", "after_end", "after_start")
    )
    follows = jobs.select(pl.all_horizontal(*alike).fill_null(False)).to_series().to_numpy()
    follows = follows & (rows["array"] != NONE) & ~rows["recorded"]
    for field in ("first_kind", "array", "hold", "recorded"):
        follows[1:] &= rows[field][1:] == rows[field][:-1]
    stops = np.append(np.flatnonzero(~follows)[1:], len(jobs))
    rows["follows"], rows["tasks"] = follows, stops[np.cumsum(~follows) - 1] - np.arange(len(jobs))

    waiters, gates = _dependencies(jobs, rows)
    counts = np.bincount(waiters, minlength=len(jobs))
    rows["stop_gate"] = np.cumsum(counts)
    rows["first_gate"] = rows["stop_gate"] - counts
    return SiteLog(submit, run, rows, gates)


def _may_join_backlog(rows: Any, kinds: Kinds) -> Any:
    """Return which jobs have one entry, no throttle, and a priority that never falls with age."""
    records = kinds.records
    ages = ~records["accrual_limited"] & (records["first_priority"] <= records["fixed_priority"])
    throttled = np.unique(rows["array"][rows["throttle"] != NEVER])
    return ages[rows["first_kind"]] & (rows["kinds"] == 1) & ~np.isin(rows["array"], throttled)


def _mark_recorded(rows: Any, jobs: pl.DataFrame, kinds: Kinds, begin: int) -> None:
    """Make the jobs that started before the replay start when and where they did."""
    started = jobs["started"].fill_null(begin).to_numpy()
    rows["recorded"] = recorded = started < begin
    rows["hold"][recorded] = np.maximum(started - jobs["submit"].to_numpy(), 0)[recorded]
    running = np.flatnonzero(recorded & (started + jobs["run"].to_numpy() > begin))
    hosts = jobs.get_column("started_on", default=pl.Series([None] * len(jobs))).gather(running)
    rows["recorded_nodes"][running] = list(map(kinds.hardware.number_of_hosts, hosts))


def _dependencies(jobs: pl.DataFrame, rows: Any) -> tuple[Any, Any]:
    """Return the row that waits and the gate that it waits at, for each dependency in turn.

    An id stands for the latest earlier row that has it, as its job id or as its array's. A task
    that names its own array does not wait for it.
    """
    if not any(jobs[name].list.len().sum() for name in ("after_start", "after_end")):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    frame = jobs.select("job_id", "array", "after_end", "after_start").with_columns(
        row=np.arange(len(jobs)), own=rows["array"].astype(np.int64)
    )
    waiting = frame.filter(~(rows["follows"] | rows["recorded"]))
    wishes = pl.concat(
        waiting.filter(pl.col(name).list.len() > 0)
        .select("row", "own", id=name, event=pl.lit(event))
        .explode("id")
        for name, event in (("after_start", STARTED), ("after_end", ENDED))
    )
    targets = pl.concat(
        frame.filter(pl.col(name).is_in(wishes["id"].implode())).select("row", id=name, at=place)
        for name, place in (("job_id", pl.col("row")), ("array", len(jobs) + pl.col("own")))
    )
    found = wishes.sort("row", maintain_order=True).join_asof(
        targets.sort("row", maintain_order=True),
        on="row",
        by="id",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    found = found.filter((pl.col("own") == NONE) | (pl.col("at") != len(jobs) + pl.col("own")))
    found = found.drop_nulls("at")
    return found["row"].to_numpy(), (2 * found["at"] + found["event"]).to_numpy(writable=True)
