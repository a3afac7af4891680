"""Reads a `Site` from Slurm's own files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bide.common.errors import InputError, quote
from bide.io.sources import PathLike
from bide.io.tables.spelling import Spelling
from bide.slurm.site import values
from bide.slurm.site.config import Settings
from bide.slurm.site.formats.files import read_files
from bide.slurm.site.formats.records import Form, Kind, Record, SiteFiles, merged
from bide.slurm.site.formats.sacctmgr import may_stand_for
from bide.slurm.site.model import AsWritten, Partition, PowerSettings, Site
from bide.slurm.site.parts import accounting, machine
from bide.slurm.site.parts.left_out import has_own_rules, unmodelled
from bide.slurm.site.parts.periods import Calendar
from bide.slurm.site.parts.power import power_notes, power_times, with_power
from bide.slurm.site.parts.settings import has_database, rules_of, tracked_gpus
from bide.slurm.site.short_partitions import PLUGIN, SCRIPT

UNNAMED = "cluster"
INFERRED = "Slurm's own files"  # a key of `Site.assumed` if `bide calibrate` wrote the files

KEPT_AS_WRITTEN = re.compile(
    "(scheduler|select|priority|preempt).*|accountingstorage(type|enforce|tres)|grestypes|authinfo"
)
_BY_CLUSTER: tuple[Kind, ...] = ("associations", "shares", "events", "past reservations")
# For each kind of file: its name in `Site.assumed`, what stands in, and the command to export it.
_STAND_INS: dict[Kind, tuple[str, str, str]] = {
    "settings": ("settings", "Slurm's default settings stand in", "scontrol show config"),
    "qos": ("QOS", "No QOS has a limit or a priority", "sacctmgr -P show qos"),
    "associations": (
        "associations",
        "No account or user has a limit, and all have equal shares",
        "sacctmgr -P show assoc tree",
    ),
    "shares": ("usage", "Nobody has any usage before the log begins", "sshare -a -m -P"),
    "events": (
        "outages",
        "No node was ever out of service, apart from those that are now",
        "sacctmgr -P show event start=DATE",
    ),
    "past reservations": (
        "reservations",
        "There were no reservations, apart from any that scontrol shows",
        "sacctmgr -P show reservation start=DATE format=Cluster,Name,Start,End,Flags,NodeName,TRES",
    ),
}
# sacctmgr prints these columns only when asked.
_RARE_COLUMNS: dict[Kind, tuple[str, ...]] = {
    "qos": ("GrpJobsAccrue", "MaxJobsAccruePU", "MaxJobsAccruePA", "MinPrioThres"),
    "associations": ("GrpJobsAccrue", "MaxJobsAccrue", "MinPrioThres"),
}


def read_site(path: PathLike, timezone: str | None = None) -> Site:
    """Read a slurm.conf, or a folder of Slurm's files. Their dates are in `timezone`, or UTC."""
    Spelling(timezone=timezone)  # This refuses an unknown zone.
    return site_of(path, read_files(path), timezone)


def read_partial_site(path: PathLike, timezone: str | None = None) -> Site:
    """Read as `read_site` does, but let the site have no nodes or no partitions."""
    Spelling(timezone=timezone)
    files = read_files(path)
    return site_of(path, files, timezone, is_partial=bool(files.records))


