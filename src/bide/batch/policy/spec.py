"""Policy specs, which have the form `DISCIPLINE[:ORDER][,option=value]...`.

Each option is declared once, as a field of `Policy`. Its parsing, its help, its field in the
engine's `view.rules`, and its treatment by `bide slurm steer` and `--anonymize` all follow from
that declaration. To add an option, declare it here and read it in a rule of the engine.
"""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, NamedTuple

import polars as pl

import bide.runtime.compiled  # noqa: F401  (Compiled code reads this module's constants.)
from bide.batch.policy.disciplines import DISCIPLINES as DISCIPLINES
from bide.batch.policy.disciplines import OWN_DISCIPLINES, SITE_DISCIPLINES, SLURM, OwnDiscipline
from bide.batch.policy.orders import ORDERS, Order
from bide.common.errors import InputError, quote, require_name
from bide.common.units import WEEK, parse_duration, spell_duration

NO_LIMIT = 2**62  # what the engine reads for a count or a duration that the spec does not set
AUTO = 0  # stands for `bound=auto`, which depends on the site's weights
LARGEST_BOUND = 2**31 - 3  # Slurm's largest SiteFactor
REJECTION_SECONDS = 600
MAX_REJECTIONS = 72  # per job, so that an inspector delays one job by 12 hours at most

_PROMISING = ("conservative", "pc", "dc")
_BACKFILLING = ("easy", "fattened")
_QUEUEING = ("strict", *_BACKFILLING)
_BOUNDED_ORDERS = ("saf", "sjf")
_OWN = "a discipline of your own"
_ALL = (*DISCIPLINES, _OWN)
_LARGEST_NUMBER = 10**10  # above any useful count or weight, yet too small to overflow the engine


class Predictor(IntEnum):
    REQUEST = 0
    LAST2 = 1
    RATIO = 2
    EXACT = 3
    LEARNED = 4


class Favor(IntEnum):
    LARGE = 0
    SMALL = 1
    SHORT = 2
    LONG = 3


class Kind(NamedTuple):
    """A type of option value: how a spec writes it, and how the engine stores it."""

    shown: str  # the placeholder for the value in help and messages
    parse: Callable[[str], Any]
    spell: Callable[[Any], str] = str
    dtype: str = "i8"
    encode: Callable[[Any], Any] = lambda value: NO_LIMIT if value is None else value


class Option(NamedTuple):
    """The declaration of an option. The defaults are the safe choices for a new one."""

    kind: Kind
    summary: str
    disciplines: tuple[str, ...] = _QUEUEING
    of_multifactor: bool = False  # whether the option applies only with the order multifactor
    steerable: bool = False  # whether `bide slurm steer` accepts a policy that sets the option
    sensitive: bool = True  # whether `--anonymize` must hide it, as it may identify a site or user


def _known(kind: str, text: str, names: Collection[str]) -> str:
    """Return the listed name that the text stands for. Built-in names may be in any letter case."""
    name = text if text in names or text.lower() not in names else text.lower()
    require_name(kind, name, names)
    return name


def _order(text: str) -> Order:
    return ORDERS[_known("order", text, ORDERS)]


def _one_of(*values: str, codes: type[IntEnum] | None = None) -> Kind:
    """Return the kind of a choice among words. The engine reads 0 if the option is not set.

    Otherwise it reads the word's member of `codes`, or without `codes` its position from 1.
    """

    def encode(value: str | None) -> int:
        return 0 if value is None else codes[value.upper()] if codes else values.index(value) + 1

    return Kind("|".join(values), lambda text: _known("value", text, values), encode=encode)


def _count(text: str) -> int:
    if re.fullmatch("[0-9]{1,11}", text) and 1 <= int(text) <= _LARGEST_NUMBER:
        return int(text)
    raise InputError(f"{quote(text)} is not a whole number from 1 to {_LARGEST_NUMBER:,}.")


