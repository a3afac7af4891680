"""How a long computation reports its progress, and how the time left follows from that."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, float], None]
"""A function that takes a step's name and the fraction done. Any thread may call it.

What follows a comma or a colon in the name, such as the running policy, may change within a step.
"""

compile_watchers: list[Callable[[bool, bool], None]] = []
"""Each is told whether Numba is compiling now, and whether the machine code will be kept."""

_MOST_NAMED = 2  # of the tasks that run at once
_SECONDS_TO_JUDGE = 2.0  # a pace that was measured over less time is mostly chance
_SECONDS_REMEMBERED = 60.0  # the pace changes with the queue, so only the recent one counts
_SECONDS_PER_SAMPLE = 0.5
_NOTABLE_FALL = 0.1  # threads report out of order, so a smaller fall does not begin a new step


def silent(step: str, fraction: float) -> None:
    """Ignore the progress. This is the default everywhere but on the command line."""


class SharedStep:
    """Reports `count` tasks, which may run in parallel, as one step that names those running."""

    def __init__(self, step: str, count: int, progress: Progress) -> None:
        self._step, self._count, self._progress = step, count, progress
        self._lock, self._ended = threading.Lock(), 0
        self._running: dict[object, tuple[str, float]] = {}  # The longest-running comes first.

    @contextmanager
    def task(self, name: str) -> Iterator[Progress]:
        key = object()

        def report(_: str, done: float) -> None:
            with self._lock:
                self._running[key] = name, done
                self._report()

        report(name, 0)
        yield report
        with self._lock:
            self._ended += 1
            last, _ = self._running.pop(key)
            self._report(last)

    def _report(self, last: str = "") -> None:
        names = list(dict.fromkeys(name for name, _ in self._running.values())) or [last]
        if (more := len(names) - _MOST_NAMED) > 0:
            names[_MOST_NAMED:] = [f"{more} more"]
        done = self._ended + sum(share for _, share in self._running.values())
        self._progress(
            f"{self._step}: {' and '.join(names)}".removesuffix(": "), done / self._count
        )


def numbered(progress: Progress, number: int, count: int) -> Progress:
    """Say of each step that it belongs to one of `count` stages of a long command."""
    return lambda step, done: progress(f"Stage {number} of {count}. {step}", done)


class Pace:
    """Follows the progress of one step after another, and estimates when each will end."""

    def __init__(self, now: float) -> None:
        self.step, self.done = "Starting", 0.0
        self._lock = threading.Lock()
        self._samples = deque([(now, 0.0)])

    def report(self, step: str, done: float, now: float) -> None:
        with self._lock:
            is_new = _without_details(step) != _without_details(self.step)
            if is_new or done < self.done - _NOTABLE_FALL:
                self._samples, self.done = deque([(now, done)]), done
            self.step, self.done = step, max(done, self.done)
            if now - self._samples[-1][0] >= _SECONDS_PER_SAMPLE:
                self._samples.append((now, self.done))
            while len(self._samples) > 2 and now - self._samples[1][0] > _SECONDS_REMEMBERED:
                self._samples.popleft()

    def forget(self, now: float) -> None:
        """Measure the pace afresh, after a delay that will not come again."""
        with self._lock:
            self._samples = deque([(now, self.done)])

    def seconds_left(self, now: float) -> float | None:
        """Return the time that the present step still needs, or None if that cannot be told."""
        with self._lock:
            since, done_then = self._samples[0]
            if now - since < _SECONDS_TO_JUDGE or not done_then < self.done < 1:
                return None
            return (1 - self.done) * (now - since) / (self.done - done_then)


def _without_details(step: str) -> str:
    return re.split("[,:]", step, maxsplit=1)[0]
