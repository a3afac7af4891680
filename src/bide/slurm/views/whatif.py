"""Shows what changes to a site would do: in the terminal, as JSON and as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice

from bide.batch.views.comparison import site_lines
from bide.batch.views.fidelity import trust
from bide.batch.views.log import heading
from bide.batch.workload.facts import identity
from bide.common.units import HOUR, MINUTE, counted, round_duration
from bide.render.page import Figure, Page, Section
from bide.render.parts import GAP, Line, Part, Row, plain, table
from bide.slurm.studies.scenarios import Compared
from bide.slurm.studies.scenarios.accuracy import PADDING_UNITS
from bide.slurm.studies.whatif import WhatIf
from bide.slurm.views import energy, scenario_charts
from bide.slurm.views import scenarios as parts

_MOST_ROWS = 20  # a table that fits on one screen
_ON_SHEET_RULES = 4
_MOST_IN_ANSWER = 4  # The answer names only the best and the worst of more scenarios than this.
_CLAUSES = {
    "falls": "fall to {wait} with {name} ({likely})",
    "rises": "rise to {wait} with {name} ({likely})",
    "unclear": "show no clear difference with {name} ({likely})",
    "same": "stay the same with {name}",
}


def answer(compared: Compared) -> list[str]:
    """Return the two or three sentences that come first."""
    today, *rows = compared.results
    load = compared.workload.load
    now = "today" if load == 1 else "on today's site"
    when = "" if load == 1 else f"At {load:g} times the load, "
    before = round_duration(today["mean_wait"])
    is_all = today["jobs"] == len(compared.workload)
    mean = "the mean wait" + ("" if is_all else f" of the {today['jobs']:,} jobs that still run")
    if len(rows) > 1:
        ranked = sorted(rows, key=lambda row: row["mean_wait"])
        shown = rows if len(rows) <= _MOST_IN_ANSWER else [ranked[0], ranked[-1]]
        *first, last = map(_clause, shown)
        extremes = "" if shown is rows else f"At the two extremes of {len(rows)} scenarios, "
        return [
            parts.sentence(f"{when}{mean} is {before} {now}."),
            parts.sentence(f"{extremes}it would {', '.join(first)}, and {last}."),
        ]
    [row], way = rows, parts.direction(rows[0])
    after, likely = round_duration(row["mean_wait"]), parts.likely(row)
    does = {
        "falls": f"fall from {before} to {after} ({likely})",
        "rises": f"rise from {before} to {after} ({likely})",
        "unclear": f"not clearly change: it would be {after}, against {before} {now} ({likely})",
        "same": f"stay at {before}",
    }
    tails = [round_duration(each["p90_wait"]) for each in (row, today)]
    against = f"as {now}" if tails[0] == tails[1] else f"against {tails[1]} {now}"
    worse = f"{row['users_worse']:,} of {counted(row['users'], 'user')} would clearly wait longer"
    return [
        parts.sentence(f"{when}with {row['scenario']}, {mean} would {does[way]}."),
        *islice(_costs(row, today), 1),
        f"Nine in ten jobs would start within {tails[0]}, {against}"
        + (f", and {worse}." if row["users_worse"] else "."),
    ]


def _opening(found: WhatIf) -> list[str]:
    compared = found.compared
    return [*answer(compared), *([energy.sentence(compared.results)] if found.energy else [])]


def _clause(row: Row) -> str:
    words = {"wait": round_duration(row["mean_wait"]), "likely": parts.likely(row)}
    return _CLAUSES[parts.direction(row)].format(name=row["scenario"], **words)


def _costs(row: Row, today: Row) -> Iterator[str]:
    """Yield a sentence for each cost of a scenario that the waits do not show."""
    yield from parts.lost_jobs(row, today)
    lost, gain = row["mean_time_lost"] - today["mean_time_lost"], -row["mean_wait_diff"]
    if lost >= max(MINUTE, abs(gain) / 10):
        outweighs = ", which is more than it gains" if 0 < gain < lost else ""
        yield f"Restarts and pauses would cost the average job {round_duration(lost)}{outweighs}."


def _cautions(compared: Compared, most: int | None = None) -> Iterator[Line]:
    today, *rows = compared.results
    yield from (plain(each, "yellow") for each in parts.missing_limits(compared.workload.site))
    for sentence in parts.lost_jobs(today, today):
        yield plain(f"Even on today's site, {sentence}", "yellow")
    if len(rows) == 1:  # The answer has the first cost.
        yield from (plain(cost, "yellow") for cost in islice(_costs(rows[0], today), 1, None))
    else:
        costs = ((row["scenario"], " ".join(_costs(row, today))) for row in rows)
        told = [plain(f"With {name}: {cost}", "yellow") for name, cost in costs if cost]
        yield from parts.at_most(told, most)
    yield from parts.same_jobs(compared)
    if any(scenario.accurate for scenario in compared.scenarios):
        yield plain(
            "Accurate requests are made from true use, which no user knows beforehand.", "yellow"
        )


def lines(found: WhatIf) -> Iterator[Part]:
    compared = found.compared
    results = compared.results
    yield plain(" ".join(_opening(found)), "bold")
    yield from (*_cautions(compared), *trust(compared.fidelity), GAP)
    yield from heading(identity(compared.workload))
    yield from (GAP, parts.waits_table(results), GAP)
    yield from parts.by_partition(results, _MOST_ROWS)
    yield parts.about_intervals(compared)
    yield from energy.lines(compared, found.energy)
    for shown in parts.breakdowns(compared, _MOST_ROWS):
        yield from (GAP, *shown)
    yield from (GAP, *map(parts.who_loses, results[1:]))
    for place, row in enumerate(results[1:], 1):
        if told := list(_scenario(compared, place)):
            yield from (GAP, plain(_title(row), "bold"), *told)
    yield from site_lines(compared.workload.notes)


def _title(row: Row) -> str:
    return parts.sentence(row["scenario"]) if " " in row["scenario"] else str(row["scenario"])


def _scenario(compared: Compared, place: int) -> Iterator[Part]:
    """Yield what changes in a scenario, and what its users are taken to do."""
    row, today = compared.results[place], compared.results[0]
    yield from parts.diff_lines(row["diff"])
    yield from map(plain, row["notes"])
    if (load := compared.scenarios[place].load) != 1:
        yield plain(f"The same jobs arrive {load:g} times as fast.")
    yield from parts.rule_lines(row)
    if round(row["interrupted"]) and any(each["rule"] == "preempted" for each in row["rules"]):
        yield plain(
            f"About {counted(round(row['interrupted']), 'job')} would be interrupted, and lose "
            f"{row['lost_cpu_hours']:,.0f} CPU-hours. Today {round(today['interrupted']):,} are, "
            f"and lose {today['lost_cpu_hours']:,.0f}."
        )
    if row["padding"]:
        yield from (GAP, *_padding(row["padding"], compared.scenarios[place].accurate[0]))


def _padding(users: Sequence[Row], resource: str) -> Iterator[Part]:
    def cells(row: Row) -> list[object]:
        wait, low, high = (row[f"others_wait{end}"] for end in ("", "_low", "_high"))
        return [
            row["user"],
            f"{row['jobs']:,}",
            f"{row['padding']:,.0f}",
            plain(f"{(wait or 0) / HOUR:z,.1f}", "red" if (low or 0) > 0 else ""),
            "" if low is None else f"{low / HOUR:z,.1f} to {high / HOUR:z,.1f}",
            f"{row['own_wait'] / HOUR:z,.1f}",
        ]

    headers = ["whose padding\nmakes others wait", "jobs", f"padding in\n{PADDING_UNITS[resource]}"]
    headers += ["hours it\ncosts others", "likely", "hours it\ncosts them"]
    yield table(headers, map(cells, users))
    if not any((row["others_wait_low"] or 0) > 0 for row in users):
        yield plain("No one user's padding clearly makes others wait, so this order may be chance.")
    yield plain(
        "Each of the users who pad most was replayed as the only accurate one. Below 0, a user's "
        "padding leaves room for others.",
        "dim",
    )


def document(found: WhatIf, settings: Row) -> Row:
    compared = found.compared
    how = {"replays": compared.replays, "intervals_over": compared.intervals_over}
    return {
        "answer": " ".join(_opening(found)),
        "settings": settings
        | how
        | energy.settings(compared, found.energy)
        | {"rules": asdict(compared.rules)},
        "workload": identity(compared.workload),
        "results": compared.results,
        "breakdowns": compared.breakdowns,
        "fidelity": compared.fidelity,
    }


def page(found: WhatIf, command: str) -> Page:
    compared = found.compared
    results, (finding, *more) = compared.results, _opening(found)
    if len(results) > 2:
        finding, more = f"{finding} {more[0]}", more[1:]
    sections = [
        Section(
            "The waits in detail",
            [
                *islice(heading(identity(compared.workload)), 1, None),
                Figure("partitions", scenario_charts.by_partition(results)),
                *(() if _fits_sheet(results) else _waits(results)),
                Figure("periods", scenario_charts.over_time(compared)),
                *(part for shown in parts.breakdowns(compared, 100) for part in shown),
            ],
        ),
        *energy.sections(compared, found.energy),
        *(
            Section(
                _title(row),
                [
                    *_scenario(compared, place),
                    *(plain(cost, "yellow") for cost in _costs(row, results[0])),
                    *parts.losers(row),
                ],
            )
            for place, row in enumerate(results[1:], 1)
        ),
        parts.against_the_record(compared),
    ]
    cautions = [
        *([plain(" ".join(more))] if more else []),
        *_cautions(compared, parts.ON_SHEET_SCENARIOS),
    ]
    title = f"What if: {compared.workload.name}"
    return Page(title, finding, cautions, sections, command, _summary(found))


def _fits_sheet(results: Sequence[Row]) -> bool:
    is_short = _waits(results) == _waits(results, parts.ON_SHEET_PARTITIONS)
    return is_short and len(results) - 1 <= parts.ON_SHEET_SCENARIOS


def _waits(results: Sequence[Row], most: int | None = None) -> list[Part]:
    return [parts.waits_table(results), *parts.by_partition(results, most)]


def _summary(found: WhatIf) -> list[Section]:
    compared = found.compared
    today, *rows = compared.results
    shown = rows[: parts.ON_SHEET_SCENARIOS]
    waits: list[Part] = [next(heading(identity(compared.workload)))]
    waits += _waits([today, *shown], parts.ON_SHEET_PARTITIONS)
    if found.energy:
        waits.append(energy.totals([today, *shown]))
    if more := len(rows) - len(shown):
        waits.append(plain(f"{counted(more, 'more scenario')} can be found below.", "dim"))
    change: list[Part] = []
    for row in shown:
        if told := [*parts.diff_lines(row["diff"], parts.ON_SHEET_DIFF // len(shown))]:
            change += [plain(_title(row), "bold")] * (len(rows) > 1) + told
        if len(rows) == 1:
            change += parts.at_most([*parts.rule_lines(row)], _ON_SHEET_RULES)
    if len(rows) > 1 and any(row["rules"] for row in rows):
        change.append(plain("What users are taken to do is stated below, for each.", "dim"))
    return parts.summary(
        waits,
        map(parts.who_loses, shown),
        compared.fidelity,
        change,
        [parts.about_intervals(compared)],
    )
