"""Reads a log together with its site, which is given beside it or is the folder that holds it."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bide.batch.workload.formats.fields import JobColumns
from bide.batch.workload.scope import Moment, Scope
from bide.common.arguments import listed
from bide.common.errors import InputError, caveat, quote
from bide.common.progress import Progress
from bide.io.sources import PathLike
from bide.io.tables.spelling import Spelling
from bide.io.tables.text import is_frame
from bide.slurm.site.folder import is_site_folder, read_manifest
from bide.slurm.site.formats.files import usual_files
from bide.slurm.site.hostlist import HostListError
from bide.slurm.site.model import Site
from bide.slurm.site.reading import read_site
from bide.slurm.studies.workload import SiteWorkload, on_site
from bide.slurm.workload.requests import RequestLog, read_requests
from bide.slurm.workload.soundness import require_sound_site

_SIGNS_OF_A_SITE = ("slurm.conf", "partitions.txt")


def site_folders(log: Any) -> list[PathLike]:
    """Return those of a log's paths that are folders with a site.toml."""
    return [] if is_frame(log) else list(filter(is_site_folder, listed(log)))


def timezone_of(log: Any, site: object, given: str | None) -> str | None:
    """Return the zone that was given, or else the one in a site.toml of the log or the site."""
    folders = [*site_folders(log), *site_folders([site])]
    return read_manifest(folders[0]).timezone if folders and given is None else given


def log_files(log: Any) -> Any:
    """Return the log with each site folder replaced by the file of jobs in it."""
    if not site_folders(log):
        return log
    return [Path(p, read_manifest(p).jobs) if is_site_folder(p) else p for p in listed(log)]


@contextmanager
def hinting_at_site(log: Any) -> Iterator[None]:
    """If a log cannot be read and is a folder of Slurm's files, add how to give that as a site."""
    try:
        yield
    except InputError as error:
        for path in [] if is_frame(log) else listed(log):
            if any(os.path.isfile(f"{path}/{name}") for name in _SIGNS_OF_A_SITE):  # noqa: PTH113
                raise InputError(_how_to_give(Path(path), str(error))) from None
        raise


def _how_to_give(folder: Path, error: str) -> str:
    """Say how to give a folder as the site. Add `error` unless it is about a site's own file."""
    jobs = min(folder.glob("jobs.*"), default="jobs.txt")
    example = shlex.join([str(jobs), "--site", str(folder)])
    is_of_the_site = any(f"{each.name}:" in error for each in usual_files(folder))
    return (
        f"{folder} has Slurm's files but no site.toml. Name the file that has the jobs, and then "
        f"--site, as in: {example}" + f"\nIt was read as a log: {error}" * (not is_of_the_site)
    )


def read_on_site(
    log: Any,
    site: PathLike | Site | None,
    period: tuple[Moment | None, Moment | None],
    columns: JobColumns,
    spelling: Spelling,
    progress: Progress,
) -> SiteWorkload:
    """Read the jobs that were submitted in `period`. Without `site`, the log is a site folder."""
    found = sources_of(log, site, period, columns, spelling)
    assert found.site is not None
    timezone = found.spelling.timezone
    site = found.site if isinstance(found.site, Site) else read_site(found.site, timezone)
    requests = read_requests(found.log, site, found.scope, found.columns, found.spelling, progress)
    return placed(replace(requests, name=found.name or requests.name), site, found.generated)


def placed(requests: RequestLog, site: Site, generated: bool) -> SiteWorkload:
    try:
        return on_site(requests, site, generated)
    except HostListError as error:
        raise InputError(f"{requests.name}: a job names too many nodes. {error}") from None


class Sources(NamedTuple):
    """Where a log and its site are, and how to read them, once each site.toml has had its say."""

    log: Any
    name: str | None  # of the folder, if that is the whole log
    site: PathLike | Site | None
    scope: Scope
    columns: JobColumns
    spelling: Spelling
    generated: bool


def sources_of(
    log: Any,
    site: PathLike | Site | None,
    period: tuple[Moment | None, Moment | None],
    columns: JobColumns,
    spelling: Spelling,
) -> Sources:
    folders = site_folders(log)
    if site is None and len(folders) > 1:
        raise InputError(f"{folders[0]} and {folders[1]} each hold a site. Choose one with --site.")
    site = folders[0] if site is None and folders else site
    if not isinstance(site, Site | str | os.PathLike | None):
        raise InputError(f"{quote(site)} is not a site. Give a folder of Slurm's files.")
    if isinstance(site, Site):
        require_sound_site(site)
    elif site is not None:
        _require_log_apart(log, site)
        _warn_of_listings_beside(Path(site))
    manifests = {each: read_manifest(each) for each in [*folders, *site_folders([site])]}
    for folder, manifest in manifests.items():
        for sentence in manifest.missing:
            caveat(f"{folder}: {sentence}")
    timezone = timezone_of(log, site, spelling.timezone)
    return Sources(
        log_files(log),
        str(folders[0]) if len(listed(log) if folders else ()) == 1 else None,
        site,
        Scope.of(None, None, *period, timezone),
        columns,
        replace(spelling, timezone=timezone),
        any(each.generated for each in manifests.values()),
    )


def _warn_of_listings_beside(site: Path) -> None:
    """Warn if the site is one file, and the listings of the site that lie beside it go unread."""
    beside = usual_files(site.parent) if os.path.isfile(site) else []  # noqa: PTH113
    if unread := [each.name for each in beside if each != site and ".conf" not in each.suffixes]:
        caveat(
            f"--site names one file, so bide does not read {', '.join(unread)} beside it. "
            f"To read the whole folder, write --site {shlex.quote(str(site.parent))}/"
        )


def _require_log_apart(log: Any, site: PathLike) -> None:
    """Refuse the site's folder as the log, unless a site.toml says which file that is."""
    paths = [] if is_frame(log) or is_site_folder(site) else listed(log)
    if any(os.path.realpath(str(path)) == os.path.realpath(site) for path in paths):
        raise InputError(
            f"{site} is given as both the log and the site, and is no folder with a site.toml. "
            "Name the file that has the jobs, and then --site."
        )
