"""Shows the result of `bide advise` in the terminal, as an HTML page, and as JSON."""

from collections.abc import Iterator, Mapping

import polars as pl

from bide.batch.agents.model import is_general
from bide.batch.studies.advice.study import AdviceResult
from bide.batch.studies.report import ReportData
from bide.batch.studies.schedulers import label_of
from bide.batch.views import comparison
from bide.batch.views.fidelity import recorded_against_replayed
from bide.batch.views.log import heading
from bide.batch.views.report import comparison_page
from bide.batch.views.specs import legend
from bide.batch.workload.facts import identity
from bide.batch.workload.jobs import Workload
from bide.common.units import counted, round_duration
from bide.render.page import Figure, Page, Section
from bide.render.parts import (
    GAP,
    Line,
    Part,
    Row,
    change_with_interval,
    interval_of_change,
    interval_of_cut,
    plain,
    ratio_of,
    table,
)

RATIOS = ("mean_bsld", "mean_wait", "max_wait")
_METRICS = {"bsld": "mean slowdown", "wait": "mean wait"}
_LIMITED = {"max_wait": "longest wait", "mean_wait": "mean wait"}
_GROUPS = {"width": "size {}", "request": "time limit {}", "user": "user {}"}
_LOSERS_SHOWN, _CANDIDATES_SHOWN = 3, 10


def as_json(result: AdviceResult) -> Row:
    """Return the sections of the JSON document. The frames of `bide.Advice` have the same rows."""
    choice, model, evidence = result.choice, result.model, result.evidence
    return {
        "recommended": result.recommended and label_of(result.recommended),
        "metric": result.options.metric,
        "limits": result.options.limits,
        "within_limits": choice and choice.within_limits,
        "tuned": choice and label_of(choice.best_classic),
        "model": model and {"policy": model.label, "agent": model.agent, "base": model.base},
        "saved": result.saved,
        "slurm_conf": list(result.deployment.lines),
        "slurm_conf_cautions": list(result.deployment.cautions),
        "period": result.period,
        "results": result.comparison.results,
        "learned": result.comparison.learned,
        "fidelity": result.comparison.fidelity,
        "tuning": [
            {"policy": label_of(each.candidate), "copies": each.copies}
            | {f"{name}_ratio": each.ratios[name] for name in RATIOS}
            | {"within_limits": each.excess == 0}
            for each in (choice.standings if choice else ())
        ],
        "verdict": evidence.verdict,
        "periods": [each._asdict() for each in evidence.periods],
        "loads": list(evidence.loads),
        "losers": [each._asdict() for each in evidence.losers],
        "reasons": result.reasons,
        "left_out": list(result.comparison.left_out),
    }


