"""Shows whether a change worked: in the terminal, as JSON and as a page."""

from collections.abc import Iterator, Sequence

import altair as alt
import numpy as np
import polars as pl
from polars import col

from bide.batch.views.comparison import site_lines
from bide.batch.views.fidelity import match_tables, trust
from bide.batch.views.log import heading
from bide.batch.workload.facts import identity
from bide.batch.workload.scope import spell_moment
from bide.common.units import DAY, HOUR, WEEK, counted, round_duration
from bide.render.charts import BLUE, GREY, WIDTH, Spec, TimeAxis, chart_of, finished
from bide.render.page import Figure, Page, Section
from bide.render.parts import GAP, Line, Part, Row, Table, as_change, number, plain, table
from bide.slurm.studies.verification import Verification
from bide.slurm.studies.verification.effect import MOST_BIAS, corrected, verdict
from bide.slurm.views import scenarios as parts

_MOST_ROWS = 20  # a table that fits on one screen
_NAMED = 3  # a list that fits in a sentence
_STYLES = {"helped": "green", "unclear": "", "harmed": "red"}
_OPENINGS = {
    "helped": "The change helped.",
    "unclear": "It is unclear whether the change made a difference.",
    "harmed": "The change did harm.",
}
_WAITS = {
    "mean_wait": "mean wait",
    "median_wait": "half start within",
    "p90_wait": "nine in ten start within",
    "max_wait": "longest wait",
}
_COLUMNS = ["before the\nchange", "since the\nchange", "since, without\nthe change", "effect"]
_LEFT_OUT = {
    "unfit_before": "{jobs} from before the change could not have run on the old site.",
    "unfit_since": "{jobs} from since the change could not run on today's site.",
    "rejected": "The old site would have rejected {jobs}: a gain that the waits do not show.",
    "never_ran": "{jobs} would never start in a replay.",
}
_PERIODS = {"week": WEEK, "day": DAY, "hour": HOUR}
_FEWEST_POINTS = 12  # Each side of the change needs a few.


def answer(found: Verification) -> list[str]:
    """Return the verdict, its figures, and what the load did meanwhile."""
    row = found.result
    now, without, former = (
        round_duration(row[f"mean_wait{k}"]) for k in ("", "_without", "_before")
    )
    load = row["load_ratio"] or 1
    moved = f"has {'risen' if load > 1 else 'fallen'} by {abs(load - 1):.0%}"
    return [
        _OPENINGS[row["verdict"]],
        f"Since {_date(found)} the mean wait has been {now}, and without the change it would have "
        f"been about {without} ({parts.likely(row)}).",
        f"Before then it was {former}, and the work submitted each day "
        f"{moved if abs(load - 1) >= 0.005 else 'is the same'}.",
    ]


def _date(found: Verification) -> str:
    spelt = spell_moment(found.date, found.workload.origin, found.workload.timezone)
    return spelt.partition(" 00:00:00 ")[0]


def _doubts(found: Verification) -> Iterator[str]:
    row = found.result
    if not 1 / MOST_BIAS <= row["bias"] <= MOST_BIAS:
        yield "No verdict is possible: before the change, the replay explains too little."
    elif row["mean_wait_diff_low"] is None:
        yield "No verdict is possible: the jobs arrive in too few bursts to give a range."
    elif found.fidelity and found.fidelity["verdict"] == "far":
        yield "Before the change the replay is far from the record, so the correction is large."
    yield from parts.missing_limits(found.workload.site)
    if not row["diff"]:
        yield "The two sites have the same settings. Is --before the site as it was?"
    elif row["verdict"] != "unclear" and not _as_foretold(row):
        yield (
            f"By replays alone, the change gives {as_change(row['foretold_ratio'])}. Something "
            "that the model leaves out may have changed too, such as an outage that is not on file."
        )
    if found.since.span < WEEK - DAY:
        yield (
            f"This rests on {round_duration(found.since.span)} since the change. Run it again "
            "after a few weeks."
        )
    harmed = [each["partition"] for each in row["by_partition"] if each["verdict"] == "harmed"]
    if harmed and row["verdict"] != "harmed":
        more = f" and {len(harmed) - _NAMED} more" * (len(harmed) > _NAMED)
        yield f"Jobs wait longer than they would have in {', '.join(harmed[:_NAMED])}{more}."
    for key, text in _LEFT_OUT.items():
        if count := row["left_out"][key]:
            is_misfit = key.startswith("unfit")
            advice = "They are left out" + ", so check --changed and --before" * is_misfit
            yield f"{text.format(jobs=counted(count, 'job'))} {advice}."


