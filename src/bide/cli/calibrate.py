"""The command `bide calibrate`."""

import shlex
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from bide.cli import options, terminal
from bide.cli.selection import RecordSelection, without_names
from bide.common.arguments import parse_part
from bide.common.errors import InputError
from bide.render.report import SAFE_TO_SHOW, Report
from bide.slurm.studies import calibrate as study
from bide.slurm.views import calibrate as view


@dataclass(frozen=True, kw_only=True)
class _Jobs(RecordSelection):
    part: Annotated[str, Parameter(show=False), SAFE_TO_SHOW] = "0:1"  # refused in favour of --fit


_ALL_JOBS = _Jobs()


def calibrate(
    *log: options.Log,
    out: str | None = None,
    fit: Annotated[str | None, SAFE_TO_SHOW] = None,
    jobs: _Jobs = _ALL_JOBS,
    output: Annotated[options.ReportFlags, Parameter(name="*")] = options.NO_REPORT,
    json: options.Json = False,
) -> None:
    """Infer from a log what the site's files do not say, and check it on jobs it has not seen.

    Parameters
    ----------
    out
        Write the site's files and a copy of the log to this folder, which other commands then take
        in place of the log. Without it, nothing is written.
    fit
        Fit the site on the jobs from fraction A to fraction B, like 0:0.5, and check it on the
        later ones. By default a fit on the first half is checked, and the folder is fitted on all
        the jobs.
    """
    for flag, value in (("--load", jobs.load), ("--exact-requests", jobs.exact_requests)):
        if value:
            raise InputError(f"{flag} is for a replay, and calibrate fits what really happened.")
    settings, part = jobs.settings(), None if fit is None else parse_part(fit, "--fit")
    if parse_part(jobs.part) != (0, 1):
        raise InputError("--part does not apply to calibrate. Give --fit A:B, or dates.")
    output.require_apart([*log, *jobs.files, out])
    study.require_apart(out, log, jobs.site)
    words = terminal.ARGUMENTS.get()
    command = shlex.join(["bide", *(without_names(words) if jobs.anonymize else words)])
    report = Report.asked(output.report, output.charts, command)
    with terminal.progress() as progress:
        needs_options = any((jobs.columns, jobs.dates, jobs.decimal, jobs.resource))
        source = study.Source(log, lambda: jobs.inputs(log, progress), needs_options)
        found = study.run_calibration(source, part, out, progress)
        found = study.without_names(found) if jobs.anonymize else found
        if report:
            report.save(view.page(found, command), progress)
    if json:
        terminal.show_json(settings=settings | {"fit": part}, **view.document(found))
    else:
        dates = {"--since": jobs.since, "--until": jobs.until}
        flags = [word for flag, date in dates.items() if date for word in (flag, date)]
        terminal.show([*view.lines(found, flags), *output.written()])
