"""Staged jobs on a pool of executors: how to share it, and how big it must be."""

from typing import TYPE_CHECKING, Any

from bide.lazy import fetch

if TYPE_CHECKING:
    from bide.dag.agent.model import Model, load
    from bide.dag.formats.files import read
    from bide.dag.theory import BestIdle, best_idle, idling_can_help, idling_helps, two_job_jct
    from bide.dag.workload import Workload
    from bide.studies.dag.compare import compare
    from bide.studies.dag.describe import describe
    from bide.studies.dag.replay import replay, timeline
    from bide.studies.dag.train import train

__all__ = [
    "BestIdle",
    "Model",
    "Workload",
    "best_idle",
    "compare",
    "describe",
    "idling_can_help",
    "idling_helps",
    "load",
    "read",
    "replay",
    "timeline",
    "train",
    "two_job_jct",
]

_HOMES = {
    "dag.agent.model": ("Model", "load"),
    "dag.formats.files": ("read",),
    "dag.theory": ("BestIdle", "best_idle", "idling_can_help", "idling_helps", "two_job_jct"),
    "dag.workload": ("Workload",),
    "studies.dag.compare": ("compare",),
    "studies.dag.describe": ("describe",),
    "studies.dag.replay": ("replay", "timeline"),
    "studies.dag.train": ("train",),
}


def __getattr__(name: str) -> Any:
    return fetch(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return __all__