class AdviceView:
    """The lines and tables of advice, which `terminal` and `page` arrange in their own order.

    The specs of the site's policy and of new slurm.conf lines are too long for a table, so they
    get short names unless `full_specs` is set.
    """

    def __init__(self, result: AdviceResult, full_specs: bool = False) -> None:
        self._result, self._evidence, self._choice = result, result.evidence, result.choice
        self._figure, self._metric = result.options.figure, _METRICS[result.options.metric]
        recommended = label_of(result.recommended) if result.recommended else ""
        names = comparison.short_names(result.comparison.site)
        names |= {recommended: "the new settings"} if result.deployment.lines else {}
        self._names: Mapping[str, str] = {} if full_specs else names
        self._recommended = self._name(recommended)
        self._baseline = comparison.with_names(result.comparison.results[0], self._names)

    def terminal(self, workload: Workload) -> Iterator[Part]:
        """Yield the whole output: the verdict, what to do about it, and then the evidence."""
        found, tested = self._result.comparison, bool(self._evidence.periods)
        yield from (*self.verdict(), *comparison.left_out_lines(found))
        if tested:
            yield from (*self._best_classic(), GAP, *self._next_steps())
        yield from (GAP, *heading(identity(workload)))
        jobs = self._baseline["jobs"]
        yield plain(f"These figures are from its last {jobs:,} jobs, which no policy saw.")
        yield from (GAP, *comparison.side_by_side(found, self._names))
        yield from comparison.site_lines(found.site)
        if found.fidelity:
            label = self._baseline["policy"]
            yield from (GAP, *recorded_against_replayed(found.fidelity, label))
        if tested:
            yield from (GAP, plain(f"How {self._recommended} holds up", "bold"))
            yield from (self._periods_won(), comparison.changes("load", self._loads()))
            yield from (GAP, plain("Who loses", "bold"), *self._losers())

    def page(self, data: ReportData) -> Page:
        """Return the page of the comparison, with the verdict on top and the evidence added."""
        page, evidence, tuning = comparison_page(data), [], []
        if self._evidence.periods:
            by_period = f"{self._result.period} by {self._result.period}".capitalize()
            evidence = [
                Section("How to put it in place", list(self._next_steps())),
                Section(by_period, [self._periods_won(), self._periods_chart()]),
                Section("Who loses", list(self._losers())),
                Section("At other loads", [comparison.changes("load", self._loads())]),
            ]
        if self._choice:
            tuning = [Section("How it was chosen", list(self._tuning()))]
        headline, *others = self.verdict()
        half = "Every figure here is from the second half of the log, which no policy had seen."
        return page._replace(
            finding=headline.text,
            cautions=[*others, plain(half), *page.cautions],
            sections=[page.sections[0], *evidence, *page.sections[1:], *tuning],
        )

    def verdict(self) -> Iterator[Line]:
        """Yield a headline that makes sense on its own, and then the lines that qualify it."""
        if self._evidence.verdict == "unsupported":
            yield plain("This log cannot support a verdict.", "bold yellow")
            yield from (plain(reason, "yellow") for reason in self._result.reasons)
        elif self._evidence.verdict == "keep":
            yield plain(f"Keep what you have: {self._recommended}.", "bold")
            yield plain(
                "On the first half, no policy within the limits had a clearly lower "
                f"{self._metric}."
            )
            yield from (plain(line, "yellow") for line in self._result.deployment.cautions)
        else:
            yield self._gain() if self._evidence.verdict == "holds" else self._no_gain()
            yield from self._limits()

    def _gain(self) -> Line:
        """Return the headline of a gain. It says "Use" only if nothing speaks against that."""
        row, name = self._evidence.loads[1], self._recommended
        ratio, low, high = ratio_of(row, self._figure)
        sure = "" if low is None else f" ({interval_of_cut(low, high)})"
        cuts = f"cuts the {self._metric} of {self._baseline['policy']} by {1 - ratio:.0%}{sure}."
        losing, users = self._users_who_lose()
        if losing:
            cuts += f" But {losing:,} of {counted(users, 'user')} wait longer on average."
        fidelity = self._result.comparison.fidelity
        if row["sees_run_times"]:
            return plain(f"With true run times, which no real scheduler has, {name} {cuts}", "bold")
        if fidelity and fidelity["verdict"] == "far":
            return plain(f"In a replay that is unlike this site, {name} {cuts}", "bold yellow")
        if losing > users / 2:
            return plain(f"Most users would lose under {name}. It {cuts}", "bold yellow")
        return plain(f"Use {name}. On jobs that it had not seen, it {cuts}", "bold green")

    def _no_gain(self) -> Line:
        ratio, low, high = ratio_of(self._evidence.loads[1], self._figure)
        sure = "" if low is None else f" ({interval_of_change(low, high)})"
        chose = f"The first half chose {self._recommended}, but"
        change = (
            f"{self._baseline['policy']} it changes the {self._metric} by {ratio - 1:+z.0%}{sure}."
        )
        if self._evidence.verdict == "unconfirmed":
            return plain(f"{chose} the second shows no clear gain: against {change}", "bold yellow")
        return plain(f"{chose} it breaks a limit on the second. Against {change}", "bold red")

    def _limits(self) -> Iterator[Line]:
        """Yield each limited wait against its limit, and each other load that would break it."""
        row = self._evidence.loads[1]
        for figure, limit in self._result.options.limits.items():
            before, after = (round_duration(each[figure]) for each in (self._baseline, row))
            ratio = row[f"{figure}_ratio"] or 0
            yield plain(
                f"The {_LIMITED[figure]} goes from {before} to {after}: {_times(ratio, limit)}, "
                f"where the limit is {limit:g}.",
                "red" if ratio > limit else "",
            )
            for load, other in self._loads():
                if ratio <= limit < (there := other[f"{figure}_ratio"] or 0):
                    yield plain(f"At {load} load it is {_times(there, limit)}.", "yellow")
        if self._choice and not self._choice.within_limits:
            yield plain(
                "On the first half, no policy that was allowed stayed safely within the limits. "
                "This one had the most gain for the least excess.",
                "yellow",
            )

    def _best_classic(self) -> Iterator[Line]:
        """If a model or a user's own policy won, say what the advice would be without it."""
        assert self._choice
        label, rows = label_of(self._choice.best_classic), self._result.comparison.results
        if self._name(label) == self._recommended:
            return
        if (row := next((each for each in rows if each["policy"] == label), None)) is None:
            return
        if row is rows[0]:
            yield plain("Without a model, the advice would be to keep what you have.")
        else:
            change = f"{self._metric} {change_with_interval(row, self._figure).text}"
            yield plain(f"The best tuned classic policy is {self._name(label)}: {change}.")

    def _periods_won(self) -> Line:
        """Count the periods in which the metric falls or rises by more than 1%."""
        figure, tiny = self._figure, 1e-9  # so that 0 against 0 is no change
        ratios = [
            (getattr(each, figure) + tiny) / (getattr(each, f"{figure}_baseline") + tiny)
            for each in self._evidence.periods
        ]
        lower, higher = sum(each < 0.99 for each in ratios), sum(each > 1.01 for each in ratios)
        periods = counted(len(ratios), self._result.period)
        return plain(
            f"The {self._metric} is lower in {lower:,} of {periods}, and higher in {higher:,}."
        )

    def _periods_chart(self) -> Figure:
        from bide.batch.views.charts import gain_by_period  # Altair is slow to import
        from bide.render.charts import TimeAxis

        jobs, periods = self._result.comparison.trials[0].workload, self._evidence.periods
        axis = TimeAxis(jobs.origin, jobs.timezone, periods[0].begin, periods[-1].begin)
        frame = pl.DataFrame([each._asdict() for each in periods])
        labels = self._baseline["policy"], self._recommended
        return Figure("periods", gain_by_period(frame, self._result.period, labels, axis))

    def _loads(self) -> list[tuple[str, Row]]:
        less, judged, more = self._evidence.loads
        below, above = (f"{abs(row['load'] / judged['load'] - 1):.0%}" for row in (less, more))
        return [(f"{below} less", less), ("as judged", judged), (f"{above} more", more)]

    def _users_who_lose(self) -> tuple[int, int]:
        """Return how many users wait longer on average, and how many users there are."""
        losers = [each for each in self._evidence.losers if each.by == "user"]
        return len(losers), losers[0].groups if losers else 0

    def _losers(self) -> Iterator[Part]:
        delayed, losers = self._evidence.loads[1]["share_delayed"], self._evidence.losers
        yield plain(f"{delayed:.1%} of the jobs wait at least an hour longer.")
        if not losers:
            yield plain("No size of job, time limit or user waits longer on average.")
            return
        losing, users = self._users_who_lose()
        if losing:
            yield plain(f"{losing:,} of {counted(users, 'user')} wait longer on average.")
        rows = []
        for by, form in _GROUPS.items():
            for loser in [each for each in losers if each.by == by][:_LOSERS_SHOWN]:
                waits = map(round_duration, (loser.mean_wait_baseline, loser.mean_wait))
                share = f"{loser.share_delayed:.0%}"
                rows.append([form.format(loser.group), f"{loser.jobs:,}", *waits, share])
        yield table(["who loses most", "jobs", "mean wait\nbefore", "after", "delayed"], rows)

    def _tuning(self) -> Iterator[Part]:
        assert self._choice
        standings = self._choice.standings
        yield plain(
            f"{len(standings):,} policies ran on resampled copies of the first half, "
            f"in {sum(each.copies for each in standings):,} replays. These did best there."
        )
        rows = []
        for each in standings[:_CANDIDATES_SHOWN]:
            changes = [f"{each.ratios[name] - 1:+z.0%}" for name in RATIOS]
            within = "yes" if each.excess == 0 else "no"
            rows.append([self._name(label_of(each.candidate)), each.copies, *changes, within])
        headers = [
            "policy",
            "copies",
            "mean slowdown",
            "mean wait",
            "longest\nwait",
            "within\nlimits",
        ]
        yield table(headers, rows)

    def _next_steps(self) -> Iterator[Part]:
        (lines, cautions), model = self._result.deployment, self._result.model
        if self._evidence.verdict != "holds":
            yield plain("Do not switch on this evidence. For the record:", "yellow")
        if lines:
            yield plain("The new settings go in slurm.conf, and need a restart of slurmctld.")
            yield from (plain(line, "code") for line in lines)
        yield from (plain(line, "yellow") for line in cautions)
        if lines or cautions:
            return
        if model and self._recommended == model.label:
            what = f"a trained {model.agent}, over {model.base}"
            if is_general(model):
                cap = round_duration(model.settings.policy.starve or 0)
                what = (
                    "the general ranker, adapted to the first half. It puts a job first once that "
                    f"has waited about as long as any would in arrival order, or for {cap} at most"
                )
            yield plain(f"The choice is {what}.")
            if not self._result.saved:
                yield plain("To keep it, run the same command with --out site.safetensors.")
        elif explained := list(legend([self._recommended]))[1:]:
            yield from (*explained, GAP)
        yield plain(
            "No setting of slurm.conf does this. Add --deployable for the best that settings do."
        )
        yield plain(
            "'bide slurm steer' can sort a live queue in this order, but Slurm still backfills in "
            "its own way, and promises no start times."
        )

    def _name(self, label: str) -> str:
        return self._names.get(label, label)


def _times(ratio: float, limit: float) -> str:
    """Format a ratio, with more digits if rounding would hide that it is over the limit."""
    return f"{ratio:.{4 if 0 < ratio - limit < 0.005 else 2}f} times"
