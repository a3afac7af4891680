"""Writing a workload or a schedule, in the format that the path's suffix names."""

from dataclasses import replace

import polars as pl

from bide.batch.formats import swf
from bide.batch.workload import Workload, require_workload
from bide.errors import InputError
from bide.progress import Progress, silent
from bide.reading import PathLike
from bide.version import __version__
from bide.writing import (
    check_writable,
    format_suffix,
    whole_file,
    whole_text_file,
    with_compressions,
)

LOG_SUFFIXES = with_compressions(".swf")
_SCHEDULE_SUFFIXES = (".parquet", *with_compressions(".csv"), *LOG_SUFFIXES)
_ROWS_A_WRITE = 250_000


def write(workload: Workload, path: PathLike, *, progress: Progress = silent) -> None:
    """Save a workload as an SWF log: `.swf`, with `.gz`, `.bz2`, `.xz` or `.zst` to compress."""
    require_workload(workload)
    format_suffix(path, LOG_SUFFIXES)
    swf.write(workload, path, f"{workload.name}, written by bide {__version__}", progress)


def check_schedule_path(path: PathLike, windows: bool) -> None:
    if format_suffix(path, _SCHEDULE_SUFFIXES) in LOG_SUFFIXES and windows:
        raise InputError(f"{path}: an SWF file cannot hold many windows. Write .csv or .parquet.")
    check_writable(path)


def write_schedule(
    table: pl.DataFrame, workload: Workload, policy: str, path: PathLike, progress: Progress
) -> None:
    suffix = format_suffix(path, _SCHEDULE_SUFFIXES)
    if suffix in LOG_SUFFIXES:
        replayed = replace(workload, jobs=workload.jobs.with_columns(recorded_wait=table["wait"]))
        swf.write(replayed, path, f"waits are those of {policy} in bide {__version__}", progress)
    elif suffix == ".parquet":
        with whole_file(path) as file:
            table.write_parquet(file)
    else:
        with whole_text_file(path) as file:
            for first in range(0, len(table), _ROWS_A_WRITE):
                rows = table.slice(first, _ROWS_A_WRITE)
                file.write(rows.write_csv(include_header=first == 0).encode())
                progress("Writing", (first + len(rows)) / len(table))
