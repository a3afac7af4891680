"""Shows on standard error what a command is doing, so that it never looks hung.

A terminal gets a bar that vanishes at the end. A file or a pipe, such as the log of a batch job,
gets a line now and then, even while the work itself reports nothing.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from bide.common.progress import Pace, Progress, compile_watchers
from bide.common.units import HOUR, MINUTE
from bide.render.parts import printable

# The lines come often enough to show life, and then more rarely, so as not to flood a log.
_SECONDS_PER_LINE, _SHARE_OF_ELAPSED, _MOST_SECONDS_PER_LINE = 10.0, 0.2, 10 * MINUTE
_BAR_WIDTH = 20
_COMPILING = "Compiling the code that this command needs. That can take a minute, and "
_ONCE = "happens only once."
_EVERY_TIME = "happens on every run, since the cache cannot be written. Set BIDE_CACHE_DIR."


@contextmanager
def announcing_compiles(console: Console) -> Iterator[None]:
    """Say so the first time that Numba compiles within the block."""
    said = False

    def say(is_compiling: bool, is_kept: bool) -> None:
        nonlocal said
        if is_compiling and not said:
            said = True
            console.print(Text(_COMPILING + (_ONCE if is_kept else _EVERY_TIME)), soft_wrap=True)

    compile_watchers.append(say)
    try:
        yield
    finally:
        compile_watchers.remove(say)


@contextmanager
def shown(console: Console) -> Iterator[Progress]:
    status = _Status()
    compile_watchers.append(status.note_compiling)
    try:
        with (_bar if console.is_terminal else _lines)(console, status):
            yield status.report
    finally:
        compile_watchers.remove(status.note_compiling)


class _Status:
    def __init__(self) -> None:
        self._began, self._is_compiling = time.monotonic(), False
        self._pace, self._spinner = Pace(self._began), Spinner("dots", style="green")

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def report(self, step: str, done: float) -> None:
        self._pace.report(step, done, time.monotonic())

    def note_compiling(self, is_compiling: bool, _is_kept: bool) -> None:
        self._is_compiling = is_compiling
        self._pace.forget(time.monotonic())

    def line(self) -> Text:
        return Text(f"[{self._clock()}] {printable(self._pace.step)} - {self._outlook()}")

    def picture(self) -> Group:
        row, bar = Table.grid(padding=(0, 1)), ProgressBar(1, self._pace.done, _BAR_WIDTH)
        row.add_row(self._spinner, Text(self._clock(), "dim"), bar, Text(self._outlook()))
        return Group(Text(printable(self._pace.step)), row)

    def _outlook(self) -> str:
        if self._is_compiling:
            return "compiling"
        done, left = self._pace.done, self._pace.seconds_left(time.monotonic())
        share = f"{int(100 * done)}%" if 0 < done < 1 else "working"
        return share if left is None else f"{share}, about {_roughly(left)} left in this step"

    def _clock(self) -> str:
        return str(timedelta(seconds=int(self.elapsed)))


def _bar(console: Console, status: _Status) -> Live:
    return Live(
        console=console,
        get_renderable=status.picture,
        refresh_per_second=8,
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def _lines(console: Console, status: _Status) -> Iterator[None]:
    ended = threading.Event()

    def write() -> None:
        while True:
            pause = max(_SECONDS_PER_LINE, _SHARE_OF_ELAPSED * status.elapsed)
            if ended.wait(min(pause, _MOST_SECONDS_PER_LINE)):
                return
            console.print(status.line(), soft_wrap=True)

    with suppress(RuntimeError):  # Under a tight `ulimit -u`, the work matters more than the lines.
        threading.Thread(target=write, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _roughly(seconds: float) -> str:
    if seconds < 1.5 * MINUTE:
        return f"{max(5 * round(seconds / 5), 5)} s"
    return f"{seconds / MINUTE:.0f} min" if seconds < 1.5 * HOUR else f"{seconds / HOUR:,.1f} h"
