"""Making, copying and restoring the engine's state. Compiled code checks nothing; this does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from bide.batch.engine.lineup import ENTRY, SPAN, Lineup
from bide.batch.engine.loop import State, occupy, restart
from bide.batch.engine.truth import CURSOR, END, Log, Truth
from bide.batch.engine.view import JOB, MACHINE, MEMO, NEVER, NOT_STARTED, RULES, Discipline, View
from bide.batch.engine.waiting import BadKeyError
from bide.batch.policy import Policy
from bide.batch.workload import Workload, column
from bide.errors import InputError


def engine_log(workload: Workload) -> Log:
    """The workload's columns as the engine reads them."""
    users = workload.jobs["user"].fill_null(-1).to_numpy().astype(np.int64)
    log = Log(
        user=users, **{name: column(workload, name) for name in Log._fields if name != "user"}
    )
    sound = (
        len(workload) > 0
        and log.submit[0] >= 0
        and (log.submit[1:] >= log.submit[:-1]).all()
        and ((log.run > 0) & (log.run <= log.request)).all()
        and ((log.procs > 0) & (log.procs <= workload.procs)).all()
    )
    if not sound:
        raise InputError(
            f"{workload.name}: the jobs are unsorted, or one cannot run on this machine. "
            "Get workloads from bide.read or bide.generate, which clean them."
        )
    return log


def new_state(
    workload: Workload,
    policy: Policy,
    *,
    inspected: bool = False,
    capacity: int | None = None,
    log: Log | None = None,
) -> State:
    """An empty machine, aimed at the first `capacity` jobs; `restart` aims it at others.

    The state points at the machine code of the policy's orders, so keep the policy alive.
    Pass the workload's `engine_log` to share it between states.
    """
    jobs = len(workload) if capacity is None else capacity
    at_once = min(jobs, workload.procs)
    machine = _record(MACHINE)
    machine["procs"] = workload.procs
    view = View(
        rules=_rules(policy, inspected, workload.zero),
        machine=machine,
        memo=_record(MEMO),
        jobs=np.zeros(jobs, JOB),
        queue=Lineup(np.zeros(jobs, ENTRY), _record(SPAN)),
        running=Lineup(np.zeros(min(jobs, 16 * at_once), ENTRY), _record(SPAN)),
        just_started=np.zeros(at_once, np.int64),
    )
    truth = Truth(log or engine_log(workload), _record(CURSOR), np.zeros(at_once, END))
    state = State(truth, view)
    restart(state, 0, jobs)
    return state


def start_busy(state: State, now: int, starts: Mapping[int, int]) -> None:
    """Begin at `now` on a machine that is in use.

    `starts` maps the jobs that have started to when they did. The other jobs submitted by
    `now` are waiting.
    """
    log, cursor = state.truth.log, state.truth.cursor
    first, count = int(cursor["first"]), int(cursor["count"])
    submit = log.submit[first : first + count]
    known = np.full(np.searchsorted(submit, now, side="right"), NOT_STARTED, np.int64)
    busy = 0
    for job, start in starts.items():
        if not (0 <= job < len(known) and submit[job] <= start <= now):
            raise InputError(f"job {job} cannot have started at {start}, when it is now {now}.")
        known[job] = start
        if start + log.run[first + job] > now:
            busy += log.procs[first + job]
    if busy > state.visible.machine["procs"]:
        raise InputError(
            f"the running jobs hold {busy} processors, of {state.visible.machine['procs']}."
        )
    restart(state, first, count)
    occupy(state, now, known)


def copy_state(state: State) -> State:
    """A state that goes on alone from here."""
    copy: State = _copy(state)
    return copy


def restore_state(state: State, saved: State) -> None:
    """Put `state` back to where `saved`, a copy of it, stands."""
    for target, source in zip(_arrays(state), _arrays(saved), strict=True):
        target[...] = source


@contextmanager
def reporting_bad_keys(policy: Policy) -> Iterator[None]:
    try:
        yield
    except BadKeyError:
        raise InputError(
            f"policy '{policy}': its order raised an error or gave NaN for a job. Look for 0 / 0 "
            "or the root of a negative number; job.wait is 0 on arrival."
        ) from None


def _rules(policy: Policy, inspected: bool, zero: int) -> Any:
    rules = _record(RULES)
    rules["discipline"] = Discipline[policy.discipline.upper()]
    rules["order"] = policy.order.address
    rules["order_changes"] = policy.order.changes
    rules["backfill_order"] = policy.backfill.address if policy.backfill else 0
    rules["starve"] = NEVER if policy.starve is None else policy.starve
    rules["commit"] = policy.commit
    rules["inspected"] = inspected
    rules["zero"] = zero
    return rules


def _record(dtype: np.dtype[np.void]) -> Any:
    """Named scalars that compiled code changes in place: the one element of an array."""
    return np.zeros(1, dtype)[0]


def _copy(part: Any) -> Any:
    if isinstance(part, Log):
        return part
    if isinstance(part, tuple):
        return type(part)(*map(_copy, part))
    return np.array([part])[0] if isinstance(part, np.void) else part.copy()


def _arrays(part: Any) -> Iterator[Any]:
    if isinstance(part, Log):
        return
    if isinstance(part, tuple):
        for member in part:
            yield from _arrays(member)
    else:
        yield part.base if isinstance(part, np.void) else part
