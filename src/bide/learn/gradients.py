"""Gradients that are the same to the last bit on any number of cores."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

# XLA splits a long sum between its threads, which changes the rounding. It leaves short ones whole.
ROWS_A_SUM = 256


def mean_gradient(loss: Callable[[Any, Any], jax.Array], weights: Any, batch: Any) -> Any:
    """The gradient of `loss(weights, batch)`, for a loss that is a mean over the batch's rows."""
    pieces = jax.tree.map(lambda rows: rows.reshape(-1, ROWS_A_SUM, *rows.shape[1:]), batch)
    count = len(jax.tree.leaves(pieces)[0])

    def add(total: Any, piece: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, jax.grad(loss)(weights, piece)), None

    total, _ = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, weights), pieces)
    return jax.tree.map(lambda gradient: gradient / count, total)
