"""Shows advice on a site: in the terminal, as JSON and as a page."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice

from bide.batch.views.fidelity import trust
from bide.batch.views.log import heading
from bide.batch.views.specs import SLOWDOWN
from bide.batch.workload.facts import identity
from bide.common.units import counted, round_duration
from bide.render.page import Figure, Page, Section
from bide.render.parts import (
    GAP,
    Line,
    Part,
    Row,
    Table,
    as_change,
    change_with_interval,
    number,
    plain,
    table,
)
from bide.slurm.site.changes import difference
from bide.slurm.site.short_partitions import PLUGIN, SCRIPT, short_partitions
from bide.slurm.studies.advice.deployment import has_submit_plugin
from bide.slurm.studies.advice.limits import LARGE_ACCOUNT, UNNOTICED_RISE
from bide.slurm.studies.advice.study import SETTINGS, SIMPLE, STEERING, SiteAdviceResult
from bide.slurm.studies.scenarios import TODAY
from bide.slurm.views import scenario_charts
from bide.slurm.views import scenarios as parts

_LABELS = {
    TODAY: "today",
    SETTINGS: "new settings",
    STEERING: "and the ranker steering",
    SIMPLE: "or a simple order steering",
}
STEERING_TERMS = plain(
    "That runs a learned ranker, which tends to favour small and short jobs. It adds at most "
    "'bound' to a job's priority, and all of that once the job has waited as long as 'starve'.",
    "dim",
)
ABOUT_THE_FOLDER = (
    "Of the files that bide wrote, install only job_submit.lua, if there is one. The slurm.conf "
    "has only the settings that bide reads. change.txt and undo.txt are for 'bide whatif "
    "--change', so do not run them or paste them into slurm.conf."
)
_WAITS = {"mean_wait": "mean wait", "p90_wait": "p90 wait", "max_wait": "longest wait"}


def answer(found: SiteAdviceResult) -> list[str]:
    """Return the sentences that come first: what to do, each answer's gain, and who loses."""
    if found.reasons:
        return ["This log cannot support advice.", *found.reasons]
    if not (answers := found.answers):
        return [
            "Keep your settings: on the first half of the jobs, nothing that Slurm can be set to "
            "do was clearly better within the limits."
        ]
    today, (first, *second) = found.row(TODAY), answers
    name = "the new settings" if first["scenario"] == SETTINGS else "steering"
    worse = f"{first['users_worse'] or 'None'} of {counted(first['users'], 'user')}"
    who = f"{worse} would clearly wait longer"
    if not found.compared.workload.jobs["user"].count():
        who = "The log names no users, so it cannot tell who would wait longer"
    elif second:
        who += f", and {second[0]['users_worse'] or 'none'} with steering"
    return [
        _what_to_do(found),
        f"On the unseen second half, {name} would take the mean wait from "
        f"{round_duration(today['mean_wait'])} to {_gain(found, first, 'change the slowdown')}.",
        *(
            f"With steering too, it is {_gain(found, row, 'the slowdown changes')}."
            for row in second
        ),
        f"{who}.",
    ]


def _gain(found: SiteAdviceResult, row: Row, slowdown: str) -> str:
    wait, (change, _, likely) = row["mean_wait"], parts.likely(row, "mean_bsld").partition(", ")
    if found.options.metric == "wait":
        return f"{round_duration(wait)} ({parts.likely(row)})"
    return f"{round_duration(wait)}, and {slowdown} by {change}" + f" ({likely})" * bool(likely)


def _what_to_do(found: SiteAdviceResult) -> str:
    fidelity, workload, rows = found.compared.fidelity, found.compared.workload, found.worth_doing
    if found.is_far:
        return "Change nothing yet: the model does not match the record."
    if not rows:
        return "Keep your settings: the first half's choice did not hold on later jobs."
    is_sure = fidelity and fidelity["verdict"] == "close" and not fidelity["inferred"]
    is_sure = is_sure and not workload.exact_requests

    def verb(row: Row) -> str:
        is_chosen = row["scenario"] in (SETTINGS, found.choice.recommended)
        is_good = row["verdict"] == "holds" and row["users_worse"] <= row["users"] / 2
        return "use" if is_sure and is_chosen and is_good else "try"

    first, *rest = map(verb, rows)
    if rest:
        return f"{first.title()} the settings below, and {rest[0]} steering for more."
    if rows[0]["scenario"] == SETTINGS:
        return f"{first.title()} the settings below."
    return f"{first.title()} steering" + " with the settings below" * bool(rows[0]["change"]) + "."


