"""The parts in which whatif, size and verify show scenarios, and their summary of one page.

A `row` is one of `Compared.results`, and `results` has today's site first.
"""

from collections.abc import Iterable, Iterator, Sequence

from bide.batch.studies.fidelity import Fidelity
from bide.batch.views.comparison import site_lines
from bide.batch.views.fidelity import match_tables, trust
from bide.common.units import HOUR, MINUTE, counted, round_duration
from bide.render.page import Section
from bide.render.parts import (
    Line,
    Part,
    Row,
    Table,
    as_change,
    change_with_interval,
    number,
    plain,
    ratio_of,
    table,
)
from bide.slurm.site.model import Site
from bide.slurm.site.reading import INFERRED
from bide.slurm.studies.scenarios import Compared
from bide.slurm.studies.scenarios.editing import in_words
from bide.slurm.studies.scenarios.groups import NOTICED_SECONDS, NOTICED_SHARE

# What fits on one printed sheet, beside the answer and how far to trust it.
ON_SHEET_SCENARIOS, ON_SHEET_PARTITIONS, ON_SHEET_DIFF, ON_SHEET_WIDTH = 3, 7, 8, 105
_UNSEEN = 0.005  # A smaller change would be shown as 0%.
_LONG_WAIT = 10 * HOUR  # A table of shorter waits is easier to read in minutes.
_NAMED_LOSERS, _MOST_OWNERS = 3, 20
_WAITS = {
    "mean_wait": "mean\nwait",
    "median_wait": "half start\nwithin",
    "p90_wait": "nine in ten\nstart within",
    "max_wait": "longest\nwait",
}
_LISTINGS = {"QOS": "sacctmgr -P show qos", "associations": "sacctmgr -P show assoc tree"}
_STYLES = {"-": "code red", "+": "code green"}


def sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def direction(row: Row) -> str:
    """Return what the mean wait does: "same", "falls", "rises", or "unclear" if chance may do."""
    diff, low, high = (row[f"mean_wait_diff{end}"] for end in ("", "_low", "_high"))
    if not (diff or low or high) or all(
        ratio is not None and abs(ratio - 1) < _UNSEEN for ratio in ratio_of(row, "mean_wait")
    ):
        return "same"
    if low is not None and low <= 0 <= high:
        return "unclear"
    return "falls" if diff < 0 else "rises"


def likely(row: Row, name: str = "mean_wait") -> str:
    """Return the change in a figure in words, such as "-26%, likely -35% to -16%"."""
    ratio, low, high = ratio_of(row, name)
    if low is not None:
        return f"{as_change(ratio)}, likely {as_change(low)} to {as_change(high)}"
    ends = [row[f"{name}_diff_{end}"] for end in ("low", "high")]
    change = _signed(row[f"{name}_diff"]) if ratio is None else as_change(ratio)
    return change if ends[0] is None else f"{change}, likely {' to '.join(map(_signed, ends))}"


def _signed(seconds: float) -> str:
    return "+" * (seconds > 0) + round_duration(seconds)


def waits_table(results: Sequence[Row]) -> Table:
    return table(
        ["", *_WAITS.values(), "change in\nmean wait"],
        (
            [
                row["scenario"],
                *(round_duration(row[key]) for key in _WAITS),
                change_with_interval(row, "mean_wait") if place else "",
            ]
            for place, row in enumerate(results)
        ),
    )


