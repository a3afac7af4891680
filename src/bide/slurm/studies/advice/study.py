"""`bide advise` on a site: chooses on the first half of its jobs, and judges on the second."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from bide.batch.agents.model import Model, jobs_seen
from bide.batch.metrics import bounded_slowdown
from bide.batch.policy.spec import LARGEST_BOUND
from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.studies.effort import (
    Meter,
    TooSlowError,
    allowance,
    left_out_row,
    left_out_sentence,
)
from bide.batch.studies.schedulers import Scheduler, label_of
from bide.batch.workload.jobs import column
from bide.common.errors import InputError
from bide.common.progress import Progress, numbered
from bide.common.units import HOUR, MINUTE, counted, period
from bide.render.parts import Row
from bide.slurm.scheduler.steering import by_ranker, unsteerable
from bide.slurm.site.changes import difference
from bide.slurm.studies.advice.deployment import Deployment, deployment
from bide.slurm.studies.advice.levers import Levers, Settings
from bide.slurm.studies.advice.limits import Limits
from bide.slurm.studies.advice.options import SiteOptions
from bide.slurm.studies.advice.search import Candidate, Search, Standing
from bide.slurm.studies.scenarios import (
    TODAY,
    Compared,
    Pairing,
    Scenario,
    UserRules,
    adapt,
    compare_scenarios,
    replay,
)
from bide.slurm.studies.scenarios.comparison import estimated_seconds
from bide.slurm.studies.scenarios.pairing import Waits
from bide.slurm.studies.workload import SiteWorkload

SETTINGS, STEERING, SIMPLE = "settings", "steering", "simple steering"
_FEWEST_JOBS = 500
_LEAST_WAITING, _LEAST_BSLD = 0.02, 1.05  # With less, no change has anything to gain.
_SHARES = {"regression": 0.4, SETTINGS: 0.3, STEERING: 0.3}  # of the effort
LEAST_GAIN = 0.03  # A smaller one is not worth a change, or a daemon.
_TERMS = ((3, 1.0), (3, 0.5), (1, 1.0))
"""The bound of steering over that of a setting, and `starve` over today's longest wait."""
_SIMPLE_ORDERS, _SIMPLE_COPIES = ("saf", "sjf"), 10
# Each site is replayed on the second half for this many seconds per unit of effort.
_JUDGING_SECONDS, _MOST_REPLAYS, _FEWEST_WITHOUT_PERIODS = 0.005, 20, 4
_STAGES = 3  # of progress: a first replay, choosing and judging
_ALLOWANCES = 4  # of work for a steered replay of the second half
_RULES = UserRules(too_long="reject")


class Choice(NamedTuple):
    """What was chosen on the first half."""

    candidates: dict[str, Candidate]  # for each scenario that is worth judging
    recommended: str | None
    no_steering: str | None  # a sentence that says why there is no answer with steering
    tuning: list[Row]
    left_out: Sequence[Row] = ()  # steering, if it was too slow to judge


class SiteAdviceResult(NamedTuple):
    options: AdviceOptions
    site_options: SiteOptions
    reasons: list[str]  # why the log cannot support a verdict
    choice: Choice
    results: list[Row]  # today, each of the two answers, and the simple steering if there is one
    deployments: dict[str, Deployment]
    compared: Compared  # the sites that differ, on the second half

    @property
    def verdict(self) -> str:
        if self.reasons:
            return "unsupported"
        return self.row(self.choice.recommended)["verdict"] if self.choice.recommended else "keep"

    @property
    def answers(self) -> list[Row]:
        rows = map(self.row, () if self.reasons else (SETTINGS, STEERING))
        return [row for row in rows if row["verdict"] != "keep"]

    @property
    def is_far(self) -> bool:
        """Whether the replay of today's site is far from the record."""
        return bool(self.compared.fidelity and self.compared.fidelity["verdict"] == "far")

    @property
    def worth_doing(self) -> list[Row]:
        """Each answer that kept the limits, and gained over the simpler one before it."""
        name, rows = self.options.figure, [self.row(TODAY)]
        for row in () if self.is_far else self.answers:
            if row["verdict"] != "over_limit" and row[name] < (1 - LEAST_GAIN) * rows[-1][name]:
                rows.append(row)
        return rows[1:]

    @property
    def deployed(self) -> Deployment:
        """The simplest answer that is worth doing, or else today's site."""
        return self.deployments[next((row["scenario"] for row in self.worth_doing), TODAY)]

    def row(self, scenario: str) -> Row:
        return next(each for each in self.results if each["scenario"] == scenario)


