"""Runs several policies on the same jobs, and compares each with the first.

A comparison can also break each policy's waits down by job width, user, partition and the like.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple, Protocol, TypedDict, cast

import numpy as np
import polars as pl

from bide.batch.agents.own import BatchAgent
from bide.batch.metrics import bounded_slowdown, is_delayed
from bide.batch.policy.spec import SITE_POLICY
from bide.batch.studies.effort import Meter, TooSlowError, allowance, left_out_row
from bide.batch.studies.fidelity import Fidelity, can_be_checked, check_fidelity, site_fidelity
from bide.batch.studies.schedulers import (
    Judged,
    Learned,
    baselines_of,
    driver_of,
    label_of,
    require_runs_on,
    spoken_label,
    warn_if_unfair,
)
from bide.batch.studies.trial import Outcome, Trial
from bide.batch.workload.facts import months_of
from bide.batch.workload.jobs import Workload
from bide.batch.workload.on_site import OnSite, notes_of
from bide.common.progress import Progress, SharedStep
from bide.common.units import DAY, HOUR, MINUTE, spell_duration
from bide.render.parts import Row
from bide.runtime.threads import parallel_map

DEFAULT_POLICIES = (
    "easy",
    "strict",
    "easy:sjf",
    "easy:wfp3",
    "easy:saf,starve=2d,backfill=sjf",
    "easy,predict=last2,backfill=sjf",
    "conservative",
    "dc:sjf",
)
SITE_POLICIES = (
    "slurm",
    "slurm:fcfs",
    "slurm:sjf,starve=2d",
    "slurm:saf,starve=2d",
    "slurm:wfp3",
)
LONGEST_MAY_GROW = 2  # a policy that multiplies the longest wait by more than this starves jobs
GROUPINGS = ("width", "request", "user", "partition", "qos", "account", "month")
_NAMED_GROUPINGS = ("user", "partition", "qos", "account")  # Each is a column of the jobs.
_REQUEST_EDGES = (15 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR, DAY)  # time limits that users often give
_WIDTH_EDGES = 2 ** np.arange(31)

Run = tuple[Trial, Judged]


class Site(Protocol):
    """What is known of a site's own scheduler. `bide.read_slurm_config` returns one."""

    @property
    def policy(self) -> str:
        """The spec of the policy that is nearest to the site's."""

    @property
    def unmodelled(self) -> Mapping[str, str]:
        """Each setting that the spec leaves out, and what it does."""


class Group(TypedDict):
    """How one group of jobs fared under one policy. It is a row of `bide.compare(by=...)`."""

    policy: str
    procs: int
    load: float
    by: str
    group: str
    jobs: int
    mean_wait: float
    p99_wait: float
    max_wait: float
    mean_bsld: float
    share_delayed: float


class Comparison(NamedTuple):
    results: list[Row]  # one per trial and policy asked for, with its change from the first policy
    baselines: list[Row]  # the same for each model's base and best simple policy, if not asked for
    learned: list[Row]  # each model's change from its base, and from its best simple policy
    breakdowns: list[Group]
    fidelity: Fidelity | None  # of a site's own scheduler, or on a pool of the first policy
    runs: list[Run]  # the trial and the scheduler of each row of `results`, then of `baselines`
    outcomes: dict[Run, Outcome]
    trials: Sequence[Trial]
    site: Site | None
    left_out: Sequence[Row] = ()  # the default policies and baselines that were too slow


