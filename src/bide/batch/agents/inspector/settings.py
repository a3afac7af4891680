"""How an inspector is trained. Each field is a keyword of `bide.train`, and a flag."""

from dataclasses import dataclass

from bide.batch.agents.inspector.features import FEATURE_NAMES, FeatureSet, Metric
from bide.batch.agents.inspector.rewards import REWARDS
from bide.batch.policy import Policy, parse_policy
from bide.errors import InputError, require_name, require_number, require_seed, require_whole

HIDDEN_LAYERS = (32, 16, 8)
_MAX_JOBS_AN_EPOCH = 2_000_000


@dataclass(frozen=True, kw_only=True)
class InspectorSettings:
    base: str = "easy:sjf"
    """The policy whose choices are inspected."""
    metric: str = "bsld"
    """What to cut: bsld, wait or max_bsld."""
    features: str = "full"
    """What the inspector sees: full, compact or raw."""
    reward: str = "percentage"
    """How an episode is scored against the base: percentage, difference or winloss."""
    epochs: int = 400
    """Rounds of playing episodes and learning from them."""
    episodes: int = 256
    """Episodes an epoch."""
    episode_jobs: int = 128
    """Consecutive jobs an episode."""
    rollouts: int = 8
    """Episodes that share one run of jobs, and are each other's baseline."""
    init: str = "rule"
    """rule: begin as a copy of inspect=fit, if that beats the base. random: never."""
    learning_rate: float = 0.002
    """Adam's step at first. It falls to a fifth."""
    entropy: float = 0.03
    """The bonus for exploring at first. It falls to a twentieth."""
    clip: float = 0.2
    """PPO's limit on a change of probability."""
    gae_lambda: float = 1.0
    """λ of the advantage estimate."""
    validation: float = 0.25
    """The last fraction of the jobs, kept from the episodes to choose the best epoch."""
    seed: int = 0
    """Seed of the weights and the episodes."""

    def __post_init__(self) -> None:
        require_name("metric", self.metric, [metric.name.lower() for metric in Metric])
        require_name("feature set", self.features, [kind.name.lower() for kind in FeatureSet])
        require_name("reward", self.reward, REWARDS)
        require_name("init", self.init, ("rule", "random"))
        require_whole("epochs", self.epochs, 1, 1_000_000)
        require_whole("episodes", self.episodes, 1, 100_000)
        require_whole("episode_jobs", self.episode_jobs, 2, 10_000)
        require_whole("rollouts", self.rollouts, 1, 64)
        require_number("learning_rate", self.learning_rate, 1e-7, 1)
        require_number("entropy", self.entropy, 0, 10)
        require_number("clip", self.clip, 0.001, 1)
        require_number("gae_lambda", self.gae_lambda, 0, 1)
        require_number("validation", self.validation, 0.01, 0.9)
        require_seed(self.seed)
        if self.episodes * self.episode_jobs > _MAX_JOBS_AN_EPOCH:
            raise InputError(
                f"{self.episodes:,} episodes of {self.episode_jobs:,} jobs are over the limit of "
                f"{_MAX_JOBS_AN_EPOCH:,} jobs an epoch. Use fewer or shorter episodes."
            )

    @property
    def policy(self) -> Policy:
        policy = parse_policy(self.base)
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

    @property
    def feature_code(self) -> int:
        return FeatureSet[self.features.upper()].value

    @property
    def metric_code(self) -> int:
        return Metric[self.metric.upper()].value

    @property
    def feature_names(self) -> tuple[str, ...]:
        return FEATURE_NAMES[FeatureSet(self.feature_code)]

    def layers(self, outputs: int) -> tuple[int, ...]:
        return (len(self.feature_names), *HIDDEN_LAYERS, outputs)
