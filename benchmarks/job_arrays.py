"""How the time of a replay on a pool grows with the number of tasks in one job array.

The array arrives among a thousand ordinary jobs, and its tasks end early by varying amounts.
"""

import argparse
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

import bide
from benchmarks.common import engine_seconds, print_table

POLICIES = (
    "easy",
    "easy:sjf",
    "easy:wfp3",
    "strict:unicep",
    "easy:multifactor,reservations=100,depth=500",
    "conservative",
    "pc:sjf",
    "dc:sjf",
)
REQUEST = 3600


def with_array(log: bide.Workload, tasks: int) -> bide.Workload:
    """Return the log with an array of one-processor tasks after its hundredth job."""
    jobs, runs = log.jobs, np.random.default_rng(0).integers(60, REQUEST, tasks)
    array = jobs[[100] * tasks].with_columns(
        pl.Series("run", runs), request=pl.lit(REQUEST), procs=pl.lit(1)
    )
    joined = pl.concat([jobs[:100], array.cast(jobs.schema), jobs[100:]], rechunk=True)
    return replace(log, jobs=joined.with_columns(job_id=pl.int_range(pl.len())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=POLICIES)
    parser.add_argument("--tasks", type=int, nargs="+", default=[2000, 20_000, 200_000])
    parser.add_argument("--procs", type=int, default=256)
    parser.add_argument("--jobs", type=int, default=1000, help="how many ordinary jobs")
    given = parser.parse_args()
    ordinary = bide.generate(given.jobs, procs=given.procs, seed=1)
    logs = [with_array(ordinary, tasks) for tasks in given.tasks]

    def row(policy: str) -> list[str]:
        seconds = [engine_seconds(log, policy) for log in logs]
        ratios = ", ".join(f"{later / earlier:.0f}" for earlier, later in pairwise(seconds))
        return [f"`{policy}`", *(f"{1000 * each:,.1f} ms" for each in seconds), ratios]

    headers = ["Policy", *(f"{tasks:,} tasks" for tasks in given.tasks), "Ratios"]
    print_table(headers, map(row, given.policies))


if __name__ == "__main__":
    main()
