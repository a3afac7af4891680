"""One batch of a site's records, in any format, turned into jobs and counts of what was skipped."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from bide.batch.cleaning import OPEN_LIMIT
from bide.batch.formats import sacct
from bide.batch.formats.fields import Binding, Column
from bide.batch.limits import EPOCH_TIMES_FROM, MAX_PROCS, MAX_TIME
from bide.durations import DAY, HOUR, MINUTE
from bide.tabular.cells import Cells, by_unique
from bide.tabular.header import SPACES
from bide.tabular.moments import Moments, read_moments
from bide.tabular.numbers import as_identifiers, or_else, read_durations, read_numbers, require_read
from bide.tabular.spelling import Spelling

LABELS = ("user", "application", "account", "qos", "partition", "status")
STEP = "a step within a job"
NOT_STARTED = "never started"
NOT_ENDED = "not ended yet"
NO_GPUS = "uses no GPUs"
STRAY = "not a row of the table"

_FLOAT = pl.Float64()
_WAITING = "^(?i:pending|pd|queued|held|rejected)$"
_RUNNING = "^(?i:running|r|suspended|configuring)$"
_NO_LIMIT = r"^(?i:unlimited|partition_?limit|infinite|inf|infinity|not_set)$"
_OR_UNIT = ", or give the column's unit, as in --columns {}=NAME:ms"
_OTHER_UNITS = {"ms": 1e-3, "min": MINUTE, "h": HOUR, "d": DAY}
_NO_LABEL = ("-1", "(null)", "NaN", "n/a", "N/A")
_SLURMS_NO_VALUE = (2**32 - 2, 2**32 - 1)


class Records(NamedTuple):
    cells: Cells
    binding: Binding
    resource: str
    accounting: bool
    """A scheduler wrote them, so ids tell jobs apart, and a job with no start never ran."""
    steps: bool = False
    """An id like 12.0 is a step."""


class Parsed(NamedTuple):
    jobs: pl.DataFrame
    skipped: Counter[str]
    cut_names: bool
    clusters: set[str]


def named_as_fields(cells: Cells) -> Binding:
    return {name: Column(name, 1) for name in cells.frame.columns}


def parse(records: Records, spelling: Spelling) -> Parsed:
    return _Parser(records, spelling).parse()


class _Parser:
    def __init__(self, records: Records, spelling: Spelling) -> None:
        self._records, self._spelling = records, spelling
        self._cells, self._binding = records.cells, records.binding
        self._skipped = Counter({STRAY: records.cells.strays})

    def parse(self) -> Parsed:
        steps = sacct.is_step(self._text("job_id"), self._records.steps)
        self._skip(STEP, steps)
        cut_names = self._cells.separator == SPACES and self._mend_fixed_width()
        arrival = self._arrival()
        start = _unless_zero(_no_sooner_than(self._moments("start"), arrival), arrival)
        end = _unless_zero(_no_sooner_than(self._moments("end"), start), arrival)
        run = self._run(end - start - self._durations("suspended").fill_null(0))
        wait = (start.floor() - arrival.floor()).fill_null(self._durations("wait"))
        times = pl.DataFrame({"submit": arrival, "run": run, "recorded_wait": wait})

        waiting, running = self._unfinished(start, end, run)
        self._skipped[NOT_STARTED] += sacct.count_tasks(self._text("job_id").filter(waiting))
        self._skipped[NOT_ENDED] += int((running & ~waiting).sum())
        self._cells = self._cells.only(~(waiting | running))
        jobs = times.filter(~(waiting | running)).with_columns(
            request=self._request(), **self._sizes()
        )
        whole = pl.all().floor().cast(pl.Int64, strict=False)
        labels = {name: by_unique(self._text(name), _labels) for name in LABELS if name != "status"}
        labels["status"] = by_unique(self._text("status"), _states)
        jobs = jobs.select(whole).with_columns(job_id=self._ids(), **labels)
        if self._records.resource == "gpus":
            self._skipped[NO_GPUS] += int((jobs["procs"].fill_null(0) == 0).sum())
            jobs = jobs.filter(pl.col("procs") != 0)
        return Parsed(
            jobs, +self._skipped, cut_names, set(self._text("cluster").unique().drop_nulls())
        )

    def _skip(self, reason: str, rows: pl.Series) -> None:
        self._skipped[reason] += int(rows.sum())
        self._cells = self._cells.only(~rows)

    def _mend_fixed_width(self) -> bool:
        """Says whether names were cut, which can make two of them one."""
        names = {field: column.name for field, column in self._binding.items()}
        elapsed = names.get("run") if names.keys() >= {"start", "end"} else None
        frame = sacct.mend_cut_values(self._cells, names.get("request"), elapsed)
        self._cells = replace(self._cells, frame=frame)
        needed = {"submit", "eligible", "start", "end", "run", "request", "procs"}
        if self._records.resource == "gpus":
            needed |= {"tres" if "tres" in names else "req_tres", "gres"}
        for field in sorted(needed & names.keys()):
            if (cut := self._text(field).str.ends_with("+")).any():
                why = "cut short by the column's width. Export it again with sacct -P."
                self._cells.refuse(names[field], cut.fill_null(False), why)
        return any(self._text(field).str.ends_with("+").any() for field in ("user", "partition"))

    def _arrival(self) -> pl.Series:
        submit = self._moments("submit").early
        eligible = _no_sooner_than(self._moments("eligible"), submit)
        return pl.select(pl.max_horizontal(submit, eligible)).to_series()

    def _run(self, between: pl.Series) -> pl.Series:
        """`between` is the time from start to end, which shows a bare number's unit."""
        run = self._durations("run")
        if "run" in self._binding and self._binding["run"].unit is None:
            for unit, size in _OTHER_UNITS.items():
                alike = ((between / run).is_between(0.9 * size, 1.1 * size)).fill_null(False)
                if alike.sum() > max(2, len(run) / 2):
                    name = self._binding["run"].name
                    why = f"but start and end say that it counts in {unit}. "
                    self._cells.refuse(name, alike, f"{why}Give --columns run=NAME:{unit}.")
        return run.fill_null(between)

    def _unfinished(
        self, start: pl.Series, end: pl.Series, run: pl.Series
    ) -> tuple[pl.Series, pl.Series]:
        status, fields = self._text("status"), self._binding
        waiting = _matches(status, _WAITING)
        running = _matches(status, _RUNNING)
        # A table that someone made may lack a time or two, and still say how long the job ran.
        vouched = (run > 0).fill_null(False) & (not self._records.accounting)
        if "start" in fields:
            waiting |= start.is_null() & ~vouched
        if "end" in fields:
            running |= end.is_null() & ~vouched
        return waiting, running

    def _request(self) -> pl.Series:
        unlimited = _matches(self._text("request"), _NO_LIMIT)
        if unlimited.any():
            name = self._binding["request"].name
            limited = self._cells.frame.with_columns(pl.when(~unlimited).then(name))
            self._cells = replace(self._cells, frame=limited)
        request = self._durations("request", most=MAX_TIME * 3)
        if self._records.accounting:
            minutes = (request / 60).fill_null(0)
            unlimited |= (minutes <= 0) | (minutes >= min(_SLURMS_NO_VALUE))
        return pl.select(pl.when(unlimited).then(OPEN_LIMIT).otherwise(request.clip(-1, MAX_TIME)))[
            :, 0
        ]

    def _sizes(self) -> dict[str, pl.Series]:
        resource = self._records.resource
        tres = self._text("tres").fill_null(self._text("req_tres"))
        sizes = {
            "cpus": _first_positive(
                self._counts("procs", resource == "cpus"),
                lambda: sacct.count_in_tres(self._text("tres"), "cpus"),
                lambda: self._counts("req_procs", resource == "cpus"),
                lambda: sacct.count_in_tres(self._text("req_tres"), "cpus"),
            ),
            "nodes": _first_positive(
                self._counts("nodes", resource == "nodes"),
                lambda: sacct.count_in_tres(tres, "nodes"),
            ),
            "gpus": _first_positive(
                self._counts("gpus", resource == "gpus"),
                lambda: sacct.count_in_tres(tres, "gpus"),
                lambda: sacct.count_in_tres(self._text("gres"), "gpus"),
            ),
        }
        return {
            "procs": sizes[resource],
            "nodes": sizes["nodes"],
            "gpus": sizes["gpus"],
            "memory": self._memory(tres, sizes["cpus"], sizes["nodes"]),
        }

    def _memory(self, tres: pl.Series, cpus: pl.Series, nodes: pl.Series) -> pl.Series:
        """Kilobytes a processor. ReqMem's last letter says if it is for each CPU or each node."""
        asked = self._text("memory")
        in_tres = by_unique(tres, lambda t: sacct.kilobytes(t.str.extract(r"(?:^|[, ])mem=(\S+)")))
        times = (
            pl.when(asked.str.ends_with("c")).then(cpus).when(asked.str.ends_with("n")).then(nodes)
        )
        in_all = pl.coalesce(in_tres, times.otherwise(1) * by_unique(asked, sacct.kilobytes))
        return pl.select(pl.when(cpus > 0).then(in_all / cpus))[:, 0]

    def _ids(self) -> pl.Series:
        ids = as_identifiers(self._text("job_id"))
        return ids + ""  # a copy, so that the ids do not keep the batch's whole text alive

    def _text(self, field: str) -> pl.Series:
        if field not in self._binding:
            return self._unknown(pl.String())
        values = self._cells.frame[self._binding[field].name]
        return (values.dt.total_seconds() if values.dtype == pl.Duration else values).cast(
            pl.String
        )

    def _unknown(self, kind: pl.DataType = _FLOAT) -> pl.Series:
        return pl.Series(dtype=kind).clear(len(self._cells.frame))

    def _moments(self, field: str) -> Moments:
        if field not in self._binding:
            return Moments(self._unknown(), self._unknown())
        name, unit = self._binding[field]
        read = read_moments(self._cells, name, self._spelling, unit)
        zone = f" in {self._spelling.timezone}" if self._spelling.timezone else ""
        kind = f"a time{zone}. Write it like 2024-01-31T08:00:00, or in seconds"
        require_read(self._cells, name, read.early, MAX_TIME, kind, _OR_UNIT.format(field))
        known = read.early >= 0
        if self._records.accounting:
            known = (read.early > 0) & ~read.early.is_between(*_SLURMS_NO_VALUE)
        if known.all():
            return read
        return Moments(*(pl.select(pl.when(known).then(way))[:, 0] for way in read))

    def _durations(self, field: str, most: float = MAX_TIME) -> pl.Series:
        if field not in self._binding:
            return self._unknown()
        name, unit = self._binding[field]
        read = read_durations(self._cells, name, self._spelling, unit or 1)
        kind = "a duration. Write it like 5400 or 1:30:00"
        require_read(self._cells, name, read, most, kind, _OR_UNIT.format(field))
        return pl.select(pl.when(read >= 0).then(read))[:, 0]

    def _counts(self, field: str, needed: bool) -> pl.Series:
        if field not in self._binding:
            return self._unknown()
        name = self._binding[field].name
        spelling = self._spelling if needed else replace(self._spelling, patient=True)
        read = read_numbers(self._cells, name, spelling)
        read = or_else(read, self._cells.frame[name], sacct.counts_with_suffix)
        if needed:
            require_read(self._cells, name, read, MAX_PROCS, "a count. Write it like 16")
        return read


