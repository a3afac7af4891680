"""What is in a workload, and what cleaning did to it."""

from typing import Any

import numpy as np
import polars as pl

from bide.batch.workload import Workload, column, require_workload


def identity(workload: Workload) -> dict[str, Any]:
    """What every result says of its jobs. The counts of cleaning are those of the whole log."""
    return {
        "name": workload.name,
        "jobs": len(workload),
        "procs": workload.procs,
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
        "median_request_used": (asked["run"] / asked["request"]).median(),
        "run": _spread(jobs["run"]),
        "request": _spread(asked["request"]),
        "width": _spread(jobs["procs"]),
        "recorded_wait": _spread(jobs["recorded_wait"]),
    }


def describe(workload: Workload) -> pl.DataFrame:
    """One row of facts about a workload. `skipped` and `adjusted` list reasons with counts."""
    require_workload(workload)
    row = facts(workload)
    reasons = pl.List(pl.Struct({"reason": pl.String, "jobs": pl.Int64}))
    for key in ("skipped", "adjusted"):
        row[key] = [{"reason": reason, "jobs": count} for reason, count in row[key].items()]
    return pl.DataFrame([row], schema_overrides={"skipped": reasons, "adjusted": reasons})


def _spread(values: pl.Series) -> dict[str, Any] | None:
    if not values.count():
        return None
    return {
        "median": values.median(),
        "mean": values.mean(),
        "p99": values.quantile(0.99, "linear"),
        "max": values.max(),
    }
