"""The part of the state that a real scheduler would know, for a pool of identical processors.

It holds no future arrival, and no run time of an unfinished job. A job is identified by its
position in arrival order, counted from the first job of the replay. The head is the waiting job
with the highest priority.
"""

from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from bide.batch.engine.rules.sorted_queue import SortedQueue
from bide.batch.policy.spec import NO_LIMIT, OPTIONS, Policy
from bide.runtime.compiled import INLINING_OPTIONS, inlined, item, left_out_of, record

NO_JOB = -1
NOT_STARTED = -1
NEVER = NO_LIMIT  # later than any real time; an option that sets no limit has the same value
OFFER = 50  # the most jobs that an agent is offered to pick from
RANKED = -2  # stands in for an order's address when the keys are the scores that a ranker has given
SEARCH_EFFORT = 20  # of a search in a profile, where a job's key takes an effort of 1
SCANS_PER_EFFORT = 8  # how many entries of the queue can be tested for that effort
ARRIVAL = -3  # stands in for that of fcfs, whose keys are all equal, since arrival breaks every tie


class Discipline(IntEnum):
    STRICT = 0
    EASY = 1
    FATTENED = 2
    PYTHON = 3
    CONSERVATIVE = 4
    PC = 5
    DC = 6


class Phase(IntEnum):
    """How far the scheduler has come within the present instant."""

    DONE = 0
    ORDERING = 1
    STARTING = 2
    BACKFILLING = 3


RULES = record(
    **{name: option.kind.dtype for name, option in OPTIONS.items()},
    discipline="i8",
    order="i8",  # the address of the key function
    zero="i8",  # the time that the log counts from
    order_changes="?",  # whether keys change as jobs wait
    inspected="?",  # whether an inspector is asked about each head
    picks="?",  # whether an agent picks the jobs to start
    ranks="?",  # whether an agent is asked about each job that arrives
    # The rest follow from the fields above. Each turns on work that plain EASY does not need.
    promises="?",  # whether every job is promised a start time
    limits_users="?",
    tracks_usage="?",  # whether decayed usage is kept, for fair share
    tracks_runs="?",  # whether each user's run times are kept, for predictions
    keeps_profile="?",  # whether `profile` is kept, for promises or downtime
    plans="?",  # whether backfilling needs `plan`, because the shadow time is not enough
    groups="?",  # whether alike jobs share an entry of the queue
    groups_by_size="?",  # whether they may do so although their users and submit times differ
)
"""The policy as compiled code reads it. Each option of a spec is a field of the same name."""

LOOP_FIELDS = {
    "now": "i8",
    "arrived": "i8",  # how many jobs have arrived
    "reports": "i8",  # how many entries of `view.reports` the loop has yet to read
    "watched": "i8",  # the loop stops after each instant at which this job waits, unless NO_JOB
}
"""The fields of `view.machine` that the event loop maintains, whatever the machine model."""

MACHINE = record(
    **LOOP_FIELDS,
    procs="i8",
    free="i8",
    next_edge="i8",  # the first entry of `downtime` that is still to come
    users="i8",  # how many users have submitted a job
    started="i8",  # how many jobs have started
    finished="i8",  # how many jobs have ended
    finished_wait="f8",  # the sum of their waits
    longest_wait="i8",  # the longest of their waits
)

MEMO = record(
    phase="i8",
    head="i8",  # the head's position in the queue, after any jobs that user limits block
    reach="i8",  # how many positions of the queue `depth` lets this instant look at
    held="i8",  # the head that `commit` keeps at the front, or NO_JOB
    newcomer="i8",  # the job that a ranker is being asked about, or NO_JOB after an end
    ask_after="i8",  # the ranker is also asked once more than this many jobs have ended; or NEVER
    offered="i8",  # how many entries of `view.offered` are filled
    wake="i8",  # the next instant that the scheduler has asked for, or NEVER
    rest_until="i8",  # after a rejection, no job starts before this time; otherwise 0
    next_to_starve="i8",  # every earlier job has reached the `starve` bound or has started
    tried_free="i8",  # these three fields are the last `Gap` that no waiting job fitted
    tried_seconds="i8",
    tried_spare="i8",
    most_freed="i8",  # the most processors free in the room of this instant's early ends, or −NEVER
    effort="i8",  # the work that the loop has yet to count
    keeps_holes="?",  # whether `holes` is in use
)
"""What the scheduler remembers from one step to the next."""

