"""The jobs on which policies are judged: a whole log in one run, or many windows of it.

A window is a run of consecutive jobs that is replayed alone: on an empty pool, or on a site as the
earlier jobs left it. For confidence intervals, a trial divides its jobs into units: weeks or days
of arrival, or groups of windows. Every policy sees the same units, so two policies can be compared
unit by unit.
"""

import copy
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.engine.simulation import Driver, Simulator, job_table
from bide.batch.engine.state import engine_log
from bide.batch.metrics import Figures, bounded_slowdown, is_delayed, measure
from bide.batch.policy.spec import SITE_POLICY, Policy
from bide.batch.studies.effort import Meter
from bide.batch.workload.facts import share_with_true_run_time
from bide.batch.workload.jobs import Workload, column, draw_windows, require_workload
from bide.batch.workload.on_site import OnSite, Replayed
from bide.common.arguments import jobs_in_fraction, listed
from bide.common.errors import InputError, quote, require_number, require_seed
from bide.common.progress import Progress, silent
from bide.common.statistics import FEWEST_UNITS, NO_INTERVALS, change_columns, paired_intervals
from bide.common.units import DAY, WEEK, counted
from bide.render.parts import Row
from bide.runtime.threads import stop_if_cancelled

Windows = str | tuple[int, int] | None  # K windows of L jobs, as "KxL" or (K, L)

COMPARED = ("mean_wait", "mean_bsld", "max_wait", "utilization")
"""The figures for which a result gives its change from another result."""
_MOST_TRIM = 0.49  # trimming half from each end would leave no job


class Outcome(NamedTuple):
    """How one policy did in a trial."""

    row: Row  # the policy, the machine and the figures, as the first columns of `bide.compare`
    sums: dict[str, NDArray[np.float64]]  # for each figure with an interval, its sum in each unit
    wait: NDArray[np.int64]  # of each job that counts in the figures, one window after another
    ran: NDArray[np.bool_] | None = None  # None if all did; a job that never ran has a `wait` of 0
    attempts: pl.DataFrame | None = None  # those of `Replayed`, for one whole run on a site
    work: float = 0.0  # that the replay took, by its `Meter`

    @property
    def known_wait(self) -> NDArray[Any]:
        """`wait`, with NaN for a job that never ran."""
        return self.wait if self.ran is None else np.where(self.ran, self.wait, np.nan)


