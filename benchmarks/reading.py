"""Time and peak memory of `bide describe` on made-up sacct listings, up to five million rows."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import bide
from benchmarks.common import print_table
from benchmarks.scale import run

_2024 = 1_704_067_200


def listing(rows: int, dates: bool) -> pl.DataFrame:
    """The recommended columns, or with `dates` those that print as dates and clocks."""
    jobs = bide.generate(rows, procs=50_000, users=2000).jobs.with_row_index("row")
    row, procs = pl.col("row"), pl.col("procs").cast(pl.String)
    submit = pl.col("submit") + _2024
    start = submit + pl.Series(np.random.default_rng(0).integers(3600, size=rows))

    def moment(seconds: pl.Expr) -> pl.Expr:
        return pl.from_epoch(seconds).dt.to_string("%Y-%m-%dT%H:%M:%S") if dates else seconds

    def clock(name: str) -> pl.Expr:
        days = (pl.col(name) // 86_400).cast(pl.String).replace("0", None) + "-"
        return days.fill_null("") + pl.from_epoch(name).dt.to_string("%H:%M:%S")

    lengths = {"ElapsedRaw": pl.col("run"), "TimelimitRaw": pl.col("request") // 60}
    tres = "billing=" + procs + ",cpu=" + procs + ",mem=16000M,node=1"
    task = pl.format("{}_{}", row // 10 * 10 + 1_000_000, row % 10)
    return jobs.select(
        JobID=pl.when(row // 10 % 3 == 0).then(task).otherwise((row + 1_000_000).cast(pl.String)),
        JobIDRaw=row + 1_000_000,
        User=pl.format("user{}", "user"),
        Account=pl.format("project{}", pl.col("user") // 10),
        Partition=pl.format("batch{}", row % 4),
        QOS=pl.lit("normal"),
        Submit=moment(submit),
        Eligible=moment(submit),
        Start=moment(start),
        End=moment(start + pl.col("run")),
        **({"Elapsed": clock("run"), "Timelimit": clock("request")} if dates else lengths),
        ReqCPUS=procs,
        AllocCPUS=procs,
        NNodes=1,
        ReqTRES=tres,
        AllocTRES=tres,
        State=pl.lit("COMPLETED"),
    )


def measure(path: Path) -> Iterator[list[str]]:
    for rows in (500_000, 1_500_000, 5_000_000):
        costs = []
        for dates in (False, True):
            listing(rows, dates).write_csv(path, separator="|", quote_style="never")
            cost, report = run("describe", str(path))
            assert report["workload"]["jobs"] == rows
            costs.append(cost)
        yield [f"{rows:,}", f"{path.stat().st_size / 1e6:,.0f} MB", *costs]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        headers = ["Rows", "File", "Times in seconds", "Times as dates"]
        print_table(headers, measure(Path(folder) / "jobs.txt"))
