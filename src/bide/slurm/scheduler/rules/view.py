"""The part of the state that Slurm's controller would know.

A job is identified by its row in order of submission. Its *kinds* say what it asks for: one for
each partition that it names. Jobs that ask for the same share their kinds, so that whatever a pass
has learnt about one job holds for the others.
"""

from dataclasses import fields
from enum import IntEnum
from typing import Any, NamedTuple

from bide.batch.engine.rules.sorted_queue import SortedQueue
from bide.batch.engine.rules.view import LOOP_FIELDS
from bide.runtime.compiled import record
from bide.slurm.scheduler.rules.bitsets import Bits
from bide.slurm.scheduler.rules.site_factors import Steerer
from bide.slurm.site.model import SchedulerSettings

NONE = -1  # in place of the index of a node set, an array, a slot and so on

# The first columns of a node's resources. One column per type of GPU follows, and then one for
# each partition that has MaxCPUsPerNode.
CPUS, MEMORY, FIRST_GPU = 0, 1, 2


class Tres(IntEnum):
    """The first columns of a vector of trackable resources. One per type of GPU follows."""

    CPU = 0
    MEMORY = 1
    NODE = 2
    BILLING = 3
    GPU = 4
    FIRST_GPU_TYPE = 5


class Status(IntEnum):
    HELD = 0  # by a dependency, a begin time or an earlier task of its array
    QUEUED = 1
    RUNNING = 2
    SUSPENDED = 3
    ENDED = 4
    CONFIGURING = 5  # It has its nodes, and waits for them to boot.


class StartedBy(IntEnum):
    MAIN = 0
    BACKFILL = 1
    RECORD = 2


class Outcome(IntEnum):
    """How an attempt ended."""

    COMPLETED = 0
    PREEMPTED = 1
    REQUEUED = 2
    SUSPENDED = 3
    NODE_FAIL = 4


class Preemption(IntEnum):
    """What happens to a job that is preempted."""

    OFF = 0
    CANCEL = 1
    REQUEUE = 2
    SUSPEND = 3


class Reason(IntEnum):
    """Why a job is pending. The codes from LIMIT on stand for limits; see `limits.py`."""

    NONE = 0
    ARRAY_LIMIT = 1
    PRIORITY = 2
    RESOURCES = 3
    NODES_UNAVAILABLE = 4
    LIMIT = 5


SETTINGS = record(
    **{each.name: "i8" for each in fields(SchedulerSettings)},
    begin="i8",  # nothing is scheduled before this time
    calc_period="i8",
    max_age="f8",
    age="f8",
    fair_share="f8",
    decay="f8",  # what is left of usage after one `calc_period`
    dampening="f8",
    order="i8",  # the address of the order that steers priorities, or 0
    starve="i8",
    zero="i8",  # the time that the order counts submissions from
    steers="?",  # whether bounded steering adds a SiteFactor to each priority
    keys_change="?",  # whether a refresh can change the order of the queue
    keeps_backlogs="?",
    accrue_always="?",
    fair_tree="?",
    max_tres="?",
    linear="?",
    preempts="?",
    youngest_first="?",
    needs_priority="?",
    rounds_plan_up="?",  # whether the end of a planned job is rounded up, as from Slurm 24.11
    starts_on_own_nodes="?",  # whether will-run ignores ends on other nodes, as from Slurm 25.05
    saves_power="?",
    counts_busy_spares="?",  # whether busy nodes count in SuspendExcNodes, as after Slurm 22.05
    explains="?",  # whether pending reasons are kept
)

MACHINE = record(
    **LOOP_FIELDS,
    ended="i8",
    main_due="i8",  # when the next pass to `default_queue_depth` runs
    main_granted="i8",  # when the timer last granted a request for such a pass
    scheduled_at="i8",  # the last instant whose passes have run
    last_refresh="i8",  # of priorities
    sorted_at="i8",  # the refresh whose priorities the queue is sorted by
    next_edge="i8",
    passes="i8",  # numbers the passes, so that marks need no clearing
    last_spent="i8",  # the last position of the queue that is left without a job, or NONE
    passed="i8",  # the kinds in `Scratch.passed`
    links="i8",
    node_changes="i8",  # counts the starts and ends, to date `Readiness.changed_at`
    attempts="i8",  # the attempts in `History.attempts`
    shares="i8",  # the rows in use of `History.amounts`
    sleeps="i8",  # those in `History.sleeps`
    sleep_due="i8",  # no node begins to power down before this
    off_due="i8",  # when the next node has finished powering down
    full_pass_wanted="?",  # whether anything has changed since the last pass over the whole queue
    backfill_wanted="?",
    accrual_wanted="?",
    has_asked="?",  # whether a request for a main pass waits for the timer
)

