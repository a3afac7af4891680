"""The part of the state that a scheduler may not see: future arrivals and true run times."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.batch.engine.rules.sorted_queue import SHORT_QUEUE
from bide.batch.engine.rules.view import NEVER
from bide.runtime.compiled import either, inlined, item, move_within, one, record

_END = record(time="i8", job="i8")
_CURSOR = record(
    first="i8",  # the row of the log that is job 0
    count="i8",  # the number of jobs in this replay
    admitted="i8",  # how many of the arrived jobs the scheduler has been given
    running="i8",  # the number of running jobs
    effort="i8",  # the work done since the last pause
    shown_at="i8",  # when the loop last stopped for the watched job
    arriving="?",  # whether the arrivals of this instant are still to be taken
)


class Log(NamedTuple):
    """The jobs of a workload in arrival order. Copies of a state share one read-only log."""

    submit: NDArray[np.int64]
    run: NDArray[np.int64]
    request: NDArray[np.int64]
    procs: NDArray[np.int64]
    user: NDArray[np.int32]  # an index into `user_ids`; all unknown users share the id −1
    user_ids: NDArray[np.int64]
    size_factors: NDArray[np.float64] = np.zeros(0)  # empty unless the policy uses Slurm's factor


class Truth(NamedTuple):
    log: Log
    cursor: Any  # the loop's position in the log and within the present instant
    ends: Any  # the true end times of the running jobs, latest first, after one that never comes


def new_truth(log: Log, most_running: int) -> Truth:
    ends = np.zeros(most_running + 1, _END)
    ends[0] = NEVER, NEVER
    return Truth(log, one(_CURSOR), ends)


@inlined
def submit_time(truth: Truth, job: int) -> int:
    """Return when the job arrives, or NEVER if it is past the last job of the replay."""
    return (
        int(item(truth.log.submit, truth.cursor.first + job)) if job < truth.cursor.count else NEVER
    )


@inlined
def run_time(truth: Truth, job: int) -> int:
    return int(item(truth.log.run, truth.cursor.first + job))


@inlined
def next_end(truth: Truth) -> int:
    return int(item(truth.ends, truth.cursor.running).time)


@inlined
def push_end(truth: Truth, time: int, job: int) -> None:
    ends, count = truth.ends, truth.cursor.running
    place = count + 1
    if count < SHORT_QUEUE:
        while _sooner(item(ends, place - 1), time, job):
            moved = item(ends, place - 1)
            item(ends, place).time, item(ends, place).job = moved.time, moved.job
            place -= 1
    else:
        low = 0
        while place - low > 1:
            middle = (low + place) >> 1
            sooner = _sooner(item(ends, middle), time, job)
            low, place = either(sooner, low, middle), either(sooner, middle, place)
        if place <= count:
            move_within(ends, place, count + 1 - place, 1)
    item(ends, place).time, item(ends, place).job = time, job
    truth.cursor.running = count + 1


@inlined
def pop_end(truth: Truth) -> int:
    """Remove the earliest end, and return its job."""
    truth.cursor.running -= 1
    return int(item(truth.ends, truth.cursor.running + 1).job)


@inlined
def remove_end(truth: Truth, job: int) -> None:
    """Cancel the end of a running job. Preemption is rare, so a linear search will do."""
    count = truth.cursor.running
    for place in range(1, count + 1):
        if truth.ends[place].job == job:
            if place < count:
                move_within(truth.ends, place + 1, count - place, -1)
            truth.cursor.running -= 1
            return


@inlined
def _sooner(end: Any, time: int, job: int) -> bool:
    sooner: bool = end.time < time + (end.job < job)
    return sooner
