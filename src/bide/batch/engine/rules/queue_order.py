"""Keeps the queue in priority order.

A head that `commit` holds comes first. Then come the starved jobs, which have waited for `starve`
seconds, in arrival order. The rest follow by the key of the policy's order, lowest first.
"""

import math
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bide.batch.engine.rules.groups import after, is_like_previous, position_of, split
from bide.batch.engine.rules.sorted_queue import (
    NOWHERE,
    at,
    insert_at,
    place_of,
    remove,
    resettle,
    size,
)
from bide.batch.engine.rules.users import multifactor_key
from bide.batch.engine.rules.view import (
    ARRIVAL,
    NO_JOB,
    NOT_STARTED,
    RANKED,
    View,
    need,
    optional,
    planned_length,
)
from bide.batch.policy.orders import MULTIFACTOR
from bide.runtime.compiled import inlined, outlined

# These keys put a job ahead of all whose keys come from an order.
_HELD = -math.inf
_STARVED = -sys.float_info.max
_LOWEST_KEY = math.nextafter(_STARVED, 0)


class BadKeyError(Exception):
    """An order's key function returned NaN or raised an exception."""


@intrinsic  # type: ignore[untyped-decorator]
def call_order(typing: Any, address: Any, fields: Any) -> Any:
    """Call machine code by its address. Unlike a function, an address can be stored in a record."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [builder.extract_value(values[1], i) for i in range(len(fields))]
        kind = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.float64(address, fields), emit


@inlined
def key_of(view: View, order: int, job: int) -> float:
    """Return the job's key under an order, which is given as an address or as its stand-in."""
    if order == ARRIVAL:
        return 0.0
    if order == MULTIFACTOR:
        return multifactor_key(view, job)
    if order == RANKED:
        return float(max(view.ranks[job].score, _LOWEST_KEY))
    details = view.jobs[job]
    fields = (
        float(details.submit - view.rules.zero),
        float(details.request),
        float(details.predicted),
        float(details.procs),
        view.users[details.user].id,
        float(view.machine.now - details.submit),
    )
    key: float = call_order(order, fields)
    if math.isnan(key):
        raise BadKeyError
    return max(key, _LOWEST_KEY)


@inlined
def enqueue(view: View, job: int) -> int:
    """Insert the job into the queue by its priority, and return its position."""
    key = key_of(view, view.rules.order, job)
    if job < view.memo.next_to_starve:  # It reached the bound while it was out of the queue.
        key = _STARVED
    place = place_of(view.queue, key, job)
    group = group_to_join(view, place, key, job)
    if group != NOWHERE:
        at(view.queue, group).count += 1
        return group
    insert_at(view.queue, place, key, job, need(view, job), planned_length(view, job))
    return place


@inlined
def group_to_join(view: View, place: int, key: float, job: int) -> int:
    """Return the position before `place` if the job may join the group there, or else NOWHERE."""
    if (place > 0) & is_like_previous(view, job):
        ahead = at(view.queue, place - 1)
        if after(ahead) == job and ahead.key == key:
            return place - 1
    return NOWHERE


@optional()
def hold(view: View, position: int) -> None:
    """Keep the first job at this position at the front until it starts."""
    split(view, position, 1)
    view.memo.held = at(view.queue, position).job
    at(view.queue, position).key = _HELD
    resettle(view.queue, position)


@optional()
def let_go(view: View) -> None:
    """Return the held job to its ordinary place in the queue."""
    job, view.memo.held = view.memo.held, NO_JOB
    remove(view.queue, 0)
    enqueue(view, job)


@optional()
def promote_starved(view: View) -> None:
    """Move the jobs that have just reached the `starve` bound to the front of the queue.

    Jobs reach it in arrival order, so one advancing index finds them all, and the jobs of a group
    reach it together. A job that has arrived but is not in the queue is skipped here, and `enqueue`
    promotes it later.
    """
    memo, machine = view.memo, view.machine
    while memo.next_to_starve < machine.arrived:
        details = view.jobs[memo.next_to_starve]
        if machine.now - details.submit < view.rules.starve:
            break
        if details.start == NOT_STARTED and memo.next_to_starve != memo.held:
            position = position_of(view, memo.next_to_starve)
            if position != NOWHERE:
                memo.next_to_starve = after(at(view.queue, position)) - 1
                at(view.queue, position).key = _STARVED
                resettle(view.queue, position)
        memo.next_to_starve += 1


@outlined
def refresh_keys(view: View) -> None:
    """Recompute the keys and sort again, by insertion since few jobs change places."""
    view.memo.effort += size(view.queue)
    for position in range(size(view.queue)):
        entry = at(view.queue, position)
        if entry.key > _STARVED:
            entry.key = key_of(view, view.rules.order, entry.job)
            resettle(view.queue, position)
