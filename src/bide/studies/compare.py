"""Policies side by side on the same jobs."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import polars as pl

from bide.batch.agents.model import Model
from bide.batch.workload import Workload
from bide.errors import InputError
from bide.parallel import parallel_map
from bide.progress import Progress, silent
from bide.studies.contestants import (
    Contestant,
    PolicyLike,
    driver_of,
    resolve,
    warn_if_unfair,
    yardsticks,
)
from bide.studies.trial import Outcome, Trial, Windows

DEFAULT_POLICIES = (
    "easy",
    "strict",
    "easy,backfill=sjf",
    "easy:sjf",
    "easy:saf",
    "easy:wfp3",
    "easy:sjf,starve=2d",
    "easy:saf,starve=2d,backfill=sjf",
)

Row = dict[str, Any]


class Comparison(NamedTuple):
    results: list[Row]
    """The policies asked for, in that order, each against the first."""
    baselines: list[Row]
    """The models' bases and best simple policies, where they were not asked for."""
    learned: list[Row]
    """Each model against its base, and against its best simple policy."""


def compare(
    workload: Workload,
    policies: Iterable[PolicyLike] | None = None,
    *,
    windows: Windows = None,
    baselines: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """A row a policy, with its figures and their differences from the first policy's.

    `baselines` adds rows for each model's base and best simple policy.
    """
    if isinstance(policies, str | Model):
        policies = [policies]
    asked = [resolve(policy) for policy in (DEFAULT_POLICIES if policies is None else policies)]
    if not asked:
        raise InputError("there is no policy to compare. Name some, or pass None for the default.")
    found = run_comparison(Trial(workload, windows, seed), asked, baselines, threads, progress)
    frame = pl.DataFrame(found.results + found.baselines, infer_schema_length=None)
    return frame.cast({pl.Null: pl.Float64})


def run_comparison(
    trial: Trial,
    asked: Sequence[Contestant],
    baselines: bool,
    threads: int | None,
    progress: Progress,
    known: dict[Contestant, Outcome] | None = None,
) -> Comparison:
    """`known` has outcomes from this trial that need not be run again."""
    models = list(dict.fromkeys(each for each in asked if isinstance(each, Model)))
    for model in models:
        warn_if_unfair(model, trial.workload)
    pairs = [(m, role, p) for m in models if baselines for role, p in yardsticks(m).items()]
    added = list(dict.fromkeys(policy for _, _, policy in pairs if policy not in asked))

    outcomes = dict(known or {})
    todo = [each for each in dict.fromkeys([*asked, *added]) if each not in outcomes]
    done = run_all(trial, todo, "Replaying", threads, progress)
    outcomes |= zip(todo, done, strict=True)

    def row(each: Contestant) -> Row:
        return outcomes[each].row | trial.difference(outcomes[each], outcomes[asked[0]])

    learned = [
        {"policy": model.label, "role": role} | trial.difference(outcomes[model], outcomes[policy])
        for model, role, policy in pairs
    ]
    return Comparison([row(each) for each in asked], [row(each) for each in added], learned)


def run_all(
    trial: Trial,
    contestants: Sequence[Contestant],
    step: str,
    threads: int | None,
    progress: Progress,
) -> list[Outcome]:
    """Run each on the trial, side by side, as one step of progress."""
    done = [0.0] * len(contestants)

    def run(index: int) -> Outcome:
        def report(_: str, fraction: float) -> None:
            done[index] = fraction
            progress(step, sum(done) / len(done))

        report(step, 0)
        return trial.run(driver_of(contestants[index]), report)

    return parallel_map(run, range(len(contestants)), threads)