def _bound(text: str) -> int:
    if text.lower() == "auto":
        return AUTO
    if re.fullmatch("[0-9]{1,10}", text) and 1 <= int(text) <= LARGEST_BOUND:
        return int(text)
    raise InputError(f"{quote(text)} is not auto, or a whole number from 1 to {LARGEST_BOUND:,}.")


def _weight(text: str) -> float:
    try:
        weight = float(text)
    except ValueError:
        weight = math.nan
    if not 0 <= weight <= _LARGEST_NUMBER:
        raise InputError(f"{quote(text)} is not a weight from 0 to {_LARGEST_NUMBER:,}.")
    return weight


def _period(text: str) -> int:
    if seconds := parse_duration(text):
        return seconds
    raise InputError(f"{quote(text)} is too short. Give at least 1s.")


def _yes_no(text: str) -> bool:
    return _known("value", text, ("yes", "no")) == "yes"


_YES_NO = Kind("yes|no", _yes_no, lambda on: "yes" if on else "no", dtype="?")
_ORDER = Kind("ORDER", _order, lambda it: str(it.name), encode=lambda it: it.address if it else 0)
_DURATION = Kind("DURATION", parse_duration, spell_duration)
_PERIOD = Kind("DURATION", _period, spell_duration)
_COUNT = Kind("N", _count)
_BOUND = Kind("N|auto", _bound, lambda bound: "auto" if bound == AUTO else str(bound))
_WEIGHT = Kind("WEIGHT", _weight, lambda weight: repr(weight).removesuffix(".0"), dtype="f8")


def _option(default: Any, *declaration: Any, **flags: Any) -> Any:
    """Return a field of `Policy` with this default. The other arguments are those of `Option`."""
    return field(default=default, metadata={"option": Option(*declaration, **flags)})


def _harmless_option(default: Any, *declaration: Any, **flags: Any) -> Any:
    """Like `_option`, for a value that cannot identify a site or a person."""
    return _option(default, *declaration, sensitive=False, **flags)


def _multifactor_option(default: Any, kind: Kind, summary: str, sensitive: bool = True) -> Any:
    flags = {"of_multifactor": True, "steerable": True, "sensitive": sensitive}
    return _option(default, kind, f"multifactor: {summary}", _ALL, **flags)