def _as_foretold(row: Row) -> bool:
    """Tell whether the replays of the two sites give an effect within the record's range."""
    if row["foretold_ratio"] is None:
        return True
    low, high = (row["foretold_ratio"] * row[f"mean_wait_without_{end}"] for end in ("low", "high"))
    return bool(low <= row["mean_wait"] <= high)


def _waits(row: Row) -> Table:
    def cells(name: str) -> Iterator[object]:
        yield from (round_duration(row[f"{name}{key}"]) for key in ("_before", "", "_without"))
        yield _effect(row, name)

    return table(["", *_COLUMNS], ([label, *cells(name)] for name, label in _WAITS.items()))


def _effect(row: Row, name: str = "mean_wait") -> Line:
    return plain(parts.likely(row, name), _STYLES[verdict(row, name)])


def _groups(by: str, rows: Sequence[Row], most: int | None) -> Iterator[Part]:
    keys = ("mean_wait_before", "mean_wait", "mean_wait_without")
    title, unit = parts.wait_heading(by, (row[key] or 0 for row in rows[:most] for key in keys))

    def cells(row: Row) -> Iterator[object]:
        yield from (row.get("group", row.get(by)), f"{row['jobs']:,}")
        yield from ("" if row[key] is None else number(row[key] / unit) for key in keys)
        yield plain(row["verdict"], _STYLES[row["verdict"]])

    headers = [title, "jobs\nsince", *_COLUMNS[:-1], "verdict"]
    yield table(headers, ([*cells(row)] for row in rows[:most]), squeeze=True)
    if most is not None and len(rows) > most:
        yield plain(f"These are the first of {len(rows):,}. --json has all.", "dim")


def _breakdowns(found: Verification, most: int) -> Iterator[Part]:
    for by in dict.fromkeys(row["by"] for row in found.breakdowns if row["by"] != "partition"):
        rows = [row for row in found.breakdowns if row["by"] == by]
        yield from (GAP, *_groups(by, rows, None if by == "month" else most))


def _who_loses(row: Row) -> Line:
    text = (
        f"Of {counted(row['users'], 'user')}, {row['users_worse'] or 'none'} clearly waited "
        f"longer than they would have, and {row['users_better'] or 'none'} less."
    )
    named = ", ".join(
        f"{each['user']} ({round_duration(each['mean_wait'])} instead of "
        f"{round_duration(each['mean_wait_without'])})"
        for each in row["losers"][:_NAMED]
    )
    return plain(f"{text} Hit hardest: {named}." if named else text)


def _method(row: Row) -> Line:
    text = (
        f"'Without the change' replays the {counted(row['jobs'], 'job')} since then on the old "
        f"site. Before the change, the recorded mean wait was {row['bias']:.2f} times the replayed "
        "one, and the figures are corrected for that. The likely ranges are 95% intervals."
    )
    if recent := row["left_out"]["too_recent"]:
        text += (
            f" {counted(recent, 'job')} at the end do not count, since the log lacks those like "
            "them that were still waiting or running."
        )
    return plain(text, "dim")


def _undo(found: Verification, most: int | None = None) -> Iterator[Line]:
    """Yield the lines that undo the change, in their order. With `most`, only if so few."""
    undo = found.undo
    if most is not None and (
        len(undo.lines) > most or any(len(each) > parts.ON_SHEET_WIDTH for each in undo.lines)
    ):
        yield plain(f"The {counted(len(undo.lines), 'line')} that undo it follow below.", "dim")
    elif undo:
        deletes = any(each.startswith("scontrol delete") for each in undo.lines)
        steps = ["change just these settings in slurm.conf"] * bool(undo.conf)
        steps += ["run these commands"] * bool(undo.commands)
        also = ". Take what scontrol deletes out of slurm.conf too" * deletes
        yield plain(f"To undo it, {' and '.join(steps)}{also}:")
        yield from (plain(each, "code") for each in undo.lines)


def _change(found: Verification) -> Iterator[Line]:
    row = found.result
    yield from (*parts.diff_lines(row["diff"]), *map(plain, row["notes"]), *_undo(found))
    if row["rules"]:
        yield plain("The replay takes the old site as a change from today's, with these rules:")
        yield from parts.rule_lines(row)