JOB = record(
    submit="i8",
    request="i8",
    predicted="i8",
    start="i8",
    promised="i8",
    user="i4",  # an index into `users`
    procs="i4",
    rejections="i2",
    backfilled="?",
    outlived="?",  # whether it has run past its prediction
    passed="?",  # whether fattened backfilling has delayed it as the head
)

USER = record(
    id="i8",
    running_jobs="i8",
    running_procs="i8",
    finished="i8",
    last_run="i8",
    run_before="i8",
    ratio_sum="f8",  # the sum of request / run over the user's finished jobs
    usage="f8",  # decayed processor-seconds, as of `usage_at`
    usage_at="i8",
    fairness="f8",  # the fair-share factor, cached for the next two values
    fairness_at="i8",
    fairness_users="i8",
    seen="?",
)

RANK = record(
    score="f8",
    need="i8",  # the job's own processors, plus those that the ranker wants kept free
)

ENDED = record(job="i8", run="i8")

EDGE = record(time="i8", down="i8")  # from `time` on, `down` processors are out of service


class Holes(NamedTuple):
    """A cache of where the profile has no room, as `holes.py` keeps it."""

    procs: Any
    length: Any
    until: Any  # for the job size in each slot, no hole that is large enough ends by this time
    found: Any  # the last start that was found for that size
    freed_from: Any  # for widths from 1, 2, 4 and so on, when the newly freed room begins
    freed_until: Any  # and when it ends


class View(NamedTuple):
    rules: Any
    machine: Any
    memo: Any
    jobs: Any
    users: Any  # one record per user, and a last one for the usage of all users together
    queue: SortedQueue  # the waiting jobs, highest priority first
    running: SortedQueue  # the running jobs, by expected end
    reports: Any  # the starts that the event loop has not read yet; see `report_start`
    downtime: Any
    profile: SortedQueue
    """Free processors over time if running jobs reach their limits, less downtime and bookings."""
    plan: SortedQueue
    """Like `profile`, but by predictions and with reservations. Each instant draws it anew."""
    holes: Holes
    bookings: Any  # the time for which each waiting job is booked; empty unless it has a promise
    offered: Any  # the positions in the queue that an agent may pick now, oldest first
    ranks: Any  # a ranker's answer for each job; this and `ended` are empty unless an agent ranks
    ended: Any  # the finished jobs, in the order of their ends
    size_factors: Any  # Slurm's size factor of each arrived job; empty unless the policy uses it


class PlainView(View):
    """The view of a replay under strict or easy that has no agent, no downtime and no option.

    Its order is not multifactor. It compiles quickly, since all that is `@optional` is left out.
    """


class PickingView(View):
    """The view of a replay in which an agent picks the jobs to start."""


class PromisingView(View):
    """The view of a replay under conservative, pc or dc, which does not keep `running`."""


optional = partial(left_out_of, PlainView)

_NO_OPTIONS = np.zeros(1, RULES)
for _name, _option in OPTIONS.items():
    _NO_OPTIONS[_name] = _option.kind.encode(getattr(Policy("easy"), _name))


def options(view: View) -> Any:
    """Return `view.rules`, to read an option from. For a plain view, they are all constants."""
    return view.rules


@overload(options, jit_options=INLINING_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _compiled_options(view: Any) -> Any:
    return (lambda view: _NO_OPTIONS[0]) if view.instance_class is PlainView else options


@inlined
def report_start(view: Any, job: int) -> None:
    """Tell the event loop that the job has started, so that it will end it after its run time."""
    view.reports[np.uint64(view.machine.reports)] = job
    view.machine.reports += 1


@inlined
def report_preemption(view: Any, job: int) -> None:
    """Tell the event loop that a running job has been stopped, so that it will not end it."""
    report_start(view, ~job)


@inlined
def promises(view: View) -> bool:
    return bool(options(view).promises)


@inlined
def need(view: View, job: int) -> int:
    """Return how many processors must be free for the job to start."""
    return int(view.ranks[job].need if options(view).ranks else item(view.jobs, job).procs)


@inlined
def planned_length(view: View, job: int) -> int:
    """Return the run time that the scheduler plans with: the prediction, or else the limit."""
    details = item(view.jobs, job)
    return int(details.request if details.outlived or promises(view) else details.predicted)
