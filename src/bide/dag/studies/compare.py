"""Runs several policies on the same episodes, and compares each with the first."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.common.errors import InputError, caveat, require_seed, require_whole
from bide.common.progress import Progress
from bide.common.statistics import NO_INTERVALS, Intervals, change_columns, paired_intervals
from bide.common.units import HOUR
from bide.dag.agents.model import Model
from bide.dag.engine.loop import MAX_BACKLOG
from bide.dag.engine.scenario import Purpose, Scenario, recorded_policy, settings_of
from bide.dag.engine.simulation import Outcome, simulate
from bide.dag.engine.tuning import Tuner
from bide.dag.policy import CLASSIC_POLICIES, POLICIES, SPARK_POLICIES, Policy
from bide.dag.studies.describe import JobGraph, job_graph
from bide.dag.studies.inputs import (
    Candidate,
    Scheduler,
    label_of,
    move_cost_warnings,
    overload_warnings,
    pool_and_pace,
    scheduler_of,
)
from bide.dag.studies.recorded import Fidelity, fidelity_of, fidelity_warnings
from bide.dag.studies.replay import span_table
from bide.dag.workload.jobs import Workload
from bide.runtime.threads import parallel_map

EPISODES = 10
_MAX_TOTAL_JOBS = 50_000_000  # every JCT is kept in memory
# A single episode gets its intervals from up to 20 batches of at least 5 consecutive jobs.
_BATCHES, _MIN_BATCH_JOBS = 20, 5
# A policy falls behind if the last quarter of the jobs take 3 times as long as the first quarter.
# With fewer than 400 jobs in a quarter, over all episodes, that could be chance.
_GROWTH, _MIN_QUARTER_JOBS = 3, 400
_FEATURED_LOAD = 0.8  # a report features the busiest scenario below this load
_TIMELINE_JOBS = 2000


class Metrics(NamedTuple):
    mean_jct: float
    median_jct: float
    p99_jct: float
    max_jct: float
    utilization: float
    idled: float
    makespan: float
    core_hours: float


class Change(NamedTuple):
    """One run's mean JCT against another's. A figure is None if it cannot be computed."""

    diff: float | None = None
    ratio: float | None = None
    intervals: Intervals = NO_INTERVALS
    max_jct_ratio: float | None = None

    def columns(self) -> dict[str, Any]:
        mean = change_columns("mean_jct", self.diff, self.ratio, self.intervals)
        return mean | {"max_jct_ratio": self.max_jct_ratio}


@dataclass(eq=False)
class Run:
    """The result of one policy in one scenario."""

    scenario: Scenario
    asked: str  # the policy's label before tuning, which is the same in every scenario
    scheduler: Scheduler
    jct: NDArray[np.float64]  # one row per episode, and one column per job
    metrics: Metrics | None  # None if an episode was abandoned as overloaded
    seconds: float
    change: Change = field(default_factory=Change)  # against the first policy
    baseline: tuple[str, Change] | None = None  # a model's change against the best heuristic
    fidelity: Fidelity | None = None  # of a Spark log, which is the same in every run

    @property
    def against_recorded(self) -> float | None:
        """The mean JCT over that of the log's own policy and pool, if the jobs are the same."""
        replayed = self.fidelity and self.fidelity["replayed_mean_jct"]
        same = self.scenario.as_recorded and self.scenario.length == len(self.scenario.workload)
        return self.metrics.mean_jct / replayed if self.metrics and replayed and same else None

    def row(self) -> dict[str, Any]:
        """Return the run as a row of the result frame and of the JSON output."""
        return {
            **self.key(),
            "load": self.scenario.load,
            **(self.metrics._asdict() if self.metrics else dict.fromkeys(Metrics._fields)),
            "sees_task_times": self.scheduler.sees_task_times,
            "runs_on_spark": self.scheduler.on_spark,
            "seconds": self.seconds,
            **self.change.columns(),
            **(self._beside_the_log(self.fidelity) if self.fidelity else {}),
        }

    def _beside_the_log(self, log: Fidelity) -> dict[str, float | None]:
        return {
            "recorded_mean_jct": log["recorded_mean_jct"],
            "replayed_mean_jct": log["replayed_mean_jct"],
            "mean_jct_ratio_to_replayed": self.against_recorded,
        }

    def key(self) -> dict[str, Any]:
        executors, gap = int(self.scenario.executors), self.scenario.gap
        return {"policy": self.scheduler.label, "executors": executors, "interarrival": gap}


