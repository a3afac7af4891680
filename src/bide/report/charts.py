"""Charts, as Altair specs that vl-convert draws without a browser or a network."""

from typing import Any

import polars as pl

from bide.sources import PathLike
from bide.writing import check_writable, format_suffix, whole_file

_SUFFIXES = (".png", ".svg")
_GREY, _BLUE, _ORANGE = "#6b7280", "#0072b2", "#d55e00"
_PANEL = {"width": 220, "height": 150}
_PANELS_A_ROW = 4

# By the end of a feature's name: what its axis says, and whether it spans powers of ten.
_AXES = {
    "wait": ("seconds", True),
    "request": ("seconds", True),
    "width": ("fraction of the machine", False),
    "free": ("fraction of the machine", False),
    "rejections": ("times rejected before", False),
    "fits": ("0 no, 1 yes", False),
    "delay": ("cost of a rejection to the queue", True),
    "backfillable": ("jobs", True),
}


def check_chart_path(path: PathLike) -> None:
    format_suffix(path, _SUFFIXES)
    check_writable(path)


def save_explanation(
    path: PathLike, title: str, metric: str, curve: pl.DataFrame, distributions: pl.DataFrame
) -> None:
    import altair as alt  # a second to import, so only when a chart is drawn

    features = distributions.partition_by("feature", maintain_order=True)
    in_use = alt.concat(
        *(_distribution(alt, feature) for feature in features), columns=_PANELS_A_ROW
    ).properties(title="Each feature, over all decisions, the rejected and the accepted")
    chart = (
        alt.vconcat(_learning(alt, curve, metric), in_use, spacing=30)
        .resolve_scale(color="independent")
        .properties(title=alt.Title(title, fontSize=17, offset=16))
        .configure_title(anchor="start")
        .configure_axis(gridColor="#eeeeee", titleFontWeight="normal")
        .configure_legend(title=None)
        .configure_view(stroke=None)
    )
    _save(chart, path)


def _learning(alt: Any, curve: pl.DataFrame, metric: str) -> Any:
    size = {"width": 305, "height": 150}
    epoch = alt.X("epoch:Q", axis=alt.Axis(tickMinStep=1))
    line = alt.Chart(curve, **size).mark_line(color=_BLUE, point=len(curve) == 1).encode(epoch)
    checked = (
        curve.select("epoch", inspector="validation", base="validation_base")
        .drop_nulls()
        .unpivot(index="epoch")
    )
    colors = alt.Scale(domain=["base", "inspector"], range=[_GREY, _BLUE])
    validation = (
        alt.Chart(checked, **size)
        .mark_line(point=len(curve) == 1)
        .encode(
            epoch,
            alt.Y("value:Q", title=f"{metric} on the validation slice", **_powers(alt, checked)),
            alt.Color("variable:N", scale=colors),
        )
    )
    rate = alt.Y("rejection_rate:Q", title="rejection rate").axis(format="%").scale(domain=[0, 1])
    reward = alt.Y("reward:Q", title="mean reward")
    return alt.hconcat(line.encode(reward), line.encode(rate), validation, title="Training")


def _distribution(alt: Any, points: pl.DataFrame) -> Any:
    name = points["feature"][0]
    unit, wide = _AXES[name.rpartition("_")[2]]
    # Each curve rises from the floor and runs on to the panel's right edge.
    edges = points.group_by("decisions", maintain_order=True)
    points = pl.concat(
        [
            edges.first().with_columns(share=0.0),
            points,
            edges.last().with_columns(value=pl.lit(points["value"].max())),
        ],
        how="diagonal",
    ).with_row_index("point")
    colors = alt.Scale(domain=["all", "rejected", "accepted"], range=[_GREY, _ORANGE, _BLUE])
    return (
        alt.Chart(points, title=alt.Title(name, fontSize=12), **_PANEL)
        .mark_line(interpolate="step-after")
        .encode(
            alt.X("value:Q", title=unit, **(_powers(alt, points) if wide else {})),
            alt.Y("share:Q", title="share at or below").axis(format="%", tickCount=5),
            alt.Color("decisions:N", scale=colors),
            alt.Order("point:Q"),
        )
    )


def _powers(alt: Any, table: pl.DataFrame) -> dict[str, Any]:
    """An axis in powers of ten that also has room for zero."""
    largest = table["value"].to_numpy().max()
    ticks = [0, *(10**power for power in range(17) if 10**power <= largest)]
    axis = alt.Axis(values=ticks, labelExpr="format(datum.value, '~s')")
    return {"scale": alt.Scale(type="symlog"), "axis": axis}


def _save(chart: Any, path: PathLike) -> None:
    import altair as alt
    import vl_convert

    with alt.data_transformers.disable_max_rows():
        spec = chart.to_dict()
    if format_suffix(path, _SUFFIXES) == ".png":
        picture = vl_convert.vegalite_to_png(spec, scale=1.5)
    else:
        picture = vl_convert.vegalite_to_svg(spec).encode()
    with whole_file(path) as file:
        file.write(picture)
