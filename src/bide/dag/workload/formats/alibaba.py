"""Reads batch_task.csv of Alibaba's 2018 cluster trace.

What the trace calls a task is a stage here, and its instances are the stage's tasks. The DAG is
encoded in the task names: `J4_2_3` is stage 4, and its parents are stages 2 and 3. The trace
cuts names at 50 characters, so later parents are lost, and a last number that does not ascend has
lost a digit and is dropped. A job is left out if a stage is not `Terminated`, or has a time of 0,
which means that it ran outside the trace.
"""

from collections.abc import Iterable, Sequence

import polars as pl

from bide.common.errors import InputError, UnknownFormatError, quote
from bide.dag.workload.stage_table import Reader, StageTable
from bide.io.sources import Source
from bide.io.tables.cells import FILE, LINE, Cells, plain_name
from bide.io.tables.header import Header, Vocabulary, separators, split
from bide.io.tables.numbers import read_numbers, require_read
from bide.io.tables.spelling import Spelling
from bide.io.tables.text import first_lines, read_table
from bide.io.text import into_blocks

FORMAT = "alibaba"
_COLUMNS = (
    *("task_name", "instance_num", "job_name", "task_type", "status"),
    *("start_time", "end_time", "plan_cpu", "plan_mem"),
)
_NEEDED = ("task_name", "instance_num", "job_name", "start_time", "end_time")
_BY_PLAIN_NAME = {plain_name(name): name for name in _COLUMNS} | {"instnum": "instance_num"}
_STATUSES = ("terminated", "running", "waiting", "failed", "ready", "cancelled", "interrupted")
_TASK_NAME = r"^[A-Za-z]+(\d{1,9})((?:_\d+)*)(?:_|$)"
_NAME_LENGTH = 50  # the trace truncates task names to this many characters
_LARGEST_NUMBER = 1e15  # below this, a float holds every integer exactly


class TaskColumns(Vocabulary):
    """Tells the table reader how to find the trace's columns, with or without a header line."""

    def knows(self, name: str) -> bool:
        return plain_name(name) in _BY_PLAIN_NAME

    def wanted(self, source: str, names: Sequence[str]) -> list[str]:
        found = _header_names(names)
        if missing := [name for name in _NEEDED if name not in found]:
            raise InputError(
                f"{source}: the table lacks {', '.join(missing)}, so it is not Alibaba's "
                "batch_task.csv. For a log of batch jobs, drop 'dag' from the command."
            )
        return list(found.values())

    def unnamed(self, line: str) -> Header | None:
        for separator in separators(line):
            cells = split(line, separator)
            fits = len(cells) >= 7 and not any(cells[len(_COLUMNS) :])
            if fits and cells[4].lower() in _STATUSES:
                return Header((*_COLUMNS, *cells[len(_COLUMNS) :])[: len(cells)], separator)
        return None


class AlibabaReader(Reader):
    """Collects the rows of all files before it groups them, since a job's rows may be anywhere."""

    def __init__(self, table: StageTable) -> None:
        super().__init__(table)
        self._frames: list[pl.DataFrame] = []
        self._spelling = Spelling(advice="Save the numbers without marks for thousands.")

    def recognises(self, source: Source, start: str) -> bool:
        """Accept any file, because a table without a header is only recognised by parsing it."""
        return True

    def read(self, source: Source, pieces: Iterable[str]) -> None:
        name = source.name
        lines, blocks = first_lines(into_blocks(name, pieces))
        if batches := read_table(name, lines, blocks, TaskColumns()):
            self._frames += [self._parse(cells) for cells in batches]
        elif first := next((line.strip() for line in lines if line.strip()), None):
            raise UnknownFormatError(
                f"{name}: {quote(first)} is not the start of DAG jobs in JSON, a Spark event log "
                "or Alibaba's batch_task.csv. For a log of batch jobs, drop 'dag' from the command."
            )

    def finish(self) -> None:
        if self._frames:
            _add_stages(pl.concat(self._frames), self.table)

    def _parse(self, cells: Cells) -> pl.DataFrame:
        self.table.skipped["lines that are no rows"] += cells.strays
        found, columns = _header_names(cells.names), {}
        for name in ("instance_num", "start_time", "end_time"):
            columns[name] = read_numbers(cells, found[name], self._spelling)
            require_read(cells, found[name], columns[name], _LARGEST_NUMBER, "a number")
        for name in ("task_name", "job_name"):
            columns[name] = cells.frame[found[name]].str.normalize("NFC")
            if columns[name].has_nulls():
                cells.refuse(found[name], columns[name].is_null(), "but each row needs one.")
        ended: pl.Expr | pl.Series = pl.lit(True)
        if "status" in found:
            status = cells.frame[found["status"]].str.to_lowercase()
            if (unknown := ~status.is_in(_STATUSES).fill_null(True)).any():
                cells.refuse(found["status"], unknown, f"which is none of {', '.join(_STATUSES)}.")
            ended = status.eq_missing("terminated")
        return cells.frame.select(file=FILE, line=LINE, ended=ended, **columns)


def _add_stages(rows: pl.DataFrame, table: StageTable) -> None:
    """Drop incomplete jobs and repeated rows, decode the task names, and add the stages."""
    start, end = pl.col("start_time"), pl.col("end_time")
    for reason, fault in {
        "rows of jobs that failed or did not finish": ~pl.col("ended"),
        "rows of jobs that reach outside the trace": (start == 0) | (end == 0),
    }.items():
        kept = rows.filter(~pl.col("job_name").is_in(rows.filter(fault)["job_name"].implode()))
        table.skipped[reason] += len(rows) - len(kept)
        rows = kept
    kept = rows.unique(["job_name", *_NEEDED[:2], *_NEEDED[3:]], keep="first", maintain_order=True)
    table.skipped["rows that repeat another"] += len(rows) - len(kept)

    name, parents = pl.col("task_name"), pl.col("parents")
    number = name.str.extract(_TASK_NAME, 1).cast(pl.Int64)
    listed = name.str.extract(_TASK_NAME, 2).fill_null("").str.extract_all(r"\d{1,9}")
    stages = kept.with_columns(
        number=number,
        parents=listed.cast(pl.List(pl.Int64)),
        cut=(name.str.len_chars() == _NAME_LENGTH) & number.is_not_null(),
        arrival=start.min().over("job_name"),
    ).sort("arrival", "job_name", "number", "task_name", nulls_last=True)
    table.adjusted["names cut at 50 characters, which may lack parents"] += int(stages["cut"].sum())
    # A name lists its parents in ascending order. If the last parent in a truncated name breaks
    # that order, it has lost a digit, and is dropped.
    lost_digit = pl.col("cut") & (parents.list.last() <= parents.list.get(-2, null_on_oob=True))
    whole = pl.when(lost_digit).then(parents.list.head(parents.list.len() - 1)).otherwise(parents)
    table.add(
        FORMAT,
        stages.with_columns(
            job=pl.col("job_name").rle_id(),
            stage=pl.col("number").cast(pl.String).fill_null(name),
            stage_name=name,
            parents=whole,
            tasks="instance_num",
            mean=pl.when(start < 0).then(start).otherwise(end - start),
            cores=None,
            points=None,
        ),
    )


def _header_names(names: Sequence[str]) -> dict[str, str]:
    """Map each column that bide reads to the way this file's header spells it."""
    known = {_BY_PLAIN_NAME.get(plain_name(name)): name for name in reversed(names)}
    return {name: known[name] for name in (*_NEEDED, "status") if name in known}
