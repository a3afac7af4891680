"""Charts that show how a model trained, and which decisions it takes."""

from itertools import cycle
from typing import Any

import altair as alt
import polars as pl

from bide.batch.views.model import metric_name, rate_column
from bide.render.charts import BLUE, GREY, ORANGE, Spec, chart_of, finished

_PANEL = {"width": 160, "height": 150}
_PANELS_PER_ROW = 4

# By a feature's name or its last word: the title of its axis, and whether that is logarithmic.
_AXES = {
    "wait": ("seconds", True),
    "request": ("seconds", True),
    "width": ("fraction of the machine", False),
    "free": ("fraction of the machine", False),
    "rejections": ("times rejected before", False),
    "fits": ("0 no, 1 yes", False),
    "delay": ("cost of a rejection to the queue", True),
    "backfillable": ("jobs", True),
    "priority": ("the queue's rank", False),
    "fits_in": ("seconds", True),
    "spare": ("fraction of the machine", False),
    "calibrated": ("seconds", True),
}
# For each agent's groups of decisions: the heading of the panels, and each group's colour.
_GROUPS = {
    "Each feature, over all decisions, the rejected and the accepted": {
        "all": GREY,
        "rejected": ORANGE,
        "accepted": BLUE,
    },
    "Each feature, of the jobs picked and those passed over": {"picked": BLUE, "passed": GREY},
    "The jobs from which room is held back, and the others": {"held": ORANGE, "free": GREY},
}


def explanation(
    title: str,
    metric: str,
    curve: pl.DataFrame,
    features: pl.DataFrame,
    distributions: pl.DataFrame,
) -> Spec:
    rows = [_learning(curve, metric)]
    if "importance" in features:
        rows.append(_importance(features))
    if len(distributions):
        rows.append(_distributions(distributions))
    heading = alt.Title(title, fontSize=15, offset=16)
    titled = alt.vconcat(*rows, spacing=30).properties(title=heading)
    return finished(titled.resolve_scale(color="independent"))


def _distributions(distributions: pl.DataFrame) -> Any:
    groups = distributions["group"].unique(maintain_order=True).to_list()
    known = (each for each in _GROUPS.items() if each[1].keys() >= set(groups))
    other = "Each feature", dict(zip(groups, cycle((BLUE, ORANGE, GREY))))
    heading, colours = next(known, other)
    panels = distributions.partition_by("feature", maintain_order=True)
    drawn = (_distribution(points, colours) for points in panels)
    return alt.concat(*drawn, columns=_PANELS_PER_ROW, title=heading)


def _importance(features: pl.DataFrame) -> Any:
    title = "How much each feature matters"
    share = alt.X("importance:Q", title="answers that change when it is shuffled").axis(format="%")
    bars = chart_of(features.select("feature", "importance"), width=500, title=title).mark_bar(
        color=BLUE
    )
    return bars.encode(share, alt.Y("feature:N", title=None, sort=None))


def _learning(curve: pl.DataFrame, metric: str) -> Any:
    size = {"width": 220, "height": 150}
    epoch = alt.X("epoch:Q", axis=alt.Axis(tickMinStep=1))
    line = chart_of(curve, **size).mark_line(color=BLUE, point=len(curve) == 1).encode(epoch)
    checked = curve.select("epoch", model="validation", base="validation_base").drop_nulls()
    lines = chart_of(checked.unpivot(index="epoch"), **size).mark_line(point=len(curve) == 1)
    colors = alt.Scale(domain=["base", "model"], range=[GREY, BLUE])
    scale = alt.Scale(zero=False, padding=8)
    validation = lines.encode(
        epoch,
        alt.Y("value:Q", title=f"{metric_name(metric)} in validation", scale=scale),
        alt.Color("variable:N", title=None, scale=colors).legend(orient="top"),
    )
    name, title = rate_column(curve)
    rate = alt.Y(f"{name}:Q", title=title).axis(format="%").scale(domain=[0, 1])
    reward = alt.Y("reward:Q", title="mean reward").scale(zero=False)
    return alt.hconcat(line.encode(reward), line.encode(rate), validation, title="Training")


def _distribution(points: pl.DataFrame, colours: dict[str, str]) -> Any:
    name = points["feature"][0]
    unit, logarithmic = _AXES.get(name) or _AXES.get(name.rpartition("_")[2], (name, False))
    # Each curve rises from the floor and runs on to the panel's right edge.
    edges = points.group_by("group", maintain_order=True)
    floor = edges.first().with_columns(share=0.0)
    right = edges.last().with_columns(value=pl.lit(points["value"].max()))
    points = pl.concat([floor, points, right], how="diagonal").with_row_index("point")
    colors = alt.Scale(domain=list(colours), range=list(colours.values()))
    panel = chart_of(points, title=alt.Title(name, fontSize=12), **_PANEL)
    return panel.mark_line(interpolate="step-after").encode(
        alt.X("value:Q", title=unit, **(_log_axis(points) if logarithmic else {})),
        alt.Y("share:Q", title="share at or below").axis(format="%", tickCount=5),
        alt.Color("group:N", title=None, scale=colors).legend(orient="top"),
        alt.Order("point:Q"),
    )


def _log_axis(table: pl.DataFrame) -> dict[str, Any]:
    """Return the settings of a logarithmic axis that also has room for zero."""
    largest = table["value"].to_numpy().max()
    powers = range(1, 17, 2) if largest > 10**4 else range(17)
    ticks = [0, *(10**power for power in powers if 10**power <= largest)]
    axis = alt.Axis(values=ticks, labelExpr="format(datum.value, '~s')")
    return {"scale": alt.Scale(type="symlog"), "axis": axis}
