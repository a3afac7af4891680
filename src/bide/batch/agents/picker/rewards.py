"""The picker's reward between two decisions, and the critic's extra inputs.

Both use true run times. That is fair because only training uses them, and the actor never does.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.batch.engine.loop import State
from bide.batch.engine.rules.sorted_queue import at, size
from bide.batch.engine.rules.view import NOT_STARTED
from bide.batch.engine.truth import run_time
from bide.batch.metrics import BSLD_FLOOR, bounded_slowdown
from bide.learn.dense import Floats
from bide.runtime.compiled import inlined, kernel

CRITIC_EXTRAS = 5  # the number of inputs that `describe_for_critic` fills
HOUR = 3600  # defined here, since compiled code reads only constants that its cache key covers
_READING = np.dtype([("time", "i8"), ("arrived", "i8"), ("pending", "i8"), ("worst", "f8")])


class Objective(IntEnum):
    BSLD = 0
    WAIT = 1
    MAX_BSLD = 2
    PAPER = 3


class Prices(NamedTuple):
    """What waiting costs beside the objective, in its units. By default that is nothing."""

    work: float = 0.0  # for each second by which a processor-second of work is put off
    overdue: float = 0.0  # for each second that a job waits beyond the bound


_FREE = Prices()


class RewardMeter(NamedTuple):
    """Keeps track of the waiting jobs, to compute the reward since the previous decision."""

    objective: int
    weights: NDArray[np.float64]  # the weights of the three terms of the paper's reward
    pending: NDArray[np.int64]  # the jobs that were waiting at the last reading
    last: Any  # a `_READING` record of the clock and the counts at the last reading
    prices: Prices


def new_meter(
    objective: Objective, weights: tuple[float, ...], jobs: int, prices: Prices = _FREE
) -> RewardMeter:
    pending, last = np.zeros(jobs, np.int64), np.zeros(1, _READING)[0]
    return RewardMeter(objective.value, np.array(weights, float), pending, last, prices)


@kernel
def reset_meter(meter: RewardMeter, state: State) -> None:
    """Start measuring from this state."""
    view, last = state.visible, meter.last
    last.time, last.arrived, last.pending = view.machine.now, view.machine.arrived, size(view.queue)
    last.worst = 0.0
    for position in range(size(view.queue)):
        meter.pending[position] = at(view.queue, position).job


@kernel
def read_meter(meter: RewardMeter, state: State) -> float:
    """Return the reward since the last reading.

    For a metric, it is minus what the jobs' waiting has added to that metric: hours for wait, and
    wait / max(run, 10) for bsld. The paper's reward is paid once for each job that has started.
    The meter's `prices` are taken off either.
    """
    truth, view = state
    last, now = meter.last, view.machine.now
    for job in range(last.arrived, view.machine.arrived):
        meter.pending[last.pending] = job
        last.pending += 1
    cost, charge, worst, kept = 0.0, 0.0, last.worst, 0
    for index in range(last.pending):
        job = meter.pending[index]
        details, run = view.jobs[job], run_time(truth, job)
        waits = details.start == NOT_STARTED
        until = now if waits else details.start
        waited = until - max(details.submit, last.time)
        overdue = min(waited, max(0, until - details.submit - view.rules.starve))
        charge += meter.prices.work * waited * run * details.procs + meter.prices.overdue * overdue
        if meter.objective == Objective.MAX_BSLD:
            worst = max(worst, bounded_slowdown(float(until - details.submit), run))
        else:
            unit = HOUR if meter.objective == Objective.WAIT else max(run, BSLD_FLOOR)
            cost += waited / unit
        meter.pending[kept] = job
        kept += waits
    cost += worst - last.worst
    started = last.pending - kept
    last.time, last.arrived, last.pending, last.worst = now, view.machine.arrived, kept, worst
    earned = started * _paper_reward(meter, state) if meter.objective == Objective.PAPER else -cost
    return float(earned - charge)


@inlined
def _paper_reward(meter: RewardMeter, state: State) -> float:
    """Return the reward of the IRLS paper, for a machine of N processors.

    w1·(mean / longest wait of finished jobs) + w2·(mean running width / N) + w3·(busy / N)
    """
    view = state.visible
    machine, busy = view.machine, 0
    for position in range(size(view.running)):
        busy += at(view.running, position).procs
    waits = machine.finished_wait / max(1, machine.finished * machine.longest_wait)
    width = busy / max(1, size(view.running)) / machine.procs
    first, second, third = meter.weights[0], meter.weights[1], meter.weights[2]
    return float(first * waits + second * width + third * busy / machine.procs)


@inlined
def describe_for_critic(state: State, extras: Floats) -> None:
    """Fill the inputs that only the critic sees.

    They are the rate at which slowdown accrues, the waiting work, the running work, the ratio of
    the mean to the longest wait so far, and the number of running jobs.
    """
    truth, view = state
    machine = view.machine
    rate = waiting = running = 0.0
    for position in range(size(view.queue)):
        entry = at(view.queue, position)
        run = run_time(truth, entry.job)
        rate, waiting = rate + HOUR / max(run, BSLD_FLOOR), waiting + run * entry.procs
    for position in range(size(view.running)):
        entry = at(view.running, position)
        end = view.jobs[entry.job].start + run_time(truth, entry.job)
        running += (end - machine.now) * entry.procs
    extras[0] = math.log1p(rate) / 3
    extras[1] = math.log1p(waiting / machine.procs / HOUR) / 2
    extras[2] = math.log1p(running / machine.procs / HOUR) / 2
    extras[3] = machine.finished_wait / max(1, machine.finished * machine.longest_wait)
    extras[4] = math.log1p(size(view.running)) / 3
