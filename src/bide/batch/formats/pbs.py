"""Accounting files of PBS and Torque: `date time;type;id;key=value ...`. Type E ends a job."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import polars as pl

from bide.batch.formats.records import STRAY
from bide.reading import Block
from bide.tabular.cells import FILE, LINE, Cells, by_unique
from bide.tabular.header import DECORATION

NOT_AN_END = "a PBS record other than a job's end"
ARRAY = "the summary of a job array"

_RECORD = re.compile(r'\s*"?[0-9][0-9/.-]{5,9}[ T][0-9:.]{4,15}"?;([A-Za-z]);([^;]*);')
_RECORDS_A_BATCH = 20_000
_CHARACTERS_A_BATCH = 16 << 20
_SLOTS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})|\*([0-9]{1,9}))?")


def recognise(lines: Sequence[str]) -> bool:
    return any(map(_RECORD.match, lines))


def read_records(
    files: Iterable[tuple[str, Iterable[Block]]], skipped: Counter[str]
) -> Iterator[Cells]:
    """Many files make one batch, since a site has a small one for each day."""
    ends: list[tuple[str, int, str, str]] = []
    size = 0
    for name, blocks in files:
        begun = False
        for block in blocks:
            for number, line in enumerate(block.text.split("\n"), block.first_line):
                found = _RECORD.match(line)
                if not found:
                    stray = begun and line.strip("; \t") and not DECORATION.match(line)
                    skipped[STRAY] += bool(stray)
                    continue
                begun = True
                if found[1] != "E":
                    skipped[NOT_AN_END] += 1
                elif "[]" in found[2]:
                    skipped[ARRAY] += 1
                else:
                    ends.append((name, number, found[2].strip(), line[found.end() :]))
                    size += len(line)
            if len(ends) >= _RECORDS_A_BATCH or size >= _CHARACTERS_A_BATCH:
                yield _as_fields(ends)
                ends, size = [], 0
    yield _as_fields(ends)


def _as_fields(ends: list[tuple[str, int, str, str]]) -> Cells:
    schema = {FILE: pl.String, LINE: pl.UInt32, "job_id": pl.String, "text": pl.String}
    # A quoted value, such as a job's name, could pass for further keys.
    harmless = pl.col("text").str.replace_all(r'="[^"]*=[^"]*"', "=")
    frame = pl.DataFrame(ends, schema, orient="row").with_columns(harmless)

    def value(key: str) -> pl.Expr:
        found = pl.col("text").str.extract(rf'(?:^|\s)(?i-u:{re.escape(key)})=("[^"]*"|\S+)')
        return found.str.strip_chars('"').replace("", None)

    def asked(key: str) -> pl.Expr:
        return value(f"Resource_List.{key}")

    found = frame.select(
        FILE,
        LINE,
        "job_id",
        submit=pl.coalesce(value("qtime"), value("ctime")),
        eligible=value("etime"),
        start=value("start"),
        end=value("end"),
        run=value("resources_used.walltime"),
        request=asked("walltime"),
        user=value("user"),
        account=pl.coalesce(value("account"), value("project"), value("group")),
        partition=value("queue"),
        application=value("jobname"),
        status=value("Exit_status"),
        memory=asked("mem"),
        hosts=value("exec_host"),
        spec=asked("nodes"),
        ncpus=asked("ncpus"),
        nodect=asked("nodect").str.extract("^([0-9]+)"),
        ngpus=pl.coalesce(asked("ngpus"), asked("gpus"), asked("gpu")),
        exec_gpus=value("exec_gpus"),
    )
    cut = found["run"].str.contains(r"^[0-9]+(?::[0-9]{0,2})?:?$|:[0-9]$").fill_null(False)
    if (cut := cut & found["run"].str.contains(":")).any():
        Cells(found).refuse("run", cut, "which is cut short. Copy the file again.")

    def counted(column: str, count: Callable[[str], int]) -> pl.Series:
        return by_unique(
            found[column],
            lambda all: pl.Series(
                [str(count(each) or "") or None for each in all], dtype=pl.String
            ),
        )

    # Where a job starts on a login node, as on a Cray, exec_host has only that.
    slots = counted("hosts", _slots)
    more_cpus = found["ncpus"].cast(pl.Float64, strict=False) > slots.cast(pl.Float64)
    sizes = found.with_columns(
        procs=pl.coalesce(
            pl.when(more_cpus).then("ncpus"), slots, "ncpus", counted("spec", _per_node("ppn", 1))
        ),
        nodes=pl.coalesce(counted("hosts", _hosts), "nodect", counted("spec", _per_node("-", 1))),
        gpus=pl.coalesce(
            counted("exec_gpus", _slots), "ngpus", counted("spec", _per_node("gpus", 0))
        ),
        status=pl.col("status").replace_strict({"0": "COMPLETED", None: None}, default="FAILED"),
    )
    return Cells(sizes.drop("hosts", "spec", "ncpus", "nodect", "ngpus", "exec_gpus"))


def _slots(hosts: str) -> int:
    """`n/2+n/3` is two, `c1/0*13` thirteen, and `c1/0-3,7` five."""
    return sum(
        int(times) if times else abs(int(last or first) - int(first)) + 1
        for host in hosts.split("+")
        for first, last, times in _SLOTS.findall(host.partition("/")[2])
    )


def _hosts(hosts: str) -> int:
    return len({host.partition("/")[0] for host in hosts.split("+")})


def _per_node(key: str, default: int) -> Callable[[str], int]:
    """A counter for requests like `4:ppn=8+bignode:ppn=32`."""

    def count(spec: str) -> int:
        total = 0
        for part in spec.split("+"):
            nodes, each = (
                re.match("([0-9]{1,9})(:|$)", part),
                re.search(f":{key}=([0-9]{{1,9}})", part),
            )
            total += int(nodes[1] if nodes else 1) * int(each[1] if each else default)
        return total

    return count