def cautions(found: SiteAdviceResult) -> Iterator[str]:
    today, site = found.row(TODAY), found.compared.workload.site
    yield from parts.missing_limits(site)
    for row in found.answers:
        if broken := [each for each in row["limits"] if not each["holds"]]:
            more = f" {counted(len(broken) - 1, 'other limit')} broke too." * (len(broken) > 1)
            yield f"With {row['scenario']}, a limit breaks: {_limit(_tightest(broken))}.{more}"
        yield from (f"With {row['scenario']}: {each}" for each in parts.lost_jobs(row, today))
    if not found.reasons and not found.compared.intervals_over:
        yield (
            "The second half has under five days, so this answer holds for those jobs alone. "
            "Run it again on a log of several weeks or more."
        )
    if not found.answers:
        return
    if found.choice.no_steering:
        yield found.choice.no_steering
    elif found.row(STEERING)["steer"] and found.choice.recommended != STEERING:
        yield "On the first half, steering was not clearly better than the settings alone."
    if found.deployed.site.priority.job_size > site.priority.job_size:
        yield (
            "PriorityWeightJobSize must be large, since Slurm's size factor is tiny for most jobs. "
            "For up to 5% of your jobs it may outweigh fair share and QOS. To make it smaller, "
            "lower --priority-bound."
        )
    if found.deployed.change and (
        found.compared.workload.notes.inferred or "settings" in site.assumed
    ):
        yield (
            "Today's settings are inferred or assumed, so check the - lines against your "
            "slurm.conf, and keep your other SchedulerParameters and PriorityFlags."
        )


def _tightest(limits: Sequence[Row]) -> Row:
    """Return the limit that has used up the largest share of its allowed rise."""
    return max(limits, key=lambda e: (e["after"] - e["today"]) / max(e["allowed"] - e["today"], 1))


def _limit(limit: Row) -> str:
    whose = "" if limit["by"] == "all" else f" of {limit['by']} {limit['group']}"
    today, after, allowed = (round_duration(limit[key]) for key in ("today", "after", "allowed"))
    return (
        f"the {_WAITS[limit['figure']]}{whose} goes from {today} to {after}, with {allowed} allowed"
    )


def _trust(found: SiteAdviceResult) -> Iterator[Line]:
    if found.compared.workload.load != 1:
        yield plain("At another load, the replay cannot be checked against the record.", "yellow")
    else:
        yield from trust(found.compared.fidelity)


def waits(found: SiteAdviceResult) -> Table:
    figure, labels = found.options.figure, _LABELS
    if found.row(SETTINGS)["verdict"] == "keep":
        labels = labels | {STEERING: "the ranker steering"}
    change = f"change in {'mean wait' if figure == 'mean_wait' else 'slowdown'}"
    return table(
        ["", "mean wait", "p90", "longest", "slowdown", change],
        (
            [
                labels[row["scenario"]],
                *(round_duration(row[key]) for key in _WAITS),
                number(row["mean_bsld"]),
                change_with_interval(row, figure) if place else "",
            ]
            for place, row in enumerate(found.compared.results)
        ),
    )


def _terms(found: SiteAdviceResult) -> Iterator[Line]:
    yield SLOWDOWN
    if any(row["scenario"] == SIMPLE for row in found.compared.results):
        yield plain(
            "Steering raises some jobs' priority through SiteFactor. The ranker is a learned "
            "model, and the simple order takes the smallest or the shortest jobs first.",
            "dim",
        )


def _limits_held(found: SiteAdviceResult) -> Iterator[Line]:
    rows = found.answers
    if rows and all(row["verdict"] != "over_limit" for row in rows):
        nearest = _tightest([limit for row in rows for limit in row["limits"]])
        if nearest["after"] > nearest["today"]:
            yield plain(f"All limits hold. At worst, {_limit(nearest)}.")
        else:
            yield plain("All limits hold: no partition's or large account's p90 wait rises.")


def steps(found: SiteAdviceResult) -> Iterator[Line]:
    """Yield how to put in place and undo what is worth doing, or else what was tried."""
    if not (rows := found.worth_doing or found.answers):
        return
    first, last, today = rows[0], rows[-1], found.compared.workload.site
    then, undo = "restart slurmctld" if first["restart"] else "run 'scontrol reconfigure'", []
    if short := short_partitions(found.deployments[first["scenario"]].site, today):
        has_own = has_submit_plugin(today)
        own = " If you have one, merge the two. If not, add lua to your JobSubmitPlugins."
        yield plain(
            f"First put beside slurm.conf the {SCRIPT} from --out or --report.{own * has_own} It "
            "moves short jobs, so users submit as before. Check that no new partition below lacks "
            "a setting of its parent."
        )
        names = shlex.quote(",".join(each.name for each in short.values()))
        undo.append(
            f"take out {'what you added' if has_own else PLUGIN} and reconfigure. Wait until "
            f"'squeue -p {names}' is empty, or Slurm drops those jobs"
        )
    if first["diff"]:
        yield plain(f"Change just these settings in slurm.conf, and {then}:", "bold")
        yield from parts.diff_lines(first["diff"])
    extra = difference(*(found.deployments[row["scenario"]].site for row in (first, last)))
    if last["steer"]:
        if extra:
            then = "restart slurmctld" if last["restart"] != first["restart"] else "reconfigure"
            yield plain(f"Only for steering, then change these, and {then}:", "bold")
            yield from parts.diff_lines(extra.diff)
        weight = today.priority.fair_share
        beside = f" Fair share adds up to {weight:,}, and steering up to its bound." * bool(weight)
        yield plain(f"To steer, keep this running as a Slurm operator.{beside}", "bold")
        yield from (plain(shlex.join(last["steer"]), "code"), STEERING_TERMS)
        undo.insert(0, "stop steer and run 'bide slurm undo'")
    if first["diff"] or last["diff"]:
        then = "restart slurmctld" if first["restart"] or last["restart"] else "reconfigure"
        order = ", from the bottom up" * bool(extra)
        undo.append(f"take out the + lines and put back the - lines{order}, and {then}")
    yield plain(f"To undo it, {'. Then '.join(undo)}.")


