"""From the rows of a log, in any format, to jobs that can be replayed."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.limits import MAX_PROCS
from bide.batch.workload import Workload
from bide.errors import InputError, caveat

NO_REQUEST = "no request, so the run time stands in"
CUT = "ran past the request, so cut to it"

# No log spans 15 years before its first job, so such a time counts from 1970.
_EPOCH_TIMES_FROM = 500_000_000
# The engine sorts times as floats, which are exact up to 2**53. This leaves room for loads.
_MAX_TOTAL_RUN = 2**52


class Rows(NamedTuple):
    """What a format's reader found."""

    columns: dict[str, pl.Series]
    """`submit`, `run`, `request` and `procs` have no gaps: an unknown value is negative."""
    machine: int | None
    """The machine's size, if the log states it."""


def clean(rows: Rows, name: str, procs: int | None = None) -> Workload:
    """Skip, adjust and sort. Uses `rows.columns` up, so a large log is never held twice."""
    columns = rows.columns
    machine = procs or rows.machine
    usable, skipped = _find_usable(columns, machine)
    if not usable.any():
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in skipped.items())
        fix = "Check the machine size (--procs)" if procs else "Check how the log was exported"
        raise InputError(f"{name}: no row is a job that can be replayed ({reasons}). {fix}.")
    _keep_in_arrival_order(columns, usable)
    if machine is None:
        machine = _estimate_machine(columns)
        caveat(
            f"{name} does not give the machine's size. The recorded schedule suggests "
            f"{machine:,} processors; set the real number with --procs."
        )
    adjusted = _settle_requests(columns)
    if missing := adjusted.get(NO_REQUEST):
        caveat(
            f"{missing:,} of {len(columns['run']):,} jobs in {name} have no requested time. "
            "Their true run time stands in, which flatters the scheduler."
        )
    if columns["run"].to_numpy().sum(dtype=np.float64) > _MAX_TOTAL_RUN:
        raise InputError(f"{name}: the run times add up to millions of years. Are they seconds?")
    first = columns["submit"][0]
    zero = first if first >= _EPOCH_TIMES_FROM else 0
    return Workload(pl.DataFrame(columns), int(machine), name, zero, first, skipped, adjusted)


def _find_usable(
    columns: dict[str, pl.Series], machine: int | None
) -> tuple[NDArray[np.bool_], dict[str, int]]:
    width = columns["procs"].to_numpy()
    usable = np.ones(len(width), bool)
    skipped = {}
    for reason, faulty in (
        ("no submit time", columns["submit"].to_numpy() < 0),
        ("no run time", columns["run"].to_numpy() <= 0),
        ("no width", width <= 0),
        ("wider than the machine", width > (machine or MAX_PROCS)),
    ):
        if count := int((usable & faulty).sum()):
            skipped[reason] = count
            usable &= ~faulty
    return usable, skipped


def _keep_in_arrival_order(columns: dict[str, pl.Series], usable: NDArray[np.bool_]) -> None:
    if usable.all() and columns["submit"].is_sorted():
        return
    kept = np.flatnonzero(usable)
    kept = kept[np.argsort(columns["submit"].to_numpy()[kept], kind="stable")]
    order = pl.Series(kept, dtype=pl.UInt32)
    for key in columns:
        columns[key] = columns[key].gather(order)


def _estimate_machine(columns: dict[str, pl.Series]) -> int:
    """The most processors that were in use at once, and no less than the widest job."""
    known = columns["recorded_wait"].is_not_null()
    start = (columns["submit"] + columns["recorded_wait"]).filter(known).to_numpy()
    run, width = (columns[key].filter(known).to_numpy() for key in ("run", "procs"))
    # Ends come first, so the stable sort frees processors before it takes them.
    order = np.argsort(np.concatenate([start + run, start]), kind="stable")
    peak = np.concatenate([-width, width])[order].cumsum().max(initial=0)
    return min(MAX_PROCS, int(max(peak, columns["procs"].to_numpy().max())))


def _settle_requests(columns: dict[str, pl.Series]) -> dict[str, int]:
    run, request = columns["run"].to_numpy(), columns["request"].to_numpy()
    missing = request <= 0
    cut = ~missing & (run > request)
    columns["has_request"] = pl.Series(~missing)
    if missing.any():
        columns["request"] = pl.Series(np.where(missing, run, request))
    if cut.any():
        columns["run"] = pl.Series(np.where(cut, request, run))
    counts = {NO_REQUEST: int(missing.sum()), CUT: int(cut.sum())}
    return {reason: count for reason, count in counts.items() if count}
