"""What both environments share: random runs of a log's jobs, each played beside the base."""

from typing import Any

import numpy as np

from bide.batch.engine.loop import restart
from bide.batch.engine.state import engine_log, new_state
from bide.batch.formats.logs import read
from bide.batch.policy import Policy
from bide.batch.workload import Workload
from bide.errors import require_whole
from bide.sources import PathLike


def workload_of(given: Workload | PathLike) -> Workload:
    return given if isinstance(given, Workload) else read(given)


class Episodes:
    def __init__(self, jobs: Workload, policy: Policy, length: int, **agent: bool) -> None:
        """`agent` says which decisions the agent's state stops at."""
        require_whole("episode_jobs", length, 1, len(jobs))
        self._length, self._runs, log = length, len(jobs) - length + 1, engine_log(jobs)
        self.ours = new_state(jobs, policy, capacity=length, log=log, **agent)
        self.base = new_state(jobs, policy, capacity=length, log=log)

    def begin(self, options: dict[str, Any] | None, rng: np.random.Generator) -> int:
        """The first row of the run."""
        first = (options or {}).get("first", rng.integers(self._runs))
        require_whole("first", first, 0, self._runs - 1)
        for state in (self.base, self.ours):
            restart(state, int(first), self._length)
        return int(first)
