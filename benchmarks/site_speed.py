"""Time and peak memory of `bide replay` on Slurm sites, with short and long queues (Linux).

Each row is one process, from reading the log to printing the result, with the code compiled before.
A second table shows how the time of the simulation alone grows with the tasks of one job array.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.common import print_table
from benchmarks.scale import run
from bide.batch.policy.orders import ORDERS
from bide.common.units import DAY, HOUR, MINUTE
from bide.slurm.scheduler.simulation import SiteSimulator, Steering
from bide.slurm.site.model import Association, Node, Partition, PrioritySettings, Qos, Site, Usage
from bide.slurm.site.synthetic import generate_site
from bide.slurm.studies.generated.folder import write_generated
from bide.slurm.workload.columns import with_defaults
from bide.slurm.workload.synthetic import generate_requests

GENERATED = (  # nodes, jobs and offered load
    (40, 100_000, 0.4),
    (40, 300_000, 0.4),
    (40, 1_000_000, 0.4),
    (200, 100_000, 0.4),
    (200, 100_000, 0.8),
    (5000, 100_000, 2.0),
)
BEGIN = 1_704_067_200  # a Monday in 2024; sacct's time 0 would mean that a job never started
WHOLE_NODES = """\
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightJobSize=1000
AccountingStorageType=accounting_storage/slurmdbd
NodeName=node[001-{nodes:03}] CPUs={cpus}
PartitionName=all Nodes=ALL Default=YES OverSubscribe=EXCLUSIVE
"""

TASKS = (2_000, 20_000, 200_000)
NODES, CPUS, USERS = 64, 16, 20  # of the site that runs the arrays
TASKS_PER_JOB, BACKGROUND_LOAD = 10, 0.3
LEAST_SECONDS = 1  # A short replay is repeated for this long, and its mean time counts.


class ArrayCase(NamedTuple):
    name: str
    whole_nodes: bool = False
    fair_share: bool = True  # If not, priority is by age and size, and the array holds up the rest.
    jobs_per_user: int | None = None
    throttle: int = 0
    order: str | None = None
    is_array: bool = True  # If not, the tasks are separate jobs, of which ten arrive each second.


ARRAY_CASES = (
    ArrayCase("Whole nodes, fair share", whole_nodes=True),
    ArrayCase("Shared nodes, fair share"),
    ArrayCase("Whole nodes, age and size", whole_nodes=True, fair_share=False),
    ArrayCase("Shared nodes, age and size", fair_share=False),
    ArrayCase("A limit of 100 jobs per user", jobs_per_user=100),
    ArrayCase("A throttle of 100 tasks", throttle=100),
    ArrayCase("`slurm:sjf`", order="sjf"),
    ArrayCase("`slurm:wfp3`", order="wfp3"),
    ArrayCase("Separate jobs, whole nodes", whole_nodes=True, is_array=False),
    ArrayCase("Separate jobs, shared nodes", is_array=False),
    ArrayCase("Separate jobs, a limit of 100", jobs_per_user=100, is_array=False),
    ArrayCase("Separate jobs, `slurm:wfp3`", order="wfp3", is_array=False),
)


def apart(function: Callable[..., str | None], *arguments: object) -> str | None:
    """Call a function in another process, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def generate(out: Path, nodes: int, jobs: int, load: float) -> None:
    site = generate_site(nodes)
    requests = generate_requests(site, jobs, load=load, begin=BEGIN)
    write_generated(out, site, requests, "benchmarks.site_speed")


def queue_lengths(path: Path) -> str:
    """Return the mean and the largest number of jobs that wait as one becomes eligible."""
    schedule = pl.read_parquet(path, columns=["eligible", "start"])
    eligible, start = (np.sort(column.to_numpy()) for column in schedule)
    waiting = np.arange(1, len(start) + 1) - np.searchsorted(start, eligible, "right")
    return f"{max(waiting.mean(), 0):,.0f}, {waiting.max():,}"


def timed(name: str, folder: Path, *arguments: str) -> list[str]:
    cost, report = run("replay", *arguments)
    result = report["results"][0]
    run("replay", *arguments, "--out", str(folder / "schedule.parquet"))
    jobs, seconds = result["jobs"], result["seconds"]
    queue = str(apart(queue_lengths, folder / "schedule.parquet"))
    return [name, f"{jobs:,}", queue, f"{seconds:.2f} s", f"{jobs / seconds:,.0f}", cost]


