"""The charts of batch reports, as Vega-Lite specs.

Altair is slow to import, so other modules import this one only when they draw.
"""

import warnings
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from bide.batch.studies.timeline import RECORDED
from bide.common.units import MINUTE, round_duration
from bide.render.charts import (
    BLUE,
    GREY,
    ORANGE,
    WIDTH,
    Spec,
    TimeAxis,
    chart_of,
    finished,
    spread,
    unit_for,
)

_GROUPS = {"width": "job size", "request": "time limit", "user": "user", "partition": "partition"}
_MOST_DOTS = 60  # a line through more periods is drawn without a dot on each
_BY_PLACE = alt.EncodingSortField("place", "min")


def waits(rows: pl.DataFrame, first: str, featured: str | None) -> Spec:
    """Plot each policy's mean wait against its longest wait, and colour `first` and `featured`.

    `rows` has `label`, `mean_wait`, `max_wait` and `mean_bsld`.
    """
    across, across_size = unit_for(rows["mean_wait"].max())
    up, up_size = unit_for(rows["max_wait"].max())
    points = rows.with_row_index("number", 1).select(
        "number",
        "label",
        "mean_bsld",
        name=pl.format("{}  {}", "number", "label"),
        mean=pl.col("mean_wait") / across_size,
        longest=pl.col("max_wait") / up_size,
    )
    colours = [{featured: BLUE, first: ORANGE}.get(label, GREY) for label in points["label"]]
    base = chart_of(points, width=470, height=320).encode(
        alt.X("mean:Q", title=f"mean wait, {across}", **spread(points["mean"])),
        alt.Y("longest:Q", title=f"longest wait, {up}", **spread(points["longest"])),
        tooltip=[
            alt.Tooltip("label:N", title="policy"),
            alt.Tooltip("mean:Q", title=f"mean wait, {across}", format=".3r"),
            alt.Tooltip("longest:Q", title=f"longest wait, {up}", format=".3r"),
            alt.Tooltip("mean_bsld:Q", title="mean slowdown", format=".3r"),
        ],
    )
    in_order = alt.EncodingSortField("number", "min")
    circles = base.mark_circle(size=330, opacity=0.92, stroke="white", strokeWidth=1).encode(
        alt.Color("name:N", title=None, sort=in_order).scale(range=colours).legend(symbolLimit=60)
    )
    numbers = base.mark_text(color="white", fontWeight="bold").encode(text="number:Q")
    return finished((circles + numbers).properties(title="Mean wait against longest wait"))


def gains(groups: pl.DataFrame, by: str, first: str) -> Spec:
    """Draw a heat map of the change in each group's mean wait under each policy.

    `groups` has `label`, `group`, `jobs`, `mean_wait`, `before` and `share_delayed`.
    """
    now, before = groups["mean_wait"].to_numpy(), groups["before"].to_numpy()
    cells = groups.with_row_index("place").select(
        "place",
        "label",
        "group",
        "jobs",
        "share_delayed",
        # Adding a minute to both keeps a change from 2 s to 20 s from getting a strong colour.
        shade=np.log2((now + MINUTE) / (before + MINUTE)).round(3),
        change=pl.Series(list(map(_change, now, before))),
        now=pl.Series(list(map(round_duration, now))),
        before=pl.Series(list(map(round_duration, before))),
    )
    count = cells["group"].n_unique()
    base = chart_of(cells, width=min(WIDTH - 200, 75 * count), height=alt.Step(26)).encode(
        _groups_axis(slanted=count > 8),
        alt.Y("label:N", title=None, sort=_BY_PLACE).axis(labelLimit=220),
        tooltip=[
            alt.Tooltip("label:N", title="policy"),
            alt.Tooltip("group:N", title=by),
            alt.Tooltip("jobs:Q", format=","),
            alt.Tooltip("before:N", title="mean wait before"),
            alt.Tooltip("now:N", title="mean wait"),
            alt.Tooltip("share_delayed:Q", title="delayed by an hour or more", format=".1%"),
        ],
    )
    shades = alt.Scale(
        domain=[-2, 0, 2], range=["#5aa9d6", "#f7f7f7", "#ec8a48"], clamp=True, interpolate="rgb"
    )
    tiles = base.mark_rect(stroke="white").encode(alt.Color("shade:Q", scale=shades, legend=None))
    words = base.mark_text(fontSize=10 if count > 12 else 11).encode(text="change:N")
    title = f"Change in mean wait from {first}, by {_GROUPS[by]}"
    return finished((tiles + words).properties(title=title))


