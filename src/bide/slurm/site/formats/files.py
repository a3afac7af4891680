"""Finds a site's files in a folder, recognises each by its content, and reads its records."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bide.common.errors import InputError, quote
from bide.io.sources import PathLike, open_binary, open_source, sources, warn_of_passed
from bide.io.tables.header import LINES_TO_SEARCH
from bide.io.text import decode, into_blocks, read_blocks
from bide.slurm.site.config import TYPICAL_KEY, Config, Setting, read_config, read_records
from bide.slurm.site.formats import sacctmgr, scontrol
from bide.slurm.site.formats.json_output import JSON, read_json
from bide.slurm.site.formats.records import Form, SiteFiles

_MAX_LINES = 2_000_000  # This is enough for `scontrol show node` on the largest cluster.
_MAX_FILES = 1000
# These are other outputs and files of Slurm that have some of the keys of slurm.conf.
_LOOKALIKE = re.compile(
    r"^[ \t]*(JobId=|Current Association Manager|SLURMDBD_CONF|DbdHost)|\sHelper=", re.M | re.I
)
_GRES = re.compile(r"(?<!\S)(Name|AutoDetect)=", re.I)
_NOT_OF_THE_CLUSTER = (
    "cpus", "sockets", "corespersocket", "threadspercore", "realmemory", "gres", "feature",
    "features", "weight", "nodes", "default", "maxtime", "defaulttime", "prioritytier", "qos",
)  # fmt: skip
_COMMENT = re.compile("#.*")
# `write_site` keeps in comments what slurm.conf has no key for.
_FACT = re.compile(r"^# Slurm's (Version|TrackedTRES) is (\S+)$", re.M)
_NOTE = re.compile(r"^# (Assumed|Not modelled): (.+?): (.+?)\r?$", re.M)
# A file with such a name is expected to be part of the site, so it is not passed over in silence.
_USUAL_NAME = re.compile(
    r"((slurm|gres)\.conf|(config|nodes|partitions|qos|assoc|events|reservations|sshare)\.(txt|json))"
    r"(\.\w+)?"
)


def read_files(path: PathLike) -> SiteFiles:
    """Read a folder, or one file. The gres.conf beside a slurm.conf is read with it."""
    files = SiteFiles()
    heads = {each: _head(each, named) for each, named in _candidates(path)}
    confs, passed = [], []
    for each, head in heads.items():
        if _is_conf(head, is_expected=each.name == "slurm.conf" or each == Path(path)):
            confs.append(each)
        elif not _read(each, head, files) and _COMMENT.sub("", head).strip():
            passed += [str(each)] if _USUAL_NAME.fullmatch(each.name) else []
    _read_confs(confs, heads, files)
    if files.records:
        warn_of_passed(passed, "not in a form that Slurm prints, with its header")
    return files


def usual_files(folder: PathLike) -> list[Path]:
    """List the files in a folder that have the names that an export gives to a site's files."""
    return sorted(each for each in Path(folder).glob("*") if _USUAL_NAME.fullmatch(each.name))


def _candidates(path: PathLike) -> list[tuple[Path, bool]]:
    """List the files to look at, each with whether it must be readable."""
    if not isinstance(path, str | os.PathLike) or not os.path.isdir(path):  # noqa: PTH112
        with open_binary(path) as file:
            if not file.seekable():
                raise InputError(f"{path}: a site cannot come through a pipe. Save it to a file.")
        gres = Path(path).with_name("gres.conf")
        return [(Path(path), True)] + [(gres, False)] * gres.is_file()
    try:
        found = sorted(each for each in Path(path).iterdir() if each.is_file())
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    if len(found) > _MAX_FILES:
        raise InputError(f"{path}: over {_MAX_FILES:,} files. Give the site a folder of its own.")
    visible = (each for each in found if not each.name.startswith("."))
    return [(each, bool(_USUAL_NAME.fullmatch(each.name))) for each in visible]


def _head(path: Path, must_be_readable: bool) -> str:
    """Return up to a megabyte from the start of a text file, and nothing for any other file."""
    if must_be_readable:
        with open_source(path) as source:
            return next(decode(source), "")
    try:
        with closing(sources([str(path)], forgiving=True)) as opened:  # type: ignore[type-var]
            first = next(opened, None)
            return next(decode(first), "") if first and not first.found else ""
    except InputError:
        return ""


