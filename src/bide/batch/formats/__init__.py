"""Job logs and schedules on disk. A format is one module that gives `cleaning.Rows`."""

from bide.batch.cleaning import clean
from bide.batch.formats import swf
from bide.batch.limits import MAX_PROCS
from bide.batch.workload import Workload
from bide.errors import require_whole
from bide.progress import Progress, silent
from bide.reading import PathLike


def read(path: PathLike, *, procs: int | None = None, progress: Progress = silent) -> Workload:
    """Read and clean a job log. `procs` overrides the machine size that the log gives."""
    if procs is not None:
        require_whole("procs", procs, 1, MAX_PROCS)
    return clean(swf.read_rows(path, progress), str(path), procs)
