"""Lays out the HTML pages of describe and compare. Those of explain and advise build on them.

A page opens with its finding in one sentence and with whatever limits that finding. Its tables
are the ones that the terminal prints.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from bide.batch.studies.fidelity import share_without_request
from bide.batch.studies.report import FIRST, RIVAL, ReportData
from bide.batch.studies.timeline import Seconds
from bide.batch.views import comparison, log
from bide.batch.views.fidelity import recorded_against_replayed, trust
from bide.batch.workload.facts import identity
from bide.batch.workload.jobs import UNITS
from bide.batch.workload.on_site import OnSite
from bide.render.page import Figure, Page, Section
from bide.render.parts import (
    Line,
    Part,
    Row,
    plain,
    printable,
)

_BUSIEST_USERS, _WORST_OFF_USERS = 10, 4  # together, as many columns as a chart has room for
_NOTABLE_MISSING = 0.01  # a smaller share of jobs without a time limit is not worth a caution
_ZOOM = "Hold Shift and scroll to zoom, drag to move, and double-click to go back."


def comparison_page(data: ReportData, more: Sequence[Section] = ()) -> Page:
    """Lay out a comparison. The sections in `more` follow the first one."""
    layout = _Layout(data)
    finding = comparison.finding(data.comparison, data.rival, data.best_of)
    return layout.page(finding, [layout.side_by_side(), *more])


def description_page(facts: Row, data: ReportData, more: Sequence[Section] = ()) -> Page:
    """Lay out a log's `facts`, then `more`, then charts of the one replay in `data`."""
    finding = log.description_sentence(facts)
    return _Layout(data).page(finding, [Section("The jobs", list(log.job_facts(facts))), *more])


