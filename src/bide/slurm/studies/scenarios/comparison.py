"""Replays every scenario several times, and compares each with today's site on the same jobs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from polars import col

from bide.batch.policy.spec import SITE_POLICY
from bide.batch.studies.fidelity import Fidelity, can_be_checked, check_fidelity, site_fidelity
from bide.batch.studies.trial import Outcome, Trial
from bide.batch.workload.jobs import column
from bide.common.errors import InputError, require_seed, require_whole
from bide.common.progress import Progress, SharedStep, silent
from bide.common.units import counted
from bide.render.parts import Row
from bide.runtime.threads import parallel_map
from bide.slurm.scheduler.simulation import Replay
from bide.slurm.studies.effort import replay_seconds
from bide.slurm.studies.scenarios import groups
from bide.slurm.studies.scenarios.adapting import Adapted, adapt
from bide.slurm.studies.scenarios.pairing import Pairing, Waits, figures
from bide.slurm.studies.scenarios.partitions import added_partitions
from bide.slurm.studies.scenarios.replays import Run, replay
from bide.slurm.studies.scenarios.scenario import Scenario, UserRules, require_known_names
from bide.slurm.studies.workload import SiteWorkload

TODAY = "today"
MOST_REPLAYS = 1000
_MOST_WAITS = 100_000_000  # in all replays together, which then take about 5 GB
_USUAL_REPLAYS = 20  # Their mean is then four times as steady as one replay.
_FEWEST_WITHOUT_PERIODS = 4  # The interval then rests on the replays alone.
# Each scenario may take about this many seconds of one core, as estimated from the work done.
_SECONDS_PER_SCENARIO = 14
_DEFAULT_RULES = UserRules()


class Compared(NamedTuple):
    """Each list has an entry for today's site, and then one for each scenario."""

    workload: SiteWorkload
    scenarios: list[Scenario]
    rules: UserRules
    results: list[Row]
    breakdowns: list[Row]
    waits: list[Waits]  # NaN for the jobs that are out of the figures, which are the same in all
    measured: list[list[Any]]  # what `measure` returned for each replay
    replays: int  # of each scenario
    intervals_over: str | None  # "weeks" or "days", or None if the log has too few of either
    fidelity: Fidelity | None
    adapted: list[Adapted]


def compare_scenarios(
    workload: SiteWorkload,
    scenarios: Sequence[Scenario],
    rules: UserRules = _DEFAULT_RULES,
    *,
    by: Sequence[str] = (),
    replays: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
    measure: Callable[[int, Replay], Any] | None = None,
    with_fidelity: bool = True,
) -> Compared:
    """Compare each scenario with the workload's own site, which comes first in the result.

    Without `replays`, their number follows from the work that the first ones took. `measure` is
    called with the place of the scenario and each of its replays.
    """
    require_seed(seed)
    require_replays(replays, len(workload), len(scenarios) + 1)
    require_known_names(workload, scenarios, rules)
    every = [Scenario(TODAY, workload.site), *scenarios]
    progress("Applying the changes", 0)
    adapted = parallel_map(lambda each: adapt(workload, each, rules), every, threads)
    running = partial(run_all, seed=seed, threads=threads, progress=progress, measure=measure)

    # A job that one scenario rejects or strands frees room there, and so must be in no other.
    lost = [each.rejected for each in adapted]
    same = _same_jobs(adapted, lost, rules)
    firsts = [each[0] for each in running(same, [0], "Replaying")]
    whole = firsts[0] if len(same[0].jobs) == len(adapted[0].jobs) else None
    stranded = [run.never_ran.join(firsts[0].never_ran, "origin", how="anti") for run in firsts]
    never_ran = [run.never_ran for run in firsts]
    if any(map(len, stranded)) and rules.rejected == "leave-out":
        lost = [pl.concat(pair) for pair in zip(lost, stranded, strict=True)]
        same = _same_jobs(adapted, lost, rules)
        firsts = [each[0] for each in running(same, [0], "Replaying without the stranded jobs")]

    pairing = Pairing(column(workload, "submit"), seed)
    count = replays or _replays_within_budget(same, firsts, pairing)
    later = running(same, range(1, count), "Replaying with arrivals moved")
    runs = [[first, *others] for first, others in zip(firsts, later, strict=True)]
    progress("Comparing", 0)
    waits = _on_common_jobs(runs)
    summary = _Summary(workload, pairing, waits[0])
    results = [summary.row(*each) for each in zip(same, runs, waits, never_ran, strict=True)]
    breakdowns = [
        {"scenario": each.label, "by": name} | row
        for name in by
        for each, wait in zip(every, waits, strict=True)
        for row in summary.rows("group", groups.groups_of(workload, name), wait)
    ]
    fidelity = fidelity_of(workload, whole, progress) if with_fidelity else None
    measured = [[run.measured for run in each] for each in runs]
    found = (results, breakdowns, waits, measured, count, pairing.units, fidelity, same)
    return Compared(workload, every, rules, *found)


