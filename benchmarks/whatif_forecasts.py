"""Set what `bide whatif` foretells beside what a real Slurm then did.

`--record` runs the baseline or a change on the accelerated Slurm, and `--foretell` writes down the
forecasts from the baseline's export. Without either, it prints the table of docs/whatif.md.

To repeat the experiment, delete the recordings and run this as root: with `--record baseline` and
`--record baseline-again`, then with `--foretell`, and then with `--record` for each change. Each
recording takes 30 to 35 minutes.
"""

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import bide
from benchmarks.accelerated_slurm import record
from benchmarks.common import print_table
from benchmarks.real_changes import CHANGES, baseline
from benchmarks.site_fidelity import LOG
from bide.common.units import MINUTE

RECORDINGS = Path(__file__).parents[1] / "tests" / "fixtures" / "slurm-changes"
FORECASTS = RECORDINGS / "forecasts.json"
BASELINES = ("baseline", "baseline-again")
SHARED_BASELINES = ("a-base-1", "a-base-2")
SHARED_CHANGES = {
    "a-policy": """PriorityWeightFairshare=2000
        PriorityWeightAge=10000
        sacctmgr modify qos normal set MaxTRESPerUser=cpu=128,gres/gpu=6""",
    "a-nodes": """NodeName=c[21-23] Sockets=2 CoresPerSocket=16 RealMemory=128000 Weight=1
        NodeName=g07 Sockets=2 CoresPerSocket=16 RealMemory=256000 Weight=20 Gres=gpu:a100:4
        PartitionName=batch Nodes=c[01-23],m[01-04]
        PartitionName=short Nodes=c[01-23],m[01-04],g[01-07]
        PartitionName=gpu Nodes=g[01-07]""",
}


class Forecast(NamedTuple):
    """The mean wait after a change, as a ratio to that before it, with its interval."""

    ratio: float
    low: float
    high: float


def read_day(folder: Path) -> bide.Workload:
    return bide.read(folder / LOG, site=folder)


def foretell(day: Path, change: str | Path, **options: Any) -> Forecast:
    row = bide.whatif(read_day(day), change, **options).row(1, named=True)
    return Forecast(*(round(row[f"mean_wait_ratio{end}"], 3) for end in ("", "_low", "_high")))


def own_forecasts(**options: Any) -> dict[str, Forecast]:
    return {
        name: foretell(RECORDINGS / BASELINES[0], change.lines, **change.rules, **options)
        for name, change in CHANGES.items()
    }


def real_waits(runs: Path, baselines: tuple[str, ...], name: str) -> tuple[float, float]:
    """Return the mean wait of the baselines, and that after a change, whose chains count once."""
    before = [read_day(runs / each).jobs["recorded_wait"] for each in baselines]
    after, jobs = read_day(runs / name).jobs["recorded_wait"].sum(), len(before[0])
    return sum(each.sum() for each in before) / len(before) / jobs, after / jobs


def _rows(
    runs: Path, baselines: tuple[str, ...], forecasts: Mapping[str, Forecast]
) -> Iterator[list[str]]:
    for name, (ratio, low, high) in forecasts.items():
        before, after = real_waits(runs, baselines, name)
        yield [
            f"`{name}`",
            f"{ratio:.2f} ({low:.2f} to {high:.2f})",
            f"{after / before:.2f}",
            f"{before / MINUTE:.1f} to {after / MINUTE:.1f} min",
            f"{ratio * before / after - 1:+.0%}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="?", help="the folder slurm-runs, if you have it")
    parser.add_argument("--record", choices=[*BASELINES, *CHANGES], help="needs root")
    parser.add_argument("--foretell", action="store_true")
    given = parser.parse_args()
    if name := given.record:
        day = CHANGES[name].day() if name in CHANGES else baseline()
        print(record(*day, RECORDINGS / name).check())
    elif given.foretell:
        forecasts = {name: each._asdict() for name, each in own_forecasts().items()}
        FORECASTS.write_text(json.dumps(forecasts, indent=2) + "\n")
    else:
        written = {n: Forecast(**each) for n, each in json.loads(FORECASTS.read_text()).items()}
        rows = [*_rows(RECORDINGS, BASELINES, written)]
        if given.runs:
            day = given.runs / SHARED_BASELINES[0]
            shared = {name: foretell(day, lines) for name, lines in SHARED_CHANGES.items()}
            rows += _rows(given.runs, SHARED_BASELINES, shared)
        print_table(["Change", "Foretold", "Real", "Real mean wait", "Error"], rows)


if __name__ == "__main__":
    main()
