"""A list of jobs sorted by (key, arrival), stored in one array with room at both ends.

The key of a waiting job is its priority, lowest first, and that of a running job is its expected
end. Positions count from the front. An insertion or a removal shifts whichever side is shorter.
`profile.py` keeps its steps in the same kind of array.
"""

from typing import Any, NamedTuple

import numpy as np

from bide.runtime.compiled import either, inlined, item, move_within, record

# An entry repeats the job's processors and planned length, so that a scan reads only one array.
ENTRY = record(
    key="f8",
    length="i8",
    job="i4",
    procs="i4",
    count="i4",  # the entry stands for this many jobs from `job` on; see `groups.py`
    done="i4",  # how many of those have had their turn in conservative's compression
)
SPAN = np.dtype([("first", "i8"), ("count", "i8")])
NOWHERE = -1
SHORT_QUEUE = 32  # below this many entries, one loop that searches and shifts is quickest


class SortedQueue(NamedTuple):
    entries: Any
    span: Any  # the entries in use are `span.count` from `span.first` on


def jobs_in(queue: SortedQueue) -> Any:
    """Return the queue's jobs from front to back, as an array. This is for Python callers."""
    first = queue.span["first"]
    return queue.entries["job"][first : first + queue.span["count"]]


@inlined
def size(queue: SortedQueue) -> int:
    count: int = queue.span.count
    return count


@inlined
def at(queue: SortedQueue, position: int) -> Any:
    return item(queue.entries, queue.span.first + position)


@inlined
def clear(queue: SortedQueue) -> None:
    queue.span.first = 0
    queue.span.count = 0


@inlined
def insert(queue: SortedQueue, key: float, job: int, procs: int, length: int) -> int:
    """Insert a job at its sorted place, and return its position."""
    entries, first, position = queue.entries, queue.span.first, size(queue)
    if position < SHORT_QUEUE and first + position < len(entries):
        queue.span.count += 1
        while position > 0 and not _precedes(item(entries, first + position - 1), key, job):
            position -= 1
            move_within(entries, first + position, 1, 1)
    else:
        position = place_of(queue, key, job)
        make_room(queue, position)
    _fill(at(queue, position), key, job, procs, length)
    return position


@inlined
def remove_job(queue: SortedQueue, key: float, job: int) -> None:
    """Remove a job that is in the queue with this key."""
    entries, count = queue.entries, size(queue)
    if count >= SHORT_QUEUE:
        remove(queue, search(queue, key, job, count))
        return
    first, found = queue.span.first, 0
    queue.span.count -= 1
    for index in range(first, first + count - 1):
        found |= item(entries, index).job == job
        move_within(entries, index + found, 1, -found)


@inlined
def place_of(queue: SortedQueue, key: float, job: int) -> int:
    """Return where a new job belongs, which is most often at the back."""
    position = size(queue)
    if position > 0 and not _precedes(at(queue, position - 1), key, job):
        position = search(queue, key, job, position)
    return position


@inlined
def insert_at(
    queue: SortedQueue, position: int, key: float, job: int, procs: int, length: int
) -> None:
    make_room(queue, position)
    _fill(at(queue, position), key, job, procs, length)


@inlined
def _fill(entry: Any, key: float, job: int, procs: int, length: int) -> None:
    entry.key, entry.job, entry.procs, entry.length = key, job, procs, length
    entry.count, entry.done = 1, 0


@inlined
def make_room(queue: SortedQueue, position: int) -> None:
    """Open an unfilled entry at this position."""
    first, count = queue.span.first, size(queue)
    at_the_end = first + count == len(queue.entries)
    queue.span.count = count + 1
    if position < count or at_the_end:
        # Which side is shorter is as good as random, and so it is chosen without a branch.
        in_front = ((2 * position < count) | at_the_end) & (first > 0)
        queue.span.first = first - in_front
        moved = either(in_front, position, count - position)
        if moved > 0:
            begin = either(in_front, first, first + position)
            move_within(queue.entries, begin, moved, either(in_front, -1, 1))


@inlined
def remove(queue: SortedQueue, position: int) -> None:
    first, count = queue.span.first, size(queue) - 1
    if 2 * position <= count:
        _shift(queue, 0, position, 1)
        first += 1
    else:
        _shift(queue, position + 1, count + 1, -1)
    queue.span.first, queue.span.count = either(count == 0, 0, first), count


@inlined
def resettle(queue: SortedQueue, position: int) -> None:
    """Move an entry forward to its sorted place after its key has changed."""
    entry = at(queue, position)
    if position > 0 and not _precedes(at(queue, position - 1), entry.key, entry.job):
        _relocate(queue, position, search(queue, entry.key, entry.job, position))


@inlined
def sink(queue: SortedQueue, position: int) -> None:
    """Move an entry back to its sorted place among the later ones after its key has grown."""
    entry, place = at(queue, position), position
    while place + 1 < size(queue) and _precedes(at(queue, place + 1), entry.key, entry.job):
        place += 1
    _relocate(queue, position, place)


@inlined
def search(queue: SortedQueue, key: float, job: int, stop: int) -> int:
    """Return where (key, job) is, or belongs, among the first `stop` entries."""
    low, count = 0, stop
    while count > 0:
        half = count >> 1
        low = either(_precedes(at(queue, low + half), key, job), low + count - half, low)
        count = half
    return low


@inlined
def find(queue: SortedQueue, job: int) -> int:
    """Return the position of a job whose key is not known, or NOWHERE if it is not there."""
    for position in range(size(queue)):
        if at(queue, position).job == job:
            return position
    return NOWHERE


@inlined
def _precedes(entry: Any, key: float, job: int) -> bool:
    ahead: bool = (entry.key < key) | ((entry.key == key) & (entry.job < job))
    return ahead


@inlined
def _relocate(queue: SortedQueue, position: int, place: int) -> None:
    entry = at(queue, position)
    fields = entry.key, entry.length, entry.job, entry.procs, entry.count, entry.done
    if place < position:
        _shift(queue, place, position, 1)
    else:
        _shift(queue, position + 1, place + 1, -1)
    entry = at(queue, place)
    entry.key, entry.length, entry.job, entry.procs, entry.count, entry.done = fields


@inlined
def _shift(queue: SortedQueue, begin: int, stop: int, by: int) -> None:
    """Move the entries from `begin` up to `stop` by one position. `by` is 1 or −1."""
    if begin < stop:
        move_within(queue.entries, queue.span.first + begin, stop - begin, by)