class _Layout:
    """The parts of a page, which all call a result by the same label."""

    def __init__(self, data: ReportData) -> None:
        # These import Altair, which a command without a report must not wait for.
        from bide.batch.views import charts
        from bide.render.charts import TimeAxis

        found, names = data.comparison, comparison.short_names(data.comparison.site)
        workload = found.trials[0].workload
        label = comparison.labeller(found.results + found.baselines)

        def labelled(row: Row) -> Row:
            return row | {"label": printable(label(comparison.with_names(row, names)))}

        def axis(span: Seconds) -> TimeAxis:
            return TimeAxis(workload.origin, workload.timezone, *span)

        self.data, self.workload, self.charts, self.axis = data, workload, charts, axis
        self.rows = list(map(labelled, found.results + found.baselines))
        self.rivals = list(map(labelled, data.rivals))
        self.first, self.rival = self.rows[0], data.rival and labelled(data.rival)

    def page(self, finding: str, opening: Sequence[Section]) -> Page:
        """Return a page with these opening sections, and then those that every page has."""
        sections = [*opening, self._gains() if self.rivals else self._who_waits()]
        sections += [self._over_time(), self._gantt()]
        if parts := list(self._fidelity()):
            sections.append(Section("How like the site is the replay?", parts))
        sections.append(Section("What cleaning did", list(log.cleaning(identity(self.workload)))))
        title, cautions = f"bide: {Path(self.workload.name).name}", list(self._cautions())
        command = printable(self.data.command)
        return Page(printable(title), printable(finding), cautions, sections, command)

    def side_by_side(self) -> Section:
        parts: list[Part | Figure] = [*comparison.side_by_side(self.data.comparison)]
        if len(self.rows) > 1:
            figures = pl.DataFrame(self.rows, ["label", "mean_wait", "max_wait", "mean_bsld"])
            featured = self.rival["label"] if self.rival else None
            spec = self.charts.waits(figures, self.first["label"], featured)
            parts += [Figure("waits", spec), plain("Lower and further left is better.", "dim")]
        return Section("The policies side by side", parts)

    def _cautions(self) -> Iterator[Line]:
        data, trials = self.data, self.data.comparison.trials
        windows, trim = trials[0].windows, trials[0].trim
        first, *others = log.heading(identity(self.workload), windows, trim, len(trials) > 1)
        yield from (first._replace(style=""), *others)
        if data.fidelity and data.fidelity["verdict"] != "close":
            yield from trust(data.fidelity)
        if (missing := share_without_request(self.workload)) > _NOTABLE_MISSING:
            yield plain(
                f"{missing:.0%} of the jobs have no time limit. See what cleaning did.", "yellow"
            )
        yield from comparison.left_out_lines(data.comparison)
        yield from (plain(warning, "red") for warning in data.warnings)
        if self.rival and "predict=exact" in self.rival["policy"]:
            yield comparison.SEES_RUN_TIMES
        if data.best_of > 1:
            yield plain(
                f"The sentence above names the best of {data.best_of} on these same jobs, "
                "which flatters it a little. One that more than doubles the longest wait is named "
                "only if no other gains.",
                "dim",
            )

    def _gains(self) -> Section:
        parts: list[Part | Figure] = []
        for by, frames in self.data.gains.items():
            groups = pl.concat(
                frame.with_columns(label=pl.lit(row["label"]))
                for frame, row in zip(frames, self.rivals, strict=True)
            )
            featured = groups.filter(label=(self.rival or self.rivals[0])["label"])
            shown = groups
            if by == "user":
                shown = groups.filter(pl.col("group").is_in(_notable_users(featured).implode()))
            parts.append(Figure(f"by-{by}", self.charts.gains(shown, by, self.first["label"])))
            if len(shown) < len(groups) and self.rival:
                losers = (featured["mean_wait"] > featured["before"]).sum()
                note = (
                    f"Under {self.rival['label']}, {losers:,} of {len(featured):,} users wait "
                    f"longer on average. Shown are the {_BUSIEST_USERS} busiest, "
                    "then those who lose most."
                )
                parts.append(plain(note, "dim"))
        return Section("Who gains and who loses", parts)

    def _who_waits(self) -> Section:
        busiest = pl.int_range(pl.len()).over("label") < _BUSIEST_USERS + _WORST_OFF_USERS
        figures = []
        for by, groups in self.data.group_waits.items():
            shown = self._with_labels(groups.filter(busiest) if by == "user" else groups)
            figures.append(Figure(f"by-{by}", self.charts.who_waits(shown, by)))
        return Section("Who waits", figures)

    def _over_time(self) -> Section:
        timeline, windows = self.data.timeline, self.data.comparison.trials[0].windows
        series = self._with_labels(timeline.use_and_queue)
        spec = self.charts.use_and_queue(series, self.axis(timeline.covered))
        note = _ZOOM + (" These are from one run of all the jobs." if windows else "")
        return Section("Over time", [Figure("timeline", spec), plain(note, "dim")])

    def _gantt(self) -> Section:
        gantt, unit = self.data.timeline.gantt, UNITS[self.workload.resource]
        if gantt.boxes.is_empty():
            return Section("The schedule", [plain("No job runs in this span.")])
        note = f"Each box is a job, on the free {unit} of lowest number. "
        if isinstance(self.workload, OnSite):
            note = "Each box is a job, as tall as its CPUs. Its place does not show its nodes. "
        if gantt.at_longest_queue:
            note += "This is the span of the longest queue; --span chooses another. "
        if gantt.thinned:
            note += "The smallest jobs are left out; a shorter --span shows them. "
        boxes = self._with_labels(gantt.boxes)
        spec = self.charts.gantt(boxes, self.workload.procs, unit, self.axis(gantt.span))
        return Section("The schedule", [Figure("gantt", spec), plain(note + _ZOOM, "dim")])

    def _fidelity(self) -> Iterator[Part | Figure]:
        if found := self.data.fidelity:
            label, axis = self.first["label"], self.axis(self.data.timeline.whole)
            yield from recorded_against_replayed(found, label)
            periods = pl.DataFrame(found["periods"])
            spec = self.charts.waits_by_period(periods, found["period"], label, axis)
            yield Figure("fidelity", spec)
        yield from comparison.site_lines(self.data.comparison.site)

    def _with_labels(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Replace FIRST and RIVAL in the column `label` by the labels of those results."""
        labels = {FIRST: self.first["label"], RIVAL: (self.rival or self.first)["label"]}
        return frame.with_columns(pl.col("label").replace(labels))


def _notable_users(users: pl.DataFrame) -> pl.Series:
    """Return the busiest users, and those of the others who lose the most time in all."""
    lost = (pl.col("mean_wait") - pl.col("before")) * pl.col("jobs")
    others = users[_BUSIEST_USERS:].sort(lost, descending=True, maintain_order=True)
    return pl.concat([users[:_BUSIEST_USERS], others[:_WORST_OFF_USERS]])["group"]
