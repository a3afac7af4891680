"""Run the advice for two made-up sites on a real Slurm, and set it beside what was foretold.

It makes the runs that FOLDER lacks, which needs root, and prints the figures behind
docs/accelerated-slurm.md. Without FOLDER it prints them from the runs in tests/fixtures.

By default the ranker steers only every two minutes, since six steering loops must keep up with the
fast clock. The report says to distrust a run if 1% of its jobs were submitted 3 minutes late or
overran by 2, or if 2% of its steering passes outlasted their interval.
"""

import argparse
import json
import shlex
import shutil
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import polars as pl

from benchmarks.accelerated_slurm import Deployment
from benchmarks.advised_sites import figures, runs
from benchmarks.advised_sites.figures import ARMS, FIXTURES, FORETOLD, LEAST_RUNS, TODAY, Outcome
from benchmarks.advised_sites.foretelling import foretell
from benchmarks.advised_sites.sites import CASES, UNSEEN
from benchmarks.common import print_table
from bide.common.units import HOUR, MINUTE
from bide.slurm.site.model import Site

_STAGGER = 10  # real seconds between starts, so that runs of the same jobs are busy at other times
_REHEARSED_JOBS = 150  # Submitted at once, they make a queue on either site.
_starting = Lock()


class Planned(NamedTuple):
    site: Site
    jobs: pl.DataFrame
    deployment: Deployment | None
    out: Path

    @property
    def summary(self) -> Path:
        return self.out.with_suffix(".json")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.advised_sites", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, nargs="?", help="where the advice and the runs are kept")
    add("--speed", type=float, default=55, help="times real speed (%(default)s)")
    add("--side-by-side", type=int, default=18, help="the most runs at a time (%(default)s)")
    add(
        "--runs",
        type=int,
        default=LEAST_RUNS,
        help="of each site and arm, taking turns at its workloads; 0 only foretells",
    )
    add("--sites", nargs="+", choices=CASES, default=list(CASES))
    add("--arms", nargs="+", choices=ARMS, default=ARMS)
    add("--advise", default="--every 2m", help="flags for bide advise (%(default)s)")
    add("--seed", type=int, help="draw other users and jobs, to try the benchmark out")
    add("--hours", type=int, default=UNSEEN // HOUR, help="of unseen jobs (%(default)s)")
    add("--keep", action="store_true", help="replace the runs in tests/fixtures with these")
    return parser.parse_args()


def _planned(name: str, given: argparse.Namespace) -> Iterator[Planned]:
    """Foretell, unless that has been done, and yield the site's missing runs."""
    case, folder, span = CASES[name], given.folder.resolve() / name, given.hours * HOUR
    case = case if given.seed is None else case._replace(seed=given.seed)
    trial, unseen = {"seed": case.seed, "span": span, "advise": given.advise}, case.unseen(span)
    if not (folder / FORETOLD).exists():
        _say(f"Advising on {name}")
        folder.mkdir(parents=True, exist_ok=True)
        answers = foretell(case, unseen, folder, shlex.split(given.advise))
        runs.save({"trial": trial, **answers}, folder / FORETOLD)
    foretold = json.loads((folder / FORETOLD).read_text())
    if foretold["trial"] != trial:
        raise SystemExit(f"{folder} was begun with {foretold['trial']}. Name another folder.")
    for arm in given.arms:
        deployment = None if arm == TODAY else runs.deployment_of(foretold[arm])
        for number, jobs in zip(range(1, given.runs + 1), cycle(unseen)):
            run = Planned(case.site, jobs, deployment, folder / f"{arm}-{number}")
            if not run.summary.exists():
                yield run


def _rehearse(run: Planned, speed: float) -> None:
    """Show a refused line before an hour is spent, and have `steer` compile its code."""
    first = run.jobs["submit"].min()
    jobs = run.jobs.head(_REHEARSED_JOBS).with_columns(submit=first)
    out = run.out.with_name(f"rehearsal-{run.out.name}")
    made = runs.make_run(
        run.site, jobs, run.deployment, out, speed=speed, until=first + 15 * MINUTE
    )
    _say(f"Rehearsed {_name(run)}", *runs.faults(made))


def _record(run: Planned, speed: float) -> None:
    with _starting:
        time.sleep(_STAGGER)
    _say(f"Recording {_name(run)}")
    made = runs.make_run(run.site, run.jobs, run.deployment, run.out, speed=speed)
    runs.save(made, run.summary)
    _say(f"Recorded {_name(run)}", *runs.doubts(made), *runs.faults(made))


def _make(planned: list[Planned], speed: float, side_by_side: int) -> None:
    deployed = {
        (each.site.name, repr(each.deployment)): each for each in planned if each.deployment
    }
    with ThreadPoolExecutor(side_by_side) as pool:
        list(pool.map(lambda run: _rehearse(run, speed), deployed.values()))
        planned = sorted(planned, key=lambda each: each.out.name.rpartition("-")[2])
        for run, made in [(each, pool.submit(_record, each, speed)) for each in planned]:
            if error := made.exception():
                _say(f"{_name(run)} failed. The same command will try it again", str(error))


def _name(run: Planned) -> str:
    return f"{run.site.name}/{run.out.name}"


def _say(event: str, *details: Any) -> None:
    print(f"{time.strftime('%T')} {event}", *details, sep="\n  ", flush=True)


def _report(folder: Path, names: list[str]) -> None:
    outcomes = {name: Outcome.read(folder / name) for name in names}
    print_table(figures.HEADERS, (row for each in outcomes.items() for row in figures.rows(*each)))
    print_table(figures.TIMING, (row for each in outcomes.items() for row in figures.timing(*each)))
    misses = [
        f"{name}, {arm}: {miss}"
        for name, outcome in outcomes.items()
        for arm in ARMS
        for miss in outcome.misses(arm)
    ]
    for name, outcome in outcomes.items():
        if ((trial := outcome.foretold["trial"])["seed"], trial["span"]) != (
            CASES[name].seed,
            UNSEEN,
        ):
            misses.insert(0, f"{name}: this is a trial on other jobs than the fixed ones: {trial}")
    print("", *(misses or ["Every target is met, and no run is in doubt."]), sep="\n")


def _keep(folder: Path) -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for name in CASES:
        (FIXTURES / name).mkdir(parents=True)
        for path in [folder / name / FORETOLD, *(folder / name).glob("*-*.json")]:
            shutil.copy(path, FIXTURES / name)


def main() -> None:
    given = _arguments()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The runs end with this process.
    if given.folder:
        planned = [run for name in given.sites for run in _planned(name, given)]
        _make(planned, given.speed, given.side_by_side)
        if given.keep:
            _keep(given.folder)
    _report(given.folder or FIXTURES, given.sites)


if __name__ == "__main__":
    main()
