"""The commands describe, replay, compare, explain and check, which all read a job log."""

from typing import Any

from bide.api.logs import run_check, run_why
from bide.batch.policy.spec import SITE_POLICY
from bide.batch.studies.comparison import Evaluator, default_policies
from bide.batch.studies.explanation import require_model, run_explanation
from bide.batch.studies.replay import run_replay, schedule_file
from bide.batch.studies.report import run_comparison, run_description
from bide.batch.studies.schedulers import resolve_judged
from bide.batch.studies.trial import Trial
from bide.batch.views import comparison, explanation
from bide.batch.views import why as pool_why
from bide.batch.views.log import check_lines, description
from bide.batch.views.report import comparison_page, description_page
from bide.batch.workload.facts import identity
from bide.batch.workload.on_site import notes_of
from bide.cli import options, terminal
from bide.cli.options import Json, Log, Plugins, Seed, Threads, Trim, Windows
from bide.cli.selection import (
    NO_BATCH_REPORT,
    WHOLE_LOG,
    BatchReportFlags,
    By,
    OnePolicy,
    Policies,
    Selection,
    groupings,
)
from bide.common.errors import InputError
from bide.render.parts import GAP, plain, wrote
from bide.render.pictures import check_chart_path, save_chart
from bide.slurm.studies.summary import site_summary
from bide.slurm.studies.why import SiteStory
from bide.slurm.studies.workload import SiteWorkload
from bide.slurm.views import why as site_why
from bide.slurm.views.site import site_sections, summary_lines

INVALID = 1  # the exit status of `bide check` for a schedule with a fault
_MOST_FAULTS_IN_JSON = 1000  # a schedule of another log has a fault for every job


def describe(
    *log: Log,
    jobs: Selection = WHOLE_LOG,
    report: BatchReportFlags = NO_BATCH_REPORT,
    json: Json = False,
) -> None:
    """What is in a log, and what cleaning did to it."""
    settings, wanted = jobs.settings(), report.of_jobs(jobs, log)
    with terminal.progress() as progress:
        workload = jobs.read(log, progress)
        facts, data = run_description(workload, jobs.nearest, wanted, progress)
        if wanted and data:
            wanted.save(description_page(facts, data, site_sections(workload)), progress)
    if json:
        more = jobs.site_json(workload)
        if isinstance(workload, SiteWorkload):
            more["site"] |= site_summary(workload.site)
        terminal.show_json(settings=settings, workload=facts, **more)
    else:
        notes = comparison.site_lines(notes_of(workload) or jobs.nearest)
        terminal.show([*description(facts), *summary_lines(workload), *notes, *report.written()])


