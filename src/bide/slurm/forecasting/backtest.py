"""`bide.slurm.backtest`: forecasts made in a log's past, against what then happened."""

from dataclasses import replace

import numpy as np
import polars as pl

from bide.batch.policy import Policy, parse_policy
from bide.batch.site import read_slurm_config
from bide.batch.workload import Workload, require_workload
from bide.durations import period
from bide.errors import InputError, require_seed
from bide.progress import Progress, silent
from bide.slurm.forecasting.correction import Cases, had_to_wait, look_back, ranges
from bide.slurm.forecasting.futures import waits_by_requests
from bide.slurm.forecasting.scene import recorded_jobs
from bide.sources import PathLike
from bide.studies.contestants import PolicyLike
from bide.studies.replay import replay

_TIMES = ("forecast_at", "start", "start_low", "start_likely", "start_high", "start_by_requests")


def backtest(
    workload: Workload,
    *,
    policy: PolicyLike | None = None,
    slurm_config: PathLike | None = None,
    history: str | int = "14d",
    seed: int = 0,
    progress: Progress = silent,
) -> pl.DataFrame:
    """A row a forecast, made a minute after a job arrived that still waited, from what was known.

    The starts are the recorded ones, or with `policy` those of a replay.
    """
    require_workload(workload)
    require_seed(seed)
    span = period("history", history)
    site = parse_policy(read_slurm_config(slurm_config).policy) if slurm_config else Policy("easy")
    if policy is None and workload.load != 1:
        raise InputError(
            "recorded starts are of the log's own load. Drop --load, or give --policy."
        )
    if policy is not None:
        waits = replay(workload, policy, progress=progress)["wait"]
        workload = replace(workload, jobs=workload.jobs.with_columns(recorded_wait=waits))
    jobs = recorded_jobs(workload)
    rows = had_to_wait(jobs, span)
    if not len(rows):
        fix = "Give --policy easy to test on a replay." if policy is None else "Give a busier log."
        raise InputError(f"{workload.name} has no job that is known to have waited. {fix}")
    past: list[Cases] = []
    times = np.zeros((len(rows), len(_TIMES)), np.int64)
    for done, row in enumerate(rows):
        scene, place, simulated, cases = look_back(int(row), jobs, workload.procs, site, span, seed)
        past = [each for each in past if each.moment[0] > scene.now - span]
        alone = scene._replace(waiting=scene.waiting.only(slice(place, place + 1)))
        found = ranges(alone, simulated[:, [place]], Cases.joined(past))[0][0]
        planned = waits_by_requests(scene)[place]
        times[done] = scene.now, jobs.start[row], *(scene.now + found), scene.now + planned
        past.append(cases)
        progress("Forecasting", done / len(rows))
    known = workload.jobs.filter(pl.col("recorded_wait").is_not_null())
    described = known["job_id", "user", "procs", "request"][rows]
    return described.hstack(pl.DataFrame(times, _TIMES, orient="row"))


def summary(forecasts: pl.DataFrame) -> dict[str, float]:
    start = pl.col("start")
    return forecasts.select(
        jobs=pl.len(),
        median_wait=(start - pl.col("forecast_at")).median(),
        median_error=(pl.col("start_likely") - start).abs().median(),
        median_error_by_requests=(pl.col("start_by_requests") - start).abs().median(),
        covered=start.is_between("start_low", "start_high").mean(),
        earlier=(start < pl.col("start_low")).mean(),
        later=(start > pl.col("start_high")).mean(),
    ).row(0, named=True)