def by_partition(results: Sequence[Row], most: int | None = None) -> Iterator[Part]:
    """Yield the mean waits, before and after, of the jobs that are in each today."""
    labels = [row["scenario"] for row in results]
    yield from by_group("partition", labels, [row["by_partition"] for row in results], most)
    new = [
        plain(
            f"With {row['scenario']}, {added['jobs']:,} of these jobs would run in "
            f"{added['partition']}. They would wait {round_duration(added['mean_wait'])}, and wait "
            f"{round_duration(added['mean_wait_today'])} today."
        )
        for row in results
        for added in row["new_partitions"]
    ]
    yield from at_most(new, most and most // 2, "--json has all")


def by_group(
    by: str, labels: Sequence[str], groups: Sequence[Sequence[Row]], most: int | None = None
) -> Iterator[Part]:
    """Yield a table of mean waits. `groups` has the same groups for each scenario."""
    title, unit = wait_heading(by, (row["mean_wait"] for rows in groups for row in rows[:most]))
    headers = [title, "jobs", labels[0]]
    headers += [each for label in labels[1:] for each in (label, "")]
    body = []
    for today, *others in list(zip(*groups, strict=True))[:most]:
        cells: list[object] = [today.get("group", today.get(by)), f"{today['jobs']:,}"]
        cells.append(number(today["mean_wait"] / unit))
        for row in others:
            cells += [number(row["mean_wait"] / unit), _group_change(row)]
        body.append(cells)
    yield table(headers, body, squeeze=True)
    if len(body) < len(groups[0]):
        yield plain(f"These are the first of {len(groups[0]):,}. --json has all.", "dim")


def breakdowns(compared: Compared, most: int | None) -> Iterator[list[Part]]:
    """Yield the parts for each --by. That by partition is always shown, and so is not repeated."""
    labels = [row["scenario"] for row in compared.results]
    for by in dict.fromkeys(row["by"] for row in compared.breakdowns if row["by"] != "partition"):
        rows = [row for row in compared.breakdowns if row["by"] == by]
        groups = [[row for row in rows if row["scenario"] == label] for label in labels]
        yield list(by_group(by, labels, groups, None if by == "month" else most))


def wait_heading(by: str, waits: Iterable[float]) -> tuple[str, int]:
    """Return the heading of a table of these mean waits, and the seconds in its one unit."""
    name, unit = ("hours", HOUR) if max(waits, default=0) >= _LONG_WAIT else ("minutes", MINUTE)
    return f"mean wait in {name},\nby {by.replace('qos', 'QOS')}", unit


def _group_change(row: Row) -> Line:
    """Return a group's change, which is in brackets if chance could explain it."""
    ratio, way = row["mean_wait_ratio"], direction(row)
    change = _signed(row["mean_wait_diff"]) if ratio is None else as_change(ratio)
    if way in ("same", "unclear"):
        return plain("same" if way == "same" else f"({change})")
    return plain(change, "green" if way == "falls" else "red")


def who_loses(row: Row) -> Line:
    """Say how many users wait longer, and name those whose jobs lose most time in all."""
    worse, better = (
        f"{row[key]:,}" if row[key] else "none" for key in ("users_worse", "users_better")
    )
    text = (
        f"With {row['scenario']}, {worse} of {counted(row['users'], 'user')} would clearly wait "
        f"longer, and {better} less."
    )
    if perhaps := row["users_perhaps_worse"]:
        text += f" {counted(perhaps, 'user')} might wait longer, but that may be chance."
    named = ", ".join(
        f"{'user ' * each['user'].isdigit()}{each['user']} "
        f"({round_duration(each['mean_wait_today'])} to {round_duration(each['mean_wait'])})"
        for each in row["losers"][:_NAMED_LOSERS]
    )
    return plain(f"{text} Hit hardest: {named}." if named else text)


WHO_COUNTS = plain(
    f"A user counts if their mean wait changes by {NOTICED_SHARE:.0%} and by "
    f"{NOTICED_SECONDS // 60} minutes, and by more than chance explains.",
    "dim",
)


def losers(row: Row) -> Iterator[Part]:
    yield from (plain("Who loses", "bold"), who_loses(row))
    if row["losers"]:
        yield table(
            ["user", "jobs", "mean wait today, hours", "after"],
            (
                [each["user"], f"{each['jobs']:,}"]
                + [number(each[key] / HOUR) for key in ("mean_wait_today", "mean_wait")]
                for each in row["losers"]
            ),
        )
    yield WHO_COUNTS
    if owners := row["rejected_users"][:_MOST_OWNERS]:
        yield table(["user", "jobs rejected"], ([e["user"], f"{e['jobs']:,}"] for e in owners))


def lost_jobs(row: Row, today: Row) -> Iterator[str]:
    """Yield a sentence for the jobs that a scenario rejects, strands or cancels."""
    if row["rejected"]:
        owners = counted(len(row["rejected_users"]), "user")
        yield (
            f"Slurm would reject {counted(row['rejected'], 'job')} of {owners} "
            f"({_reasons(row['rejections'])})."
        )
    stranded = sum(each["jobs"] for each in row["never_ran"])
    if stranded and (row is today or row["never_ran"] != today["never_ran"]):
        yield f"{counted(stranded, 'job')} would never start ({_reasons(row['never_ran'])})."
    if (cancelled := round(row["cancelled"] - today["cancelled"])) > 0:
        yield f"Preemption would cancel about {counted(cancelled, 'job')} more than today."


def _reasons(tally: Sequence[Row]) -> str:
    if len(tally) == 1:
        return str(tally[0]["reason"])
    return "; ".join(f"{each['jobs']:,}: {each['reason']}" for each in tally)


def missing_limits(site: Site) -> Iterator[str]:
    """Warn if a site enforces limits that its files lack. A replay can look right without them."""
    missing = [name for name in _LISTINGS if name in site.assumed]
    if missing and site.enforces_limits and INFERRED not in site.assumed:
        commands = " and ".join(f"'{_LISTINGS[name]}'" for name in missing)
        yield (
            f"The site's files lack its {' and '.join(missing)}, so today's site was replayed "
            f"without their limits. Save the output of {commands} in the folder that --site names."
        )


def same_jobs(compared: Compared) -> Iterator[Line]:
    """Say which jobs the figures leave out, if any."""
    results = compared.results
    if not (out := len(compared.workload) - results[0]["jobs"]):
        return
    text = (
        f"The waits are those of the {counted(results[0]['jobs'], 'job')} that run in every case."
    )
    shedding = [r for r in results if r["rejected"] or r["never_ran"] != results[0]["never_ran"]]
    if shedding:
        text += (
            f" The other {out:,} are left out of every replay, today's too, so that no change "
            "gains by shedding work. --rejected chooses another rule."
            if compared.rules.rejected == "leave-out"
            else f" The other {out:,} still take room today, so a change gains by shedding them."
        )
        if compared.rules.rejected == "leave-out" and len(shedding) < len(results) - 1:
            labels = in_words([row["scenario"] for row in shedding])
            text += f" To judge the other scenarios with those jobs, run them without {labels}."
    yield plain(text, "yellow")


def diff_lines(diff: Sequence[str], most: int | None = None) -> Iterator[Line]:
    """Yield the lines of `Difference.diff`. With `most`, they are cut to fit a sheet."""
    cut = (
        s if most is None or len(s) <= ON_SHEET_WIDTH else f"{s[:ON_SHEET_WIDTH]}…" for s in diff
    )
    return at_most([plain(line, _STYLES.get(line[0], "code")) for line in cut], most)


def at_most(lines: Sequence[Line], most: int | None, where: str = "see below") -> Iterator[Line]:
    """Yield the first lines, and then say where the others are."""
    yield from lines[:most]
    if most is not None and len(lines) > most:
        yield plain(f"and {len(lines) - most:,} more ({where})", "dim")


def rule_lines(row: Row) -> Iterator[Line]:
    """State each rule for what users do, with the flag that chooses another."""
    for each in row["rules"]:
        flag = f" (--{each['rule'].replace('_', '-')})" if each["rule"] else ""
        yield plain(each["text"] + flag)


def about_intervals(compared: Compared) -> Line:
    units, count = compared.intervals_over, compared.replays
    replays = f"{count} replays with arrivals moved by a few seconds"
    if count == 1 and not units:
        return plain("One replay of a few days gives no range. Raise --replays.", "dim")
    over = " and ".join([f"the log's {units}"] * bool(units) + [replays] * (count > 1))
    text = f"The likely ranges are 95% intervals, from {over}."
    if not units:
        text += (
            " They hold for these jobs: the log is too short to say how other days would differ."
        )
    return plain(f"{text} A change in round brackets may be chance.", "dim")


def against_the_record(compared: Compared) -> Section:
    matches = match_tables(compared.fidelity) if compared.fidelity else ()
    return Section(
        "The replay against the record", [*matches, *site_lines(compared.workload.notes)]
    )


def summary(
    waits: Iterable[Part],
    losers: Iterable[Part],
    fidelity: Fidelity | None,
    change: Iterable[Part],
    caveats: Iterable[Part] = (),
) -> list[Section]:
    """Return the sections for `Page.summary`. Keep the parts within the `ON_SHEET` limits."""
    sections = {
        "Waits before and after": list(waits),
        "Who loses": list(losers),
        "How far to trust it": [*trust(fidelity), *caveats],
        "The change": list(change),
    }
    return [Section(title, parts) for title, parts in sections.items() if parts]
