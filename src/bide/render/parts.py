"""The lines and tables that views are made of, and the wording of numbers in them.

A view yields these parts once. The terminal and the HTML page each draw them in their own way.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from bide.common.units import round_duration

if TYPE_CHECKING:
    import polars as pl

Row = dict[str, Any]  # one row of a result table, by column name


class Line(NamedTuple):
    text: str
    style: str = ""  # any of bold, dim, red, green, yellow and code


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[Line]]
    left: int  # the number of leading columns that hold words; the rest are right-aligned figures
    squeeze: bool  # whether the figures may wrap in a narrow terminal
    is_legend: bool = False  # A legend is shown, but --tables does not save it.


Part = Line | Table
GAP = Line("")


def printable(text: object) -> str:
    """Return the text with control characters as escapes, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def plain(text: object, style: str = "") -> Line:
    return Line(printable(text), style)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1, squeeze: bool = False
) -> Table:
    """Return a table of any cells, made printable. A header may have line breaks."""
    return Table(
        ["\n".join(map(printable, header.split("\n"))) for header in headers],
        [[cell if isinstance(cell, Line) else plain(cell) for cell in row] for row in rows],
        left,
        squeeze,
    )


def wrote(*paths: str | None) -> list[Line]:
    """Return a blank line and "Wrote PATH" for each path that is not None, or else nothing."""
    lines = [plain(f"Wrote {path}") for path in paths if path is not None]
    return [GAP, *lines] if lines else []


def number(value: float) -> str:
    """Format a figure with about three significant digits, and never with an exponent."""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def tallies(facts: Row) -> list[tuple[str, str]]:
    """Return one table row for each reason why reading a workload skipped or adjusted something."""
    return [
        (f"{action}: {reason}", f"{count:,}")
        for action in ("skipped", "adjusted")
        for reason, count in facts[action].items()
    ]


def some_epochs(rows: Sequence[Row], kept: int) -> Iterator[tuple[str, Row]]:
    """Yield about ten labelled rows of a learning curve, always with the kept and last epochs."""
    step = max(1, len(rows) // 8)
    for index, row in enumerate(rows):
        if index % step == 0 or row["epoch"] in (kept, rows[-1]["epoch"]):
            yield f"{row['epoch']}{' (kept)' * (row['epoch'] == kept)}", row


def ratio_of(row: Row, name: str) -> tuple[Any, Any, Any]:
    """Return a figure's ratio to its baseline and the ends of its interval. Any may be None."""
    return row[f"{name}_ratio"], row[f"{name}_ratio_low"], row[f"{name}_ratio_high"]


def interval_of_change(low: float, high: float) -> str:
    return f"95% interval {low - 1:+z.0%} to {high - 1:+z.0%}"


def interval_of_cut(low: float, high: float) -> str:
    return f"95% interval {1 - high:.0%} to {1 - low:.0%}"


def as_change(ratio: float) -> str:
    """Format a ratio as a change in percent, or as a factor if it is tenfold or more."""
    return f"{ratio - 1:+z.0%}" if ratio < 10 else f"{ratio:,.0f}×"


def change_with_interval(row: Row, name: str) -> Line:
    """Format a figure's change and its interval: green for a sure fall, and red for a sure rise."""
    ratio, low, high = ratio_of(row, name)
    if row[f"{name}_diff"] == 0 and low == high:
        return plain("same")
    if ratio is None:
        return plain(f"+{round_duration(row[f'{name}_diff'])}")
    if low is None:
        return plain(as_change(ratio))
    bounds = ", ".join(as_change(bound).rstrip("%") for bound in (low, high))
    style = "green" if high < 1 else "red" if low > 1 else ""
    return plain(f"{as_change(ratio)} [{bounds}]", style)


def frame_of(rows: Sequence[Mapping[str, Any]]) -> "pl.DataFrame":
    """Return the rows as a frame. A column that is None in every row is typed as Float64."""
    import polars as pl  # `bide --help` imports this module, and must start quickly

    from bide.render.frames import Results

    return Results(pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64}))
