"""The command size."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from bide.cli import terminal
from bide.cli.options import NO_REPORT, Json, ReportFlags, Seed, SiteLog, Threads
from bide.cli.selection import WHOLE_SITE, By, SiteSelection
from bide.common.arguments import names_in
from bide.common.errors import InputError
from bide.render.report import SAFE_TO_SHOW
from bide.slurm.studies.sizing.goal import parse_goal
from bide.slurm.studies.sizing.offers import offer_texts
from bide.slurm.studies.sizing.study import Question, run_size
from bide.slurm.views import sizing as view


def size(
    *log: SiteLog,
    offer: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    budget: Annotated[str | None, SAFE_TO_SHOW] = None,
    target: Annotated[str | None, SAFE_TO_SHOW] = None,
    metric: Annotated[str | None, SAFE_TO_SHOW] = None,
    jobs: SiteSelection = WHOLE_SITE,
    report: Annotated[ReportFlags, Parameter(name="*")] = NO_REPORT,
    by: By = None,
    replays: Annotated[int | None, SAFE_TO_SHOW] = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Find the nodes to buy for a Slurm site, within a budget or to meet a target.

    Parameters
    ----------
    offer
        A kind of node that is for sale, with the price of one. Name a node to copy, like
        cpu01=8000, or describe a new kind, like "NodeName=big CPUs=64 RealMemory=1000000
        Price=25000". Repeat the flag for up to eight kinds.
    budget
        The most to spend, in the currency of the offers, like 300000 or 300k.
    target
        A wait to meet: mean, median, p90 or max, and a duration. For example, p90=4h asks that nine
        in ten jobs start within four hours.
    metric
        The wait that --budget should shorten: mean, median, p90 or max. Default: mean.
    replays
        How many times to replay the chosen mix. Arrivals are moved by a few seconds in each replay,
        to measure the effect of chance. Default: up to 20, and fewer if replays are slow.
    """
    settings = jobs.settings(seed)
    if len(jobs.loads) > 1:
        raise InputError("size buys for one load. Give one --load, and run it again for another.")
    question = Question(
        offers=offer_texts(offer),
        goal=parse_goal(budget, target, metric),
        load=jobs.loads[0],
        by=names_in(by),
        replays=replays,
        seed=seed,
        anonymize=jobs.anonymize,
    )
    wanted = jobs.report(report, log)
    with terminal.progress() as progress:
        # An offer uses the real names, so the study hides them only after it has been read.
        workload = replace(jobs, anonymize=False).at_smallest(log, progress)
        found = run_size(workload, question, threads, progress)
        if wanted:
            wanted.save(view.page(found, wanted.command), progress)
    if json:
        site = jobs.site_json(found.compared.workload)
        terminal.show_json(**view.document(found, settings), **site)
    else:
        terminal.show([*view.lines(found), *report.written()])
