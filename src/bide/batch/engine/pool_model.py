"""The pool of identical processors as a machine model for the event loop.

The pool has four view types with the same fields, one for each way to schedule. A replay compiles
only the hooks of its own type, so an EASY user never waits for the promise disciplines to compile.
"""

from bide.batch.engine.hooks import NO_QUESTION, MachineModel, register
from bide.batch.engine.loop import Action, Stop
from bide.batch.engine.rules import picking, pool, promises, queue_pass, users
from bide.batch.engine.rules.sorted_queue import clear, find, size
from bide.batch.engine.rules.view import (
    NEVER,
    NO_JOB,
    NOT_STARTED,
    Discipline,
    Phase,
    PickingView,
    PlainView,
    PromisingView,
    View,
    optional,
    options,
)
from bide.batch.engine.truth import Log
from bide.batch.policy.spec import Predictor
from bide.runtime.compiled import inlined, item
from bide.runtime.references import pass_by_reference


@inlined
def _reset(view: View) -> None:
    machine, memo = view.machine, view.memo
    machine.next_edge = machine.users = machine.longest_wait = 0
    machine.started = machine.finished = 0
    machine.free, machine.finished_wait = machine.procs, 0.0
    memo.phase, memo.held, memo.wake, memo.most_freed = Phase.DONE.value, NO_JOB, NEVER, -NEVER
    memo.ask_after, memo.keeps_holes = NEVER, False
    memo.rest_until = memo.next_to_starve = memo.effort = 0
    memo.tried_free = memo.tried_seconds = memo.tried_spare = 0
    clear(view.queue)
    clear(view.running)
    users.forget_users(view)
    _reset_profile(view)


@optional()
def _reset_profile(view: View) -> None:
    if options(view).keeps_profile:
        pool.draw_profile(view, view.profile)


@inlined
def _begin_instant(view: View, has_event: bool) -> None:
    view.memo.phase = Phase.ORDERING.value
    if has_event:  # Any end or arrival cuts short the pause after an inspector's rejection.
        view.memo.rest_until = 0
    pool.follow_clock(view)


@inlined
def _release(view: View, job: int, run: int) -> None:
    pool.give_back(view, job)
    users.note_finished(view, job, run)


@inlined
def _after_ends(view: View) -> None:
    if options(view).predict != Predictor.REQUEST:
        pool.outlive_predictions(view)


@inlined
def _reveal(view: View, job: int, log: Log, row: int) -> bool:
    details = item(view.jobs, job)
    details.submit, details.user = item(log.submit, row), item(log.user, row)
    details.request = details.predicted = item(log.request, row)
    details.procs = item(log.procs, row)
    details.start = details.promised = NOT_STARTED
    details.rejections = 0
    details.backfilled = details.outlived = details.passed = False
    users.note_submission(view, job, item(log.user_ids, details.user))
    if (
        options(view).predict == Predictor.EXACT
    ):  # This is the only way a true run time is seen early.
        details.predicted = log.run[row]
    elif options(view).predict in (Predictor.LAST2, Predictor.RATIO):
        details.predicted = users.predict(view, job)
    if len(view.size_factors):
        view.size_factors[job] = log.size_factors[row]
    if options(view).ranks:
        view.ranks[job].score, view.ranks[job].need = 0.0, details.procs
        view.memo.newcomer = job
    return bool(options(view).ranks)


@inlined
def _schedule_queue(view: View) -> int:
    if view.machine.finished > view.memo.ask_after and size(view.queue) > 0:
        view.memo.ask_after, view.memo.newcomer = view.machine.finished, NO_JOB
        return Stop.RANK.value
    if queue_pass.schedule(view):
        return Stop.INSPECT.value if options(view).inspected else Stop.CHOOSE.value
    return NO_QUESTION


@inlined
def _answer_queue(view: View, action: int) -> None:
    if view.rules.discipline != Discipline.PYTHON:
        if action == Action.REJECT:
            queue_pass.reject(view)
        else:
            queue_pass.accept(view)
    elif action == NO_JOB:
        view.memo.phase = Phase.DONE.value
    else:
        pool.start_waiting(view, find(view.queue, action))


@inlined
def _finished(view: View) -> bool:
    """The pool neither holds nor preempts jobs, so an empty queue means that all have started."""
    return size(view.queue) == 0


@inlined
def _next_wake_up(view: View) -> int:
    wake_up = min(view.memo.wake, queue_pass.next_wake(view), pool.next_edge(view))
    if options(view).predict != Predictor.REQUEST:
        wake_up = min(wake_up, pool.next_expiry(view))
    return int(wake_up)


@inlined
def _effort(view: View) -> int:
    """Return the work that the rules have counted, and the queue's length if all of it is read."""
    effort, view.memo.effort = view.memo.effort, 0
    if options(view).promises or not view.rules.groups:
        effort += size(view.queue)
    return int(effort)


@inlined
def _schedule_picks(view: View) -> int:
    return Stop.PICK.value if picking.schedule(view) else NO_QUESTION


@inlined
def _next_booking(view: View) -> int:
    return min(int(view.memo.wake), pool.next_edge(view))


@inlined
def _release_promised(view: View, job: int, run: int) -> None:
    promises.give_back(view, job)
    users.note_finished(view, job, run)


@inlined
def _schedule_promises(view: View) -> int:
    if view.memo.phase != Phase.DONE:
        promises.after_arrivals(view)
    return NO_QUESTION


QUEUE_MODEL = MachineModel(
    reset=_reset,
    begin_instant=_begin_instant,
    release=_release,
    after_ends=_after_ends,
    reveal=_reveal,
    admit=queue_pass.admit,
    schedule=_schedule_queue,
    answer=_answer_queue,
    finished=_finished,
    next_wake_up=_next_wake_up,
    effort=_effort,
)
"""The hooks of strict, easy, fattened and Python disciplines. The others replace some of them."""

register(PlainView, QUEUE_MODEL)
register(View, QUEUE_MODEL)
register(PickingView, QUEUE_MODEL._replace(schedule=_schedule_picks, answer=picking.pick))
register(
    PromisingView,
    QUEUE_MODEL._replace(
        release=_release_promised,
        after_ends=promises.after_ends,
        admit=promises.admit,
        schedule=_schedule_promises,
        next_wake_up=_next_booking,
    ),
)
for view_type in (PlainView, View, PickingView, PromisingView):
    pass_by_reference(view_type)