def site_of(
    path: PathLike, files: SiteFiles, timezone: str | None = None, *, is_partial: bool = False
) -> Site:
    """Build the site that the records describe. Messages call them `path`."""
    assumed = _estimate_nodes(files)
    has_nodes = bool(files.of("nodes"))
    if not is_partial:
        _require_machine(path, files)
    elif not has_nodes:
        files.add("nodes", Form.CONF, list(machine.nodes_by_name(files)))
    version = _version(files)
    named = ((None, each) for each in files.of("settings"))

    def meaning(record: Settings) -> object:
        power = PowerSettings(**power_times(record))  # type: ignore[arg-type]
        return rules_of(record, version), tracked_gpus(record), power

    found = merged("the cluster", named, meaning)
    settings = found[None].settings if found else {}
    name = _cluster_name(files, settings)
    rows = {kind: _of_cluster(files.of(kind), name, kind) for kind in _BY_CLUSTER}
    rules = rules_of(settings, version)

    node_records = machine.node_records(files)
    nodes = machine.nodes_of(node_records, files)
    partition_records = machine.partition_records(files, node_records, rules.preempt.mode)
    partitions = machine.partitions_of(partition_records, node_records, files, rules.preempt.mode)
    qos = accounting.qos_records(files.of("qos"))
    associations = accounting.association_records(rows["associations"], rows["shares"])
    if qos:
        for _, record in (*files.of("partitions"), *associations.values()):
            accounting.require_qos(record, "qos", qos)
            accounting.require_qos(record, "defqos", qos)
    calendar = Calendar(nodes, timezone)
    is_tracking_known = settings and values.text(files.facts, "trackedtres") != "unknown"
    dated = "usagedate" if "usagedate" in files.facts else "date"
    site = Site(
        name or UNNAMED,
        nodes,
        tuple(p if is_partial and not qos else _with_known_qos(p, qos) for p in partitions),
        tuple(accounting.qos_of(each.settings) for each in qos.values()),
        accounting.associations_of(associations, rows["shares"]),
        calendar.reservations(files, rows["past reservations"]),
        calendar.outages(rows["events"], node_records),
        *rules,
        tracked_tres=tracked_gpus(settings) if is_tracking_known else None,
        version=version,
        usage_date=values.date(files.facts, dated, timezone) if "shares" in files.records else None,
        assumed=assumed,
        as_written=_as_written(files, settings, partition_records),
    )
    site = with_power(site, settings, node_records, files)

    used: dict[Kind, Sequence[Record]] = {
        "settings": list(found.values()),
        "nodes": list({id(each.settings): each for each in node_records.values()}.values()),
        "partitions": list(partition_records.values()),
        "gres": files.of("gres"),
        "qos": list(qos.values()),
        "associations": list(associations.values()) if rows["associations"] else [],
        "reservations": files.of("reservations"),
        "past reservations": rows["past reservations"],
    }
    left_out = dict(unmodelled(site, {k: [each.settings for each in v] for k, v in used.items()}))
    left_out |= {f"Include={each}": "a file that is not here" for each in files.missing_includes}
    assumed |= dict(_missing_files(files)) | dict(_missing_facts(site, settings, used))
    site = site if has_nodes else replace(site, nodes=())
    assumed |= files.notes.get("Assumed", {})
    if SCRIPT in assumed:
        left_out.pop(PLUGIN, None)
    left_out |= files.notes.get("Not modelled", {})
    return replace(
        site, assumed=assumed | calendar.assumed, unmodelled=left_out | calendar.unmodelled
    )


def _estimate_nodes(files: SiteFiles) -> dict[str, str]:
    """Add the nodes that the partitions' totals imply, if none is listed, and return a note."""
    if files.of("nodes"):
        return {}
    files.add("nodes", Form.TEXT, list(machine.nodes_from_totals(files)))
    note = (
        "The nodes are estimated from the partitions' totals, and have no features or weights. "
        "Export them with 'scontrol -a -o show node'."
    )
    return {"nodes": note} if files.of("nodes") else {}


def _require_machine(path: PathLike, files: SiteFiles) -> None:
    for kind in ("nodes", "partitions"):
        if not files.of(kind):
            advice = f"Give slurm.conf, or a folder with what 'scontrol -a show {kind}' prints."
            if files.missing_includes:
                advice = f"Copy the included file {quote(files.missing_includes[0])} beside it."
            raise InputError(f"{path}: the site's {kind} are not described here. {advice}")


def _version(files: SiteFiles) -> tuple[int, int] | None:
    """Return the controller's version, or else the newest that a node reports."""
    stated = [files.facts, *(each.settings for each in files.of("nodes"))]
    found = (re.match(r"(\d\d)\.(\d\d?)\b", values.text(each, "version")) for each in stated)
    controller, *nodes = ((int(each[1]), int(each[2])) if each else None for each in found)
    return controller or max(filter(None, nodes), default=None)


def _as_written(
    files: SiteFiles, settings: Settings, partitions: Mapping[str, Record]
) -> AsWritten:
    kept = (key for key in settings if KEPT_AS_WRITTEN.fullmatch(key))
    written = {settings[key].key: value for key in kept if (value := values.text(settings, key))}
    if settings and not values.text(settings, "accountingstoragetype"):
        written["AccountingStorageType"] = "accounting_storage/none"
    return AsWritten(
        written,
        frozenset(
            each["partitionname"].value
            for _, each in files.of("partitions")
            if "ALL" in (values.text(each, key).upper() for key in ("nodes", "nodesets"))
        ),
        frozenset(name for name, each in partitions.items() if has_own_rules(each.settings)),
    )


