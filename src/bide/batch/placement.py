"""Which processors each job of a schedule holds. The engine only counts them."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable

Spans = list[tuple[int, int]]
"""Runs of processors, each from its first up to the one after its last."""


def place(
    starts: Iterable[int], ends: Iterable[int], widths: Iterable[int], machine: int
) -> list[Spans]:
    """Each job gets the free processors of lowest number."""
    jobs = list(zip(starts, ends, widths, strict=True))
    free: Spans = [(0, machine)]
    held: list[Spans] = [[] for _ in jobs]
    running: list[tuple[int, int]] = []
    for job in sorted(range(len(jobs)), key=lambda each: jobs[each][0]):
        start, end, width = jobs[job]
        while running and running[0][0] <= start:
            for span in held[heapq.heappop(running)[1]]:
                _give_back(free, *span)
        while width:
            low, high = free[0]
            taken = min(width, high - low)
            held[job].append((low, low + taken))
            free[:1] = [(low + taken, high)] if low + taken < high else []
            width -= taken
        heapq.heappush(running, (end, job))
    return held


def _give_back(free: Spans, low: int, high: int) -> None:
    first = stop = bisect_left(free, (low, high))
    if first and free[first - 1][1] == low:
        first -= 1
        low = free[first][0]
    if stop < len(free) and free[stop][0] == high:
        high = free[stop][1]
        stop += 1
    free[first:stop] = [(low, high)]
