"""The command `bide diagnose`."""

import shlex
from dataclasses import asdict, replace
from typing import Annotated

from cyclopts import Parameter

from bide.api.diagnosis import save_report
from bide.cli import options, terminal
from bide.cli.selection import WHOLE_RECORD, RecordSelection
from bide.common.arguments import names_in, parse_part
from bide.common.errors import InputError, require_name
from bide.render.report import SAFE_TO_SHOW
from bide.slurm.studies.diagnosis.record import without_replay_caveats
from bide.slurm.studies.diagnosis.study import GROUPINGS, diagnose_log
from bide.slurm.views.diagnosis import answer, story, tables


def diagnose(
    *log: options.Log,
    job: str | None = None,
    by: Annotated[list[str] | None, SAFE_TO_SHOW] = None,
    jobs: RecordSelection = WHOLE_RECORD,
    output: Annotated[options.ReportFlags, Parameter(name="*")] = options.NO_REPORT,
    json: options.Json = False,
) -> None:
    """Say why jobs waited, from the record alone.

    Parameters
    ----------
    job
        Explain the wait of the one job with this id.
    by
        Also break the waits down by any of qos, account, user and month, separated by commas.
    """
    for name in names_in(by):
        require_name("breakdown", name, GROUPINGS)
    for flag, value in (("--load", jobs.load), ("--exact-requests", jobs.exact_requests)):
        if value:
            raise InputError(f"{flag} is for a replay, and diagnose reads what really happened.")
    settings = jobs.settings()
    report = jobs.report(output, log)
    named = [answer.LOG] if jobs.anonymize else log
    inputs = shlex.join([*named, *jobs.flags()])
    with terminal.progress() as progress:
        with without_replay_caveats():  # The chosen jobs also waited for those after --until.
            record, given = replace(jobs, until=None).inputs(log, progress)
        part = parse_part(jobs.part)
        found = diagnose_log(record, given, jobs.until, part, job, jobs.anonymize, progress)
        save_report(found, inputs, report, progress)
    if json:
        terminal.show_json(settings=settings, **asdict(found))
    elif job is not None:
        terminal.show([*story.lines(found), *output.written()])
    else:
        terminal.show([*tables.terminal(found, inputs, names_in(by)), *output.written()])
