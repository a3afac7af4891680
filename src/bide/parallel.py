"""A map over threads that keeps its order and can be interrupted."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from bide.errors import require_whole

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def thread_count(threads: int | None) -> int:
    """The number asked for, else the cores that this process may use."""
    if threads is not None:
        require_whole("threads", threads, 1, 4096)
        return threads
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """`work` on each item. After an error or Ctrl-C, the rest stop at `stop_if_cancelled`."""
    todo = list(items)
    workers = min(thread_count(threads), len(todo))
    if workers <= 1:
        return [work(item) for item in todo]
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=setattr, initargs=(_worker, "flag", cancelled))
    try:
        return list(pool.map(work, todo))
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, with a thread making the next while the caller works on this one."""
    remaining, pool = iter(items), ThreadPoolExecutor(1)

    def take() -> list[Item]:
        return list(islice(remaining, 1))

    try:
        coming = pool.submit(take)
        while taken := coming.result():
            coming = pool.submit(take)
            yield taken.pop()
    finally:
        pool.shutdown(wait=False)


def stop_if_cancelled() -> None:
    """Long work calls this between steps."""
    if hasattr(_worker, "flag") and _worker.flag.is_set():
        raise CancelledError
