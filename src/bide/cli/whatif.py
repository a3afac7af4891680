"""The command whatif."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from bide.cli import terminal
from bide.cli.energy import NO_ENERGY, EnergyFlags
from bide.cli.options import NO_REPORT, Json, ReportFlags, Seed, SiteLog, Threads
from bide.cli.selection import WHOLE_SITE, By, SiteSelection
from bide.cli.user_rules import USUAL_RULES, UserRuleFlags
from bide.common.arguments import names_in
from bide.render.report import SAFE_TO_SHOW
from bide.slurm.studies.energy.meter import read_metering
from bide.slurm.studies.whatif import Question, run_whatif
from bide.slurm.views import whatif as view


def whatif(
    *log: SiteLog,
    change: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    accurate: Annotated[list[str] | None, SAFE_TO_SHOW] = None,
    users: UserRuleFlags = USUAL_RULES,
    energy: EnergyFlags = NO_ENERGY,
    jobs: SiteSelection = WHOLE_SITE,
    report: Annotated[ReportFlags, Parameter(name="*")] = NO_REPORT,
    by: By = None,
    replays: Annotated[int | None, SAFE_TO_SHOW] = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Show what a change to a Slurm site would do to the waits.

    Parameters
    ----------
    change
        A change in Slurm's own words: lines of slurm.conf and sacctmgr commands, separated by
        semicolons. It may also be a file of those, a whole slurm.conf, or a site's folder. Repeat
        the flag to compare several changes.
    accurate
        Give time or memory, to see what would happen if users asked for little more of it than
        their jobs use.
    replays
        How many times to replay each scenario. Arrivals are moved by a few seconds in each replay,
        to measure the effect of chance. Default: up to 20, and fewer if replays are slow.
    """
    settings = jobs.settings(seed)
    question = Question(
        changes=change or (),
        accurate=names_in(accurate),
        loads=jobs.loads,
        rules=users.rules,
        metering=read_metering(energy.watts or (), energy.price, energy.carbon),
        by=names_in(by),
        replays=replays,
        seed=seed,
        anonymize=jobs.anonymize,
    )
    wanted = jobs.report(report, [*log, *(change or ()), *filter(None, [energy.carbon])])
    with terminal.progress() as progress:
        # A change uses the real names, so the study hides them only after it has been applied.
        workload = replace(jobs, anonymize=False).at_smallest(log, progress)
        found = run_whatif(workload, question, threads, progress)
        if wanted:
            wanted.save(view.page(found, wanted.command), progress)
    if json:
        site = jobs.site_json(found.compared.workload)
        terminal.show_json(**view.document(found, settings), **site)
    else:
        terminal.show([*view.lines(found), *report.written()])