def lines(found: Verification) -> Iterator[Part]:
    row = found.result
    yield plain(" ".join(answer(found)), "bold")
    yield from (plain(each, "yellow") for each in _doubts(found))
    yield from (*trust(found.fidelity), GAP)
    yield from heading(identity(found.workload))
    yield from (GAP, _waits(row), GAP)
    yield from (*_groups("partition", row["by_partition"], _MOST_ROWS), _method(row))
    yield from (*_breakdowns(found, _MOST_ROWS), GAP, _who_loses(row))
    if change := list(_change(found)):
        yield from (GAP, plain("The change", "bold"), *change)
    yield from site_lines(found.workload.notes)


def document(found: Verification, settings: Row) -> Row:
    row = found.result
    return {
        "answer": " ".join(answer(found)),
        "verdict": row["verdict"],
        "undo": row["undo"],
        "cautions": list(_doubts(found)),
        "settings": settings | {"changed": found.date},
        "workload": identity(found.workload),
        "results": [row],
        "breakdowns": found.breakdowns,
        "fidelity": found.fidelity,
    }


def page(found: Verification, command: str) -> Page:
    row, (opening, figures, load) = found.result, answer(found)
    half = parts.ON_SHEET_DIFF // 2
    doubts = " ".join(_doubts(found))
    summary = parts.summary(
        [_waits(row), *_groups("partition", row["by_partition"], parts.ON_SHEET_PARTITIONS)],
        [_who_loses(row)],
        found.fidelity,
        [*parts.diff_lines(row["diff"], half), *_undo(found, half)],
        [_method(row)],
    )
    sections: dict[str, list[Part | Figure]] = {
        "The waits": [
            *heading(identity(found.workload)),
            Figure("periods", _over_time(found)),
            *_groups("partition", row["by_partition"], None),
            *_breakdowns(found, 100),
        ],
        "The users who wait longer": [
            table(
                ["user", "jobs", "mean wait, hours", "without the change"],
                (
                    [each["user"], f"{each['jobs']:,}"]
                    + [number(each[key] / HOUR) for key in ("mean_wait", "mean_wait_without")]
                    for each in row["losers"][:100]
                ),
            )
        ]
        * bool(row["losers"]),
        "The change in full": list(_change(found)),
        "The replay against the record, before the change": [
            *(match_tables(found.fidelity) if found.fidelity else ()),
            *site_lines(found.workload.notes),
        ],
    }
    return Page(
        f"Verify: {found.workload.name}",
        f"{opening} {figures}",
        [plain(load), *[plain(doubts, "yellow")] * bool(doubts)],
        [Section(title, shown) for title, shown in sections.items() if shown],
        command,
        summary,
    )


def _over_time(found: Verification) -> Spec:
    """Plot the record beside the old site's corrected replay. They part where the change works."""
    sides, date, workload = (found.before, found.since), found.date, found.workload
    submit = np.concatenate([each.submit for each in sides])
    span = submit[-1] - submit[0]
    period = next((n for n, size in _PERIODS.items() if span >= _FEWEST_POINTS * size), "hour")
    size = _PERIODS[period]
    middles = submit - (submit - date) % size + size // 2
    ends = int(middles[0]) - size // 2, int(middles[-1]) + size // 2
    axis = TimeAxis(workload.origin, workload.timezone, *ends)
    replayed = np.concatenate([each.on_old.mean(axis=0) for each in sides])
    waits = {
        "recorded": np.concatenate([each.recorded[0] for each in sides]),
        "the old site, replayed and corrected": corrected(replayed, found.result["bias"]),
    }
    points = pl.concat(
        pl.DataFrame({"time": middles, "wait": wait})
        .group_by("time", maintain_order=True)
        .agg(hours=(col("wait").mean() / HOUR).round(4))
        .with_columns(axis.value(col("time")), series=pl.lit(name))
        for name, wait in waits.items()
    )
    colour = alt.Color("series:N", title=None).scale(domain=list(waits), range=[BLUE, GREY])
    curves = (
        chart_of(points, width=WIDTH, height=200, title=f"Mean wait, by {period} of arrival")
        .mark_line(strokeWidth=1.5, clip=True)
        .encode(axis.x("time"), alt.Y("hours:Q", title="hours"), colour.legend(orient="top"))
    )
    mark = chart_of(pl.DataFrame({"time": [axis.value(date)]})).encode(axis.x("time"))
    label = mark.mark_text(text="the change", align="left", dx=4, y=8)
    return finished(curves + mark.mark_rule(strokeDash=[4, 3]) + label)