@dataclass
class SiteAdviceStudy:
    """A request for advice. Making one checks all that can be checked before a log is read."""

    options: AdviceOptions
    site_options: SiteOptions
    own: Sequence[Scheduler] = ()  # a ranker to steer with, in place of the general one

    def __post_init__(self) -> None:
        if self.options.promises:
            raise InputError(
                "Slurm promises no start times, so --promises does not apply to a site."
            )
        for name in set(self.options.trained) - {"ranker"}:
            raise InputError(f"{name} cannot steer a site. Give --agents ranker or none.")
        for each in self.own:
            if not (isinstance(each, Model) and each.agent == "ranker") or len(self.own) > 1:
                raise InputError(
                    f"{label_of(each)}: on a site, --policy names one ranker to steer with. To try "
                    "other policies, run 'bide compare', and for other settings 'bide whatif'."
                )
            if not self.options.trained:
                raise InputError(
                    "--policy is for steering, which --deployable or --agents forbids."
                )

    @property
    def _model(self) -> Model | None:
        return next((each for each in self.own if isinstance(each, Model)), None)

    def run(
        self, workload: SiteWorkload, threads: int | None, progress: Progress
    ) -> SiteAdviceResult:
        unseen, today = cast(SiteWorkload, workload.part(0.5, 1)), workload.site
        if self._model and (seen := jobs_seen(self._model, unseen)):
            raise InputError(
                f"{self._model.label} was trained on {counted(seen, 'job')} of the second half, "
                "which must stay unseen. Train it with --part 0:0.5."
            )
        stages = [numbered(progress, number + 1, _STAGES) for number in range(_STAGES)]
        choice, reasons, seconds = Choice({}, None, None, []), [], 0.0
        deployments = dict.fromkeys((TODAY, SETTINGS, STEERING), deployment(today, today))
        if len(workload) < _FEWEST_JOBS:
            reasons.append(
                f"Too few jobs: it has {len(workload):,}, and advice needs {_FEWEST_JOBS}. "
                "Export a longer span."
            )
        else:
            past = _first_half(workload)
            whole = adapt(past, Scenario(TODAY, past.site))
            run = replay(
                whole, progress=lambda _, done: stages[0]("Replaying the first half", done)
            )
            reasons, seconds = (
                list(_little_waiting("first", past, run.wait)),
                estimated_seconds(whole, run),
            )
        if not reasons:
            levers = Levers(past, run.wait, self.site_options)
            search = Search(
                past, levers, seconds, self.options, self.site_options, threads, stages[1]
            )
            choice = self._choose(search, float(np.nanmax(run.wait)))
            if STEERING in choice.candidates and self._is_too_slow(
                search, choice, unseen, stages[2]
            ):
                choice = _without_steering(choice)
            for label, each in choice.candidates.items():
                wanted = replace(search.site_of(each), outages=today.outages)
                deployments[label] = deployment(
                    today, wanted, each.steering and each.steering.command()
                )
        scenarios = [
            Scenario(label, deployments[label].site, steering=each.steering)
            for label, each in choice.candidates.items()
        ]
        replays = self._replays(unseen, seconds)
        compared = compare_scenarios(
            unseen, scenarios, _RULES, replays=replays, seed=self.options.seed, threads=threads,
            progress=stages[2],
        )  # fmt: skip
        if not reasons:
            reasons += _little_waiting("second", unseen, compared.waits[0])
        if reasons:
            choice = choice._replace(recommended=None)
        if STEERING not in choice.candidates:
            deployments[STEERING] = deployments[SETTINGS]
        results = list(self._results(compared, deployments))
        found = reasons, choice, results, deployments, compared
        return SiteAdviceResult(self.options, self.site_options, *found)

    def _choose(self, search: Search, longest_wait: float) -> Choice:
        """This sees only the first half."""
        standings = search.halving(search.promising(_SHARES["regression"]), _SHARES[SETTINGS])
        plain = Candidate(Settings())
        if standings and _is_worth_it(standings[0]):
            plain = standings[0].candidate
        chosen = {SETTINGS: plain} if plain.settings != Settings() else {}
        recommended, why, levers = next(iter(chosen), None), None, search.levers
        if not self.options.trained or levers.bound < 1:
            return Choice(chosen, recommended, None, _tuning(search, standings))
        if why := unsteerable(levers.steerable(levers.today)):
            why = f"This site cannot be steered. {why}"
            return Choice(chosen, recommended, why, _tuning(search, standings))

        steered = search.halving([*self._steered(levers, plain, longest_wait)], _SHARES[STEERING])
        best, copies = steered[0], len(steered[0].logs)
        if not _is_worth_it(best):
            why = "On the first half, steering gave no clear gain within the limits."
            return Choice(chosen, recommended, why, _tuning(search, standings + steered))
        orders = (replace(best.candidate.steering, model=None, order=e) for e in _SIMPLE_ORDERS)
        simple = [
            search.standing(best.candidate._replace(steering=each), min(copies, _SIMPLE_COPIES))
            for each in orders
        ]
        chosen |= {STEERING: best.candidate, SIMPLE: min(simple, key=lambda e: e.score).candidate}
        if not recommended or _is_worth_it(best, search.standing(plain, copies)):
            recommended = STEERING
        return Choice(chosen, recommended, None, _tuning(search, standings + steered + simple))

    def _is_too_slow(
        self, search: Search, choice: Choice, unseen: SiteWorkload, progress: Progress
    ) -> bool:
        """Tell whether steering that was not asked for takes far too long on the second half."""
        if self.own or self.options.agents is not None:
            return False
        steered = choice.candidates[STEERING]
        site = replace(search.site_of(steered), outages=unseen.site.outages)
        step = "Checking that steering would not take too long"

        def work(scenario: Scenario, meter: Meter) -> float:
            def paused(_: str, done: float) -> None:
                meter.pause()
                progress(step, max(done, meter.share_used))

            replay(adapt(unseen, scenario, _RULES), progress=paused)
            return meter.work

        today = cache(lambda: work(Scenario(TODAY, unseen.site), Meter(unseen)))
        meter = Meter(unseen, _ALLOWANCES * allowance(unseen), today)
        try:
            work(Scenario(STEERING, site, steering=steered.steering), meter)
        except TooSlowError:
            return True
        return False

    def _steered(self, levers: Levers, plain: Candidate, longest: float) -> Iterator[Candidate]:
        """Yield the ways to steer, each on the winning settings and on fewer of them.

        Steering does the work of the weight for size. It also puts short jobs first, and those
        lose more than they gain if young jobs may not reserve nodes.
        """
        ranker = by_ranker(self._model, every=period("--every", self.site_options.every))
        first = levers.usual()[:1] * (plain.settings == Settings())
        reserving = next(iter(first), plain.settings)._replace(
            reservations=None, reserve_after=None
        )
        bases = dict.fromkeys([plain.settings, reserving, reserving._replace(size=None)])
        for settings, (bound, starve) in product(filter(levers.site, bases), _TERMS):
            steering = replace(
                ranker,
                bound=min(math.ceil(bound * levers.bound), LARGEST_BOUND),
                starve=HOUR * math.ceil(starve * longest / HOUR),
            )
            yield Candidate(settings, steering)

    def _replays(self, unseen: SiteWorkload, seconds: float) -> int:
        fewest = 1 if Pairing(column(unseen, "submit")).units else _FEWEST_WITHOUT_PERIODS
        affordable = seconds and self.options.effort * _JUDGING_SECONDS // seconds
        return int(np.clip(affordable, fewest, _MOST_REPLAYS))

    def _results(self, compared: Compared, deployments: dict[str, Deployment]) -> Iterator[Row]:
        """An answer that changes nothing repeats the row before it."""
        limits, today = (
            Limits(compared.workload, self.options, self.site_options),
            compared.results[0],
        )
        places, place = {row["scenario"]: at for at, row in enumerate(compared.results)}, 0
        for label, deployed in deployments.items():
            place = places.get(label, place)
            rows = list(limits.rows(compared.waits[place], compared.waits[0]))
            row = compared.results[place] | deployed.keys() | {"scenario": label, "limits": rows}
            is_change = label in places and label != TODAY
            yield row | {"verdict": self._verdict(row, today, compared) if is_change else "keep"}

    def _verdict(self, row: Row, today: Row, compared: Compared) -> str:
        stranded = (sum(each["jobs"] for each in side["never_ran"]) for side in (row, today))
        loses_jobs = row["rejected"] or next(stranded) > next(stranded)
        if loses_jobs or not all(each["holds"] for each in row["limits"]):
            return "over_limit"
        high = row[f"{self.options.figure}_ratio_high"]
        return (
            "holds" if compared.intervals_over and high is not None and high < 1 else "unconfirmed"
        )