class Trial:
    """A workload that is ready to be replayed under any number of policies.

    `seed` draws the windows and the bootstrap samples. `trim` is the fraction of jobs at each end
    of a run that are replayed but do not count in the figures. `as_logged` is the workload before
    its load was changed, with which a site's replay is checked against the record.
    """

    def __init__(
        self,
        workload: Workload,
        windows: Windows = None,
        seed: int = 0,
        trim: float = 0,
        as_logged: Workload | None = None,
    ) -> None:
        require_workload(workload)
        require_seed(seed)
        require_trim(trim)
        self.workload, self.seed, self.trim = workload, seed, trim
        self.as_logged = as_logged or workload
        self.windows = parse_windows(windows)
        self._log = None if isinstance(workload, OnSite) else engine_log(workload)
        self._firsts, self._length = np.zeros(1, np.int64), len(workload)
        if self.windows:
            self._firsts = draw_windows(workload, *self.windows, seed)
            self._length = self.windows[1]
        trimmed = jobs_in_fraction(trim, self._length)
        self._counted = slice(trimmed, self._length - trimmed)
        if self.windows:
            # Windows that start close together share jobs, so they count as one unit.
            self.units, self._unit_of_window = "windows", self._firsts // self._length
            self.unit_sizes = np.bincount(self._unit_of_window).astype(np.float64)
        else:
            submit = column(workload, "submit")[self._counted]
            self.units, self._unit_firsts = periods_of(submit)
            self.unit_sizes = np.diff(self._unit_firsts, append=len(submit)).astype(np.float64)

    def what_if(self, procs: int, load: float) -> "Trial":
        """Return this trial on another machine size and at another load.

        It keeps the same jobs in the same units, so that outcomes of both trials can be paired.
        """
        other = copy.copy(self)
        other.workload = self.workload.with_procs(procs).with_load(load)
        other._log = self._log and self._log._replace(submit=column(other.workload, "submit"))
        return other

    def counted_jobs(self, columns: list[str]) -> pl.DataFrame:
        """Return these columns for the jobs that count, in the order of `Outcome.wait`."""
        rows = self._firsts[:, None] + np.arange(self._length)[self._counted]
        jobs = self.workload.jobs.select(columns)
        if "partition" in columns and isinstance(self.workload, OnSite):
            jobs = jobs.with_columns(self.workload.counted_partitions)
        return jobs[rows.ravel()]

    def run(
        self,
        driver: Driver,
        progress: Progress = silent,
        keep: Callable[[pl.DataFrame], None] | None = None,
        meter: Meter | None = None,
    ) -> Outcome:
        """Replay every window. `keep` is called with each one's rows of `bide.replay`.

        A `meter` may stop the replay with a `TooSlowError`.
        """
        measured = np.empty((len(self._firsts), len(Figures._fields)))
        waits: list[NDArray[np.int64]] = []
        seconds, reasons, meter = 0.0, [], meter or Meter(self.workload)
        is_plain = driver.label == str(driver.policy)
        step = f"Replaying: {spoken(driver.policy) if is_plain else driver.label}"

        def paused(_: str, done: float) -> None:
            meter.pause()
            progress(step, max((len(waits) + done) / len(measured), meter.share_used))

        progress(step, 0)
        for index, replayed in enumerate(self._replays(driver, paused, keep is not None)):
            stop_if_cancelled()
            seconds += replayed.seconds
            if keep and replayed.table is not None:
                keep(replayed.table)
            schedule = replayed.schedule.only(self._counted)
            if schedule.never_ran is not None:
                reasons.append(schedule.never_ran)
                _require_any_ran(driver.label, schedule.never_ran)
            measured[index] = measure(schedule, self.workload.procs, self.workload.covered)
            waits.append(schedule.wait)
            progress(step, (index + 1) / len(measured))
        figures = dict(zip(Figures._fields, measured.T, strict=True))
        means = {name: float(values.mean()) for name, values in figures.items()}
        exact = self.workload.exact_requests or driver.policy.predict == "exact"
        row: Row = {
            "policy": driver.label,
            "procs": self.workload.procs,
            "load": self.workload.load,
            "jobs": len(schedule.wait),
            **{name: None if math.isnan(mean) else mean for name, mean in means.items()},
            "worst_wait": float(figures["max_wait"].max()),
            "sees_run_times": exact,
            "share_run_times_seen": 1.0 if exact else share_with_true_run_time(self.workload),
            "seconds": seconds,
        }
        ran = None
        if reasons:
            never_ran = np.concatenate(reasons)
            ran = never_ran == ""
            counts = Counter(never_ran[~ran].tolist()).most_common()
            row["never_ran"] = [{"reason": reason, "jobs": jobs} for reason, jobs in counts]
        sums: dict[str, NDArray[Any]]
        if self.windows:
            sums = {name: np.bincount(self._unit_of_window, figures[name]) for name in COMPARED}
            return Outcome(row, sums, np.concatenate(waits), ran, work=meter.work)
        bsld = bounded_slowdown(schedule.wait, schedule.run)
        if ran is not None:
            bsld *= ran
        sums = {
            name: np.add.reduceat(values, self._unit_firsts, dtype=np.float64)
            for name, values in (("mean_wait", schedule.wait), ("mean_bsld", bsld))
        }
        return Outcome(row, sums, schedule.wait, ran, replayed.attempts, meter.work)

    def _replays(self, driver: Driver, progress: Progress, with_tables: bool) -> Iterator[Replayed]:
        workload, firsts = self.workload, self._firsts.tolist()
        if isinstance(workload, OnSite):
            for first in firsts:
                yield workload.window(first, self._length).replay(
                    driver.model or driver.policy, progress, with_tables
                )
            return
        simulator = Simulator(workload, driver, self._length, self._log)
        for first in firsts:
            before = simulator.seconds
            schedule = simulator.replay(first, progress)
            seconds = simulator.seconds - before
            if not self.windows:
                del simulator  # free the engine's state, since measuring needs as much memory
            table = (
                job_table(workload.window(first, self._length), schedule) if with_tables else None
            )
            yield Replayed(schedule, seconds, table)

    def difference(self, outcome: Outcome, against: Outcome) -> Row:
        """Return each figure's difference from and ratio to `against`, with 95% intervals."""
        found: Row = {
            "against": against.row["policy"],
            "share_delayed": float(is_delayed(outcome.known_wait, against.known_wait).mean()),
        }
        for name in COMPARED:
            ours, theirs = outcome.row[name], against.row[name]
            bounds = NO_INTERVALS
            if name in outcome.sums:
                bounds = paired_intervals(
                    outcome.sums[name], against.sums[name], self.unit_sizes, self.seed
                )
            found |= change_columns(name, ours - theirs, ours / theirs if theirs else None, bounds)
        return found


