"""The lines of a slurm.conf that make Slurm follow a policy: `site.py` the other way round."""

from collections.abc import Iterator
from dataclasses import replace

from bide.batch.formats.slurm_config import Config, Setting
from bide.batch.policy import Policy, parse_policy
from bide.batch.site import LARGEST_PRIORITY, site_policy
from bide.durations import DAY, HOUR, LONGEST, MINUTE

_OTHER_WEIGHTS = ("QOS", "Partition", "Assoc", "TRES")


def config_lines(policy: Policy, now: Config | None, hide: bool = False) -> list[str] | None:
    """None if no settings give this policy. Lists keep what the site has in them `now`.

    With `hide`, what they keep is shown as an ellipsis.
    """
    values = _scheduler(policy, now, hide) | _priority(policy, now)
    settings = {key.lower(): Setting(key, value, "") for key, value in values.items()}
    if policy.age + policy.size + policy.fairshare > LARGEST_PRIORITY:
        return None
    pasted = Config((now.settings if now else {}) | settings, [], [], [], [])
    if site_policy(pasted).policy != str(_as_read(policy)):
        return None
    # Slurm refuses a key with nothing after it.
    empty = '""'
    return [
        f"{key}={value or empty}" for key, value in values.items() if value or _listed(now, key)
    ]


def cautions(policy: Policy, now: Config | None) -> Iterator[str]:
    """What the lines do to settings that no replay has tried."""
    if now is None:
        yield (
            "These take the place of your own SchedulerParameters and weights, fair share too. "
            "Give --slurm-config to keep those."
        )
    elif _is_weighted(now) and (others := _other_weights(now)):
        before = parse_policy(site_policy(now).policy)
        if _weight(policy) > _weight(before):
            yield (
                f"The weights of age, size and fair share add up to {_weight(policy):,.0f}, from "
                f"{_weight(before):,.0f}. Raise {' and '.join(others)} with them, or "
                "it will count for less."
            )


def _scheduler(policy: Policy, now: Config | None, hide: bool) -> dict[str, str]:
    if policy.discipline == "strict":
        return {"SchedulerType": "sched/builtin"}
    depth = min(policy.depth or 1, LARGEST_PRIORITY)
    ours = {
        "bf_interval": min(policy.interval or 1, LARGEST_PRIORITY),
        "bf_max_job_test": depth,
        "bf_window": (policy.horizon or 0) // MINUTE or 1,
        "bf_job_part_count_reserve": policy.reservations if policy.reservations < depth else None,
    }
    kept = [
        each
        for each in _listed(now, "SchedulerParameters")
        if each.partition("=")[0].lower() not in ours
    ]
    kept = ["…"] if hide and kept else kept
    given = (f"{key}={value}" for key, value in ours.items() if value)
    return {"SchedulerType": "sched/backfill", "SchedulerParameters": ",".join([*given, *kept])}


def _priority(policy: Policy, now: Config | None) -> dict[str, str]:
    if policy.order.name != "multifactor":
        ordered = now and parse_policy(site_policy(now).policy).order.name != "fcfs"
        return {"PriorityType": "priority/basic"} if ordered else {}
    flags = [
        each for each in _listed(now, "PriorityFlags") if each.upper() != "SMALL_RELATIVE_TO_TIME"
    ]
    flags += ["SMALL_RELATIVE_TO_TIME"] if policy.favor == "short" else []
    return {
        "PriorityType": "priority/multifactor",
        "PriorityWeightAge": f"{min(policy.age, LARGEST_PRIORITY):.0f}",
        "PriorityWeightJobSize": f"{min(policy.size, LARGEST_PRIORITY):.0f}",
        "PriorityWeightFairShare": f"{min(policy.fairshare, LARGEST_PRIORITY):.0f}",
        "PriorityMaxAge": _clock(policy.max_age, "infinite"),
        **({"PriorityDecayHalfLife": _clock(policy.half_life, "0")} if policy.fairshare else {}),
        "PriorityFavorSmall": "YES" if policy.favor == "small" else "NO",
        "PriorityFlags": ",".join(flags),
        # Under priority/basic these did nothing, and must not wake up.
        **(
            {}
            if _is_weighted(now)
            else {key: "" if "TRES" in key else "0" for key in _other_weights(now)}
        ),
    }


def _is_weighted(config: Config | None) -> bool:
    return [each.lower() for each in _listed(config, "PriorityType")] != ["priority/basic"]


def _other_weights(config: Config | None) -> list[str]:
    keys = (f"PriorityWeight{name}" for name in _OTHER_WEIGHTS)
    return [key for key in keys if _listed(config, key) not in ([], ["0"])]


def _weight(policy: Policy) -> float:
    return (policy.age + policy.size + policy.fairshare) * (policy.order.name == "multifactor")


def _as_read(policy: Policy) -> Policy:
    """Without what changes nothing, as `site_policy` leaves that out."""
    favor = policy.favor if policy.size else Policy.favor
    return replace(
        policy, favor=favor, half_life=policy.half_life if policy.fairshare else Policy.half_life
    )


def _listed(config: Config | None, key: str) -> list[str]:
    setting = config.settings.get(key.lower()) if config else None
    words = (each.strip() for each in setting.value.split(",")) if setting else ()
    return [word for word in words if word and word != "(null)"]


def _clock(seconds: int, never: str) -> str:
    if seconds >= LONGEST:
        return never
    days, rest = divmod(seconds, DAY)
    return f"{days}-{rest // HOUR:02}:{rest % HOUR // MINUTE:02}:{rest % MINUTE:02}"
