"""Runs a sweep: finds the cells that its folder lacks, runs them, and writes the table."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypedDict

import polars as pl

from bide.batch.agents.training import PUBLISHED
from bide.batch.studies.schedulers import Learned, warn_if_unfair
from bide.batch.studies.sweep.grid import Grid, Training
from bide.batch.studies.sweep.intervals import seed_means, with_changes
from bide.batch.studies.sweep.runner import Runner
from bide.batch.studies.sweep.store import TABLE_FILE, Store, open_store, write_table
from bide.batch.workload.cleaning import TOO_WIDE
from bide.common.errors import InputError, caveat
from bide.common.progress import Progress
from bide.common.units import counted
from bide.io.sources import PathLike
from bide.io.writing import check_writable, make_folder
from bide.workers.backend import Backend


class SweepSettings(TypedDict):
    """The settings that all cells share. They are stored in the table's metadata."""

    part: tuple[float, float]
    train_part: tuple[float, float] | None
    windows: tuple[int, ...] | None
    trim: float


class SweepResult(NamedTuple):
    table: pl.DataFrame  # one row per cell
    path: Path  # the Parquet file that holds the table
    settings: SweepSettings
    kept: int  # the number of cells that an earlier run had already finished

    @property
    def means(self) -> pl.DataFrame:
        return seed_means(self.table)

    @property
    def failed(self) -> int:
        return self.table["error"].count()


def prepare_folder(out: PathLike, logs: Iterable[object]) -> Path:
    """Create the sweep's folder and check that it can be written. Call this before reading logs."""
    for log in (each for each in logs if isinstance(each, str | os.PathLike)):
        if Path(os.path.realpath(str(out))).is_relative_to(os.path.realpath(log)):
            raise InputError(f"{out} is within the log {log}. Choose a folder outside it.")
    folder = make_folder(out)
    check_writable(folder / TABLE_FILE)
    return folder


def run_sweep(grid: Grid, folder: Path, backend: Backend, progress: Progress) -> SweepResult:
    """Run the cells that are not done yet, and write the table of all the grid's cells."""
    _warn(grid)
    path = folder / TABLE_FILE
    settings = SweepSettings(
        part=grid.split.test,
        train_part=grid.split.train,
        windows=grid.windows and tuple(map(int, grid.windows)),
        trim=float(grid.trim),
    )
    with open_store(folder) as store:
        grid = _as_begun(grid, store)
        cells = list(grid.cells())
        kept = sum(store.is_done(cell.key) for cell in cells)
        if todo := {cell.key: cell for cell in cells if not store.is_done(cell.key)}:
            Runner(grid, folder, store).run(todo, backend, progress)
        rows = with_changes(store.rows[cell.key] | cell.id_columns for cell in cells)
        return SweepResult(write_table(rows, settings, path), path, settings, kept)


def _as_begun(grid: Grid, store: Store) -> Grid:
    """Keep to the published variant in each training that this folder has with that default.

    Otherwise a sweep of bide 0.1.0 would resume with other models under the same labels.
    """
    older = [
        each._replace(variant=PUBLISHED)
        if isinstance(each, Training)
        and "variant" in each.settings(0).to_file().keys() - each.given
        else each
        for each in grid.candidates
    ]
    if not store.rows or all(a is b for a, b in zip(older, grid.candidates, strict=True)):
        return grid
    begun = {
        id(cell.candidate)
        for cell in replace(grid, candidates=older).cells()
        if store.rows.get(cell.key, {}).get("policy") == cell.label
    }
    candidates = list(grid.candidates)
    for place, each in enumerate(older):
        if id(each) in begun and each is not candidates[place]:
            candidates[place] = each
            caveat(
                f"This sweep began when '{each}' meant variant=published, and goes on with that. "
                "For the safe variant, add variant=safe or choose another folder."
            )
    return replace(grid, candidates=candidates)


def _warn(grid: Grid) -> None:
    """Warn of anything in the grid that would make its results mislead."""
    if len(grid.seeds) > 1 and not grid.windows and not grid.split.train:
        caveat("Seeds choose windows and train models. With neither, each gives the same figures.")
    for log in grid.logs:
        if grid.procs and (wide := log.test.skipped.get(TOO_WIDE)):
            caveat(
                f"{log.name}: every cell leaves out {counted(wide, 'job')} too wide for the "
                f"smallest machine, of {min(grid.procs):,}."
            )
        for model in (each for each in grid.candidates if isinstance(each, Learned)):
            warn_if_unfair(model, log.test)
