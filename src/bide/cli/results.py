"""Printing a comparison, which several commands end with."""

from collections.abc import Sequence
from typing import Any

from bide.batch.facts import identity
from bide.cli import terminal
from bide.report import comparison, tables
from bide.studies.compare import Comparison
from bide.studies.trial import Trial


def show_comparison(
    trials: Sequence[Trial], found: Comparison, settings: dict[str, Any], json: bool, **more: Any
) -> None:
    """`more` are further sections of the JSON document."""
    trial = min(trials, key=lambda each: (each.workload.procs, abs(each.workload.load - 1)))
    workload = identity(trial.workload)
    if json:
        settings = settings | {"intervals_over": trial.units}
        terminal.show_json(settings=settings, workload=workload, **found._asdict(), **more)
        return
    rows = found.results + found.baselines
    terminal.show(
        [
            *tables.heading(workload, trial.windows, trial.trim, several=len(trials) > 1),
            "",
            *comparison.comparison(rows, found.learned, trial.units),
            *comparison.breakdowns(found.breakdowns),
        ]
    )
