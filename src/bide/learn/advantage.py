"""Generalised advantage estimation (Schulman et al., 2016) for rewards at an episode's end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.compiled import kernel


class Experience(NamedTuple):
    """What a learner learns from, a decision an entry."""

    observations: NDArray[np.float32]
    actions: NDArray[np.int8]
    chances: NDArray[np.float32]
    """The probability that each action had when it was taken."""
    advantages: NDArray[np.float32]
    returns: NDArray[np.float32]


@kernel
def fill_advantages(
    values: NDArray[np.float32],
    ends: NDArray[np.int64],
    rewards: NDArray[np.float64],
    gae_lambda: float,
    advantages: NDArray[np.float32],
) -> None:
    """A(t) = δ(t) + λ·A(t + 1), where δ(t) = V(t + 1) − V(t), and the reward follows the last V.

    Episode e has the steps before `ends[e]` that no earlier episode has. γ is 1.
    """
    for episode in range(len(ends)):
        first = ends[episode - 1] if episode else 0
        next_value, advantage = rewards[episode], 0.0
        for step in range(ends[episode] - 1, first - 1, -1):
            advantage = next_value - values[step] + gae_lambda * advantage
            advantages[step], next_value = advantage, values[step]
