"""The inspector's training settings, and the rewards that it can be trained with.

An episode's reward compares the inspector's figure with its base's on the same jobs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bide.batch.agents.inspector.features import FEATURE_NAMES, FeatureSet
from bide.batch.agents.interface import Ids
from bide.batch.agents.training import PUBLISHED, SAFE, PolicyGradientSettings
from bide.batch.engine.loop import Action
from bide.batch.metrics import Metric
from bide.batch.policy.spec import Policy
from bide.batch.workload.jobs import Workload
from bide.common.errors import InputError, require_name, require_number
from bide.learn.dense import weight_count

HIDDEN_LAYERS = (32, 16, 8)  # as in the paper
AUTHORS = "authors"  # the variant with the rules of the authors' code

Scores = NDArray[np.float64]


def percentage(base: Scores, inspected: Scores) -> Scores:
    """Return (base − inspected) / max(base, inspected), as the authors' code does."""
    return (base - inspected) / np.maximum(np.maximum(base, inspected), 1e-12)


def difference(base: Scores, inspected: Scores) -> Scores:
    return base - inspected


def winloss(base: Scores, inspected: Scores) -> Scores:
    """Return 1 if the inspector did better than its base, and otherwise 0."""
    return np.asarray(inspected < base, np.float64)


REWARDS = {reward.__name__: reward for reward in (percentage, difference, winloss)}


@dataclass(frozen=True, kw_only=True)
class InspectorSettings(PolicyGradientSettings):
    variants = (SAFE, PUBLISHED, AUTHORS)

    base: str = "easy:sjf"
    reward: str = "percentage"
    epochs: int = 400
    episodes: int = 256
    episode_jobs: int = 128
    learning_rate: float = 0.002
    entropy: float = 0.03
    validation: float = 0.25
    features: str = "full"
    """inspector: what it sees: full, compact, raw, or linear as in its authors' code."""
    init: str = "rule"
    """inspector: rule begins as a copy of a simple rule, such as inspect=fit; random does not."""
    clip: float = 0.2
    """inspector: PPO's limit on a change of probability."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_name("feature set", self.features, [kind.name.lower() for kind in FeatureSet])
        require_name("reward", self.reward, REWARDS)
        require_name("init", self.init, ("rule", "random"))
        require_number("clip", self.clip, 0.001, 1)

    @property
    def policy(self) -> Policy:
        policy = super().policy
        if not policy.has_head:
            raise InputError(
                f"base '{policy}' has no head job to inspect. Use strict, easy or fattened."
            )
        if policy.inspect:
            raise InputError(
                f"base '{policy}' has an inspection rule, which the inspector takes the place of. "
                "Drop inspect=fit."
            )
        return policy

    def fitted_to(self, workload: Workload) -> Self:
        if self.is_safe and self.policy.starve == 0:
            raise InputError("with starve=0 every job goes first, so none is left to inspect.")
        return super().fitted_to(workload)

    @property
    def feature_code(self) -> int:
        return FeatureSet[self.features.upper()].value

    @property
    def metric_code(self) -> int:
        return Metric[self.metric.upper()].value

    @property
    def feature_names(self) -> tuple[str, ...]:
        return FEATURE_NAMES[FeatureSet(self.feature_code)]

    def weight_count(self, ids: Ids) -> int:
        return weight_count(self.layers(len(Action)))

    def layers(self, outputs: int) -> tuple[int, ...]:
        """Return the layer sizes of the actor (two outputs) or the critic (one)."""
        return (len(self.feature_names), *HIDDEN_LAYERS, outputs)
