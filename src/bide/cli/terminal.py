"""Draws lines, tables and progress in the terminal, with Rich.

Results go to standard output. Progress, warnings and errors go to standard error. All text is
passed as `rich.Text`, so that a name from a log is never read as markup.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any

from rich import box
from rich import table as rich
from rich.console import Console, ConsoleOptions
from rich.measure import Measurement
from rich.text import Text

from bide.cli import status
from bide.common.progress import Progress
from bide.common.specs import Option
from bide.common.version import __version__
from bide.render.parts import GAP, Line, Part, Table, plain, printable, table, wrote

_WIDTH_IN_A_PIPE = 200  # no table folds, so a policy can be copied whole from a saved output
_SHOW_CURSOR = b"\x1b[?25h"

ARGUMENTS: ContextVar[Sequence[str]] = ContextVar("arguments")  # of the command, without "bide"
_KEPT: ContextVar[list[Table] | None] = ContextVar("kept", default=None)  # for --tables

_errors = Console(stderr=True, highlight=False)


def show(parts: Iterable[Part]) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE)
    for part in parts:
        if isinstance(part, Line):
            console.print(_as_text(part), soft_wrap=True)
        else:
            console.print(_as_table(part))
            if (kept := _KEPT.get()) is not None and not part.is_legend:
                kept.append(part)


@contextmanager
def saving_tables(path: str) -> Iterator[None]:
    """Also write the tables that are shown within the block, as LaTeX or Markdown."""
    from bide.render.markup import check_tables_path, save_tables

    check_tables_path(path)
    kept: list[Table] = []
    token = _KEPT.set(kept)
    try:
        yield
    finally:
        _KEPT.reset(token)
    if kept:
        save_tables(kept, path)
        show(wrote(path))
    else:
        complain("warning", f"the command printed no table, so {path} was not written.")


def show_json(**sections: Any) -> None:
    """Print one JSON document with bide's version and these keys."""
    document = {"version": __version__, **sections}
    sys.stdout.write(json.dumps(document, indent=2, allow_nan=False, default=os.fspath) + "\n")


def show_specs(
    policies: Mapping[str, Any], options: Mapping[str, Option], example: str, json: bool
) -> None:
    """Print the policies and options of `bide dag policies` or `bide tasks policies`."""
    if json:
        show_json(
            policies=[
                {"name": name, "options": kind.options, "summary": kind.summary}
                for name, kind in policies.items()
            ],
            options=[{"name": name} | option._asdict() for name, option in options.items()],
        )
        return
    rows = ((name, ", ".join(kind.options), kind.summary) for name, kind in policies.items())
    show(
        [
            plain("A policy is NAME[,option=value]..., or a model file.", "bold"),
            plain(f"Example: {example}"),
            GAP,
            table(["policy", "options", ""], rows, left=3),
            GAP,
            table(["option", ""], ((name, each.summary) for name, each in options.items()), left=2),
        ]
    )


def complain(kind: str, message: object) -> None:
    label = plain(f"{kind}: ", "bold red" if kind == "error" else "yellow")
    _errors.print(Text.assemble(_as_text(label), printable(message)), soft_wrap=True)


def restore() -> None:
    """Show the cursor that a progress bar hid. This takes no lock that a stuck thread may hold."""
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)


@contextmanager
def progress() -> Iterator[Progress]:
    """Show progress as a bar on a terminal, and as occasional lines in a file or a pipe."""
    # A plugin's prints must not end up in the results.
    with redirect_stdout(sys.stderr), status.shown(_errors) as report:
        yield report


def announcing_compiles() -> AbstractContextManager[None]:
    return status.announcing_compiles(_errors)


def _as_text(line: Line) -> Text:
    return Text(line.text, style=line.style.replace("code", "bold"))


def _as_table(part: Table) -> rich.Table:
    made = rich.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    made.show_header = any(part.headers)
    for index, header in enumerate(part.headers):
        words = index < part.left
        made.add_column(
            Text(header),
            justify="left" if words else "right",
            no_wrap=not (words or part.squeeze),
            overflow="fold",
        )
    for row in part.rows:
        cells = list(map(_as_text, row))
        made.add_row(*map(_WrappingCell, cells[: part.left]), *cells[part.left :])
    return made


class _WrappingCell:
    """A cell that, if it must wrap, does so at a space or after a comma of a spec."""

    def __init__(self, text: Text) -> None:
        self._text = text

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(1, self._text.cell_len)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        lines = [""]
        for piece in re.split("(?<=[, ])", self._text.plain):
            if lines[-1] and len(lines[-1] + piece.rstrip()) > options.max_width:
                lines.append(" ")
            lines[-1] += piece
        yield Text("\n".join(line.rstrip() for line in lines), overflow="fold")
