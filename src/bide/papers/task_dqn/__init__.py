"""A DQN that schedules task graphs on few workers, by Morchdi and others."""

from bide.papers.bench import Bench
from bide.papers.claims import Findings, Paper
from bide.papers.task_dqn.experiments import costs, main_table, training
from bide.papers.task_dqn.setting import GRAPHS, Study


def rerun(bench: Bench) -> Findings:
    study = Study(bench)
    return main_table(study) + training(study) + costs(study)


PAPER = Paper(
    "A Resource-efficient Task Scheduling System using Reinforcement Learning", GRAPHS, rerun
)
