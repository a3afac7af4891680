"""SchedInspector, by Zhang, Dai and Xie: a network that may reject the base policy's pick."""

from bide.papers.bench import Bench
from bide.papers.claims import Findings, Paper
from bide.papers.schedinspector.convergence import convergence
from bide.papers.schedinspector.gains import gains
from bide.papers.schedinspector.patterns import patterns
from bide.papers.schedinspector.setting import LOGS, Study


def rerun(bench: Bench) -> Findings:
    study = Study(bench)
    return gains(study) + convergence(study) + patterns(study)


PAPER = Paper(
    "SchedInspector: A Batch Job Scheduling Inspector Using Reinforcement Learning", LOGS, rerun
)
