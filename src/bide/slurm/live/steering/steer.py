"""`bide.slurm.steer`: gives a live queue a policy's order, once or in a loop.

A pass reads the queue, sets aside the jobs that bide must not move, asks the engine for the order
of the rest, and sends the fewest changes that produce it. Bounded steering asks for each job's
factor instead.
"""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from bide.batch.agents.model import Model, drifts
from bide.batch.studies.schedulers import PolicyLike, Scheduler, resolve
from bide.batch.workload.jobs import Workload
from bide.common.arguments import names_in
from bide.common.errors import caveat, require_bool, require_whole
from bide.common.units import DAY, MINUTE, period
from bide.io.sources import PathLike
from bide.runtime.slurm_commands import Slurm, SlurmError
from bide.slurm.live.accounting import History, warn_of_private_jobs
from bide.slurm.live.cluster import Pool, read_cluster
from bide.slurm.live.queue import RUNS, WAITS, as_jobs, in_any, read_priorities, read_queue
from bide.slurm.live.steering import bounded, planning
from bide.slurm.live.steering.changes import (
    CHANGES,
    PLANNED,
    PUT_OFF,
    Change,
    ChangeRow,
    Journal,
    cluster_lock,
    folder_of,
    host_lock,
    require_success,
    send,
)
from bide.slurm.live.steering.checks import (
    is_bounded,
    is_inspected,
    policy_of,
    require_expressible,
    require_no_preemption_by_priority,
    require_steerable,
    warn_of_side_effects,
)
from bide.slurm.live.steering.ordering import needs_history, order_of, workload_so_far
from bide.slurm.live.steering.past import Past
from bide.slurm.scheduler.steering import MAX_CHANGES, steering_of

_SETTINGS_LAST = 5 * MINUTE  # how long a bounded loop goes without reading the settings again
_SHOWN = ("job_id", "user", "partition", "procs", "request", "submit")


@dataclass(frozen=True, kw_only=True)
class SteerOptions:
    """The options of steering. Each field is a keyword of `bide.slurm.steer`, and a flag."""

    apply: bool = False
    """Make the changes. Without it they are only shown."""
    delays: bool = False
    """If the policy is an inspector, let it delay the highest-priority job, by up to 10 minutes at
    a time."""
    max_changes: int = MAX_CHANGES
    """The most jobs to change in one pass. The most important changes are made first."""
    partition: list[str] | None = None
    """Steer only the jobs of these partitions, separated by commas."""
    resource: str = "cpus"
    """What a job's size is counted in: cpus, nodes or gpus."""
    history: str = "7d"
    """How far back to read finished jobs, for predictions, fair share and models."""
    state_dir: str | None = None
    """The folder in which steer keeps its journal. Default: $BIDE_STATE_DIR, or
    ~/.local/state/bide."""
    timeout: str = "30s"
    """How long to wait for one of Slurm's commands."""


class Pass(NamedTuple):
    """What one pass of steering found and did."""

    time: int
    order: list[dict[str, Any]]  # One row per steered job, in the order that Slurm will try.
    changes: list[ChangeRow]
    left: dict[str, int]  # How many waiting jobs were left alone, by reason.


class _Plan(NamedTuple):
    time: int
    jobs: pl.DataFrame  # The controller's jobs, with their reasons to be `left`.
    order: list[dict[str, Any]]
    changes: list[Change]  # The most important come first.


def steer(
    policy: PolicyLike,
    *,
    apply: bool = False,
    delays: bool = False,
    max_changes: int = SteerOptions.max_changes,
    partition: str | Iterable[str] | None = None,
    resource: str = SteerOptions.resource,
    history: str | int = SteerOptions.history,
    state_dir: PathLike | None = None,
    timeout: str | int = SteerOptions.timeout,
) -> pl.DataFrame:
    """Give the waiting jobs the policy's order once, and return one row per change.

    Without `apply`, the changes are only planned.
    """
    options = SteerOptions(
        apply=apply,
        delays=delays,
        max_changes=max_changes,
        partition=names_in(partition),
        resource=resource,
        history=str(history),
        state_dir=None if state_dir is None else str(state_dir),
        timeout=str(timeout),
    )
    passes: list[Pass] = []
    Steerer(resolve(policy), options).run(passes.append)
    return pl.DataFrame(passes[0].changes, CHANGES)


