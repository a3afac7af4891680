"""`bide.advise` and `bide.demo`: run the advice study, write its report, and wrap its result."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from bide.batch.agents.model import Model
from bide.batch.policy.spec import Policy
from bide.batch.studies.advice.holdout import Loser, Period, second_half
from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.studies.advice.study import AdviceResult, AdviceStudy
from bide.batch.studies.report import BatchReport, Span, report_data
from bide.batch.studies.schedulers import PolicyLike, label_of, resolve
from bide.batch.views.advice import RATIOS, AdviceView, as_json
from bide.batch.views.comparison import left_out_lines, side_by_side
from bide.batch.workload.jobs import Workload, require_workload
from bide.batch.workload.synthetic import generate
from bide.common.arguments import listed
from bide.common.errors import InputError, caveat, require_name
from bide.common.progress import Progress, silent
from bide.io.sources import PathLike
from bide.render.markup import inline_html
from bide.render.parts import frame_of
from bide.render.report import Report, python_call
from bide.runtime.threads import thread_count
from bide.slurm.site.config import read_config
from bide.slurm.site.policy import site_policy
from bide.slurm.studies.advice.deployable import SlurmSite
from bide.slurm.studies.advice.options import SiteOptions
from bide.slurm.studies.workload import SiteWorkload, refuse_on_site

if TYPE_CHECKING:
    from bide.api.site_advice import SiteAdvice

_JOBS = 50_000  # the size of the demo's workload
_SCHEMAS: dict[str, dict[str, Any]] = {
    "periods": Period.__annotations__,
    "losers": Loser.__annotations__,
    "tuning": {"policy": str, "copies": int}
    | {f"{name}_ratio": float for name in RATIOS}
    | {"within_limits": bool},
}
"""The columns of a frame that has no rows."""


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """The result of `bide.advise`. Print it to read the verdict."""

    recommended: str | Model | None
    """A spec or a model. None if the log cannot support a verdict."""
    model: Model | None
    """The best model that was trained, whether or not it is recommended."""
    _result: AdviceResult

    def __str__(self) -> str:
        return " ".join(line.text for line in AdviceView(self._result, full_specs=True).verdict())

    def __repr__(self) -> str:
        return f"<Advice {self.verdict}: {as_json(self._result)['recommended']}>"

    def _repr_html_(self) -> str:
        verdict = AdviceView(self._result, full_specs=True).verdict()
        return inline_html([*verdict, *side_by_side(self._result.comparison)])

    @property
    def verdict(self) -> str:
        """One of holds, unconfirmed, over_limit, keep and unsupported."""
        return self._result.evidence.verdict

    @property
    def slurm_conf(self) -> list[str]:
        """The lines to put in slurm.conf. They need both `deployable` and `slurm_config`."""
        return list(self._result.deployment.lines)

    @property
    def results(self) -> pl.DataFrame:
        """The table of `bide.compare` for the second half, with the baseline first."""
        return self._frame("results")

    @property
    def periods(self) -> pl.DataFrame:
        """The recommendation against the baseline, with one row per week or day."""
        return self._frame("periods")

    @property
    def loads(self) -> pl.DataFrame:
        """The recommendation against the baseline at 0.9, 1 and 1.1 times the load."""
        return self._frame("loads")

    @property
    def losers(self) -> pl.DataFrame:
        """The job sizes, time limits and users whose mean wait rises."""
        return self._frame("losers")

    @property
    def tuning(self) -> pl.DataFrame:
        """How each candidate did on resampled copies of the first half."""
        return self._frame("tuning")

    def _frame(self, name: str) -> pl.DataFrame:
        if rows := as_json(self._result)[name]:
            return frame_of(rows)
        return pl.DataFrame(schema=_SCHEMAS.get(name) or self.results.schema)


def advise(
    workload: Workload,
    *,
    policies: Iterable[PolicyLike] | PolicyLike = (),
    slurm_config: PathLike | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    span: Span = None,
    progress: Progress = silent,
    **brief: Any,
) -> "Advice | SiteAdvice":
    """Tune, train and choose on the first half of `workload`, and test the choice on the second.

    `brief` takes the options `promises`, `deployable`, `metric`, `max_wait_ratio`,
    `mean_wait_ratio`, `effort`, `agents` and `seed`, which `docs/advise.md` describes.
    `policies` are further candidates of your own. The baseline is `easy`, or the policy of
    `slurm_config`. The best model is saved to `out`.

    On a site the result is a `SiteAdvice`, and `out` is a new folder for the changed site. `brief`
    then also takes `p90_wait_ratio`, `priority_bound`, `keep_partitions` and `every`.
    """
    require_workload(workload)
    of_site = [each.name for each in fields(SiteOptions)]
    for name in brief:
        require_name("setting", name, [*(each.name for each in fields(AdviceOptions)), *of_site])
    site_options = SiteOptions(**{name: brief[name] for name in of_site if name in brief})
    options = AdviceOptions(**{name: brief[name] for name in brief if name not in of_site})
    own = [*map(resolve, listed(policies))]
    given = {"policies": list(map(label_of, own)), "slurm_config": slurm_config}
    call = python_call("advise", workload, **given, **brief, span=span)
    if isinstance(workload, SiteWorkload):
        from bide.api import site_advice  # A command on a pool must not wait for this import.

        refuse_on_site(slurm_config=slurm_config)
        on_site = site_advice.new_study(options, site_options, own, out, span)
        page = Report.asked(report, charts, call)
        return site_advice.run_site_advice(on_site, workload, out, page, threads, progress)
    site_options.require_unused()
    config = None if slurm_config is None else read_config(slurm_config)
    site = config and site_policy(config)
    wanted = BatchReport.with_span(report, charts, span, call)
    study = AdviceStudy(options, SlurmSite(config), site, own, out)
    result = run_advice(study, workload, wanted, threads, progress)
    for line in left_out_lines(result.comparison):
        caveat(line.text)
    chosen = result.recommended
    return Advice(str(chosen) if isinstance(chosen, Policy) else chosen, result.model, result)


def run_advice(
    study: AdviceStudy,
    workload: Workload,
    report: BatchReport | None,
    threads: int | None,
    progress: Progress,
) -> AdviceResult:
    """Run the study and write its report. Bad arguments are refused before the work starts."""
    thread_count(threads)
    if report is None:
        return study.run(workload, threads, progress)
    if study.out and report.path and Path(study.out).resolve() == Path(report.path).resolve():
        raise InputError(f"{study.out}: the model and the report need a file each.")
    report.span_in(second_half(workload))
    result = study.run(workload, threads, progress)
    data = report_data(result.comparison, report, progress, result.recommended or study.baseline)
    report.save(AdviceView(result).page(data), progress)
    return result


def demo(*, seed: int = 0, threads: int | None = None, progress: Progress = silent) -> pl.DataFrame:
    """Generate a workload, advise on it, and return the results on its unseen half."""
    return demo_advice(seed, threads, progress)[1].results


def demo_advice(seed: int, threads: int | None, progress: Progress) -> tuple[Workload, Advice]:
    workload = generate(_JOBS, seed=seed)
    advice = advise(workload, seed=seed, threads=threads, progress=progress)
    assert isinstance(advice, Advice)
    return workload, advice
