"""What an inspector has learned: how the decisions that it rejects differ from all of them."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.agents.inspector.features import in_natural_units
from bide.batch.agents.model import Model
from bide.batch.engine.loop import Action
from bide.batch.policy import parse_policy
from bide.batch.workload import Workload
from bide.errors import InputError
from bide.learn.dense import Floats
from bide.progress import Progress, silent
from bide.report.page import Figure, Section
from bide.report.pictures import check_chart_path, save_chart
from bide.report.tables import feature_contrasts
from bide.sources import PathLike
from bide.studies.contest import Contest
from bide.studies.contestants import Contestant, PolicyLike, driver_of, resolve
from bide.studies.reports import Report, Span, python_call
from bide.studies.trial import Outcome, Trial, Windows

_MOST_KEPT = 400_000
_POINTS_A_CURVE = 120


class Explanation(NamedTuple):
    decisions: int
    rejections: int
    features: pl.DataFrame
    distributions: pl.DataFrame
    """feature, decisions (all, rejected or accepted), value, and the share at or below it."""
    outcome: Outcome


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
    """A row a feature, the one that best tells rejections from acceptances first.

    `out` gets the learning curve and each feature's distribution, as .png, .svg or .pdf.
    `report` gets an HTML page, and the folder `charts` its charts. `span` is the Gantt chart's.
    """
    opened = require_model(model)
    if out is not None:
        check_chart_path(out)
    trial = Trial(workload, windows, seed)
    call = python_call("explain", workload, model=opened, windows=windows, seed=seed, span=span)
    wanted = Report.asked(report, charts, span, call)
    return run_explanation(trial, opened, out, progress, wanted).features


def require_model(model: PolicyLike | Contestant) -> Model:
    opened = resolve(model)
    if not isinstance(opened, Model):
        raise InputError(f"'{opened}' has learned nothing to explain. Give a model file.")
    return opened


def run_explanation(
    trial: Trial,
    model: Model,
    out: PathLike | None,
    progress: Progress,
    report: Report | None = None,
) -> Explanation:
    if report:
        report.span_in(trial.workload)
    sample = _Sample(trial.seed)
    outcome = trial.run(driver_of(model, sample.add), progress)
    features, rejected = sample.decisions()
    rows, curves = [], []
    for name, scaled in zip(model.settings.feature_names, features.T, strict=True):
        values = in_natural_units(name, scaled)
        rows.append({"feature": name} | _contrast(values[~rejected], values[rejected]))
        groups = {"all": values, "rejected": values[rejected], "accepted": values[~rejected]}
        for group, chosen in groups.items():
            curves.append(
                _distribution(chosen).with_columns(feature=pl.lit(name), decisions=pl.lit(group))
            )
    table = pl.DataFrame(rows).cast({key: pl.Float64 for key in rows[0] if key != "feature"})
    table = table.with_columns(rejection_rate=sample.rejections / sample.count).sort(
        "separation", descending=True, maintain_order=True
    )
    found = Explanation(sample.count, sample.rejections, table, pl.concat(curves), outcome)
    if out is not None or report:
        _draw(found, trial, model, out, report, progress)
    return found


def _draw(
    found: Explanation,
    trial: Trial,
    model: Model,
    out: PathLike | None,
    report: Report | None,
    progress: Progress,
) -> None:
    from bide.report.charts import learning
    from bide.studies import pages

    title = (
        f"{model.label} rejected {found.rejections / found.decisions:.1%} of "
        f"{found.decisions:,} decisions on {trial.workload.name.rpartition('/')[2]}"
    )
    chart = learning.explanation(title, model.settings.metric, model.curve, found.distributions)
    if out is not None:
        save_chart(chart, out)
    if report:
        first = parse_policy(report.site.policy) if report.site else model.settings.policy
        contest = Contest([trial], [first, model], from_config=bool(report.site))
        compared = contest.run(None, progress, {(trial, model): found.outcome})
        learned = Section(
            "What it has learned", [feature_contrasts(found.features), Figure("learned", chart)]
        )
        report.save(pages.of_comparison(compared, report, progress, model, [learned]), progress)


class _Sample:
    """Counts every decision, and keeps a random share that halves whenever it grows too large."""

    def __init__(self, seed: int) -> None:
        self.count = self.rejections = self._kept = 0
        self._share = 1.0
        self._rng = np.random.default_rng(seed)
        self._pieces: list[tuple[Floats, NDArray[np.bool_]]] = []

    def add(self, features: Floats, actions: NDArray[np.int8]) -> None:
        rejected = actions == Action.REJECT
        self.count += len(actions)
        self.rejections += int(rejected.sum())
        self._keep(features, rejected, self._share)
        if self._kept > _MOST_KEPT:
            so_far = self.decisions()
            self._pieces, self._kept, self._share = [], 0, self._share / 2
            self._keep(*so_far, 0.5)

    def decisions(self) -> tuple[Floats, NDArray[np.bool_]]:
        features, rejected = map(np.concatenate, zip(*self._pieces, strict=True))
        return features, rejected

    def _keep(self, features: Floats, rejected: NDArray[np.bool_], share: float) -> None:
        chosen = self._rng.random(len(rejected)) < share
        self._pieces.append((features[chosen], rejected[chosen]))
        self._kept += int(chosen.sum())


def _contrast(accepted: NDArray[np.float64], rejected: NDArray[np.float64]) -> dict[str, Any]:
    """`separation` is the largest gap between the two distributions, from 0 to 1."""
    everything = np.concatenate([accepted, rejected])
    separation = None
    if len(accepted) and len(rejected):
        at = np.unique(everything)
        separation = np.abs(_share_up_to(accepted, at) - _share_up_to(rejected, at)).max()
    groups = {"all": everything, "accepted": accepted, "rejected": rejected}
    medians = {f"median_{k}": np.median(v) if len(v) else None for k, v in groups.items()}
    return medians | {"separation": separation}


def _distribution(values: NDArray[np.float64]) -> pl.DataFrame:
    shares = np.linspace(0, 1, _POINTS_A_CURVE)
    at = np.unique(np.quantile(values, shares, method="nearest")) if len(values) else values
    return pl.DataFrame({"value": at, "share": _share_up_to(values, at)})


def _share_up_to(values: NDArray[np.float64], at: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.searchsorted(np.sort(values), at, side="right") / max(len(values), 1)
