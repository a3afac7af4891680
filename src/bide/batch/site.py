"""The policy that is nearest to a site's Slurm, and the settings that it leaves out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from bide.batch.formats.slurm_config import Config, Setting, Settings, read_config
from bide.batch.orders import ORDERS
from bide.batch.policy import Policy
from bide.durations import LONGEST, MINUTE, WEEK
from bide.sources import PathLike
from bide.tabular.numbers import clock_seconds

LARGEST_PRIORITY = 2**32 - 1
_WEIGHTS = {
    "age": "priorityweightage",
    "size": "priorityweightjobsize",
    "fairshare": "priorityweightfairshare",
}
_BACKFILL = {"bf_interval": 30, "bf_max_job_test": 500, "bf_window": 1440}
MOST_BACKFILL = {"bf_interval": 10_800, "bf_max_job_test": 1_000_000, "bf_window": 43_200}
"""Above these, Slurm logs an error and takes its default."""
_OFF = re.compile(r"|0( \w+)?|no|none|off|n/a|\(null\)|\w+/(none|default|flat)|infinite|-1", re.I)
_ANY = ""
# A setting's key, the values that matter, and what a replay then lacks.
_UNMODELLED = (
    ("priorityweightqos", _ANY, "priority by QOS"),
    ("priorityweightpartition", _ANY, "priority by partition"),
    ("priorityweightassoc", _ANY, "priority by association"),
    ("priorityweighttres", _ANY, "priority by the resources asked for"),
    ("prioritysitefactorplugin", _ANY, "the site's own factor"),
    ("priorityusageresetperiod", _ANY, "resets of usage"),
    ("fairsharedampeningfactor", "^(?!1$)", "dampened fair share"),
    ("preempttype", _ANY, "preemption"),
    ("preemptmode", _ANY, "preemption"),
    ("accountingstorageenforce", "limits|qos|safe|all", "limits; see user_jobs and user_procs"),
    ("selecttype", "linear", "whole nodes; try --resource nodes"),
    ("selecttypeparameters", "memory", "memory"),
    ("grestypes", _ANY, "GPUs and other generic resources; try --resource gpus"),
    ("licenses", _ANY, "licences"),
    ("topologyplugin", _ANY, "the network's topology"),
    ("overtimelimit", _ANY, "runs past the limit, which are cut to it"),
    ("jobsubmitplugins", _ANY, "changes to jobs as they are submitted"),
    ("suspendprogram", _ANY, "nodes that power down"),
    ("prolog", _ANY, "the time that a prolog takes"),
    ("epilog", _ANY, "the time that an epilog takes"),
)  # fmt: skip
_OF_PARTITIONS = {
    "prioritytier": ("^(?!1$)", "partitions that go first"),
    "oversubscribe": (_ANY, "shared or exclusive nodes"),
    "priority": ("^(?!1$)", "partitions that go first"),
    "shared": (_ANY, "shared or exclusive nodes"),
    "exclusiveuser": (_ANY, "nodes that one user has alone"),
    "maxcpuspernode": ("[0-9]", "CPUs that are kept for other partitions"),
    "preemptmode": (_ANY, "preemption"),
    "qos": (_ANY, "the limits of a partition's QOS"),
}


class SitePolicy(NamedTuple):
    """What `bide.read_slurm_config` gives."""

    policy: str
    """A spec."""
    unmodelled: dict[str, str]
    """Each setting that the spec leaves out, and what it does."""


def read_slurm_config(path: PathLike) -> SitePolicy:
    """The policy nearest to a `slurm.conf`, or to what `scontrol show config` prints."""
    return site_policy(read_config(path))


def site_policy(config: Config) -> SitePolicy:
    settings, unmodelled = config.settings, dict(_unmodelled(config))
    parameters = _listed(settings.get("schedulerparameters"))
    interval, depth, window = (_of_backfill(key, parameters.pop(key, None)) for key in _BACKFILL)
    kind = _value(settings, "schedulertype") or "sched/backfill"
    if kind not in ("sched/backfill", "sched/builtin"):
        unmodelled[f"SchedulerType={kind}"] = "another scheduler, taken to backfill as Slurm does"
    policy = Policy("strict")
    if kind != "sched/builtin" and interval != -1:
        few = parameters.pop("bf_job_part_count_reserve", None)
        policy = Policy(
            "easy",
            reservations=min(depth, (few and few.whole()) or depth),
            depth=depth,
            horizon=window * MINUTE,
            interval=interval or _BACKFILL["bf_interval"],
        )
    for each in parameters.values():
        unmodelled[f"SchedulerParameters={each.key}"] = "a detail of Slurm's scheduling passes"
    return SitePolicy(str(_with_priority(policy, settings, unmodelled)), unmodelled)


def _of_backfill(key: str, given: Setting | None) -> int:
    value = given.whole(-1 if key == "bf_interval" else 1) if given else _BACKFILL[key]
    return value if value <= MOST_BACKFILL[key] else _BACKFILL[key]


def _with_priority(policy: Policy, settings: Settings, unmodelled: dict[str, str]) -> Policy:
    """Multifactor is the default from Slurm 23.11. With no weights it goes by arrival."""
    weights = {
        name: settings[key].whole() if key in settings else 0 for name, key in _WEIGHTS.items()
    }
    if _value(settings, "prioritytype") == "priority/basic" or not any(weights.values()):
        return policy
    flags = _listed(settings.get("priorityflags"))
    favor = "small" if _value(settings, "priorityfavorsmall") in ("yes", "true", "1") else "large"
    if flags.pop("small_relative_to_time", None):
        if favor == "small":
            unmodelled["PriorityFavorSmall=YES"] = "its reversal of SMALL_RELATIVE_TO_TIME"
        favor = "short"
    classic = flags.pop("no_fair_tree", None)
    flags.pop("fair_tree", None)
    if weights["fairshare"]:
        unmodelled[f"PriorityWeightFairShare={weights['fairshare']}"] = (
            "accounts and their shares" if classic else "Fair Tree, accounts and their shares"
        ) + "; the classic formula stands in, with equal shares"
    unmodelled |= {
        f"PriorityFlags={each.key}": "its change to priorities" for each in flags.values()
    }
    return replace(
        policy,
        order=ORDERS["multifactor"],
        **weights,  # type: ignore[arg-type]
        favor=favor if weights["size"] else "large",
        max_age=_duration(settings.get("prioritymaxage")) or 1,
        half_life=(_duration(settings.get("prioritydecayhalflife")) or LONGEST)
        if weights["fairshare"]
        else WEEK,
    )


def _unmodelled(config: Config) -> Iterator[tuple[str, str]]:
    def matters(setting: Setting | None, values: str) -> bool:
        return bool(
            setting and not _OFF.fullmatch(setting.value) and re.search(values, setting.value, re.I)
        )

    basic = _value(config.settings, "prioritytype") == "priority/basic"
    for key, values, lacks in _UNMODELLED:
        if matters(config.settings.get(key), values) and not (basic and key.startswith("priority")):
            yield "{0.key}={0.value}".format(config.settings[key]), lacks
    if len(config.partitions) > 1:
        yield f"PartitionName ({len(config.partitions)} of them)", "separate pools; try --partition"
    for key, (values, lacks) in _OF_PARTITIONS.items():
        if found := [each[key] for each in config.partitions if matters(each.get(key), values)]:
            yield f"{found[0].key} (of partitions)", lacks
    for name in config.missing:
        yield f"Include={name}", "a file that is not here"


def _value(settings: Settings, key: str) -> str:
    return settings[key].value.lower() if key in settings else ""


def _listed(setting: Setting | None) -> Settings:
    """The flags and `name=value`s between a setting's commas."""
    if setting is None or _OFF.fullmatch(setting.value):
        return {}
    pairs = (each.strip().partition("=") for each in setting.value.split(",") if each.strip())
    return {key.lower(): Setting(key, value, setting.where) for key, _, value in pairs}


def _duration(setting: Setting | None) -> int:
    """A bare number is minutes."""
    if setting is None:
        return WEEK
    if setting.value.lower() in ("infinite", "unlimited"):
        return LONGEST
    text = setting.value + (":00" if setting.value.isdigit() else "")
    seconds = clock_seconds(pl.Series([text]))[0]
    if seconds is None:
        setting.refuse("minutes, or a time like 7-0 or 12:00:00")
    return int(min(seconds, LONGEST))
