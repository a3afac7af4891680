"""The command verify."""

import warnings
from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from bide.cli import terminal
from bide.cli.options import NO_REPORT, Json, ReportFlags, Seed, SiteLog, Threads
from bide.cli.selection import WHOLE_SITE, By, SiteSelection
from bide.cli.user_rules import USUAL_RULES, UserRuleFlags
from bide.common.arguments import names_in
from bide.common.errors import Caveat
from bide.render.report import SAFE_TO_SHOW
from bide.slurm.studies.verification import Question, run_verify
from bide.slurm.views import verify as view


def verify(
    *log: SiteLog,
    before: str,
    changed: Annotated[str, SAFE_TO_SHOW],
    users: UserRuleFlags = USUAL_RULES,
    jobs: SiteSelection = WHOLE_SITE,
    report: Annotated[ReportFlags, Parameter(name="*")] = NO_REPORT,
    by: By = None,
    replays: Annotated[int | None, SAFE_TO_SHOW] = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Show whether a change that was made to a Slurm site helped.

    Parameters
    ----------
    before
        The site as it was: its exported folder, its slurm.conf, or the lines of slurm.conf and
        sacctmgr commands that would bring it back.
    changed
        When the change took effect, like 2025-03-01 or 2025-03-01T14:00, or 30d for that long into
        the log.
    replays
        How many times to replay the old site and the new one. Arrivals are moved by a few seconds
        in each replay, to measure the effect of chance. Default: up to 5, and fewer if replays are
        slow.
    """
    settings = jobs.settings(seed)
    question = Question(
        before=before,
        changed=changed,
        rules=users.rules,
        by=names_in(by),
        replays=replays,
        seed=seed,
        anonymize=jobs.anonymize,
    )
    wanted = jobs.report(report, [*log, before])
    with terminal.progress() as progress:
        with warnings.catch_warnings():
            # The study puts back the jobs that only the old site could run, and counts the others.
            warnings.filterwarnings("ignore", ".*the site could never run", Caveat)
            workload = replace(jobs, anonymize=False).read(log, progress)
        found = run_verify(workload, question, threads, progress)
        if wanted:
            wanted.save(view.page(found, wanted.command), progress)
    if json:
        terminal.show_json(**view.document(found, settings), **jobs.site_json(found.workload))
    else:
        terminal.show([*view.lines(found), *report.written()])