class Steerer:
    """Steers one cluster. Creating it checks that the policy and the cluster allow that."""

    def __init__(self, scheduler: Scheduler, options: SteerOptions) -> None:
        for name in ("apply", "delays"):
            require_bool(name, getattr(options, name))
        require_whole("max_changes", options.max_changes, 1, 100_000)
        require_expressible(scheduler, options.delays)
        self._scheduler, self._options = scheduler, options
        self._slurm = Slurm.within(options.timeout)
        span = period("history", options.history, 0) * needs_history(scheduler)
        self._history = History(self._slurm, options.resource, span)
        self._past = Past(self._slurm, span)
        self.cluster = read_cluster(self._slurm, options.resource)
        self.bounded = None
        if is_bounded(scheduler):
            steering = steering_of(scheduler, max_changes=options.max_changes)
            bound = steering.bound or bounded.default_bound_of(self.cluster)
            self.bounded = replace(steering, bound=bound)
        self._partitions = self.cluster.partitions(options.partition)
        require_no_preemption_by_priority(self._slurm, self.cluster)
        require_steerable(scheduler, self.cluster)
        warn_of_side_effects(self._slurm, self.cluster)
        if not options.apply:  # Applying needs an operator, and PrivateData hides nothing from one.
            self.cluster.warn_of_private_queue()
            if span and self.cluster.has_database:
                warn_of_private_jobs(self._slurm)
        if self.bounded:
            bounded.compile_ahead()
        self._folder, self._warned_at = folder_of(self.cluster.name, options.state_dir), 0

    def run(self, show: Callable[[Pass], None], every: int | None = None) -> None:
        """Run one pass, or with `every` a pass that often for ever, and give each to `show`.

        In a loop, a pass that fails because of Slurm gives a warning, and the next one is tried.
        """
        with self._locked():
            read_at, lasts = time.monotonic(), _SETTINGS_LAST if self.bounded else 0
            for passes in itertools.count():
                began = time.monotonic()
                try:
                    if passes and began >= read_at + lasts:  # The settings may have changed.
                        self.cluster = read_cluster(self._slurm, self._options.resource)
                        require_no_preemption_by_priority(self._slurm, self.cluster)
                        read_at = began
                    self._run_pass(show)
                except SlurmError as error:
                    if every is None:
                        raise
                    caveat(f"{error} The next pass will try again.")
                if every is None:
                    return
                time.sleep(max(every - (time.monotonic() - began), every / 2))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the cluster's lock. A dry run only checks that no steerer runs on this host."""
        if self._options.apply:
            with cluster_lock(self._folder):
                yield
        else:
            with host_lock(self._folder):
                pass
            yield

    def _run_pass(self, show: Callable[[Pass], None]) -> None:
        journal = Journal.open(self._folder)
        now, jobs, order, planned = (self._add if self.bounded else self._reorder)(journal)
        made, later = planned[: self._options.max_changes], planned[self._options.max_changes :]
        outcomes = [PLANNED] * len(made)
        if self._options.apply and made:
            journal.record_intent(made, dict(jobs["unit", "submit"].iter_rows()), now)
            outcomes = send(self._slurm, made)
            journal.record_outcomes(made, outcomes, now)
        rows = [change.row(now, each) for change, each in zip(made, outcomes, strict=True)]
        left = dict(jobs["left"].drop_nulls().value_counts().sort("left").iter_rows())
        show(Pass(now, order, rows + [change.row(now, PUT_OFF) for change in later], left))
        if self._options.apply:
            require_success(outcomes)

    def _read_queue(self, journal: Journal) -> pl.DataFrame:
        queue = read_queue(self._slurm, self.cluster.version)
        journal.keep_only(dict(queue["unit", "user"].iter_rows()))
        return queue

    def _add(self, journal: Journal) -> _Plan:
        """Plan the factors that bounded steering adds to Slurm's priorities."""
        assert self.bounded
        queue = self._read_queue(journal)
        if queue.filter(WAITS).is_empty():
            return _Plan(int(time.time()), pl.DataFrame({"left": []}), [], [])
        priorities, now = read_priorities(self._slurm), int(time.time())
        jobs = as_jobs(queue, self.cluster, now)
        jobs = bounded.with_reasons_to_leave(jobs, priorities, journal, self.cluster, now)
        is_wanted = in_any(self._partitions)
        jobs = jobs.with_columns(
            is_steered=planning.STEERED & is_wanted, left=pl.when(is_wanted).then("left")
        )
        if not jobs["is_steered"].any():
            return _Plan(now, jobs, [], [])
        tried, changes = bounded.plan(self.bounded, jobs, self._past.until(now), self.cluster, now)
        return _Plan(now, jobs, _listed(tried), changes)

    def _reorder(self, journal: Journal) -> _Plan:
        """Plan the changes that put the policy's order in the place of Slurm's."""
        finished, queue = self._history.until(int(time.time())), self._read_queue(journal)
        priorities, now = read_priorities(self._slurm), int(time.time())
        jobs = as_jobs(queue, self.cluster, now)
        starve = policy_of(self._scheduler).starve
        cutoff = None if starve is None else now - starve
        jobs = planning.with_reasons_to_leave(jobs, priorities, journal, cutoff, self.cluster.name)
        jobs = jobs.filter(RUNS | (WAITS & in_any(self._partitions)))
        order, changes = list[dict[str, Any]](), list[tuple[int, Change]]()
        rejections = {str(job): each.rejections for job, each in journal.delays.items()}
        for pool in self.cluster.pools:
            ours = jobs.filter(pool.holds())
            if ours.filter(planning.STEERED).is_empty():
                continue
            live = ours.filter(RUNS | planning.STEERED)
            ordered, rejected = self._order(pool, finished, live, now, rejections)
            tried = planning.by_tier(ordered)
            order += _listed(tried)
            wanted = [
                *planning.delay_changes(tried, rejected, now),
                *planning.factor_changes(ordered, ours.drop_nulls("left"), self.cluster),
            ]
            changes += enumerate(wanted)
        planned = [change for _, change in sorted(changes, key=lambda each: each[0])]
        return _Plan(now, jobs, order, planned)

    def _order(
        self,
        pool: Pool,
        finished: pl.DataFrame,
        live: pl.DataFrame,
        now: int,
        rejections: dict[str, int],
    ) -> tuple[pl.DataFrame, bool]:
        """Return the waiting jobs in order, and whether the top tier's first job is rejected."""
        finished = finished.filter(pool.holds())
        workload = workload_so_far(finished, live, pool.size, now)
        self._warn_of_drift(workload, now)
        ids, rejected = order_of(self._scheduler, workload, now, rejections)
        ordered = pl.DataFrame({"job_id": ids}).join(live, "job_id", maintain_order="left")
        if is_inspected(self._scheduler) and ordered["tier"][0] != (top := ordered["tier"].max()):
            top_tier = live.filter(RUNS | (pl.col("tier") == top))
            workload = workload_so_far(finished, top_tier, pool.size, now)
            rejected = order_of(self._scheduler, workload, now, rejections).head_rejected
        return ordered, rejected

    def _warn_of_drift(self, workload: Workload, now: int) -> None:
        """Warn, at most once a day, if the jobs differ much from those a model was trained on."""
        model = self._scheduler
        if isinstance(model, Model) and now > self._warned_at + DAY:
            finished = pl.col("start") + pl.col("run") <= now
            jobs = workload.jobs.with_columns(run=pl.when(finished).then("run"))
            if found := list(drifts(model.trained_on, jobs, workload.procs)):
                self._warned_at = now
                caveat(
                    f"The workload has drifted from what {model.label} was trained on: "
                    f"{'; '.join(found)}. Train it further with --start-from."
                )


def _listed(tried: pl.DataFrame) -> list[dict[str, Any]]:
    return tried.select(_SHOWN).with_row_index("place", 1).to_dicts()
