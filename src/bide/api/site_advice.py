"""`bide.advise` on a site: runs the study, writes its folder and report, and wraps its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.studies.schedulers import Scheduler
from bide.batch.workload.jobs import Workload
from bide.common.errors import InputError, caveat
from bide.common.progress import Progress
from bide.io.sources import PathLike
from bide.render.markup import inline_html
from bide.render.parts import frame_of
from bide.render.report import Report
from bide.runtime.threads import thread_count
from bide.slurm.site.model import Site
from bide.slurm.studies.advice.deployment import require_new_folder, write_deployment
from bide.slurm.studies.advice.options import SiteOptions
from bide.slurm.studies.advice.study import STEERING, SiteAdviceResult, SiteAdviceStudy
from bide.slurm.studies.whatif import require_site
from bide.slurm.views import advice as view


@dataclass(frozen=True, eq=False, repr=False)
class SiteAdvice:
    """The result of `bide.advise` on a site. Print it to read the answer."""

    _found: SiteAdviceResult

    def __str__(self) -> str:
        return " ".join(view.answer(self._found))

    def __repr__(self) -> str:
        return f"<SiteAdvice {self.verdict}: {self.recommended}>"

    def _repr_html_(self) -> str:
        return inline_html(view.lines(self._found))

    @property
    def recommended(self) -> str | None:
        """The first half's choice: settings, steering, or None."""
        return self._found.choice.recommended

    @property
    def verdict(self) -> str:
        """One of holds, unconfirmed, over_limit, keep and unsupported."""
        return self._found.verdict

    @property
    def results(self) -> pl.DataFrame:
        """One row for today's site and for each answer, on the second half."""
        return frame_of(self._found.results)

    @property
    def site(self) -> Site:
        """The site with the advised settings, if any, which `bide.read` takes as `site`."""
        return self._found.deployed.site

    def to_dict(self) -> dict[str, Any]:
        """Return all the figures and lines, as `bide advise --json` prints them."""
        return view.document(self._found, {})


def new_study(
    options: AdviceOptions,
    site_options: SiteOptions,
    own: Sequence[Scheduler],
    out: PathLike | None,
    span: object,
) -> SiteAdviceStudy:
    """Refuse bad arguments before the log is read."""
    if span is not None:
        raise InputError("--span is for a Gantt chart, and advice on a site draws none.")
    if out is not None:
        require_new_folder(out)
    return SiteAdviceStudy(options, site_options, own)


def run_site_advice(
    study: SiteAdviceStudy,
    workload: Workload,
    out: PathLike | None,
    report: Report | None,
    threads: int | None,
    progress: Progress,
) -> SiteAdvice:
    thread_count(threads)
    found = study.run(require_site(workload, "advise"), threads, progress)
    if out is not None and not found.worth_doing:
        caveat(f"No change is advised, so {out} was not written.")
    elif out is not None:
        told = [*view.answer(found), *view.cautions(found), *(e.text for e in view.steps(found))]
        told.append(view.ABOUT_THE_FOLDER)
        write_deployment(out, found.deployed, told, workload.name)
        steered = found.deployments[found.worth_doing[-1]["scenario"]]
        if steered.change != found.deployed.change:
            write_deployment(Path(out, STEERING), steered, told, None)
    if report:
        report.save(view.page(found, report.command), progress)
    return SiteAdvice(found)
