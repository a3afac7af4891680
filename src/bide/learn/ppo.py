"""Proximal policy optimisation (Schulman et al., 2017) with a dense actor and critic.

Importing this module imports JAX. Rollouts do not need it.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from bide.learn.adam import Learner, descend, learner_of
from bide.learn.advantage import Experience
from bide.learn.dense import Floats, initial_weights
from bide.learn.dense_jax import forward
from bide.learn.gradients import mean_gradient

MINIBATCH = 4096
_FEWEST_STEPS = 8  # scant experience is gone through several times


class Shape(NamedTuple):
    """The layer sizes of both networks."""

    actor: tuple[int, ...]
    critic: tuple[int, ...]


class Pace(NamedTuple):
    learning_rate: float
    entropy: float
    clip: float


def new_learner(shape: Shape, rng: np.random.Generator) -> Learner:
    return learner_of(initial_weights(shape.actor, rng), initial_weights(shape.critic, rng))


def update(
    learner: Learner, shape: Shape, experience: Experience, pace: Pace, rng: np.random.Generator
) -> Learner:
    """A pass over the experience, in shuffled minibatches of one size, so JAX compiles once."""
    advantages: Floats = experience.advantages - experience.advantages.mean()
    experience = experience._replace(advantages=advantages / (advantages.std() + 1e-8))
    steps = len(advantages)
    order: NDArray[np.int64] = np.resize(
        rng.permutation(steps), (max(_FEWEST_STEPS, steps // MINIBATCH), MINIBATCH)
    )
    for rows in order:
        minibatch = Experience(*(values.take(rows, axis=0) for values in experience))
        learner = _step(learner, shape, minibatch, pace)
    return Learner(*map(np.asarray, learner))


def clipped_objective(ratio: Any, advantage: Any, clip: float) -> jax.Array:
    """min(ratio·A, clip(ratio, 1 − ε, 1 + ε)·A)."""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def _loss(weights: Any, shape: Shape, batch: Experience, pace: Pace) -> jax.Array:
    actor, critic = weights
    log_chances = jax.nn.log_softmax(forward(actor, shape.actor, batch.observations))
    chosen = (log_chances * jax.nn.one_hot(batch.actions, shape.actor[-1])).sum(axis=1)
    gain = clipped_objective(jnp.exp(chosen) / batch.chances, batch.advantages, pace.clip)
    entropy = -(jnp.exp(log_chances) * log_chances).sum(axis=1)
    error = forward(critic, shape.critic, batch.observations)[:, 0] - batch.returns
    return jnp.mean(error**2 - gain - pace.entropy * entropy)


@functools.partial(jax.jit, static_argnames="shape")
def _step(learner: Learner, shape: Shape, batch: Experience, pace: Pace) -> Learner:
    gradients = mean_gradient(
        lambda weights, rows: _loss(weights, shape, rows, pace), learner[:2], batch
    )
    return descend(learner, gradients, pace.learning_rate)