@dataclass
class Comparison:
    scenarios: Sequence[Scenario]
    episodes: int
    seed: int
    runs: list[Run] = field(default_factory=list)
    baselines: list[Run] = field(default_factory=list)
    """Each scenario's best heuristic, if a model was compared and that one was not asked for."""
    cautions: list[str] = field(default_factory=list)
    fidelity: Fidelity | None = None

    @property
    def intervals_over(self) -> str:
        return "episodes" if self.episodes > 1 else "runs of jobs"

    def settings(self) -> dict[str, Any]:
        own = {"episodes": self.episodes, "seed": self.seed, "intervals_over": self.intervals_over}
        return {**settings_of(self.scenarios), **own}

    def learned_rows(self) -> list[dict[str, Any]]:
        return [
            run.key() | {"against": run.baseline[0]} | run.baseline[1].columns()
            for run in self.runs
            if run.baseline
        ]


class CloseUp(NamedTuple):
    """The one scenario that a report shows in detail."""

    runs: list[Run]  # only those that have metrics
    best: Run | None
    """The best after the first, if there are others. For Spark logs, a classic policy that Spark
    cannot run counts only if there is no other."""
    spans: dict[str, pl.DataFrame]  # the first and the best run's timelines of episode 0, by label
    arrivals: dict[str, NDArray[np.float64]]  # the arrival times in those timelines, in seconds
    example: JobGraph


def default_policies(workload: Workload) -> list[Policy]:
    """Return the classic policies. For Spark logs, the recorded one and Spark's other go first."""
    classic = [Policy(name) for name in dict.fromkeys(("fair", *CLASSIC_POLICIES))]
    if not workload._recording:
        return classic
    recorded = recorded_policy(workload)
    others = (replace(recorded, name=name) for name in SPARK_POLICIES if name != recorded.name)
    return [recorded, *others, *classic]


