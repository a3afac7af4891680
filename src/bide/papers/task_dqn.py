"""Reruns the paper by Morchdi, Chiu, Huang and Zhou on a DQN that schedules on few workers.

The experiments are the paper's table, histograms and loss curve, the steps from its slides to its
authors' code, and a test of how its claim depends on the cost of dispatching.
"""

import functools
import statistics
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import bide
from bide.papers.claims import Claim, Findings, Paper, judged, span
from bide.papers.context import Context, Recipe
from bide.papers.data import DataFile
from bide.render.page import Figure, Section
from bide.render.parts import Part, Row, plain, table
from bide.tasks.views import charts


class Published(NamedTuple):
    """A row of the paper's table: a graph's size, both run times, and the DQN's workers."""

    tasks: int
    edges: int
    random_seconds: float
    seconds: float
    workers: int


PUBLISHED = {
    "mixed_2": Published(88_626, 115_777, 38.44, 38.29, 7),
    "aes_core": Published(66_751, 86_446, 29.55, 28.89, 8),
    "tv80": Published(17_038, 23_087, 7.76, 7.04, 8),
    "c6288": Published(4_837, 6_244, 2.01, 1.98, 8),
    "ac97_ctrl": Published(42_438, 53_558, 18.92, 18.09, 8),
    "wb_dma": Published(13_125, 16_593, 5.52, 5.33, 8),
    "c7552_slack": Published(3_802, 4_791, 1.75, 1.60, 7),
    "usb_phy_ispd": Published(2_447, 2_999, 1.11, 1.00, 7),
    "s1494": Published(2_292, 2_925, 1.04, 0.97, 7),
}
UNSEEN = tuple(PUBLISHED)[4:]  # The circuits that are no part of the training graph.
TRAINED_ON = "mixed_1"
_SOURCE = "github.com/cheng-hsiang-chiu/RL_SYCL, converted to DOT as docs/papers.md says"
GRAPHS = [DataFile(name, f"{name}.dot", f"{name}.", _SOURCE) for name in (TRAINED_ON, *PUBLISHED)]
LOADS = ("all", "waiting")  # The slides leave open which of these tasks make up a queue's load.
_DEFAULT_COST = 0.2
_COSTS = (0, 0.1, 0.2, 0.5)
_RANDOM_RUNS = 10
_FEW_WORKERS, _OFFERED, _AS_SOON = 8, 40, 1.02
"""The paper claims that 8 of 40 workers finish as soon. Here "as soon" means within 2%."""
_BASELINE = "affinity,cap=7"
_MAKESPAN_RATIO = "makespan_over_random"
_MAIN_SHARE = 0.01  # A main worker gets at least this share of the tasks.


class Variant(NamedTuple):
    """A DQN that trains as in the authors' code: for one pass, on the waiting tasks' load."""

    init: str
    dispatch_cost: float


AUTHORS = Variant("pytorch", 20)
"""The paper's runs take over 0.4 ms a task, which is 20 times what its mean task takes here."""
VARIANTS = (
    Variant("he", _DEFAULT_COST),
    Variant("pytorch", _DEFAULT_COST),
    Variant("pytorch", 1),
    AUTHORS,
)
_ONE_PASS = {"load": "waiting", "keep": "last", "epochs": 18}  # 90,000 steps, for 88,626 tasks

Results = dict[str, dict[str, list[Row]]]  # The rows for each graph and policy, one per seed.


