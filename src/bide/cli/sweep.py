"""The `bide sweep` command, whose flags may also come from a TOML file."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

from cyclopts import Group, Parameter

from bide.batch.studies.fidelity import Fidelity, site_fidelity
from bide.batch.studies.sweep.grid import (
    MOST_CELLS,
    Grid,
    parse_candidates,
    parse_split,
    parse_value,
)
from bide.batch.studies.sweep.sweep import prepare_folder, run_sweep
from bide.batch.studies.trial import parse_windows
from bide.batch.views.comparison import site_lines
from bide.batch.views.fidelity import recorded_against_replayed
from bide.batch.views.sweep import summary, sweep_page
from bide.batch.workload.jobs import Workload
from bide.batch.workload.on_site import notes_of
from bide.cli import options, terminal
from bide.cli.grid_file import read_grid
from bide.cli.selection import Selection
from bide.common.arguments import names_in
from bide.common.errors import InputError, quote
from bide.render.parts import GAP, Part, plain, wrote
from bide.workers.backend import Backend

SOME_FAILED = 1  # the exit status when the sweep ran but at least one cell failed
_WHERE = Group("Where it runs", sort_key=0)
_BACKENDS = ("workers", "scheduler", "slurm")


@dataclass(frozen=True, kw_only=True)
class _Jobs(options.OnlyTyped, Selection):
    part: str = "0:1"
    """Judge on the jobs from fraction A to fraction B of each log. With --train, the default is all
    the jobs after --train-part."""


def command(
    *log: Annotated[
        str,
        Parameter(
            help="Job logs or sites' folders, each of which is replayed on its own. A TOML file "
            "may stand in their place, with logs = [...] and a key for any of the flags below."
        ),
    ],
    out: str | None = None,
    policy: Annotated[list[str] | None, Parameter(alias="-p")] = None,
    train: Annotated[list[str] | None, Parameter(alias="--agent")] = None,
    train_part: str | None = None,
    seed: Annotated[list[str] | None, Parameter(alias="--seeds")] = None,
    jobs: Annotated[_Jobs | None, Parameter(name="*", show_default=False)] = None,
    windows: options.Windows = None,
    trim: Annotated[float | None, options.TRIM] = None,
    plugin: options.Plugins = None,
    workers: Annotated[int | None, Parameter(alias="--threads", group=_WHERE)] = None,
    scheduler: Annotated[str | None, Parameter(group=_WHERE)] = None,
    slurm: Annotated[list[str] | None, Parameter(group=_WHERE)] = None,
    page: options.ReportFlags = options.NO_REPORT,
    json: options.Json = False,
) -> int:
    """Run a grid of logs, policies, loads and seeds into one table.

    Parameters
    ----------
    out
        The folder for the table results.parquet, the finished cells and the models. It is required,
        here or in the TOML file.
    policy
        A spec such as easy:sjf, or a model file. Repeat the flag for each policy. The others are
        compared with the first. Default: those of compare, unless --train is given.
    train
        An agent to train for each log and seed, with any settings of 'bide train', like "irls
        starve=2d epochs=20". Repeat the flag for each.
    train_part
        Train on the jobs from fraction A to fraction B of each log. Default: the first half, or all
        before --part.
    seed
        The seeds that choose windows and train models, as a list like 0,1,2 or a range like 0-9.
        Default: 0.
    workers
        The number of processes on this machine. Default: one per CPU, up to 8.
    scheduler
        Run on the workers of a Dask scheduler, given by its address or its scheduler file. This
        needs bide's cluster extra.
    slurm
        Run in Slurm jobs, like jobs=4,cores=8,memory=16G,time=2:00:00,partition=NAME. The cores and
        memory are those of each job. This needs bide's cluster extra.
    """
    flags: dict[str, Any] = {"out": out, "policy": policy, "train": train, "train_part": train_part}
    flags |= {"seed": seed, "windows": windows, "trim": trim, "plugin": plugin}
    flags |= {"workers": workers, "scheduler": scheduler, "slurm": slurm and _slurm_options(slurm)}
    selected: Any = jobs or {}
    given = _merged(log, flags | vars(page) | selected)
    try:
        return _sweep(given, json)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("finished cells are kept. The same command goes on.") from None


def _sweep(given: dict[str, Any], json: bool) -> int:
    if "log" not in given or "out" not in given:
        raise InputError("name at least one log, and a folder with --out. See --help.")
    for word in given["log"][1:]:
        if not os.path.lexists(word) and re.fullmatch(r"[\d.]+|[^/]*[=:][^/]*", word):
            raise InputError(
                f"{quote(word)} is not a log. Repeat -p for each policy, put commas in a list of "
                "numbers, and quote a training: --train 'irls epochs=20'."
            )
    options.load_plugins(given.get("plugin"))
    chosen = {each.name for each in fields(Selection)} & given.keys() - {"part"}
    jobs = Selection(**{key: given[key] for key in chosen})
    backend = Backend(*map(given.get, _BACKENDS))
    on_site = jobs.on_site(given["log"])
    candidates: list[Any] = parse_candidates(given.get("policy"), given.get("train", ()), on_site)
    candidates = jobs.with_site(jobs.anonymous(candidates))
    split = parse_split(given.get("part"), given.get("train_part"), candidates)
    seeds, trim = list(dict.fromkeys(_seeds(given.get("seed", ["0"])))), given.get("trim", 0)
    settings = jobs.settings(seeds[0], given.get("windows"), trim) | {"seed": seeds}
    folder = prepare_folder(given["out"], given["log"])
    page = options.ReportFlags(report=given.get("report"), charts=given.get("charts"))
    wanted = jobs.report(page, [*given["log"], *given.get("plugin", ())])
    with terminal.progress() as progress:
        workloads = [jobs.at_smallest([log], progress) for log in dict.fromkeys(given["log"])]
        sizes, windows = jobs.sizes or None, parse_windows(given.get("windows"))
        by_default = given.get("policy") is None and not split.train
        grid = Grid(
            workloads, split, candidates, sizes, jobs.loads, seeds, windows, trim, by_default
        )
        result = run_sweep(grid, folder, backend, progress)
        if wanted:
            wanted.save(sweep_page(result, wanted.command), progress)
        matches = [site_fidelity(workload, progress) for workload in workloads]
    if json:
        terminal.show_json(
            settings={**settings, **result.settings},
            cells={"all": len(result.table), "kept": result.kept, "failed": result.failed},
            table=str(result.path),
            results=result.table.to_dicts(),
            means=result.means.to_dicts(),
            fidelity=[{"log": w.name, **m} for w, m in zip(workloads, matches, strict=True) if m],
            **jobs.site_json(workloads[0]),
        )
    else:
        notes = _site_notes(workloads, matches) if on_site else site_lines(jobs.nearest)
        terminal.show(
            [*summary(result), *notes, *wrote(str(result.path), page.report, page.charts)]
        )
    return SOME_FAILED if result.failed else 0


def _site_notes(logs: Sequence[Workload], matches: Sequence[Fidelity | None]) -> Iterator[Part]:
    for workload, match in zip(logs, matches, strict=True):
        if len(logs) > 1:
            yield from (GAP, plain(f"The site of {workload.name}", "bold"))
        yield from site_lines(notes_of(workload))
        if match:
            yield from (GAP, *recorded_against_replayed(match))


def _merged(words: Sequence[str], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Combine the flags with the TOML file among `words`, if any. A flag overrides its key."""
    files = [word for word in words if word.lower().endswith(".toml")]
    if len(files) > 1:
        raise InputError(f"{files[0]} and {files[1]} are both grids. Give one.")
    written = read_grid(files[0]) if files else {}
    logs = {"log": [word for word in words if word not in files] or None}
    given = {key: value for key, value in (logs | dict(flags)).items() if value is not None}
    if given.keys() & _BACKENDS:
        written = {key: value for key, value in written.items() if key not in _BACKENDS}
    return written | given


def _seeds(given: list[str]) -> Iterator[int]:
    """Yield the seeds in words such as `0,1,2`, `0-9` or `0..9`."""
    for word in names_in(given):
        found = re.fullmatch(r"([0-9]{1,19})(?:(?:-|\.\.)([0-9]{1,19}))?", word)
        seeds = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not 0 < seeds.stop - seeds.start <= MOST_CELLS:
            raise InputError(
                f"--seed {quote(word)}: give whole numbers like 0,1,2, or a range like 0-9."
            )
        yield from seeds


def _slurm_options(given: list[str]) -> dict[str, Any]:
    """Parse `--slurm`. A comma ends a value only before `NAME=`, as partitions may be a list."""
    pairs = [word.partition("=") for each in given for word in re.split(r",\s*(?=\w+=)", each)]
    for name, _, value in pairs:
        if not value:
            raise InputError(f"--slurm {quote(name)}: write NAME=VALUE, like jobs=4,cores=8.")
    return {name.strip(): parse_value(value) for name, _, value in pairs}
