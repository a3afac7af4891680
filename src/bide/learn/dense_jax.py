"""The network of `dense.py`, as JAX differentiates it."""

from collections.abc import Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp


def forward(weights: jax.Array, sizes: Sequence[int], inputs: jax.typing.ArrayLike) -> jax.Array:
    values, first = jnp.asarray(inputs), 0
    for layer, (fan_in, width) in enumerate(pairwise(sizes)):
        biases = first + fan_in * width
        matrix = weights[first:biases].reshape(fan_in, width)
        values = (jax.nn.relu(values) if layer else values) @ matrix
        values += weights[biases : biases + width]
        first = biases + width
    return values
