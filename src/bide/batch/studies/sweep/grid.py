"""The grid of a sweep: what is run, on which jobs, and the cells that the combinations make.

A cell is one policy on one log, at one machine size, load and seed. Its key is a hash of all that
its results depend on. Keys are stored in a sweep's folder, so how they are made must not change.
"""

import hashlib
import json
import math
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bide.batch.agents.interface import Settings
from bide.batch.agents.model import Model, model_digest
from bide.batch.agents.own import BatchAgent
from bide.batch.policy.spec import Policy
from bide.batch.studies.comparison import default_policies
from bide.batch.studies.schedulers import (
    Judged,
    Learned,
    baselines_of,
    require_runs_on,
    resolve_judged,
)
from bide.batch.studies.sweep.user_code import agent_fingerprint, fingerprint
from bide.batch.studies.train import settle_settings
from bide.batch.studies.trial import Trial
from bide.batch.workload.columns import NAMED
from bide.batch.workload.jobs import Workload, numbers_of, require_workload
from bide.batch.workload.on_site import require_pool
from bide.common.arguments import listed, parse_part
from bide.common.errors import InputError, quote, require_seed

MOST_CELLS = 1_000_000  # all cells are held in memory, and a larger grid is most likely a typo

TrainingLike = str | Mapping[str, Any]  # "irls starve=2d", or `agent` and `bide.train` keywords
Part = str | tuple[float, float] | None  # a part of a log as two fractions, "A:B" or (A, B)


class Training(NamedTuple):
    """An agent that the sweep trains, with the settings that the user gave."""

    agent: str
    given: dict[str, Any]
    variant: str | None = None  # the default in this sweep's folder, if that is not today's

    def __str__(self) -> str:
        """Return the text that `--train` takes for this training."""
        return " ".join([self.agent, *(f"{k}={_spelled(v)}" for k, v in self.given.items())])

    def settings(self, seed: int) -> Settings:
        return settle_settings(self.agent, self.keywords(seed), None, None)[1]

    def keywords(self, seed: int) -> dict[str, Any]:
        return ({"variant": self.variant} if self.variant else {}) | self.given | {"seed": seed}


Candidate = Judged | Training  # what a cell evaluates: a policy, a model or an agent to train


class Split(NamedTuple):
    """The fractions of each log to evaluate on and to train on."""

    test: tuple[float, float]
    train: tuple[float, float] | None


class Log(NamedTuple):
    """A log after its `Split`, under a name that is unique in the sweep."""

    name: str
    test: Workload
    train: Workload | None


class Conditions(NamedTuple):
    """Everything that defines a cell apart from its jobs and its policy."""

    procs: int
    load: float
    seed: int
    windows: tuple[int, int] | None
    trim: float


class Cell(NamedTuple):
    key: str
    log: Log
    candidate: Candidate
    label: str
    conditions: Conditions
    model_file: str | None  # a training's file in the folder, shared by all loads and machine sizes

    @property
    def id_columns(self) -> dict[str, Any]:
        """The columns of the table that say which cell a row is."""
        return {
            "log": self.log.name,
            "policy": self.label,
            "procs": self.conditions.procs,
            "load": self.log.test.load * self.conditions.load,
            "seed": self.conditions.seed,
            "model": self.candidate.label if isinstance(self.candidate, Model) else self.model_file,
            "sha256": self.log.test.sha256,
        }


