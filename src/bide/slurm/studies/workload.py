"""The `SiteWorkload`: a log's requests on a Slurm site, which the batch studies can replay."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, Self

import polars as pl
from polars import col

from bide.batch.agents.interface import Checkpoint
from bide.batch.agents.model import Model
from bide.batch.engine.state import reporting_bad_keys
from bide.batch.policy.spec import SITE_POLICY, Policy
from bide.batch.studies.schedulers import Scheduler, label_of
from bide.batch.workload.columns import id_numbers
from bide.batch.workload.jobs import Workload
from bide.batch.workload.on_site import OnSite, Replayed, SiteNotes
from bide.common.errors import InputError, NoJobsError, caveat
from bide.common.progress import Progress
from bide.common.units import counted
from bide.io.sources import PathLike
from bide.slurm.site.identity import Names, site_sha256
from bide.slurm.site.model import Site
from bide.slurm.site.reading import INFERRED
from bide.slurm.site.short_partitions import SCRIPT, routed, short_partitions
from bide.slurm.studies import results
from bide.slurm.studies.anonymity import without_names
from bide.slurm.workload.columns import RECORDED, REQUESTED
from bide.slurm.workload.requests import RequestLog

if TYPE_CHECKING:
    from bide.slurm.scheduler.simulation import Replay
    from bide.slurm.scheduler.steering import BoundedSteering

POOL_OPTIONS = {
    "procs": "A site's size is in its files. To try another, change the nodes in a copy of them.",
    "resource": "A site counts nodes, CPUs, memory and GPUs together.",
    "downtime": "A site takes outages and reservations from its files.",
    "partition": "A site's partitions share nodes and limits. For their waits, use --by partition.",
    "slurm_config": "That finds the nearest policy for one pool; a site has its own scheduler.",
}
"""For each option that only a pool takes, what a site has in its place."""

# A site that changed a little during its log refuses fewer jobs than these, and gets no warning.
_MANY_REFUSED_JOBS, _MANY_REFUSED_SHARE = 10, 0.02
_ROWS_PER_HASH = 100_000  # so that a long log is never in memory as text
_ALIGNED: Final = "diagonal_relaxed"  # The background and the jobs each have a column of their own.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SiteWorkload(RequestLog, OnSite):
    """The jobs of a log on a site. A part of it keeps the earlier jobs as its `background`."""

    site: Site
    generated: bool = False
    recorded_until: int | None = None
    """The background runs as recorded until this time, and under the policy from then on."""
    logged_partitions: tuple[str, ...] = ()
    """The partitions' own names, which a user's order sees even in an anonymized copy."""
    refused: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The whole log's jobs that the site could never run, as they were logged."""

    def __repr__(self) -> str:
        nodes = counted(len(self.site.nodes), "node")
        return f"<Workload {self.name}: {counted(len(self), 'job')} on a site of {nodes}>"

    @property
    def notes(self) -> SiteNotes:
        site = self.site
        about = site.name, len(site.nodes), self.generated, site.assumed, site.unmodelled
        return SiteNotes(str(SITE_POLICY), *about, inferred=INFERRED in site.assumed)

    @property
    def starts_from(self) -> str:
        if not (self.background["submit"] < self.jobs["submit"][0]).any():
            return "empty"
        return "recorded" if self.recorded_until == self.jobs["submit"][0] else "replayed"

    def window(self, first: int, length: int) -> Self:
        part = super().window(first, length)
        earlier = self.jobs[:first].with_columns(ended=True)
        background = pl.concat([self.background, earlier], how=_ALIGNED)
        if first + length < len(self):
            background = background.filter(col("submit") <= part.jobs["submit"][-1])
        # The load scales from the part's own first job, which thus finds the state unchanged.
        begin = part.jobs["submit"][0]
        on_record = self.load == 1 and self.recorded_until is not None
        until = begin if on_record else self.recorded_until
        return replace(part, background=background, first_submit=begin, recorded_until=until)

    def with_load(self, factor: float) -> Self:
        scaled, is_later = super().with_load(factor), col("submit") >= self.first_submit
        later = Workload.with_load(replace(self, jobs=self.background.filter(is_later)), factor)
        background = pl.concat([self.background.filter(~is_later), later.jobs], how=_ALIGNED)
        return replace(scaled, background=background)

    def with_procs(self, procs: int) -> Self:
        refuse_on_site(procs=procs != self.procs or None)
        return self

    def with_downtime(self, downtime: PathLike | Iterable[tuple[int, int, int]]) -> Self:
        raise _not_on_site("downtime")

    def with_exact_requests(self) -> Self:
        background = self.background.with_columns(request="run")
        return replace(super().with_exact_requests(), background=background)

    def anonymized(self) -> Self:
        """Return the same jobs on the same site, with the names in both replaced."""
        return self.anonymized_with_names()[0]

    def anonymized_with_names(self) -> tuple[Self, Names]:
        """Return the anonymized copy, and for each kind of name what replaced each one."""
        named = pl.concat([self.jobs, self.background, self.refused], how=_ALIGNED)
        hidden = Workload.anonymized(replace(self, jobs=named))
        site, jobs, names = without_names(self.site, named, hidden.jobs)
        own, others = jobs[: len(self)].drop("ended"), jobs[len(self) :]
        background, refused = others[: len(self.background)], others[len(self.background) :]
        return replace(hidden, site=site, jobs=own, background=background, refused=refused), names

    @cached_property
    def sha256(self) -> str:
        """A hash of the site, the requests and the starting state."""
        digest = hashlib.sha256(f"{site_sha256(self.site)} {self._begin}".encode())
        digest.update(repr(self.logged_partitions).encode())
        scheduled = self.scheduled.select(*REQUESTED, "started", "started_on", "judged")
        for rows in scheduled.iter_slices(_ROWS_PER_HASH):
            digest.update(rows.with_columns(col(pl.List(str)).list.join(" ")).write_csv().encode())
        return digest.hexdigest()

    @property
    def scheduled(self) -> pl.DataFrame:
        """The background and the `judged` jobs in one table, as the scheduler may see them.

        Of the record it has only the starts from before the replay begins.
        """
        jobs = self.jobs.with_columns(judged=True)
        if len(self.background):
            jobs = pl.concat([self.background.with_columns(judged=False), jobs], how=_ALIGNED)
            number, task = id_numbers(jobs["job_id"])
            ties = () if number.has_nulls() else (number, task)
            # Ids break ties only against the background: the judged jobs keep their own order.
            order = jobs.select(pl.arg_sort_by("submit", *ties, maintain_order=True)).to_series()
            places = (order >= len(self.background)).arg_true()
            jobs = jobs[order.scatter(places, order.gather(places).sort())]
        start = pl.coalesce("recorded_start", "submit")
        has_started = ~col("judged") & (start < (self._begin or 0))
        jobs = jobs.with_columns(
            started=pl.when(has_started).then(start),
            started_on=pl.when(has_started).then("recorded_nodes"),
            partition=pl.coalesce(pl.when(has_started).then(self._ran_in), "partition"),
        )
        return jobs.drop(*RECORDED, "procs", "status")

    @property
    def _ran_in(self) -> pl.Expr:
        known = [partition.name for partition in self.site.partitions]
        return pl.when(col("recorded_partition").is_in(known)).then("recorded_partition")

    @property
    def _begin(self) -> int | None:
        until = self.recorded_until
        return until if until is not None and (self.background["submit"] < until).any() else None

    def replay(self, policy: Scheduler, progress: Progress, with_table: bool) -> Replayed:
        jobs = self.scheduled
        replay, seconds = self.simulate(jobs, policy, progress, explain=with_table)
        table = results.attempt_table(jobs, replay).filter("judged") if with_table else None
        return Replayed(
            results.schedule_of(jobs, replay),
            seconds,
            None if table is None else table.drop("judged"),
            results.running(jobs, replay),
        )

    def fine_tune(self, model: Model, threads: int | None) -> Iterator[Checkpoint]:
        from bide.slurm.studies.train import fine_tune

        earlier, later = (each.jobs.select(*REQUESTED) for each in model.settings.split(self))
        return fine_tune(self.site, earlier, later, model, threads)

    def simulate(
        self,
        jobs: pl.DataFrame,
        policy: "Scheduler | BoundedSteering",
        progress: Progress,
        explain: bool,
        watch: tuple[int, Callable[[Any], None]] | None = None,
    ) -> tuple["Replay", float]:
        """Run the `scheduled` jobs, and return the result and the seconds that it took."""
        # A command on a pool must not wait for this import.
        from bide.slurm.scheduler.simulation import SiteSimulator, Steering
        from bide.slurm.scheduler.steering import BoundedSteering, steering_of

        steering: Steering | BoundedSteering | None = None
        label, ordered = str(policy), SITE_POLICY
        if isinstance(policy, BoundedSteering):
            steering = policy
        elif not isinstance(policy, Policy) or policy.bound is not None:
            steering, label = steering_of(policy), label_of(policy)
        elif (ordered := policy) != SITE_POLICY:
            steering = Steering(policy.order.for_partitions(self.logged_partitions), policy.starve)
        with reporting_bad_keys(ordered):
            simulator = SiteSimulator(self.site, jobs, steering, self._begin, explain=explain)
            replay = simulator.run(lambda _, done: progress(f"Replaying: {label}", done), watch)
        return replay, simulator.seconds


