"""Summarizes a sweep: the number of cells, the means over seeds, and why cells failed."""

from collections.abc import Iterator

import polars as pl

from bide.batch.studies.sweep.intervals import SETTINGS
from bide.batch.studies.sweep.sweep import SweepResult
from bide.batch.views.specs import SLOWDOWN, legend
from bide.common.units import counted, round_duration
from bide.render.page import Figure, Page, Section
from bide.render.parts import GAP, Line, Part, Row, change_with_interval, number, plain, table

_MOST_ROWS, _MOST_REASONS = 40, 5  # about one screen; the Parquet file has the rest
_MOST_ROWS_ON_A_PAGE = 1000


def summary(result: SweepResult, most_rows: int = _MOST_ROWS) -> Iterator[Part]:
    cells, kept, judged = result.table, result.kept, result.settings["part"]
    done, failed = (cells.filter(pl.col("error").is_null() == ok) for ok in (True, False))
    yield plain(
        f"{counted(len(cells), 'cell')}: {len(done) - kept:,} run now, {kept:,} kept from before, "
        f"{len(failed):,} failed"
        + ("" if judged == (0, 1) else ". Judged on part {:g}:{:g}".format(*judged)),
        "bold",
    )
    means = result.means
    if 0 < len(means) <= most_rows:
        varied = [key for key in SETTINGS if key == "policy" or cells[key].n_unique() > 1]
        yield from (GAP, _figures(means, varied), *_changes(means, varied))
        if len(done) > len(means):
            yield plain("Means over the seeds. The longest wait is the worst of any.", "dim")
        yield from (SLOWDOWN, *legend(means["policy"]))
    if done["sees_run_times"].any():
        yield plain("Some policies see true run times, as no real scheduler can.", "yellow")
    if warned := done["warnings"].count():
        yield plain(f"See the column 'warnings' for {counted(warned, 'cell')}.", "yellow")
    reasons = failed.group_by("policy", "error", maintain_order=True).len()
    if len(reasons):
        yield GAP
    for policy, error, count in reasons.head(_MOST_REASONS).rows():
        yield plain(f"{policy} failed in {counted(count, 'cell')}: {error}", "red")
    if len(reasons) > _MOST_REASONS:
        yield plain("The column 'error' has the other reasons.", "red")


def _figures(means: pl.DataFrame, varied: list[str]) -> Part:
    """Return the table of means. `varied` names the settings that get a column."""
    learned = means["base_mean_bsld"].count() > 0

    def cells(row: Row) -> list[str]:
        beside = (row[f"{role}_mean_bsld"] for role in ("base", "best_simple") if learned)
        return [
            *_settings(row, varied),
            *(round_duration(row[key]) for key in ("mean_wait", "worst_wait")),
            f"{row['utilization']:.1%}",
            number(row["mean_bsld"]),
            *("" if bsld is None else number(bsld) for bsld in beside),
        ]

    headers = [*varied, "mean\nwait", "longest\nwait", "utilization", "mean\nslowdown"]
    headers += ["its\nbase's", "best simple\npolicy's"] * learned
    return table(headers, map(cells, means.to_dicts()), left=varied.index("policy") + 1)


def _changes(means: pl.DataFrame, varied: list[str]) -> Iterator[Part]:
    rivals = means.filter(pl.col("policy") != pl.col("against")).to_dicts()
    if not rivals:
        return
    figures = ("mean_wait", "mean_bsld", "max_wait")
    rows = ([*_settings(r, varied), *(change_with_interval(r, n) for n in figures)] for r in rivals)
    yield from (GAP, plain(f"Change from {rivals[0]['against']}", "bold"))
    yield table(
        [*varied, "mean wait", "mean slowdown", "longest wait"], rows, varied.index("policy") + 1
    )
    if means["mean_wait_diff_low"].count():
        yield plain("In brackets, paired 95% intervals over the jobs and the seeds.", "dim")


def _settings(row: Row, varied: list[str]) -> list[str]:
    return [f"{row[key]:g}" if key == "load" else str(row[key]) for key in varied]


def sweep_page(result: SweepResult, command: str) -> Page:
    from bide.batch.views.sweep_chart import by_setting, setting_to_draw  # Altair is slow to import

    heading, *parts = summary(result, _MOST_ROWS_ON_A_PAGE)
    means, sections = result.means, [Section("The figures", parts)]
    drawn = [
        y for y in ("mean_wait", "mean_bsld", "mean_bsld_ratio", "max_wait") if means[y].count()
    ]
    if drawn:
        charts = [Figure(y, by_setting(means, setting_to_draw(means), y)) for y in drawn]
        note = plain("Bands and bars are 95% intervals. A ratio is to the first policy.", "dim")
        sections.insert(0, Section("Charts", [note, *charts]))
    assert isinstance(heading, Line)
    return Page("A sweep", heading.text, [], sections, command)
