"""The options of `bide advise`: what to improve, within which limits, and with which policies."""

from dataclasses import dataclass
from typing import Annotated

from bide.batch.agents.model import AGENT_TYPES
from bide.batch.metrics import FIGURE_OF_METRIC
from bide.common.arguments import names_in
from bide.common.errors import (
    InputError,
    require_bool,
    require_name,
    require_number,
    require_seed,
    require_whole,
)
from bide.render.report import SAFE_TO_SHOW


@dataclass(frozen=True, kw_only=True)
class AdviceOptions:
    """Each field is a keyword of `bide.advise` and a flag, and its docstring is the flag's help."""

    promises: bool = False
    """Allow only policies that promise each job a start time."""
    deployable: bool = False
    """Advise only what slurm.conf can be set to do, with no steering and no trained model. For a
    log alone, add --slurm-config to get the lines."""
    metric: Annotated[str, SAFE_TO_SHOW] = "bsld"
    """What to reduce: bsld, which is the mean slowdown, or wait, which is the mean wait."""
    max_wait_ratio: Annotated[float, SAFE_TO_SHOW] = 2.0
    """The longest wait may grow to at most this many times today's."""
    mean_wait_ratio: Annotated[float, SAFE_TO_SHOW] = 1.0
    """The mean wait may grow to at most this many times today's."""
    effort: Annotated[int, SAFE_TO_SHOW] = 3000
    """How hard to search, in about this many trial replays. Less is faster, and less sure."""
    agents: Annotated[list[str] | None, SAFE_TO_SHOW] = None
    """The learned schedulers to train as candidates: ranker, irls, irls-0, dras, inspector, or
    none. Default: ranker, unless the queue is so long that it would take far too long."""
    seed: Annotated[int, SAFE_TO_SHOW] = 0
    """The seed of every random choice."""

    def __post_init__(self) -> None:
        for name in ("promises", "deployable"):
            require_bool(name, getattr(self, name))
        if self.promises and self.deployable:
            raise InputError(
                "plain Slurm promises no start times. Give --promises or --deployable, not both."
            )
        require_name("metric", self.metric, ("bsld", "wait"))
        require_number("max_wait_ratio", self.max_wait_ratio, 0.01, 1e6)
        require_number("mean_wait_ratio", self.mean_wait_ratio, 0.01, 1e6)
        require_whole("effort", self.effort, 1, 10_000_000)
        require_seed(self.seed)
        for name in self.trained:
            require_name("agent", name, [*AGENT_TYPES, "none"])
            if self.deployable:
                raise InputError(f"plain Slurm cannot run {name}. Drop --agents or --deployable.")
            if self.promises and not AGENT_TYPES[name].can_promise:
                raise InputError(f"{name} promises no start times. Drop --agents or --promises.")

    @property
    def trained(self) -> list[str]:
        if self.agents is None:
            return [] if self.deployable else ["ranker"]
        return [name for name in names_in(self.agents) if name != "none"]

    @property
    def figure(self) -> str:
        """The column of results that holds the metric, such as `mean_bsld`."""
        return FIGURE_OF_METRIC[self.metric]

    @property
    def limits(self) -> dict[str, float]:
        """The largest allowed ratio to the baseline, by column of results."""
        return {"max_wait": self.max_wait_ratio, "mean_wait": self.mean_wait_ratio}
