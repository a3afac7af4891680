"""Shows how near a replay comes to the recorded waits, and what to do if it is not near."""

from collections.abc import Iterator, Sequence

from bide.batch.studies.fidelity import Fidelity
from bide.common.units import counted, round_duration
from bide.render.parts import GAP, Line, Part, Row, plain, table

_VERDICTS = {
    "close": ("The replay is close to the recorded waits", "", "green"),
    "rough": (
        "The replay is only roughly like the recorded waits",
        " Go by the changes, not by the waits themselves.",
        "yellow",
    ),
    "far": ("The replay is too far from the recorded waits to trust for this site", "", "red"),
}
_NO_RECORD = "The log has no recorded waits, so the replay cannot be checked against the site."
_CALIBRATE = (
    "Next, run 'bide calibrate LOG --out DIR/', with --site if you have one, and use DIR in place "
    "of the log. It infers the nodes, caps, outages and priorities that the replay lacks."
)
_CORRECT = (
    "Next, correct the lines of the site's files that are marked as inferred, "
    "or use Slurm's own files, from 'bide slurm export --out DIR/'."
)
_FITTED = " The site was fitted to a log, so expect a poorer match on other jobs than that log's."
_WAITS = {"mean": "mean", "median": "median", "p90": "p90", "p99": "p99", "max": "longest"}
_MOST_ROWS = 20  # a table that fits on one screen
_MEANS_AGREE = 1.25  # the factor within which a reader would expect the verdict "close"
_MOST_NAMES = 5  # a list that fits in a sentence


def trust(found: Fidelity | None) -> Iterator[Line]:
    """Say how far to trust a replay, in which partitions, and what to do about a mismatch."""
    if found is None:
        yield plain(_NO_RECORD, "yellow")
        return
    verdict, advice, style = _VERDICTS[found["verdict"]]
    ours, theirs = (round_duration(side["mean"]) for side in (found["replayed"], found["recorded"]))
    advice += _FITTED if found["inferred"] else ""
    yield plain(f"{verdict}: its mean wait is {ours}, and the log's is {theirs}.{advice}", style)
    yield from _despite_the_means(found)
    if len(partitions := found.get("partitions", [])) > 1:
        close, far = ([r for r in partitions if r["verdict"] == each] for each in ("close", "far"))
        if close and found["verdict"] != "close":
            yield plain(f"It does match the record in {_names(close)}.")
        if far and found["verdict"] != "far":
            text = f"Do not trust it for {_names(far)}, where its waits are far from the record."
            yield plain(text, "yellow")
    for place, cause in enumerate(found["causes"]):
        yield plain(f"{'Also' if place else 'Likely cause'}: {cause}")
    if found["verdict"] != "close":
        yield plain(_CORRECT if found["inferred"] else _CALIBRATE)


def _despite_the_means(found: Fidelity) -> Iterator[Line]:
    """Give the other grounds of a poor verdict, if the mean waits would make it look wrong."""
    sides = found["replayed"], found["recorded"]
    low, high = sorted(side["mean"] for side in sides)
    if found["verdict"] != "close" and high <= _MEANS_AGREE * low:
        ours, theirs = (round_duration(side["p99"]) for side in sides)
        periods = counted(len(found["periods"]), found["period"])
        yield plain(
            f"The means are near, but the verdict also weighs the p99 wait ({ours} replayed, "
            f"{theirs} recorded) and the waits over time (within a factor of two in "
            f"{found['periods_alike']:,} of {periods})."
        )


def _names(partitions: Sequence[Row]) -> str:
    names = ", ".join(row["partition"] for row in partitions[:_MOST_NAMES])
    more = len(partitions) - _MOST_NAMES
    return f"the partition{'s' * (len(partitions) > 1)} {names}" + f" and {more} more" * (more > 0)


def recorded_against_replayed(found: Fidelity, label: str | None = None) -> Iterator[Part]:
    """Yield the tables of waits, and then the verdict. `label` stands for the policy."""
    yield from (*match_tables(found, label), GAP, *trust(found))


def match_tables(found: Fidelity, label: str | None = None) -> Iterator[Part]:
    """Yield the recorded and replayed waits: of all jobs, over time and by partition."""
    sides = {
        "recorded": found["recorded"],
        f"replayed by {label or found['policy']}": found["replayed"],
    }
    yield table(
        [f"waits of {counted(found['jobs'], 'job')}", *_WAITS.values()],
        ([name, *(round_duration(waits[key]) for key in _WAITS)] for name, waits in sides.items()),
    )
    periods, unit, correlation = found["periods"], found["period"], found["correlation"]
    if len(periods) > 1:
        alike = "" if correlation is None else f", with a correlation of {correlation:.2f}"
        yield plain(
            f"{unit.capitalize()} by {unit}, the mean waits are within a factor of two in "
            f"{found['periods_alike']:,} of {len(periods):,}{alike}."
        )
    if (error := found["moving_mean_error"]) is not None:
        share = found["moving_mean_relative_error"]
        yield plain(
            f"The two-week moving mean wait is off by {round_duration(error)} on average"
            + ("." if share is None else f", or {share:,.0%}.")
        )
    if (by_job := found.get("job_correlation")) is not None:
        yield plain(f"Job by job, the waits have a correlation of {by_job:.2f}.")
    if len(partitions := found.get("partitions", [])) > 1:
        headers = ["mean wait in", "jobs", "recorded", "replayed", f"{unit}s within\na factor of 2"]
        yield from (GAP, table([*headers, "match"], map(_partition_row, partitions[:_MOST_ROWS])))
        if len(partitions) > _MOST_ROWS:
            yield plain(f"These are the busiest of {len(partitions):,}. --json has all.", "dim")


def _partition_row(row: Row) -> list[object]:
    return [
        row["partition"],
        f"{row['jobs']:,}",
        *(round_duration(row[side]) for side in ("recorded", "replayed")),
        f"{row['periods_alike']:,} of {len(row['periods']):,}",
        plain(row["verdict"], _VERDICTS[row["verdict"]][2]),
    ]