def replay(
    *log: Log,
    policy: OnePolicy = None,
    out: str | None = None,
    out_format: str | None = None,
    why: str | None = None,
    jobs: Selection = WHOLE_LOG,
    windows: Windows = None,
    trim: Trim = 0,
    by: By = None,
    plugin: Plugins = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Replay a log under one policy.

    Parameters
    ----------
    policy
        A model file, or a spec such as easy:sjf, which backfills with the shortest time limit
        first. 'bide policies' explains every term. Default: slurm for a site, which is its own
        scheduler, and otherwise easy, which backfills in order of arrival.
    out
        Write the schedule, with one row per job, to a .csv, .parquet or .swf file.
    out_format
        Give batsim to write --out in the form of Batsim's jobs.csv.
    why
        Explain the wait of the job with this id: what it was behind, and what passed it.
    """
    options.load_plugins(plugin)
    default = SITE_POLICY if jobs.on_site(log) else jobs.nearest.policy if jobs.nearest else "easy"
    [scheduler], by = (
        jobs.anonymous([resolve_judged(default if policy is None else policy)]),
        groupings(by),
    )
    settings = jobs.settings(seed, windows, trim)
    if jobs.has_lists and (out or why):
        raise InputError("--out and --why are of one replay. Give one --procs and one --load.")
    if why and windows:
        raise InputError("--why follows a job through one whole replay. Drop --windows.")
    if out is not None:
        options.require_other_file(out, *log, *jobs.files, policy, *(plugin or ()))
    file = schedule_file(out, out_format, windows is not None)
    with terminal.progress() as progress:
        trials = jobs.trials(log, windows, seed, trim, progress)
        evaluator = Evaluator(trials, jobs.with_site([scheduler]), by=by, site=jobs.nearest)
        workload = trials[0].workload
        story = None if why is None else run_why(workload, why, scheduler, progress)
        found = run_replay(evaluator, scheduler, file, threads, progress)
    view: Any = site_why if isinstance(story, SiteStory) else pool_why
    if json:
        more = jobs.site_json(workload) | ({"why": view.story_document(story)} if story else {})
        terminal.show_json(**comparison.document(found, settings), **more)
    else:
        told = [GAP, *view.story_lines(story, workload)] if story else []
        terminal.show([*comparison.lines(found), *told, *wrote(out)])


def compare(
    *log: Log,
    policy: Policies = None,
    jobs: Selection = WHOLE_LOG,
    report: BatchReportFlags = NO_BATCH_REPORT,
    windows: Windows = None,
    trim: Trim = 0,
    by: By = None,
    plugin: Plugins = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Many policies side by side, each against the first.

    Parameters
    ----------
    policy
        A spec or a model file. Repeat it for each policy, and name the baseline first. Default: a
        set of common policies, less any that would take far longer than the rest.
    """
    options.load_plugins(plugin)
    specs = policy or default_policies(jobs.on_site(log))
    asked = jobs.with_site(jobs.anonymous([*map(resolve_judged, specs)]))
    settings, by = jobs.settings(seed, windows, trim), groupings(by)
    wanted = report.of_jobs(jobs, [*log, *(policy or ()), *(plugin or ())])
    with terminal.progress() as progress:
        trials = jobs.trials(log, windows, seed, trim, progress)
        optional = () if policy else asked
        evaluator = Evaluator(trials, asked, by=by, site=jobs.nearest, optional=optional)
        found, data = run_comparison(evaluator, wanted, threads, progress)
        if wanted and data:
            wanted.save(comparison_page(data), progress)
    if json:
        site = jobs.site_json(trials[0].workload)
        terminal.show_json(**comparison.document(found, settings), **site)
    else:
        terminal.show([*comparison.lines(found), *report.written()])


def explain(
    model: str,
    /,
    *log: Log,
    out: str | None = None,
    jobs: Selection = WHOLE_LOG,
    report: BatchReportFlags = NO_BATCH_REPORT,
    windows: Windows = None,
    plugin: Plugins = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """What a model has learned: which decisions it rejects, or which jobs it favours.

    Parameters
    ----------
    model
        A model file from 'bide train'.
    out
        Draw the learning curve and each feature's distribution, as .png, .svg or .pdf.
    """
    options.load_plugins(plugin)
    jobs.require_pool(log, "explain")
    [named], settings = jobs.anonymous([require_model(model)]), jobs.settings(seed, windows)
    inputs = [*log, model, *(plugin or ())]
    wanted = report.of_jobs(jobs, inputs)
    if out is not None:
        options.require_other_file(out, *inputs, *jobs.files)
        check_chart_path(out)
    with terminal.progress() as progress:
        trial = Trial(jobs.read(log, progress), windows, seed)
        found = run_explanation(trial, require_model(named), jobs.nearest, wanted, progress)
        if out is not None:
            save_chart(explanation.chart(found), out)
        if wanted:
            wanted.save(explanation.page(found), progress)
    if json:
        terminal.show_json(settings=settings, **explanation.document(found))
    else:
        hint = [GAP, plain("Add --report FILE.html for charts.")]
        terminal.show([*explanation.lines(found), *([*wrote(out), *report.written()] or hint)])


def check(
    schedule: str,
    /,
    *,
    log: list[str],
    jobs: Selection = WHOLE_LOG,
    json: Json = False,
) -> int:
    """Is a schedule, from any program, valid for a log? The exit status is 1 if it is not.

    Parameters
    ----------
    schedule
        A CSV or Parquet file with the columns job_id and start, or an SWF file with waits. For a
        site, give the --out of 'bide replay', or a log with NodeList.
    log
        The job log. Repeat it for each of several files.
    """
    settings = jobs.settings()
    with terminal.progress() as progress:
        workload = jobs.read(log, progress)
        found = run_check(schedule, workload, progress)
    if json:
        terminal.show_json(
            settings=settings,
            workload=identity(workload),
            valid=found.faults.is_empty(),
            jobs=found.jobs,
            windows=found.windows,
            promises=found.promises,
            fault_count=len(found.faults),
            faults=found.faults.head(_MOST_FAULTS_IN_JSON).fill_nan(None).to_dicts(),
        )
    else:
        terminal.show(check_lines(schedule, found, jobs.on_site(log)))
    return 0 if found.faults.is_empty() else INVALID
