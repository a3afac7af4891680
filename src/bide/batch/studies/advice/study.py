"""Runs the steps of `bide advise`: choose on the first half of a log, then test on the second."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Protocol

from bide.batch.agents.model import GENERAL, GENERAL_FILE, Model, jobs_seen, load, revalidated
from bide.batch.policy.spec import Policy, parse_policy
from bide.batch.studies.advice import candidates, holdout
from bide.batch.studies.advice.options import AdviceOptions
from bide.batch.studies.advice.successive_halving import (
    Standing,
    SuccessiveHalving,
    winner,
    with_prior,
    without_families,
)
from bide.batch.studies.comparison import Comparison, Evaluator, Run, Site, run_all
from bide.batch.studies.effort import left_out_row
from bide.batch.studies.schedulers import Scheduler, baselines_of, label_of
from bide.batch.studies.trial import Outcome, Trial
from bide.batch.workload.jobs import Workload
from bide.common.errors import InputError, caveat
from bide.common.progress import Progress, numbered
from bide.common.specs import as_policy
from bide.common.units import counted
from bide.io.sources import PathLike
from bide.io.writing import check_writable

_SHOWN_WITH_PROMISES = ("conservative", "dc:sjf")
_STAGES = 4  # of progress: a first replay, training, choosing and testing
_ALLOWANCES = 2  # of work for a replay of one half. Advice may take longer than a comparison.


class Deployment(NamedTuple):
    """The configuration lines that put a policy in place at a site, and warnings about them."""

    lines: Sequence[str] = ()
    cautions: Sequence[str] = ()


class ResourceManager(Protocol):
    """What advice needs to know of the software that schedules a site's jobs.

    Only `deployable` advice uses the methods. `bide.slurm.studies.advice` implements them.
    """

    @property
    def policy(self) -> Policy | None:
        """The policy that the site runs now, if that is known."""

    def candidates(self, workload: Workload) -> Iterable[Policy]:
        """Return the policies to try, all of which the resource manager can be set to run."""

    def as_deployed(self, scheduler: Scheduler) -> Policy:
        """Return a user's own candidate as the site would run it, or raise an InputError."""

    def deployment(self, policy: Policy, baseline: Policy, workload: Workload) -> Deployment:
        """Return how to change from `baseline` to `policy`, which was tested on `workload`."""


class Choice(NamedTuple):
    """What was chosen on the first half of the log."""

    winner: Scheduler
    within_limits: bool  # False if no candidate stayed within them, so the best trade-off won
    best_classic: Scheduler  # what would have won among the built-in policies alone
    best_model: Model | None
    standings: list[Standing]


class _Field(NamedTuple):
    """The candidates, and how they did on the first half."""

    past: Workload
    bounds: list[int]  # the values of `starve` that were tried
    classics: Sequence[Scheduler]
    models: Sequence[Model]
    required: Sequence[Scheduler]  # those that are never left out
    standings: list[Standing]
    too_slow: list[Scheduler]  # each stands for all that differ from it only in `starve`


class AdviceResult(NamedTuple):
    options: AdviceOptions
    recommended: Scheduler | None  # the first half's winner, or None if there can be no verdict
    reasons: list[str]  # why the log cannot support a verdict
    choice: Choice | None  # None if the log was too weak to choose on
    saved: bool  # whether the best model was written to a file
    comparison: Comparison  # the second half under the baseline, the winner and those beside them
    evidence: holdout.Evidence
    deployment: Deployment

    @property
    def model(self) -> Model | None:
        return self.choice.best_model if self.choice else None

    @property
    def period(self) -> str:
        """The length of the evidence's periods: "week", or "day" in a short log."""
        return self.comparison.trials[0].units.removesuffix("s")


