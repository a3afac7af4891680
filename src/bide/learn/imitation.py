"""A warm start: fit an actor to the choices of a simple rule. Importing this imports JAX."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from numpy.typing import NDArray

from bide.learn.dense import Floats
from bide.learn.dense_jax import forward
from bide.learn.gradients import mean_gradient

_STEPS, _ROWS = 300, 512
_DOUBT = 0.1  # spread over all actions, so that the actor still tries the others
_ADAM = optax.adam(0.01)


def imitate(
    weights: Floats,
    sizes: tuple[int, ...],
    observations: Floats,
    actions: NDArray[Any],
    rng: np.random.Generator,
) -> Floats:
    rows = rng.integers(len(actions), size=(_STEPS, _ROWS))
    targets = np.eye(sizes[-1], dtype=np.float32)[actions[rows]] * (1 - _DOUBT) + _DOUBT / sizes[-1]
    return np.asarray(_fit(weights, sizes, (observations[rows], targets)))


@functools.partial(jax.jit, static_argnames="sizes")
def _fit(weights: Any, sizes: tuple[int, ...], batches: Any) -> Any:
    def loss(weights: Any, batch: Any) -> Any:
        return optax.softmax_cross_entropy(forward(weights, sizes, batch[0]), batch[1]).mean()

    def step(carried: Any, batch: Any) -> tuple[Any, None]:
        weights, adam = carried
        change, adam = _ADAM.update(mean_gradient(loss, weights, batch), adam)
        return (weights + change, adam), None

    return jax.lax.scan(step, (weights, _ADAM.init(weights)), batches)[0][0]
