"""`bide.sweep`, which reads its logs as `bide.read` does."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from bide.api.logs import read
from bide.batch.studies.schedulers import PolicyLike
from bide.batch.studies.sweep.grid import Grid, Part, TrainingLike, parse_candidates, parse_split
from bide.batch.studies.sweep.sweep import prepare_folder, run_sweep
from bide.batch.studies.trial import Windows, parse_windows
from bide.batch.views.sweep import sweep_page
from bide.batch.workload.columns import MAX_PROCS
from bide.batch.workload.jobs import Workload
from bide.batch.workload.on_site import OnSite
from bide.common.arguments import listed
from bide.common.errors import caveat, require_whole
from bide.common.progress import Progress, silent
from bide.common.units import counted
from bide.io.sources import PathLike
from bide.render.frames import Results
from bide.render.report import Report, python_call
from bide.slurm.site.folder import is_site_folder
from bide.workers.backend import Backend


def sweep(
    logs: Iterable[Workload | PathLike] | Workload | PathLike,
    policies: Iterable[PolicyLike] | PolicyLike | None = None,
    *,
    out: PathLike,
    train: Iterable[TrainingLike] | TrainingLike = (),
    procs: int | Iterable[int] | None = None,
    load: float | Iterable[float] = 1,
    seeds: int | Iterable[int] = 0,
    part: Part = None,
    train_part: Part = None,
    windows: Windows = None,
    trim: float = 0,
    workers: int | None = None,
    scheduler: Any = None,
    slurm: Mapping[str, Any] | None = None,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Run every combination of log, machine size, load, seed and policy, and return one row each.

    The rows are kept in the folder `out`, so a second call runs only those that are missing.

    `train` adds agents, such as "irls starve=2d", which are trained on `train_part` of each log
    for each seed. By default that is the first half, and `part`, which is evaluated, is the rest.

    The work runs in `workers` local processes, on a Dask `scheduler` (an address, a client or a
    cluster), or in Slurm jobs, as with `slurm={"jobs": 4, "cores": 8}`. A combination that fails
    has "failed" as its `status`, and the reason as its `error`.

    `report` is a file for an HTML page, and `charts` a folder for its charts.
    """
    given, backend = listed(logs), Backend(workers, scheduler, slurm)
    on_site = any(isinstance(each, OnSite) or is_site_folder(each) for each in given)
    candidates = parse_candidates(policies, train, on_site)
    split = parse_split(part, train_part, candidates)
    sizes = None if procs is None else listed(procs)
    for size in sizes or ():
        require_whole("procs", size, 1, MAX_PROCS)
    folder = prepare_folder(out, given)
    chosen = {"procs": procs, "load": load, "seeds": seeds, "part": part, "windows": windows}
    call = python_call("sweep", given, policies=list(map(str, candidates)), out=out, **chosen)
    wanted = Report.asked(report, charts, call)
    workloads = [
        read(each, procs=min(sizes or (), default=None), progress=progress)
        if isinstance(each, str | os.PathLike)
        else each
        for each in given
    ]
    loads, seeds = (list(dict.fromkeys(listed(each))) for each in (load, seeds))
    sizes = sizes and list(dict.fromkeys(sizes))
    lists, by_default = (candidates, sizes, loads, seeds), policies is None and not split.train
    grid = Grid(workloads, split, *lists, parse_windows(windows), trim, by_default)
    result = run_sweep(grid, folder, backend, progress)
    if wanted:
        wanted.save(sweep_page(result, wanted.command), progress)
    if result.failed:
        cells = counted(len(result.table), "cell")
        caveat(f"{result.failed:,} of {cells} failed. See the column 'error'.")
    return Results(result.table)
