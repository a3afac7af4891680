"""Figure 5 of "Backfilling with guarantees granted upon job submission", and the same by width."""

from collections.abc import Iterator

import bide
from benchmarks.common import parser, print_table, read_log
from bide.durations import round_duration

LOGS = (
    "CTC-SP2",
    "HPC2N",
    "KTH-SP2",
    "LANL-CM5",
    "LLNL-Atlas",
    "LLNL-Thunder",
    "SDSC-BLUE",
    "SDSC-SP2",
)


def against_conservative(name: str, log: bide.Workload, order: str) -> list[str]:
    first, *others = bide.compare(
        log, ["conservative", f"pc:{order}", f"dc:{order}", "easy"]
    ).to_dicts()
    cells = [name, f"{round_duration(first['mean_wait'])} / {round_duration(first['max_wait'])}"]
    for row in others:
        ratio, low, high = (row[f"mean_wait_ratio{end}"] for end in ("", "_low", "_high"))
        interval = "" if low is None else f" [{low:.2f}, {high:.2f}]"
        cells.append(f"{ratio:.2f}{interval} / {round_duration(row['max_wait'])}")
    return cells


def widest_tenth(name: str, log: bide.Workload) -> Iterator[str]:
    """Jobs as wide as the narrowest of the widest tenth all count."""
    width = log.jobs["procs"]
    least = width.top_k(len(log) // 10).min()
    waits = [
        bide.replay(log, policy)["wait"].filter(width >= least)
        for policy in ("conservative", "pc:widest", "dc:widest", "easy")
    ]
    yield from (name, f"{least}+ ({(width >= least).mean():.0%})")
    for wait in waits:
        mean = f"{wait.mean() / waits[0].mean():.2f}"
        mean = round_duration(wait.mean()) if wait is waits[0] else mean
        yield f"{mean} / {round_duration(wait.max())}"


def main() -> None:
    folder = parser(__doc__).parse_args().data
    logs = {name: read_log(folder, name) for name in LOGS}
    print_table(
        ["Log", "Jobs", "With a request"],
        (
            [name, f"{len(log):,}", f"{bide.describe(log)['with_request'][0]:.2%}"]
            for name, log in logs.items()
        ),
    )
    for order in ("sjf", "widest"):
        print_table(
            ["Log", "`conservative`", f"`pc:{order}`", f"`dc:{order}`", "`easy`"],
            (against_conservative(name, log, order) for name, log in logs.items()),
        )
    print_table(
        ["Log", "Width (share of jobs)", "`conservative`", "`pc:widest`", "`dc:widest`", "`easy`"],
        (list(widest_tenth(name, log)) for name, log in logs.items()),
    )


if __name__ == "__main__":
    main()
