from typing import Annotated

from cyclopts import Parameter

from bide.batch.formats.output import check_schedule_path
from bide.cli import options, terminal
from bide.cli.results import show_comparison
from bide.report.text import plain
from bide.studies.compare import run_comparison
from bide.studies.contestants import resolve
from bide.studies.replay import run_replay
from bide.studies.trial import Trial


def command(
    log: options.Log,
    /,
    *,
    policy: Annotated[str, Parameter(alias="-p")] = "easy",
    out: str | None = None,
    jobs: options.Selection = options.WHOLE_LOG,
    windows: options.Windows = None,
    plugin: options.Plugins = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Replay a log under one policy.

    Parameters
    ----------
    policy
        A spec such as easy:saf,starve=2d, or a model file.
    out
        Write a row a job, as .csv, .parquet or .swf.
    """
    options.load_plugins(plugin)
    contestant, settings = resolve(policy), jobs.settings(seed, windows)
    if out is not None:
        options.require_other_file(out, log)
        check_schedule_path(out, windows is not None)
    with terminal.progress() as progress:
        trial = Trial(jobs.read(log, progress), windows, seed)
        known = {} if out is None else {contestant: run_replay(trial, contestant, out, progress)[0]}
        found = run_comparison(trial, [contestant], True, threads, progress, known)
    show_comparison(trial, found, settings, json)
    if out is not None and not json:
        terminal.show(["", plain(f"Wrote {out}")])
