"""The policies that advice chooses from: a grid of classic ones, and newly trained models."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from bide.batch.agents.model import AGENT_TYPES, Model, starve_variants
from bide.batch.agents.ranker.settings import GENERAL_STARVE
from bide.batch.policy.orders import ORDERS
from bide.batch.policy.spec import Policy, parse_policy
from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.studies.baseline import best_simple_policy
from bide.batch.studies.train import train_candidate
from bide.batch.workload.jobs import Workload
from bide.common.progress import Progress
from bide.common.units import DAY, HOUR, MINUTE, spell_duration

_ROUND_TIMES = (
    *(each * MINUTE for each in (1, 2, 3, 5, 7, 10, 15, 20, 30, 45)),
    *(each * HOUR for each in (1, 2, 3, 4, 6, 8, 12, 18, 24, 36)),
    *(each * DAY for each in (2, 3, 4, 5, 7, 10, 14, 21, 30, 45, 60, 90)),
)
"""Starve bounds are rounded to these, so that the recommended spec is easy to read."""
_SHARES_OF_ALLOWED_WAIT = (1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2)
"""A bound is well below the allowed wait, since a starved job still queues behind earlier ones."""
_STRETCHES = 4  # the longest wait is averaged over these parts, so no bad week sets the scale
_REPLAYS_PER_EPOCH = 50  # roughly, for the ranker; training gets half of the effort


def starve_bounds(waits: NDArray[np.int64], options: AdviceOptions) -> list[int]:
    """Return the values of `starve` to try, shortest first, scaled to the baseline's `waits`."""
    edges = np.linspace(0, len(waits), _STRETCHES + 1).astype(int)
    longest = float(np.mean(np.maximum.reduceat(waits, edges[:-1])))
    # A promise already caps each job's wait, so the bound can be looser.
    allowed = options.max_wait_ratio * longest * (2 if options.promises else 1)
    return sorted({_rounded(allowed * share) for share in _SHARES_OF_ALLOWED_WAIT})


def training_bound(bounds: list[int]) -> int:
    return bounds[len(bounds) // 2]  # models are trained with the middle bound


def promising() -> list[Policy]:
    """Return the classic candidates that promise each job a start time."""
    ordered = ("pc:sjf", "pc:saf", "dc:sjf", "dc:saf", "dc:wfp3")
    specs = ("conservative", "pc", "dc", *ordered, *(f"{each},predict=last2" for each in ordered))
    return [parse_policy(spec) for spec in specs]


def backfilling(bounds: list[int]) -> Iterator[Policy]:
    """Yield the default classic candidates. Orders that can starve a job get each of the bounds."""
    yield from map(parse_policy, ("easy", "dc:sjf", "dc:saf"))
    for order, predict, backfill in product(
        ("fcfs", "sjf", "saf", "wfp3"), (None, "last2"), (None, ORDERS["sjf"])
    ):
        policy = Policy("easy", ORDERS[order], predict=predict, backfill=backfill)
        yield policy
        if order != "fcfs":
            yield from (replace(policy, starve=bound) for bound in bounds)


def trained_models(
    workload: Workload,
    bounds: list[int],
    general: Model | None,
    options: AdviceOptions,
    threads: int | None,
    progress: Progress,
) -> Iterator[Model]:
    """Train each agent once, and yield its model with each starve bound that it can take.

    The ranker starts from `general`, if that is given.
    """
    simple = best_simple_policy(workload, options.metric, threads, progress)
    starve = spell_duration(training_bound(bounds))
    epochs = max(options.effort // (2 * _REPLAYS_PER_EPOCH), 1)
    for agent in options.trained:
        settings = AGENT_TYPES[agent].advice_settings(starve, options.promises, epochs)
        start, tried = None, bounds
        if general and agent == general.agent:
            # The general knobs were tuned for slowdown on far more jobs than one log has, so the
            # log adapts only the network. Its own bound on waits is tried with looser caps too.
            settings["epochs"] = 1 if options.metric == general.settings.metric else epochs
            start, tried = general, sorted({*bounds, _rounded(1.5 * bounds[-1]), GENERAL_STARVE})
        settings |= {"metric": options.metric, "seed": options.seed}
        model = train_candidate(simple, workload, agent, settings, threads, progress, start)
        yield from starve_variants(model, tried)


def _rounded(seconds: float) -> int:
    return min(_ROUND_TIMES, key=lambda each: abs(math.log(each / max(seconds, 1))))