def _matches(text: pl.Series, pattern: str) -> pl.Series:
    distinct = text.unique()
    return text.is_in(distinct.filter(distinct.str.contains(pattern)).implode()).fill_null(False)


def _no_sooner_than(moments: Moments, before: pl.Series) -> pl.Series:
    """In the hour that comes twice, the first reading unless that puts it too soon."""
    if moments.late is moments.early:
        return moments.early
    return moments.late.zip_with((moments.early < before).fill_null(False), moments.early)


def _unless_zero(moments: pl.Series, arrival: pl.Series) -> pl.Series:
    """Among dates, 0 stands for never."""
    never = ((moments == 0) & (arrival >= EPOCH_TIMES_FROM)).fill_null(False)
    return moments.set(never, None) if never.any() else moments


def _first_positive(count: pl.Series, *others: Callable[[], pl.Series]) -> pl.Series:
    for other in others:
        positive = (count > 0).fill_null(False)
        if positive.all():
            break
        count = count.zip_with(positive, other().fill_null(count))
    return count


def _states(text: pl.Series) -> pl.Series:
    return _labels(text.str.replace(r"( by .*|\+)$", "").str.to_uppercase())


def _labels(text: pl.Series) -> pl.Series:
    same = as_identifiers(text).str.normalize("NFC")
    # By way of Python, for text of its own that does not keep the batch's alive.
    return pl.Series([None if each in _NO_LABEL else each for each in same], dtype=pl.String)
