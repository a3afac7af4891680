"""Adam over an actor and a critic, with its state as plain arrays. Importing this imports JAX."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax

from bide.learn.dense import Floats

_MAX_GRADIENT_NORM = 1.0
_ADAM = optax.scale_by_adam()


class Learner(NamedTuple):
    """All that is carried from one update to the next, as plain arrays that can be saved."""

    actor: Any
    critic: Any
    adam_steps: Any
    adam_mean: Any
    adam_square: Any


def learner_of(actor: Floats, critic: Floats) -> Learner:
    zeros = np.zeros(len(actor) + len(critic), np.float32)
    return Learner(actor, critic, np.zeros(1, np.int32), zeros, zeros)


def descend(learner: Learner, gradients: Any, learning_rate: Any) -> Learner:
    # Clipped apart, so that a critic far off the mark does not slow the actor.
    clipped = [g / jnp.maximum(1, jnp.linalg.norm(g) / _MAX_GRADIENT_NORM) for g in gradients]
    direction, adam = _ADAM.update(
        jnp.concatenate(clipped),
        optax.ScaleByAdamState(learner.adam_steps, learner.adam_mean, learner.adam_square),
    )
    actor, critic = jnp.split(learning_rate * direction, [len(learner.actor)])
    return Learner(learner.actor - actor, learner.critic - critic, *adam)
