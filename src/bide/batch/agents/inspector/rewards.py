"""An episode's reward: the inspector's figure against its base's, on the same jobs."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]


def percentage(base: Scores, inspected: Scores) -> Scores:
    """(base − inspected) / the larger of the two, as the authors' code has it."""
    return (base - inspected) / np.maximum(np.maximum(base, inspected), 1e-12)


def difference(base: Scores, inspected: Scores) -> Scores:
    """base − inspected."""
    return base - inspected


def winloss(base: Scores, inspected: Scores) -> Scores:
    """1 if the inspector did better than its base, else 0."""
    return np.asarray(inspected < base, np.float64)


REWARDS: dict[str, Callable[[Scores, Scores], Scores]] = {
    reward.__name__: reward for reward in (percentage, difference, winloss)
}
