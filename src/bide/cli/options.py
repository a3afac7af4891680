"""The flags that commands of every kind share, and the checks that go with them."""

import re
import runpy
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter

from bide.cli.help_page import JOBS, OTHER, OUTPUT
from bide.cli.terminal import ARGUMENTS
from bide.common.errors import InputError, in_users_code, quote
from bide.io.sources import open_binary
from bide.render.parts import Line, wrote
from bide.render.report import SAFE_TO_SHOW, Report
from bide.runtime.resources import DEFAULT_THREAD_CAP

Number = TypeVar("Number")

Log = Annotated[
    str,
    Parameter(
        help="A site's folder from 'bide slurm export', or a job log: the output of sacct, a PBS "
        "log, an SWF file, a table or a Batsim workload. Several files or a folder of them make "
        "one log, and - is standard input."
    ),
]
SiteLog = Annotated[
    str,
    Parameter(
        name="SITE",
        help="A site's folder, from 'bide slurm export' or 'bide calibrate'. A job log will also "
        "do, with --site.",
    ),
]
Json = Annotated[
    bool, Parameter(help="Print one JSON document instead, with times in seconds.", group=OUTPUT)
]
Seed = Annotated[int, Parameter(help="The seed of every random choice.", group=OTHER), SAFE_TO_SHOW]
Threads = Annotated[
    int | None,
    Parameter(
        help=f"The most threads to use. Default: one per CPU, up to {DEFAULT_THREAD_CAP}.",
        group=OTHER,
    ),
    SAFE_TO_SHOW,
]
Windows = Annotated[
    str | None,
    Parameter(
        help="Replay K random windows of L consecutive jobs, like 50x256, and average the figures. "
        "Without a site, each window starts on an empty machine.",
        group=JOBS,
    ),
    SAFE_TO_SHOW,
]
Plugins = Annotated[
    list[str] | None,
    Parameter(
        help="Run this Python file first, so that specs can name the policies that it defines. "
        "Repeat it for each file.",
        group=OTHER,
    ),
]
TRIM = Parameter(
    help="Leave this fraction of the jobs at each end of the log out of the figures, like 0.05. "
    "They are still replayed.",
    group=JOBS,
)
Trim = Annotated[float, TRIM, SAFE_TO_SHOW]


@Parameter(name="*", group=OUTPUT)
@dataclass(frozen=True, kw_only=True)
class ReportFlags:
    report: str | None = None
    """Also write a report with charts, as one HTML file that works offline."""
    charts: str | None = None
    """Save the report's charts in this folder, as PNG, SVG and PDF."""

    def asked(self, inputs: Sequence[str]) -> Report | None:
        """Return the report to write, if any. It may not overwrite one of `inputs`."""
        self.require_apart(inputs)
        return Report.asked(self.report, self.charts, typed_command())

    def require_apart(self, inputs: Sequence[str | None]) -> None:
        if self.report is not None:
            require_other_file(self.report, *inputs, flag="--report")

    def written(self) -> list[Line]:
        return wrote(self.report, self.charts)


NO_REPORT = ReportFlags()


def typed_command() -> str:
    """Return the running command as it could be typed into a shell."""
    return shlex.join(["bide", *ARGUMENTS.get()])


class OnlyTyped:
    """A base for a dataclass of flags. The command then gets a dict of only the flags typed.

    That lets it tell a typed value from a default, as it must when it resumes earlier work.
    """

    def __new__(cls, **given: Any) -> Any:
        return given


def numbers(
    flag: str, given: list[str] | None, kind: Callable[[str], Number], like: str, once: bool = True
) -> list[Number]:
    """Parse the numbers of a flag that can be repeated or take a comma-separated list.

    `like` is an example for the error message. With `once`, repeated values are dropped.
    """
    found: list[Number] = []
    for each in given or ():
        if re.search(",0[0-9]", each):  # as in 16,024 or 0,05
            raise one_or_several(flag, each)
        try:
            found += map(kind, each.split(","))
        except ValueError:
            whole = "whole " if kind is int else ""
            raise InputError(f"--{flag} {quote(each)}: give {whole}numbers, like {like}.") from None
    return list(dict.fromkeys(found)) if once else found


def one_or_several(flag: str, given: str) -> InputError:
    """Return the error for a comma that may be part of a number, as in 16,024 or 0,05."""
    one = given.replace(",", "." if given.startswith("0,") else "")
    return InputError(
        f"--{flag} {quote(given)} may be one number or a list. "
        f"Write {one}, or give --{flag} once for each."
    )


def load_plugins(paths: list[str] | None) -> None:
    """Run each Python file, so that it registers its orders, disciplines and agents."""
    for path in paths or ():
        open_binary(path).close()
        sys.path.append(str(Path(path).resolve().parent))  # for modules that lie beside it
        with in_users_code(f"the plugin {path}"), redirect_stdout(sys.stderr):
            runpy.run_path(path, run_name="bide_plugin")


def require_other_file(out: str, *inputs: str | None, flag: str = "--out") -> None:
    """Raise an InputError if writing `out` would overwrite one of `inputs`."""
    for path in filter(None, inputs):
        same = False
        with suppress(OSError, ValueError):  # it may be another output, which is not there yet
            same = Path(out).resolve() == Path(path).resolve() or Path(out).samefile(path)
        if same:
            raise InputError(
                f"{out}: this file is an input, or another output. Choose another path for {flag}."
            )