def rows(folder: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    for nodes, jobs, load in GENERATED:
        out = folder / f"{nodes}-{jobs}-{load}"
        apart(generate, out, nodes, jobs, load)
        yield timed(f"Generated, {nodes:,} nodes, load {load}", folder, str(out))
    if options.log:
        (folder / "slurm.conf").write_text(WHOLE_NODES.format(**vars(options)))
        arguments = [options.log, "--site", str(folder / "slurm.conf")]
        arguments += ["--columns", options.columns] if options.columns else []
        yield timed(f"{Path(options.log).name}, {options.nodes} whole nodes", folder, *arguments)


def array_site(case: ArrayCase) -> Site:
    nodes = tuple(Node(f"node{number}", CPUS, 4000 * CPUS) for number in range(NODES))
    names = tuple(node.name for node in nodes)
    users = (Association("root", f"user{number}") for number in range(USERS + 1))
    priority = PrioritySettings(age=1000, job_size=1000, max_age=7 * DAY)
    return Site(
        "arrays",
        nodes,
        (Partition("all", names, is_default=True, exclusive=case.whole_nodes),),
        (Qos("normal", per_user=Usage(jobs=case.jobs_per_user)),),
        (Association("root", parent=None), *users),
        priority=replace(priority, fair_share=10_000 * case.fair_share),
    )


def array_jobs(case: ArrayCase, tasks: int) -> pl.DataFrame:
    """Return an array amid ordinary jobs, which keep arriving for about as long as it runs."""
    rng, count = np.random.default_rng(0), tasks // TASKS_PER_JOB
    request = rng.choice([HOUR // 2, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR], count)
    run = np.ceil(request * rng.uniform(0.05, 1, count))
    cpus = rng.choice([1, 2, 4, 8, 16, 32, 64], count)
    held = np.maximum(cpus, CPUS * case.whole_nodes)
    span = int((run * held).sum() / (BACKGROUND_LOAD * NODES * CPUS))
    ordinary = pl.DataFrame({"run": run, "request": request, "cpus": cpus}).with_columns(
        submit=BEGIN + rng.integers(span, size=count),
        user=pl.format("user{}", pl.Series(rng.integers(USERS, size=count) + 1)),
        mem_per_cpu=2000,
    )
    array = pl.DataFrame({"run": rng.integers(5 * MINUTE, HOUR, size=tasks)}).with_columns(
        submit=BEGIN + HOUR + pl.row_index().cast(pl.Int64) // 10 * (not case.is_array),
        request=HOUR,
        cpus=4,
        user=pl.lit("user0"),
        mem_per_cpu=2000,
        array=pl.lit("0" if case.is_array else None, pl.String),
        throttle=case.throttle,
    )
    return with_defaults(pl.concat([ordinary, array], how="diagonal_relaxed"))


def array_seconds(case: ArrayCase, tasks: int) -> float:
    """Return the CPU time of a replay that keeps pending reasons, as `bide replay --out` does."""
    steering = Steering(ORDERS[case.order]) if case.order else None
    simulator = SiteSimulator(array_site(case), array_jobs(case, tasks), steering)
    times: list[float] = []
    while sum(times) < LEAST_SECONDS:
        began = time.thread_time()
        simulator.run()
        times.append(time.thread_time() - began)
    return sum(times) / len(times)


def array_rows() -> Iterator[list[str]]:
    for case in ARRAY_CASES:
        array_seconds(case, 100)  # This compiles.
        times = [array_seconds(case, tasks) for tasks in TASKS]
        ratios = (f"{more / fewer:.1f}" for fewer, more in pairwise(times))
        yield [case.name, *(f"{seconds:.3f} s" for seconds in times), ", ".join(ratios)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", help="a log to replay on whole nodes too")
    parser.add_argument("--nodes", type=int, default=164)
    parser.add_argument("--cpus", type=int, default=40, help="of each node")
    parser.add_argument("--columns", help="as for bide replay")
    parser.add_argument("--arrays", action="store_true", help="print only the table of job arrays")
    options = parser.parse_args()
    if not options.arrays:
        with tempfile.TemporaryDirectory() as temporary:
            headers = ["Site", "Jobs", "Waiting: mean, most", "Simulation", "Jobs a second"]
            print_table([*headers, "Whole command"], rows(Path(temporary), options))
    print_table(["Case", *(f"{tasks:,} tasks" for tasks in TASKS), "Ratios"], array_rows())