def _cluster_name(files: SiteFiles, settings: Settings) -> str:
    name = values.text(settings, "clustername") or values.text(files.facts, "cluster")
    for kind in () if name else _BY_CLUSTER:
        for _, row in files.of(kind):
            if name and values.text(row, "cluster") not in ("", name):
                raise InputError(
                    f"{row['cluster'].where}: the files have the clusters {quote(name)} and "
                    f"{quote(row['cluster'].value)}. Add what 'scontrol show config' prints."
                )
            name = name or values.text(row, "cluster")
    return name


def _of_cluster(records: Sequence[Record], name: str, kind: Kind) -> list[Record]:
    """Keep the rows of one cluster, since a database may serve several."""
    clusters = ((values.text(each.settings, "cluster") or name, each) for each in records)
    kept = [each for cluster, each in clusters if may_stand_for(cluster.lower(), name.lower())]
    if records and not kept and kind in ("associations", "shares"):
        other = records[0].settings["cluster"]
        raise InputError(
            f"{other.where}: this is of the cluster {quote(other.value)}, but the site's "
            f"ClusterName is {quote(name)}. Export the files from one cluster."
        )
    return kept


def _with_known_qos(partition: Partition, qos: Mapping[str, Record]) -> Partition:
    """Spell a partition's QOS as the database does, or drop it if there is no list of QOS."""
    spellings = (partition.qos or "", (partition.qos or "").lower())
    return replace(partition, qos=next((each for each in spellings if each in qos), None))


def _missing_files(files: SiteFiles) -> Iterator[tuple[str, str]]:
    """Yield what stands in for each missing file. Calibration writes no file that has no rows."""
    is_calibrated = INFERRED in files.notes.get("Assumed", {})
    for kind, (name, stand_in, command) in _STAND_INS.items():
        if kind == "associations" and files.of("shares"):
            stand_in = "No account or user has a limit, and their shares are those of sshare"
        if kind in files.records:
            continue
        if not is_calibrated:
            yield name, f"{stand_in}. Export the {name} with '{command}'."
        elif kind == "shares":  # Usage is never inferred.
            yield name, f"{stand_in}."
        else:
            yield name, f"'bide calibrate' found no {name} in the log, so the site has none."


def _missing_facts(
    site: Site, settings: Settings, used: Mapping[Kind, Sequence[Record]]
) -> Iterator[tuple[str, str]]:
    """Yield a note on each thing that a file is silent about."""
    if settings and not site.version and not {"selecttype", "prioritytype"} <= settings.keys():
        yield "version", (
            "The defaults of Slurm 23.11 and later apply, which are select/cons_tres and "
            "priority/multifactor. Export the version with 'scontrol show config'."
        )  # fmt: skip
    yield from power_notes(site)
    weighted = (values.limit(settings, f"priorityweight{each}") for each in ("age", "fairshare"))
    if site.priority.multifactor and any(weighted) and not has_database(settings):
        yield "slurmdbd", (
            "AccountingStorageType does not name slurmdbd, so the weights of age and fair share "
            "have no effect, as in Slurm."
        )  # fmt: skip
    if site.partitions and all(
        form == Form.JSON and "default" not in each for form, each in used["partitions"]
    ):
        yield "partitions", (
            "This JSON does not say which partition is the default, or give LLN or PreemptMode, so "
            "none is set. Export the partitions with 'scontrol -a -o show partition'."
        )  # fmt: skip
    accounts = [each for _, each in used["associations"] if not values.text(each, "user")]
    if len(accounts) > 2 and not any("parentname" in each for each in accounts):
        yield "parents", (
            "The associations have no ParentName, so every account is taken to be directly below "
            "root. Export the tree with 'sacctmgr -P show assoc tree'."
        )  # fmt: skip
    for kind, columns in _RARE_COLUMNS.items():
        rows = [each for form, each in used[kind] if form != Form.DUMP]
        lacking = [name for name in columns if not any(name.lower() in each for each in rows)]
        if rows and lacking:
            name = _STAND_INS[kind][0]
            yield f"columns of {name}", (
                f"{', '.join(lacking)} are taken to be unset for the {name}. "
                "Export them with sacctmgr's format=, or with 'bide slurm export --out DIR'."
            )  # fmt: skip