@dataclass(frozen=True)
class Evaluator:
    """A comparison that is ready to run."""

    trials: Sequence[Trial]  # one per machine size and load; every scheduler runs in each
    asked: Sequence[Judged]
    baselines: bool = True  # also run each model's base and best simple policy
    by: Sequence[str] = ()  # the `GROUPINGS` to break the waits down by
    site: Site | None = None  # if given, the first scheduler must be this site's policy
    optional: Collection[
        Judged
    ] = ()  # those of `asked`, after the first, that the user did not name

    def run(
        self, threads: int | None, progress: Progress, known: dict[Run, Outcome] | None = None
    ) -> Comparison:
        """Replay every scheduler in every trial, except for the runs that are already `known`."""
        trials, site = self.trials, self.site or notes_of(self.trials[0].workload)
        for scheduler in self.asked:
            require_runs_on(trials[0].workload, scheduler)
        models = list(dict.fromkeys(each for each in self.asked if isinstance(each, Learned)))
        for model in models:
            warn_if_unfair(model, trials[0].workload)
        jobs = trials[0].workload
        shown = {m: baselines_of(m, jobs, threads, progress) for m in models if self.baselines}
        pairs = [(model, *each) for model in shown for each in shown[model].items()]
        added = list(dict.fromkeys(policy for _, _, policy in pairs if policy not in self.asked))
        everyone = [*self.asked, *added]
        optional = [each for each in (*self.optional, *added) if each != self.asked[0]]
        wanted = list(product(trials, everyone))
        outcomes = run_all(wanted, "Replaying", threads, progress, known, optional)
        slow = dict.fromkeys(each for trial, each in wanted if (trial, each) not in outcomes)
        asked, beside = (
            [(trial, each) for trial, each in product(trials, some) if each not in slow]
            for some in (self.asked, added)
        )
        runs = asked + beside
        pairs = [pair for pair in pairs if pair[0] not in slow and pair[2] not in slow]

        # A policy that runs alone is compared with itself on the first machine and load.
        alone = len(runs) == len(trials)
        first = {t: outcomes[trials[0] if alone else t, self.asked[0]] for t in trials}
        rows = [
            outcomes[trial, each].row | trial.difference(outcomes[trial, each], first[trial])
            for trial, each in runs
        ]
        learned = [
            _setting(outcomes[trial, model])
            | {"role": role}
            | trial.difference(outcomes[trial, model], outcomes[trial, policy])
            for trial, (model, role, policy) in product(trials, pairs)
        ]
        breakdowns = [
            group
            for by, (trial, each) in product(self.by, runs)
            for group in break_down(trial, outcomes[trial, each], first[trial], by)
        ]
        fidelity = self._fidelity(outcomes, progress)
        results, baselines = rows[: len(asked)], rows[len(asked) :]
        naming = () if self.site else ("--policy", label_of(self.asked[0]))
        left_out = [left_out_row(each, *naming, "--policy", each) for each in map(label_of, slow)]
        return Comparison(
            results,
            baselines,
            learned,
            breakdowns,
            fidelity,
            runs,
            outcomes,
            trials,
            site,
            left_out,
        )

    def _fidelity(self, outcomes: dict[Run, Outcome], progress: Progress) -> Fidelity | None:
        trial, first = self.trials[0], self.asked[0]
        if isinstance(trial.workload, OnSite):
            for each in filter(can_be_checked, self.trials):
                if (each, SITE_POLICY) in outcomes:
                    return check_fidelity(each, outcomes[each, SITE_POLICY])
            return site_fidelity(trial.as_logged, progress)
        if can_be_checked(trial) and not isinstance(first, Learned):
            return check_fidelity(trial, outcomes[trial, first])
        return None


def default_policies(on_site: bool) -> Sequence[str]:
    return SITE_POLICIES if on_site else DEFAULT_POLICIES


def run_all(
    runs: Sequence[Run],
    step: str,
    threads: int | None,
    progress: Progress,
    known: Mapping[Run, Outcome] | None = None,
    optional: Collection[Judged] = (),
    allowances: float = 1,
) -> dict[Run, Outcome]:
    """Replay the runs that are not `known` on parallel threads, and return all the outcomes.

    A run of an `optional` scheduler has no outcome if it is too slow: if it needs more than so many
    `allowances` of work, and far more than the runs of the other schedulers in its trial.
    """
    outcomes = dict(known or {})
    # The runs that must end begin first, so that an optional one can safely wait for them.
    todo = [run for run in dict.fromkeys(runs) if run not in outcomes]
    todo.sort(key=lambda run: run[1] in optional)
    works = {run: Future[float]() for run in runs if run[1] not in optional}
    for run in works.keys() & outcomes.keys():
        works[run].set_result(outcomes[run].work)
    shared = SharedStep(step, len(todo), progress)

    def replay(run: Run) -> None:
        trial, scheduler = run

        def rest() -> float:
            return max((works[each].result() for each in works if each[0] is trial), default=0)

        allowed = math.inf if run in works else allowances * allowance(trial.workload)
        meter = Meter(trial.workload, allowed, rest)
        try:
            with shared.task(spoken_label(scheduler)) as report, suppress(TooSlowError):
                outcomes[run] = trial.run(driver_of(scheduler), report, meter=meter)
        finally:
            if run in works:
                works[run].set_result(meter.work)

    if any(isinstance(scheduler, BatchAgent) for _, scheduler in todo):
        threads = 1  # A user's function need not be safe in threads.
    try:
        parallel_map(replay, todo, threads)
    finally:
        for work in works.values():
            work.cancel()  # After an error, no thread may wait for a run that will never begin.
    return outcomes


