"""Shows a comparison as lines and tables, for both the terminal and the HTML page.

That includes which of the site's settings the replay leaves out.
"""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from bide.batch.policy.disciplines import SLURM
from bide.batch.studies.comparison import LONGEST_MAY_GROW, Comparison, Site
from bide.batch.studies.effort import left_out_sentence
from bide.batch.studies.report import best_rival, is_clearly_better
from bide.batch.studies.trial import Trial, never_ran_sentence
from bide.batch.views.fidelity import recorded_against_replayed
from bide.batch.views.log import heading
from bide.batch.views.specs import SLOWDOWN, legend
from bide.batch.workload.facts import identity
from bide.batch.workload.on_site import SiteNotes
from bide.common.units import round_duration
from bide.render.parts import (
    GAP,
    Line,
    Part,
    Row,
    Table,
    as_change,
    change_with_interval,
    interval_of_change,
    interval_of_cut,
    number,
    plain,
    printable,
    ratio_of,
    table,
)

SEES_RUN_TIMES = plain("predict=exact sees true run times, as no real scheduler can.", "yellow")
_GENERATED = plain(
    "A generated log's recorded waits come from bide's own replay, so matching them says nothing "
    "about a real Slurm."
)
_PICKED_ON_THESE_JOBS = plain(
    "It was picked on these same jobs, which flatters it. 'bide advise' tests on unseen jobs.",
    "dim",
)
_UNLIKE_THE_SITE = plain(
    "This replay is far from the recorded waits, so that may not hold at your site. See below.",
    "yellow",
)
_ROLES = {"base": "its base", "best_simple": "the best simple policy"}
_MOST_USERS = 20  # a table that fits on one screen


def lines(found: Comparison) -> Iterator[Part]:
    trial, names = _main_trial(found), short_names(found.site)
    rival, best_of = best_rival(found)
    yield plain(finding(found, rival, best_of), "bold")
    if rival and best_of > 1 and is_clearly_better(rival):
        yield _PICKED_ON_THESE_JOBS
    if found.fidelity and found.fidelity["verdict"] == "far":
        yield _UNLIKE_THE_SITE
    yield from (*left_out_lines(found), GAP)
    yield from heading(identity(trial.workload), trial.windows, trial.trim, len(found.trials) > 1)
    yield GAP
    yield from side_by_side(found)
    yield from _breakdowns([with_names(group, names) for group in found.breakdowns])
    yield from site_lines(found.site)
    if found.fidelity:
        yield GAP
        yield from recorded_against_replayed(found.fidelity, names.get(found.fidelity["policy"]))


def finding(found: Comparison, rival: Row | None, best_of: int) -> str:
    """Say how `rival`, the best of `best_of` results, compares with the first."""
    names, label = short_names(found.site), labeller(found.results + found.baselines)
    first, rival = (
        row and row | {"label": printable(label(with_names(row, names)))}
        for row in (found.results[0], rival)
    )
    assert first
    simple = _against_best_simple(rival or first, found.learned)
    return _against_first(first, rival, best_of) + simple


def _against_first(first: Row, rival: Row | None, best_of: int) -> str:
    """Say in one sentence how `rival`, the best of `best_of` results, compares with the first."""
    if rival is None:
        return (
            f"Under {first['label']}, jobs wait {round_duration(first['mean_wait'])} on average, "
            f"and {round_duration(first['max_wait'])} at the longest."
        )
    ratio, low, high = ratio_of(rival, "mean_bsld")
    mean, longest = (_goes(first, rival, figure) for figure in ("mean_wait", "max_wait"))
    waits = f"the mean wait {mean}, and the longest {longest}"
    if is_clearly_better(rival):
        sure = "too few jobs or days for an interval" if low is None else interval_of_cut(low, high)
        return (
            f"Against {first['label']}, {rival['label']} cuts the mean slowdown by "
            f"{1 - ratio:.0%} ({sure}); {waits}."
        )
    sure = "" if low is None else f" ({interval_of_change(low, high)})"
    change = f"changes the mean slowdown by {ratio - 1:+z.0%}{sure}; {waits}."
    if best_of > 1:
        nearest = f"the nearest, {rival['label']}, {change}"
        return f"No policy is clearly better than {first['label']}: {nearest}"
    if low is not None and low > 1:
        return f"{first['label']} is clearly better: {rival['label']} {change}"
    return f"There is no clear gain over {first['label']}: {rival['label']} {change}"