def require_replays(replays: int | None, jobs: int, sites: int) -> None:
    if replays is not None:
        require_whole("replays", replays, 1, MOST_REPLAYS)
        if replays > (most := max(_MOST_WAITS // (jobs * sites), 1)):
            raise InputError(
                f"{replays:,} replays of so many jobs and scenarios would fill the memory. Give at "
                f"most --replays {most}."
            )


def run_all(
    adapted: Sequence[Adapted],
    jitters: Sequence[int],
    step: str,
    seed: int,
    threads: int | None,
    progress: Progress,
    measure: Callable[[int, Replay], Any] | None = None,
) -> list[list[Run]]:
    """Replay each scenario with each jitter on parallel threads, as one step of progress."""
    tasks = list(product(range(len(adapted)), jitters))
    shared = SharedStep(step, len(tasks), progress)

    def run(task: tuple[int, int]) -> Run:
        place, jitter = task
        with shared.task(adapted[place].scenario.label) as report:
            return replay(adapted[place], jitter, seed, report, measure and partial(measure, place))

    runs, each = parallel_map(run, tasks, threads), len(jitters)
    return [runs[place * each : (place + 1) * each] for place in range(len(adapted))]


def _same_jobs(adapted: list[Adapted], lost: list[pl.DataFrame], rules: UserRules) -> list[Adapted]:
    """Take the jobs that are `lost` in any scenario out of all, unless the rules say otherwise."""
    out = pl.concat(lost).unique("origin")
    if out["job"].count() == len(adapted[0].workload):
        worst = max(range(len(lost)), key=lambda place: lost[place]["job"].count())
        reasons = "; ".join(f"{row['jobs']:,}: {row['reason']}" for row in _tally(lost[worst]))
        raise InputError(
            f"no job is left to compare. Under {adapted[worst].scenario.label}, Slurm would reject "
            f"or never start {counted(lost[worst]['job'].count(), 'job')} ({reasons})."
        )
    if rules.rejected != "leave-out" or out.is_empty():
        return adapted
    return [each.without(out["origin"]) for each in adapted]


def estimated_seconds(adapted: Adapted, run: Run) -> float:
    """Return about how long a replay takes. It is the same on any machine, so results are too."""
    nodes = len(adapted.workload.site.nodes)
    return replay_seconds(len(adapted.jobs), nodes, run.work, run.plan_changes)


def _replays_within_budget(adapted: list[Adapted], firsts: list[Run], pairing: Pairing) -> int:
    seconds = np.mean([estimated_seconds(*each) for each in zip(adapted, firsts, strict=True)])
    fewest = 1 if pairing.units else _FEWEST_WITHOUT_PERIODS
    return int(np.clip(_SECONDS_PER_SCENARIO // seconds, fewest, _USUAL_REPLAYS))


def _on_common_jobs(runs: list[list[Run]]) -> list[Waits]:
    waits = [np.stack([run.wait for run in each]) for each in runs]
    missing = np.any([np.isnan(each).any(axis=0) for each in waits], axis=0)
    if missing.all():
        raise InputError(
            "no job starts in every scenario. Check the site's outages and reservations, or "
            "choose other jobs."
        )
    for each in waits:
        each[:, missing] = np.nan
    return waits


class _Summary:
    """Turns a scenario's replays into its rows of results."""

    def __init__(self, workload: SiteWorkload, pairing: Pairing, today: Waits) -> None:
        self._workload, self._pairing, self._today = workload, pairing, today
        self._run = column(workload, "run")
        self._users = groups.groups_of(workload, "user")
        self._partitions = groups.groups_of(workload, "partition")

    def rows(self, key: str, of: groups.Groups, wait: Waits) -> list[Row]:
        return list(groups.group_rows(key, of, wait, self._today, self._run, self._pairing))

    def row(self, adapted: Adapted, runs: list[Run], wait: Waits, never_ran: pl.DataFrame) -> Row:
        scenario, known = adapted.scenario, ~np.isnan(wait[0])
        added = [
            (each.name, (runs[0].partition == each.name).arg_true().to_numpy())
            for each in added_partitions(self._workload.site, scenario.site)
        ]
        return {
            "scenario": scenario.label,
            "load": self._workload.load * scenario.load,
            **figures(wait, self._run),
            "mean_time_lost": float(np.mean([run.lost[known].mean() for run in runs])),
            **{name: float(np.mean([run.facts[name] for run in runs])) for name in runs[0].facts},
            **self._pairing.changes(wait, self._today, self._run),
            "share_delayed": groups.share_delayed(wait, self._today),
            **groups.winners_and_losers(self._users, wait, self._today, self._pairing),
            "rejected": adapted.rejected["job"].count(),
            "rejections": _tally(adapted.rejected),
            "rejected_users": self._owners(adapted.rejected),
            "never_ran": _tally(never_ran),
            "sees_true_use": bool(scenario.accurate) or self._workload.exact_requests,
            "rules": adapted.rules,
            "by_partition": self.rows("partition", self._partitions, wait),
            "new_partitions": self.rows("partition", added, wait),
        }

    def _owners(self, jobs: pl.DataFrame) -> list[Row]:
        users = self._workload.jobs["user"].gather(jobs["job"].drop_nulls()).fill_null("unknown")
        return [{"user": user, "jobs": count} for user, count in Counter(users).most_common()]


def _tally(jobs: pl.DataFrame) -> list[Row]:
    reasons = Counter(jobs.filter(col("job").is_not_null())["reason"])
    return [{"reason": reason, "jobs": count} for reason, count in reasons.most_common()]


def fidelity_of(workload: SiteWorkload, whole: Run | None, progress: Progress) -> Fidelity | None:
    """Compare today's replay with the record. `whole` is that replay, if it had every job."""
    trial = Trial(workload)
    if whole is None or not can_be_checked(trial):
        return site_fidelity(workload, progress)
    wait, ran = np.nan_to_num(whole.wait).astype(np.int64), ~np.isnan(whole.wait)
    return check_fidelity(trial, Outcome({"policy": str(SITE_POLICY)}, {}, wait, ran))
