"""Printing a comparison, which several commands end with."""

from typing import Any

from bide.batch.facts import identity
from bide.cli import terminal
from bide.report import tables
from bide.studies.compare import Comparison
from bide.studies.trial import Trial


def show_comparison(trial: Trial, found: Comparison, settings: dict[str, Any], json: bool) -> None:
    workload = identity(trial.workload)
    if json:
        settings = settings | {"intervals_over": trial.units}
        terminal.show_json(settings=settings, workload=workload, **found._asdict())
    else:
        body = tables.comparison(found.results + found.baselines, found.learned, trial.units)
        terminal.show([*tables.heading(workload, trial.windows), "", *body])
