"""What the gain costs under the other variants, and how the paper measures utilization."""

from collections.abc import Iterator

import polars as pl

from bide.batch.engine.simulation import classic_driver
from bide.batch.policy.spec import parse_policy
from bide.batch.studies.trial import Trial
from bide.common.units import round_duration
from bide.papers.claims import Findings, judged, span
from bide.papers.schedinspector.gains import PUBLISHED_UTILIZATION, WORST_PUBLISHED_LOSS, is_gain
from bide.papers.schedinspector.models import AUTHORS, MAIN, SAFE, WITHOUT_BACKFILLING, Run, Study
from bide.render.page import Section
from bide.render.parts import Line, Row, Table, change_with_interval, number, plain, table

_PUBLISHED = dict(zip(MAIN, PUBLISHED_UTILIZATION, strict=True))
_SIMPLE = ("base", "inspect=fit", "no commit", "best simple")

Results = dict[Run, dict[str, Row]]  # Rows by run, and then by role.


def costs(study: Study) -> Findings:
    safe, authors = (beside_the_rule(study, training) for training in (SAFE, AUTHORS))
    about_safe = plain(
        "The same windows, without backfilling. These models have bide's defaults: they count lost "
        "utilization, and bound waits. The base and the rule inspect=fit have no bound."
    )
    about_authors = plain(
        "These are short models with the linear features and the rules of the authors' code: "
        "they draw their actions, learn nothing from long episodes, and never leave the machine "
        "empty after a window's last arrival."
    )
    about_measures = plain(
        "The bases with backfilling. The authors' code measures utilization to the last end, as "
        "bide does. No schedule exceeds the figure for no waits."
    )
    sections = [
        Section("The safe variant", [about_safe, cost_table(safe)]),
        Section("The authors' rules", [about_authors, cost_table(authors)]),
        Section("Measures of utilization", [about_measures, measures(study)]),
    ]
    claims = [
        judged(
            f"The gain costs about 1 point {where}.",
            "For each log and policy, without backfilling: the model is below its base by more "
            "than the 95% interval, and loses no more than the paper's worst, "
            f"{WORST_PUBLISHED_LOSS:.2f} points.",
            (is_gain(row) and -_points(row) <= WORST_PUBLISHED_LOSS for row in rows),
            f"Mean bsld changes by {span((row['mean_bsld_ratio'] - 1 for row in rows), '+z.0%')}, "
            f"and utilization by {span(map(_points, rows), '+z.1f')} points.",
        )
        for where, results in (("under the authors' rules", authors), ("if it is safe", safe))
        for rows in [[each["model"] for each in results.values()]]
    ]
    return Findings(claims, sections)


def beside_the_rule(study: Study, training: str) -> Results:
    """Compare each model with its base in the role "model", and with the rule in "from rule"."""
    results = {}
    for run in study.context.each("Replaying", WITHOUT_BACKFILLING):
        model, rule = study.model(run, training), f"{run.base},inspect=fit"
        rows = study.compare(run.log, [run.base, rule, run.uncommitted, model.best_simple, model])
        rows.append(study.compare(run.log, [rule, model])[1])
        roles = (*_SIMPLE, "model", "from rule")
        tagged = (row | {"role": role} for role, row in zip(roles, rows, strict=True))
        recorded = study.context.record(training, tagged, log=run.log, base=run.base)
        results[run] = {row["role"]: row for row in recorded}
    return results


def cost_table(results: Results) -> Table:
    def cells(run: Run, rows: dict[str, Row]) -> Iterator[str | Line]:
        model, (base, inspected) = rows["model"], _PUBLISHED[run]
        yield run.name
        yield from (number(rows[role]["mean_bsld"]) for role in (*_SIMPLE, "model"))
        yield from (change_with_interval(each, "mean_bsld") for each in (model, rows["from rule"]))
        yield from (f"{_points(model):+z.1f}", f"{inspected - base:+.1f}")
        yield " / ".join(round_duration(each["worst_wait"]) for each in (model, rows["base"]))

    changes = ["from the\nbase", "from\ninspect=fit", "util.,\npoints", "in the\npaper"]
    return table(
        ["mean bsld", *_SIMPLE, "model", *changes, "longest wait /\nthe base's"],
        (list(cells(*each)) for each in results.items()),
    )


def measures(study: Study) -> Table:
    """Measure the utilization of the bases with backfilling over three spans of time."""
    ends = {
        "to the last end": pl.col("end"),
        "if no job waited": pl.col("submit") + pl.col("run"),
        "to the last start": pl.col("start"),
    }
    lines = []
    for run in (run for run in MAIN if run.backfills):
        jobs, windows = study.unseen[run.log], list[pl.DataFrame]()
        trial = Trial(jobs, study.windows, study.context.seed)
        trial.run(classic_driver(parse_policy(run.base)), keep=windows.append)
        work = (pl.col("run") * pl.col("procs")).sum() / jobs.procs
        shares = {name: work / (end.max() - pl.col("submit").min()) for name, end in ends.items()}
        means = pl.concat(each.select(**shares) for each in windows).mean().row(0, named=True)
        study.context.record("measures", [means], log=run.log, base=run.base)
        found = (f"{share:.1%}" for share in means.values())
        lines.append([f"{run.log}, {run.order}", *found, f"{_PUBLISHED[run][0]:.1f}%"])
    return table(["utilization", *ends, "in the paper"], lines)


def _points(row: Row) -> float:
    return float(100 * row["utilization_diff"])
