"""A dense network with ReLU between its layers, evaluated in compiled code during rollouts.

All weights are one flat vector: for each layer the (inputs × outputs) matrix, then the biases.
`bide.learn.dense_jax` reads the same vector for training.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.runtime.compiled import inlined, kernel

Floats = NDArray[np.float32]


class Dense(NamedTuple):
    weights: Floats
    sizes: NDArray[np.int64]
    units: Floats  # scratch space for the outputs of all layers; two threads must not share it
    outputs: Floats  # the part of `units` that holds the last layer's outputs


def weight_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def dense(weights: Floats, sizes: Sequence[int]) -> Dense:
    """Return a network with a copy of these weights. `sizes` starts with the number of inputs."""
    if weights.shape != (weight_count(sizes),):
        raise ValueError(f"{weights.shape} weights do not fit layers of {list(sizes)}")
    units = np.zeros(sum(sizes[1:]), np.float32)
    return Dense(np.array(weights, np.float32), np.array(sizes), units, units[-sizes[-1] :])


def initial_weights(sizes: Sequence[int], rng: np.random.Generator, last: float = 0.01) -> Floats:
    """Draw weights from N(0, 2 / inputs) as in He et al. (2015), and set the biases to zero.

    The last layer has the standard deviation `last` instead, so that the outputs start near zero.
    """
    pieces = []
    for layer, (inputs, outputs) in enumerate(pairwise(sizes), 2):
        scale = last if layer == len(sizes) else np.sqrt(2 / inputs)
        pieces += [rng.normal(0, scale, inputs * outputs), np.zeros(outputs)]
    return np.concatenate(pieces).astype(np.float32)


@inlined
def forward(network: Dense, inputs: Floats) -> None:
    """Evaluate one input vector, and leave the result in `network.outputs`."""
    weights, sizes, units, _ = network
    values, weight, unit = inputs[:], 0, 0
    for layer in range(1, len(sizes)):
        width = sizes[layer]
        biases = weight + len(values) * width
        outputs = units[unit : unit + width]
        for j in range(width):
            outputs[j] = weights[np.uint64(biases + j)]
        floor = np.float32(-np.inf if layer == 1 else 0)
        # Four inputs go in one sweep over the outputs. Their terms are still added in order.
        whole = len(values) - len(values) % 4
        for i in range(0, whole, 4):
            a, b = max(values[i], floor), max(values[i + 1], floor)
            c, d = max(values[i + 2], floor), max(values[i + 3], floor)
            for j in range(width):
                at = weight + i * width + j
                total = outputs[j] + a * weights[np.uint64(at)] + b * weights[np.uint64(at + width)]
                total += c * weights[np.uint64(at + 2 * width)]
                outputs[j] = total + d * weights[np.uint64(at + 3 * width)]
        for i in range(whole, len(values)):
            value = max(values[i], floor)
            for j in range(width):
                outputs[j] += value * weights[np.uint64(weight + i * width + j)]
        values, weight, unit = outputs, biases + width, unit + width


@kernel
def forward_rows(network: Dense, inputs: Floats, outputs: Floats) -> None:
    for row in range(len(inputs)):
        forward(network, inputs[row])
        for column, value in enumerate(network.outputs):
            outputs[row, column] = value
