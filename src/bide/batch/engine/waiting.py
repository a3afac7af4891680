"""Keeps the queue in order: starved jobs first, by arrival, and then the rest by key."""

import math
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bide.batch.engine.lineup import at, find, insert, resettle, size
from bide.batch.engine.view import NOT_STARTED, View
from bide.compiled import inlined

_STARVED = -math.inf
_LOWEST_KEY = -sys.float_info.max


class BadKeyError(Exception):
    """An order gave NaN, or raised."""


@intrinsic  # type: ignore[untyped-decorator]
def _call(typing: Any, address: Any, fields: Any) -> Any:
    """Call machine code by its address, which, unlike a function, can be stored in an array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [builder.extract_value(values[1], i) for i in range(len(fields))]
        kind = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.float64(address, fields), emit


@inlined
def key_of(view: View, order: int, job: int) -> float:
    details = view.jobs[job]
    submit, wait = float(details.submit - view.rules.zero), float(view.machine.now - details.submit)
    request = float(details.request)
    key: float = _call(order, (submit, request, request, float(details.procs), details.user, wait))
    if math.isnan(key):
        raise BadKeyError
    return max(key, _LOWEST_KEY)


@inlined
def enqueue(view: View, job: int) -> None:
    details = view.jobs[job]
    insert(view.queue, key_of(view, view.rules.order, job), job, details.procs, details.request)


@inlined
def promote_starved(view: View) -> None:
    """Jobs starve in arrival order, so one mark through the arrivals finds them all."""
    memo, machine = view.memo, view.machine
    while memo.next_to_starve < machine.arrived:
        details = view.jobs[memo.next_to_starve]
        if machine.now - details.submit < view.rules.starve:
            break
        if details.start == NOT_STARTED:
            position = find(view.queue, memo.next_to_starve)
            at(view.queue, position).key = _STARVED
            resettle(view.queue, position)
        memo.next_to_starve += 1


@inlined
def refresh_keys(view: View) -> None:
    """An insertion sort, since few jobs change places between two instants."""
    for position in range(size(view.queue)):
        entry = at(view.queue, position)
        if entry.key != _STARVED:
            entry.key = key_of(view, view.rules.order, entry.job)
            resettle(view.queue, position)
