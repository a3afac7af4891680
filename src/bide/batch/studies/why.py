"""Explains one job's wait, by replaying the log and noting the job's pending reason throughout."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from bide.batch.engine.loop import State
from bide.batch.engine.rules.queue_pass import PendingReason, pending_reason
from bide.batch.engine.rules.view import NO_JOB
from bide.batch.engine.simulation import Simulator, job_table
from bide.batch.studies.schedulers import Judged, driver_of
from bide.batch.workload.jobs import Workload
from bide.common.errors import InputError, caveat, quote
from bide.common.progress import Progress
from bide.common.units import counted
from bide.runtime.compiled import bound


class Story(NamedTuple):
    job: dict[str, Any]  # the job's row of the schedule, with its recorded wait
    spells: pl.DataFrame  # the wait, as the table that `why` returns
    ahead: pl.DataFrame  # the jobs that were waiting when it arrived, and started before it
    passed_by: pl.DataFrame  # the jobs that arrived after it, and started before it


@dataclass
class _Spell:
    """A stretch of the wait during which the reason stays the same."""

    begin: int = field(compare=False)
    reason: str
    held_back: bool
    head: int | None
    booked: int | None


def explain_wait(
    workload: Workload, job_id: object, scheduler: Judged, progress: Progress
) -> Story:
    index = row_of_job(workload, job_id)
    spells: list[_Spell] = []
    ask = None

    def note(state: State) -> None:
        nonlocal ask
        view = state.visible
        ask = ask or bound(pending_reason, view, index)
        reason, head, booked = ask(view, index)
        spell = _Spell(
            begin=int(view.machine["now"]),
            reason=PendingReason(reason).name.lower(),
            held_back=bool(view.jobs[index]["procs"] <= view.machine["free"]),
            head=None if head == NO_JOB else head,
            booked=booked if reason == PendingReason.BOOKED else None,
        )
        if not spells or spell != spells[-1]:
            spells.append(spell)

    simulator = Simulator(workload, driver_of(scheduler))
    schedule = simulator.replay(
        0, lambda _, done: progress("Following the job", done), (index, note)
    )
    table = job_table(workload, schedule)
    logged = workload.jobs.select("recorded_wait", "has_request").row(index, named=True)
    job = table.row(index, named=True) | logged
    sooner = pl.col("start") < job["start"]
    ahead = table[:index].filter(pl.col("start").is_between(job["submit"] + 1, job["start"]))
    passed_by = table[index + 1 :].filter(sooner).sort("start", maintain_order=True)
    return Story(job, _spell_table(spells, job["start"], table, passed_by), ahead, passed_by)


def row_of_job(workload: Workload, job_id: object) -> int:
    ids, wanted = workload.jobs["job_id"].cast(pl.String), str(job_id).strip()
    # PBS appends the name of its server to an id.
    matches = ((ids == wanted) | ids.str.starts_with(f"{wanted}.")).arg_true()
    if not len(matches):
        raise InputError(
            f"job {quote(job_id)} is not among the {counted(len(workload), 'job')} replayed. "
            "Check the id and --part; cleaning may also have skipped it."
        )
    if len(matches) > 1:
        caveat(f"{len(matches)} jobs have the id {job_id}. This is the story of the first.")
    return int(matches[0])


def _spell_table(
    spells: list[_Spell], start: int, table: pl.DataFrame, passed_by: pl.DataFrame
) -> pl.DataFrame:
    ids = table["job_id"]
    edges = [spell.begin for spell in spells] + [start]
    cuts = passed_by["start"].search_sorted(pl.Series(edges), side="left")
    schema: dict[str, Any] = {
        "begin": pl.Int64,
        "end": pl.Int64,
        "reason": pl.String,
        "held_back": pl.Boolean,
        "head": ids.dtype,
        "booked": pl.Int64,
        "passed_by": pl.List(ids.dtype),
    }
    rows = [
        vars(spell)
        | {
            "end": edges[place + 1],
            "head": None if spell.head is None else ids[spell.head],
            "passed_by": passed_by["job_id"][cuts[place] : cuts[place + 1]].to_list(),
        }
        for place, spell in enumerate(spells)
    ]
    return pl.DataFrame(rows, pl.Schema(schema))
