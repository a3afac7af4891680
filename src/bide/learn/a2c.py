"""Advantage actor-critic (Mnih et al., 2016) for an actor that picks among scored candidates.

Importing this module imports JAX. Rollouts do not need it.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from bide.learn.adam import Learner, descend, learner_of
from bide.learn.advantage import Choices
from bide.learn.dense import Floats, initial_weights, weight_count
from bide.learn.dense_jax import forward
from bide.learn.gradients import ROWS_A_SUM
from bide.learn.packing import pack
from bide.learn.scorer import EMBEDDING, Layout, initial_scorer

_ROWS_A_CALL = 16 * ROWS_A_SUM  # always this many, so that JAX compiles once


class Shape(NamedTuple):
    actor: Layout
    critic: tuple[int, ...]


class Pace(NamedTuple):
    learning_rate: float
    entropy: float


class Gradient(NamedTuple):
    """Sums, and what they are over, so that those of several workers add up."""

    actor: Floats
    critic: Floats
    decisions: int
    states: int


class _Rows(NamedTuple):
    features: Any
    slots: Any
    decision: Any
    chosen: Any
    advantage: Any
    real: Any


def new_learner(shape: Shape, rng: np.random.Generator) -> Learner:
    return learner_of(initial_scorer(shape.actor, rng), initial_weights(shape.critic, rng))


def gradient(learner: Learner, shape: Shape, experience: Choices, pace: Pace) -> Gradient:
    source, decision = pack(experience.ends, ROWS_A_SUM)
    real = decision >= 0
    chosen = np.concatenate([[0], experience.ends[:-1]]) + experience.actions
    rows = _Rows(
        experience.features.take(source, axis=0),
        experience.slots.take(source, axis=0),
        (decision % ROWS_A_SUM).astype(np.int32),
        real & (source == chosen[decision]),
        experience.advantages[decision],
        real,
    )
    targets = (experience.states, experience.returns, np.ones(len(experience.returns), bool))
    return Gradient(
        _summed(_actor_loss, learner.actor, shape.actor, rows, pace.entropy),
        _summed(_critic_loss, learner.critic, shape.critic, targets, 0.0),
        len(experience.ends),
        len(experience.returns),
    )


def update(learner: Learner, gradients: Sequence[Gradient], pace: Pace) -> Learner:
    """One step, since the experience is only good for the weights that made it."""
    total = Gradient(*map(sum, zip(*gradients, strict=True)))  # type: ignore[arg-type]
    means = total.actor / max(total.decisions, 1), total.critic / max(total.states, 1)
    return Learner(*map(np.asarray, _descend(learner, means, pace.learning_rate)))


def scores(weights: Any, layout: Layout, features: Any, slots: Any) -> jax.Array:
    embeddings = weights[weight_count(layout.layers) :].reshape(-1, EMBEDDING)
    firsts = np.cumsum((0, *layout.tables))[:-1]
    embedded = [embeddings[first + slots[:, table]] for table, first in enumerate(firsts)]
    return forward(weights, layout.layers, jnp.concatenate([features, *embedded], axis=1))[:, 0]


def _actor_loss(weights: Any, layout: Layout, rows: _Rows, entropy: float) -> jax.Array:
    """−A·ln p(chosen) − entropy·H, summed over the decisions."""
    logits = jnp.where(rows.real, scores(weights, layout, rows.features, rows.slots), -1e9)
    top = jax.ops.segment_max(jax.lax.stop_gradient(logits), rows.decision, ROWS_A_SUM)
    logits -= top[rows.decision]
    total = jax.ops.segment_sum(jnp.exp(logits), rows.decision, ROWS_A_SUM)
    log_chances = jnp.where(rows.real, logits - jnp.log(total[rows.decision]), 0)
    return jnp.sum(log_chances * (entropy * jnp.exp(log_chances) - rows.chosen * rows.advantage))


def _critic_loss(weights: Any, layers: tuple[int, ...], rows: Any, _: float) -> jax.Array:
    states, returns, real = rows
    return jnp.sum(real * optax.huber_loss(forward(weights, layers, states)[:, 0], returns))


def _summed(loss: Any, weights: Floats, sizes: Any, rows: Any, entropy: float) -> Floats:
    """Rows of zeros, which are not `real`, fill the last call."""
    count, total = len(rows[0]), np.zeros_like(weights)
    for first in range(0, count, _ROWS_A_CALL):
        some = jax.tree.map(functools.partial(_filled, first=first), rows)
        pieces = -(-min(count - first, _ROWS_A_CALL) // ROWS_A_SUM)
        total = _add_pieces(total, loss, weights, sizes, some, pieces, entropy)
    return np.asarray(total)


def _filled(values: NDArray[Any], first: int) -> NDArray[Any]:
    some = values[first : first + _ROWS_A_CALL]
    if lacking := _ROWS_A_CALL - len(some):
        some = np.concatenate([some, np.zeros((lacking, *some.shape[1:]), some.dtype)])
    return some.reshape(_ROWS_A_CALL // ROWS_A_SUM, ROWS_A_SUM, *some.shape[1:])


@functools.partial(jax.jit, static_argnames=("loss", "sizes"))
def _add_pieces(
    total: Any, loss: Any, weights: Any, sizes: Any, rows: Any, pieces: int, entropy: float
) -> Any:
    def add(piece: int, total: Any) -> Any:
        return total + jax.grad(loss)(
            weights, sizes, jax.tree.map(lambda all: all[piece], rows), entropy
        )

    return jax.lax.fori_loop(0, pieces, add, total)


_descend = jax.jit(descend)