@dataclass(frozen=True)
class Policy:
    """A parsed spec. `str(policy)` is a spec that parses to an equal policy."""

    discipline: str
    order: Order = ORDERS["fcfs"]
    custom: OwnDiscipline | None = None
    commit: bool = _harmless_option(
        False, _YES_NO, "A blocked highest-priority job keeps its place until it starts."
    )
    starve: int | None = _harmless_option(
        None,
        _DURATION,
        "Jobs that have waited this long go first, in order of arrival.",
        (*_QUEUEING, SLURM, _OWN),
        steerable=True,
    )
    predict: str | None = _harmless_option(
        None,
        _one_of("last2", "ratio", "exact", "request", codes=Predictor),
        "Use a predicted run time in place of the time limit.",
        _ALL,
        steerable=True,
    )
    backfill: Order | None = _harmless_option(  # noqa: RUF009
        None, _ORDER, "Try jobs for backfilling in this order.", _BACKFILLING
    )
    reservations: int = _harmless_option(
        1,
        _COUNT,
        "Reserve CPUs for this many blocked jobs, and not just one.",
        ("easy",),
        steerable=True,
    )
    depth: int | None = _harmless_option(
        None, _COUNT, "Look only at the first N waiting jobs.", steerable=True
    )
    horizon: int | None = _harmless_option(
        None,
        _DURATION,
        "Reserve CPUs only for jobs that can start this soon.",
        _BACKFILLING,
        steerable=True,
    )
    interval: int | None = _harmless_option(
        None, _PERIOD, "Backfill only at multiples of this time.", _BACKFILLING, steerable=True
    )
    user_jobs: int | None = _harmless_option(
        None, _COUNT, "The most jobs that a user may run at once."
    )
    user_procs: int | None = _harmless_option(
        None, _COUNT, "The most processors that a user may hold at once."
    )
    age: float = _multifactor_option(
        1000, _WEIGHT, "the weight of waiting, 1000 by default.", sensitive=False
    )
    size: float = _multifactor_option(
        1000, _WEIGHT, "the weight of job size, 1000 by default.", sensitive=False
    )
    fairshare: float = _multifactor_option(
        1000, _WEIGHT, "the weight of low past usage, 1000 by default.", sensitive=False
    )
    favor: str = _multifactor_option(
        "large",
        _one_of("large", "small", "short", "long", codes=Favor),
        "which jobs the size factor favours, large by default.",
        sensitive=False,
    )
    cluster_nodes: int | None = _multifactor_option(
        None,
        _COUNT,
        "the cluster's nodes. With cluster_cpus, size is measured as in Slurm.",
        sensitive=False,
    )
    cluster_cpus: int | None = _multifactor_option(
        None, _COUNT, "the CPUs of the whole cluster.", sensitive=False
    )
    max_age: int = _multifactor_option(
        WEEK, _PERIOD, "the wait that earns the whole age weight, 7d by default.", sensitive=False
    )
    half_life: int = _multifactor_option(
        WEEK, _PERIOD, "the time in which past usage halves, 7d by default.", sensitive=False
    )
    inspect: str | None = _harmless_option(
        None,
        _one_of("fit"),
        "Hold the highest-priority job back whenever it does not fit: a baseline for inspectors.",
        steerable=True,
    )
    bound: int | None = _harmless_option(
        None,
        _BOUND,
        "Keep the site's priority, and add a SiteFactor of at most this.",
        (SLURM,),
        steerable=True,
    )

    def __str__(self) -> str:
        implied = SITE_POLICY.order if self.needs_site else ORDERS["fcfs"]
        head = self.discipline + ("" if self.order is implied else f":{self.order.name}")
        given = self.given_options.items()
        return ",".join([head, *(f"{name}={OPTIONS[name].kind.spell(v)}" for name, v in given)])

    @property
    def given_options(self) -> dict[str, Any]:
        """The values of the options that differ from their defaults."""
        values = {name: getattr(self, name) for name in OPTIONS}
        return {name: value for name, value in values.items() if value != getattr(Policy, name)}

    @property
    def promises(self) -> bool:
        """Whether every job is promised a start time when it arrives."""
        return self.discipline in _PROMISING

    @property
    def needs_site(self) -> bool:
        """Whether this is a Slurm site's scheduler. A user's discipline may have the same name."""
        return self.discipline == SLURM and not self.custom

    @property
    def has_head(self) -> bool:
        """Whether there is a head job for an inspector to accept or reject."""
        return self.discipline in _QUEUEING


OPTIONS: dict[str, Option] = {
    each.name: each.metadata["option"] for each in fields(Policy) if each.metadata
}
SITE_POLICY = Policy(SLURM, ORDERS["multifactor"])
"""The spec `slurm`, which leaves the priorities to the site."""


def parse_policy(spec: str) -> Policy:
    try:
        return _parse(spec)
    except InputError as error:
        raise InputError(f"policy {quote(spec, 120)}: {error}") from None


def require_pool_policy(policy: Policy) -> None:
    if policy.needs_site:
        raise InputError(
            f"policy '{policy}' is a Slurm site's scheduler. Give describe, replay, compare or "
            "sweep the site's files with --site PATH; bide slurm export --out DIR/ writes them."
        )


def is_built_in_spec(text: str) -> bool:
    """Return whether the text is a spec that `--anonymize` may show.

    Such a spec names no order or discipline of the user's own, and sets no sensitive option.
    """
    try:
        policy = _parse(text)
    except InputError:
        return False
    given = policy.given_options
    orders = (each for each in (policy.order, *given.values()) if isinstance(each, Order))
    names_own_code = policy.custom or any(order.own_key for order in orders)
    return not (names_own_code or any(OPTIONS[name].sensitive for name in given))


