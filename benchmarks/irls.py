"""DRAS and IRLS: trained on a log's first half, and judged on the whole second half."""

import json
import multiprocessing
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bide
from benchmarks.common import parser, print_table, read_log
from benchmarks.inspector import change
from bide.durations import round_duration

AS_A_SITE = ("SDSC-SP2", "KTH-SP2", "CTC-SP2")
AS_THE_PAPER = ("SDSC-SP2", "LANL-CM5")
AGENTS = ("dras", "irls-0", "irls")
REWARDS = {"none": "untrained", "paper": "the paper's", "metric": "bsld"}
SEEDS = 5
STUDENTS_T = 2.776  # two-sided 95%, for five seeds
STARVE = "4d"


class Training(NamedTuple):
    data: Path
    models: Path
    log: str
    agent: str = "irls"
    reward: str = "metric"
    seed: int = 0
    starve: str | None = None

    @property
    def path(self) -> Path:
        return self.models / ("_".join(map(str, self[2:])) + ".safetensors")

    def run(self, threads: int | None = None) -> float:
        """The seconds that it took, now or when its model was made."""
        timing = self.path.with_suffix(".json")
        if not timing.exists():
            past, began = read_log(self.data, self.log).part(0, 0.5), time.perf_counter()
            settings = {"reward": self.reward, "seed": self.seed, "starve": self.starve}
            if self.reward == "none":
                settings |= {"reward": "metric", "epochs": 1, "learning_rate": 1e-7}
            with warnings.catch_warnings(action="ignore", category=bide.Caveat):
                bide.train(past, self.agent, out=self.path, threads=threads, **settings)
            timing.write_text(json.dumps(time.perf_counter() - began))
        return json.loads(timing.read_text())


def train_all(trainings: Sequence[Training]) -> None:
    """Seed 0 runs alone on all cores, to be timed. The others run side by side."""
    for each in trainings:
        if each.seed == 0:
            each.run()
    others = [each for each in trainings if each.seed]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(Training.run, others, [1] * len(others)))


def judged(first: Training, policies: Sequence[object]) -> list[dict]:
    with warnings.catch_warnings(action="ignore", category=bide.Caveat):
        future = read_log(first.data, first.log).part(0.5, 1)
        return bide.compare(future, policies, threads=1).to_dicts()


def waits(row: dict) -> list[str]:
    return [round_duration(row[key]) for key in ("mean_wait", "max_wait")]


def as_a_site(first: Training) -> Iterator[list[str]]:
    trainings = [*(first._replace(seed=seed) for seed in range(3)), first._replace(starve=STARVE)]
    train_all(trainings)
    simple = ["easy", bide.load(first.path).best_simple]
    labels = [*(f"`{spec}`" for spec in simple), f"irls, seed 0 ({first.run():.0f} s)"]
    labels += ["irls, seed 1", "irls, seed 2", f"irls, seed 0, `--starve {STARVE}`"]
    rows = judged(first, [*simple, *(each.path for each in trainings)])
    for label, row in zip(labels, rows, strict=True):
        yield [first.log, label, f"{row['mean_bsld']:.1f}", change(row), *waits(row)]


def as_the_paper(first: Training) -> Iterator[list[str]]:
    groups = {
        (reward, agent): [first._replace(reward=reward, agent=agent, seed=n) for n in range(SEEDS)]
        for reward, agent in [("none", "dras"), *product(("paper", "metric"), AGENTS)]
    }
    train_all([each for group in groups.values() for each in group])
    simple = ["easy", bide.load(first.path).best_simple]
    for spec, row in zip(simple, judged(first, simple), strict=True):
        figures = [f"{row['mean_bsld']:.1f}", "", *waits(row), f"{row['utilization']:.1%}"]
        yield [f"`{spec}`", "", *figures, "", f"{row['seconds']:.2f} s"]
    before = None
    for (reward, agent), group in groups.items():
        rows = judged(first, [each.path for each in group])
        bsld, wait, longest, use, seconds = (
            np.array([row[key] for row in rows])
            for key in ("mean_bsld", "mean_wait", "max_wait", "utilization", "seconds")
        )
        yield [
            agent,
            REWARDS[reward],
            f"{bsld.mean():.1f} ± {margin(bsld):.1f}",
            ""
            if agent == AGENTS[0]
            else f"{(bsld - before).mean():+.1f} ± {margin(bsld - before):.1f}",
            f"{wait.mean() / 3600:.2f} ± {margin(wait) / 3600:.2f} h",
            round_duration(longest.max()),
            f"{use.mean():.1%}",
            f"{group[0].run():.0f} s",
            f"{np.median(seconds):.2f} s",
        ]
        before = bsld


def margin(values: np.ndarray) -> float:
    return STUDENTS_T * values.std(ddof=1) / np.sqrt(len(values))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("models", type=Path, help="a folder for the models, kept for a rerun")
    given = arguments.parse_args()
    given.models.mkdir(exist_ok=True)
    print_table(
        ["Log", "Policy", "Mean bsld", "From `easy`", "Mean wait", "Longest wait"],
        (row for log in AS_A_SITE for row in as_a_site(Training(given.data, given.models, log))),
    )
    columns = ["Reward", "Mean bsld", "From the row above", "Mean wait", "Longest wait", "Util."]
    for log in AS_THE_PAPER:
        rows = as_the_paper(Training(given.data, given.models, log))
        print_table([log, *columns, "Training", "Replay"], rows)
    whole, model = read_log(given.data, "SDSC-SP2"), Training(given.data, given.models, "SDSC-SP2")
    with warnings.catch_warnings(action="ignore", category=bide.Caveat):
        easy, ours = bide.compare(whole, ["easy", model.path], threads=1)["seconds"]
    print(f"\nAll of SDSC-SP2: {ours:.2f} s under irls, {ours / easy:.0f} times as long as easy.")


if __name__ == "__main__":
    main()
