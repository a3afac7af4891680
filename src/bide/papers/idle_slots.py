"""Reruns Duan and Wu's paper on idle slots for DAG jobs.

Beside the paper's theorem, ablation and load sweep, it tries arrival patterns and plain TPC-H, and
tests job abstraction in an agent that is given no more than Decima's.
"""

import math
from functools import partial
from itertools import product
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import bide
from bide.dag.engine.scenario import JOBS
from bide.dag.views.charts import sweep
from bide.papers import charts
from bide.papers.claims import Findings, Paper, judged, span
from bide.papers.context import Context, Recipe
from bide.papers.data import DataFile
from bide.render.page import Figure, Section
from bide.render.parts import Part, Row, plain, table

TPCH = DataFile(
    "TPC-H",
    "tpch.json",
    "tpch",
    "spark_env/tpch in github.com/hongzimao/decima-sim, converted as docs/papers.md says",
)
WORKLOADS = ("synthetic", "mixed")
ARRIVALS = ("poisson", "bursty", "clustered")
VARIANTS = ((True, True), (False, True), (True, False), (False, False))
"""The ablation's agents: whether each has idle slots, and whether it has job abstraction."""
GAPS = (40, 30, 25, 21, 18)  # The mean seconds between arrivals in the load sweep.
_QUICK_GAPS, _QUICK_JOBS = (40, 21), 48
_PUBLISHED = {"synthetic": (46.3, 52.7, 53.5, 55.0), "mixed": (69.4, 75.2, 74.5, 77.6)}
"""The paper's mean JCTs in seconds, in the order of VARIANTS."""
_MIN_IDLED = 0.01  # A model uses idle slots if it idles at least this share of jobs.
_LONG, _SHORT, _MEAN_GAPS = 10, 2, (1, 2, 5)  # the example's two job lengths, and its mean gaps


class Setup(NamedTuple):
    """A workload and an arrival pattern, at the default load or at every load of the sweep."""

    kind: str
    arrivals: str = "bursty"
    at_all_loads: bool = False


class Agent(NamedTuple):
    setup: Setup
    seed: int
    idle: bool = True
    abstraction: bool = True
    as_decima: bool = False


TPCH_ALONE, LOADS = Setup("TPC-H", "poisson"), Setup("mixed", at_all_loads=True)
_EPOCHS = {TPCH_ALONE: 3000, LOADS: 1200}
_USUAL_EPOCHS, _QUICK_EPOCHS = 600, 20
_AS_DECIMA = {"features": "decima", "rule": False}
_TRAINING_SHARES = (0.1, 0.25, 0.5)  # how far into training two learning curves are compared


