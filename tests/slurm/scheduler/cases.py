"""The rules on limits, passes, preemption and eligibility, and mixtures of all rules."""

import random
from dataclasses import replace

from bide.slurm.site.model import (
    NEVER_SUSPEND,
    JobLimits,
    Outage,
    PowerSettings,
    Qos,
    Reservation,
    SpareNodes,
    Usage,
)
from tests.slurm.scheduler.drawing import (
    RULES,
    Case,
    flag,
    on_each,
    on_jobs,
    one_of,
    rule,
    setting,
)
from tests.slurm.scheduler.machine_rules import SHARED

# Limits


def _tres(rng):
    caps = {"cpu": 14, "mem": 16_000, "node": 2, "billing": 12, "gres/gpu": 3, "gres/gpu:a100": 2}
    return {name: caps[name] for name in (rng.choice(["cpu", "node"]), rng.choice(list(caps)))}


_GROUP_LIMITS = {
    "jobs": lambda rng: rng.choice([1, 1, 1, 2, 2, 3, 0]),
    "tres": _tres,
    "tres_run_minutes": lambda rng: {name: 2 * cap for name, cap in _tres(rng).items()},
    "jobs_accruing": lambda rng: rng.choice([0, 1, 1, 2]),
}
_JOB_LIMITS = {
    "max_wall": lambda rng: rng.choice([60, 150]),
    "max_tres": _tres,
    "max_tres_per_node": lambda rng: rng.choice([{"cpu": 4}, {"mem": 4000}, {"gres/gpu": 1}]),
    "max_tres_minutes": _tres,
    "min_tres": lambda rng: {"cpu": 3},
}


def _limit(name, part, scope, kind, draw):
    def changed(rng, each):
        return {scope: replace(getattr(each, scope), **{kind: draw(rng)})}

    needs = ["age"] if kind == "jobs_accruing" else [SHARED]
    on_each(name, part, 0.5 if part == "qos" else 0.3, changed, *needs)


GROUP_LIMITS = [
    *(
        ("qos", scope, kind)
        for scope in ("group", "per_user", "per_account")
        for kind in _GROUP_LIMITS
    ),
    *(("association", "group", kind) for kind in _GROUP_LIMITS),
    *(("association", "per_user", kind) for kind in ("jobs", "jobs_accruing")),
]
_PARTS = {"qos": "qos", "association": "associations"}
for _owner, _scope, _kind in GROUP_LIMITS:
    _limit(f"{_owner} {_scope} {_kind}", _PARTS[_owner], _scope, _kind, _GROUP_LIMITS[_kind])
for _owner, _part in _PARTS.items():
    for _kind, _draw in _JOB_LIMITS.items():
        _limit(f"{_owner} {_kind}", _part, "per_job", _kind, _draw)


def _partition_qos(case, rng):
    caps = Usage(jobs=rng.choice([None, 2, 4]), tres=_tres(rng))
    scope = rng.choice(["group", "per_user", "per_account"])
    own = Qos("part", per_job=JobLimits(max_wall=rng.choice([None, 240])), **{scope: caps})
    case.set(qos=(*case.site.qos, own))
    case.each("partitions", 0.8, lambda _: {"qos": rng.choice(["part", "part", "high"])})


rule("partition_qos", _partition_qos, SHARED)
flag("qos", "overpartqos", "partition_qos", "qos group tres", "qos per_user jobs", "qos max_wall")
setting(None, "enforces_limits", False, needs=["qos group jobs", "association max_wall"])


# The passes

for _name, _values in {
    "backfill": [False],
    "sched_interval": [None, 1, 7],
    "batch_sched_delay": [0, 1, 15],
    "default_queue_depth": [0, 1],
    "partition_job_depth": [1, 2],
    "sched_max_job_start": [1, 2],
    "defer": [True],
    "bf_interval": [1, 7],
    "bf_window": [5, 60, 100],
    "bf_window_linear": [10, 60],
    "bf_resolution": [1, 120],
    "bf_max_job_test": [1, 2, 4],
    "bf_node_space_size": [2, 3, 5],
    "bf_max_job_user": [1, 2],
    "bf_max_job_part": [2, 4],
    "bf_max_job_user_part": [1, 2],
    "bf_max_job_assoc": [1, 2],
    "bf_max_job_start": [1, 2],
    "bf_job_part_count_reserve": [1, 2],
    "bf_min_age_reserve": [20, 100],
}.items():
    setting("scheduler", _name, *_values, needs=[SHARED])
