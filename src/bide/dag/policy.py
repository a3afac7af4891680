"""Names the heuristic policies and their options, and parses specs like `sjf-cp,c=25`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from bide.common.errors import InputError, quote
from bide.common.specs import Option, parse_spec, spec_of
from bide.dag.workload.graphs import IDLE_BLOCKS


class Allocation(NamedTuple):
    """The settings of dynamic allocation, with Spark's defaults. Times are in seconds."""

    cores: float = 1
    startup: float = 5  # not a setting, and only a guess where a log does not show it
    min: float = 0
    initial: float = 0
    idle: float = 60
    backlog: float = 1
    ratio: float = 1


_DYNAMIC = ("dynamic", *Allocation._fields)


class Kind(NamedTuple):
    sharing: Literal["FIFO", "FAIR", "SJF", "SPARK"]  # but for the last, one of `Sharing`
    options: tuple[str, ...]
    summary: str


POLICIES = {
    "fifo": Kind("FIFO", (), "The oldest job takes all the executors that it can use."),
    "fair": Kind("FAIR", (), "The oldest job goes first, but only up to an equal share."),
    "weighted-fair": Kind("FAIR", ("alpha",), "Like fair, but a job's share depends on its work."),
    "sjf-cp": Kind(
        "SJF", ("c", "beta"), "The job with least work left goes first, up to a cap on executors."
    ),
    "idle-rule": Kind(
        "SJF", ("c", "beta", "k"), "Like sjf-cp, but a job with a long first stage waits."
    ),
    "spark-fifo": Kind(
        "SPARK", _DYNAMIC, "Spark's default, which gives each free core to the oldest job."
    ),
    "spark-fair": Kind(
        "SPARK", ("shared", *_DYNAMIC), "Spark's fair pools: the log's, or else one per query."
    ),
}
SPARK_POLICIES = tuple(name for name, kind in POLICIES.items() if kind.sharing == "SPARK")
CLASSIC_POLICIES = tuple(name for name in POLICIES if name not in SPARK_POLICIES)
OPTIONS = {
    "alpha": Option(-5, 5, "Shares are in proportion to work^alpha."),
    "c": Option(1e-9, 1e12, "A job is capped at c·(work ÷ 1000 s)^beta executors."),
    "beta": Option(-2, 2, "The exponent with which that cap grows with a job's work."),
    "k": Option(
        0,
        IDLE_BLOCKS,
        "How long such a job waits, in tenths of its first stage's length.",
        whole=True,
    ),
    "shared": Option(0, 1, "1 puts all queries in the default pool, in FAIR mode.", whole=True),
    "dynamic": Option(0, 1, "1 turns on dynamic allocation, as do the options below.", whole=True),
    "cores": Option(1, 10_000, "The cores of a Spark executor: the log's, or 1.", whole=True),
    "startup": Option(0, 1e6, "The seconds that an executor takes to start: the log's, or 5."),
    "min": Option(0, 10_000, "The fewest Spark executors, 0 by default.", whole=True),
    "initial": Option(0, 10_000, "The Spark executors at the start, min by default.", whole=True),
    "idle": Option(0, 1e6, "The seconds until an idle executor leaves, 60 by default.", whole=True),
    "backlog": Option(
        1,
        1e6,
        "The seconds that tasks wait before more executors are asked for, 1 by default.",
        whole=True,
    ),
    "ratio": Option(1e-6, 1, "The share of the tasks that cores are asked for, 1 by default."),
}
_GREEK = {"α": "alpha", "β": "beta"}


@dataclass(frozen=True)
class Policy:
    """A parsed spec. An option is None until it is given or tuned, or if it does not apply."""

    name: str
    alpha: float | None = None
    c: float | None = None
    beta: float | None = None
    k: float | None = None
    shared: float | None = None
    dynamic: float | None = None
    cores: float | None = None
    startup: float | None = None
    min: float | None = None
    initial: float | None = None
    idle: float | None = None
    backlog: float | None = None
    ratio: float | None = None

    def __str__(self) -> str:
        options = POLICIES[self.name].options
        return spec_of(self.name, {name: getattr(self, name) for name in options})

    @property
    def untuned(self) -> tuple[str, ...]:
        options = () if self.on_spark else POLICIES[self.name].options
        return tuple(name for name in options if getattr(self, name) is None)

    @property
    def on_spark(self) -> bool:
        """Whether Spark's own scheduler can be set to run this policy."""
        return self.name in SPARK_POLICIES

    @property
    def allocation(self) -> Allocation | None:
        """The settings of dynamic allocation, or None if the pool has a fixed size."""
        given = {name: getattr(self, name) for name in Allocation._fields}
        given = {name: value for name, value in given.items() if value is not None}
        return Allocation(**given) if self.dynamic or given else None

    @property
    def sees_work(self) -> bool:
        """Whether the policy needs to know each stage's mean task duration."""
        return self.name not in ("fifo", "fair", *SPARK_POLICIES)


def parse_policy(spec: str) -> Policy:
    takes = {name: kind.options for name, kind in POLICIES.items()}
    name, given = parse_spec(spec, takes, OPTIONS, _GREEK)
    if given.get("dynamic") == 0 and (
        others := [key for key in Allocation._fields if key in given]
    ):
        raise InputError(f"policy {quote(spec, 120)}: {others[0]} needs dynamic=1. Drop one.")
    return Policy(name, **given)