def _without_steering(choice: Choice) -> Choice:
    left_out = [left_out_row(STEERING, "--agents", "ranker")]
    why = f"{left_out_sentence(left_out)} To judge it all the same, add --agents ranker."
    kept = {label: each for label, each in choice.candidates.items() if label == SETTINGS}
    return Choice(kept, next(iter(kept), None), why, choice.tuning, left_out)


def _first_half(workload: SiteWorkload) -> SiteWorkload:
    """Copies at a lower load last longer, and must not run into later outages."""
    past = cast(SiteWorkload, workload.part(0, 0.5))
    outages = tuple(each for each in past.site.outages if each.begin <= past.jobs["submit"][-1])
    return replace(past, site=replace(past.site, outages=outages))


def _little_waiting(half: str, workload: SiteWorkload, wait: Waits) -> Iterator[str]:
    wait = np.nan_to_num(wait)
    waiting, bsld = np.mean(wait > MINUTE), bounded_slowdown(wait, column(workload, "run")).mean()
    if waiting < _LEAST_WAITING or bsld < _LEAST_BSLD:
        yield (
            f"Hardly any waiting: in a replay of its {half} half, {waiting:.1%} of the jobs wait "
            f"over a minute, and the mean slowdown is {bsld:.2f}. Ask about a higher --load."
        )


def _is_worth_it(one: Standing, other: Standing | None = None) -> bool:
    """Tell whether it is within the limits, and clearly better than the other or than today."""
    logs = one.logs - (other.logs if other else 0)
    error = logs.std(ddof=1) / math.sqrt(len(logs))
    return bool(one.excess == 0 and logs.mean() < -max(LEAST_GAIN, 2 * error))


def _tuning(search: Search, standings: list[Standing]) -> list[Row]:
    return [
        {
            "change": list(difference(search.levers.today, search.site_of(candidate)).lines),
            "steering": candidate.steering and str(candidate.steering),
            "copies": len(logs),
            "ratio": math.exp(logs.mean()),
            "within_limits": excess == 0,
        }
        for candidate, logs, excess in standings
    ]
