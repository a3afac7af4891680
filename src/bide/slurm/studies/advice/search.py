"""Chooses settings and steering on resampled copies of the first half of a site's jobs.

One replay turns on chance about as much as on any one setting, and there are thousands of
combinations. So a regression first learns what each value adds, from replays of many different
combinations. Successive halving then decides among the few that it favours, on copies of their own.
Every figure is the logarithm of a ratio: to today's site on the same copy, or to a limit.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from polars import col

from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.workload.jobs import column
from bide.batch.workload.resampling import resample
from bide.common.progress import Progress
from bide.common.units import MINUTE, WEEK
from bide.runtime.threads import parallel_map
from bide.slurm.site.model import Site
from bide.slurm.site.short_partitions import routed, short_partitions
from bide.slurm.studies.advice.levers import Levers, Settings
from bide.slurm.studies.advice.limits import Limits
from bide.slurm.studies.advice.options import SiteOptions
from bide.slurm.studies.scenarios import Adapted, Run, Scenario, adapt, figures, replay
from bide.slurm.studies.scenarios.comparison import estimated_seconds
from bide.slurm.studies.scenarios.editing import IS_WAITING, could_run
from bide.slurm.studies.workload import SiteWorkload

_SECONDS_PER_EFFORT, _REPLAYS_PER_EFFORT = 0.05, 0.25  # The first to run out ends the search.
# A copy has a week's jobs, or fewer if the effort would then buy under one replay in fifteen.
_FEWEST_JOBS, _USUAL_JOBS, _FEWEST_REPLAYS_PER_EFFORT = 1500, 3000, 1 / 15
_PER_COPY = 6  # the combinations that the regression tries on each copy
_FINALISTS, _ROUNDS, _FEWEST_COPIES = 6, 3, 2
_EFFECT, _NOISE = 0.08, 0.2  # about what one value does to the metric, and what chance does
_MARGINS = {"max_wait": 1.5, "p90_wait": 1.0, "mean_wait": 0.5}
"""A limit must hold by this many standard deviations of a workload as long as the first half."""
_WELL_WITHIN = 0.5  # A wait that falls below this share of its limit must not widen the margin.
_DRIFT = 0.25  # Two halves differ by at least this share of the variance between copies.
_EXCESS_PENALTY = 3  # In a ranking, exceeding a limit by 1% cancels a gain of this many percent.
_PER_SETTING, _PER_SCRIPT = 0.01, 0.03  # what a change must gain to be worth it
_METRIC = ("all", "jobs", "metric")

Logs = dict[tuple[str, str, str], float]
"""The metric over today's, and for each limit the figure over what is allowed."""


class Candidate(NamedTuple):
    settings: Settings
    steering: Any = None


class Standing(NamedTuple):
    """How a candidate did, on all the copies that it ran on."""

    candidate: Candidate
    logs: NDArray[np.float64]  # of the metric, on each copy
    excess: float  # how far it exceeds the limits with their margins; 0 is safely within them

    @property
    def score(self) -> float:
        return (
            float(self.logs.mean()) + _EXCESS_PENALTY * self.excess + _cost(self.candidate.settings)
        )


def _cost(settings: Settings) -> float:
    needs_script = bool(settings.short and settings.short.parents)
    return (
        _PER_SETTING * sum(each is not None for each in settings[1:]) + _PER_SCRIPT * needs_script
    )