class Setup:
    """The paper's graphs, the trained models, and the mean results of random assignment."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.graphs = {
            name: bide.tasks.read(path)
            for name, path in context.each("Reading", context.files.items())
        }
        dqn: dict[str, Any] = context.by_effort({}, {"epochs": 4, "epoch_steps": 2000})
        settings: dict[Any, dict[str, Any]] = {
            (load, seed): {"agent": "dqn", "load": load, "seed": seed} | dqn
            for seed, load in product(context.seeds(2), LOADS)
        }
        brief: dict[str, Any] = context.by_effort({}, {"epochs": 2, "epoch_steps": 1000})
        settings |= {
            (variant, seed): {"agent": "dqn", "seed": seed} | _ONE_PASS | variant._asdict() | brief
            for variant, seed in product(VARIANTS, context.seeds(3))
        }
        frugal = {"agent": "frugal", "seed": context.seed} | context.by_effort({}, {"epochs": 100})
        graph = self.graphs[TRAINED_ON]
        recipes = {key: Recipe(graph, each) for key, each in (settings | {None: frugal}).items()}
        models: dict[Any, Any] = {
            key: each.model for key, each in context.train(bide.tasks, recipes).items()
        }
        self.frugal: bide.tasks.Model = models.pop(None)
        self.variants: dict[Variant, list[bide.tasks.Model]] = {
            variant: [models.pop((variant, seed)) for seed in context.seeds(3)]
            for variant in VARIANTS
        }
        self.dqns: dict[tuple[str, int], bide.tasks.Model] = models
        self.random = functools.cache(self._random)

    def compare(self, name: str, policies: list[Any], cost: float = _DEFAULT_COST) -> list[Row]:
        """Return a row per policy, with makespan, transfer and longest wait as ratios to random."""
        rows = bide.tasks.compare(
            self.graphs[name], policies, dispatch_cost=cost, threads=self.context.threads
        )
        means = self.random(name, cost)
        return rows.with_columns(
            (rows[key] / mean).alias(f"{key}_over_random") for key, mean in means.items()
        ).to_dicts()

    def _random(self, name: str, cost: float) -> dict[str, float]:
        runs = [
            bide.tasks.compare(self.graphs[name], "random", dispatch_cost=cost, seed=seed)
            for seed in self.context.seeds(_RANDOM_RUNS, 3)
        ]
        keys = ("makespan", "transfer", "max_wait")
        return {key: statistics.mean(run[key][0] for run in runs) for key in keys}


def main_table(setup: Setup) -> Findings:
    dqns: dict[str, list[Any]] = {
        f"dqn, {load}": [model for (kind, _), model in setup.dqns.items() if kind == load]
        for load in LOADS
    }
    policies: dict[str, list[Any]] = dqns | {"frugal": [setup.frugal], _BASELINE: [_BASELINE]}
    found = {
        name: {
            label: setup.context.record("graphs", setup.compare(name, each), graph=name, name=label)
            for label, each in policies.items()
        }
        for name in setup.context.each("Simulating", PUBLISHED)
    }
    histograms = [
        Figure(f"workers-{name}", charts.tasks_per_worker(_histogram_counts(setup, name, found)))
        for name in ("aes_core", "mixed_2")
    ]
    sections = [
        Section("The paper's table", list(_tables(setup, found))),
        Section("Tasks per worker, on aes_core and then on the mixed graph", histograms),
    ]
    by_dqn = {name: [row for label in dqns for row in found[name][label]] for name in found}
    return Findings(list(_claims(by_dqn)), sections)


def training(setup: Setup) -> Findings:
    curves = {key: model.curve.drop_nulls("loss")["loss"] for key, model in setup.dqns.items()}
    falls = [curve[-1] / curve[0] - 1 for curve in curves.values()]
    claim = judged(
        "The training loss decays.",
        "For each model: the last epoch's loss is under half of the first's.",
        (fall < -0.5 for fall in falls),
        f"It changes by {span(falls, '+.0%')}.",
    )
    parts: list[Part | Figure] = []
    for load in LOADS:
        chart = charts.learning(setup.dqns[load, setup.context.seed])
        parts += [plain(f"dqn, {load}:"), Figure(f"training-{load}", chart)]
    return Findings([claim], [Section("Training", parts)])


def authors_code(setup: Setup) -> Findings:
    """Train as the authors' public code does, and slow the dispatcher down towards theirs."""
    found: dict[Variant, list[Row]] = {variant: [] for variant in VARIANTS}
    for variant, name in setup.context.each(
        "Simulating the variants", product(VARIANTS, PUBLISHED)
    ):
        rows = setup.compare(name, setup.variants[variant], variant.dispatch_cost)
        random = setup.random(name, variant.dispatch_cost)["makespan"]
        for row, model in zip(rows, setup.variants[variant], strict=True):
            least = _MAIN_SHARE * len(setup.graphs[name])
            row["main_workers"] = sum(tasks >= least for tasks in row["tasks_per_worker"])
            row |= {"lower_bound_over_random": row["lower_bound"] / random}
            row |= {"seed": model.settings.seed, "init": variant.init}
        found[variant] += setup.context.record("authors' code", rows, graph=name)
    rows = found[AUTHORS]
    claim = judged(
        f"With the authors' settings and dispatcher, at most {_FEW_WORKERS} workers keep up.",
        f"For each graph and model, at a dispatch cost of {AUTHORS.dispatch_cost}: it uses at most "
        f"{_FEW_WORKERS}, and its makespan is within {_AS_SOON - 1:.0%} of random's.",
        (row["workers_used"] <= _FEW_WORKERS and row[_MAKESPAN_RATIO] <= _AS_SOON for row in rows),
        f"Workers and makespan: {_outcome(rows)}.",
    )
    cells = (
        [
            variant.init,
            variant.dispatch_cost,
            _outcome(rows),
            span((row["main_workers"] for row in rows), "d"),
            _workers_by_epoch(setup.variants[variant]),
            _changes(rows, "transfer_over_random", "+z.0%"),
            _changes(rows, "max_wait_over_random", "+z.0%"),
            _changes(rows, "lower_bound_over_random", "+z.2%"),
        ]
        for variant, rows in found.items()
    )
    reading = plain(
        "These models count only waiting tasks as load, train for one pass through the graph, and "
        "keep their last weights, as the authors' code does. Each is trained and judged at its "
        "row's dispatch cost. Ranges are over the nine graphs and the seeds, and changes are from "
        f"random's mean. A main worker gets at least {_MAIN_SHARE:.0%} of the tasks. By epoch are "
        "the workers used in validation, in the second half of training. No policy can finish "
        "sooner than the lower bound."
    )
    headers = ["init", "dispatch\ncost", "workers, makespan", "main\nworkers", "by epoch"]
    headers += ["transfer", "longest wait", "lower bound"]
    section = Section("As in the authors' code", [reading, table(headers, cells)])
    return Findings([claim], [section])


