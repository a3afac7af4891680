"""Finds the smallest pool on which each policy meets a target time."""

import math
import numbers
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bide.common.errors import InputError, caveat, quote, require_name, require_number
from bide.common.progress import Progress
from bide.common.units import counted, parse_duration
from bide.dag.engine.scenario import MAX_EXECUTORS, Scenario, recorded_policy
from bide.dag.policy import Policy
from bide.dag.studies.compare import Comparison, Run, episode_count, run_scenario
from bide.dag.studies.inputs import Candidate, move_cost_warnings
from bide.dag.studies.recorded import fidelity_of, fidelity_warnings
from bide.dag.studies.spark_settings import SparkSettings, require_own_folder, settings_for
from bide.dag.workload.jobs import Workload
from bide.io.sources import PathLike

MARGIN = 0.05
METRICS = {
    "mean": "mean_jct",
    "median": "median_jct",
    "p99": "p99_jct",
    "max": "max_jct",
    "total": "makespan",
}
_LOOK_BELOW = 3  # more cores can be slower, so a search stops only after this many sizes fall short


class Target(NamedTuple):
    metric: str
    seconds: float

    def of(self, run: Run) -> float:
        return float(getattr(run.metrics, METRICS[self.metric])) if run.metrics else math.inf


def parse_target(given: object) -> Target:
    """Read a target such as 30, "2.5s" or "p99=10m". The metric is the mean JCT by default."""
    metric, _, text = str(given).replace(" ", "").lower().rpartition("=")
    require_name("metric in --target", metric or "mean", METRICS)
    seconds = math.nan
    with suppress(InputError):
        try:
            seconds = float(given if isinstance(given, numbers.Real) else text.removesuffix("s"))
        except ValueError:
            seconds = parse_duration(text)
    if isinstance(given, bool) or not 0 < seconds < math.inf:
        raise InputError(f"--target {quote(given)} is not a time. Write it like 30s or p99=10m.")
    return Target(metric or "mean", seconds)


class Sized(NamedTuple):
    """A policy on its smallest pool, or if none meets the target, on one that is as fast as any."""

    run: Run
    meets: bool
    settings: SparkSettings | None  # None if it misses, or if Spark cannot run the policy


@dataclass
class Sizing:
    comparison: Comparison  # its one scenario is the one asked for, and it has no runs
    target: Target
    aim: float  # the target, less the margin and less what the replay of the log was too low
    price: float | None  # of a core-hour
    out: PathLike | None
    pools: list[Sized] = field(default_factory=list)
    written: list[str] = field(default_factory=list)

    @property
    def answer(self) -> Sized | None:
        """The smallest pool that Spark can run. Of equals, it is the first policy's."""
        usable = (each for each in self.pools if each.settings)
        return min(usable, key=lambda each: each.run.scenario.executors, default=None)

    def rows(self) -> list[dict[str, Any]]:
        answer = self.answer
        return [
            {
                "policy": run.scheduler.label,
                "executors": int(run.scenario.executors) if meets else None,
                "seconds": self.target.of(run) if run.metrics else None,
                "core_hours": run.metrics.core_hours if meets and run.metrics else None,
                "cost": self.cost(run) if meets else None,
                "runs_on_spark": run.scheduler.on_spark,
                "chosen": answer is not None and run is answer.run,
                "spark_settings": settings and settings.text(self.out),
                "fairscheduler_xml": settings and settings.pools_xml,
            }
            for run, meets, settings in self.pools
        ]

    def cost(self, run: Run) -> float | None:
        return run.metrics.core_hours * self.price if run.metrics and self.price else None


