"""Chooses among many policies by successive halving.

One replay depends on a few chance meetings of jobs, so each candidate is replayed on several
resampled copies of the workload. After each round the worse candidates are dropped, and the rest
get more copies. Every figure is a ratio to the baseline's on the same copy, kept as a logarithm.

With long queues the work is bounded: a round ends with fewer copies, and a candidate that is far
slower than the rest is left out.
"""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.batch.agents.model import Model, is_general
from bide.batch.engine.simulation import Simulator
from bide.batch.metrics import measure
from bide.batch.policy.spec import OPTIONS, Policy
from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.studies.effort import Meter, TooSlowError
from bide.batch.studies.schedulers import Scheduler, driver_of, spoken_label
from bide.batch.workload.jobs import Workload
from bide.batch.workload.resampling import resample
from bide.common.progress import Progress, SharedStep
from bide.common.units import MINUTE
from bide.runtime.threads import parallel_map

# Each round spends the same share of the effort, and keeps a third of the candidates.
_ROUNDS, _SHARE_KEPT = 3, 1 / 3
_MIN_NEW_COPIES = 2  # a standard deviation needs two
# A copy has half of the workload's jobs, within these bounds: enough to build up a queue, and few
# enough to replay quickly. Policies with many reservations replay at least ten times as slowly.
_MIN_JOBS, _MAX_JOBS, _MAX_JOBS_WITH_RESERVATIONS = 4000, 15_000, 6000
_WORK_PER_EFFORT = 0.1  # Ordinary logs need an eighth of this. See `effort.py` for the unit.
_WORK_PER_REPLAY = 2.0  # A default candidate that needs more for one copy is left out.
_REPLAYS_PER_BATCH = 100  # The work is checked between batches, since threads end in any order.
_MARGIN = {"max_wait": 1.5, "mean_wait": 0.5}
"""A limit must hold by this many standard deviations over the copies, not just on average."""
_DRIFT = {"max_wait": 0.2, "mean_wait": 0.0}
"""A further margin, since the two halves of a log differ more than copies of one half do."""
_MIN_GAIN = 0.03  # a more complex policy must gain about 3% to be worth recommending
_EXCESS_PENALTY = 3  # in a ranking, exceeding a limit by 1% cancels a gain of this many percent
_MODEL_COMPLEXITY = 10  # a trained model counts as more complex than any classic policy
_USUAL_LEAD, _LEAD_SPREAD = 0.25, 0.12
"""The prior's mean and standard deviation of log(best classic's bsld / general ranker's)."""
_LEAD_DRIFT = 0.12  # the standard deviation by which that differs between two periods of one log


class Standing(NamedTuple):
    """How one candidate did, on all the copies that it ran on."""

    candidate: Scheduler
    copies: int
    ratios: dict[str, float]  # for each figure, the geometric mean of its ratio to the baseline's
    log_ratios: NDArray[np.float64]  # for each copy, the log of the ratio of the figure to be cut
    excess: float  # how far it exceeds the limits with the margins added; 0 is safely within them
    mean_excess: float = 0.0  # how far it exceeds the limits on average, without the margins

    @property
    def score(self) -> float:
        """The sort key between rounds. A near miss of a limit may still prove safe later."""
        return float(self.log_ratios.mean()) + _EXCESS_PENALTY * self.excess

    @property
    def rank(self) -> tuple[int, bool, float]:
        """The final sort key: finalists first, then those within the limits, then by gain."""
        cost = float(self.log_ratios.mean()) + _EXCESS_PENALTY * self.mean_excess
        return -self.copies, self.excess > 0, cost