NODE = record(
    cpus="i8",
    memory="i8",
    weight="i8",
    unit="i8",  # a job's CPUs are rounded up to a multiple of this: one, a core's or a socket's
    grain="i8",  # the same, but at least a core's, since jobs never share a core
    outages="i8",  # how many hold it now
    busy_cpus="i8",  # those of jobs that run, as opposed to jobs that are suspended
    first_slot="i8",  # its slots are linked in order of their jobs' expected ends
    freed_at="i8",  # scratch for will-run
)

NODE_POWER = record(
    suspend_time="i8",
    suspend_timeout="i8",
    resume_timeout="i8",
    idle_from="i8",  # when its last job ended, or when it booted if that is later
    asleep_from="i8",  # when it began to power down, or NEVER if it is up or booting
    up_at="i8",  # when its last boot ends
)

KIND = record(
    cpus="i8",
    nodes="i8",
    max_nodes="i8",
    fewest_nodes="i8",  # more than `nodes` if so few could not have its CPUs
    cpus_per_task="i8",
    cpus_per_node="i8",  # or 0 if the tasks may spread freely
    least_cpus="i8",  # the fewest CPUs that make a node useful
    mem_per_node="i8",
    mem_per_cpu="i8",
    gpus="i8",  # per node
    first_gpu="i4",  # the job takes GPUs from the columns from here up to `stop_gpu`
    stop_gpu="i4",
    cpu_cap="i4",  # the column of the partition's MaxCPUsPerNode, or NONE
    node_need="i4",  # numbers what it needs of each node
    node_set="i4",
    required="i4",  # the set of the nodes that it must have, or NONE
    preferred="i4",  # the set of the nodes that it takes before all others, or NONE
    reservation="i4",  # the number of the name of its reservation, or NONE
    limit="i8",
    planned_limit="i8",  # the length that backfill plans with
    partition="i4",
    association="i4",
    user="i8",  # the number that an order sees
    job_caps="i4",  # its row of `Limits.job_caps`, or NONE
    first_charge="i4",
    stop_charge="i4",
    depth_groups="4i4",  # its user, partition, both, and association, as rows of `depths`
    rank="i4",  # lower ranks go first, whatever their priority
    preempt_group="i4",  # its row and column in `preempts`
    preempt_order="i8",  # victims are taken from the lowest up
    grace_time="i8",
    exempt_time="i8",
    fixed_priority="f8",  # all but the terms for age and fair share
    first_priority="f8",  # the same before a refresh, when an exclusive job's size is its request
    least_to_reserve="i8",  # the priority below which it neither reserves nodes nor blocks others
    billing="f8",  # of the least that it takes
    usage_factor="f8",
    checked_in="i8",  # the last pass in which a limit stopped it, and `limit_reason` says which
    allowed_at="i8",  # the sum of `passes` and `node_changes` when no limit last stopped it
    blocked_in="i8",  # the last backfill pass in which it was found unable to start
    unplanned_in="i8",  # the last version of the plan in which it found no place
    limit_reason="i4",
    preempt_mode="i1",
    exclusive="?",
    linear="?",
    least_loaded="?",
    prefers_most_nodes="?",
    preempts="?",
    preempts_within="?",
    may_requeue="?",
    may_reserve="?",
    flexible="?",  # whether it may run outside its reservation
    accrual_limited="?",
)

JOB = record(
    submit="i8",
    not_before="i8",
    eligible="i8",
    accrues_from="i8",
    start="i8",  # after a suspension, it is moved by the time suspended
    since="i8",  # when the present attempt began, or when the job was suspended
    boot="i8",  # how long the present attempt waits for its nodes to boot
    killed_at="i8",  # when its grace time ends, or NEVER
    preempted_at="i8",  # when it last preempted others
    planned_in="i8",  # the last backfill pass in which it reserved nodes
    planned_start="i8",
    slot="i8",  # the first of its allocation
    priority="i8",  # as it was at the start
    billing="f8",
    reason_since="i8",
    counted_from="i8",
    waited="4i4",  # seconds under each `Reason` from PRIORITY on
    first_kind="i4",
    kinds="i4",
    kind="i4",  # the one that it runs as
    array="i4",
    tasks="i4",  # the alike tasks in the rows from this one on, which share one queue entry
    next_alike="i4",  # the next job in its backlog
    waits_for="i4",  # the dependencies that are not yet met
    recorded_nodes="i4",
    reason="i4",  # or NONE while it has the reason of its backlog
    last_limit="i4",
    status="i1",
    started_by="i1",
    recorded="?",  # whether it starts as recorded, before the replay begins
    has_started="?",
    holds_accrual="?",
    may_join_backlog="?",
)

