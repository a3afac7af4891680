"""Forecasts and changes to a live queue, as lines and tables."""

import time
from collections.abc import Iterator, Sequence

from bide.durations import DAY, round_duration
from bide.report.parts import GAP, Line, Part, Row, plain, table
from bide.wording import counted

_ROWS_SHOWN = 40
DONE, GONE, DENIED, PLANNED, PUT_OFF = "done", "gone", "denied", "planned", "put off"
"""What became of a change to a job."""
_OUTCOMES = {DONE: "", GONE: " (the job has started or left the queue)"}


def forecasts(rows: Sequence[Row], now: int) -> Iterator[Part]:
    if not rows:
        yield plain("No job is waiting.")
        return
    yield table(
        ["job", "user", "partition", "note", "width", "limit", "starts in", "80% range", "at"],
        (
            [
                *(row[key] or "" for key in ("job_id", "user", "partition", "note")),
                f"{row['procs']:,}",
                round_duration(row["request"]),
                *(_start(row, now) if row["start_likely"] else ("", "", "")),
            ]
            for row in rows[:_ROWS_SHOWN]
        ),
        left=4,
    )
    if len(rows) > _ROWS_SHOWN:
        yield plain(f"And {len(rows) - _ROWS_SHOWN:,} more. See --user, --job and --json.", "dim")


def new_job(rows: Sequence[Row], now: int) -> Iterator[Line]:
    for row in rows:
        if row["start_likely"] is None:
            yield plain(f"In {row['partition']} it cannot start: {row['note']}.", "yellow")
        elif row["start_high"] <= now:
            yield plain(f"In {row['partition']} it should start at once.", "bold")
        else:
            text = "In {} it should start in {} (80% range {}), at {}."
            yield plain(text.format(row["partition"], *_start(row, now)), "bold")


def backtest(found: Row) -> Iterator[Part]:
    yield plain(
        f"{counted(found['jobs'], 'forecast')}, each made a minute after a job arrived that had to "
        f"wait. The median wait from then was {round_duration(found['median_wait'])}."
    )
    errors = (
        ("the forecast", found["median_error"]),
        ("planning by requests, as squeue --start does", found["median_error_by_requests"]),
    )
    yield GAP
    yield table(["start times from", "median error"], ((a, round_duration(b)) for a, b in errors))
    yield GAP
    yield plain(
        f"The 80% range held {found['covered']:.0%} of the starts. "
        f"{found['earlier']:.0%} came earlier, and {found['later']:.0%} later."
    )


def order(rows: Sequence[Row], now: int) -> Iterator[Part]:
    if rows:
        yield table(
            ["place", "job", "user", "partition", "width", "limit", "waited"],
            (
                [
                    *(row[key] for key in ("place", "job_id", "user", "partition", "procs")),
                    *map(round_duration, (row["request"], now - row["submit"])),
                ]
                for row in rows[:_ROWS_SHOWN]
            ),
            left=4,
        )
    if len(rows) > _ROWS_SHOWN:
        yield plain(f"And {len(rows) - _ROWS_SHOWN:,} more.", "dim")


def changes(rows: Sequence[Row]) -> Iterator[Line]:
    """A line each, for a service's log."""
    for row in rows:
        if row["outcome"] == PUT_OFF:
            continue
        before, after = (row[key] for key in ("before", "after"))
        if row["setting"] == "StartTime":
            before, after = (
                _clock(each, "%H:%M:%S") if each else "now" for each in (before, after)
            )
        outcome = _OUTCOMES.get(row["outcome"], f" ({row['outcome']})")
        yield plain(
            f"{_clock(row['time'], '%Y-%m-%d %H:%M:%S')} job {row['job']} of {row['user']}: "
            f"{row['setting']} from {before} to {after}{outcome}",
            "" if row["outcome"] in (DONE, PLANNED) else "yellow",
        )
    if later := sum(row["outcome"] == PUT_OFF for row in rows):
        yield plain(f"{counted(later, 'change')} must wait for another pass. See --max-changes.")


def left_alone(left: dict[str, int]) -> Iterator[Line]:
    if left:
        yield plain(f"Left alone: {', '.join(f'{n:,} {why}' for why, n in left.items())}.")


def _start(row: Row, now: int) -> tuple[str, str, str]:
    low, likely, high = (max(row[f"start_{key}"] - now, 0) for key in ("low", "likely", "high"))
    shape = "%a %H:%M" if likely < 6 * DAY else "%Y-%m-%d"
    at = _clock(row["start_likely"], shape)
    return round_duration(likely), f"{round_duration(low)} to {round_duration(high)}", at


def _clock(seconds: int, shape: str) -> str:
    return time.strftime(shape, time.localtime(seconds))