@dataclass(frozen=True)
class Grid:
    """The lists that a sweep combines. If `procs` is None, each log keeps its own machine size."""

    workloads: Sequence[Workload]
    split: Split
    candidates: Sequence[Candidate]
    procs: Sequence[int] | None
    loads: Sequence[float]
    seeds: Sequence[int]
    windows: tuple[int, int] | None
    trim: float
    by_default: bool = False  # whether the candidates are the default policies

    def __post_init__(self) -> None:
        """Refuse, before any work starts, a value that would make all of its cells fail."""
        lists = (self.logs, self.candidates, [0] if self.procs is None else self.procs, self.loads)
        count = math.prod(map(len, (*lists, self.seeds)))
        if not count:
            raise InputError("there is nothing to sweep: one of the lists is empty.")
        if count > MOST_CELLS:
            raise InputError(f"{count:,} cells are over the limit of {MOST_CELLS:,}. Split them.")
        for seed in self.seeds:
            require_seed(seed)
        # The calls below are made only for the errors that they raise.
        for log in self.logs:
            Trial(log.test, self.windows, 0, self.trim)
            for each in self.candidates:
                if not isinstance(each, Training):
                    require_runs_on(log.test, each)
                elif log.train:
                    require_pool(log.train, "--train")
                    each.settings(0).split(log.train)
            for procs in self.procs or ():
                log.test.with_procs(procs)
        for load in self.loads:
            self.logs[0].test.window(0, 1).with_load(load)

    @cached_property
    def logs(self) -> list[Log]:
        for workload in self.workloads:
            require_workload(workload)
        names, (test, train) = _numbered(each.name for each in self.workloads), self.split
        return [
            Log(name, each.part(*test), train and each.part(*train))
            for name, each in zip(names, self.workloads, strict=True)
        ]

    def cells(self) -> Iterator[Cell]:
        """Yield the cells in the order of the table's rows."""
        labels = _numbered(e.label if isinstance(e, Model) else str(e) for e in self.candidates)
        named = list(zip(self.candidates, labels, map(_identity, self.candidates), strict=True))
        for log in self.logs:
            test, train = (each and _jobs_digest(each) for each in (log.test, log.train))
            sizes, trim = self.procs or [log.test.procs], float(self.trim)
            for procs, load, seed in product(sizes, self.loads, self.seeds):
                conditions = Conditions(int(procs), float(load), int(seed), self.windows, trim)
                for candidate, label, identity in named:
                    file = None
                    if isinstance(candidate, Training):
                        name = f"{candidate.agent}-{_digest(train, identity, conditions.seed)}"
                        file = identity = f"models/{name}.safetensors"
                    key = _digest(test, identity, conditions)
                    yield Cell(key, log, candidate, label, conditions, file)


def base_policy(candidate: Candidate) -> Policy:
    """Return the policy that a model or a training works over. A plain policy is its own base."""
    if isinstance(candidate, Training):
        return candidate.settings(0).policy
    return candidate.settings.policy if isinstance(candidate, Learned) else candidate


def _numbered(names: Iterable[str]) -> list[str]:
    """Make names unique by adding (2), (3) and so on to those that repeat."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return found


def _identity(candidate: Candidate) -> Any:
    """Return the JSON values that stand for a candidate in a cell's key."""
    code = fingerprint(base_policy(candidate))
    if isinstance(candidate, Training):
        return candidate.agent, candidate.settings(0).to_file(), code
    if isinstance(candidate, Model):
        facts = candidate.best_simple, candidate.trained_on["exact_requests"]
        return candidate.agent, candidate.settings.to_file(), facts, model_digest(candidate), code
    if isinstance(candidate, BatchAgent):
        simple = str(baselines_of(candidate)["best_simple"])
        return agent_fingerprint(candidate), _jobs_digest(candidate.training), simple, code
    return str(candidate), code


def _jobs_digest(workload: Workload) -> str:
    """Return a hash of the jobs. Unlike `sha256`, it covers what only agents see, such as users."""
    digest = hashlib.sha256(f"{workload.sha256} {workload.exact_requests}".encode())
    digest.update(str(workload.first_submit).encode())
    for name in NAMED:
        if name in workload.jobs:
            digest.update(numbers_of(workload, name).to_numpy().astype("<i8").data)
    return digest.hexdigest()


def _digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=np.generic.item)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


# Reading the arguments of a sweep.


