"""The command `bide advise`."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Annotated

import polars as pl
from cyclopts import Group, Parameter

from bide.api.advice import run_advice
from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.studies.advice.study import AdviceStudy
from bide.batch.studies.schedulers import resolve
from bide.batch.views.advice import AdviceView, as_json
from bide.batch.workload.facts import identity
from bide.batch.workload.jobs import Workload
from bide.cli import options, terminal
from bide.cli.selection import NO_BATCH_REPORT, WHOLE_LOG, BatchReportFlags, Policies, Selection
from bide.render.parts import GAP, Line, plain, wrote
from bide.slurm.studies.advice.deployable import SlurmSite
from bide.slurm.studies.advice.options import SiteOptions

_DEFAULTS, _SITE_DEFAULTS = AdviceOptions(), SiteOptions()
_ADVICE, _ON_SITE = Group("What to advise", sort_key=0), Group("For a site", sort_key=0.5)


def advise(
    *log: options.Log,
    out: str | None = None,
    policy: Policies = None,
    advice: Annotated[AdviceOptions, Parameter(name="*", group=_ADVICE)] = _DEFAULTS,
    on_site: Annotated[SiteOptions, Parameter(name="*", group=_ON_SITE)] = _SITE_DEFAULTS,
    jobs: Selection = WHOLE_LOG,
    page: BatchReportFlags = NO_BATCH_REPORT,
    plugin: options.Plugins = None,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Tune, train and choose on the first half of a log, and judge the choice on the second.

    Parameters
    ----------
    out
        For a site, write the changed site to this new folder, with the steps to apply and undo the
        change. For a log alone, save the best model in this file, even if it is not recommended.
    policy
        A spec or a model file to add to the candidates. Repeat it for each. For a site, it names
        the ranker to steer with.
    """
    options.load_plugins(plugin)
    inputs = [*log, *(policy or ()), *(plugin or ())]
    if out is not None:
        options.require_other_file(out, *inputs, *jobs.files, page.report)
    own = jobs.anonymous([*map(resolve, policy or ())])
    if jobs.on_site(log):
        # A command on a pool must not wait for these imports.
        from bide.api import site_advice
        from bide.slurm.views import advice as view

        asked = site_advice.new_study(advice, on_site, own, out, page.span)
        settings, wanted = jobs.settings(), jobs.report(page, inputs)
        with terminal.progress() as progress:
            workload = jobs.read(log, progress)
            found = site_advice.run_site_advice(
                asked, workload, out, wanted, threads, progress
            )._found
        if json:
            terminal.show_json(**view.document(found, settings), **jobs.site_json(workload))
        else:
            written = wrote(out if found.worth_doing else None, page.report, page.charts)
            terminal.show([*view.lines(found), *written])
        return
    on_site.require_unused()
    slurm = SlurmSite(jobs.config, jobs.anonymize)
    study = AdviceStudy(advice, slurm, jobs.nearest, own, out, jobs.anonymize)
    settings = jobs.settings() | asdict(advice) | {"agents": advice.trained}
    report = page.of_jobs(jobs, inputs)
    with terminal.progress() as progress:
        workload = jobs.read(log, progress)
        result = run_advice(study, workload, report, threads, progress)
    if json:
        sections = as_json(result) | jobs.site_json(workload)
        terminal.show_json(settings=settings, workload=identity(workload), **sections)
    else:
        written = wrote(out if result.saved else None, page.report, page.charts)
        terminal.show(
            [*AdviceView(result).terminal(workload), *_offer(workload, log, jobs), *written]
        )


def _offer(workload: Workload, log: Sequence[str], jobs: Selection) -> Iterator[Line]:
    """Offer advice on a site, for a log with a resource manager's partitions and waits."""
    if (
        workload.jobs.schema.get("partition") == pl.String
        and workload.jobs["recorded_wait"].count()
    ):
        reading = {
            name: getattr(jobs, name) for name in ("columns", "timezone", "dates", "decimal")
        }
        flags = Selection(**reading, anonymize=jobs.anonymize).flags()
        named = shlex.join([*(["LOG"] if jobs.anonymize else log), *flags])
        yield from (GAP, plain("For advice in Slurm's own settings, infer the site from this log:"))
        yield plain(f"bide calibrate {named} --out site/ && bide advise site/", "code")
