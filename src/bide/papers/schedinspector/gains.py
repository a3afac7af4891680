"""The paper's main result: slowdown and utilization on four logs, with and without backfilling."""

from collections.abc import Iterator

import polars as pl

from bide.common.units import round_duration
from bide.papers import charts
from bide.papers.claims import Claim, Findings, judged, span
from bide.papers.schedinspector.models import LONG, MAIN, SHORT, Run, Study
from bide.render.page import Figure, Section
from bide.render.parts import Line, Part, Row, Table, change_with_interval, number, plain, table

# The paper's utilization in percent, under the base and with the inspector, in the order of MAIN.
PUBLISHED_UTILIZATION = (
    *((59.64, 59.37), (60.18, 60.59), (51.35, 49.92), (54.40, 54.23)),
    *((61.49, 61.06), (67.37, 63.04), (23.72, 23.47), (24.00, 23.79)),
    *((78.45, 78.37), (76.71, 76.93), (74.98, 74.89), (75.47, 76.05)),
    *((79.38, 77.71), (80.38, 78.08), (56.81, 57.10), (57.11, 56.57)),
)
_PUBLISHED_BSLD = Run("Lublin", "f1"), 324.2, 38.7
WORST_PUBLISHED_LOSS = max(base - ours for base, ours in PUBLISHED_UTILIZATION)
_MODELS = (SHORT, LONG)
_BASE, _UNCOMMITTED, _SIMPLE = "base", "no commit", "best simple"

Results = dict[Run, dict[str, Row]]  # Rows by run, and then by role: one of the above, or a model.


def gains(study: Study) -> Findings:
    in_windows, at_once = (
        {run: _compared(study, run, windows) for run in study.context.each("Replaying", MAIN)}
        for windows in (True, False)
    )
    run, base, inspected = _PUBLISHED_BSLD
    count, length = study.windows
    slowdown: list[Part | Figure] = [
        plain(
            f"Means over {count} windows of {length} jobs from the last 80% of each log, with "
            "exact requests. The base has commit=yes, as in the authors' code. Each setting has "
            "two models of the published variant: a short one, trained for the paper's 100 epochs "
            "of 100 episodes from random weights, and a long one, trained for bide's default "
            "length. Both use bide's learner, so the "
            "verdicts are of that one, and not of the authors' code. Brackets are paired 95% "
            f"intervals. The slides give one figure: {base} to {inspected} on {run.name}."
        ),
        Figure("bsld", _chart(in_windows)),
        _slowdowns(in_windows),
    ]
    utilization = plain("The base's, and the change in points.")
    whole = plain(
        "Beyond the paper: all the unseen jobs in one run, so that none can be put off past "
        "a window's end. A cell is the mean bsld and the longest wait."
    )
    sections = [
        Section("Slowdown", slowdown),
        Section("Utilization", [utilization, _utilization(in_windows)]),
        Section("In one run", [whole, _in_one_run(at_once)]),
    ]
    return Findings(list(_claims(in_windows)), sections)


def _compared(study: Study, run: Run, in_windows: bool) -> dict[str, Row]:
    models = {name: study.model(run, name) for name in _MODELS}
    simple = {_BASE: run.base, _UNCOMMITTED: run.uncommitted, _SIMPLE: models[LONG].best_simple}
    policies = simple | models
    rows = study.compare(run.log, list(policies.values()), in_windows)
    tagged = (row | {"role": role} for role, row in zip(policies, rows, strict=True))
    experiment = "windows" if in_windows else "one run"
    recorded = study.context.record(experiment, tagged, log=run.log, base=run.base)
    return {row["role"]: row for row in recorded}


def _chart(results: Results) -> dict[str, object]:
    points = [
        {"panel": run.name, "name": role, "value": row["mean_bsld"]}
        for run, rows in results.items()
        for role, row in rows.items()
    ]
    return charts.dots(pl.DataFrame(points), "Mean bsld")


def _slowdowns(results: Results) -> Table:
    simple = (_BASE, _UNCOMMITTED, _SIMPLE)
    models = [header for name in _MODELS for header in (name, "change")]
    lines = []
    for run, rows in results.items():
        cells: list[str | Line] = [
            run.name,
            *(number(rows[role]["mean_bsld"]) for role in simple),
        ]
        for row in (rows[name] for name in _MODELS):
            cells += [number(row["mean_bsld"]), change_with_interval(row, "mean_bsld")]
        lines.append(cells)
    return table(["mean bsld", *simple, *models], lines)


def _utilization(results: Results) -> Table:
    lines = []
    for (run, rows), (base, inspected) in zip(results.items(), PUBLISHED_UTILIZATION, strict=True):
        before = f"{rows[_BASE]['utilization']:.1%}", f"{base:.1f}%"
        changes = (f"{100 * rows[name]['utilization_diff']:+z.1f}" for name in _MODELS)
        lines.append([run.name, *before, *changes, f"{inspected - base:+.1f}"])
    return table(["utilization", "base", "in the paper", *_MODELS, "in the paper"], lines)


def _in_one_run(results: Results) -> Table:
    def cell(row: Row) -> str:
        return f"{number(row['mean_bsld'])} / {round_duration(row['max_wait'])}"

    return table(
        ["one run", _BASE, _UNCOMMITTED, _SIMPLE, *_MODELS],
        ([run.name, *map(cell, rows.values())] for run, rows in results.items()),
    )


def is_gain(row: Row) -> bool:
    """Return whether the whole 95% interval of the mean bsld is below the base's."""
    return (row["mean_bsld_ratio_high"] or 1) < 1


def _claims(results: Results) -> Iterator[Claim]:
    pairs = [[rows[name] for name in _MODELS] for rows in results.values()]
    outdone = sum(
        min(rows[role]["mean_bsld"] for role in (_UNCOMMITTED, _SIMPLE))
        < min(rows[name]["mean_bsld"] for name in _MODELS)
        for rows in results.values()
    )
    changes = [
        span((rows[name]["mean_bsld_ratio"] - 1 for rows in results.values()), "+z.0%")
        for name in _MODELS
    ]
    yield judged(
        "It cuts mean bsld under both policies on all four logs.",
        "For each log and policy, with and without backfilling: either model is below its base "
        "by more than the 95% interval.",
        (any(map(is_gain, models)) for models in pairs),
        f"Short models change it by {changes[0]}, and long ones by {changes[1]}. In {outdone} "
        f"of {len(results)} settings a policy that learns nothing beats both.",
    )
    by_setting = [
        [-100 * row["utilization_diff"] for row in pair if is_gain(row)] for pair in pairs
    ]
    losses = [loss for each in by_setting for loss in each]
    yield judged(
        "That costs about 1 point of utilization.",
        "For each of those settings: a model that gains loses no more than the paper's worst, "
        f"{WORST_PUBLISHED_LOSS:.2f} points.",
        (any(loss <= WORST_PUBLISHED_LOSS for loss in each) for each in by_setting),
        f"Models that gain lose {span(losses, 'z.1f')} points." if losses else "No model gains.",
    )
