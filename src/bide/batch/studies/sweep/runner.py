"""Runs the cells of a sweep on a pool of workers, and stores each result as it arrives.

There are two kinds of task: training a model, and replaying a cell. The cells of a training wait
until its model is ready. `_train_model` and `_replay_cell` are the parts that run on a worker.
"""

import functools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from bide.batch.agents.model import Model, load
from bide.batch.agents.own import BatchAgent
from bide.batch.policy.orders import ORDERS
from bide.batch.policy.spec import Policy
from bide.batch.studies.effort import (
    Meter,
    TooSlowError,
    allowance,
    left_out_row,
    left_out_sentence,
)
from bide.batch.studies.schedulers import Learned, baselines_of, driver_of, unfairness
from bide.batch.studies.sweep.grid import Cell, Conditions, Grid, Training, base_policy
from bide.batch.studies.sweep.intervals import own_intervals
from bide.batch.studies.sweep.store import BASELINE_FIGURES, DONE, FAILED, Row, Store
from bide.batch.studies.sweep.user_code import pickle_agent, pickle_policies, user_code
from bide.batch.studies.train import train
from bide.batch.studies.trial import Trial, never_ran_sentence
from bide.batch.workload.jobs import Workload
from bide.common.errors import InputError
from bide.common.progress import Progress
from bide.io.writing import make_folder
from bide.workers.backend import Backend
from bide.workers.task import Failure, Shared, Task


class Runner:
    """Turns cells into tasks, and their answers into lines of the journal and model files."""

    def __init__(self, grid: Grid, folder: Path, store: Store) -> None:
        self._folder, self._store, candidates = folder, store, grid.candidates
        self._first_default = base_policy(candidates[0]) if grid.by_default else None
        self._user_policies = [each for each in map(base_policy, candidates) if user_code(each)]
        self._code, self._no_code = pickle_policies(self._user_policies), Shared(())
        self._shared: Callable[[object], Shared] = functools.cache(Shared)
        self._agents = {a: pickle_agent(a) for a in candidates if isinstance(a, BatchAgent)}
        self._models: dict[str, Model] = {}
        self._awaiting: dict[str, list[Cell]] = {}  # by model file, the cells awaiting its training

    def run(self, cells: dict[str, Cell], backend: Backend, progress: Progress) -> None:
        todo = deque(self._first_tasks(cells.values()))
        total, done = len(cells) + len(self._awaiting), 0

        def report(workers: int = 1) -> None:
            left = f"{len(self._awaiting):,} to train, " * bool(self._awaiting)
            step = f"Sweeping, {left}{total - done - len(self._awaiting):,} to replay"
            progress(step if workers else "Waiting for workers", done / total)

        report()
        training = bool(self._awaiting)
        with backend.pool(self._folder, report, training) as pool, closing(pool(todo)) as answers:
            for key, answer in answers:
                done += 1
                if key in cells:
                    self._record(cells[key], answer)
                elif isinstance(answer, Failure):
                    for cell in self._awaiting.pop(key):
                        self._record(cell, Failure(f"training failed: {answer.reason}"))
                        done += 1
                else:
                    make_folder((self._folder / key).parent)
                    answer.save(self._folder / key)
                    todo.extend(map(self._replay_task, self._awaiting.pop(key)))
                report()

    def _first_tasks(self, cells: Iterable[Cell]) -> Iterator[Task]:
        """Yield the tasks that can start now. Trainings take longest, so they come first."""
        ready = []
        for cell in cells:
            if cell.model_file and not self._saved_model(cell.model_file):
                self._awaiting.setdefault(cell.model_file, []).append(cell)
            else:
                ready.append(cell)
        for file, (cell, *_) in self._awaiting.items():
            assert isinstance(cell.candidate, Training)
            work = partial(_train_model, cell.candidate, cell.conditions.seed)
            yield Task(file, work, (self._shared(cell.log.train), self._code_for(cell)))
        yield from map(self._replay_task, ready)

    def _replay_task(self, cell: Cell) -> Task:
        candidate, shared = cell.candidate, [self._shared(cell.log.test), self._code_for(cell)]
        policy: Policy | int | None = None
        if isinstance(candidate, Policy):
            is_users = candidate in self._user_policies
            policy = self._user_policies.index(candidate) if is_users else candidate
        elif isinstance(candidate, BatchAgent):
            shared.append(self._agents[candidate])
        else:
            model = self._saved_model(cell.model_file) if cell.model_file else candidate
            shared.append(self._shared(model))
        beside = None if candidate == self._first_default else self._first_default
        return Task(cell.key, partial(_replay_cell, cell.conditions, policy, beside), tuple(shared))

    def _code_for(self, cell: Cell) -> Shared:
        """Return the user's code only if the cell needs it, so a bad plugin fails no other cell."""
        needed = self._user_policies and base_policy(cell.candidate) in self._user_policies
        return self._code if needed else self._no_code

    def _saved_model(self, file: str) -> Model | None:
        """Return a model from the folder, or None if it is missing or damaged."""
        if file not in self._models:
            try:
                self._models[file] = load(self._folder / file)
            except InputError:
                return None
        return self._models[file]

    def _record(self, cell: Cell, answer: Row | Failure) -> None:
        if isinstance(answer, Failure):
            self._store.add(cell.key, cell.id_columns | {"status": FAILED, "error": answer.reason})
        else:
            self._store.add(cell.key, answer | cell.id_columns | {"status": DONE})


