"""The classic policies for task graphs, and their specs: `NAME[,option=value]...`.

A policy here is plain data. `bide.tasks.engine.rules` implements each one.
"""

from dataclasses import dataclass
from typing import NamedTuple

from bide.common.specs import Option, parse_spec, spec_of
from bide.tasks.workload.machine import MAX_COST, MAX_WORKERS

PENALTY = 3


class Kind(NamedTuple):
    summary: str
    options: tuple[str, ...] = ("cap",)
    sees_weights: bool = True


POLICIES = {
    "random": Kind("Each task goes to a random worker.", sees_weights=False),
    "round-robin": Kind("Tasks go to the workers in turn.", sees_weights=False),
    "least-loaded": Kind("Each task goes to the worker that will be free first."),
    "eft": Kind("Each task goes where it would finish first, counting transfers."),
    "affinity": Kind(
        "Like eft, but it avoids transfers by adding a penalty for them.", ("cap", "penalty")
    ),
    "steal": Kind("Each task goes to its heaviest parent's worker, and idle workers steal tasks."),
    "heft": Kind("All tasks are placed before the run, those on the longest path first."),
}
OPTIONS = {
    "cap": Option(1, MAX_WORKERS, "Use only the first N workers.", whole=True),
    "penalty": Option(
        0, MAX_COST, f"The penalty, as a multiple of the transfer time: {PENALTY} by default."
    ),
}


@dataclass(frozen=True)
class Policy:
    name: str
    cap: float | None = None
    penalty: float | None = None

    def __str__(self) -> str:
        return spec_of(self.name, {"cap": self.cap, "penalty": self.penalty})


def parse_policy(spec: str) -> Policy:
    name, given = parse_spec(spec, {name: kind.options for name, kind in POLICIES.items()}, OPTIONS)
    return Policy(name, **given)
