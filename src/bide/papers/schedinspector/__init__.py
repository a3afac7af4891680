"""Reruns the SchedInspector paper, by Zhang, Dai and Xie.

An inspector is a small network that may reject the job that a base policy picks to run next.
"""

from bide.papers.claims import Findings, Paper
from bide.papers.context import Context
from bide.papers.schedinspector.costs import costs
from bide.papers.schedinspector.gains import gains
from bide.papers.schedinspector.models import (
    AUTHORS,
    LOGS,
    LONG,
    MAIN,
    SAFE,
    SHORT,
    VARIED,
    WITHOUT_BACKFILLING,
    Study,
)
from bide.papers.schedinspector.training import convergence, learned_features


def rerun(context: Context) -> Findings:
    study = Study(context)
    runs = study.runs(SAFE, WITHOUT_BACKFILLING) + study.runs(LONG, MAIN)
    runs += study.runs(SHORT, MAIN) + study.runs(AUTHORS, WITHOUT_BACKFILLING)
    runs += [run for name in VARIED for each in study.varied(name).values() for run in each]
    study.train(runs)
    return gains(study) + costs(study) + convergence(study) + learned_features(study)


PAPER = Paper(
    "SchedInspector: A Batch Job Scheduling Inspector Using Reinforcement Learning", LOGS, rerun
)