def groupings_of(workload: Workload) -> list[str]:
    """Return the `GROUPINGS` that a report shows. A pool takes no note of partitions."""
    jobs = workload.jobs
    partitions = isinstance(workload, OnSite) and jobs["partition"].n_unique() > 1
    wanted = {"user": jobs["user"].count() > 0, "partition": partitions}
    return ["width", "request", *(by for by in wanted if wanted[by])]


def break_down(trial: Trial, outcome: Outcome, against: Outcome, by: str) -> list[Group]:
    """Return one row per group: narrow to wide, short to long, by date, or the busiest first.

    A job counts as delayed if it waits at least an hour longer than in `against`.
    """
    named = [by] if by in _NAMED_GROUPINGS and by in trial.workload.jobs else []
    jobs, known = trial.counted_jobs(["procs", "request", "run", *named]), outcome.known_wait
    table = pl.DataFrame(
        {
            "key": _months(trial) if by == "month" else group_keys(jobs, by),
            "wait": known,
            "bsld": bounded_slowdown(known, jobs["run"].to_numpy()),
            "delayed": is_delayed(known, against.known_wait),
        }
    )
    wait = pl.col("wait").cast(pl.Float64).fill_nan(None)  # unrecorded, or the job never ran
    groups = (
        table.group_by("key")
        .agg(
            jobs=pl.len(),
            mean_wait=wait.mean(),
            p99_wait=wait.quantile(0.99, "linear"),
            max_wait=wait.max(),
            mean_bsld=pl.col("bsld").fill_nan(None).mean().round(9),  # threads may sum in any order
            share_delayed=pl.col("delayed").mean(),
        )
        .sort("key")
    )
    if named:
        groups = groups.sort("jobs", descending=True, maintain_order=True)
    setting = _setting(outcome) | {"by": by}
    return [
        cast(Group, setting | {"group": group_name(row.pop("key"), by)} | row)
        for row in groups.to_dicts()
    ]


def _setting(outcome: Outcome) -> Row:
    return {name: outcome.row[name] for name in ("policy", "procs", "load")}


def _months(trial: Trial) -> pl.Series:
    """Return the month of each job's submission in the log, whatever the load."""
    submit = "logged_submit" if "logged_submit" in trial.workload.jobs else "submit"
    return months_of(trial.workload, trial.counted_jobs([submit])[submit])


def group_keys(jobs: pl.DataFrame, by: str) -> Any:
    if by == "width":
        return np.searchsorted(_WIDTH_EDGES, jobs["procs"].to_numpy())
    if by == "request":
        return np.searchsorted(_REQUEST_EDGES, jobs["request"].to_numpy())
    return jobs.get_column(by, default=pl.repeat(None, len(jobs), eager=True))


def group_name(key: Any, by: str) -> str:
    if by == "width":
        return str(2**key) if key < 2 else f"{2 ** (key - 1) + 1}-{2**key}"
    if by == "request":
        edges = [spell_duration(edge) for edge in _REQUEST_EDGES]
        between = [f"{low} to {high}" for low, high in pairwise(edges)]
        return str([f"up to {edges[0]}", *between, f"over {edges[-1]}"][key])
    return "unknown" if key is None else str(key)
