"""Past jobs from sacct, asked for in slices of time so that no query is large."""

import time
from collections.abc import Iterator

from bide.batch.formats.sacct import EXPORTED
from bide.progress import Progress, silent
from bide.slurm_calls import Slurm

_TIMES = [EXPORTED.index(name) for name in ("Submit", "Eligible", "Start")]


def slices(
    slurm: Slurm, begin: int, end: int, step: int, pause: int = 0, progress: Progress = silent
) -> Iterator[list[str]]:
    """sacct lists a job in every slice that it lived in. It is kept in the one it arrived in."""
    odd: set[str] = set()
    for low in range(begin, end, step):
        progress("Asking sacct", (low - begin) / (end - begin))
        time.sleep(pause * (low > begin))
        high, rows = min(low + step, end), []
        span = ("--starttime", f"uts{low - 1}", "--endtime", f"uts{high + 1}")
        flags = ("--allusers", "--allocations", "--duplicates", "--parsable2", "--noheader")
        for row in slurm.lines("sacct", *flags, *span, "--format", ",".join(EXPORTED)):
            if (arrived := _arrival(row)) is None:
                rows += [] if row in odd else [row]
                odd.add(row)
            elif low <= max(arrived, begin) < high:
                rows.append(row)
        yield rows


def _arrival(row: str) -> int | None:
    cells = row.split("|")
    if len(cells) != len(EXPORTED):
        return None
    submit, eligible, start = (int(cells[at]) if cells[at].isdigit() else 0 for at in _TIMES)
    return min(filter(None, (eligible, start)), default=submit or None)
