"""The options of a report, and the command line as the report quotes it."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from bide.batch.agents.model import Model
from bide.cli.page import PageFlags
from bide.cli.selection import Selection
from bide.cli.terminal import ARGUMENTS
from bide.studies.contestants import Contestant
from bide.studies.reports import Report

_TELLING_FLAGS = ("--partition", "--report", "--charts", "--out")


@dataclass(frozen=True, kw_only=True)
class Reporting(PageFlags):
    span: str | None = None
    """FROM,TO of the Gantt chart: dates, or times like 30d,37d. The longest queue by default."""

    def of_jobs(self, jobs: Selection, inputs: Sequence[str]) -> Report | None:
        self.require_apart([*inputs, *jobs.files])
        words = ARGUMENTS.get()
        command = shlex.join(["bide", *(_without_names(words) if jobs.anonymize else words)])
        return Report.asked(self.report, self.charts, self.span, command, jobs.timezone, jobs.site)


NO_REPORT = Reporting()


def anonymous(contestants: Sequence[Contestant], jobs: Selection) -> list[Contestant]:
    """A model is known by its path, which may hold a name."""
    models = [each for each in contestants if isinstance(each, Model) and jobs.anonymize]
    return [
        replace(each, label=f"model{models.index(each) + 1}") if each in models else each
        for each in contestants
    ]


def _without_names(words: Sequence[str]) -> Iterator[str]:
    yield words[0]
    for before, word in pairwise(words):
        found = re.fullmatch("(--[^=]*|-p)(=?)(.*)", word, re.S)
        flag, joined, value = found.groups() if found else ("", "", word)
        if value and ((flag or before) in _TELLING_FLAGS or _is_path(value)):
            value = "NAME"
        yield flag + joined + value


def _is_path(word: str) -> bool:
    try:
        return Path(word).exists()
    except OSError:
        return False