@dataclass
class AdviceStudy:
    """A request for advice. Making one checks all that can be checked before a log is read."""

    options: AdviceOptions
    manager: ResourceManager
    site: Site | None = None  # the site's configuration, to show with the results
    own: Sequence[Scheduler] = ()  # further candidates that the user gave
    out: PathLike | None = None  # the file that the best model is saved to
    anonymous: bool = False  # do not name the saved model by its path, which may hold a name

    def __post_init__(self) -> None:
        if self.out is not None:
            if not self.options.trained:
                why = "--deployable" if self.options.deployable else "--agents none"
                raise InputError(f"--out keeps a model, and {why} trains none. Drop one of them.")
            check_writable(self.out)
        if self.options.deployable:
            self.own = [self.manager.as_deployed(each) for each in self.own]
        for each in self.own:
            policy = each.settings.policy if isinstance(each, Model) else each
            if self.options.promises and not policy.promises:
                raise InputError(
                    f"{label_of(each)} promises no start times. Drop it or --promises."
                )

    @property
    def baseline(self) -> Policy:
        return self.manager.policy or Policy("easy")

    def run(self, workload: Workload, threads: int | None, progress: Progress) -> AdviceResult:
        baseline, unseen = self.baseline, holdout.second_half(workload)
        self._require_unseen(unseen)
        stages = [numbered(progress, number + 1, _STAGES) for number in range(_STAGES)]

        reasons, field = list(holdout.check_jobs(workload)), None
        if not reasons:
            today = Trial(holdout.first_half(workload)), baseline
            known = run_all([today], "Replaying the first half", threads, stages[0])
            reasons += holdout.check_waiting("first", known[today])
            if not reasons:
                field = self._field(known, self._general_ranker(unseen), threads, stages)
        if self.out is not None and field is None:
            caveat(f"No model was trained, so {self.out} was not written.")

        trial = Trial(unseen, seed=self.options.seed)
        at_loads = holdout.at_three_loads(trial)
        choice, known = self._winner(field, at_loads, threads, stages[3]) if field else (None, {})
        comparison = self._compare(trial, field, choice, known, threads, stages[3])
        if choice:
            reasons += holdout.check_waiting("second", comparison.outcomes[trial, baseline])
            reasons += holdout.check_days(trial)

        chosen = choice.winner if choice and not reasons else None
        evidence, deployment = holdout.Evidence("unsupported" if reasons else "keep"), Deployment()
        if chosen is not None and chosen != baseline:
            evidence = holdout.evidence_for(chosen, comparison, at_loads, self.options)
        if self.options.deployable and isinstance(chosen, Policy):
            deployment = self.manager.deployment(chosen, baseline, unseen)
        saved = self.out is not None and choice is not None
        return AdviceResult(
            self.options, chosen, reasons, choice, saved, comparison, evidence, deployment
        )

    def _require_unseen(self, unseen: Workload) -> None:
        for each in self.own:
            if isinstance(each, Model) and (seen := jobs_seen(each, unseen)):
                raise InputError(
                    f"{each.label} was trained on {counted(seen, 'job')} of the second half, "
                    "which must stay unseen. Train it with --part 0:0.5."
                )

    def _general_ranker(self, unseen: Workload) -> Model | None:
        """Return the model that the ranker starts from, or None to train it on this log alone."""
        if "ranker" not in self.options.trained or self.options.promises:
            return None
        general = load(GENERAL_FILE)
        if jobs_seen(general, unseen):
            caveat("The general ranker has seen jobs of the second half, so a new one is trained.")
            return None
        return general

    @property
    def _must_train(self) -> bool:
        return self.options.agents is not None or self.out is not None

    def _field(
        self,
        known: dict[Run, Outcome],
        general: Model | None,
        threads: int | None,
        stages: Sequence[Progress],
    ) -> _Field:
        """Train the models, and rank all candidates. This sees only the first half.

        `known` has the baseline's replay of that half.
        """
        [(trial, baseline)], options = known, self.options
        past = trial.workload
        bounds = candidates.starve_bounds(known[trial, baseline].wait, options)
        if options.promises:
            classics = candidates.promising()
        elif options.deployable:
            classics = [self.baseline, *self.manager.candidates(past)]
        else:
            classics = [self.baseline, *candidates.backfilling(bounds)]
        models, too_slow = list[Model](), list[Scheduler]()
        if options.trained and not self._can_train(known, threads, stages[0]):
            too_slow.append(load(GENERAL))
        elif options.trained:
            models += candidates.trained_models(past, bounds, general, options, threads, stages[1])
        required = [classics[0], *self.own, *(models if self._must_train else ())]
        halving = SuccessiveHalving(past, self.baseline, options, threads, stages[2], required)
        standings = halving.run(list(dict.fromkeys([*classics, *self.own, *models])))
        too_slow += halving.too_slow
        return _Field(past, bounds, classics, models, required, standings, too_slow)

    def _can_train(
        self, known: dict[Run, Outcome], threads: int | None, progress: Progress
    ) -> bool:
        """Tell whether a policy that costs as much as the ranker gets through the first half."""
        if self._must_train:
            return True
        [(trial, _)] = known
        general = replace(load(GENERAL), label="the general ranker")
        alike = parse_policy("dc:sjf") if self.options.promises else general
        step, runs = "Checking that training would not take too long", [*known, (trial, alike)]
        return runs[-1] in run_all(runs, step, threads, progress, known, [alike], _ALLOWANCES)

    def _winner(
        self, field: _Field, at_loads: Sequence[Trial], threads: int | None, progress: Progress
    ) -> tuple[Choice, dict[Run, Outcome]]:
        """Return the first half's choice, with its replays of the second half at each load.

        A winner that is too slow there gives way to the next. So the second half can rule out a
        policy by the work that its replay takes, but never by its figures.
        """
        known: dict[Run, Outcome] = {}
        while True:
            choice = self._save_model(self._choose(field, threads))
            if choice.winner == self.baseline:
                return choice, known
            runs = list(product(at_loads, (self.baseline, choice.winner)))
            step, optional = "Testing on the second half", self._optional(field, [choice.winner])
            known = run_all(runs, step, threads, progress, known, optional, _ALLOWANCES)
            if all(run in known for run in runs):
                return choice, known
            field.too_slow.append(choice.winner)

    def _optional(self, field: _Field | None, schedulers: Sequence[Scheduler]) -> list[Scheduler]:
        """Return those of the schedulers that may be left out."""
        return [
            each
            for each in schedulers
            if each not in (field.required if field else ())
            and not (self._must_train and isinstance(each, Model))
        ]

    def _choose(self, field: _Field, threads: int | None) -> Choice:
        everyone = [each.candidate for each in field.standings]
        kept = without_families(everyone, field.too_slow, field.required)
        standings = [each for each in field.standings if each.candidate in kept]

        def best(among: Sequence[Scheduler]) -> Scheduler:
            rivals = [each for each in standings if each.candidate in among]
            return winner(rivals, self.baseline).candidate

        first = winner(standings, self.baseline)
        if self.options.metric == "bsld" and first.candidate not in self.own:
            first = with_prior(first, standings)
        choice = Choice(first.candidate, first.excess == 0, best(field.classics), None, standings)
        if not any(each in kept for each in field.models):
            return choice
        model = best(field.models)
        assert isinstance(model, Model)
        final = revalidated(model, field.past, candidates.training_bound(field.bounds), threads)
        return _with_model(choice._replace(best_model=model), final)

    def _save_model(self, choice: Choice) -> Choice:
        """Write the best model to `out`, and return the choice with the model named after it."""
        if self.out is None or choice.best_model is None:
            return choice
        choice.best_model.save(self.out)
        if self.anonymous:
            return choice
        return _with_model(choice, replace(choice.best_model, label=as_policy(self.out)))

    def _compare(
        self,
        trial: Trial,
        field: _Field | None,
        choice: Choice | None,
        known: dict[Run, Outcome],
        threads: int | None,
        progress: Progress,
    ) -> Comparison:
        """Compare on the second half. Its `left_out` has all that was too slow in any stage."""
        shown = self._compared(choice)
        optional = self._optional(field, shown)
        evaluator = Evaluator([trial], shown, site=self.site, optional=optional)
        found = evaluator.run(threads, progress, known)
        ran = [each for _, each in found.runs]
        slow = [*(field.too_slow if field else ()), *(each for each in shown if each not in ran)]
        rows = [
            left_out_row(f"the {each.agent}", "--agents", each.agent)
            if isinstance(each, Model)
            else left_out_row(str(each), "--policy", str(each))
            for each in slow
        ]
        return found._replace(left_out=list({row["policy"]: row for row in rows}.values()))

    def _compared(self, choice: Choice | None) -> list[Scheduler]:
        """List the policies to replay on the second half, with the baseline first."""
        shown: list[Scheduler] = [self.baseline, Policy("easy")]
        if choice:
            shown += [choice.winner, choice.best_classic]
            shown += map(parse_policy, _SHOWN_WITH_PROMISES if self.options.promises else ())
            shown += [choice.best_model] if choice.best_model else []
            for model in [each for each in shown if isinstance(each, Model)]:
                shown += baselines_of(model).values()
        return list(dict.fromkeys(shown))


def _with_model(choice: Choice, model: Model) -> Choice:
    """Replace the best model, and the winner too if that model won."""
    won = choice.winner is choice.best_model
    return choice._replace(winner=model if won else choice.winner, best_model=model)