ENTRY = record(
    key="f8",
    submit="i8",
    lift="i8",
    rank="i4",
    row="i4",  # of its job or its last task, which breaks ties even after all have started
    job="i4",
    kind="i4",
    reason="i4",
    only_partition="i4",  # its partition if no limit, throttle or reservation concerns it, or NONE
)
BACKLOG = record(
    leader="i4",  # the `row` of the entry that it waits behind, or NONE if it is empty
    first="i4",
    last="i4",
    unexplained="i4",  # the first job that has joined since reasons were last noted, or NONE
    # The entry that the next job would follow, or NONE in `row`.
    key="f8",
    submit="i8",
    row="i4",
    passed_for="i4",  # the reason for which the present main pass has passed over it
    # These run on for ever. A job in the backlog has the difference from them in its `waited`.
    waited="4i8",
    reason_since="i8",
    reason="i4",
    last_limit="i4",
)
PARTITION = record(node_set="i8", blocked_in="i8", depth="i8", reserved="i8")
# A QOS, under preempt/qos. `depth` is the longest chain of others that preempt down to it.
GROUP = record(depth="i8", first="i8", ahead_of="i8")
ARRAY = record(throttle="i8", running="i8", opened="i8")  # `opened`: when it last left its cap
GATE = record(open_jobs="i4", first_link="i4")  # jobs that others wait for to start, or to end
LINK = record(job="i8", next="i8")
DEPTH = record(counted_in="i8", jobs="i8")
RESERVATION = record(
    begin="i8", end="i8", name="i8", node_set="i8", blocked_in="i8", overrides="?"
)  # fmt: skip
EDGE = record(time="i8", node="i8", change="i8", kills="?")  # of an outage or a reservation
CANDIDATE = record(node="i8", cpus="i8", weight="i8")
RUN = record(first="i8", stop="i8", cpus="i8", weight="i8")
NEED = record(chosen="i8", nodes="i8", cpus="i8", optional="i8")  # `optional`: nodes past the least
SLOT = record(
    end="i8",
    job="i4",
    node="i4",
    cpus="i4",  # those that the job is given, which may be fewer than it keeps from others
    next="i4",  # the job's next slot
    later="i4",  # the node's next slot
)
READINESS = record(need="i8", checked_at="i8")
POOL = record(used="i8", free="i8")
VICTIM = record(job="i8", order="i8")
CHARGE = record(
    counter="i8", max_jobs="i8", max_accruing="i8", reason="i8", caps_tres="?", caps_minutes="?"
)  # fmt: skip
COUNTER = record(jobs="i8", accruing="i8", nodes="i8", updated="i8", node_row="i8")
ASSOCIATION = record(
    parent="i8",
    first_child="i8",  # its children are `Shares.children` from here up to `stop_child`
    stop_child="i8",
    next_child="i8",  # scratch for the walk of the tree
    shares="f8",  # or NONE for Fairshare=parent
    joined="i8",  # when the controller first knew of it
    usage="f8",  # as of the refresh numbered `period`
    period="i8",
    recent="f8",  # the usage since that refresh, up to `updated`
    updated="i8",
    rate="f8",
    running="i8",
    level="f8",  # Fair Tree's score, or the effective usage in the classic algorithm
    portion="f8",  # its share of the whole machine
    factor="f8",
    is_user="?",
)
TREE = record(computed_at="i8", next_reset="i8")
SLEEP = record(node="i8", begin="i8", end="i8")  # from powering down until the boot begins
PLAN = record(
    slices="i8",
    made="i8",
    end="i8",
    version="i8",
    hoped_until="i8",  # when a job on `Plan.hoped_for` would end, or NONE once it is in doubt
)
ATTEMPT = record(
    row="i8",
    eligible="i8",
    start="i8",
    end="i8",
    boot="i8",
    priority="i8",
    billing="f8",
    partition="i4",
    nodes="i4",
    reason="i4",
    started_by="i1",
    outcome="i1",
)


