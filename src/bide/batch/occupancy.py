"""How much of something is in use over time, from when each user of it begins and ends."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]


class Steps(NamedTuple):
    """`levels[i]` holds from `times[i]` until the next time. The first is 0, since ever."""

    times: Numbers
    levels: Numbers

    def at(self, times: Numbers) -> Numbers:
        return self.levels[np.searchsorted(self.times, times, side="right") - 1]

    def area_until(self, times: Numbers) -> Numbers:
        if len(self.times) == 1:
            return np.zeros(len(times))
        areas = np.cumsum(self.levels[1:-1] * np.diff(self.times[1:]).astype(np.float64))
        return np.asarray(np.interp(times, self.times[1:], np.concatenate([[0], areas])))

    def peak(self, begin: float = -np.inf, end: float = np.inf) -> int:
        first = max(0, int(np.searchsorted(self.times, begin, side="right")) - 1)
        return int(self.levels[first : np.searchsorted(self.times, end)].max(initial=0))


def occupancy(begins: Numbers, ends: Numbers, amounts: Numbers) -> Steps:
    times = np.concatenate([[np.iinfo(np.int64).min], begins, ends])
    order = np.argsort(times)
    times, levels = times[order], np.concatenate([[0], amounts, -amounts])[order].cumsum()
    settled = np.append(times[1:] != times[:-1], True)
    return Steps(times[settled], levels[settled])
