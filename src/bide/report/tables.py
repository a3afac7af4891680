"""Results as Rich tables. Every cell is `plain` text, so no name from a file is markup."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from bide.durations import round_duration
from bide.report.text import plain

Row = dict[str, Any]
_ROLES = {"base": "its base", "best_simple": "the best simple policy"}


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> Table:
    """The first `left` columns are words, and the others figures."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    made.show_header = any(headers)
    for index, header in enumerate(headers):
        words = index < left
        made.add_column(
            header, justify="left" if words else "right", no_wrap=not words, overflow="fold"
        )
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return made


def heading(workload: Row, windows: tuple[int, int] | None = None) -> Iterator[RenderableType]:
    load = "" if workload["load"] == 1 else f", at {workload['load']:g} times the load"
    yield plain(
        f"{workload['name']}: {workload['jobs']:,} jobs on {workload['procs']:,} processors{load}",
        "bold",
    )
    skipped, adjusted = (sum(workload[key].values()) for key in ("skipped", "adjusted"))
    if skipped or adjusted:
        yield plain(f"Cleaning the log skipped {skipped:,} rows and adjusted {adjusted:,}.")
    if workload["exact_requests"]:
        yield plain("Exact requests: policies see true run times, as no real one can.", "yellow")
    if windows:
        yield plain(
            f"Figures are means over {windows[0]:,} windows of {windows[1]:,} jobs, "
            "each on an empty machine."
        )


def figures(rows: Sequence[Row], windows: bool) -> Table:
    """With windows, the longest wait is a mean too, so the worst of all stands beside it."""
    waits = {"mean_wait": "mean\nwait", "p99_wait": "p99\nwait", "max_wait": "longest\nwait"}
    if windows:
        waits["worst_wait"] = "worst in\nany one"
    return table(
        ["policy", *waits.values(), "mean\nbsld", "util."],
        (
            [
                row["policy"],
                *(round_duration(row[key]) for key in waits),
                _number(row["mean_bsld"]),
                f"{row['utilization']:.1%}",
            ]
            for row in rows
        ),
    )


def comparison(rows: Sequence[Row], learned: Sequence[Row], units: str) -> Iterator[RenderableType]:
    yield figures(rows, units == "windows")
    first = rows[0]
    if len(rows) == 1:
        return
    if rows[0]["mean_wait_diff_low"] is None:
        certainty = f"The jobs span too few separate {units} for intervals."
    else:
        certainty = f"In brackets, paired 95% intervals over {units}."
    # A model that comes first is set against the others below.
    if not learned or first["policy"] != learned[0]["policy"] or len(rows) > 3:
        yield ""
        yield plain(f"Change from {first['policy']}", "bold")
        yield _changes("policy", [(row["policy"], row) for row in rows[1:]])
    for label in dict.fromkeys(row["policy"] for row in learned):
        mine = [row for row in learned if row["policy"] == label]
        yield ""
        yield plain(f"Change that {label} makes", "bold")
        yield _changes("from", [(_ROLES[row["role"]], row) for row in mine])
        yield plain(f"On its training jobs, the best simple policy was {mine[-1]['against']}")
    yield ""
    yield plain(certainty, "dim")


def description(facts: Row) -> Iterator[RenderableType]:
    yield next(heading(facts))
    yield ""
    used, load = facts["median_request_used"], facts["offered_load"]
    yield table(
        ["", ""],
        [
            ("first to last arrival", round_duration(facts["span"])),
            ("offered load", "unknown" if load is None else f"{load:.1%}"),
            ("users", f"{facts['users']:,}" if facts["users"] else "not given"),
            (
                "applications",
                f"{facts['applications']:,}" if facts["applications"] else "not given",
            ),
            ("jobs with a request", f"{facts['with_request']:.2%}"),
            ("median share of it used", "unknown" if used is None else f"{used:.1%}"),
        ],
    )
    spreads = (
        ("run", "run time", round_duration),
        ("request", "request", round_duration),
        ("recorded_wait", "recorded wait", round_duration),
        ("width", "processors", "{:,.0f}".format),
    )
    yield ""
    yield table(
        ["", "median", "mean", "p99", "largest"],
        ([name, *map(show, facts[key].values())] for key, name, show in spreads if facts[key]),
    )
    cleaning = [
        (f"{action}: {reason}", f"{count:,}")
        for action in ("skipped", "adjusted")
        for reason, count in facts[action].items()
    ]
    yield ""
    yield (
        table(["cleaning the whole log", "rows"], cleaning)
        if cleaning
        else "Cleaning changed nothing."
    )
    if facts["exact_requests"]:
        yield plain("Exact requests: each request is the true run time.", "yellow")


