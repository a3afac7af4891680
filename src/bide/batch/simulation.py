"""Driving the engine from the first arrival to the last start."""

import time
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from bide.batch.engine.loop import Action, State, Stop, advance, apply, restart
from bide.batch.engine.machine import fits_now
from bide.batch.engine.queueing import head
from bide.batch.engine.state import new_state, reporting_bad_keys
from bide.batch.engine.truth import Log
from bide.batch.metrics import Schedule
from bide.batch.policy import Policy
from bide.batch.workload import Workload
from bide.compiled import kernel
from bide.parallel import stop_if_cancelled
from bide.progress import Progress, silent


class Driver(NamedTuple):
    """A policy, and whatever answers the engine's questions for it."""

    label: str
    policy: Policy
    run: Callable[[State], int]
    """Runs until the engine pauses or finishes. It may keep scratch space: one thread only."""
    inspects: bool


@kernel
def _follow_fit_rule(state: State) -> int:
    stop = advance(state)
    while stop == Stop.INSPECT:
        fits = fits_now(state.visible, head(state.visible))
        apply(state, Action.ACCEPT.value if fits else Action.REJECT.value)
        stop = advance(state)
    return stop


def classic_driver(policy: Policy) -> Driver:
    inspects = policy.inspect is not None
    return Driver(str(policy), policy, _follow_fit_rule if inspects else advance, inspects)


class Simulator:
    """Replays runs of `length` jobs of one workload, each on an empty machine."""

    def __init__(
        self, workload: Workload, driver: Driver, length: int | None = None, log: Log | None = None
    ) -> None:
        self.seconds = 0.0
        """Time spent in replays, without compiling or loading."""
        self._driver = driver
        self._length = length or len(workload)
        self._state = new_state(
            workload, driver.policy, inspected=driver.inspects, capacity=self._length, log=log
        )
        restart(self._state, 0, 0)
        driver.run(self._state)  # compiles or loads, outside the timing

    def replay(self, first: int = 0, progress: Progress = silent) -> Schedule:
        state, driver = self._state, self._driver
        began = time.perf_counter()
        restart(state, first, self._length)
        with reporting_bad_keys(driver.policy):
            while driver.run(state) != Stop.FINISHED:
                stop_if_cancelled()
                started = state.visible.machine["arrived"] - state.visible.queue.span["count"]
                progress(driver.label, started / self._length)
        self.seconds += time.perf_counter() - began
        return schedule_of(state)


def schedule_of(state: State) -> Schedule:
    """The outcome of a finished replay."""
    log, first, count = state.truth.log, state.truth.cursor["first"], state.truth.cursor["count"]
    rows, jobs = slice(first, first + count), state.visible.jobs[:count]
    return Schedule(
        submit=log.submit[rows],
        run=log.run[rows],
        procs=log.procs[rows],
        wait=jobs["start"] - jobs["submit"],
        backfilled=jobs["backfilled"].copy(),
        rejections=jobs["rejections"].copy(),
    )


def job_table(workload: Workload, schedule: Schedule) -> pl.DataFrame:
    """A row a job, for a replay of the whole workload."""
    wait = pl.Series("wait", schedule.wait)
    start = pl.col("submit") + wait
    return workload.jobs.select(
        "job_id",
        "submit",
        start.alias("start"),
        (start + pl.col("run")).alias("end"),
        wait,
        "procs",
        "request",
        "run",
        "user",
        pl.Series("backfilled", schedule.backfilled),
        pl.lit(None, pl.Int64).alias("promised_start"),
        pl.Series("rejections", schedule.rejections),
    )
