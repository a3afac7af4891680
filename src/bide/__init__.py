"""Find a better scheduler for a real workload, and prove it on jobs it has not seen.

The public API is the names here, in `bide.dag`, `bide.slurm`, `bide.tasks` and the three `env`
modules. The rest may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bide.errors import Caveat, InputError
from bide.lazy import fetch
from bide.version import __version__

if TYPE_CHECKING:
    from bide import dag, slurm, tasks
    from bide.batch.agents.model import Model, load
    from bide.batch.check import check
    from bide.batch.disciplines import discipline
    from bide.batch.formats.logs import read
    from bide.batch.formats.output import write
    from bide.batch.orders import order
    from bide.batch.policy import policies
    from bide.batch.site import read_slurm_config
    from bide.batch.synthetic import generate
    from bide.batch.workload import Workload
    from bide.papers.reproduce import reproduce
    from bide.studies.advice.advise import Advice, advise
    from bide.studies.compare import compare
    from bide.studies.demo import demo
    from bide.studies.describe import describe
    from bide.studies.explain import explain
    from bide.studies.fidelity import fidelity
    from bide.studies.replay import replay
    from bide.studies.sweep.sweep import sweep
    from bide.studies.train import train
    from bide.studies.why import why

__all__ = [
    "Advice",
    "Caveat",
    "InputError",
    "Model",
    "Workload",
    "__version__",
    "advise",
    "check",
    "compare",
    "dag",
    "demo",
    "describe",
    "discipline",
    "explain",
    "fidelity",
    "generate",
    "load",
    "order",
    "policies",
    "read",
    "read_slurm_config",
    "replay",
    "reproduce",
    "slurm",
    "sweep",
    "tasks",
    "train",
    "why",
    "write",
]

# Imported on first use, so that the command line can catch Ctrl-C before Numba loads.
_HOMES = {
    "batch.agents.model": ("Model", "load"),
    "batch.check": ("check",),
    "batch.disciplines": ("discipline",),
    "batch.formats.logs": ("read",),
    "batch.formats.output": ("write",),
    "batch.orders": ("order",),
    "batch.policy": ("policies",),
    "batch.site": ("read_slurm_config",),
    "batch.synthetic": ("generate",),
    "batch.workload": ("Workload",),
    "papers.reproduce": ("reproduce",),
    "studies.advice.advise": ("Advice", "advise"),
    "studies.compare": ("compare",),
    "studies.demo": ("demo",),
    "studies.describe": ("describe",),
    "studies.explain": ("explain",),
    "studies.fidelity": ("fidelity",),
    "studies.replay": ("replay",),
    "studies.sweep.sweep": ("sweep",),
    "studies.train": ("train",),
    "studies.why": ("why",),
}


def __getattr__(name: str) -> Any:
    is_package = name in ("dag", "slurm", "tasks")
    return import_module(f"bide.{name}") if is_package else fetch(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return __all__