@dataclass
class Search:
    past: SiteWorkload
    levers: Levers
    seconds: float  # that a replay of all of `past` takes, as estimated from its work
    options: AdviceOptions
    site_options: SiteOptions
    threads: int | None
    progress: Progress

    def __post_init__(self) -> None:
        effort, submit = self.options.effort, column(self.past, "submit")
        weekly = len(submit) * WEEK / max(submit[-1] - submit[0], 1)
        affordable = len(submit) * _SECONDS_PER_EFFORT / _FEWEST_REPLAYS_PER_EFFORT / self.seconds
        self._jobs = int(
            min(max(min(max(weekly, _USUAL_JOBS), affordable), _FEWEST_JOBS), len(submit))
        )
        self._least_cost = _SECONDS_PER_EFFORT / _REPLAYS_PER_EFFORT
        self._budget, self.spent = effort * _SECONDS_PER_EFFORT, 0.0
        self._rng = np.random.default_rng([self.options.seed, 1])
        self._logs: dict[tuple[Candidate, int], Logs] = {}
        self._today: dict[int, Run] = {}
        self._copy = lru_cache(8)(self._new_copy)

    def promising(self, share: float) -> list[Candidate]:
        """Spend this share of the effort on the regression, and return the finalists.

        Each combination that is tried is the best under one draw from the regression's posterior,
        which is Thompson sampling. So the replays go where the answer is both good and in doubt.
        """
        model, end = _Regression(self.levers, self._rng), self.spent + share * self._budget
        for copy in count(-1, -1):  # The final rounds have the copies from 0 on.
            tried = list(islice(model.draws(1), _PER_COPY))
            self._replay(tried, [copy])
            if tried:
                model.add(tried, [self._logs[each, copy] for each in tried])
            if self.spent >= end or not tried:
                break
        best = [*islice(model.draws(0), 1), *islice(model.draws(0.7), _FINALISTS)]
        usual = map(Candidate, self.levers.usual())
        return list(dict.fromkeys([*list(dict.fromkeys(best))[:_FINALISTS], *usual]))

    def halving(self, candidates: Sequence[Candidate], share: float) -> list[Standing]:
        """Spend this share of the effort, and return the standings with the best first."""
        standings, copies, begin = dict[Candidate, Standing](), 0, self.spent
        for turn in range(1, _ROUNDS + 1) if candidates else ():
            end, fewest = begin + share * self._budget * turn / _ROUNDS, copies + 1
            while self.spent < end or copies < fewest:
                copies += _FEWEST_COPIES
                self._replay(candidates, range(copies - _FEWEST_COPIES, copies))
            standings |= {each: self.standing(each, copies) for each in candidates}
            ranked = sorted(candidates, key=lambda each: standings[each].score)
            safest = min(ranked, key=lambda each: standings[each].excess)
            candidates = list(dict.fromkeys([*ranked[: math.ceil(len(ranked) / 2)], safest]))
        return sorted(standings.values(), key=lambda e: (e.excess > 0, -len(e.logs), e.score))

    def standing(self, candidate: Candidate, copies: int) -> Standing:
        self._replay([candidate], range(copies))
        by_key = defaultdict(list)
        for copy in range(copies):
            for key, value in self._logs[candidate, copy].items():
                by_key[key].append(value)
        logs, share = np.array(by_key.pop(_METRIC)), max(self._jobs / len(self.past), _DRIFT)
        excess = sum(
            max(
                np.mean(each) + _MARGINS[key[2]] * np.std(each) * math.sqrt(share + 1 / len(each)),
                0,
            )
            for key, each in by_key.items()
            if len(each) >= copies / 4  # An account may be large only in a few copies.
        )
        return Standing(candidate, logs, float(excess))

    def site_of(self, candidate: Candidate) -> Site:
        site = self.levers.site(candidate.settings)
        assert site is not None
        return self.levers.steerable(site) if candidate.steering else site

    def _new_copy(self, number: int) -> tuple[Adapted, Limits]:
        rng = np.random.default_rng([self.options.seed, 0, abs(number), number < 0])
        copy: Any = resample(self.past, self._jobs, rng)
        # Of the earlier jobs, it needs those that are still there, and enough for fair share.
        ended = col("recorded_start") + col("run") < copy.first_submit
        older, recent = copy.background.head(-self._jobs), copy.background.tail(self._jobs)
        copy = replace(copy, background=older.filter(~ended).vstack(recent))
        return adapt(copy, Scenario("", copy.site)), Limits(copy, self.options, self.site_options)

    def _replay(self, candidates: Sequence[Candidate], copies: Sequence[int]) -> None:
        """Replay each candidate on those of the copies that it has not run on."""
        today = Candidate(Settings())
        for copy in copies:
            todo = [each for each in candidates if (each, copy) not in self._logs]
            if not todo:
                continue
            adapted, limits = self._copy(copy)
            every = list(dict.fromkeys([today] * (copy not in self._today) + todo))
            changed = [self._changed(adapted, each) for each in every]
            runs = dict(zip(every, parallel_map(replay, changed, self.threads), strict=True))
            before = self._today[copy] = self._today.get(copy) or runs[today]
            for each in todo:
                self._logs[each, copy] = self._logs_of(runs[each], before, adapted, limits)
            costs = (estimated_seconds(adapted, run) for run in runs.values())
            self.spent += sum(max(each, self._least_cost) for each in costs)
            what = "ways to steer" if any(each.steering for each in todo) else "settings"
            self.progress(f"Choosing: trying {what}", min(self.spent / self._budget, 1))

    def _changed(self, copy: Adapted, candidate: Candidate) -> Adapted:
        """Do what `adapt` does, without its checks for changes that advice never makes."""
        site = self.site_of(candidate)
        names = routed(copy.jobs, short_partitions(site, self.levers.today), IS_WAITING)
        jobs = copy.jobs.with_columns(partition=names)
        if candidate.settings.kept:
            jobs = jobs.filter(col("judged") | could_run(site, jobs))
        scenario = Scenario("", site, steering=candidate.steering)
        return replace(
            copy, scenario=scenario, workload=replace(copy.workload, site=site), jobs=jobs
        )

    def _logs_of(self, after: Run, today: Run, copy: Adapted, limits: Limits) -> Logs:
        # A job that never starts here counts as waiting far longer than any does today.
        stranded = np.isnan(after.wait) & ~np.isnan(today.wait)
        wait = np.where(stranded, 10 * np.nanmax(today.wait, initial=MINUTE), after.wait)
        waits, run = (wait[None] + 0 * today.wait, today.wait[None]), column(copy.workload, "run")
        ours, theirs = (figures(each, run)[self.options.figure] or 0 for each in waits)
        # The added seconds avoid wild ratios in a copy where hardly anyone waits.
        slack = MINUTE / 6
        added = slack if self.options.metric == "wait" or not theirs else 0
        logs = {_METRIC: math.log((ours + added) / (theirs + added))}
        for row in limits.rows(*waits):
            used = max((row["after"] + slack) / (row["allowed"] + slack), _WELL_WITHIN)
            logs[row["by"], row["group"], row["figure"]] = math.log(used)
        return logs