@dataclass
class SuccessiveHalving:
    workload: Workload
    baseline: Policy
    options: AdviceOptions
    threads: int | None
    progress: Progress
    required: Collection[Scheduler] = ()  # the candidates that are never left out
    too_slow: list[Scheduler] = field(default_factory=list)  # one of each family that was left out
    _logs: dict[tuple[Scheduler, int], dict[str, float]] = field(default_factory=dict)
    """The logarithms of the figures of each replay so far, by candidate and copy."""

    def run(self, candidates: Sequence[Scheduler]) -> list[Standing]:
        """Return each candidate's standing after its last round, sorted by `rank`."""
        standings, copies = dict[Scheduler, Standing](), 0
        for turn in range(_ROUNDS):
            copies = self._play_round(candidates, copies, turn)
            if not (candidates := without_families(candidates, self.too_slow, self.required)):
                break
            standings |= {each: self._standing(each, copies) for each in candidates}
            candidates = self._survivors([standings[each] for each in candidates])
        kept = without_families([*standings], self.too_slow, self.required)
        return sorted((standings[each] for each in kept), key=lambda each: each.rank)

    def _play_round(self, candidates: Sequence[Scheduler], begin: int, turn: int) -> int:
        """Replay the candidates on the copies from `begin` on, and return how many copies ran."""
        # Choosing gets half of the effort, and training the other half.
        effort, everyone = self.options.effort, list(dict.fromkeys([self.baseline, *candidates]))
        count = max(effort // (2 * _ROUNDS * len(candidates)), _MIN_NEW_COPIES)
        budget, spent, done = effort * _WORK_PER_EFFORT / _ROUNDS, 0.0, 0

        def report(step: str, share: float) -> None:
            self.progress(step, (turn + min(max(share, spent / budget), 0.99)) / _ROUNDS)

        step = SharedStep("Choosing", count * len(everyone), report)
        while done < count and (spent < budget or done < _MIN_NEW_COPIES):
            batch = min(max(_REPLAYS_PER_BATCH // len(everyone), 1), count - done)
            spent += self._replay(everyone, range(begin + done, begin + done + batch), step)
            everyone = without_families(everyone, self.too_slow, [self.baseline, *self.required])
            done += batch
        return begin + done

    def _replay(self, candidates: Sequence[Scheduler], numbers: range, step: SharedStep) -> float:
        """Replay each candidate on these copies, and return the work that this took."""
        slow = self.options.promises or self.options.deployable
        most = _MAX_JOBS_WITH_RESERVATIONS if slow else _MAX_JOBS
        jobs = min(max(len(self.workload) // 2, _MIN_JOBS), most)
        required = [each for each in candidates if each == self.baseline or each in self.required]
        others = [each for each in candidates if each not in required]
        works: dict[tuple[Scheduler, int], float] = {}

        def new_copy(number: int) -> Workload:
            rng = np.random.default_rng([self.options.seed, 0, number])
            return resample(self.workload, jobs, rng)

        def replay(run: tuple[Scheduler, int]) -> None:
            candidate, number = run
            allowed = math.inf if candidate in required else _WORK_PER_REPLAY
            meter = Meter(copies[number], allowed, lambda: max(works[e, number] for e in required))
            with step.task(spoken_label(candidate)), suppress(TooSlowError):
                simulator = Simulator(copies[number], driver_of(candidate))
                schedule = simulator.replay(progress=lambda *_: meter.pause())
                figures = measure(schedule, self.workload.procs)
                self._logs[run] = {
                    "mean_bsld": math.log(figures.mean_bsld),
                    # The added seconds avoid wild ratios in a copy where hardly anyone waits.
                    "mean_wait": math.log(figures.mean_wait + MINUTE / 6),
                    "max_wait": math.log(figures.max_wait + MINUTE),
                }
            works[run] = meter.work

        copies = dict(zip(numbers, parallel_map(new_copy, numbers, self.threads), strict=True))
        for some in (required, others):
            parallel_map(replay, product(some, numbers), self.threads)
        for run in product(others, numbers):
            if run not in self._logs and without_families(run[:1], self.too_slow):
                self.too_slow.append(run[0])
        return math.fsum(works.values())

    def _standing(self, candidate: Scheduler, copies: int) -> Standing:
        pairs = [(self._logs[candidate, n], self._logs[self.baseline, n]) for n in range(copies)]
        logs = {
            name: np.array([ours[name] - theirs[name] for ours, theirs in pairs])
            for name in self._logs[candidate, 0]
        }
        limits = [(name, math.log(limit)) for name, limit in self.options.limits.items()]
        excess = sum(max(_with_margin(name, logs[name]) - limit, 0) for name, limit in limits)
        mean_excess = sum(max(logs[name].mean() - limit, 0) for name, limit in limits)
        ratios = {name: math.exp(values.mean()) for name, values in logs.items()}
        return Standing(candidate, copies, ratios, logs[self.options.figure], excess, mean_excess)

    def _survivors(self, standings: list[Standing]) -> list[Scheduler]:
        """Keep the best third of the families, and whatever else the final choice may need.

        That is the family of the best model, the family that would win now, and the best
        candidate at each level of complexity.
        """
        ranked = [each.candidate for each in sorted(standings, key=lambda each: each.score)]
        families = list(dict.fromkeys(map(_family, ranked)))
        kept = set(families[: math.ceil(_SHARE_KEPT * len(families))])
        kept.update([_family(each) for each in ranked if isinstance(each, Model)][:1])
        kept.add(_family(min(standings, key=lambda each: each.rank).candidate))
        simplest = {_complexity(each, self.baseline): each for each in reversed(ranked)}
        return [each for each in ranked if _family(each) in kept or each in simplest.values()]


def winner(standings: Sequence[Standing], baseline: Policy) -> Standing:
    """Return the simplest finalist that is as safe as the best one, and not clearly worse."""
    best = standings[0]
    as_good = [
        each
        for each in standings
        if each.copies == best.copies
        and (each.excess == 0 or best.excess > 0)
        and each.mean_excess <= best.mean_excess
        and not _is_clear(each.log_ratios - best.log_ratios)
    ]
    return min(as_good, key=lambda each: _complexity(each.candidate, baseline))


def with_prior(chosen: Standing, standings: Sequence[Standing]) -> Standing:
    """Return the general ranker in place of a classic policy, if it is expected to do better later.

    One half of a log is weak evidence, however many copies of it are replayed. So the lead that the
    ranker shows here is averaged with its usual lead, each weighted by its precision. That never
    excuses a limit, and the ranker must clearly beat the baseline on this log.
    """
    safe = [
        each
        for each in standings
        if isinstance(each.candidate, Model) and is_general(each.candidate)
        if each.copies == chosen.copies and each.excess == 0
    ]
    if not safe or isinstance(chosen.candidate, Model):
        return chosen
    ranker = safe[0]
    if not _is_clear(-ranker.log_ratios):
        return chosen
    lead = chosen.log_ratios - ranker.log_ratios
    variance = lead.var(ddof=1) / len(lead) + _LEAD_DRIFT**2
    trust = _LEAD_SPREAD**2 / (_LEAD_SPREAD**2 + variance)
    return ranker if trust * lead.mean() + (1 - trust) * _USUAL_LEAD > _MIN_GAIN else chosen


def without_families(
    candidates: Sequence[Scheduler], slow: Collection[Scheduler], but: Collection[Scheduler] = ()
) -> list[Scheduler]:
    """Drop the candidates that differ from a `slow` one only in `starve`, `but` keep these."""
    families = set(map(_family, slow))
    return [each for each in candidates if each in but or _family(each) not in families]


def _is_clear(gains: NDArray[np.float64]) -> bool:
    """Return whether the mean gain is over `_MIN_GAIN`, and over two standard errors."""
    return bool(gains.mean() > max(_MIN_GAIN, 2 * gains.std(ddof=1) / math.sqrt(len(gains))))


def _with_margin(name: str, logs: NDArray[np.float64]) -> float:
    """Return the mean plus the margins. A policy that equals the baseline needs no margin."""
    if not logs.any():
        return 0.0
    return float(logs.mean() + math.hypot(_MARGIN[name] * logs.std(ddof=1), _DRIFT[name]))


def _complexity(candidate: Scheduler, baseline: Policy) -> int:
    """Count the options that differ from the baseline, or from plain `easy` if those are fewer.

    The weights of the multifactor order do not count separately.
    """
    if isinstance(candidate, Model):
        return _MODEL_COMPLEXITY
    names = [each.name for each in fields(Policy) if each.name != "custom"]
    counted = [name for name in names if name not in OPTIONS or not OPTIONS[name].of_multifactor]
    differences = min(
        sum(getattr(candidate, name) != getattr(other, name) for name in counted)
        for other in (baseline, Policy("easy"))
    )
    return 0 if candidate == baseline else min(1 + differences, _MODEL_COMPLEXITY - 1)


def _family(candidate: Scheduler) -> object:
    """Return a key shared by candidates that differ only in `starve`. They survive together."""
    if isinstance(candidate, Model):
        return candidate.agent, replace(candidate.settings.policy, starve=None)
    return replace(candidate, starve=None)
