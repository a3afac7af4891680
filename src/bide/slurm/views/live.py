"""Shows forecasts, backtests and the changes to a live queue as tables and lines of text."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bide.common.units import DAY, counted, round_duration
from bide.render.parts import GAP, Line, Part, Row, plain, table
from bide.slurm.live.forecasting.backtest import Summary
from bide.slurm.live.steering.changes import DONE, GONE, PLANNED, PUT_OFF, ChangeRow
from bide.slurm.live.steering.steer import Pass

_ROWS_SHOWN = 40
_SIZES = {"cpus": "CPUs", "nodes": "nodes", "gpus": "GPUs"}
_OUTCOMES = {DONE: "", GONE: " (the job has started or left the queue)"}
_BASELINES = {
    "_by_now": 'always answering "now"',
    "_by_recent_waits": "the typical recent wait",
    "_by_similar_jobs": "the typical wait of similar recent jobs",
    "_by_requests": "planning by time limits, as squeue --start does",
}


def forecasts(rows: Sequence[Row], now: int, resource: str) -> Iterator[Part]:
    if not rows:
        yield plain("No job is waiting.")
        return
    asked = [_SIZES[resource], "time limit"]
    yield table(
        ["job", "user", "partition", "note", *asked, "starts in", "80% range", "at"],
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
    """Say in one sentence per partition when a new job would start."""
    for row in rows:
        if row["start_likely"] is None:
            yield plain(f"In {row['partition']} it cannot start: {row['note']}.", "yellow")
        elif (row["start_high"] or row["start_likely"]) <= now:
            yield plain(f"In {row['partition']} it should start at once.", "bold")
        else:
            wait, between, at = _start(row, now)
            wait += f" (80% range {between})" if between else ""
            yield plain(f"In {row['partition']} it should start in {wait}, at {at}.", "bold")
            if row["note"]:
                yield plain(f"The start {row['note']}.", "yellow")


def backtest(summary: Summary, all_jobs: bool, heading: Iterable[Line]) -> Iterator[Part]:
    """Show the verdict, the log's `heading`, the errors, and how often the range held."""
    found: Row = dict(summary)  # The keys of the errors are put together from their parts.
    best = min(_BASELINES, key=lambda key: found[f"median_error{key}"])
    if found["median_error"] < found[f"median_error{best}"]:
        yield plain("By median error, the forecast beats all four baselines.", "bold")
    else:
        yield plain(f"By median error, the forecast does not beat {_BASELINES[best]}.", "yellow")
    yield from (GAP, *heading)
    when = "as a job arrived" if all_jobs else "a minute after a job arrived that had to wait"
    yield plain(
        f"{counted(found['jobs'], 'forecast')}, each made {when}. The median wait from then was "
        f"{round_duration(found['median_wait'])}, and {found['later_than_likely']:.0%} of the jobs "
        "started after their likely start."
    )
    yield GAP
    yield table(
        ["start times from", "median error", "mean error"],
        (
            [name, *(round_duration(found[f"{kind}_error{key}"]) for kind in ("median", "mean"))]
            for key, name in ({"": "the forecast"} | _BASELINES).items()
        ),
    )
    yield GAP
    if found["with_range"] < 1:
        yield plain(
            f"{1 - found['with_range']:.0%} of the forecasts have no range, since the waits "
            "before them did not show that one would hold."
        )
    if found["with_range"]:
        yield plain(
            f"The 80% range held {found['covered']:.0%} of the starts that had one. "
            f"{found['earlier']:.0%} came earlier, and {found['later']:.0%} later."
        )


def steering_pass(heading: str, done: Pass, applied: bool, resource: str) -> Iterator[Part]:
    """Show the order of the queue, the jobs left alone, and the changes of a single pass."""
    yield plain(heading, "bold")
    yield from _order(done.order, done.time, resource)
    if done.left:
        yield plain(f"Left alone: {', '.join(f'{n:,} {why}' for why, n in done.left.items())}.")
    yield GAP
    yield from changes(done.changes)
    if not done.order and not done.changes:
        yield plain("No job waits to be steered.", "bold")
    elif not done.changes:
        yield plain("The queue is in this order already.", "bold")
    elif not applied:
        yield plain("Nothing was changed. Add --apply to make these changes.", "bold")
    else:
        made = counted(sum(row["outcome"] == DONE for row in done.changes), "change")
        yield plain(f"Made {made}. 'bide slurm undo' puts all back.", "bold")


def undone(rows: Sequence[ChangeRow], journal: Path) -> Iterator[Line]:
    if rows:
        yield from changes(rows)
        made = sum(row["outcome"] == DONE for row in rows)
        yield plain(f"Put back {counted(made, 'value')}.", "bold")
    else:
        why = "lists no job that is still there" if journal.exists() else "does not exist"
        yield plain(f"Nothing to undo: {journal} {why}.")


def _order(rows: Sequence[Row], now: int, resource: str) -> Iterator[Part]:
    if rows:
        yield table(
            ["place", "job", "user", "partition", _SIZES[resource], "time limit", "waited"],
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


def changes(rows: Sequence[ChangeRow]) -> Iterator[Line]:
    """Show one line per change, in a form that suits a service's log."""
    for row in rows:
        if row["outcome"] == PUT_OFF:
            continue
        before, after = (_value(row["setting"], each) for each in (row["before"], row["after"]))
        outcome = _OUTCOMES.get(row["outcome"], f" ({row['outcome']})")
        yield plain(
            f"{_clock(row['time'], '%Y-%m-%d %H:%M:%S')} job {row['job']} of {row['user']}: "
            f"{row['setting']} from {before} to {after}{outcome}",
            "" if row["outcome"] in (DONE, PLANNED) else "yellow",
        )
    if later := sum(row["outcome"] == PUT_OFF for row in rows):
        yield plain(f"{counted(later, 'change')} must wait for another pass. See --max-changes.")


def _value(setting: str, value: int | None) -> str:
    if setting == "StartTime":
        return _clock(value, "%H:%M:%S") if value else "now"
    return str(value)


def _start(row: Row, now: int) -> tuple[str, str, str]:
    """Return the likely wait, the range of waits and the likely start time as text."""
    likely = max(row["start_likely"] - now, 0)
    ends = (row[key] for key in ("start_low", "start_high") if row[key] is not None)
    between = " to ".join(round_duration(max(end - now, 0)) for end in ends)
    shape = "%a %H:%M" if likely < 6 * DAY else "%Y-%m-%d"  # A weekday is clear within a week.
    return round_duration(likely), between, _clock(row["start_likely"], shape)


def _clock(seconds: int, shape: str) -> str:
    return time.strftime(shape, time.localtime(seconds))
