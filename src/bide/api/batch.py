"""`bide.describe`, `bide.compare` and `bide.explain`.

Each runs one study and returns its table. If `report` names a file, it also writes an HTML page
there, and if `charts` names a folder, it saves the page's charts there as pictures.
"""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from bide.batch.studies.comparison import GROUPINGS, Evaluator, default_policies
from bide.batch.studies.effort import left_out_sentence
from bide.batch.studies.explanation import require_model, run_explanation
from bide.batch.studies.report import BatchReport, Span, run_comparison, run_description
from bide.batch.studies.schedulers import PolicyLike, label_of, resolve_judged
from bide.batch.studies.trial import Trial, Windows, what_ifs
from bide.batch.views import explanation
from bide.batch.views.report import comparison_page, description_page
from bide.batch.workload.jobs import Workload, require_workload
from bide.batch.workload.on_site import OnSite
from bide.common.arguments import listed
from bide.common.errors import InputError, caveat, require_name
from bide.common.progress import Progress, silent
from bide.io.sources import PathLike
from bide.render.parts import frame_of
from bide.render.pictures import check_chart_path, save_chart
from bide.render.report import python_call
from bide.slurm.views.site import site_sections


def describe(
    workload: Workload,
    *,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    span: Span = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Return one row of facts about a workload. `skipped` and `adjusted` list reasons with counts.

    `report` is a file for an HTML page, and `charts` a folder for its charts. `span` is the time
    that its Gantt chart covers.
    """
    require_workload(workload)
    call = python_call("describe", workload, span=span)
    wanted = BatchReport.with_span(report, charts, span, call)
    facts, data = run_description(workload, None, wanted, progress)
    if wanted and data:
        wanted.save(description_page(facts, data, site_sections(workload)), progress)
    tallies = {
        key: [{"reason": reason, "jobs": count} for reason, count in facts[key].items()]
        for key in ("skipped", "adjusted")
    }
    reasons = pl.List(pl.Struct({"reason": pl.String, "jobs": pl.Int64}))
    return pl.DataFrame([facts | tallies], schema_overrides=dict.fromkeys(tallies, reasons))


def compare(
    workload: Workload,
    policies: Iterable[PolicyLike] | PolicyLike | None = None,
    *,
    procs: int | Iterable[int] | None = None,
    load: float | Iterable[float] = 1,
    windows: Windows = None,
    trim: float = 0,
    by: str | None = None,
    baselines: bool = False,
    seed: int = 0,
    threads: int | None = None,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    span: Span = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Return one row per policy, with its figures and their change from the first policy's.

    Without `policies`, a default one that is far too slow is left out, with a warning.
    `procs` and `load` may be lists, and every policy then runs at each pair of them.
    `by` is width, request, user, partition, qos, account or month, and gives one row per policy
    and group instead.
    `baselines` adds rows for each model's base and best simple policy.
    `report`, `charts` and `span` are as in `describe`.
    """
    defaults = default_policies(isinstance(workload, OnSite))
    asked = [resolve_judged(each) for each in listed(defaults if policies is None else policies)]
    if by is not None:
        require_name("breakdown", by, GROUPINGS)
    trials = what_ifs(Trial(workload, windows, seed, trim), procs, load)
    if not asked or not trials:
        raise InputError("there is nothing to compare: policies, procs or load is an empty list.")
    names = list(map(label_of, asked))
    shown_load = listed(load) != [1] and load
    chosen = {"procs": procs, "load": shown_load, "windows": windows, "trim": trim or None}
    call = python_call("compare", workload, policies=names, **chosen, seed=seed, span=span)
    wanted = BatchReport.with_span(report, charts, span, call)
    # A page always shows a model beside its baselines, even if the frame leaves them out.
    evaluator = Evaluator(trials, asked, baselines or bool(wanted), [by] if by else [])
    if policies is None:
        evaluator = replace(evaluator, optional=asked)
    found, data = run_comparison(evaluator, wanted, threads, progress)
    if wanted and data:
        wanted.save(comparison_page(data), progress)
    if found.left_out:
        caveat(f"{left_out_sentence(found.left_out)} A policy that you name always runs.")
    rows = found.breakdowns if by else found.results + found.baselines
    shown = {row["policy"] for row in found.results}
    return frame_of([row for row in rows if baselines or row["policy"] in shown])


def explain(
    model: PolicyLike,
    workload: Workload,
    *,
    windows: Windows = None,
    seed: int = 0,
    out: PathLike | None = None,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    span: Span = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Return one row per feature, beginning with the one that matters most to the model.

    `out` is a .png, .svg or .pdf file for the learning curve and each feature's distribution.
    `report`, `charts` and `span` are as in `describe`.
    """
    opened = require_model(model)
    if out is not None:
        check_chart_path(out)
    trial = Trial(workload, windows, seed)
    call = python_call("explain", workload, model=opened, windows=windows, seed=seed, span=span)
    wanted = BatchReport.with_span(report, charts, span, call)
    found = run_explanation(trial, opened, None, wanted, progress)
    if out is not None:
        save_chart(explanation.chart(found), out)
    if wanted:
        wanted.save(explanation.page(found), progress)
    return found.insight.features