class Nodes(NamedTuple):
    """The nodes, and the scratch space for choosing among them."""

    specs: Any
    total: Any  # one row per node, and one column per resource
    sets: Any  # the node sets of partitions, kinds and reservations
    candidates: Any
    runs: Any
    chosen: Any  # the result of `select`: nodes, each with its CPUs
    need: Any


class Allocations(NamedTuple):
    """What is in use. A job's allocation is a linked list of slots, one for each of its nodes."""

    free: Any  # like `Nodes.total`; CPUs are negative where a job overlays a suspended one
    up: Bits
    open: Bits  # the nodes with a free CPU
    idle: Bits
    slots: Any
    amounts: Any  # one row of resources per slot
    pool: Any


class Limits(NamedTuple):
    """A *counter* sums a group's jobs. A *charge* ties kinds to a counter, and has their caps."""

    charges: Any
    max_tres: Any  # one row per charge
    max_seconds: Any  # the caps on resources times the time left, likewise
    counters: Any
    tres: Any  # one row per counter
    running_tres: Any  # the same without suspended jobs, whose time left stands still
    seconds: Any
    jobs_on_node: Any  # one row per counter that is capped in nodes, since a shared one counts once
    job_caps: Any  # caps on one job: in all, on each node, and times its limit
    asked: Any  # the least that each kind takes
    granted: Any  # scratch for one job's resources
    billing_weights: Any  # one row per partition


class Shares(NamedTuple):
    associations: Any  # the root first, and each parent before its children
    children: Any
    resets: Any  # the times at which all usage returns to zero
    tree: Any


class Plan(NamedTuple):
    """Backfill's slices of time, each with the nodes that no waiting job has reserved."""

    begins: Any
    unreserved: Any
    hoped_for: Bits  # nodes on which a job further back in the queue might start now
    state: Any


class Readiness(NamedTuple):
    """When each node will first be of use to a job, in a row for each of some `node_need`."""

    rows: Any
    known: Any  # the set of the nodes whose answers held at the row's `checked_at`
    times: Any  # Like `changed_at`, a row has 64 values for each word of a set.
    jobs: Any  # the job whose end that is
    changed_at: Any  # when a job last started or ended on each node


class Power(NamedTuple):
    nodes: Any
    may_sleep: Bits  # the nodes that are up or booting, and that have a SuspendTime
    powering_down: Bits
    spare_sets: Any  # one set of nodes for each count in SuspendExcNodes
    spare_counts: Any


class History(NamedTuple):
    """The attempts and sleeps that have ended. Python empties it whenever the loop pauses."""

    attempts: Any
    nodes: Any
    amounts: Any
    sleeps: Any


class Scratch(NamedTuple):
    available: Bits  # the nodes that the main pass has not withheld
    usable: Bits  # the nodes that one job may use
    trial: Bits
    future: Any  # like `Allocations.free`, after some jobs have ended
    times: Any
    entries: Any
    passed: Any  # the kinds whose backlogs the main pass has passed over
    victims: Any


class SiteView(NamedTuple):
    settings: Any
    machine: Any
    jobs: Any
    reports: Any
    kinds: Any
    partitions: Any
    arrays: Any
    gates: Any
    links: Any
    depths: Any
    reservations: Any  # sorted by their beginnings
    coming: SortedQueue  # the reservations that have not ended, by beginning
    edges: Any
    preempts: Any  # whether a job in the row's group may preempt one in the column's
    groups: Any  # empty unless the queue puts preemptors ahead of those that they could preempt
    queue: SortedQueue  # of `ENTRY`
    backlogs: Any  # one for each kind
    # By expected end, suspended jobs too. `procs` is a job's only node, `length` its folded nodes.
    running: SortedQueue
    suspended: SortedQueue
    configuring: SortedQueue  # by the time at which their nodes are up
    held: SortedQueue  # by the time at which they become eligible
    doomed: SortedQueue  # by the end of their grace time
    not_accruing: SortedQueue
    readiness: Readiness
    nodes: Nodes
    allocations: Allocations
    limits: Limits
    shares: Shares
    plan: Plan
    power: Power
    steerer: Steerer
    history: History
    scratch: Scratch