def size_pool(
    scenarios: Sequence[Scenario],
    target: Target,
    policies: Sequence[Candidate] | None,
    margin: float,
    price: float | None,
    episodes: int | None,
    out: PathLike | None,
    seed: int,
    threads: int | None,
    progress: Progress,
) -> Sizing:
    """Size a pool for each policy, and write the settings of the answer to the folder `out`."""
    if len(scenarios) > 1:
        raise InputError("a pool is sized for one load. Give one --interarrival.")
    require_number("margin", margin, 0, 1)
    if price is not None:
        require_number("price", price, 1e-9, 1e9)
    if out is not None:
        require_own_folder(out)
    scenario, workload = scenarios[0], scenarios[0].workload
    asked = _spark_policies(workload) if policies is None else policies
    found = Comparison([scenario], episode_count(scenario, asked, episodes, seed), int(seed))
    found.fidelity = fidelity_of(workload, progress)
    found.cautions = [*fidelity_warnings(workload, found.fidelity), *move_cost_warnings(scenario)]
    for caution in found.cautions:
        caveat(caution)
    too_low = min(found.fidelity["error"] or 0, 0) if found.fidelity else 0
    sizing = Sizing(found, target, target.seconds * (1 + too_low) / (1 + margin), price, out)
    for place, policy in enumerate(asked):
        done = place / len(asked)
        run = _smallest(sizing, policy, threads, lambda step, _, done=done: progress(step, done))  # type: ignore[misc]
        meets, tuned = _meets(sizing, run), run.scheduler.policy
        usable = meets and tuned and tuned.on_spark
        settings = (
            settings_for(workload, tuned, run.scenario.executors) if usable and tuned else None
        )
        sizing.pools.append(Sized(run, meets, settings))
    if out is not None and sizing.answer and sizing.answer.settings:
        sizing.written = sizing.answer.settings.save(out)
    elif out is not None:
        caveat(f"No pool that Spark can run meets the target, so nothing was written to {out}.")
    return sizing


def _spark_policies(workload: Workload) -> list[Policy]:
    """Return what Spark can run, beginning with what needs the least change."""
    fair = [Policy("spark-fair", shared=1)] * (len(workload._graphs.pools) == 0)
    fixed = [Policy("spark-fifo"), *fair, Policy("spark-fair")]
    if not workload._recording:
        return fixed
    recorded = recorded_policy(workload)
    if workload._recording.main.local:
        return list(dict.fromkeys([recorded, *fixed]))
    other = Policy(recorded.name, dynamic=None if recorded.allocation else 1)
    if recorded.allocation:
        fixed = [replace(recorded, name=each.name, shared=each.shared) for each in fixed]
    return list(dict.fromkeys([recorded, *fixed, other]))


def _meets(sizing: Sizing, run: Run) -> bool:
    """A pool that its load outgrows meets no target, however short the episodes are."""
    scenario = run.scenario
    return sizing.target.of(run) <= sizing.aim and (scenario.recorded or not scenario.overloaded)


def _smallest(sizing: Sizing, policy: Candidate, threads: int | None, progress: Progress) -> Run:
    """Search pools of whole Spark executors: by doubling, by bisection, and then just below."""
    found, scenario = sizing.comparison, sizing.comparison.scenarios[0]
    recording, stages = scenario.workload._recording, scenario.workload._graphs.stages
    step = recording.main.executor_cores if recording else 1
    if isinstance(policy, Policy) and policy.cores:
        step = int(policy.cores)
    step = min(step, MAX_EXECUTORS)
    most = MAX_EXECUTORS // step
    fewest = min(-(-int(np.max(stages["cores"])) // step), most)

    @cache
    def run_on(count: int) -> Run:
        def report(_: str, done: float) -> None:
            progress(f"Trying {counted(count * step, 'core')}", done)

        pool = replace(scenario, executors=count * step)
        return run_scenario(found, pool, [policy], False, threads, report)[0]

    def meets(count: int) -> bool:
        return _meets(sizing, run_on(count))

    low = high = fewest
    while not meets(high):
        if high == most:
            return run_on(high)
        low, high = high + 1, min(2 * high, most)
    best = below = bisect_left(range(high), True, low, key=meets)
    while (below := below - 1) >= max(best - _LOOK_BELOW, fewest):
        best = below if meets(below) else best
    return run_on(best)
