"""Policies side by side on the same jobs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bide.batch.agents.model import Model
from bide.batch.workload import Workload
from bide.errors import InputError, require_name
from bide.parallel import parallel_map
from bide.progress import Progress, silent
from bide.studies.breakdown import GROUPINGS, break_down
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
    "easy:sjf",
    "easy:wfp3",
    "easy:saf,starve=2d,backfill=sjf",
    "easy,predict=last2,backfill=sjf",
    "conservative",
    "dc:sjf",
)

Row = dict[str, Any]
Run = tuple[Trial, Contestant]


class Comparison(NamedTuple):
    results: list[Row]
    """For each machine size and load, the policies asked for, in that order."""
    baselines: list[Row]
    """The models' bases and best simple policies, where they were not asked for."""
    learned: list[Row]
    """Each model against its base, and against its best simple policy."""
    breakdowns: list[Row]


@dataclass(frozen=True)
class Contest:
    """One trial for each machine size and load, and who runs in each."""

    trials: Sequence[Trial]
    asked: Sequence[Contestant]
    baselines: bool = True
    by: Sequence[str] = ()

    def run(
        self, threads: int | None, progress: Progress, known: dict[Run, Outcome] | None = None
    ) -> Comparison:
        """`known` has outcomes that need not be run again."""
        models = list(dict.fromkeys(each for each in self.asked if isinstance(each, Model)))
        for model in models:
            warn_if_unfair(model, self.trials[0].workload)
        pairs = [
            (m, *yardstick) for m in models if self.baselines for yardstick in yardsticks(m).items()
        ]
        added = list(dict.fromkeys(policy for _, _, policy in pairs if policy not in self.asked))
        asked, beside = (list(product(self.trials, each)) for each in (self.asked, added))

        outcomes: dict[Run, Outcome] = dict(known or {})
        todo = [run for run in dict.fromkeys(asked + beside) if run not in outcomes]
        outcomes |= zip(todo, run_all(todo, "Replaying", threads, progress), strict=True)

        def with_first(trial: Trial, each: Contestant) -> tuple[Outcome, Outcome]:
            """A policy that has no rival is set against itself in the first trial."""
            alone = len(self.asked) + len(added) == 1
            return outcomes[trial, each], outcomes[
                self.trials[0] if alone else trial, self.asked[0]
            ]

        def row(trial: Trial, each: Contestant) -> Row:
            return outcomes[trial, each].row | trial.difference(*with_first(trial, each))

        learned = [
            {name: outcomes[trial, model].row[name] for name in ("policy", "procs", "load")}
            | {"role": role}
            | trial.difference(outcomes[trial, model], outcomes[trial, policy])
            for trial, (model, role, policy) in product(self.trials, pairs)
        ]
        breakdowns = [
            group
            for by, run in product(self.by, asked + beside)
            for group in break_down(run[0], *with_first(*run), by)
        ]
        return Comparison(
            [row(*run) for run in asked], [row(*run) for run in beside], learned, breakdowns
        )


def compare(
    workload: Workload,
    policies: Iterable[PolicyLike] | PolicyLike | None = None,
    *,
    procs: int | Iterable[int] | None = None,
    load: float | Iterable[float] = 1,
    windows: Windows = None,
    trim: float = 0,
    by: str | None = None,
    baselines: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """A row a policy, with its figures and their differences from the first policy's.

    `procs` and `load` may be lists, and every policy runs at each pair of them.
    `by` is width, request or user, and gives a row for each policy and group instead.
    `baselines` adds rows for each model's base and best simple policy.
    """
    asked = [resolve(each) for each in _listed(DEFAULT_POLICIES if policies is None else policies)]
    if by is not None:
        require_name("breakdown", by, GROUPINGS)
    trials = what_ifs(Trial(workload, windows, seed, trim), procs, load)
    if not asked or not trials:
        raise InputError("there is nothing to compare: policies, procs or load is an empty list.")
    found = Contest(trials, asked, baselines, [by] if by else []).run(threads, progress)
    rows = found.breakdowns if by else found.results + found.baselines
    return pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})


def what_ifs(
    trial: Trial, procs: int | Iterable[int] | None, load: float | Iterable[float]
) -> list[Trial]:
    sizes = _listed(trial.workload.procs if procs is None else procs)
    return [trial.what_if(*setting) for setting in product(sizes, _listed(load))]


def run_all(
    runs: Sequence[Run], step: str, threads: int | None, progress: Progress, waits: bool = True
) -> list[Outcome]:
    """Run them side by side, as one step of progress. Without `waits`, only figures are kept."""
    done = [0.0] * len(runs)

    def run(index: int) -> Outcome:
        def report(_: str, fraction: float) -> None:
            done[index] = fraction
            progress(step, sum(done) / len(done))

        report(step, 0)
        trial, contestant = runs[index]
        outcome = trial.run(driver_of(contestant), report)
        return outcome if waits else outcome._replace(wait=np.zeros(0, np.int64))

    return parallel_map(run, range(len(runs)), threads)


def _listed(values: Any) -> list[Any]:
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if many else [values]
