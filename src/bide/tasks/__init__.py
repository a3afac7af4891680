"""One task graph on workers with queues: how few it needs, and running it that way."""

from typing import TYPE_CHECKING, Any

from bide.lazy import fetch

if TYPE_CHECKING:
    from bide.studies.tasks.compare import compare
    from bide.studies.tasks.dask import get
    from bide.studies.tasks.describe import describe
    from bide.studies.tasks.executing import Run
    from bide.studies.tasks.plan import plan
    from bide.studies.tasks.replay import replay
    from bide.studies.tasks.run import run
    from bide.studies.tasks.train import train
    from bide.tasks.agents.model import Model, load
    from bide.tasks.formats.files import read
    from bide.tasks.formats.mapping import graph
    from bide.tasks.formats.output import write
    from bide.tasks.plans import Plan
    from bide.tasks.synthetic import generate
    from bide.tasks.workload import Graph

__all__ = [
    "Graph",
    "Model",
    "Plan",
    "Run",
    "compare",
    "describe",
    "generate",
    "get",
    "graph",
    "load",
    "plan",
    "read",
    "replay",
    "run",
    "train",
    "write",
]

_HOMES = {
    "studies.tasks.compare": ("compare",),
    "studies.tasks.dask": ("get",),
    "studies.tasks.describe": ("describe",),
    "studies.tasks.plan": ("plan",),
    "studies.tasks.replay": ("replay",),
    "studies.tasks.executing": ("Run",),
    "studies.tasks.run": ("run",),
    "studies.tasks.train": ("train",),
    "tasks.agents.model": ("Model", "load"),
    "tasks.formats.files": ("read",),
    "tasks.formats.mapping": ("graph",),
    "tasks.formats.output": ("write",),
    "tasks.plans": ("Plan",),
    "tasks.synthetic": ("generate",),
    "tasks.workload": ("Graph",),
}


def __getattr__(name: str) -> Any:
    return fetch(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return __all__
