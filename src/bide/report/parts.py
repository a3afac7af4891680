"""Lines and tables, which the terminal and the page each draw in their own way."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

Row = dict[str, Any]


class Line(NamedTuple):
    text: str
    style: str = ""
    """Any of bold, dim, red, green, yellow and code."""


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[Line]]
    left: int
    squeeze: bool


Part = Line | Table
GAP = Line("")


def printable(text: object) -> str:
    """With control characters as escapes, whatever file the text came from."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def plain(text: object, style: str = "") -> Line:
    return Line(printable(text), style)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1, squeeze: bool = False
) -> Table:
    """The first `left` columns are words, and the others figures, which wrap only if `squeeze`."""
    return Table(
        ["\n".join(map(printable, header.split("\n"))) for header in headers],
        [[cell if isinstance(cell, Line) else plain(cell) for cell in row] for row in rows],
        left,
        squeeze,
    )


def wrote(*paths: str | None) -> list[Line]:
    lines = [plain(f"Wrote {path}") for path in paths if path is not None]
    return [GAP, *lines] if lines else []


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def tallies(facts: Row) -> list[tuple[str, str]]:
    """What reading skipped and adjusted, by reason."""
    return [
        (f"{action}: {reason}", f"{count:,}")
        for action in ("skipped", "adjusted")
        for reason, count in facts[action].items()
    ]


def some_epochs(rows: Sequence[Row], kept: int) -> Iterator[tuple[str, Row]]:
    """About ten rows of a learning curve with their labels, the kept and the last among them."""
    step = max(1, len(rows) // 8)
    for index, row in enumerate(rows):
        if index % step == 0 or row["epoch"] in (kept, rows[-1]["epoch"]):
            yield f"{row['epoch']}{' (kept)' * (row['epoch'] == kept)}", row
