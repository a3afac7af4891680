"""Trains an inspector with PPO on short episodes. Importing this module imports JAX."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from bide.batch.agents.inspector.rollout import Played, inspector_driver
from bide.batch.agents.inspector.rules import FIT, RULES, Rule, rule_rejects
from bide.batch.agents.inspector.settings import AUTHORS, REWARDS, InspectorSettings, Scores
from bide.batch.agents.inspector.validation import SAFE_LOADS, Windows, at_each_load
from bide.batch.agents.interface import Checkpoint
from bide.batch.agents.training import COST_COLUMNS, CurveRow, LearnerState, Validator, run_epochs
from bide.batch.engine.loop import Action
from bide.batch.workload.jobs import Workload
from bide.learn import ppo
from bide.learn.dense import Dense, Floats, dense, forward_rows
from bide.learn.dense_jax import Learner, learner_of
from bide.learn.experience import Experience, fill_advantages
from bide.learn.supervised import imitate

_VALIDATE_EVERY = 5  # epochs
_FINAL_LEARNING_RATE = 0.2  # as a share of the first
_FIGURES = (
    "reward",
    "rejection_rate",
    "training",
    "training_base",
    "validation",
    "validation_base",
    "overall",
    *COST_COLUMNS,
)
_CURVE = pl.Schema({"epoch": pl.Int64()} | dict.fromkeys(_FIGURES, pl.Float64()))
_MOST_DECISIONS = 10  # per job; the authors' code learns nothing from an episode with more

# The safe variant's charges, in units of the percentage reward.
_FIRST_PRICE, _PRICE_RANGE = 0.03, (0.01, 1.0)  # of a point of utilization
_WAIT_PRICE = 0.1  # of a longest wait that exceeds the base's by as much as the bound
_AIM = 0.75  # the price steers the loss towards this share of the limit, so most epochs keep it
_PRICE_WINDOWS = 16  # these measure the loss in each epoch
_PRICE_STEP, _LARGEST_MISS = 0.05, 2.0  # the price's relative change per point, and the most points


def train_inspector(
    workload: Workload, settings: InspectorSettings, past: Checkpoint | None, threads: int | None
) -> Iterator[Checkpoint]:
    trainer = _Trainer(workload, settings, threads)
    if past and past.epochs:
        reached = past
    else:
        learner = learner_of(past.weights, past.learner["critic"]) if past else trainer.first()
        reached = Checkpoint(learner.actor, learner._asdict(), _CURVE.to_frame())
    if not past and settings.is_safe and settings.init == "rule":
        past = reached  # The rule's copy is validated as epoch 0, and stays if nothing beats it.
    return run_epochs(
        reached, past, settings.epochs, trainer.epoch, trainer.validate, _VALIDATE_EVERY
    )


class _Trainer:
    def __init__(
        self, workload: Workload, settings: InspectorSettings, threads: int | None
    ) -> None:
        earlier, later = settings.split(workload)
        self._settings = settings
        self._shape = ppo.Shape(settings.layers(len(Action)), settings.layers(1))
        self._runners = at_each_load(earlier, settings, settings.episode_jobs, threads)
        self._earlier = Windows(earlier, settings, threads)
        self._later = Windows(later, settings, threads)
        self._one_run = None
        if settings.is_safe and settings.policy.discipline != "strict":
            self._one_run = Validator(
                workload, SAFE_LOADS, settings.policy, settings.metric, threads
            )

    def first(self) -> Learner:
        """Return random weights, or with `init=rule` an actor that imitates a rule."""
        settings, runner = self._settings, self._runners[0]
        rng = np.random.default_rng([settings.seed, 0])
        learner = ppo.new_learner(self._shape, rng)
        if settings.init != "rule":
            return learner
        firsts = rng.integers(runner.count, size=settings.episodes)
        seen = runner.play(learner.actor, firsts, rng).features
        if settings.is_safe:
            rule = self._best_rule()
            seen = np.concatenate([seen, runner.play(learner.actor, firsts, rule=rule).features])
            return learner._replace(actor=self._copy_of(rule, learner.actor, seen, rng))
        copy = self._copy_of(FIT, learner.actor, seen, rng)
        base = runner.play(learner.actor, firsts, inspected=False)
        gains = runner.play(copy, firsts).scores.mean() < base.scores.mean()
        return learner._replace(actor=copy) if gains else learner

    def validate(self, actor: Floats) -> CurveRow:
        """Judge the actor on the validation slice.

        A few jobs decide the figures of so short a slice, so a safe model is judged on the earlier
        jobs too. Its loss of utilization is the mean over all the jobs, and `overall` is the mean
        of its two ratios to the base.

        A gain in windows may turn into a loss when a backlog carries over. So over a base that
        backfills, as a site's would, `overall` is at least the ratio in one run of the jobs.
        """
        settings, row = self._settings, self._later.judge(actor)
        if not settings.is_safe:
            return row
        both, shares = (
            (row, self._earlier.judge(actor)),
            (settings.validation, 1 - settings.validation),
        )
        loss = float(np.dot(shares, [each["utilization_loss"] for each in both]))
        row["overall"] = sum(map(_ratio, both)) / 2
        if self._one_run:
            whole = self._one_run(inspector_driver("", settings, actor))
            row["overall"] = max(row["overall"], _ratio(whole))
        return row | settings.costs(loss, row["longest_wait"], row["longest_wait_base"])

    def epoch(self, epoch: int, state: LearnerState) -> tuple[LearnerState, CurveRow]:
        settings, runner = self._settings, self._runners[epoch % len(self._runners)]
        learner = Learner(*(state[name] for name in Learner._fields))
        rng = np.random.default_rng([settings.seed, epoch])
        firsts = rng.integers(runner.count, size=-(-settings.episodes // settings.rollouts))
        alone = runner.play(learner.actor, firsts, inspected=False)
        base, used, longest = (figure.repeat(settings.rollouts) for figure in alone[:3])
        played = runner.play(learner.actor, firsts.repeat(settings.rollouts), rng)
        rewards, kept = REWARDS[settings.reward](base, played.scores), {}
        if settings.is_safe:
            price = float(state.get("price", [_FIRST_PRICE])[0])
            charges = price * 100 * (used - played.utilization)
            if bound := settings.policy.starve:
                charges += _WAIT_PRICE * np.maximum(0, played.longest_waits - longest) / bound
            rewards = rewards - charges * (base.mean() if settings.reward == "difference" else 1)
            kept = {"price": np.array([self._next_price(price, learner.actor, rng)])}
        rate, entropy = settings.annealed(epoch, _FINAL_LEARNING_RATE)
        hyper = ppo.Hyperparameters(rate, entropy, float(settings.clip))
        critic = dense(learner.critic, self._shape.critic)
        experience = _experience(played, rewards, critic, settings)
        if len(experience.actions):
            learner = ppo.update(learner, self._shape, experience, hyper, rng)
        return learner._asdict() | kept, {
            "reward": rewards.mean(),
            "rejection_rate": (played.actions == Action.REJECT).mean(),
            "training": played.scores.mean(),
            "training_base": base.mean(),
        }

    def _next_price(self, price: float, actor: Floats, rng: np.random.Generator) -> float:
        """Raise the price of utilization if the actor loses too much, and otherwise lower it.

        The loss is measured without exploring. A job that is rejected with a chance of 0.9 waits
        ten times in an episode, but 72 times under the trained model.
        """
        loss = self._earlier.sample_loss(actor, _PRICE_WINDOWS, rng)
        miss = np.clip(loss - _AIM * self._settings.utilization_loss, -_LARGEST_MISS, _LARGEST_MISS)
        return float(np.clip(price * math.exp(_PRICE_STEP * miss), *_PRICE_RANGE))

    def _best_rule(self) -> Rule:
        """Return the rule that does best on the episodes' jobs, of those that keep the limits."""
        rows = {rule: self._earlier.judge(rule) for rule in RULES}
        return min(rows, key=lambda rule: (rows[rule]["overrun"], rows[rule]["validation"]))

    def _copy_of(self, rule: Rule, actor: Floats, seen: Floats, rng: np.random.Generator) -> Floats:
        """Fit the actor to the rule's answers for the features `seen`."""
        rejected = rule_rejects(rule, self._settings.feature_code, seen.T)
        answers = np.where(rejected, Action.REJECT, Action.ACCEPT)
        return imitate(actor, self._shape.actor, seen, answers, rng)


def _ratio(row: CurveRow) -> float:
    return row["validation"] / max(row["validation_base"], 1)


def _experience(
    played: Played, rewards: Scores, critic: Dense, settings: InspectorSettings
) -> Experience:
    if settings.rollouts > 1:
        # An episode's reward depends far more on its jobs than on its decisions, so subtract the
        # mean of the episodes that had the same jobs.
        groups = rewards.reshape(-1, settings.rollouts)
        rewards = (groups - groups.mean(axis=1, keepdims=True)).ravel()
    values = np.empty((len(played.actions), 1), np.float32)
    forward_rows(critic, played.features, values)
    advantages = np.empty(len(values), np.float32)
    fill_advantages(values.ravel(), played.ends, rewards, float(settings.gae_lambda), advantages)
    experience = Experience(
        played.features,
        played.actions,
        played.probabilities,
        advantages,
        advantages + values.ravel(),
    )
    if settings.variant != AUTHORS:
        return experience
    decisions = np.diff(played.ends, prepend=0)
    short = (decisions <= _MOST_DECISIONS * settings.episode_jobs).repeat(decisions)
    return Experience._make(values[short] for values in experience)
