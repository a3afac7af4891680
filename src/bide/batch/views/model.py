"""Tables that show how a model trained, and what it has learned."""

from collections.abc import Iterator, Sequence

import polars as pl

from bide.batch.agents.insight import Insight
from bide.batch.agents.inspector import InspectorInsight
from bide.batch.agents.model import Model, agent_of
from bide.batch.agents.picker import PickerInsight, UserFavour
from bide.batch.agents.ranker import RankerInsight
from bide.batch.studies.comparison import LONGEST_MAY_GROW
from bide.common.units import round_duration
from bide.render.parts import GAP, Line, Part, Table, number, plain, some_epochs, table

_RATE_TITLES = {
    "oldest_rate": "picks the oldest",
    "held_rate": "jobs held back",
    "gain_rate": "gain over slurm",
}
_METRICS = {"bsld": "mean slowdown", "wait": "mean wait", "max_bsld": "largest slowdown"}
_USERS_AT_EACH_END, _MOST_FEATURES = 5, 12  # these keep a table within one screen
_SLIGHT_PREFERENCE = 0.1  # a preference closer to 0 than this is shown as "neither"


def rate_column(curve: pl.DataFrame) -> tuple[str, str]:
    """Return the name and the title of the curve's column on the agent's own decisions."""
    name = next(each for each in curve.columns if each.endswith("_rate"))
    return name, _RATE_TITLES.get(name, name.replace("_", " "))


def metric_name(metric: str) -> str:
    return _METRICS[metric]


def training_answer(model: Model) -> Line:
    """Say how the model that was kept compares with its base, on the validation jobs."""
    metric = model.settings.metric
    show = round_duration if metric == "wait" else number
    ours, base = (show(model.validation[key]) for key in ("model", "base"))
    return plain(
        f"On the validation jobs, the model's {metric_name(metric)} is {ours}, against {base} for "
        f"its base, {model.base}.",
        "bold",
    )


def training_summary(model: Model) -> Iterator[Part]:
    validation = model.validation
    yield plain(f"Trained {agent_of(model).noun} over {model.base}")
    yield GAP
    yield _learning_curve(model.curve, model.settings.metric, validation["epoch"])
    if "longest_wait" in validation:
        ours, base = validation["longest_wait"], validation["longest_wait_base"]
        text = f"Its longest wait there is {round_duration(ours)}, against {round_duration(base)}."
        starves = ours > LONGEST_MAY_GROW * base
        yield plain(f"{text} A shorter --starve bounds it.", "red") if starves else plain(text)
    if "utilization_loss" in validation:
        points = -validation["utilization_loss"]
        style = "red" if validation["overrun"] else ""
        yield plain(f"It changes the base's utilization by {points:+z.1f} points.", style)


def _learning_curve(curve: pl.DataFrame, metric: str, kept: int) -> Table:
    """Return a table of some of the validated epochs, which marks the `kept` one."""
    rate, title = rate_column(curve)
    rows = []
    for epoch, row in some_epochs(curve.drop_nulls("validation").to_dicts(), kept):
        reward = "" if row["reward"] is None else f"{row['reward']:+.3f}"
        share = "" if row[rate] is None else f"{row[rate]:.1%}"
        figures = number(row["validation"]), number(row["validation_base"])
        rows.append([epoch, reward, share, *figures])
    validation = [f"validation\n{metric_name(metric)}", f"base's\n{metric_name(metric)}"]
    return table(["epoch", "reward", title.replace(" ", "\n", 1), *validation], rows)


def insight_tables(insight: Insight) -> list[Part]:
    """Return the tables of what a model has learned. An unknown kind shows its bare features."""
    match insight:
        case InspectorInsight():
            return [_rejections(insight.features)]
        case PickerInsight():
            return list(_preferences(insight.features, insight.users))
        case RankerInsight():
            return list(_predictions(insight))
    rows = (
        [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in insight.features.rows()
    )
    return [table(insight.features.columns, rows)]


def _rejections(features: pl.DataFrame) -> Table:
    rows = []
    for row in features.to_dicts():
        name, gap = row["feature"], row["separation"]
        medians = [_shown(name, row[key]) for key in ("median_accepted", "median_rejected")]
        rows.append([name, *medians, "none" if gap is None else f"{gap:.2f}"])
    headers = ["feature", "median when\naccepted", "median when\nrejected", "separation\n(0 to 1)"]
    return table(headers, rows)


def _preferences(features: pl.DataFrame, users: Sequence[UserFavour]) -> Iterator[Part]:
    rows = []
    for row in features.to_dicts():
        name, medians = row["feature"], (row["median_picked"], row["median_passed"])
        shown = ["" if each is None else _shown(name, each) for each in medians]
        rows.append([name, _preference(row["preference"]), f"{row['importance']:.1%}", *shown])
    headers = ["feature", "prefers", "importance", "median of\nthe picked", "median of\nthe others"]
    yield table(headers, rows, left=2)
    yield plain("Importance: the share of picks that change when the feature is shuffled.", "dim")
    yield plain("Prefers: from -1, always the lowest on offer, to +1, always the highest.", "dim")
    if users:
        ends = [*users[:_USERS_AT_EACH_END], *users[_USERS_AT_EACH_END:][-_USERS_AT_EACH_END:]]
        yield GAP
        yield table(
            ["most and least favoured users", "picks", "against chance"],
            ([row["user"], f"{row['picks']:,}", f"{row['favour']:.2f}×"] for row in ends),
        )


def _predictions(insight: RankerInsight) -> Iterator[Part]:
    yield plain(f"Its likeliest run time is right for {insight.right_bin:.0%} of the jobs.")
    yield plain("Run times are predicted in bins, each twice as long as the one before.", "dim")
    yield GAP
    rows = insight.features.select("feature", "importance").head(_MOST_FEATURES).rows()
    yield table(["feature", "importance"], ([name, f"{share:.1%}"] for name, share in rows))
    yield plain(
        "Importance: the share of predictions that change when the feature is shuffled.", "dim"
    )
    yield GAP
    yield table(
        ["tuned coefficient", "value"], ([name, f"{x:+.2f}"] for name, x in insight.knobs.items())
    )


def _preference(value: float | None) -> str:
    if value is None:
        return ""
    side = "neither" if abs(value) <= _SLIGHT_PREFERENCE else "low" if value < 0 else "high"
    return f"{value:+z.2f} {side}"


def _shown(name: str, value: float | None) -> str:
    """Format a feature's value in the unit that its name implies."""
    if value is None:
        return "none"
    if name.endswith(("wait", "request", "calibrated", "fits_in")):
        return round_duration(value)
    if name == "fits":
        return "yes" if value >= 0.5 else "no"
    return f"{value:.1%}" if name.endswith(("width", "free", "spare")) else f"{value:,.3g}"
