"""Explains why one job waited, for `bide replay --why`."""

from collections.abc import Iterator

import polars as pl

from bide.batch.studies.why import Story
from bide.batch.workload.jobs import UNITS, Workload
from bide.batch.workload.scope import spell_moment
from bide.common.units import counted, round_duration
from bide.render.parts import GAP, Part, Row, plain, table

MOST_SPELLS, _MOST_IDS = 15, 6  # so that the story fits on one screen
_REASONS = {
    "no_room": "too few {units} were free",
    "would_delay": "it would have delayed a job of higher priority",
    "no_backfilling": "it could not pass the highest-priority job",
    "rejected": "the inspector was holding the highest-priority job back",
    "user_limit": "its user was at the limit",
    "downtime": "downtime was in its way",
    "too_deep": "it was too far down the queue to be looked at",
    "not_chosen": "the discipline did not choose it",
}


def story_document(story: Story) -> Row:
    """Return what --json prints under the key `why`."""
    return {
        "job": story.job,
        "behind": story.ahead["job_id"].to_list(),
        "passed_by": story.passed_by["job_id"].to_list(),
        "spells": story.spells.to_dicts(),
    }


def story_lines(story: Story, log: Workload) -> Iterator[Part]:
    job = story.job
    units, recorded = UNITS[log.resource], job["recorded_wait"]
    yield plain(f"In the replay, job {job['job_id']} {waited(job['wait'])}", "bold")
    if recorded is not None:
        at_its_load = "" if log.load == 1 else ", at the log's own load"
        yield plain(f"On the real machine it {waited(recorded)}{at_its_load}.")
    arrived = spell_moment(job["submit"], log.origin, log.timezone)
    asked = f"It arrived at {arrived}, and asked for {counted(job['procs'], units)}"
    limit = round_duration(job["request"])
    if log.exact_requests:
        yield plain(f"{asked}. Its true run time of {limit} stands in for its time limit.")
    elif job["has_request"]:
        yield plain(f"{asked} for {limit}.")
    else:
        yield plain(f"{asked}. The log has no time limit for it, so {limit} stands in.")
    if job["promised_start"] is not None:
        promised = round_duration(job["promised_start"] - job["submit"])
        yield plain(f"It was promised a start within {promised}.")
    if not job["wait"]:
        return
    spells = story.spells.with_columns(seconds=pl.col("end") - pl.col("begin"))
    held = int(spells.filter("held_back")["seconds"].sum())
    yield plain(f"It was behind {listed_jobs(story.ahead)}.")
    yield plain(f"It was passed by {listed_jobs(story.passed_by)}.")
    if job["rejections"]:
        yield plain(f"It was rejected {counted(job['rejections'], 'time')}.")
    yield plain(
        f"It was held back for {round_duration(held)} while enough {units} were free."
        if held
        else f"Enough {units} were never free before it started."
    )
    longest = spells.top_k(MOST_SPELLS, by=["seconds", "begin"]).sort("begin")
    rows = []
    for spell in longest.to_dicts():
        times = map(round_duration, (spell["begin"] - job["submit"], spell["seconds"]))
        rows.append([*times, _because(spell, job, units), len(spell["passed_by"]) or ""])
    yield GAP
    yield table(["after", "for", "it waited because", "passed by"], rows, left=3)
    if len(spells) > MOST_SPELLS:
        yield plain(f"These are the longest of {len(spells):,} spells. --json has them all.", "dim")


def waited(seconds: int) -> str:
    return f"waited {round_duration(seconds)}" if seconds else "started at once"


def _because(spell: Row, job: Row, units: str) -> str:
    if spell["booked"] is not None:
        after = round_duration(spell["booked"] - job["submit"])
        though = f", though {units} were free" if spell["held_back"] else ""
        return f"it was booked for {after} after arrival{though}"
    reason = _REASONS[spell["reason"]].format(units=units)
    if spell["head"] is None:
        return reason
    head = "it" if spell["head"] == job["job_id"] else f"job {spell['head']}"
    return f"{reason} ({head} had the highest priority)"


def listed_jobs(jobs: pl.DataFrame) -> str:
    ids = ", ".join(map(str, jobs["job_id"][:_MOST_IDS]))
    if len(jobs) < 2:
        return f"job {ids}" if ids else "no job"
    return f"{counted(len(jobs), 'job')}: {ids}{' and more' if len(jobs) > _MOST_IDS else ''}"
