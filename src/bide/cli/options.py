"""The options that the batch commands share."""

import re
import runpy
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from bide.batch.formats.logs import read
from bide.batch.limits import MAX_PROCS
from bide.batch.workload import Workload
from bide.errors import (
    InputError,
    in_users_code,
    quote,
    require_name,
    require_number,
    require_seed,
    require_whole,
)
from bide.progress import Progress
from bide.sources import open_binary
from bide.studies.breakdown import GROUPINGS
from bide.studies.compare import what_ifs
from bide.studies.trial import Trial, parse_windows, require_trim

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
    Parameter(
        help="A Python file with orders and disciplines of your own, which specs can then name."
    ),
]
Trim = Annotated[
    float,
    Parameter(help="Leave this fraction of the first and the last jobs out of the figures."),
]
By = Annotated[
    list[str] | None, Parameter(help="Break waits down by width, request or user. Takes a list.")
]


@Parameter(name="*", group="Which jobs, on which machine")
@dataclass(frozen=True, kw_only=True)
class Selection:
    procs: list[str] | None = None
    """The machine's size, in place of the log's. compare and replay take a list: 128,160."""
    load: list[str] | None = None
    """Divide the gaps between arrivals by this. compare and replay take a list: 1,1.1."""
    part: str = "0:1"
    """A:B, the jobs from fraction A to fraction B of the cleaned log."""
    downtime: str | None = None
    """A file with rows of begin, end and processors out of service."""
    exact_requests: bool = False
    """Replace each request by the true run time."""

    @property
    def sizes(self) -> list[int]:
        return _numbers("procs", self.procs, int, require_whole, 1, MAX_PROCS)

    @property
    def loads(self) -> list[float]:
        return _numbers("load", self.load, float, require_number, 0.001, 1000) or [1.0]

    @property
    def has_lists(self) -> bool:
        return len(self.sizes) > 1 or len(self.loads) > 1

    def read(self, log: str, progress: Progress) -> Workload:
        """For a command that takes one machine size and one load."""
        if self.has_lists:
            raise InputError("only compare and replay take lists for --procs and --load. Give one.")
        return self._read(log, progress).with_load(self.loads[0])

    def trials(
        self, log: str, windows: str | None, seed: int, trim: float, progress: Progress
    ) -> list[Trial]:
        if not self.has_lists:
            return [Trial(self.read(log, progress), windows, seed, trim)]
        first = Trial(self._read(log, progress), windows, seed, trim)
        return what_ifs(first, self.sizes or None, self.loads)

    def settings(
        self, seed: int = 0, windows: str | None = None, trim: float = 0
    ) -> dict[str, Any]:
        """Also checks them, before the log is read."""
        require_seed(seed)
        require_trim(trim)
        return {
            "seed": seed,
            "part": self._bounds(),
            "procs": self.sizes or None,
            "load": self.loads,
            "downtime": self.downtime,
            "exact_requests": self.exact_requests,
            "windows": parse_windows(windows),
            "trim": trim,
        }

    def flags(self) -> list[str]:
        """The flags that choose the same machine again."""
        lists = {"--procs": self.procs, "--load": self.load}
        words = [word for flag, given in lists.items() if given for word in (flag, ",".join(given))]
        words += ["--downtime", self.downtime] if self.downtime else []
        return words + (["--exact-requests"] if self.exact_requests else [])

    def _read(self, log: str, progress: Progress) -> Workload:
        """Cleaned for the smallest machine, so that every result covers the same jobs."""
        bounds = self._bounds()
        workload = read(log, procs=min(self.sizes, default=None), progress=progress).part(*bounds)
        if self.downtime is not None:
            workload = workload.with_downtime(self.downtime)
        return workload.with_exact_requests() if self.exact_requests else workload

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


def split_list(given: list[str] | None) -> list[str]:
    """A flag may be repeated, or hold several values between commas."""
    return list(dict.fromkeys(word.strip() for each in given or () for word in each.split(",")))


def groupings(by: list[str] | None) -> list[str]:
    for name in split_list(by):
        require_name("breakdown", name, GROUPINGS)
    return split_list(by)


def _numbers(
    name: str, given: list[str] | None, kind: type, require: Any, low: float, high: float
) -> list[Any]:
    numbers = []
    for each in given or ():
        if kind is int and re.fullmatch("[1-9](,[0-9]{3})+", each.strip()):
            raise InputError(
                f"--{name} {quote(each)} may be one number or a list. "
                f"Write {each.replace(',', '')}, or give --{name} once for each."
            )
    for word in split_list(given):
        value: Any = word
        with suppress(ValueError):
            value = word if re.match("0[0-9]", word) else kind(word)  # as in 16,024
        require(name, value, low, high)
        numbers.append(value)
    return list(dict.fromkeys(numbers))


def load_plugins(paths: list[str] | None) -> None:
    for path in paths or ():
        open_binary(path).close()
        sys.path.append(str(Path(path).resolve().parent))  # for modules that lie beside it
        with in_users_code(f"the plugin {path}"), redirect_stdout(sys.stderr):
            runpy.run_path(path, run_name="bide_plugin")


def require_other_file(out: str, *inputs: str | None) -> None:
    """An output must never take the place of what it came from."""
    for path in inputs:
        with suppress(OSError):
            if path is not None and Path(out).samefile(path):
                raise InputError(f"{out}: this file is an input. Choose another path for --out.")
