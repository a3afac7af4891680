"""Draws one figure of a sweep against one of its settings, with a line for each policy."""

import altair as alt
import polars as pl

from bide.render.charts import Spec, by_policy, chart_of, finished, spread, unit_for

_SETTINGS = {"log": "{}", "procs": "{} processors", "load": "load {}"}
_TITLES = {"procs": "processors", "load": "load, as a multiple of the log's own"}


def setting_to_draw(means: pl.DataFrame) -> str:
    """Return the load or the machine's size if that varies within a log, and else the policy."""
    logs = means.partition_by("log") if "log" in means else [means]
    varied = (x for x in ("load", "procs") if x in means for log in logs if log[x].n_unique() > 1)
    return next(varied, "policy")


def by_setting(means: pl.DataFrame, x: str, y: str) -> Spec:
    """Plot `y` with its interval. Each value of the other settings that vary gets a panel."""
    means, title, size = means.drop_nulls(y), y.replace("_", " ").replace("bsld", "slowdown"), 1
    if y.removesuffix("_diff").endswith("wait"):
        unit, size = unit_for(means[y].abs().max())
        title += f", {unit}"
    others = [name for name in _SETTINGS if name != x and name in means]
    panel = [pl.format(_SETTINGS[name], name) for name in others if means[name].n_unique() > 1]
    unknown = pl.repeat(None, len(means), dtype=pl.Float64, eager=True)
    rows = means.select(
        asked="policy",
        x=x,
        y=pl.col(y) / size,
        panel=pl.concat_str(panel, separator=", ") if panel else pl.lit(""),
        **{end: means.get_column(f"{y}_{end}", default=unknown) / size for end in ("low", "high")},
    )
    drawn = pl.concat([rows[name] for name in ("y", "low", "high")]).drop_nulls()
    scale = {"scale": alt.Scale(zero=True)} if drawn.min() == 0 else spread(drawn)
    colour = by_policy(rows).legend(orient="top", columns=3, symbolOpacity=1)
    base = chart_of(rows).encode(colour)
    if x in ("policy", "log"):
        base = base.encode(alt.Y("x:N", title=None, sort=None).axis(labelLimit=300))
        base = base.encode(yOffset=alt.YOffset("asked:N", sort=None)) if x == "log" else base
        ends = base.mark_rule().encode(alt.X("low:Q", title=title, **scale), x2="high:Q")
        dots = base.mark_circle(size=70, opacity=1).encode(alt.X("y:Q", title=title, **scale))
        height = max(24 * rows.n_unique(["asked", "x"]), 60)
        chart = (ends + dots).properties(width=360, height=height)
    else:
        across = alt.X("x:Q", title=_TITLES.get(x, x.replace("_", " ")))
        base = base.encode(across.scale(zero=False, nice=False, padding=16).axis(tickCount=6))
        ends = base.mark_area(opacity=0.13).encode(
            alt.Y("low:Q", title=title, **scale), y2="high:Q"
        )
        line = base.mark_line(point=True).encode(alt.Y("y:Q", title=title, **scale))
        chart = (ends + line).properties(width=360 if panel else 480, height=280)
    if panel:
        chart = chart.facet(alt.Facet("panel:N", title=None, sort=None), columns=2)
    return finished(chart)