setting("scheduler", "bf_min_prio_reserve", 300, 2000, needs=["qos"])
setting("scheduler", "bf_max_job_array_resv", 1, 2, needs=["arrays"])
setting("scheduler", "bf_one_resv_per_job", True, needs=["several_partitions"])
setting("scheduler", "assoc_limit_stop", True, needs=["qos group tres"])
setting(None, "version", (22, 5), (24, 11), needs=[SHARED])
flag("qos", "noreserve")
_THRESHOLD = one_of("min_priority_to_reserve", 0, 300, 2000)
on_each("qos_threshold", "qos", 0.6, _THRESHOLD, "qos")
on_each("association_threshold", "associations", 0.4, _THRESHOLD, "qos")


# Reservations and outages


def _reservations(case, rng):
    made = []
    for name in rng.choices(["class", "repair"], k=3):
        begin = case.time()
        made.append(Reservation(name, case.some_nodes(), begin, begin + rng.choice([35, 100, 300])))
    case.set(reservations=tuple(made))


def _reservation_flag(name):
    def add(case, rng):
        chosen = case.site.reservations[0].name
        case.each(
            "reservations", 1, lambda r: {"flags": r.flags | {name}} if r.name == chosen else {}
        )

    rule(name, add, "in_reservation")


def _outages(kills_jobs):
    def add(case, rng):
        for _ in range(3):
            begin = case.time()
            end = rng.choice([begin, begin + 15, begin + 60, begin + 200, None])
            outage = Outage(rng.choice(case.names), begin, end, kills_jobs)
            case.set(outages=(*case.site.outages, outage))

    return add


rule("reservations", _reservations)
on_jobs("in_reservation", 0.3, one_of("reservation", "class", "repair", "gone"), "reservations")
for _name in ("flex", "maint", "overlap"):
    _reservation_flag(_name)
rule("drain", _outages(kills_jobs=False))
rule("down", _outages(kills_jobs=True))
setting("scheduler", "job_requeue", False, needs=["down"])
on_jobs("requeue", 0.6, one_of("requeue", False, False, True), "down")


# Preemption


def _preempt_by_qos(case, rng):
    case.set("preempt", by="qos", mode=rng.choice(["cancel", "requeue"]))
    lists = {"high": rng.choice([{"low"}, {"normal"}, {"low", "normal"}])}
    lists["normal"] = rng.choice([{"low"}, set()])
    case.each("qos", 1, lambda each: {"preempts": frozenset(lists.get(each.name, ()))})


def _preempt_by_tier(case, rng):
    case.set("preempt", by="partition_prio", mode=rng.choice(["cancel", "requeue"]))


_MODES = one_of("preempt_mode", "off", "cancel", "requeue", "suspend")
BY_QOS, BY_TIER = "preempt_by_qos", "preempt_by_tier"
rule(BY_QOS, _preempt_by_qos, SHARED)
rule(BY_TIER, _preempt_by_tier, SHARED, "tier")
rule("suspend_by_qos", lambda case, rng: case.set("preempt", mode="suspend"), BY_QOS)
rule("suspend_by_tier", lambda case, rng: case.set("preempt", mode="suspend"), BY_TIER)
on_each("qos_mode", "qos", 0.8, _MODES, BY_QOS)
on_each("partition_mode", "partitions", 0.8, _MODES, BY_TIER)
on_each("qos_grace", "qos", 0.8, one_of("grace_time", 10, 50), BY_QOS)
on_each("partition_grace", "partitions", 0.8, one_of("grace_time", 10, 50), BY_TIER)
on_each("qos_exempt", "qos", 0.8, one_of("preempt_exempt_time", 0, 40), BY_QOS)
on_each("qos_within", "qos", 0.8, one_of("preempts_within", True), BY_QOS, "job_size")
setting("preempt", "within", True, needs=[BY_QOS, "job_size"])
setting("preempt", "needs_priority", True, needs=[BY_QOS, "job_size"])
setting("preempt", "youngest_first", True, needs=[BY_QOS])
setting("preempt", "exempt_time", 15, 60, needs=[BY_QOS])


# Power saving


