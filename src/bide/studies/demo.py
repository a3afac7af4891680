"""The main job on a made-up workload."""

from typing import NamedTuple

import polars as pl

from bide.batch.agents.model import Model
from bide.batch.synthetic import generate
from bide.batch.workload import Workload
from bide.progress import Progress, silent
from bide.studies.compare import compare
from bide.studies.contestants import PolicyLike
from bide.studies.train import train

_JOBS = 20_000
_BASE = "strict:sjf,commit=yes"


class Stage(NamedTuple):
    model: Model
    unseen: Workload
    policies: list[PolicyLike]


def demo(*, seed: int = 0, threads: int | None = None, progress: Progress = silent) -> pl.DataFrame:
    """Generate a workload, train an inspector on its first half, and compare on the second."""
    stage = set_stage(seed, threads, progress)
    return compare(
        stage.unseen, stage.policies, baselines=True, seed=seed, threads=threads, progress=progress
    )


def set_stage(seed: int, threads: int | None, progress: Progress) -> Stage:
    past, unseen = generate(_JOBS, seed=seed).split(0.5)
    model = train(past, base=_BASE, seed=seed, threads=threads, progress=progress)
    return Stage(model, unseen, [_BASE, f"{_BASE},inspect=fit", model, "easy"])