def episode_count(
    scenario: Scenario, policies: Sequence[object], episodes: int | None, seed: int
) -> int:
    """Check the arguments of a comparison, and return its number of episodes."""
    require_seed(seed)
    if not policies:
        raise InputError("there is nothing to compare: policies is an empty list.")
    if scenario.recorded and episodes not in (None, 1):
        raise InputError("recorded arrivals make one episode. Drop --episodes.")
    if episodes is None:
        episodes = 1 if scenario.recorded else EPISODES
    require_whole("episodes", episodes, 1, max(1, _MAX_TOTAL_JOBS // scenario.length))
    return int(episodes)


def compare_policies(
    scenarios: Sequence[Scenario],
    policies: Sequence[Candidate],
    episodes: int | None,
    seed: int,
    threads: int | None,
    progress: Progress,
    baselines: bool = True,
) -> Comparison:
    """Run every policy in every scenario. `baselines` compares models with the best heuristic."""
    first = scenarios[0]
    found = Comparison(scenarios, episode_count(first, policies, episodes, seed), int(seed))
    found.fidelity = fidelity_of(first.workload, progress)
    _warn(found, fidelity_warnings(first.workload, found.fidelity))
    _warn(found, [*overload_warnings(scenarios), *move_cost_warnings(first)])
    for place, scenario in enumerate(scenarios):

        def report(step: str, done: float, place: int = place) -> None:
            progress(step, (place + done) / len(scenarios))

        runs = run_scenario(found, scenario, policies, baselines, threads, report)
        found.runs += runs[: len(policies)]
        found.baselines += runs[len(policies) :]
    _warn(found, _cautions_from(found.runs))
    return found


def featured(found: Comparison) -> tuple[Scenario, list[Run], Run | None]:
    """Return the scenario that a summary is about, and its `runs` and `best` as in `CloseUp`."""
    unsaturated = [
        each for each in found.scenarios if (each.load or 0) < _FEATURED_LOAD or each.is_burst
    ]
    pick = max if unsaturated else min
    scenario = pick(unsaturated or found.scenarios, key=lambda each: each.load or 0)
    runs = [run for run in found.runs + found.baselines if run.scenario == scenario and run.metrics]
    usable = [run for run in runs[1:] if run.scheduler.on_spark or run.scheduler.learned]
    rivals = (found.fidelity and usable) or runs[1:] or runs
    return scenario, runs, min(rivals, key=lambda each: float(each.jct.mean()), default=None)


def close_up(found: Comparison, job: str | None) -> CloseUp:
    """Simulate the featured scenario again, to record the executors' timelines for a report."""
    scenario, runs, best = featured(found)
    example = job_graph(scenario.workload, scenario.executors, job)
    if best is None:
        return CloseUp([], None, {}, {}, example)
    whole = scenario.episode(Purpose.EVALUATION, found.seed, 0)
    jobs = np.arange(min(len(whole.arrivals), _TIMELINE_JOBS))
    episode = whole._replace(arrivals=whole.arrivals[jobs], graphs=whole.graphs.take(jobs))
    if whole.script:
        episode = replace(scenario, jobs=len(jobs), interarrival=None).episode(
            Purpose.EVALUATION, 0, 0
        )
    drivers = {run.scheduler.label: run.scheduler.driver for run in (runs[0], best)}
    spans = {label: span_table(episode, driver) for label, driver in drivers.items()}
    arrivals = {label: simulate(episode, driver).arrivals for label, driver in drivers.items()}
    return CloseUp(runs, best, spans, arrivals, example)


def run_scenario(
    found: Comparison,
    scenario: Scenario,
    policies: Sequence[Candidate],
    baselines: bool,
    threads: int | None,
    progress: Progress,
) -> list[Run]:
    """Return a run for each policy, followed by one for the best heuristic if it was added."""
    tuner, schedulers = Tuner(scenario, found.seed, threads), []
    for place, policy in enumerate(policies):
        share = place / len(policies) / 2
        progress("Tuning", share)
        tuner.progress = lambda _, __, share=share: progress("Tuning", share)  # type: ignore[misc]
        schedulers.append(scheduler_of(policy, tuner))
    asked, heuristic = list(map(label_of, policies)), None
    if baselines and any(each.learned for each in schedulers):
        names = POLICIES if scenario.workload._recording else CLASSIC_POLICIES
        heuristic = min((tuner.tuned(Policy(name)) for name in names), key=tuner.mean_jct)
        if not any(each.label == str(heuristic) and not each.learned for each in schedulers):
            schedulers.append(scheduler_of(heuristic, tuner))
            asked.append("best simple policy")

    done = 0

    def report(step: str, share: float) -> None:
        progress(step, (1 + (done + share) / (found.episodes * len(schedulers))) / 2)

    def play(index: int) -> list[Outcome]:
        nonlocal done
        episode, outcomes = scenario.episode(Purpose.EVALUATION, found.seed, index), []
        for each in schedulers:
            outcomes.append(simulate(episode, each.driver, report))
            report("Simulating", 1)
            done += 1
        return outcomes

    if any(each.own for each in schedulers):
        threads = 1  # A user's function need not be safe in threads.
    outcomes = zip(*parallel_map(play, range(found.episodes), threads), strict=True)
    runs = [_run(scenario, *each) for each in zip(asked, schedulers, outcomes, strict=True)]
    heuristics = {run.scheduler.label: run for run in runs if not run.scheduler.learned}
    for run in runs:
        run.change, run.fidelity = _change(run.jct, runs[0].jct, found.seed), found.fidelity
        if heuristic and run.scheduler.learned:
            spec = str(heuristic)
            run.baseline = spec, _change(run.jct, heuristics[spec].jct, found.seed)
    return runs


def _run(scenario: Scenario, asked: str, scheduler: Scheduler, outcomes: Sequence[Outcome]) -> Run:
    jct, metrics = np.stack([each.jct for each in outcomes]), None
    if np.isfinite(jct).all():
        median, p99, longest = np.quantile(jct, [0.5, 0.99, 1]).tolist()
        utilization = float(np.mean([each.utilization for each in outcomes]))
        idled = float(np.mean([each.idled for each in outcomes]))
        makespan = float(np.mean([each.makespan for each in outcomes]))
        hours = float(np.mean([each.core_seconds for each in outcomes])) / HOUR
        metrics = Metrics(
            float(jct.mean()), median, p99, longest, utilization, idled, makespan, hours
        )
    return Run(scenario, asked, scheduler, jct, metrics, sum(each.seconds for each in outcomes))


def _change(ours: NDArray[np.float64], theirs: NDArray[np.float64], seed: int) -> Change:
    """Compare two runs, paired by episode, or within a single episode by batches of jobs."""
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return Change()
    units = len(ours) if len(ours) > 1 else max(1, min(_BATCHES, ours.size // _MIN_BATCH_JOBS))
    firsts = np.arange(units) * ours.size // units
    values = (ours.ravel(), theirs.ravel(), np.ones(ours.size))
    our_sums, their_sums, counts = (np.add.reduceat(each, firsts) for each in values)
    intervals = paired_intervals(our_sums, their_sums, counts, seed)
    diff = float(ours.mean() - theirs.mean())
    if not theirs.any():
        return Change(diff, None, intervals)
    ratio, longest = float(ours.mean() / theirs.mean()), float(ours.max() / theirs.max())
    return Change(diff, ratio, intervals, longest)


def _warn(found: Comparison, cautions: Iterable[str]) -> None:
    for caution in cautions:
        found.cautions.append(caution)
        caveat(caution)


def _cautions_from(runs: Sequence[Run]) -> Iterator[str]:
    if stopped := [run for run in runs if not run.metrics]:
        yield (
            f"{_named(stopped)} was stopped and has no figures: over {MAX_BACKLOG:,} jobs were "
            "under way at once, or the work would take years."
        )
    if behind := [run for run in runs if (run.scenario.load or 1) < 1 and _falls_behind(run)]:
        yield (
            f"{_named(behind)} cannot carry the load: the last quarter of the jobs take over "
            f"{_GROWTH} times as long as the first, so its JCT grows with the number of jobs."
        )
    models = {run.asked: run.scheduler.model for run in runs if run.scheduler.model}
    for model in models.values():
        if differences := list(_unlike_training(model, [run.scenario for run in runs])):
            yield f"{model.label} was trained with other settings: {', '.join(differences)}."


def _falls_behind(run: Run) -> bool:
    quarter = run.jct.shape[1] // 4
    if run.scenario.recorded or quarter * len(run.jct) < _MIN_QUARTER_JOBS or not run.metrics:
        return False
    return bool(run.jct[:, -quarter:].mean() > _GROWTH * run.jct[:, :quarter].mean())


def _named(runs: Sequence[Run]) -> str:
    more = f" (and {len(runs) - 1:,} more)" if runs[1:] else ""
    return f"{runs[0].scheduler.label} on {pool_and_pace(runs[0].scenario)}{more}"


def _unlike_training(model: Model, scenarios: Sequence[Scenario]) -> Iterator[str]:
    """Yield each training setting that these scenarios depart from, allowing 1% for rounding."""
    now: dict[str, Any] = {**settings_of(scenarios)}
    then = model.trained_on
    for name in ("executors", "interarrival"):
        low, high = min(then[name]), max(then[name])
        if not all(0.99 * low <= value <= 1.01 * high for value in now[name]):
            yield f"{name} {low:,.4g}" + (f" to {high:,.4g}" if high > low else "")
    for name in ("arrivals", "mix", "move_cost"):
        if now[name] != then[name]:
            yield f"{name} {then[name]}"
