"""Reading a schedule that any program wrote: a table in CSV or Parquet, or an SWF file."""

import csv
import re
from collections.abc import Iterator

import polars as pl

from bide.batch.formats import swf
from bide.batch.limits import MAX_TIME
from bide.errors import InputError, quote
from bide.reading import PathLike, open_binary, read_blocks

# Each column under its usual names, Batsim's among them, without case or punctuation.
_ALIASES = {
    "job_id": ("jobid", "id", "job", "jobnumber"),
    "start": ("start", "starttime", "startingtime"),
    "wait": ("wait", "waittime", "waitingtime"),
    "end": ("end", "endtime", "finish", "finishtime"),
    "run": ("run", "runtime", "executiontime"),
    "submit": ("submit", "submittime", "submissiontime"),
    "procs": ("procs", "processors", "width", "requestednumberofresources"),
    "promised_start": ("promisedstart", "promise"),
    "window": ("window",),
}
_LINES_TO_FIND_A_HEADER = 50
_LONGEST_HEADER = 100_000
_LATEST = 10_000 * MAX_TIME  # whole seconds are still exact as floats
_GROUPED_BY_POINTS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_EMPTY = ("", "na", "n/a", "nan", "none", "null")


def read_schedule(source: PathLike | pl.DataFrame) -> pl.DataFrame:
    """`row` and `job_id`, and as floats whichever other columns of `_ALIASES` it has."""
    if isinstance(source, pl.DataFrame):
        return _tidy(source.with_row_index("@row", 1), "the schedule")
    with open_binary(source) as file:
        if not file.seekable():  # finding the format reads it more than once
            raise InputError(f"{source}: a schedule cannot come through a pipe. Save it to a file.")
        if file.read(4) == b"PAR1":
            file.seek(0)
            try:
                table = pl.read_parquet(file)
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
                raise InputError(f"{source}: cut short or damaged ({error}).") from None
            return _tidy(table.with_row_index("@row", 1), source)
    return _tidy(_read_text(source), source)


def _plain(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _lines(path: PathLike) -> Iterator[str]:
    for block in read_blocks(path):
        yield from block.text.split("\n")


def _read_text(path: PathLike) -> pl.DataFrame:
    lines, numbers_seen = _lines(path), False
    for number, line in zip(range(1, _LINES_TO_FIND_A_HEADER), lines, strict=False):
        for separator in ",;\t| ":
            start = [line[:_LONGEST_HEADER]]
            header = next(csv.reader(start, delimiter=separator, skipinitialspace=True), [])
            names = set(map(_plain, header))
            starts = names & {*_ALIASES["start"], *_ALIASES["wait"]}
            if starts and names & set(_ALIASES["job_id"]) and not line.lstrip().startswith(";"):
                return _read_rows(path, lines, number, header, separator)
        numbers_seen |= line.startswith(";") or len(line.split()) >= len(swf.FIELDS)
    if not numbers_seen:
        raise InputError(
            f"{path}: this is not a schedule. Give a table whose header has job_id and start, "
            "or an SWF file with waits."
        )
    jobs = pl.DataFrame(swf.read_rows(path).columns).with_row_index("@row", 1)
    # A row that never ran is no part of a schedule.
    return jobs.filter(pl.col("run") > 0, pl.col("procs") > 0).rename({"recorded_wait": "wait"})


def _read_rows(
    path: PathLike, lines: Iterator[str], header_line: int, header: list[str], separator: str
) -> pl.DataFrame:
    known = {alias for aliases in _ALIASES.values() for alias in aliases}
    wanted = {_plain(name): place for place, name in enumerate(header) if _plain(name) in known}
    columns: dict[str, list[str]] = {name: [] for name in wanted}
    numbers = []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if not "".join(cells).strip() or cells == header:
                continue
            numbers.append(header_line + reader.line_num)
            if len(cells) <= max(wanted.values()):
                raise csv.Error(f"{len(cells)} of the header's {len(header)} fields")
            for name, place in wanted.items():
                if separator == ";" and _GROUPED_BY_POINTS.fullmatch(cells[place]):
                    raise InputError(
                        f"{path}, line {numbers[-1]}: in a file with semicolons, the point in "
                        f"{quote(cells[place])} may group thousands. Save it without grouping."
                    )
                columns[name].append(cells[place])
    except csv.Error as error:
        raise InputError(
            f"{path}, line {header_line + reader.line_num}: {error}. Was the file cut short?"
        ) from None
    table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return table.with_columns(pl.Series("@row", numbers, pl.UInt32))


def _tidy(table: pl.DataFrame, name: PathLike) -> pl.DataFrame:
    present = {_plain(column): column for column in table.columns}
    found = {
        meaning: table[present[given[0]]]
        for meaning, aliases in _ALIASES.items()
        if (given := [alias for alias in aliases if alias in present])
    }
    for values in found.values():
        plain = values.dtype.is_numeric() or values.dtype in (pl.String, pl.Categorical, pl.Null)
        if not plain:
            raise InputError(
                f"{name}: the column {values.name} is of type {values.dtype}. "
                "Give numbers, with times as seconds on the log's clock."
            )
    if table.is_empty():
        raise InputError(f"{name}: the schedule has no jobs. Was it cut short?")
    if "job_id" not in found or not found.keys() & {"start", "wait"}:
        raise InputError(f"{name}: a schedule needs the columns job_id, and start or wait.")
    ids = found.pop("job_id").cast(pl.String).str.strip_chars().str.replace(r"^(\d+)[.,]0+$", "$1")
    numbers = {meaning: _numbers(values, table["@row"], name) for meaning, values in found.items()}
    return pl.DataFrame({"row": table["@row"], "job_id": ids, **numbers})


def _numbers(values: pl.Series, rows: pl.Series, name: PathLike) -> pl.Series:
    if values.dtype.is_numeric():
        numbers = values.cast(pl.Float64).fill_nan(None)
        given = numbers.is_not_null()
    else:
        text = values.cast(pl.String).str.strip_chars()
        # A comma before three digits may group thousands, so only other commas are decimal.
        numbers = text.str.replace(r",(\d{1,2}|\d{4,})$", ".$1").cast(pl.Float64, strict=False)
        given = ~text.str.to_lowercase().is_in(_EMPTY)
    faulty = given & ~(numbers.abs() <= _LATEST).fill_null(False)
    if faulty.any():
        at = faulty.arg_true()[0]
        raise InputError(
            f"{name}, row {rows[at]}: {values.name} is {quote(values[at])}, which is not a number "
            f"up to {_LATEST:.0e}. Times are seconds on the log's clock, like 1500 or 1500.5."
        )
    return numbers.fill_nan(None)