def what_ifs(
    trial: Trial, procs: int | Iterable[int] | None, load: float | Iterable[float]
) -> list[Trial]:
    """Return a variant of the trial for each pair of a machine size and a load factor."""
    sizes = listed(trial.workload.procs if procs is None else procs)
    return [trial.what_if(*setting) for setting in product(sizes, listed(load))]


def spoken(policy: Policy) -> str:
    """Return a spec for a line of progress, with its order in a few words."""
    if policy == SITE_POLICY:
        return f"{policy} (the site's own scheduler)"
    words = re.match(r".*\b(first|served)(?=[,.:])", policy.order.summary)
    if not words or ":" not in str(policy):
        return str(policy)
    return f"{policy} ({words[0][0].lower()}{words[0][1:]})"


def never_ran_sentence(row: Row) -> str:
    """Say how many jobs of a result never started, and with which of Slurm's reasons."""
    jobs = counted(sum(each["jobs"] for each in row["never_ran"]), "job")
    reasons = ", ".join(f"{each['jobs']:,} {each['reason']}" for each in row["never_ran"])
    return f"the figures leave out {jobs} that never started ({reasons})."


def require_trim(trim: float) -> None:
    require_number("trim", trim, 0, _MOST_TRIM)


def parse_windows(windows: Windows) -> tuple[int, int] | None:
    """Return the number of windows and the jobs in each, or None for one whole run."""
    if windows is None:
        return None
    if isinstance(windows, tuple | list) and len(windows) == 2:
        return windows[0], windows[1]
    if found := re.fullmatch(r"\s*([0-9]{1,18})\s*[xX×]\s*([0-9]{1,18})\s*", str(windows)):
        return int(found[1]), int(found[2])
    raise InputError(f"windows {quote(windows)}: write a count and a length, like 200x256.")


def _require_any_ran(policy: str, never_ran: NDArray[np.object_]) -> None:
    if (never_ran != "").all():
        raise InputError(
            f"policy '{policy}': no job that counts ever starts. The first waits with the reason "
            f"{never_ran[0]}. Check the site's outages and reservations, or choose other jobs."
        )


def periods_of(submit: NDArray[np.int64]) -> tuple[str, NDArray[np.int64]]:
    """Return "weeks" and the index of each week's first job, or "days" if weeks are too few."""
    for name, seconds in (("weeks", WEEK), ("days", DAY)):  # noqa: B007
        period = (submit - submit[0]) // seconds
        firsts = np.concatenate([[0], np.flatnonzero(period[1:] != period[:-1]) + 1])
        if len(firsts) >= FEWEST_UNITS:
            break
    return name, firsts
