"""The pool of processors. Only this module says what fits, takes them or gives them back."""

from bide.batch.engine.lineup import at, insert, remove, search, size
from bide.batch.engine.view import View
from bide.compiled import inlined


@inlined
def fits(procs: int, free: int) -> bool:
    return procs <= free


@inlined
def fits_now(view: View, job: int) -> bool:
    return fits(view.jobs[job].procs, view.machine.free)


@inlined
def take(view: View, job: int, start: int) -> None:
    machine, details = view.machine, view.jobs[job]
    details.start = start
    machine.free -= details.procs
    insert(view.running, float(start + details.request), job, details.procs, details.request)
    view.just_started[machine.just_started] = job
    machine.just_started += 1


@inlined
def give_back(view: View, job: int) -> None:
    details, running = view.jobs[job], view.running
    view.machine.free += details.procs
    remove(running, search(running, float(details.start + details.request), job, size(running)))


@inlined
def start_waiting(view: View, position: int) -> None:
    """Start the job at this position of the queue."""
    job = at(view.queue, position).job
    remove(view.queue, position)
    take(view, job, view.machine.now)


@inlined
def earliest_fit(view: View, procs: int) -> tuple[int, int]:
    """When `procs` fit if running jobs last as requested, and how many are free then."""
    time, free = float(view.machine.now), view.machine.free
    for position in range(size(view.running)):
        entry = at(view.running, position)
        if entry.key > time and fits(procs, free):
            break
        time = entry.key
        free += entry.procs
    return int(time), free
