"""Printing a comparison, which several commands end with."""

from collections.abc import Sequence
from typing import Any

from bide.batch.facts import identity
from bide.batch.policy import parse_policy
from bide.batch.site import SitePolicy
from bide.cli import terminal
from bide.report import comparison, tables
from bide.report.parts import GAP, Part
from bide.report.site import recorded_against_replayed, renamed, site_settings
from bide.studies.contest import Comparison
from bide.studies.contestants import Contestant
from bide.studies.trial import Trial

_SECTIONS = ("results", "baselines", "learned", "breakdowns", "fidelity")


def show_comparison(
    trials: Sequence[Trial],
    found: Comparison,
    settings: dict[str, Any],
    json: bool,
    site: SitePolicy | None = None,
    **more: Any,
) -> None:
    """`more` are further sections of the JSON document."""
    trial = min(trials, key=lambda each: (each.workload.procs, abs(each.workload.load - 1)))
    workload = identity(trial.workload)
    if json:
        settings = settings | {"intervals_over": trial.units}
        sections = {name: getattr(found, name) for name in _SECTIONS}
        terminal.show_json(
            settings=settings, workload=workload, **sections, **site_json(site), **more
        )
        return
    rows, learned, breakdowns, fidelity = (
        renamed(each, site)
        for each in (
            found.results + found.baselines,
            found.learned,
            found.breakdowns,
            [found.fidelity] if found.fidelity else [],
        )
    )
    terminal.show(
        [
            *tables.heading(workload, trial.windows, trial.trim, several=len(trials) > 1),
            GAP,
            *comparison.comparison(rows, learned, trial.units),
            *comparison.breakdowns(breakdowns),
            *site_lines(site),
            *([GAP, *recorded_against_replayed(*fidelity)] if fidelity else []),
        ]
    )


def with_site(asked: Sequence[Contestant], site: SitePolicy | None) -> list[Contestant]:
    """The site's own policy first, and once."""
    own = [parse_policy(site.policy)] if site else []
    return [*own, *(each for each in asked if each not in own)]


def site_json(site: SitePolicy | None) -> dict[str, Any]:
    return {"site": site._asdict()} if site else {}


def site_lines(site: SitePolicy | None) -> list[Part]:
    return [GAP, *site_settings(site)] if site else []
