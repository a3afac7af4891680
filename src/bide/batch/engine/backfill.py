"""EASY backfilling: start later jobs in the gap before the blocked head's shadow time."""

from typing import NamedTuple

from bide.batch.engine.lineup import at, size
from bide.batch.engine.machine import earliest_fit, fits, start_waiting
from bide.batch.engine.view import NO_JOB, View
from bide.batch.engine.waiting import key_of
from bide.compiled import inlined

_NOWHERE = -1


class Gap(NamedTuple):
    """`free` processors for `seconds`, of which `spare` stay free after that."""

    free: int
    seconds: int
    spare: int


@inlined
def gap_before(view: View, head: int) -> Gap:
    machine, procs = view.machine, view.jobs[head].procs
    shadow, free_then = earliest_fit(view, procs)
    return Gap(machine.free, shadow - machine.now, min(free_then - procs, machine.free))


@inlined
def fits_gap(procs: int, length: int, gap: Gap) -> bool:
    return fits(procs, gap.free if length <= gap.seconds else gap.spare)


@inlined
def backfill(view: View, head: int) -> None:
    if view.machine.free == 0 or size(view.queue) == 1:
        return
    gap, tried = gap_before(view, head), _tried_gap(view)
    if gap.free <= tried.free and gap.seconds <= tried.seconds and gap.spare <= tried.spare:
        return
    position = 0
    while gap.free > 0:
        if view.rules.backfill_order:
            position = _best_fitting(view, gap)
        else:
            position = _next_fitting(view, gap, position)
        if position == _NOWHERE:
            memo = view.memo
            memo.tried_free, memo.tried_seconds, memo.tried_spare = gap
            return
        entry = at(view.queue, position)
        free = gap.free - entry.procs
        spare = gap.spare - (entry.procs if entry.length > gap.seconds else 0)
        gap = Gap(free, gap.seconds, min(spare, free))
        view.jobs[entry.job].backfilled = True
        start_waiting(view, position)


@inlined
def note_arrival(view: View, job: int) -> None:
    """Forget the gap that no waiting job fitted, if this one does."""
    if fits_gap(view.jobs[job].procs, view.jobs[job].request, _tried_gap(view)):
        view.memo.tried_free = view.memo.tried_spare = 0


@inlined
def _tried_gap(view: View) -> Gap:
    return Gap(view.memo.tried_free, view.memo.tried_seconds, view.memo.tried_spare)


@inlined
def _next_fitting(view: View, gap: Gap, begin: int) -> int:
    for position in range(begin, size(view.queue)):
        entry = at(view.queue, position)
        if fits_gap(entry.procs, entry.length, gap):
            return position
    return _NOWHERE


@inlined
def _best_fitting(view: View, gap: Gap) -> int:
    """The gap only shrinks, so taking the best each time equals one pass in that order."""
    best, best_key, best_job = _NOWHERE, 0.0, NO_JOB
    for position in range(size(view.queue)):
        entry = at(view.queue, position)
        if fits_gap(entry.procs, entry.length, gap):
            key = key_of(view, view.rules.backfill_order, entry.job)
            if best == _NOWHERE or key < best_key or (key == best_key and entry.job < best_job):
                best, best_key, best_job = position, key, int(entry.job)
    return best
