"""What a real scheduler knows: no run time of an unfinished job, and no future arrival.

A job is its place in arrival order, counted from the first job of the replay.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from bide.batch.engine.lineup import Lineup, clear
from bide.compiled import inlined

NO_JOB = -1
NOT_STARTED = -1
NEVER = 2**62


class Discipline(IntEnum):
    STRICT = 0
    EASY = 1


class Phase(IntEnum):
    """How far the scheduler is with the present instant."""

    DONE = 0
    ORDERING = 1
    STARTING = 2
    BACKFILLING = 3


def _record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


RULES = _record(
    discipline="i8",
    order="i8",  # the address of the key function
    backfill_order="i8",  # the same, or 0 to backfill in queue order
    starve="i8",
    zero="i8",
    order_changes="?",
    commit="?",
    inspected="?",
)

MACHINE = _record(
    now="i8",
    procs="i8",
    free="i8",
    arrived="i8",  # `jobs` is filled up to here
    just_started="i8",  # and `just_started` up to here
)

# What the scheduler remembers from one instant to the next.
MEMO = _record(
    phase="i8",
    held="i8",  # the head that `commit` holds, or NO_JOB
    wake="i8",  # an instant that the scheduler asked for, or NEVER
    next_to_starve="i8",
    tried_free="i8",  # these three are a gap that no waiting job fits
    tried_seconds="i8",
    tried_spare="i8",
)

JOB = _record(
    submit="i8",
    request="i8",
    start="i8",
    user="i8",
    procs="i4",
    rejections="i2",
    backfilled="?",
)


class View(NamedTuple):
    rules: Any
    machine: Any
    memo: Any
    jobs: Any
    queue: Lineup
    running: Lineup
    just_started: Any
    """Jobs whose true ends the engine has yet to look up."""


@inlined
def empty_view(view: View) -> None:
    machine, memo = view.machine, view.memo
    machine.now = machine.arrived = machine.just_started = 0
    machine.free = machine.procs
    memo.phase, memo.held, memo.wake = Phase.DONE.value, NO_JOB, NEVER
    memo.next_to_starve = memo.tried_free = memo.tried_seconds = memo.tried_spare = 0
    clear(view.queue)
    clear(view.running)
