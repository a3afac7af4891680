"""Reads the paper's logs, and trains the models that its experiments need."""

from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import bide
from bide.papers.context import Context, Recipe
from bide.papers.data import CTC_SP2, HPC2N, SDSC_SP2, DataFile
from bide.render.parts import Row

_LUBLIN = DataFile(
    "Lublin", "lublin_256.swf", "lublin_256", "data/ in github.com/DIR-LAB/deep-batch-scheduler"
)
LOGS = (SDSC_SP2, CTC_SP2, _LUBLIN, HPC2N)
ORDERS = ("sjf", "f1")
# The ways to train. For the published problem: as long as the paper does, bide's longer default,
# and both the paper's length and its learner's settings. Then the first of those with the rules and
# the features of the authors' code, and bide's defaults.
SHORT, LONG, AS_PUBLISHED, AUTHORS, SAFE = "short", "long", "as published", "authors", "safe"
_BUDGET = {"variant": "published", "epochs": 100, "episodes": 100, "init": "random"}
_TRAININGS: dict[str, dict[str, Any]] = {
    SHORT: _BUDGET,
    LONG: {"variant": "published"},
    AS_PUBLISHED: _BUDGET | {"rollouts": 1, "gae_lambda": 0.97, "entropy": 0},
    AUTHORS: _BUDGET | {"variant": "authors", "features": "linear"},
    SAFE: {},
}
_QUICK = {"epochs": 10, "episodes": 32}


class Run(NamedTuple):
    """How one model is trained. The paper's ablations each change one of these defaults."""

    log: str = SDSC_SP2.name
    order: str = "sjf"
    backfills: bool = False
    training: str = SHORT
    metric: str = "bsld"
    features: str = "full"
    reward: str = "percentage"
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.log}, {self.order}" + ", backfilling" * self.backfills

    @property
    def base(self) -> str:
        return f"{self.uncommitted},commit=yes"

    @property
    def uncommitted(self) -> str:
        return f"{'easy' if self.backfills else 'strict'}:{self.order}"


# The rows of the paper's main table.
MAIN = [
    Run(log.name, order, backfills)
    for backfills, log, order in product((False, True), LOGS, ORDERS)
]
WITHOUT_BACKFILLING = [run for run in MAIN if not run.backfills]
# The values that each ablation tries. The paper's own choice comes first.
VARIED = {
    "order": ("sjf", "f1", "fcfs", "lcfs", "saf", "srf"),
    "metric": ("bsld", "wait", "max_bsld"),
    "features": ("full", "compact", "raw"),
    "reward": ("percentage", "difference", "winloss"),
    "training": (SHORT, AS_PUBLISHED),
}


class Study:
    """The trained models, and the unseen jobs to test them on.

    Models train on the first fifth of a log. Time limits equal run times, as in the authors' code.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.windows = context.by_effort((200, 256), (40, 256))
        self.seeds = context.seeds(3)
        self.models: dict[Run, bide.Model] = {}
        self._logs = {
            log.name: bide.read(context.files[log.name]).with_exact_requests().split(0.2)
            for log in context.each("Reading", LOGS)
        }
        self.unseen = {name: later for name, (_, later) in self._logs.items()}

    def runs(self, training: str, settings: Iterable[Run]) -> list[Run]:
        return [run._replace(training=training, seed=self.context.seed) for run in settings]

    def train(self, runs: Iterable[Run]) -> None:
        """Add a model for each of these runs to `models`."""
        recipes = {run: Recipe(self._logs[run.log][0], self._settings(run)) for run in runs}
        self.models |= {run: each.model for run, each in self.context.train(bide, recipes).items()}

    def model(self, run: Run, training: str) -> bide.Model:
        return self.models[run._replace(training=training, seed=self.context.seed)]

    def varied(self, name: str) -> dict[str, list[Run]]:
        """Return the runs of the ablation of `name`: for each of its values, one run per seed."""
        changes: dict[str, dict[str, Any]] = {value: {name: value} for value in VARIED[name]}
        return {
            value: [Run(seed=seed, **change) for seed in self.seeds]
            for value, change in changes.items()
        }

    def compare(self, log: str, policies: list[Any], in_windows: bool = True) -> list[Row]:
        return bide.compare(
            self.unseen[log],
            policies,
            windows=self.windows if in_windows else None,
            seed=self.context.seed,
            threads=self.context.threads,
        ).to_dicts()

    def _settings(self, run: Run) -> dict[str, Any]:
        names = ("base", "metric", "features", "reward", "seed")
        own = {name: getattr(run, name) for name in names}
        return own | _TRAININGS[run.training] | self.context.by_effort({}, _QUICK)