def who_waits(groups: pl.DataFrame, by: str) -> Spec:
    """Draw each group's mean wait as bars. `groups` has `label`, `group`, `jobs`, `mean_wait`."""
    unit, size = unit_for(groups["mean_wait"].max())
    bars = groups.with_row_index("place").select(
        "place", "label", "group", "jobs", wait=pl.col("mean_wait") / size
    )
    count = bars["group"].n_unique()
    chart = chart_of(
        bars, width=min(WIDTH, 90 * count), height=170, title=f"Mean wait by {_GROUPS[by]}"
    )
    colour = alt.Color("label:N", title=None, sort=_BY_PLACE).scale(range=[ORANGE, GREY])
    drawn = chart.mark_bar().encode(
        _groups_axis(slanted=count > 10),
        alt.XOffset("label:N", sort=_BY_PLACE),
        alt.Y("wait:Q", title=unit),
        colour.legend(orient="top"),
        tooltip=[
            alt.Tooltip("group:N", title=by),
            alt.Tooltip("jobs:Q", format=","),
            alt.Tooltip("wait:Q", title=unit, format=".3r"),
        ],
    )
    return finished(drawn)


def _groups_axis(slanted: bool) -> Any:
    groups = alt.X("group:N", title=None, sort=_BY_PLACE)
    return groups.axis(labelAngle=-35 if slanted else 0, labelLimit=110)


def _change(now: float, before: float) -> str:
    """Write a change as a percentage, or as a factor or a duration if it is over tenfold."""
    if now > 10 * before:
        return f"+{round_duration(now - before)}" if before < MINUTE else f"{now / before:.0f}×"
    return f"{now / before - 1:+z.0%}" if before else "0%"


def use_and_queue(series: pl.DataFrame, axis: TimeAxis) -> Spec:
    """Plot utilization and queue length over time, from `Timeline.use_and_queue`."""
    points = series.with_columns(
        axis.value(pl.col("time")), pl.col("utilization", "queue").round(4)
    )
    lines = chart_of(points, width=WIDTH, height=150).mark_line(strokeWidth=1.2, clip=True)
    lines = lines.encode(axis.x("time"), _colour(series["label"]))
    use = alt.Y("utilization:Q", title="utilization").axis(format="%", tickCount=5)
    zoom = _zoom("x")
    panels = (lines.encode(use), lines.encode(alt.Y("queue:Q", title="jobs waiting")))
    title = "Utilization and queue over time"
    return _zoomed_together([panel.add_params(zoom) for panel in panels], title)


def waits_by_period(periods: pl.DataFrame, period: str, replayed: str, axis: TimeAxis) -> Spec:
    """Plot the mean waits of `Fidelity.periods`. `replayed` is the label of the policy."""
    long = periods.rename({"replayed": replayed}).unpivot(
        [replayed, RECORDED], index="begin", variable_name="label"
    )
    unit, size = unit_for(long["value"].max())
    points = long.with_columns(axis.value(pl.col("begin")), (pl.col("value") / size).round(4))
    return finished(
        chart_of(points, width=WIDTH, height=190, title=f"Mean wait, {period} by {period}")
        .mark_line(strokeWidth=1.5, point=len(periods) <= _MOST_DOTS, clip=True)
        .encode(axis.x("begin"), alt.Y("value:Q", title=unit), _colour(points["label"]))
        .add_params(_zoom("x"))
    )


