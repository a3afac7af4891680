"""The options that `bide advise` takes only on a site."""

from dataclasses import dataclass, fields
from typing import Annotated

from bide.common.errors import InputError, require_bool, require_number
from bide.common.units import period
from bide.render.report import SAFE_TO_SHOW


@dataclass(frozen=True, kw_only=True)
class SiteOptions:
    """Each field is a keyword of `bide.advise` and a flag, and its docstring is the flag's help."""

    p90_wait_ratio: Annotated[float, SAFE_TO_SHOW] = 1.5
    """In each partition and large account, the wait that 90% of jobs stay under may grow by this
    factor, or by 15 minutes."""
    priority_bound: Annotated[float, SAFE_TO_SHOW] = 1.0
    """How far advice may override fair share. A new setting may raise a usual job's priority by
    this many times PriorityWeightFairshare, and steering by three times as much."""
    keep_partitions: bool = False
    """Add no partition for short jobs, and so need no job_submit.lua."""
    every: Annotated[str, SAFE_TO_SHOW] = "60s"
    """How often 'bide slurm steer' would update the priorities."""

    def __post_init__(self) -> None:
        require_number("p90_wait_ratio", self.p90_wait_ratio, 1, 1e6)
        require_number("priority_bound", self.priority_bound, 0, 1000)
        require_bool("keep_partitions", self.keep_partitions)
        period("--every", self.every)

    def require_unused(self) -> None:
        """Refuse these options for a log that has no site."""
        for each in (each for each in fields(self) if getattr(self, each.name) != each.default):
            raise InputError(
                f"--{each.name.replace('_', '-')} is for advice on a site, and this log has none. "
                "Add --site, or run 'bide calibrate LOG --out DIR/' and then use DIR."
            )
