"""Sets of nodes, stored as one bit per node in an array of int64 words."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from bide.runtime.compiled import inlined

Bits = NDArray[np.int64]


def packed(members: NDArray[np.bool_]) -> Bits:
    """Return the set of the nodes that are True, or one set for each row of a matrix."""
    padding = [(0, 0)] * (members.ndim - 1) + [(0, -members.shape[-1] % 64)]
    return np.packbits(np.pad(members, padding), axis=-1, bitorder="little").view("<i8")


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the position of the lowest bit that is set. The word must not be 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(types.boolean, True))

    return types.int64(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def bits_in(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), emit


@inlined
def at_most(values: NDArray[np.int64], word: int, limit: int) -> int:
    """Return this word of the set of the nodes whose values are at most `limit`."""
    values[64 * word + 63]  # This is the bounds check when tests turn those on.
    return int(_compare_64(values, word, limit))


@intrinsic  # type: ignore[untyped-decorator]
def _compare_64(_: Any, values: Any, word: Any, limit: Any) -> Any:
    """Compare 64 values as one vector, which LLVM splits into those that the processor has."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = ir.IntType(64)
        vector, zeros = ir.VectorType(number, 64), ir.VectorType(ir.IntType(32), 64)(None)
        data = context.make_array(values)(context, builder, arguments[0]).data
        first = builder.gep(data, [builder.mul(arguments[1], number(64))])
        loaded = builder.load(builder.bitcast(first, vector.as_pointer()), align=8)
        limits = builder.insert_element(vector(None), arguments[2], number(0))
        limits = builder.shuffle_vector(limits, limits, zeros)
        return builder.bitcast(builder.icmp_signed("<=", loaded, limits), number)

    return types.int64(values, types.int64, types.int64), emit


@inlined
def has(nodes: Bits, node: int) -> bool:
    return bool((nodes[node >> 6] >> (node & 63)) & 1)


@inlined
def put(nodes: Bits, node: int, member: bool) -> None:
    bit = 1 << (node & 63)
    nodes[node >> 6] = (nodes[node >> 6] & ~bit) | (bit if member else 0)


@inlined
def assign(target: NDArray[np.int64], source: NDArray[np.int64]) -> None:
    """Copy an array. Numba's own slice assignment may allocate, which compiled code must not."""
    for word in range(len(target)):
        target[word] = source[word]


@inlined
def fill(target: NDArray[np.int64], word: int) -> None:
    for index in range(len(target)):
        target[index] = word


@inlined
def intersect(target: Bits, first: Bits, second: Bits) -> None:
    for word in range(len(target)):
        target[word] = first[word] & second[word]


@inlined
def subtract(target: Bits, other: Bits) -> None:
    for word in range(len(target)):
        target[word] &= ~other[word]


@inlined
def shared(first: Bits, second: Bits) -> int:
    """Count the nodes that are in both sets."""
    count = 0
    for word in range(len(first)):
        count += bits_in(first[word] & second[word])
    return count


@inlined
def equal(first: Bits, second: Bits) -> bool:
    word = 0
    while word < len(first) and first[word] == second[word]:
        word += 1
    return word == len(first)


@inlined
def folded(nodes: Bits) -> int:
    """Lay the words of a set over each other. Sets whose results share no bit share no node."""
    bits = 0
    for word in range(len(nodes)):
        bits |= nodes[word]
    return bits


@inlined
def within(part: Bits, whole: Bits) -> bool:
    outside = 0
    for word in range(len(part)):
        outside |= part[word] & ~whole[word]
    return outside == 0
