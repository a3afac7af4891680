"""The users, applications and queues that a model knows, and the slot of each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.labels import FIRST_NAME
from bide.batch.workload import Workload, numbers_of
from bide.learn.scorer import Slots

KINDS = ("user", "application", "queue")
_FEWEST_JOBS = 8  # fewer would only be learned by heart
_MOST_NEW = {"user": 2000, "application": 2000, "queue": 12}

Numbers = NDArray[np.int64]


class Known(NamedTuple):
    """Each id's slot is its place here, from 1. A queue's slot is its priority."""

    user: Numbers
    application: Numbers
    queue: Numbers
    machine: Numbers
    """The size that the training log stated, if it did."""

    def is_from_elsewhere(self, workload: Workload) -> bool:
        """Archives number each site's users from 1, so that user 5 there is someone else."""
        return bool(workload.stated_procs and (self.machine != workload.stated_procs).any())

    def extended(self, workload: Workload, with_ids: bool) -> "Known":
        """With the busiest of the workload's other ids after these, so that no slot changes."""
        lists = self._valid_in(workload)
        for kind in KINDS if with_ids else ("queue",):
            ids, jobs = np.unique(ids_of(workload, kind), return_counts=True)
            new = (ids >= 0) & (jobs >= _FEWEST_JOBS) & ~np.isin(ids, lists[kind])
            busiest = ids[new][np.argsort(-jobs[new], kind="stable")[: _MOST_NEW[kind]]]
            lists[kind] = np.concatenate([lists[kind], np.sort(busiest)])
        stated = workload.stated_procs
        return Known(**lists, machine=np.array([stated], np.int64) if stated else self.machine)

    def tags(self, workload: Workload) -> Slots:
        """A row a job, with its slot of each kind. An id that is not known has 0."""
        tags = np.zeros((len(workload), len(KINDS)), np.int32)
        for place, (kind, known) in enumerate(self._valid_in(workload).items()):
            slots = pl.Series(np.arange(1, len(known) + 1))
            found = pl.Series(ids_of(workload, kind)).replace_strict(
                pl.Series(known), slots, default=0
            )
            tags[:, place] = found.to_numpy()
        return tags

    def gaps(self, workload: Workload) -> Iterator[str]:
        """What a model that goes by ids cannot go by here."""
        lacking = [kind for kind in KINDS[:2] if (ids_of(workload, kind) < 0).all()]
        if lacking:
            yield f"{workload.name} has no {'s or '.join(lacking)}s, so it does without"
        unknown = (self.tags(workload)[:, 0] == 0).mean()
        if "user" not in lacking and unknown > 0.5:
            why = ", since the log is of another machine" * self.is_from_elsewhere(workload)
            yield f"{unknown:.0%} of these jobs are of users that it does not know{why}"

    def _valid_in(self, workload: Workload) -> dict[str, Numbers]:
        """Numbers that mean nothing there give way to ones that no log has."""
        lists = {kind: getattr(self, kind) for kind in KINDS}
        if not self.is_from_elsewhere(workload):
            return lists
        return {
            kind: np.where(ids >= FIRST_NAME, ids, np.iinfo(np.int64).min + np.arange(len(ids)))
            for kind, ids in lists.items()
        }


NOBODY = Known(*[np.zeros(0, np.int64)] * 4)


def ids_of(workload: Workload, kind: str) -> Numbers:
    """−1 where the log has none. The queue is the QOS, or in a log without those the partition."""
    jobs = workload.jobs
    names = ("qos", "partition") if kind == "queue" else (kind,)
    name = next((each for each in names if each in jobs and jobs[each].count()), None)
    return np.full(len(jobs), -1) if name is None else numbers_of(workload, name).to_numpy()
