"""Reads a job log: recognises the format of each file, and combines the files into one workload."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from bide.batch.workload.cleaning import Rows, clean
from bide.batch.workload.formats import json_logs, pbs, sacct, swf, tables
from bide.batch.workload.formats.collector import LogFormat, RecordCollector
from bide.batch.workload.formats.fields import JobColumns
from bide.batch.workload.jobs import Workload
from bide.batch.workload.scope import Scope
from bide.common.errors import InputError, UnknownFormatError, caveat, quote
from bide.common.progress import Progress, silent
from bide.io.sources import Source, joint_name, paths_of, sources, warn_of_passed
from bide.io.tables.header import DECORATION
from bide.io.tables.spelling import Spelling
from bide.io.tables.text import InputFile, is_frame, read_frame

# Each file is offered to the formats in this order. Binary formats come first, then those that may
# have very long lines, then those that are read by lines. Tables accept the most, so they are last.
FORMATS: list[LogFormat[Any]] = [
    tables.PARQUET,
    json_logs.FORMAT,
    pbs.FORMAT,
    swf.FORMAT,
    tables.TEXT,
]

_FRAME = "the data frame"
_WHOLE_LOG = Scope()
# A line with one of these settings shows that slurm.conf was given in place of a log.
_SLURM_SETTING = re.compile(
    r"\s*(ClusterName|Slurmctld|ControlMachine|Scheduler|Priority|SelectType|NodeName|PartitionName"
    r"|AccountingStorage)[\w\[\]]*\s*=",
    re.I,
)


class _LogFile(NamedTuple):
    format: LogFormat[Any]
    name: str
    content: Any


def read_log(
    log: Any,
    scope: Scope = _WHOLE_LOG,
    columns: JobColumns | None = None,
    spelling: Spelling | None = None,
    progress: Progress = silent,
) -> Workload:
    """Read and clean a log for one pool of processors. `bide.read` describes the arguments."""
    columns, spelling = columns or JobColumns(), spelling or Spelling()
    name, rows = read_rows(log, columns, spelling, progress)
    return clean(rows, name, scope)


def read_rows(
    log: Any, columns: JobColumns, spelling: Spelling, progress: Progress
) -> tuple[str, Rows]:
    """Return a log's name and its rows, before cleaning."""
    files: Iterable[_LogFile]
    if is_frame(log):
        name, files = _FRAME, [_LogFile(tables.TEXT, _FRAME, [read_frame(_FRAME, log, columns)])]
    else:
        paths = paths_of(log, "a log", "Give a path, a list of paths or a data frame.")
        name = joint_name(paths)
        files = _log_files(name, sources(paths, progress), columns)
    rows = _collect(files, RecordCollector(name, spelling, columns))
    if rows.resource == "nodes" and columns.resource is None:
        caveat(f"{name} gives nodes but no CPUs, so a processor here is a whole node.")
    return name, rows


def _log_files(name: str, found: Iterable[Source], columns: JobColumns) -> Iterator[_LogFile]:
    """Yield each job log. Refuse any other file, unless it is in a folder or an archive."""
    passed: list[tuple[str, InputError]] = []
    empty, any_log = InputError(f"{name}: the file has no job rows. It is empty."), False
    for source in found:
        try:
            if file := _recognise(InputFile(source), columns):
                any_log = True
                yield file
        except UnknownFormatError as error:
            if not source.found:
                raise
            passed.append((source.name, error))
    if not any_log:
        raise passed[0][1] if passed else empty
    warn_of_passed([each for each, _ in passed], "no job log")


def _recognise(file: InputFile, columns: JobColumns) -> _LogFile | None:
    """Open the file with the first format that accepts it. Return None if the file is blank."""
    for format in FORMATS:
        if (content := format.open(file, columns)) is not None:
            return _LogFile(format, file.name, content)
    if file.lines:
        raise _not_a_log(file.name, file.lines)
    return None


def _not_a_log(name: str, lines: list[str]) -> InputError:
    if any(map(_SLURM_SETTING.match, lines)):
        return UnknownFormatError(
            f"{name}: this is Slurm's configuration, and not a job log. Name a log, and add this "
            "file as --site, or as --slurm-config if the command has that flag."
        )
    shown = [
        (n, line) for n, line in enumerate(lines, 1) if line.strip() and not DECORATION.match(line)
    ]
    number, line = shown[0] if shown else (1, lines[0])
    advice = "If it is a table, name its columns with --columns"
    if re.match(r"\s*[0-9]", line):
        advice = "If it is a table with no header, list its columns, as in --columns JobID,Submit,…"
    *others, last = (format.name for format in FORMATS)
    return UnknownFormatError(
        f"{name}, line {number}: {quote(line.strip())} is not the start of a job log in "
        f"{', '.join(others)} or {last}. {advice}. "
        f"Slurm gives a log with: {sacct.COMMAND}"
    )


def _collect(files: Iterable[_LogFile], collector: RecordCollector) -> Rows:
    """Pass each group of consecutive files in one format to that format's reader."""
    name, columns = collector.name, collector.columns
    finished: dict[str, Rows] = {}
    for place, (format, group) in enumerate(groupby(files, lambda file: file.format)):
        if not format.has_header and (columns.listed or columns.mapped):
            raise InputError(
                f"{name}: --columns is for tables, and this is {format.name}. Drop it, or give "
                "only a unit, as in --columns request=:min."
            )
        if rows := format.read(((file.name, file.content) for file in group), collector):
            finished[format.name] = rows
        if finished and place > 0:
            raise InputError(
                f"{name}: {min(finished)} files cannot be joined to other formats. Give one kind."
            )
    return finished.popitem()[1] if finished else collector.rows()