def learning_curve(curve: pl.DataFrame, metric: str, kept: int) -> Table:
    """About ten of the validated epochs, the kept one among them."""
    checked = curve.drop_nulls("validation").to_dicts()
    step = max(1, len(checked) // 8)
    shown = [
        row
        for index, row in enumerate(checked)
        if index % step == 0 or row["epoch"] in (kept, len(curve))
    ]
    return table(
        ["epoch", "reward", "rejection\nrate", f"validation\n{metric}", "of the\nbase"],
        (
            [
                f"{row['epoch']} (kept)" if row["epoch"] == kept else row["epoch"],
                f"{row['reward']:+.3f}",
                f"{row['rejection_rate']:.1%}",
                _number(row["validation"]),
                _number(row["validation_base"]),
            ]
            for row in shown
        ),
    )


def feature_contrasts(features: pl.DataFrame) -> Table:
    def show(name: str, value: float | None) -> str:
        if value is None:
            return "none"
        if name.endswith(("wait", "request")):
            return round_duration(value)
        if name == "fits":
            return "yes" if value >= 0.5 else "no"
        return f"{value:.1%}" if name.endswith(("width", "free")) else f"{value:,.3g}"

    return table(
        ["feature", "median when\naccepted", "median when\nrejected", "separation\n(0 to 1)"],
        (
            [
                row["feature"],
                show(row["feature"], row["median_accepted"]),
                show(row["feature"], row["median_rejected"]),
                "none" if row["separation"] is None else f"{row['separation']:.2f}",
            ]
            for row in features.to_dicts()
        ),
    )


def policy_list(listed: pl.DataFrame) -> Iterator[RenderableType]:
    yield plain("A policy is DISCIPLINE[:ORDER][,option=value]..., or a model file.", "bold")
    yield plain("Example: easy:saf,starve=2d. The order defaults to fcfs.")
    for (kind,), group in listed.partition_by("kind", as_dict=True).items():
        rows = [
            (f"{name}={values}" if values else name, summary)
            for _, name, values, summary in group.rows()
        ]
        legend = "lowest first, with request r, width n, submit time s, wait w"
        yield ""
        yield table([kind, legend if kind == "order" else ""], rows, left=2)


def _changes(header: str, changes: Iterable[tuple[str, Row]]) -> Table:
    return table(
        [header, "mean wait", "mean bsld", "longest\nwait", "util.\npoints"],
        (
            [
                label,
                _change(row, "mean_wait"),
                _change(row, "mean_bsld"),
                _change(row, "max_wait"),
                f"{100 * row['utilization_diff']:+z.1f}",
            ]
            for label, row in changes
        ),
    )


def _change(row: Row, name: str) -> Text:
    """A ratio as a change, coloured if its interval leaves out no change."""
    ratio, low, high = (row[f"{name}_ratio{end}"] for end in ("", "_low", "_high"))
    if name == "max_wait":  # a column without intervals stays narrow
        low = high = None
    if row[f"{name}_diff"] == 0 and low == high:
        return plain("same")
    if ratio is None:
        return plain(f"+{round_duration(row[f'{name}_diff'])}")

    def show(value: float) -> str:
        return f"{value - 1:+z.0%}" if value < 10 else f"{value:,.0f}×"

    if low is None:
        return plain(show(ratio), "red" if name == "max_wait" and ratio > 2 else "")
    style = "green" if high < 1 else "red" if low > 1 else ""
    return plain(f"{show(ratio)} [{show(low).rstrip('%')}, {show(high).rstrip('%')}]", style)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