def _against_best_simple(model: Row, learned: Sequence[Row]) -> str:
    """Return a sentence on the best simple policy if the result is a model's, and else nothing."""
    same = ("policy", "procs", "load")
    for row in learned:
        if row["role"] == "best_simple" and all(row[key] == model[key] for key in same):
            change = row["mean_bsld_ratio"] - 1
            return (
                f" Its slowdown is {abs(change):.0%} {'above' if change > 0 else 'below'} that of "
                f"the best simple policy, {row['against']}."
            )
    return ""


def _goes(first: Row, rival: Row, figure: str) -> str:
    before, after = (round_duration(row[figure]) for row in (first, rival))
    return f"stays at {before}" if before == after else f"goes from {before} to {after}"


def left_out_lines(found: Comparison) -> Iterator[Line]:
    """Say which policies were too slow, and how to have them run all the same."""
    if found.left_out:
        words = [word for row in found.left_out for word in row["ask_with"]]
        flags = " ".join(map(shlex.join, dict.fromkeys(zip(words[::2], words[1::2], strict=True))))
        how = f"A policy that you name always runs: {flags}"
        yield plain(f"{left_out_sentence(found.left_out)} {how}", "yellow")


def document(found: Comparison, settings: Row) -> Row:
    """Return what --json prints of a comparison. `settings` are the flags that were given."""
    trial = _main_trial(found)
    return {
        "settings": settings | {"intervals_over": trial.units},
        "workload": identity(trial.workload),
        "results": found.results,
        "baselines": found.baselines,
        "learned": found.learned,
        "breakdowns": found.breakdowns,
        "fidelity": found.fidelity,
        "left_out": list(found.left_out),
    }


def _main_trial(found: Comparison) -> Trial:
    """Return the trial on the smallest machine, at the load nearest to the log's own."""
    return min(found.trials, key=lambda each: (each.workload.procs, abs(each.workload.load - 1)))


def short_names(site: Site | None) -> dict[str, str]:
    """Map the site's spec, which is too long for a table, to a short name."""
    return {site.policy: "the site's policy"} if site and not isinstance(site, SiteNotes) else {}


def with_names(row: Mapping[str, Any], names: Mapping[str, str]) -> Row:
    """Return the row with the specs in its `policy` and `against` replaced by their `names`."""
    return {**row, **{k: names[row[k]] for k in ("policy", "against") if row.get(k) in names}}


def side_by_side(found: Comparison, names: Mapping[str, str] | None = None) -> Iterator[Part]:
    """Yield the tables of figures and of changes. `names` has short names for further specs."""
    names = {**short_names(found.site), **(names or {})}
    rows = [with_names(row, names) for row in found.results + found.baselines]
    yield from _tables(found, rows, names)
    yield SLOWDOWN
    yield from legend(row["policy"] for row in rows)


def _tables(found: Comparison, rows: Sequence[Row], names: Mapping[str, str]) -> Iterator[Part]:
    learned, units = [with_names(row, names) for row in found.learned], found.trials[0].units
    label, first = labeller(rows), rows[0]
    yield _figures(rows, label, units == "windows")
    if any("predict=exact" in row["policy"] for row in rows):
        yield SEES_RUN_TIMES
    for row in (row for row in rows if row.get("never_ran")):
        yield plain(f"Under {label(row)}, {never_ran_sentence(row)}", "yellow")
    if promising := [row for row in rows if row["mean_promised_wait"] is not None]:
        keys = ("mean_promised_wait", "mean_ahead_of_promise")
        yield GAP
        yield table(
            ["promises", "mean wait\npromised", "jobs start this\nfar ahead of it"],
            ([label(row), *(round_duration(row[key]) for key in keys)] for row in promising),
        )
    if len(rows) == 1:
        yield GAP
        return
    rivals = [row for row in rows if row["policy"] != first["policy"]]
    # If the first is a model and the others are its baselines, the model's own table is enough.
    below = {row["against"] for row in learned if row["policy"] == first["policy"]}
    if not rivals or any(row["policy"] not in below for row in rivals):
        yield GAP
        yield plain(f"Change from {first['policy'] if rivals else label(first)}", "bold")
        yield changes("policy", [(label(row), row) for row in rivals or rows[1:]])
    for model in dict.fromkeys(map(label, learned)):
        mine = [row for row in learned if label(row) == model]
        yield GAP
        yield plain(f"Change that {model} makes", "bold")
        yield changes("from", [(_ROLES[row["role"]], row) for row in mine])
        if mine[-1]["role"] != "best_simple":
            continue
        if mine[0]["against"] == SLURM:
            yield plain(f"The simple policy is {mine[-1]['against']}, on the same terms")
        else:
            yield plain(f"On its training jobs, the best simple policy was {mine[-1]['against']}")
    yield GAP
    if first["mean_wait_diff_low"] is None:
        yield plain(f"The jobs span too few separate {units} for intervals.", "dim")
    else:
        yield plain(f"The brackets hold paired 95% intervals over {units}.", "dim")
    yield plain("Delayed is the share of jobs that wait at least an hour longer.", "dim")


