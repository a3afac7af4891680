from typing import Annotated, Any

from cyclopts import Parameter

from bide.batch.formats.output import check_schedule_path
from bide.cli import options, terminal
from bide.cli.results import show_comparison
from bide.errors import InputError
from bide.report.story import story_lines
from bide.report.text import plain
from bide.studies.compare import Contest
from bide.studies.contestants import resolve
from bide.studies.replay import run_replay
from bide.studies.why import Story, tell_story


def command(
    log: options.Log,
    /,
    *,
    policy: Annotated[str, Parameter(alias="-p")] = "easy",
    out: str | None = None,
    why: str | None = None,
    jobs: options.Selection = options.WHOLE_LOG,
    windows: options.Windows = None,
    trim: options.Trim = 0,
    by: options.By = None,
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
    why
        A job's id. Tells what that job was behind, what passed it, and when it was held back.
    """
    options.load_plugins(plugin)
    contestant, groupings = resolve(policy), options.groupings(by)
    settings = jobs.settings(seed, windows, trim)
    if jobs.has_lists and (out or why):
        raise InputError("--out and --why are of one replay. Give one --procs and one --load.")
    if why and windows:
        raise InputError("--why follows a job through one whole replay. Drop --windows.")
    if out is not None:
        options.require_other_file(out, log, jobs.downtime, policy, *(plugin or ()))
        check_schedule_path(out, windows is not None)
    with terminal.progress() as progress:
        trials = jobs.trials(log, windows, seed, trim, progress)
        story = None if why is None else tell_story(trials[0].workload, why, contestant, progress)
        known = {}
        if out is not None:
            known[trials[0], contestant] = run_replay(trials[0], contestant, out, progress)[0]
        found = Contest(trials, [contestant], by=groupings).run(threads, progress, known)
    told = {"why": _as_json(story)} if story else {}
    show_comparison(trials, found, settings, json, **told)
    if story and not json:
        terminal.show(["", *story_lines(*story)])
    if out is not None and not json:
        terminal.show(["", plain(f"Wrote {out}")])


def _as_json(story: Story) -> dict[str, Any]:
    return {
        "job": story.job,
        "behind": story.ahead["job_id"].to_list(),
        "passed_by": story.passed_by["job_id"].to_list(),
        "spells": story.spells.to_dicts(),
    }
