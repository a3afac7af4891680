"""Policy specs: `DISCIPLINE[:ORDER][,option=value]...`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from bide.batch.orders import ORDERS, Order
from bide.durations import parse_duration, spell_duration
from bide.errors import InputError, quote, require_name

DISCIPLINES = {
    "strict": "Start jobs in order until one does not fit.",
    "easy": "As strict, then start later jobs that do not delay the first blocked one.",
}


@dataclass(frozen=True)
class Policy:
    """A parsed spec. Its text is a spec that parses to an equal policy."""

    discipline: str
    order: Order = ORDERS["fcfs"]
    commit: bool = False
    starve: int | None = None
    backfill: Order | None = None
    inspect: str | None = None

    def __str__(self) -> str:
        head = self.discipline + ("" if self.order.name == "fcfs" else f":{self.order.name}")
        options = (
            f"{name}={option.spell(value)}"
            for name, option in OPTIONS.items()
            if (value := getattr(self, name)) != getattr(Policy, name)
        )
        return ",".join((head, *options))


class Option(NamedTuple):
    values: str
    summary: str
    parse: Callable[[str], Any]
    spell: Callable[[Any], str]
    disciplines: tuple[str, ...] = ("strict", "easy")


def _known(kind: str, text: str, names: Any) -> str:
    """The name as it is listed, whatever the letter case of a built-in one."""
    name = text if text in names or text.lower() not in names else text.lower()
    require_name(kind, name, names)
    return name


def _order(text: str) -> Order:
    return ORDERS[_known("order", text, ORDERS)]


OPTIONS = {
    "commit": Option(
        "yes|no",
        "The first blocked job stays first until it starts.",
        lambda text: _known("value of commit", text, ("yes", "no")) == "yes",
        lambda _: "yes",
    ),
    "starve": Option(
        "DURATION",
        "Jobs that have waited this long go first, in arrival order.",
        parse_duration,
        spell_duration,
    ),
    "backfill": Option(
        "ORDER",
        "Try jobs for backfilling in this order.",
        _order,
        lambda order: str(order.name),
        disciplines=("easy",),
    ),
    "inspect": Option(
        "fit",
        "Reject the first job whenever it does not fit: the rule an inspector must beat.",
        lambda text: _known("value of inspect", text, ("fit",)),
        str,
    ),
}


def parse_policy(spec: str) -> Policy:
    try:
        return _parse(spec)
    except InputError as error:
        raise InputError(f"policy {quote(spec, 120)}: {error}") from None


def policies() -> pl.DataFrame:
    """Every discipline, order and option that a spec can name."""
    rows = [("discipline", name, None, summary) for name, summary in DISCIPLINES.items()]
    rows += [("order", name, None, order.summary) for name, order in ORDERS.items()]
    options = [("option", name, o.values, o.summary) for name, o in OPTIONS.items()]
    return pl.DataFrame([*rows, *options], ["kind", "name", "values", "summary"], orient="row")


def _parse(spec: str) -> Policy:
    head, *settings = (piece.strip() for piece in spec.split(","))
    discipline, has_order, order = (piece.strip() for piece in head.partition(":"))
    if discipline in ORDERS:
        raise InputError(
            f"{discipline!r} is an order, which follows a discipline. "
            f"Did you mean 'easy:{discipline}'?"
        )
    discipline = _known("discipline", discipline, DISCIPLINES)
    chosen: dict[str, Any] = {"order": _order(order)} if has_order else {}
    for setting in settings:
        name, _, value = (piece.strip() for piece in setting.partition("="))
        if name in ORDERS or name in DISCIPLINES:
            raise InputError(
                f"{name!r} is not an option. An order follows a colon, as in 'easy:sjf', "
                "and each policy is given on its own."
            )
        name = _known("option", name, OPTIONS)
        option = OPTIONS[name]
        if name in chosen:
            raise InputError(f"{name} is given twice. Keep one.")
        if not value:
            raise InputError(f"{name} needs a value. Write {name}={option.values}.")
        if discipline not in option.disciplines:
            raise InputError(
                f"{name} does not apply to {discipline}. "
                f"Drop it, or use {' or '.join(option.disciplines)}."
            )
        chosen[name] = option.parse(value)
    return Policy(discipline, **chosen)