def on_site(log: RequestLog, site: Site, generated: bool = False) -> SiteWorkload:
    """Put a log's requests on a site. Those that it could never run are counted as skipped."""
    from bide.slurm.scheduler.simulation import refusals

    default = next((each.name for each in site.partitions if each.is_default), None)
    in_partition = col("partition").fill_null(pl.lit(default, pl.String))
    if SCRIPT in site.assumed:
        log = replace(log, jobs=_routed(log.jobs.with_columns(in_partition), site))
    reasons = refusals(site, log.jobs)
    jobs, background = log.jobs.filter(reasons.is_null()), log.background
    refused = Counter(reasons.drop_nulls())
    listed = "; ".join(f"{count:,}: {why}" for why, count in refused.most_common())
    if (tiny := sum(node.memory <= 1 for node in site.nodes)) and site.select.counts_memory:
        listed += f"; {counted(tiny, 'node')} without RealMemory, which Slurm takes to be 1 MB"
    if jobs.is_empty():
        raise NoJobsError(
            f"{log.name}: the site can run none of its jobs ({listed}). Is it this log's site?"
        )
    if refused.total() > max(_MANY_REFUSED_JOBS, _MANY_REFUSED_SHARE * len(log)):
        caveat(
            f"{log.name}: the site could never run {refused.total():,} of its {len(log):,} jobs "
            f"({listed}). They are left out, so the others may wait less than they would."
        )
    if len(background):
        background = background.filter(refusals(site, background).is_null())
    has_record = jobs["recorded_start"].count() > 0
    changed = {
        "jobs": jobs.with_columns(in_partition),
        "background": background.with_columns(in_partition),
        "skipped": dict(Counter(log.skipped) + refused),
        "first_submit": jobs["submit"][0],
    }
    return SiteWorkload(
        **{each.name: getattr(log, each.name) for each in fields(log)} | changed,
        site=site,
        generated=generated,
        recorded_until=jobs["submit"][0] if has_record else None,
        logged_partitions=tuple(partition.name for partition in site.partitions),
        refused=log.jobs.filter(reasons.is_not_null()),
    )


def _routed(jobs: pl.DataFrame, site: Site) -> pl.DataFrame:
    return jobs.with_columns(partition=routed(jobs, short_partitions(site)))


def refuse_on_site(**options: object) -> None:
    """Refuse each of these options of a pool that was given."""
    for option, value in options.items():
        if value is not None:
            raise _not_on_site(option)


def _not_on_site(option: str) -> InputError:
    flag = option.replace("_", "-")
    return InputError(f"--{flag} does not apply to a site. {POOL_OPTIONS[option]}")