def gain_by_period(
    periods: pl.DataFrame, period: str, labels: tuple[str, str], axis: TimeAxis
) -> Spec:
    """Plot slowdown and wait by period, for a baseline and a policy with these two `labels`.

    `periods` has `begin`, `mean_bsld`, `mean_wait`, `mean_bsld_baseline` and `mean_wait_baseline`.
    """
    unit, size = unit_for(periods.select("mean_wait", "mean_wait_baseline").to_numpy().max())
    points = pl.concat(
        periods.select(
            axis.value(pl.col("begin")),
            label=pl.lit(label),
            bsld=pl.col(f"mean_bsld{end}").round(3),
            wait=(pl.col(f"mean_wait{end}") / size).round(4),
        )
        for label, end in zip(labels, ("_baseline", ""), strict=True)
    )
    lines = chart_of(points, width=WIDTH, height=160)
    lines = lines.mark_line(strokeWidth=1.5, point=len(periods) <= _MOST_DOTS)
    lines = lines.encode(axis.x("begin"), _colour(points["label"]))
    bsld = alt.Y("bsld:Q", title="mean slowdown", **spread(points["bsld"]))
    panels = (lines.encode(bsld), lines.encode(alt.Y("wait:Q", title=f"mean wait, {unit}")))
    return finished(alt.vconcat(*panels, title=f"Slowdown and wait, by {period} of arrival"))


def gantt(boxes: pl.DataFrame, machine: int, resource: str, axis: TimeAxis) -> Spec:
    """Draw `Gantt.boxes` with one panel per schedule, and shade each job by its wait."""
    unit, size = unit_for(boxes["wait"].max() or 0)
    zoom = _zoom("x", "y")
    longest = max(1, boxes["wait"].to_numpy().max(initial=0)) / size
    colours = ["#cfe3f0", "#f2c14e", "#b23a00"]
    shades = alt.Scale(type="sqrt", domain=[0, longest], range=colours, interpolate="rgb")

    def panel(label: str, mine: pl.DataFrame) -> Any:
        rows = mine.select(
            axis.value(pl.col("start", "end")),
            "low",
            "high",
            "procs",
            pl.col("user").cast(pl.String).fill_null("unknown"),
            job=pl.col("job_id").cast(pl.String),
            wait=(pl.col("wait") / size).round(3),
            ran=pl.Series(list(map(round_duration, mine["end"] - mine["start"])), dtype=pl.String),
        )
        return (
            chart_of(
                rows, width=WIDTH - 60, height=240, title=alt.Title(label, fontWeight="normal")
            )
            .mark_rect(stroke="#33404d", strokeWidth=0.25, clip=True)
            .encode(
                axis.x("start"),
                alt.X2("end"),
                alt.Y("low:Q", title=resource)
                .scale(domain=[0, machine], nice=False)
                .axis(grid=False, tickMinStep=1),
                alt.Y2("high"),
                alt.Color("wait:Q", title=["waited,", unit], scale=shades),
                tooltip=[
                    "job:N",
                    "user:N",
                    alt.Tooltip("procs:Q", title=resource),
                    alt.Tooltip("wait:Q", title=f"waited, {unit}"),
                    "ran:N",
                ],
            )
            .add_params(zoom)
        )

    panels = boxes.partition_by("label", maintain_order=True)
    return _zoomed_together([panel(mine["label"][0], mine) for mine in panels], f"Jobs from {axis}")


def _zoomed_together(panels: list[Any], title: str) -> Spec:
    with warnings.catch_warnings():  # Altair before 6.4 warns of any zoom that panels share
        warnings.filterwarnings("ignore", "Automatically deduplicated")
        return finished(alt.vconcat(*panels, title=title))


def _colour(labels: pl.Series) -> Any:
    names = labels.unique(maintain_order=True).to_list()
    policies = iter((ORANGE, BLUE))
    colours = [GREY if name == RECORDED else next(policies) for name in names]
    return alt.Color("label:N", title=None, sort=None).scale(range=colours).legend(orient="top")


def _zoom(*axes: Any) -> Any:
    """Zoom on Shift and the wheel, so that the wheel alone still scrolls the page."""
    return alt.selection_interval(
        "zoom", bind="scales", encodings=list(axes), zoom="wheel![event.shiftKey]"
    )
