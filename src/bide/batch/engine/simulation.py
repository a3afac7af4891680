"""Runs whole replays, from the first arrival on an empty machine to the last start."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.engine.loop import Action, State, Stop, advance, apply, restart
from bide.batch.engine.python_discipline import PythonDiscipline
from bide.batch.engine.rules.pool import fits_now
from bide.batch.engine.rules.queue_pass import head
from bide.batch.engine.rules.view import NO_JOB
from bide.batch.engine.state import new_state, reporting_bad_keys
from bide.batch.engine.truth import Log
from bide.batch.metrics import Schedule
from bide.batch.policy.spec import Policy, Predictor
from bide.batch.workload.jobs import Workload
from bide.common.progress import Progress, silent
from bide.runtime.compiled import kernel
from bide.runtime.threads import stop_if_cancelled


class Driver(NamedTuple):
    """A policy, together with the code that answers the engine's questions for it."""

    label: str
    policy: Policy
    prepare: Callable[[Workload], Callable[[State], int]]
    """Return a function that runs a state of this workload, answering each question on the way.

    That function returns the first `Stop` that is not a question. Only one thread may use it.
    """
    inspects: bool = False
    picks: bool = False
    ranks: bool = False
    model: Any = None  # the `Model`, if there is one, for a site to steer by


Watch = tuple[int, Callable[[State], None]]
"""A job, and a function to call with the state after each instant at which that job waits."""


@kernel
def _follow_fit_rule(state: State) -> int:
    """Run with `inspect=fit`, which accepts the head only if it can start now."""
    stop = advance(state)
    while stop == Stop.INSPECT:
        fits = fits_now(state.visible, head(state.visible))
        apply(state, Action.ACCEPT.value if fits else Action.REJECT.value)
        stop = advance(state)
    return stop


def classic_driver(policy: Policy) -> Driver:
    """Return the driver of a policy that has no learned agent."""
    inspects = policy.inspect is not None
    run = _follow_fit_rule if inspects else advance
    return Driver(str(policy), policy, lambda _: run, inspects)


class Simulator:
    """Replays stretches of `length` consecutive jobs of a workload, each on an empty machine."""

    def __init__(
        self, workload: Workload, driver: Driver, length: int | None = None, log: Log | None = None
    ) -> None:
        self.seconds = 0.0  # the time spent in replays, not counting compiling or loading
        self._driver, self._logged = driver, workload.jobs.select("job_id", "user")
        self._length = length or len(workload)
        self._state = new_state(
            workload,
            driver.policy,
            inspected=driver.inspects,
            picks=driver.picks,
            ranks=driver.ranks,
            capacity=self._length,
            log=log,
        )
        restart(self._state, 0, 0)
        self._run = driver.prepare(workload)
        self._run(self._state)  # This empty replay compiles or loads the code outside the timing.

    def replay(
        self, first: int = 0, progress: Progress = silent, watch: Watch | None = None
    ) -> Schedule:
        """Replay the stretch that begins at row `first`, and return its schedule."""
        state, view, policy = self._state, self._state.visible, self._driver.policy
        run: Callable[[], int] = partial(self._run, state)
        if policy.custom:
            run = PythonDiscipline(policy.custom, state, self._logged[first:]).run
        began = time.perf_counter()
        restart(state, first, self._length)
        view.machine["watched"] = watch[0] if watch else NO_JOB
        with reporting_bad_keys(policy):
            while (stop := run()) != Stop.FINISHED:
                assert stop != Stop.STALLED
                stop_if_cancelled()
                if watch and stop == Stop.WATCHED:
                    watch[1](state)
                progress(self._driver.label, view.machine["started"] / self._length)
        self.seconds += time.perf_counter() - began
        return schedule_of(state)


def schedule_of(state: State) -> Schedule:
    log, first, count = state.truth.log, state.truth.cursor["first"], state.truth.cursor["count"]
    rows, jobs = slice(first, first + count), state.visible.jobs[:count]
    rules = state.visible.rules
    return Schedule(
        submit=log.submit[rows],
        run=log.run[rows],
        procs=log.procs[rows],
        wait=jobs["start"] - jobs["submit"],
        backfilled=jobs["backfilled"].copy(),
        rejections=jobs["rejections"].copy(),
        promised=jobs["promised"].copy() if rules["promises"] else None,
        predicted=None if rules["predict"] == Predictor.REQUEST else jobs["predicted"].copy(),
    )


def job_table(workload: Workload, schedule: Schedule) -> pl.DataFrame:
    """Return the schedule of a whole workload as a table with one row per job."""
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
        _column_or_empty("promised_start", schedule.promised),
        pl.Series("rejections", schedule.rejections),
        _column_or_empty("predicted", schedule.predicted),
    )


def _column_or_empty(name: str, values: NDArray[np.int64] | None) -> pl.Series | pl.Expr:
    return pl.lit(None, pl.Int64).alias(name) if values is None else pl.Series(name, values)