def lines(found: SiteAdviceResult) -> Iterator[Part]:
    workload = found.compared.workload
    yield plain(" ".join(answer(found)), "bold")
    yield from (*(plain(each, "yellow") for each in cautions(found)), *_trust(found), GAP)
    yield plain(f"The second half of {next(heading(identity(workload))).text}", "dim")
    if workload.exact_requests:
        yield plain("Exact requests: Slurm sees true run times, as it never does.", "yellow")
    yield waits(found)
    yield from (*_terms(found), *_limits_held(found))
    if found.worth_doing:
        yield from (GAP, *steps(found))
    if left_out := len(workload.site.unmodelled):
        yield plain(f"The model leaves out {counted(left_out, 'setting')}. See --report.", "dim")


def document(found: SiteAdviceResult, settings: Row) -> Row:
    compared = found.compared
    how = {"replays": compared.replays, "intervals_over": compared.intervals_over}
    options = asdict(found.options) | {"agents": found.options.trained} | asdict(found.site_options)
    return {
        "answer": " ".join(answer(found)),
        "verdict": found.verdict,
        "recommended": found.choice.recommended,
        "reasons": found.reasons,
        "cautions": list(cautions(found)),
        "settings": settings | options | how,
        "workload": identity(compared.workload),
        "results": found.results,
        "tuning": found.choice.tuning,
        "fidelity": compared.fidelity,
        "left_out": list(found.choice.left_out),
    }


def page(found: SiteAdviceResult, command: str) -> Page:
    compared, rows, (opening, *more) = found.compared, found.answers, answer(found)
    scripts = (row["job_submit"] for row in found.worth_doing or rows)
    results, script = compared.results, next(filter(None, scripts), None)
    sections: dict[str, list[Part | Figure]] = {
        "How to put it in place" if found.worth_doing else "What was tried": [*steps(found)],
        SCRIPT: [plain(line, "code") for line in (script or "").splitlines() if line],
        "The waits in detail": [
            *islice(heading(identity(compared.workload)), 1, None),
            Figure("partitions", scenario_charts.by_partition(results)),
            *parts.by_partition(results[: len(rows) + 1]),
            Figure("periods", scenario_charts.over_time(compared)),
        ],
        "The limits on who may lose": list(_limits(found)) if rows else [],
        "The users who wait longer": [
            part for row in rows for part in islice(parts.losers(row), 1, None)
        ],
        "How it was chosen": list(_tuning(found)) if found.choice.tuning else [],
    }
    summary: dict[str, list[Part]] = {
        "Waits on the second half": [
            next(heading(identity(compared.workload))),
            waits(found),
            *_limits_held(found),
            *_terms(found),
        ],
        "How far to trust it": [*_trust(found), parts.about_intervals(compared)],
    }
    return Page(
        f"Advice: {compared.workload.name}",
        opening,
        [*[plain(" ".join(more))] * bool(more), *(plain(e, "yellow") for e in cautions(found))],
        [
            *(Section(title, shown) for title, shown in sections.items() if shown),
            parts.against_the_record(compared),
        ],
        command,
        [Section(title, shown) for title, shown in summary.items()],
    )


def _limits(found: SiteAdviceResult) -> Iterator[Part]:
    rows = found.answers
    yield table(
        ["of", "", "today", "allowed", *(row["scenario"] for row in rows)],
        (
            [
                f"{same[0]['by']} {same[0]['group']}",
                _WAITS[same[0]["figure"]],
                *(round_duration(same[0][key]) for key in ("today", "allowed")),
                *(plain(round_duration(e["after"]), "" if e["holds"] else "red") for e in same),
            ]
            for same in zip(*(row["limits"] for row in rows), strict=True)
        ),
        left=2,
    )
    yield plain(
        f"A p90 wait may rise by {found.site_options.p90_wait_ratio - 1:.0%} or by "
        f"{UNNOTICED_RISE // 60} minutes. An account counts if it has {LARGE_ACCOUNT:.0%} of the "
        "jobs or of the CPU time.",
        "dim",
    )


def _tuning(found: SiteAdviceResult) -> Iterator[Part]:
    yield plain("These finalists were replayed on resampled copies of the first half.")
    yield table(
        ["candidate", "copies", "change", "within limits"],
        (
            [
                "; ".join(filter(None, [row["steering"], *row["change"]])),
                row["copies"],
                as_change(row["ratio"]),
                "yes" if row["within_limits"] else "no",
            ]
            for row in found.choice.tuning
        ),
    )