def _replay_cell(
    conditions: Conditions,
    policy: Policy | int | None,
    beside: Policy | None,
    workload: Workload,
    user_policies: Sequence[Policy],
    model: Learned | None = None,
) -> Row:
    """Replay one cell, and return its figures. For a model, also replay its baselines.

    `policy` is a built-in policy, an index into `user_policies`, or None if `model` is given.
    A default policy has the first one `beside` it, and may not take far longer than that.
    """
    began, trial = time.perf_counter(), _trial(workload, conditions)
    scheduler = model or (user_policies[policy] if isinstance(policy, int) else policy)
    assert scheduler
    _register_orders(user_policies)
    meter = None
    if beside:
        meter = Meter(
            workload,
            allowance(workload),
            functools.cache(lambda: trial.run(driver_of(beside)).work),
        )
    try:
        outcome = trial.run(driver_of(scheduler), meter=meter)
    except TooSlowError:
        raise InputError(
            f"{left_out_sentence([left_out_row(str(scheduler))])} To run it all the same, name "
            "the policies with --policy."
        ) from None
    row = outcome.row | own_intervals(trial, outcome)
    if row.get("never_ran"):
        row["warnings"] = f"On this site, {never_ran_sentence(row)}"
    if model:
        for role, baseline in baselines_of(model, workload).items():
            theirs = trial.run(driver_of(baseline)).row
            row[role] = str(baseline)
            row |= {f"{role}_{name}": theirs[name] for name in BASELINE_FIGURES}
        label = "The model" if isinstance(model, Model) else model.label  # Its file may move.
        warnings = list(unfairness(replace(model, label=label), workload))
        if isinstance(model, Model) and not model.validation["beats_base"]:
            warnings.append(f"No epoch beat {model.base} on the validation slice.")
        row["warnings"] = " ".join(warnings) or None
    return row | {"seconds": time.perf_counter() - began}


def _train_model(
    training: Training, seed: int, workload: Workload, user_policies: Sequence[Policy]
) -> Model:
    _register_orders(user_policies)
    return train(workload, training.agent, threads=1, **training.keywords(seed))


@functools.lru_cache(1)
def _trial(workload: Workload, conditions: Conditions) -> Trial:
    """Prepare the jobs of a cell. Consecutive cells mostly differ only in their policy."""
    trial = Trial(workload, conditions.windows, conditions.seed, conditions.trim)
    return trial.what_if(conditions.procs, conditions.load)


def _register_orders(policies: Sequence[Policy]) -> None:
    """Register the user's orders on this worker, since a model refers to them by name.

    This is done for every task, because a Dask worker may serve another sweep in between.
    """
    ORDERS.update({o.name: o for each in policies for o in (each.order, each.backfill) if o})
