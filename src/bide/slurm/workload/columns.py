"""The columns of a table of requests, which has a row for each job. See `docs/sites.md`."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

_NUMBER, _TEXT, _FLAG, _IDS = pl.Int64(), pl.String(), pl.Boolean(), pl.List(pl.String)

REQUESTED: dict[str, pl.DataType] = {
    "job_id": _TEXT,
    "submit": _NUMBER,  # the submission, which may be long before the job becomes eligible
    "run": _NUMBER,
    "request": _NUMBER,  # the time limit
    "hold": _NUMBER,  # the seconds after `submit` before which the job is not eligible
    "user": _TEXT,
    "account": _TEXT,
    "qos": _TEXT,
    "partition": _TEXT,  # null for the default partition, and `a,b` for several
    "cpus": _NUMBER,
    "nodes": _NUMBER,  # the least number
    "max_nodes": _NUMBER,
    "cpus_per_task": _NUMBER,
    "cpus_per_node": _NUMBER,  # 0 if the tasks may spread freely over the nodes
    "mem_per_node": _NUMBER,  # in megabytes, or ALL_MEMORY
    "mem_per_cpu": _NUMBER,  # If both are 0, the site's default applies.
    "gpus_per_node": _NUMBER,
    "gpu_type": _TEXT,
    "exclusive": _FLAG,
    "features": _TEXT,  # the expression of --constraint
    "reservation": _TEXT,
    "required_nodes": _TEXT,
    "excluded_nodes": _TEXT,
    "nice": _NUMBER,
    "requeue": _FLAG,  # null for the site's JobRequeue
    "array": _TEXT,  # the array's job id, which its tasks share
    "throttle": _NUMBER,  # 0 if there is none
    "after_end": _IDS,  # earlier jobs, or whole arrays, that must have ended
    "after_start": _IDS,
}
"""What the jobs asked for, and how long they ran."""

RECORDED: dict[str, pl.DataType] = {
    "recorded_eligible": _NUMBER,
    "recorded_wait": _NUMBER,  # from eligibility to start, summed over a job's attempts
    "recorded_start": _NUMBER,  # of the last attempt
    "recorded_partition": _TEXT,
    "recorded_nodes": _TEXT,
    "recorded_by": _TEXT,  # `main` or `backfill`
    "inferred": _FLAG,  # whether its hold, throttle or dependency is read off later events
    "max_rss": _NUMBER,  # the most megabytes used on one node, or in all if the log has no nodes
}
"""What the real Slurm did with the jobs. No scheduler may see these."""

POOL: dict[str, pl.DataType] = {
    "procs": _NUMBER,  # the CPUs that the job held, which may be more than it asked for
    "gpus": _NUMBER,
    "memory": _NUMBER,  # in kilobytes per CPU
    "application": _TEXT,
    "status": _TEXT,
    "has_request": _FLAG,
}
"""The other columns that every `Workload` has."""

SCHEMA = REQUESTED | RECORDED | POOL

_ZERO_IF_UNSET = ("hold", "mem_per_node", "mem_per_cpu", "gpus_per_node", "nice", "throttle")


def with_defaults(jobs: pl.DataFrame | Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """Complete jobs that have at least `submit`, `run` and `request`, and sort them by `submit`.

    A missing or null value gets the default of sbatch. Without `nodes`, the tasks may spread over
    any number of nodes. Columns that are not in `SCHEMA` are kept.
    """
    frame = jobs if isinstance(jobs, pl.DataFrame) else pl.DataFrame(jobs, infer_schema_length=None)
    frame = frame.select(
        *(
            (pl.col(name) if name in frame else pl.repeat(None, pl.len())).cast(dtype).alias(name)
            for name, dtype in SCHEMA.items()
        ),
        pl.exclude(list(SCHEMA)),
    )
    cpus, nodes, per_task, per_node = map(
        pl.col, ("cpus", "nodes", "cpus_per_task", "cpus_per_node")
    )
    return (
        frame.with_columns(
            pl.col("job_id").fill_null(pl.int_range(1, pl.len() + 1).cast(pl.String)),
            pl.col(*_ZERO_IF_UNSET, "cpus_per_node").fill_null(0),
            pl.col("after_end", "after_start").fill_null([]),
            pl.col("exclusive").fill_null(False),
            pl.col("has_request").fill_null(True),
            per_task.fill_null(1),
        )
        .with_columns(
            pl.coalesce(cpus, "procs", nodes.fill_null(1) * pl.max_horizontal(per_node, per_task))
        )
        .with_columns(nodes.fill_null(pl.when(per_node > 0).then(cpus // per_node)))
        .with_columns(
            pl.coalesce("max_nodes", nodes, cpus // per_task),
            nodes.fill_null(1),
            pl.col("procs").fill_null(cpus),
            pl.col("gpus").fill_null(pl.col("gpus_per_node") * nodes.fill_null(1)),
        )
        .sort("submit", maintain_order=True)
    )
