"""The commands that only read from Slurm: `bide slurm forecast` and `bide slurm export`."""

import shlex
import time
from dataclasses import dataclass, replace
from typing import Annotated

import polars as pl
from cyclopts import Group, Parameter

from bide.batch.views import log as log_view
from bide.batch.workload.facts import identity
from bide.cli import options, terminal
from bide.cli.selection import Selection
from bide.common.arguments import names_in
from bide.common.errors import InputError, quote
from bide.common.units import counted
from bide.io.writing import names_a_folder
from bide.render.parts import plain
from bide.slurm.live.exporting.export import export
from bide.slurm.live.forecasting import backtest as backtesting
from bide.slurm.live.forecasting.forecast import forecast
from bide.slurm.views import live as views


@Parameter(name="*", group=Group("For a job that you have not yet submitted", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class NewJob:
    cpus: int | None = None
    """The number of CPUs that it would ask for."""
    nodes: int | None = None
    """The number of whole nodes, in place of --cpus."""
    gpus: int | None = None
    """The number of GPUs, in place of --cpus."""
    time: str | None = None
    """Its time limit, like 4h or 4:00:00."""


@Parameter(name="*", group=Group("To test the forecast on past jobs", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Backtest:
    backtest: str | None = None
    """Measure the forecast's error on the past jobs of this log or site's folder. This needs no
    Slurm, and the flags below apply only with it."""
    all_jobs: bool = False
    """Forecast every job as it arrives, and not only those that had to wait."""
    site: str | None = None
    """The site that the log's jobs ran on, as a folder of Slurm's files."""
    policy: str | None = None
    """Test against a replay under this policy, like easy, and not against the recorded waits."""
    procs: list[str] | None = None
    """The number of processors, in place of the log's."""
    part: str = "0:1"
    """Use only the jobs from fraction A to fraction B of the log."""
    slurm_config: str | None = None
    """For a log without a site, the slurm.conf to take the backfill settings from."""
    columns: str | None = None
    """Say which column of the log holds which field, and in which unit, like
    submit=queued_at,request=Timelimit:min."""
    timezone: str | None = None
    """The time zone of dates that give none, like Europe/Berlin."""


_NO_JOB, _NO_BACKTEST = NewJob(), Backtest()


def forecast_command(
    *,
    user: Annotated[list[str] | None, Parameter(alias="-u")] = None,
    job: Annotated[list[str] | None, Parameter(alias="-j")] = None,
    partition: list[str] | None = None,
    resource: str | None = None,
    history: str = "14d",
    new: NewJob = _NO_JOB,
    test: Backtest = _NO_BACKTEST,
    seed: options.Seed = 0,
    timeout: str = "30s",
    json: options.Json = False,
) -> None:
    """Say when each waiting job is likely to start, with a range.

    Parameters
    ----------
    user
        Show only the jobs of these users, separated by commas.
    job
        Show only these jobs or arrays, separated by commas.
    partition
        Forecast only for these partitions, separated by commas.
    resource
        What a job's size is counted in: cpus, nodes or gpus. Default: cpus.
    history
        How far back to read finished jobs, from which the forecast learns. With 0, sacct is not
        called.
    timeout
        How long to wait for one of Slurm's commands.
    """
    if test.backtest is not None:
        if new != _NO_JOB or user or job:
            raise InputError("--backtest is about a log. Drop the flags that ask of live jobs.")
        chosen = Selection(procs=test.procs, part=test.part, partition=partition, resource=resource)
        chosen = replace(chosen, site=test.site, columns=test.columns, timezone=test.timezone)
        _backtest(test, chosen, history, seed, json)
        return
    if test != _NO_BACKTEST:
        flag = next(name for name, value in vars(test).items() if value != vars(_NO_BACKTEST)[name])
        raise InputError(f"--{flag.replace('_', '-')} goes with --backtest LOG.")
    sizes = {name: n for name in ("cpus", "nodes", "gpus") if (n := getattr(new, name)) is not None}
    if len({*sizes, *filter(None, [resource])}) > 1:
        raise InputError("a forecast counts one resource. Give one of --cpus, --nodes and --gpus.")
    if sizes and (user or job):
        raise InputError("--user and --job choose among waiting jobs. Drop them for a new one.")
    if new.time is not None and new.time.isdigit():  # Slurm would read minutes, and bide seconds.
        raise InputError(f"--time {quote(new.time)} may be minutes or seconds. Write {new.time}m.")
    resource, size = next(iter(sizes.items()), (resource or "cpus", None))
    with terminal.progress() as progress:
        found = forecast(
            size=size,
            request=new.time,
            partition=partition,
            resource=resource,
            history=history,
            seed=seed,
            timeout=timeout,
            progress=progress,
        )
    if user:
        found = found.filter(pl.col("user").is_in(names_in(user)))
    if wanted := names_in(job):
        array = pl.col("job_id").str.split("_").list.first()
        found = found.filter(pl.col("job_id").is_in(wanted) | array.is_in(wanted))
    rows, now = found.to_dicts(), int(time.time())
    if json:
        settings = {"resource": resource, "history": history, "seed": seed}
        terminal.show_json(settings=settings, now=now, jobs=rows)
    elif not rows and (user or job):
        terminal.show([plain("No such job is waiting.")])
    else:
        terminal.show(views.new_job(rows, now) if sizes else views.forecasts(rows, now, resource))


def _backtest(test: Backtest, chosen: Selection, history: str, seed: int, json: bool) -> None:
    settings = chosen.settings(seed) | {"policy": test.policy, "history": history}
    settings["all_jobs"] = test.all_jobs
    with terminal.progress() as progress:
        workload = chosen.read([str(test.backtest)], progress)
        forecasts = backtesting.backtest(
            workload,
            policy=test.policy,
            slurm_config=test.slurm_config,
            history=history,
            all_jobs=test.all_jobs,
            seed=seed,
            progress=progress,
        )
    found = backtesting.summary(forecasts)
    if json:
        terminal.show_json(settings=settings, workload=identity(workload), backtest=found)
    else:
        terminal.show(views.backtest(found, test.all_jobs, log_view.heading(identity(workload))))


def export_command(
    *,
    out: str,
    since: str = "180d",
    until: str | None = None,
    slice: str = "7d",
    pause: str = "1s",
    timeout: str = "5m",
    anonymize: bool = False,
    json: options.Json = False,
) -> None:
    """Write the whole site as a folder, or only the cluster's jobs as a log.

    Parameters
    ----------
    out
        A folder like site/, for the nodes, partitions, limits, settings and jobs. Or a file, for
        the jobs alone; add .gz or .zst to compress it.
    since
        Export the jobs from this date on, like 2024-03-01, or from this long ago, like 30d.
    until
        Export the jobs up to this date, or up to this long ago. Default: now.
    slice
        How much time one call of sacct covers. Shorter slices are easier on slurmdbd.
    pause
        How long to rest between two calls of sacct.
    timeout
        How long to wait for one of Slurm's commands.
    anonymize
        Replace every name in the folder, such as those of users, accounts, nodes and jobs. Job ids,
        dates and sizes remain.
    """
    settings = {"since": since, "until": until, "slice": slice}
    with terminal.progress() as progress:
        rows = export(
            out,
            since=since,
            until=until,
            slice=slice,
            pause=pause,
            timeout=timeout,
            anonymize=anonymize,
            progress=progress,
        )
    if json:
        terminal.show_json(settings=settings, out=out, rows=rows)
    else:
        what = counted(rows, "row")
        what = f"the site, and {what} of jobs" if names_a_folder(out) else what
        next_step = f"Next: bide diagnose {'' if rows else 'LOG --site '}{shlex.quote(out)}"
        terminal.show([plain(f"Wrote {out}: {what}."), plain(next_step, "dim")])
