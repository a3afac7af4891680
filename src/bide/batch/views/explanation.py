"""Shows what a model has learned, for `bide explain`: in the terminal, as a chart and as a page."""

from collections.abc import Iterator
from typing import Any

from bide.batch.agents.model import agent_of
from bide.batch.studies.explanation import Explanation
from bide.batch.views.log import heading
from bide.batch.views.model import insight_tables
from bide.batch.views.report import comparison_page
from bide.batch.workload.facts import identity
from bide.common.units import counted
from bide.render.page import Figure, Page, Section
from bide.render.parts import GAP, Part, Row, plain


def lines(found: Explanation) -> Iterator[Part]:
    model, trial, insight = found.model, found.trial, found.insight
    where = counted(trial.windows[0], "window") if trial.windows else "one run"
    yield plain(
        f"{model.label} {agent_of(model).verb} {model.base}. In {where} it {insight.summary}.",
        "bold",
    )
    yield from (GAP, *heading(identity(trial.workload)), GAP)
    yield from insight_tables(insight)


def document(found: Explanation) -> Row:
    """Return what --json prints of an explanation."""
    return {
        "workload": identity(found.trial.workload),
        "model": found.model.label,
        "base": found.model.base,
        **found.insight.as_json(),
        "curve": found.model.curve.to_dicts(),
    }


def chart(found: Explanation) -> dict[str, Any]:
    from bide.batch.views import model_charts  # this imports Altair, which is slow

    model, trial, insight = found.model, found.trial, found.insight
    title = f"{model.label} {insight.summary} on {trial.workload.name.rpartition('/')[2]}"
    return model_charts.explanation(
        title, model.settings.metric, model.curve, insight.features, insight.distributions
    )


def page(found: Explanation) -> Page:
    assert found.report_data, "the study must be run with a report"
    parts = [*insight_tables(found.insight), Figure("learned", chart(found))]
    return comparison_page(found.report_data, [Section("What it has learned", parts)])