def policies() -> pl.DataFrame:
    """Return a table of every discipline, order and option that a spec can name."""
    own = {name: each.summary for name, each in OWN_DISCIPLINES.items()}
    disciplines = DISCIPLINES | SITE_DISCIPLINES | own
    rows = [("discipline", name, None, summary) for name, summary in disciplines.items()]
    rows += [("order", name, None, order.summary) for name, order in ORDERS.items()]
    options = [("option", name, o.kind.shown, o.summary) for name, o in OPTIONS.items()]
    return pl.DataFrame([*rows, *options], ["kind", "name", "values", "summary"], orient="row")


def _parse(spec: str) -> Policy:
    head, *settings = (piece.strip() for piece in spec.split(","))
    discipline, has_order, order = (piece.strip() for piece in head.partition(":"))
    if discipline in ORDERS and discipline not in OWN_DISCIPLINES:
        raise InputError(
            f"{discipline!r} is an order, which follows a discipline. "
            f"Did you mean 'easy:{discipline}'?"
        )
    discipline = _known("discipline", discipline, [*DISCIPLINES, SLURM, *OWN_DISCIPLINES])
    if "=" in order:
        raise InputError(
            f"an option follows a comma, not a colon, as in '{discipline},NAME=VALUE'."
        )
    chosen: dict[str, Any] = {"order": _order(order)} if has_order else {}
    for setting in settings:
        name, value = _parse_setting(setting, _OWN if discipline in OWN_DISCIPLINES else discipline)
        if name in chosen:
            raise InputError(f"{name} is given twice. Keep one.")
        chosen[name] = value
    if discipline == SLURM and SLURM not in OWN_DISCIPLINES:
        return _on_site(chosen)
    if ORDERS["multifactor"] not in (chosen.get("order"), chosen.get("backfill")):
        for name, option in OPTIONS.items():
            if option.of_multifactor and name in chosen:
                raise InputError(
                    f"{name} applies only to the order multifactor. "
                    f"Drop it, or use {discipline}:multifactor."
                )
    if ("cluster_nodes" in chosen) != ("cluster_cpus" in chosen):
        raise InputError("Slurm's size factor needs both cluster_nodes and cluster_cpus.")
    return Policy(discipline, custom=OWN_DISCIPLINES.get(discipline), **chosen)


def _on_site(chosen: dict[str, Any]) -> Policy:
    if chosen.get("order") is SITE_POLICY.order:
        raise InputError("a site has a multifactor priority of its own. Write just 'slurm'.")
    if "bound" in chosen:
        order = chosen.get("order")
        if "starve" not in chosen or order not in [ORDERS[name] for name in _BOUNDED_ORDERS]:
            raise InputError(
                f"bound needs starve, and the order {' or '.join(_BOUNDED_ORDERS)}, as in "
                "'slurm:saf,bound=auto,starve=1d'."
            )
    if chosen and "order" not in chosen:
        raise InputError("starve needs an order to steer by, as in 'slurm:sjf,starve=2d'.")
    return Policy(SLURM, **chosen) if chosen else SITE_POLICY


def _parse_setting(setting: str, discipline: str) -> tuple[str, Any]:
    name, _, value = (piece.strip() for piece in setting.partition("="))
    if not value and (name in ORDERS or name in DISCIPLINES):
        raise InputError(
            f"{name!r} is not an option. An order follows a colon, as in 'easy:sjf', "
            "and each policy is given on its own."
        )
    name = _known("option", name, OPTIONS)
    option = OPTIONS[name]
    if not value:
        raise InputError(f"{name} needs a value. Write {name}={option.kind.shown}.")
    if (name, value.lower()) == ("predict", "learned"):
        raise InputError(
            "predict=learned lives in a model file. Give this spec as the --base of "
            "'bide train --agent ranker', and then use that model."
        )
    if discipline == SLURM and SLURM not in option.disciplines:
        raise InputError(
            f"{name} does not apply to slurm, which takes its settings from the site's files. "
            "Drop it, and change a copy of those."
        )
    if discipline not in option.disciplines:
        raise InputError(
            f"{name} does not apply to {discipline}. "
            f"Drop it, or use {' or '.join(option.disciplines)}."
        )
    try:
        return name, option.kind.parse(value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