def _breakdowns(rows: Sequence[Row]) -> Iterator[Part]:
    label = labeller(rows)
    for by in dict.fromkeys(row["by"] for row in rows):
        cells = {(row["group"], label(row)): row for row in rows if row["by"] == by}
        groups, policies = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
        shown = groups[:_MOST_USERS] if by in ("user", "account") else groups
        yield GAP
        yield plain(f"Mean wait by {by}" + (", and share delayed" if policies[1:] else ""), "bold")
        headers = [policy.replace(",", ",\n").replace(" ", "\n", 1) for policy in policies]
        body = (
            [group, f"{cells[group, policies[0]]['jobs']:,}"]
            + [_group_cell(cells[group, policy], policy == policies[0]) for policy in policies]
            for group in shown
        )
        yield table([by, "jobs", *headers], body, squeeze=True)
        if len(shown) < len(groups):
            yield plain(f"These are the busiest of {len(groups):,} {by}s. --json has all.", "dim")


def _group_cell(row: Row, first: bool) -> str:
    wait = "never ran" if row["mean_wait"] is None else round_duration(row["mean_wait"])
    return wait if first else f"{wait} {row['share_delayed']:>4.0%}"


def labeller(rows: Sequence[Row]) -> Callable[[Row], str]:
    """Return a function that names a row by its policy, and its size and load if those vary."""
    sizes, loads = (len({row[key] for row in rows}) > 1 for key in ("procs", "load"))
    form = "{policy}" + (" on {procs}" if sizes else "") + (" at {load:g}×" if loads else "")
    return form.format_map


def _figures(rows: Sequence[Row], label: Callable[[Row], str], windows: bool) -> Table:
    """Tabulate the figures. Over windows they are means, so the worst wait of all is added."""
    waits = {"mean_wait": "mean\nwait", "p99_wait": "p99\nwait", "max_wait": "longest\nwait"}
    if windows:
        waits["worst_wait"] = "worst in\nany one"
    body = []
    for row in rows:
        times = [round_duration(row[key]) for key in waits]
        body.append([label(row), *times, number(row["mean_bsld"]), f"{row['utilization']:.1%}"])
    return table(["policy", *waits.values(), "mean\nslowdown", "utilization"], body)


def changes(header: str, rows: Iterable[tuple[str, Row]]) -> Table:
    body = []
    for label, row in rows:
        means = [change_with_interval(row, name) for name in ("mean_wait", "mean_bsld")]
        longest = plain("")
        if (ratio := row["max_wait_ratio"]) is not None:
            longest = plain(as_change(ratio), "red" if ratio > LONGEST_MAY_GROW else "")
        body.append([label, *means, longest, f"{row['share_delayed']:.1%}"])
    return table([header, "mean wait", "mean slowdown", "longest\nwait", "delayed"], body)


def site_lines(site: Site | None) -> Iterator[Part]:
    """Yield what a replay assumes of a site and what it leaves out, if there is a site."""
    if site is None:
        return
    yield GAP
    is_modelled = isinstance(site, SiteNotes)
    if not is_modelled:
        yield plain(f"The site's policy, as near as bide gets: {site.policy}", "bold")
    if isinstance(site, SiteNotes) and site.generated:
        yield _GENERATED
    if isinstance(site, SiteNotes) and site.assumed:
        yield from (table(["missing", "assumed"], site.assumed.items(), left=2), GAP)
    if site.unmodelled:
        yield table(["setting", "not modelled"], site.unmodelled.items(), left=2)
    else:
        subject = "The model of the site" if is_modelled else "It"
        yield plain(f"{subject} leaves out only settings that bide knows to be harmless.")
