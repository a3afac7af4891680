"""What is in a workload, and what cleaning did to it."""

from typing import Any

import numpy as np
import polars as pl

from bide.batch.workload import Workload, column


def identity(workload: Workload) -> dict[str, Any]:
    """What every result says of its jobs. The counts of cleaning are those of the whole log."""
    return {
        "name": workload.name,
        "jobs": len(workload),
        "procs": workload.procs,
        "resource": workload.resource,
        "sized_by": workload.sized_by,
        "sha256": workload.sha256,
        "with_request": workload.jobs["has_request"].mean(),
        "skipped": dict(workload.skipped),
        "adjusted": dict(workload.adjusted),
        "exact_requests": workload.exact_requests,
        "load": workload.load,
        "downtimes": len(workload.downtime),
    }


def facts(workload: Workload) -> dict[str, Any]:
    jobs, submit = workload.jobs, column(workload, "submit")
    span = int(submit[-1] - submit[0])
    work = np.multiply(column(workload, "run"), column(workload, "procs"), dtype=np.float64).sum()
    asked = jobs.select("run", "request", "has_request").filter("has_request")
    return identity(workload) | {
        "span": span,
        "offered_load": float(work / workload.procs / span) if span else None,
        "users": jobs["user"].drop_nulls().n_unique(),
        "applications": jobs["application"].drop_nulls().n_unique(),
        "partitions": partition_shares(jobs),
        "median_request_used": (asked["run"] / asked["request"]).median(),
        "run": _spread(jobs["run"]),
        "request": _spread(asked["request"]),
        "width": _spread(jobs["procs"]),
        "recorded_wait": _spread(jobs["recorded_wait"]),
    }


def partition_shares(jobs: pl.DataFrame) -> list[dict[str, Any]]:
    """The one with the most work first."""
    if "partition" not in jobs:
        return []
    work = pl.col("run").cast(pl.Int128) * pl.col("procs")
    found = jobs.group_by(name=pl.col("partition").cast(pl.String)).agg(
        jobs=pl.len(), share=work.sum()
    )
    shares = found.with_columns(pl.col("share") / pl.col("share").sum()).drop_nulls("name")
    return shares.sort("share", "name", descending=[True, False]).to_dicts()


def _spread(values: pl.Series) -> dict[str, Any] | None:
    if not values.count():
        return None
    return {
        "median": values.median(),
        "mean": values.mean(),
        "p99": values.quantile(0.99, "linear"),
        "max": values.max(),
    }