class Study:
    """Trains every model once, and runs the comparisons that the experiments ask for."""

    def __init__(self, context: Context) -> None:
        self.context, self.seeds = context, context.seeds(2)
        self.episodes = context.by_effort(200, 20)
        self.jobs = context.by_effort(JOBS, _QUICK_JOBS)
        self.gaps = context.by_effort(GAPS, _QUICK_GAPS)
        self.arrivals = context.by_effort(ARRIVALS, ARRIVALS[:2])
        self._tpch = bide.dag.read(context.files[TPCH.name])
        agents = [
            Agent(TPCH_ALONE, context.seed),
            *(Agent(LOADS, context.seed, idle) for idle in (True, False)),
            *(Agent(Setup(*each), context.seed) for each in product(WORKLOADS, self.arrivals)),
            *(
                Agent(Setup(kind), seed, *variant)
                for kind, seed, variant in product(WORKLOADS, self.seeds, VARIANTS)
            ),
            *(agent for each in product(WORKLOADS, self.seeds) for agent in _decima_pair(*each)),
        ]
        trained = context.train(bide.dag, {agent: self._recipe(agent) for agent in agents})
        self.models: dict[Agent, bide.dag.Model] = {agent: trained[agent].model for agent in agents}

    def compare(self, experiment: str, setup: Setup, policies: list[Any]) -> list[Row]:
        """Compare specs and `Agent`s in one setup, and record and return the rows."""
        rows = bide.dag.compare(
            self._workload(setup),
            [self.models.get(each, each) for each in policies],
            episodes=self.episodes,
            seed=self.context.seed,
            threads=self.context.threads,
            **self._options(setup),
        ).to_dicts()
        for row, each in zip(rows, policies * (len(rows) // len(policies)), strict=True):
            if isinstance(each, Agent):
                row |= {"seed": each.seed, "idle": each.idle, "abstraction": each.abstraction}
        return self.context.record(experiment, rows, workload=setup.kind, arrivals=setup.arrivals)

    def _recipe(self, agent: Agent) -> Recipe:
        epochs = self.context.by_effort(_EPOCHS.get(agent.setup, _USUAL_EPOCHS), _QUICK_EPOCHS)
        own = {"seed": agent.seed, "idle": agent.idle, "abstraction": agent.abstraction}
        settings = self._options(agent.setup) | {"epochs": epochs} | own
        settings |= _AS_DECIMA if agent.as_decima else {}
        return Recipe(self._workload(agent.setup), settings)

    def _workload(self, setup: Setup) -> Any:
        return "synthetic" if setup.kind == "synthetic" else self._tpch

    def _options(self, setup: Setup) -> dict[str, Any]:
        more: dict[str, Any] = {"interarrival": self.gaps} if setup.at_all_loads else {}
        more |= self.context.by_effort({}, {"jobs": self.jobs})
        return {"arrivals": setup.arrivals, "mix": 0.5 if setup.kind == "mixed" else 0.0} | more


def theorem(context: Context) -> Findings:
    """Check Theorem 1 by brute force, and find the best idle time for exponential gaps."""
    # Halves are exact in floating point, so ties compare as exactly equal.
    cases = [
        (first, second, gap / 2)
        for first, second, gap in product(range(1, 13), repeat=3)
        if gap <= first - second
    ]
    failing = [case for case in cases if not _some_slot_helps(*case)]
    ties = sum(2 * gap == first - second for first, second, gap in failing)
    claim = judged(
        "Theorem 1: a slot helps if the second job comes within half the difference in length.",
        "For each pair of whole lengths up to 12, and each such gap in halves: some idle time "
        "lowers the mean JCT.",
        (case not in failing for case in cases),
        f"It fails {len(failing)} times, {ties} of them at exactly half, where idling only ties.",
    )
    best = [
        {"mean_gap": mean_gap}
        | bide.dag.best_idle(_LONG, _SHORT, partial(_exponential_quantile, mean_gap))._asdict()
        for mean_gap in _MEAN_GAPS
    ]
    parts: list[Part | Figure] = [
        plain(f"Jobs of lengths {_LONG} and {_SHORT} on one executor, with an exponential gap."),
        Figure("two-jobs", charts.curves(_cost_of_idling(), "The cost of idling", "idle")),
        table(
            ["mean gap", "best idle time", "mean JCT", "without idling"],
            ([f"{value:.3g}" for value in row.values()] for row in best),
        ),
    ]
    context.record("two jobs", best)
    return Findings([claim], [Section("Two jobs", parts)])


def _some_slot_helps(first: float, second: float, gap: float) -> bool:
    jct = partial(bide.dag.two_job_jct, first, second, gap)
    return any(jct(halves / 2) < jct(0) for halves in range(1, 2 * int(first)))


def _exponential_quantile(mean_gap: float, share: float) -> float:
    return -mean_gap * math.log(1 - share)


def _cost_of_idling() -> pl.DataFrame:
    """Return the relative change in mean JCT at each idle time, for each mean gap."""
    idles, points = np.linspace(0, _LONG, 41).tolist(), []
    for mean_gap in _MEAN_GAPS:
        gaps = [_exponential_quantile(mean_gap, (step + 0.5) / 400) for step in range(400)]
        sums = [sum(bide.dag.two_job_jct(_LONG, _SHORT, x, idle) for x in gaps) for idle in idles]
        points += [
            ("change in mean JCT", f"mean gap {mean_gap}", idle, total / sums[0] - 1)
            for idle, total in zip(idles, sums, strict=True)
        ]
    return pl.DataFrame(points, ["panel", "asked", "idle", "value"], orient="row")


def ablation(study: Study) -> Findings:
    cells, rises = [], {}
    for kind in study.context.each("Simulating the ablation", WORKLOADS):
        by_seed = [
            study.compare("ablation", Setup(kind), [Agent(Setup(kind), seed, *v) for v in VARIANTS])
            for seed in study.seeds
        ]
        for variant, rows, published in zip(
            VARIANTS, zip(*by_seed, strict=True), _PUBLISHED[kind], strict=True
        ):
            theirs, full = published / _PUBLISHED[kind][0] - 1, variant == VARIANTS[0]
            rises[kind, variant] = [(row["mean_jct_ratio"] - 1, theirs) for row in rows]
            cells.append(
                [
                    f"{kind} ({variant[0]:d},{variant[1]:d})",
                    f"{mean(row['mean_jct'] for row in rows):.1f} s",
                    "" if full else "; ".join(map(_change, rows)),
                    f"{published}" + ("" if full else f", {theirs:+.0%}"),
                    f"{max(row['max_jct'] for row in rows):,.0f} s",
                ]
            )
    claims = []
    for claim, variant in (
        ("Idle slots cut the mean JCT.", (False, True)),
        ("Job abstraction cuts the mean JCT.", (True, False)),
    ):
        pairs = [pair for kind in WORKLOADS for pair in rises[kind, variant]]
        ours, papers = (span(values, "+z.1%") for values in zip(*pairs, strict=True))
        claims.append(
            judged(
                claim,
                "For each workload and seed, under bursty arrivals: going without raises it by at "
                "least half as much as in the paper.",
                (rise >= published / 2 for rise, published in pairs),
                f"Going without changes it by {ours}. The paper has {papers}.",
            )
        )
    reading = plain(
        f"Each row is of {study.episodes} unseen episodes of {study.jobs} jobs on 50 executors. "
        "Arrivals are bursty, and mixed jobs are half TPC-H. Brackets are paired 95% intervals "
        "over episodes. The paper gives no job sizes, arrival rate or mix, so only ratios compare. "
        "The synthetic workload was picked as one where idling pays."
    )
    headers = ["(idle, abstraction)", "mean JCT", "from (1,1), by seed", "in the paper", "longest"]
    return Findings(claims, [Section("The ablation", [reading, table(headers, cells)])])


def abstraction_alone(study: Study) -> Findings:
    """Test job abstraction where neither a rule nor another feature gives a job's size."""
    cells, rises = [], []
    for kind, seed in study.context.each("Simulating as Decima", product(WORKLOADS, study.seeds)):
        pair = _decima_pair(kind, seed)
        full, without, rule = study.compare("as Decima", Setup(kind), [*pair, "idle-rule"])
        rises.append((without["mean_jct_ratio"] - 1, _PUBLISHED[kind][2] / _PUBLISHED[kind][0] - 1))
        curves = [study.models[agent].curve["validation"] for agent in pair]
        on_the_way = (
            _after(share, curves[1]) / _after(share, curves[0]) - 1 for share in _TRAINING_SHARES
        )
        cells.append(
            [
                f"{kind}, seed {seed}",
                *(f"{row['mean_jct']:.1f} s" for row in (rule, full)),
                *(f"{rise:+z.1%}" for rise in on_the_way),
                _change(without),
                " / ".join(f"{row['max_jct']:,.0f}" for row in (rule, full, without)),
            ]
        )
    claim = judged(
        "Job abstraction cuts it for an agent that has only Decima's features, and no rule.",
        "For each workload and seed, under bursty arrivals: going without raises the mean JCT by "
        "at least half as much as in the paper.",
        (rise >= published / 2 for rise, published in rises),
        f"Going without changes it by {span((rise for rise, _ in rises), '+z.1%')}.",
    )
    reading = plain(
        "These agents are trained with --features decima and --no-rule. The changes are what going "
        "without job abstraction costs: in validation after a share of the training, and for the "
        "finished models on unseen episodes."
    )
    headers = ["workload", "idle-rule", "agent", *(f"after {s:.0%}" for s in _TRAINING_SHARES)]
    headers += ["finished", "longest JCTs, s"]
    return Findings([claim], [Section("Job abstraction alone", [reading, table(headers, cells)])])


def _decima_pair(kind: str, seed: int) -> list[Agent]:
    return [Agent(Setup(kind), seed, abstraction=sees, as_decima=True) for sees in (True, False)]


def _after(share: float, curve: pl.Series) -> float:
    return float(curve[round(share * (len(curve) - 1))])


def loads(study: Study) -> Findings:
    study.context.progress("Simulating the loads", 0)
    models = [Agent(LOADS, study.context.seed, idle) for idle in (False, True)]
    names = ["agent, no idle", "agent", "fair", "sjf-cp", "idle-rule"]
    rows = study.compare("loads", LOADS, [*models, *names[2:]])
    frame = pl.DataFrame(rows, infer_schema_length=None)
    frame = frame.with_columns(asked=pl.Series(names * len(study.gaps)))
    at_loads = [rows[first : first + len(names)] for first in range(0, len(rows), len(names))]
    agents = [each[1] for each in at_loads]
    claim = judged(
        "Idle slots pay at every load.",
        "For each load, under bursty arrivals: the agent is below the one without slots by more "
        "than the 95% interval.",
        (row["mean_jct_ratio_high"] < 1 for row in agents),
        "They change the mean JCT by "
        f"{span((row['mean_jct_ratio'] - 1 for row in agents), '+.0%')}.",
    )
    cells = (
        [f"{each[0]['load']:.0%}", *(f"{r['mean_jct']:.1f} ({r['max_jct']:,.0f})" for r in each)]
        for each in at_loads
    )
    parts: list[Part | Figure] = [
        plain("Mixed jobs in bursts. A cell is the mean JCT in seconds, and the longest."),
        Figure("load", sweep(frame, "load")),
        table(["load", *names], cells),
    ]
    return Findings([claim], [Section("JCT against load", parts)])


def arrivals(study: Study) -> Findings:
    setups = [Setup(*each) for each in product(WORKLOADS, study.arrivals)]
    found = {}
    for setup in study.context.each("Simulating the arrivals", setups):
        policies = ["sjf-cp", "idle-rule", Agent(setup, study.context.seed)]
        found[setup] = study.compare("arrivals", setup, policies)
    shares = {setup: rows[-1]["idled"] for setup, rows in found.items()}
    by_arrivals = (
        f"{name} {span((share for each, share in shares.items() if each.arrivals == name), '.0%')}"
        for name in study.arrivals
    )
    claim = judged(
        "Idling pays when jobs arrive at random.",
        f"For each workload and kind of arrivals: the agent idles at least {_MIN_IDLED:.0%} of "
        "jobs, and is below tuned sjf-cp by more than the 95% interval.",
        (
            shares[setup] >= _MIN_IDLED and found[setup][-1]["mean_jct_ratio_high"] < 1
            for setup in setups
        ),
        f"Jobs that it idles: {', '.join(by_arrivals)}.",
    )
    cells = (
        [
            f"{setup.kind}, {setup.arrivals}",
            f"{base['mean_jct']:.1f} s",
            f"{_change(rule)}, k = {rule['policy'].rpartition('=')[2]}",
            _change(agent),
            f"{agent['idled']:.0%}",
            " / ".join(f"{row['max_jct']:,.0f}" for row in (base, rule, agent)),
        ]
        for setup, (base, rule, agent) in found.items()
    )
    headers = ["workload", "sjf-cp", "idle-rule", "agent", "jobs that\nit idles", "longest JCTs, s"]
    reading = plain("Beyond the paper. Changes are from sjf-cp. Each row has an agent of its own.")
    return Findings([claim], [Section("When idling pays", [reading, table(headers, cells)])])


def tpch(study: Study) -> Findings:
    study.context.progress("Simulating TPC-H", 0)
    agent = Agent(TPCH_ALONE, study.context.seed)
    rows = study.compare("tpch", TPCH_ALONE, ["weighted-fair", "fifo", "fair", "sjf-cp", agent])
    cells = (
        [
            "agent" if row is rows[-1] else row["policy"],
            f"{row['mean_jct']:.1f} s",
            "" if row is rows[0] else _change(row),
            f"{row['max_jct']:,.0f} s",
        ]
        for row in rows
    )
    reading = plain(
        "Poisson arrivals, 25 s apart. The paper gives no figure for this workload. Decima, "
        "on which it builds, is reported at 21 to 29% below tuned weighted fair sharing."
    )
    headers = ["policy", "mean JCT", "change", "longest"]
    return Findings([], [Section("TPC-H", [reading, table(headers, cells)])])


def _change(row: Row) -> str:
    ratio, low, high = (row[f"mean_jct_ratio{end}"] - 1 for end in ("", "_low", "_high"))
    return f"{ratio:+z.1%} [{100 * low:+z.1f}, {100 * high:+z.1f}]"


def rerun(context: Context) -> Findings:
    study = Study(context)
    ablations = ablation(study) + abstraction_alone(study)
    return theorem(context) + ablations + loads(study) + arrivals(study) + tpch(study)


PAPER = Paper(
    "Reducing Average Job Completion Time for DAG-style Jobs by Adding Idle Slots", (TPCH,), rerun
)