def _power_saving(case, rng):
    times = rng.choice([0, 5, 20]), rng.choice([0, 10, 30]), rng.choice([0, 7, 30, 60])
    case.set(power=PowerSettings(*times))
    for place, row in enumerate(case.rows):  # Lulls let nodes fall idle.
        row["submit"] += place // 5 * 150


def _excluded(name, draw):
    rule(name, lambda case, rng: case.set("power", **{name: draw(case, rng)}), SAVING, "partitions")


def _partition_times(rng, _):
    times = {"suspend_time": [1, 40, NEVER_SUSPEND], "suspend_timeout": [50], "resume_timeout": [3]}
    return {name: rng.choice([None, *values]) for name, values in times.items()}


def _spares(case, rng):
    return tuple(SpareNodes(case.some_nodes(2), rng.randint(1, 2)) for _ in range(2))


SAVING = "power_saving"
rule(SAVING, _power_saving, SHARED)
on_each("partition_power", "partitions", 0.7, _partition_times, SAVING, "partitions")
_excluded("excluded_partitions", lambda case, rng: ("left",))
_excluded("spare_nodes", _spares)
rule("awake_nodes", lambda case, rng: case.set("power", excluded_nodes=case.some_nodes()), SAVING)


# Eligibility. These come last, since an array's tasks copy a finished row.


def _alike(case, rng):
    """Make most jobs ask for the same as one of a few, and come faster, so that backlogs form."""
    models, first = (
        [dict(row) for row in case.rows[: rng.randint(2, 3 + len(case.rows) // 12)]],
        case.rows[0]["submit"],
    )
    for place, row in enumerate(case.rows):
        model = rng.choice(models) if rng.random() < 0.85 else row
        asked = {name: value for name, value in model.items() if name not in _OWN}
        row = case.rows[place] = asked | {name: row[name] for name in _OWN if name in row}
        row["run"] = min(row["run"], row["request"])
        row["submit"] = first + (row["submit"] - first) // 2


def _arrays(case, rng):
    rows, throttles = [], [1, 2, 3] if "throttle" in case.rules else [0, 0, 0]
    for row in case.rows[: len(case.rows) * 2 // 3]:
        tasks, throttle = rng.choice([0, 0, 0, 3, 5]), rng.choice(throttles)
        rows += [] if tasks else [row]
        for task in range(tasks):
            own = {
                "job_id": f"{row['job_id']}_{task}",
                "run": rng.randint(1, min(row["request"], 60)),
            }
            own |= {"request": 300} if rng.random() < 0.1 else {}
            rows.append(row | own | {"array": row["job_id"], "throttle": throttle})
    case.rows = rows


def _dependencies(column):
    def draw(case, rng):
        earlier = lambda row: [str(n) for n in range(int(row["job_id"]))][-6:]  # noqa: E731
        case.some_jobs(0.3, lambda row: {column: rng.choices(earlier(row), k=rng.randint(1, 2))})

    return draw


def _begin(case, rng):
    begin = case.options["begin"] = case.rows[len(case.rows) // 3]["submit"] + rng.choice([0, 1, 9])
    for row in case.rows:
        started = row["submit"] + rng.choice([0, 5, 30])
        hosts = rng.choice([None, ",".join(case.some_nodes())])
        has_started = started < begin and rng.random() < 0.7
        row |= {"started": started if has_started else None, "started_on": hosts}


_OWN = "job_id", "submit", "run", "hold", "after_end", "after_start"
on_jobs("hold", 0.3, one_of("hold", 1, 40, 150))
rule("after_end", _dependencies("after_end"))
rule("after_start", _dependencies("after_start"))
rule("alike", _alike, SHARED)
rule("arrays", _arrays, SHARED)
rule("throttle", lambda case, rng: None, "arrays")  # `_arrays` sees to it.
rule("begin", _begin)


def mixture(seed):
    """A case with several rules at once."""
    rng = random.Random(f"mixture {seed}")
    common = SHARED, "memory", "gpus", "arrays", "throttle", "age", "several_partitions", "down"
    common += "qos_mode", "partition_mode", "fair_share", "in_reservation", "begin", "node_sizes"
    common += SAVING, "suspend_by_qos"
    rules = rng.sample(list(RULES), rng.choice([3, 8, 16])) + rng.sample(common, 3)
    return Case(seed, set(rules), 12 if "many_nodes" in rules else rng.choice([12, 20, 30]))
