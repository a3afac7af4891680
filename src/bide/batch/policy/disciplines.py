"""The disciplines that a spec can name: the built-in ones, and those that users register.

A discipline decides which waiting jobs start, given the order of the queue.
"""

import copy
import inspect
import re
from dataclasses import dataclass
from typing import Any, TypeVar

from bide.common.errors import InputError, quote

Class = TypeVar("Class", bound=type)

DISCIPLINES = {
    "strict": "Start jobs in order, and stop at the first that does not fit. Never backfill.",
    "easy": "Start jobs in order, and backfill those that do not delay the highest-priority job.",
    "fattened": "Like easy, but one job may delay the highest-priority job by under the mean wait.",
    "conservative": "Promise every job a start time, and backfill only if no promise is broken.",
    "pc": "Promise every job a start time. When a job ends early, move jobs up in order.",
    "dc": "Promise every job a start time. When a job ends early, keep the gap for jobs that come "
    "first in order.",
}
"""The disciplines of one pool of processors."""

SLURM = "slurm"
SITE_DISCIPLINES = {
    SLURM: "A Slurm site's own scheduler. An order sets the priorities through SiteFactor.",
}


@dataclass(frozen=True, eq=False)
class OwnDiscipline:
    """A user's discipline, given as a class with a `decide` method or as an instance of one."""

    template: Any

    def __post_init__(self) -> None:
        if not callable(getattr(self.template, "decide", None)):
            raise InputError(
                f"{quote(getattr(self.template, '__name__', self.template))} is not a policy. "
                "Give a spec such as 'easy:sjf', a model, or a class with a decide(state) method."
            )
        if self.name in (*DISCIPLINES, "python"):
            raise InputError(f"{self.name!r} is a built-in name. Give your class another.")

    @property
    def name(self) -> str:
        """The class's name in snake case."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", self._class.__name__).lower()

    @property
    def summary(self) -> str:
        return inspect.cleandoc(self._class.__doc__ or "Your own discipline.").splitlines()[0]

    def fresh(self) -> Any:
        """Return a new instance for one replay, so that no state carries over from another."""
        return self.template() if isinstance(self.template, type) else copy.deepcopy(self.template)

    @property
    def _class(self) -> type:
        return self.template if isinstance(self.template, type) else type(self.template)


OWN_DISCIPLINES: dict[str, OwnDiscipline] = {}


def discipline(cls: Class) -> Class:
    """Register a class of your own, so that specs can name it: `FirstFit` becomes `first_fit`.

    Its `decide(state)` is called at each instant at which jobs wait. It returns or yields the jobs
    of `state.waiting` to start.
    """
    own = OwnDiscipline(cls)
    OWN_DISCIPLINES[own.name] = own
    return cls