def _is_conf(head: str, is_expected: bool) -> bool:
    text = _COMMENT.sub("", head)
    if scontrol.SHOWN.search(text) or _LOOKALIKE.search(text) or _GRES.search(text):
        return False
    # A slurm.conf may consist of Include lines alone.
    includes = is_expected and re.search(r"^[ \t]*include\s", text, re.I | re.M)
    return bool(includes) or any(map(TYPICAL_KEY.match, text.split("\n")))


def _read(path: Path, head: str, files: SiteFiles) -> bool:
    """Read any of a site's files but a slurm.conf. Return False if this is none of them."""
    text = _COMMENT.sub("", head)
    if JSON.match(head):
        with open_source(path) as source:
            read_json(source.name, decode(source), files)
    elif head.lstrip().startswith("{") or _LOOKALIKE.search(text):
        return False
    elif sacctmgr.DUMP.search(text):
        files.add("associations", Form.DUMP, sacctmgr.read_dump(_lines(path)))
    elif table := sacctmgr.find_table(_first_lines(path, head)):
        sacctmgr.read_table(*table, _lines(path), files)
    elif scontrol.SHOWN.search(text):
        scontrol.read_listing(_lines(path), files)
    elif re.match(r"\s*(NodeName|Name|AutoDetect)=", text, re.I):
        files.add("gres", Form.CONF, read_records(path))
    else:
        return False
    return True


def _first_lines(path: Path, head: str) -> list[str]:
    start = "\n".join(head.split("\n", 2 * LINES_TO_SEARCH)[: 2 * LINES_TO_SEARCH])
    try:
        return "\n".join(block.text for block in into_blocks(str(path), [start])).split("\n")
    except InputError:
        if _USUAL_NAME.fullmatch(path.name):
            raise
        return []


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    for block in read_blocks(path):
        for number, line in enumerate(block.text.split("\n"), block.first_line):
            if number > _MAX_LINES:
                raise InputError(f"{path}: over {_MAX_LINES:,} lines. Is this a file of a site?")
            yield f"{path}, line {number}", line


def _read_confs(paths: list[Path], heads: dict[Path, str], files: SiteFiles) -> None:
    """Read the file called slurm.conf, or else each such file that no other one includes."""
    main = [each for each in paths if re.fullmatch(r"slurm\.conf(\.(gz|bz2|xz|zst))?", each.name)]
    configs = {each: read_config(each) for each in main[:1] or paths}
    included = {file for config in configs.values() for file in config.files[1:]}
    if main:
        others = [str(each) for each in paths if each != main[0] and each.resolve() not in included]
        warn_of_passed(others, f"not included by {main[0].name}")
    for path, config in configs.items():
        if path.resolve() not in included:
            _add_config(config, files)
            for key, value in _FACT.findall(heads[path]):
                files.facts.setdefault(key.lower(), Setting(key, value, str(path)))
            for kind, key, text in _NOTE.findall(heads[path]):
                files.notes.setdefault(kind, {})[key] = text


def _add_config(config: Config, files: SiteFiles) -> None:
    if config.strays:
        raise InputError(
            f"{config.strays[0].where}: {quote(config.strays[0].value)} is not a setting. "
            "Write Key=value, with no space in the value, or put a # before a comment."
        )
    for key in _NOT_OF_THE_CLUSTER:
        if astray := config.settings.get(key):
            raise InputError(
                f"{astray.where}: {astray.key} belongs on a line that begins with NodeName or "
                "PartitionName. If the line before goes on here, end that one with a backslash."
            )
    if config.settings:
        files.add("settings", Form.CONF, [config.settings])
    files.add("nodes", Form.CONF, config.nodes)
    files.add("partitions", Form.CONF, config.partitions)
    for record in (*config.node_sets, *config.down_nodes):
        files.count_nodes(record)
    files.node_sets += config.node_sets
    files.down_nodes += config.down_nodes
    files.missing_includes += config.missing
