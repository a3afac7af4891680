"""Allocates and frees the pool's processors, and takes them out of service during downtime."""

from bide.batch.engine.rules import profile
from bide.batch.engine.rules.groups import take_first
from bide.batch.engine.rules.profile import fits
from bide.batch.engine.rules.sorted_queue import SortedQueue, at, insert, remove, remove_job, size
from bide.batch.engine.rules.users import note_running
from bide.batch.engine.rules.view import (
    NEVER,
    PromisingView,
    View,
    need,
    optional,
    options,
    planned_length,
    promises,
    report_start,
)
from bide.runtime.compiled import inlined, item, left_out_of, outlined


@inlined
def fits_now(view: View, job: int) -> bool:
    """Return whether the job's processors are free, with no downtime before its time limit."""
    details, procs = item(view.jobs, job), need(view, job)
    if not fits(procs, view.machine.free):
        return False
    return len(view.downtime) == 0 or _fits_before_downtime(view, procs, details.request)


@optional(True)
def _fits_before_downtime(view: View, procs: int, length: int) -> bool:
    return profile.fits_from_now(view.profile, procs, length)


@optional(-NEVER)
def _add_to_profile(view: View, stop: int, procs: int) -> int:
    return profile.add_from_now(view.profile, stop, procs)


@inlined
def give_back(view: View, job: int) -> int:
    """Free the processors of a job that has ended.

    If that adds room to the profile, return the most processors now free before the job's time
    limit. Otherwise return -NEVER.
    """
    details, now = item(view.jobs, job), view.machine.now
    view.machine.free += details.procs
    _forget_expected_end(view, job)
    note_running(view, job, -1)
    if options(view).keeps_profile and now < details.start + details.request:
        return _add_to_profile(view, details.start + details.request, details.procs)
    return -NEVER


@inlined
def start_waiting(view: View, position: int) -> None:
    """Start the first job at this position of the queue."""
    job, now = at(view.queue, position).job, view.machine.now
    take_first(view, position)
    view.machine.started += 1
    details = item(view.jobs, job)
    details.start = now
    view.machine.free -= details.procs
    _note_expected_end(view, job)
    note_running(view, job, 1)
    report_start(view, job)
    if options(view).keeps_profile and not promises(
        view
    ):  # A booked job is in the profile already.
        _add_to_profile(view, now + details.request, -details.procs)


@left_out_of(PromisingView)
def _note_expected_end(view: View, job: int) -> None:
    details, length = item(view.jobs, job), planned_length(view, job)
    insert(view.running, float(details.start + length), job, details.procs, length)


@left_out_of(PromisingView)
def _forget_expected_end(view: View, job: int) -> None:
    remove_job(view.running, float(item(view.jobs, job).start + planned_length(view, job)), job)


@optional(NEVER)
def next_expiry(view: View) -> int:
    """Return the earliest expected end of a running job, or NEVER."""
    return int(at(view.running, 0).key) if size(view.running) > 0 else NEVER


@optional()
def outlive_predictions(view: View) -> None:
    """Expect each job that has outrun its prediction to run until its time limit instead."""
    while next_expiry(view) <= view.machine.now:
        job = at(view.running, 0).job
        details = item(view.jobs, job)
        details.outlived = True
        remove(view.running, 0)
        end = float(details.start + details.request)
        insert(view.running, end, job, details.procs, details.request)


@optional(NEVER)
def next_edge(view: View) -> int:
    """Return when downtime next begins or ends, or NEVER."""
    edge = view.machine.next_edge
    return int(view.downtime[edge].time) if edge < len(view.downtime) else NEVER


@inlined
def change_at_edge(view: View, edge: int) -> int:
    """Return how many processors come back into service at an edge, or minus how many leave."""
    return int((view.downtime[edge - 1].down if edge else 0) - view.downtime[edge].down)


@optional()
def follow_clock(view: View) -> None:
    """Drop the past from the profile, and apply any downtime that has begun or ended by now."""
    machine, now = view.machine, view.machine.now
    if options(view).keeps_profile:
        profile.forget_before(view.profile, now)
        while next_edge(view) <= now:
            machine.free += change_at_edge(view, machine.next_edge)
            machine.next_edge += 1


@outlined
def draw_profile(view: View, steps: SortedQueue) -> None:
    """Fill `steps` with the free processors from now on, by expected ends and downtime."""
    profile.begin(steps, view.machine.now, view.machine.free)
    position, edge = 0, view.machine.next_edge
    while position < size(view.running) or edge < len(view.downtime):
        end = int(at(view.running, position).key) if position < size(view.running) else NEVER
        if edge < len(view.downtime) and view.downtime[edge].time < end:
            profile.extend(steps, view.downtime[edge].time, change_at_edge(view, edge))
            edge += 1
        else:
            profile.extend(steps, end, at(view.running, position).procs)
            position += 1


@inlined
def earliest_fit(view: View, procs: int) -> tuple[int, int]:
    """Return when `procs` processors are expected to be free, and how many are free then."""
    time, free = float(view.machine.now), view.machine.free
    for position in range(size(view.running)):
        entry = at(view.running, position)
        if entry.key > time and fits(procs, free):
            break
        time = entry.key
        free += entry.procs
    return int(time), free
