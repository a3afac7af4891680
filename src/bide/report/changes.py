"""A ratio as a change, with its interval: for tables and for sentences."""

from typing import Any

from bide.durations import round_duration
from bide.report.parts import Line, Row, plain


def ratio_of(row: Row, name: str) -> tuple[Any, Any, Any]:
    """The figure's ratio, and the ends of its interval, which may be None."""
    return row[f"{name}_ratio"], row[f"{name}_ratio_low"], row[f"{name}_ratio_high"]


def interval_of_change(low: float, high: float) -> str:
    return f"95% interval {low - 1:+z.0%} to {high - 1:+z.0%}"


def interval_of_cut(low: float, high: float) -> str:
    return f"95% interval {1 - high:.0%} to {1 - low:.0%}"


def as_change(ratio: float) -> str:
    return f"{ratio - 1:+z.0%}" if ratio < 10 else f"{ratio:,.0f}×"


def change_with_interval(row: Row, name: str) -> Line:
    """A ratio as a change, coloured if its interval leaves out no change."""
    ratio, low, high = ratio_of(row, name)
    if row[f"{name}_diff"] == 0 and low == high:
        return plain("same")
    if ratio is None:
        return plain(f"+{round_duration(row[f'{name}_diff'])}")
    if low is None:
        return plain(as_change(ratio))
    bounds = ", ".join(as_change(bound).rstrip("%") for bound in (low, high))
    return plain(
        f"{as_change(ratio)} [{bounds}]", "green" if high < 1 else "red" if low > 1 else ""
    )