def _workers_by_epoch(models: Sequence[bide.tasks.Model]) -> str:
    counts = (model.curve["workers_used"] for model in models)
    return span((used for each in counts for used in each[len(each) // 2 :]), "d")


def costs(setup: Setup) -> Findings:
    found: dict[float, list[Row]] = {cost: [] for cost in _COSTS}
    for cost, name in setup.context.each("Simulating the costs", product(_COSTS, UNSEEN)):
        found[cost] += setup.context.record("costs", [_at_cost(setup, name, cost)], graph=name)
    needs = {cost: span((row["eft_needs"] for row in rows), "d") for cost, rows in found.items()}
    claim = judged(
        f"A fifth of the workers can finish as soon as {_OFFERED} random ones.",
        f"For each dispatch cost and unseen circuit: eft on at most {_FEW_WORKERS} workers is "
        f"within {_AS_SOON - 1:.0%} of random.",
        (row["eft_needs"] <= _FEW_WORKERS for rows in found.values() for row in rows),
        f"It needs {', '.join(f'{count} at a cost of {cost}' for cost, count in needs.items())}.",
    )
    cells = (
        [
            cost,
            needs[cost],
            _outcome(rows),
            _changes(rows, "transfer_over_eft", "+.0%"),
            _changes(rows, "affinity_makespan", "+z.1%"),
            _changes(rows, "affinity_transfer", "+.0%"),
        ]
        for cost, rows in found.items()
    )
    reading = plain(
        "Beyond the paper, over the unseen circuits. eft needs that many workers to come within "
        f"{_AS_SOON - 1:.0%} of random. affinity is capped at frugal's count, and transfers are "
        "against eft on that many."
    )
    headers = ["dispatch cost", "eft needs", "frugal", "its transfer", "affinity", "its transfer"]
    return Findings([claim], [Section("Across dispatch costs", [reading, table(headers, cells)])])


def _at_cost(setup: Setup, name: str, cost: float) -> Row:
    (frugal,) = setup.compare(name, [setup.frugal], cost)
    used = frugal["workers_used"]
    capped = [f"eft,cap={cap}" for cap in range(1, _OFFERED + 1)]
    *eft, affinity = setup.compare(name, [*capped, f"affinity,cap={used}"], cost)
    needs = (cap for cap, row in enumerate(eft, 1) if row[_MAKESPAN_RATIO] <= _AS_SOON)
    return frugal | {
        "eft_needs": next(needs, _OFFERED),
        "transfer_over_eft": frugal["transfer"] / eft[used - 1]["transfer"],
        "affinity_makespan": affinity[_MAKESPAN_RATIO],
        "affinity_transfer": affinity["transfer"] / eft[used - 1]["transfer"],
    }


def _changes(rows: Sequence[Row], ratio: str, form: str) -> str:
    return span((row[ratio] - 1 for row in rows), form)


def _outcome(rows: Sequence[Row]) -> str:
    workers = span((row["workers_used"] for row in rows), "d")
    return f"{workers}, {_changes(rows, _MAKESPAN_RATIO, '+z.1%')}"


def _tables(setup: Setup, found: Results) -> Iterator[Part]:
    labels = list(next(iter(found.values())))
    yield plain(
        f"Models train on {TRAINED_ON}, of which the first four graphs are parts or copies; only "
        f"the last five are unseen. {_OFFERED} workers are on offer. A cell is the workers used, "
        "and the change in makespan from random's mean, over the seeds. The slides do not say "
        "whether a queue's load is all its tasks or only the waiting ones, so dqn has both. "
        "frugal is bide's own agent."
    )
    yield table(
        ["graph", "in the paper", *labels],
        (
            [name, f"{paper.workers}, {paper.seconds / paper.random_seconds - 1:+.1%}"]
            + [_outcome(rows) for rows in found[name].values()]
            for name, paper in PUBLISHED.items()
        ),
    )
    yield plain("Over all nine graphs, against random:")
    cells = []
    for label in labels:
        rows = [row for name in found for row in found[name][label]]
        keys = ("transfer_over_random", "max_wait_over_random")
        cells.append([label, *(_changes(rows, key, "+z.0%") for key in keys)])
    yield table(["policy", "transfer", "longest wait"], cells)
    sizes = {name: (len(setup.graphs[name]), setup.graphs[name].edges) for name in PUBLISHED}
    if others := [name for name in PUBLISHED if sizes[name] != PUBLISHED[name][:2]]:
        names = ", ".join(others)
        yield plain(f"These differ from the paper's in tasks or edges: {names}.", "yellow")
    else:
        yield plain("Every graph has the paper's count of tasks and of edges.")


def _histogram_counts(setup: Setup, name: str, found: Results) -> dict[str, list[int]]:
    shown = {"random": setup.compare(name, ["random"])} | found[name]
    return {key: rows[0]["tasks_per_worker"] for key, rows in shown.items() if key != _BASELINE}


def _claims(found: dict[str, list[Row]]) -> Iterator[Claim]:
    rows = [row for each in found.values() for row in each]
    unseen = [row for name in UNSEEN for row in found[name]]
    yield judged(
        f"The DQN uses 7 or 8 of {_OFFERED} workers.",
        f"For each graph and model: it uses at most {_FEW_WORKERS}.",
        (row["workers_used"] <= _FEW_WORKERS for row in rows),
        f"It uses {span((row['workers_used'] for row in rows), 'd')}.",
    )
    yield judged(
        "It finishes slightly sooner than random on every graph.",
        "For each graph and model: its makespan is below random's mean.",
        (row[_MAKESPAN_RATIO] < 1 for row in rows),
        f"The makespan changes by {_changes(rows, _MAKESPAN_RATIO, '+z.1%')}.",
    )
    yield judged(
        "It keeps up on graphs that it has not seen.",
        f"For each unseen circuit and model: its makespan is within {_AS_SOON - 1:.0%} of "
        "random's.",
        (row[_MAKESPAN_RATIO] <= _AS_SOON for row in unseen),
        f"Workers and makespan there: {_outcome(unseen)}.",
    )


def rerun(context: Context) -> Findings:
    setup = Setup(context)
    return main_table(setup) + authors_code(setup) + training(setup) + costs(setup)


PAPER = Paper(
    "A Resource-efficient Task Scheduling System using Reinforcement Learning", GRAPHS, rerun
)