class _Regression:
    """A ridge regression of the metric and of each limit on the values of the levers."""

    def __init__(self, levers: Levers, rng: np.random.Generator) -> None:
        self._levers, self._rng = levers, rng
        sizes = [len(each) for each in levers.values]
        grid = np.indices(sizes).reshape(len(sizes), -1).T
        # Short partitions are of use only with a boost or with nodes, and those only with them.
        possible = np.zeros(sizes[:3], bool)
        for places in np.ndindex(*possible.shape):
            if places[0] and any(places[1:]):
                chosen = (values[at] for values, at in zip(levers.values, places, strict=False))
                possible[places] = levers.site(Settings(*chosen)) is not None
        possible[0, 0, 0] = True
        self._grid = grid[possible[tuple(grid.T[:3])]][1:]
        self._design = np.hstack(
            [np.eye(n)[each, 1:] for n, each in zip(sizes, self._grid.T, strict=True)]
        )
        scripts = np.array([bool(each and each.parents) for each in levers.values[0]])
        self._costs = (
            _PER_SETTING * (self._grid[:, 1:] > 0).sum(1) + _PER_SCRIPT * scripts[self._grid[:, 0]]
        )
        usual = levers.usual()[:1]
        pairs = zip(Settings._fields, levers.values, strict=True)
        self._expected = np.array(
            [
                -_EFFECT * any(getattr(each, name) == value for each in usual)
                for name, values in pairs
                for value in values[1:]
            ]
        )
        self._rows: dict[Candidate, int] = {}
        self._seen: dict[Any, list[tuple[Any, Any]]] = defaultdict(list)

    def add(self, tried: Sequence[Candidate], logs: Sequence[Logs]) -> None:
        """Take the results of one copy."""
        design = self._design[[self._rows[each] for each in tried]]
        for key in (key for key in logs[0] if all(key in each for each in logs)):
            self._seen[key].append((design, np.array([each[key] for each in logs])))

    def draws(self, doubt: float) -> Iterator[Candidate]:
        """Yield different combinations, each the best under a draw of `doubt` times the width."""
        mean, covariance, _ = self._fit(_METRIC)
        scores = self._costs.copy()
        for key in (key for key in self._seen if key != _METRIC):
            if len(self._seen[key]) >= len(self._seen[_METRIC]) / 4:
                slopes, _, level = self._fit(key)
                scores += (self._design @ slopes + level).clip(0)
        while np.isfinite(scores).any():
            noise = np.linalg.cholesky(covariance) @ self._rng.standard_normal(len(mean))
            for row in np.argsort(scores + self._design @ (mean + doubt * noise), kind="stable"):
                if np.isinf(scores[row]):
                    return
                scores[row] = np.inf
                values = zip(self._levers.values, self._grid[row], strict=True)
                candidate = Candidate(Settings(*(each[place] for each, place in values)))
                if self._levers.site(candidate.settings):
                    self._rows[candidate] = row
                    yield candidate
                    break
                self._costs[row] = np.inf

    def _fit(self, key: Any) -> tuple[Any, Any, float]:
        """Return the slopes, their covariance, and the intercept with the limit's margin.

        The slopes come from differences within a copy, since copies differ more than settings do.
        """
        seen, size = self._seen[key], self._design.shape[1]
        precision = np.eye(size) / _EFFECT**2
        moment = precision @ self._expected if key == _METRIC else np.zeros(size)
        for design, logs in seen:
            centred = (design - design.mean(axis=0)) / _NOISE**2
            precision += centred.T @ design
            moment += centred.T @ logs
        covariance = np.linalg.inv(precision)
        slopes = covariance @ moment
        left = np.concatenate([logs - design @ slopes for design, logs in seen] or [[0.0]])
        return slopes, covariance, float(left.mean() + _MARGINS.get(key[2], 0) * left.std() * 0.7)
