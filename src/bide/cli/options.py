"""The options that the batch commands share."""

import runpy
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from bide.batch.formats import read
from bide.batch.workload import Workload
from bide.errors import InputError, quote, require_number
from bide.progress import Progress
from bide.reading import open_binary
from bide.studies.trial import parse_windows

Log = Annotated[str, Parameter(help="A job log in SWF, plain or compressed.")]
Json = Annotated[bool, Parameter(help="Print one JSON document instead of tables.")]
Seed = Annotated[int, Parameter(help="Seed of everything random.")]
Threads = Annotated[int | None, Parameter(help="Threads to use. All cores by default.")]
Windows = Annotated[
    str | None,
    Parameter(help="KxL: K random runs of L consecutive jobs, each on an empty machine."),
]
Plugins = Annotated[
    list[str] | None,
    Parameter(help="A Python file with orders of your own, which specs can then name."),
]


@Parameter(name="*", group="Which jobs")
@dataclass(frozen=True, kw_only=True)
class Selection:
    procs: int | None = None
    """The machine's size. Overrides the log's."""
    part: str = "0:1"
    """A:B, the jobs from fraction A to fraction B of the cleaned log."""
    load: float = 1.0
    """Divide the gaps between arrivals by this."""
    exact_requests: bool = False
    """Replace each request by the true run time."""

    def read(self, log: str, progress: Progress) -> Workload:
        bounds = self._bounds()
        require_number("load", self.load, 0.001, 1000)
        workload = read(log, procs=self.procs, progress=progress).with_load(self.load).part(*bounds)
        return workload.with_exact_requests() if self.exact_requests else workload

    def settings(self, seed: int = 0, windows: str | None = None) -> dict[str, Any]:
        return {
            "seed": seed,
            "part": self._bounds(),
            "procs": self.procs,
            "load": self.load,
            "exact_requests": self.exact_requests,
            "windows": parse_windows(windows),
        }

    def _bounds(self) -> tuple[float, float]:
        try:
            begin, end = self.part.split(":")
            bounds = float(begin or 0), float(end or 1)
            if 0 <= bounds[0] < bounds[1] <= 1:
                return bounds
        except ValueError:
            pass
        raise InputError(
            f"--part {quote(self.part)}: give two fractions from 0 to 1, the smaller first, "
            "like 0:0.2 or 0.2:1."
        )


WHOLE_LOG = Selection()


def load_plugins(paths: list[str] | None) -> None:
    for path in paths or ():
        open_binary(path).close()
        try:
            runpy.run_path(path, run_name="bide_plugin")
        except InputError:
            raise
        except Exception as error:
            lines = [
                f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path
            ]
            where = f"{path}, line {lines[-1]}" if lines else path
            raise InputError(
                f"{where}: the plugin raised {type(error).__name__}: {error}. Correct it."
            ) from None


def require_other_file(out: str, log: str) -> None:
    """An output must never take the place of the log that it came from."""
    try:
        same = Path(out).samefile(log)
    except OSError:
        return
    if same:
        raise InputError(f"{out}: this is the log itself. Choose another path for --out.")