def parse_candidates(policies: Any, train: Any, on_site: bool) -> list[Candidate]:
    """Return the distinct policies and trainings, or the default policies if neither is given."""
    trainings: dict[str, Training] = {}
    for each in [train] if isinstance(train, Mapping) else listed(train):
        try:
            trainings |= {str(training): training for training in _expand_training(each)}
        except InputError as error:
            raise InputError(f"training {quote(each, 120)}: {error}") from None
    if policies is None:
        policies = () if trainings else default_policies(on_site)
    return [*dict.fromkeys(map(resolve_judged, listed(policies))), *trainings.values()]


def parse_split(part: Part, train_part: Part, candidates: Sequence[Candidate]) -> Split:
    """Return the split, filling in a part that is not given. Training jobs must come first."""
    if not any(isinstance(each, Training) for each in candidates):
        if train_part is not None:
            raise InputError(
                "--train-part is for agents that are trained. Add --train, or drop it."
            )
        return Split(_fractions("--part", part) or (0.0, 1.0), None)
    test = _fractions("--part", part)
    train = _fractions("--train-part", train_part) or (0.0, (test and test[0]) or 0.5)
    test = test or (train[1], 1.0)
    if test[0] < train[1] or test[0] == 1:
        raise InputError(
            "models must be judged on jobs after those that they train on, {:g}:{:g}. "
            "Give parts like --train-part 0:0.5 --part 0.5:1.".format(*train)
        )
    return Split(test, train)


def _fractions(flag: str, part: Part) -> tuple[float, float] | None:
    if part is None:
        return None
    if not isinstance(part, str | tuple | list):
        raise InputError(f"{flag} {quote(part)}: give two fractions, like 0:0.5.")
    return parse_part(part if isinstance(part, str) else ":".join(map(str, part)), flag)


def _expand_training(given: TrainingLike) -> Iterator[Training]:
    """Yield one training for each combination of the values of its settings."""
    if not isinstance(given, str | Mapping):
        raise InputError("give an agent with its settings, like 'irls starve=2d'.")
    pairs = _parse_training(given) if isinstance(given, str) else given.items()
    lists = {str(name).replace("-", "_"): listed(values) for name, values in pairs}
    if "seed" in lists:
        raise InputError("a model is trained for each seed of the sweep. Drop seed here.")
    if "agent" not in lists or not all(lists.values()):
        raise InputError("name an agent, and give each setting a value.")
    if lists.get("weights") and all(isinstance(w, int | float) for w in lists["weights"]):
        lists["weights"] = [lists["weights"]]  # One value of this setting is itself a list.
    for values in product(*lists.values()):
        chosen = dict(zip(lists, values, strict=True))
        training = Training(str(chosen.pop("agent")), dict(sorted(chosen.items())))
        try:
            training.settings(0)
        except (TypeError, AttributeError):
            raise InputError("a setting is of the wrong type. Check each value.") from None
        yield training


def _parse_training(text: str) -> Iterator[tuple[str, Any]]:
    """Yield the names and values in a text such as "irls starve=2d,4d epochs=20"."""
    agent, *settings = text.split() or [""]
    if "," in agent or "=" in agent:
        raise InputError("put the agent first, and a space before each setting: 'irls epochs=20'.")
    yield "agent", agent
    names = set()
    for name, _, value in (setting.partition("=") for setting in settings):
        if not value or name in names:
            raise InputError(f"write {quote(name)} once, as NAME=VALUE.")
        names.add(name)
        has_commas_of_its_own = name in ("base", "weights")
        yield name, value if has_commas_of_its_own else list(map(parse_value, value.split(",")))


def parse_value(word: str) -> Any:
    """Return a word as a number or a bool if it reads as one, and otherwise unchanged."""
    try:
        value = tomllib.loads(f"value = {word}")["value"]
    except tomllib.TOMLDecodeError:
        return {"yes": True, "no": False}.get(word, word)
    return value if isinstance(value, int | float) else word


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value).replace(" ", "")
