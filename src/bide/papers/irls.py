"""Reruns the IRLS paper, by Le Hai and others.

IRLS extends the DRAS agent in two steps: irls-0 adds user and application ids to its features,
and irls also calibrates each job's time limit.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

import bide
from bide.common.statistics import margin_of_mean
from bide.common.units import HOUR, round_duration
from bide.papers import charts
from bide.papers.claims import Claim, Findings, Paper, judged, span
from bide.papers.context import Context, Recipe, Trained
from bide.papers.data import LANL_CM5, SDSC_SP2
from bide.render.page import Figure, Section
from bide.render.parts import Part, Row, plain, table

AGENTS = ("dras", "irls-0", "irls")
_SAFE = "irls, safe"  # IRLS with bide's defaults. The others are of the published variant.
# The paper's second log is private. LANL-CM5 stands in, since its application ids recur.
_EXPERIMENTS = tuple(product((SDSC_SP2.name, LANL_CM5.name), ("paper", "metric")))
_REWARDS = {"paper": "the paper's reward", "metric": "bsld as the reward"}
# The paper's times for training and for inference.
_PUBLISHED_SECONDS = {"dras": (278, 137), "irls-0": (364, 140), "irls": (370, 140)}
_QUICK = {"epochs": 3, "episodes": 128}
_MUCH_LONGER = 1.5  # IRLS "costs little time" if its time is under this multiple of DRAS's.


class Experiment(NamedTuple):
    """The results on one log with one reward."""

    name: str
    simple: list[Row]  # The rows of EASY and of the best simple policy.
    agents: dict[str, list[Row]]  # For each agent, one row per seed.

    def values(self, agent: str, figure: str) -> NDArray[np.float64]:
        """Return the figure for each seed. For "easy", which has no seeds, return one value."""
        return np.array([row[figure] for row in self.agents.get(agent, self.simple[:1])])


def rerun(context: Context) -> Findings:
    halves = {name: bide.read(path).split(0.5) for name, path in context.files.items()}
    seeds, effort = context.seeds(5, 2), context.by_effort({}, _QUICK)
    recipes = {
        (log, reward, name, seed): Recipe(halves[log][0], settings | {"seed": seed} | effort)
        for (log, reward), seed in product(_EXPERIMENTS, seeds)
        for name, settings in _models(reward).items()
    }
    trained = context.train(bide, recipes)
    experiments = []
    for log, reward in context.each("Replaying", _EXPERIMENTS):
        groups = {
            name: [trained[log, reward, name, seed] for seed in seeds] for name in _models(reward)
        }
        experiments.append(_evaluate(context, halves[log][1], groups, log=log, reward=reward))
    sections = [
        Section("Scheduling", list(_performance(experiments, len(seeds)))),
        Section("Training and inference time", list(_times(experiments[0]))),
    ]
    return Findings(list(_claims(experiments)), sections)


def _models(reward: str) -> dict[str, dict[str, Any]]:
    """Return the settings of each model that is trained with this reward, by its name."""
    models = {agent: {"agent": agent, "reward": reward, "variant": "published"} for agent in AGENTS}
    return models | ({_SAFE: {"agent": "irls"}} if reward == "metric" else {})


def _evaluate(
    context: Context, unseen: bide.Workload, groups: dict[str, list[Trained]], **tags: str
) -> Experiment:
    """Replay the unseen half. The times are compared too, so keep the quickest of three runs."""

    def replayed(policy: Any, **more: Any) -> Row:
        runs = (bide.compare(unseen, [policy], threads=1).row(0, named=True) for _ in range(3))
        quickest = min(runs, key=lambda row: row["seconds"])
        return context.record("scheduling", [quickest], **tags, **more)[0]

    simple = [replayed(spec) for spec in ("easy", groups["irls"][0].model.best_simple)]
    agents = {
        agent: [
            replayed(model, agent=agent, seed=model.settings.seed, training_seconds=seconds)
            for model, seconds in group
        ]
        for agent, group in groups.items()
    }
    return Experiment(f"{tags['log']}, {_REWARDS[tags['reward']]}", simple, agents)


def _performance(experiments: list[Experiment], seeds: int) -> Iterator[Part | Figure]:
    yield plain(
        "Models train on a log's first half, and replay its second in one run with the users' own "
        f"requests. Figures are means of {seeds} seeds, with 95% intervals over the seeds. The "
        "longest wait is the worst of any seed. The paper calls dras A2C, and easy FCFS. Its "
        "slides have these results only as charts, so no published value stands here. The row "
        f"'{_SAFE}' has bide's defaults, which bound waits. The others are the published variant."
    )
    points = [
        {"panel": each.name, "name": row.get("agent", name), "value": row["mean_bsld"]}
        for each in experiments
        for name, row in [
            *zip(("easy", "best simple"), each.simple, strict=True),
            *((agent, row) for agent, rows in each.agents.items() for row in rows),
        ]
    ]
    yield Figure("bsld", charts.dots(pl.DataFrame(points), "Mean bsld, one dot per seed"))
    for each in experiments:
        headers = ["mean bsld", "from the row above", "mean wait, h", "longest wait", "util."]
        yield table([each.name, *headers], _rows(each))


def _rows(experiment: Experiment) -> Iterator[list[str]]:
    for row in experiment.simple:
        waits = f"{row['mean_wait'] / HOUR:.2f}", round_duration(row["max_wait"])
        yield [row["policy"], f"{row['mean_bsld']:.1f}", "", *waits, f"{row['utilization']:.1%}"]
    for before, agent in pairwise(("", *experiment.agents)):
        bsld = experiment.values(agent, "mean_bsld")
        yield [
            agent,
            _with_margin(bsld, ".1f"),
            _with_margin(bsld - experiment.values(before, "mean_bsld"), "+.1f") if before else "",
            _with_margin(experiment.values(agent, "mean_wait") / HOUR, ".2f"),
            round_duration(experiment.values(agent, "max_wait").max()),
            f"{experiment.values(agent, 'utilization').mean():.1%}",
        ]


def _with_margin(values: NDArray[np.float64], form: str) -> str:
    return f"{values.mean():{form}} ± {margin_of_mean(values):{form.lstrip('+')}}"


def _times(experiment: Experiment) -> Iterator[Part]:
    yield plain(
        f"{experiment.name}. Ours are medians of the seeds: CPU time for training, and the "
        "quickest of three replays of the unseen half. The paper's are from Google Colab."
    )
    rows = []
    for agent, (training, inference) in _PUBLISHED_SECONDS.items():
        our_training = f"{_median(experiment, agent, 'training_seconds'):.0f} s"
        our_inference = f"{_median(experiment, agent, 'seconds'):.2f} s"
        rows.append([agent, our_training, f"{training} s", our_inference, f"{inference} s"])
    yield table(["agent", "training", "in the paper", "inference", "in the paper"], rows)


def _median(experiment: Experiment, agent: str, figure: str) -> float:
    return float(np.median(experiment.values(agent, figure)))


def _claims(experiments: list[Experiment]) -> Iterator[Claim]:
    for claim, better, worse in (
        ("IRLS schedules better than FCFS with backfilling.", "irls", "easy"),
        ("User and application ids improve on DRAS.", "irls-0", "dras"),
        ("Calibrated requests improve on that.", "irls", "irls-0"),
    ):
        pairs = {
            figure: [
                (each.values(better, figure), each.values(worse, figure)) for each in experiments
            ]
            for figure in ("mean_bsld", "mean_wait")
        }
        bsld, wait = (
            span((ours.mean() / theirs.mean() - 1 for ours, theirs in each), "+.0%")
            for each in pairs.values()
        )
        gaps = [ours - theirs for each in pairs.values() for ours, theirs in each]
        yield judged(
            claim,
            f"For each setting, mean bsld and mean wait: {better} is below {worse} by more than "
            "the 95% interval over seeds.",
            (gap.mean() + margin_of_mean(gap) < 0 for gap in gaps),
            f"Mean bsld changes by {bsld}, and mean wait by {wait}.",
        )
    training, inference = (
        [_median(each, "irls", figure) / _median(each, "dras", figure) for each in experiments]
        for figure in ("training_seconds", "seconds")
    )
    yield judged(
        "The additions cost little time.",
        f"For each setting, training and inference: irls takes under {_MUCH_LONGER} times as long "
        "as dras.",
        (ratio < _MUCH_LONGER for ratio in training + inference),
        f"Training takes {span(training, '.2f')} times as long, and inference "
        f"{span(inference, '.2f')}. The paper has 1.33 and 1.02.",
    )


PAPER = Paper(
    "IRLS: An Improved Reinforcement Learning Scheduler for High Performance Computing Systems",
    (SDSC_SP2, LANL_CM5),
    rerun,
)
