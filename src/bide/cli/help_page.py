"""Lays out `--help`: the question that a command answers, its examples, and then its flags."""

import re
import textwrap
from typing import Any, NamedTuple

from cyclopts import Group
from cyclopts.help import HelpEntry, HelpPanel
from rich.console import Console, ConsoleOptions
from rich.text import Text

# A command's own flags come first, then its own groups with sort key 0, and then these.
OUTPUT = Group("Output", sort_key=1)
JOBS = Group("Which jobs to use", sort_key=2)
POOL = Group("For a log without a site, which runs on one pool of processors", sort_key=3)
USERS = Group("What users do after a change", sort_key=4)
READING = Group("How to read a log that bide does not recognize", sort_key=5)
TUNING = Group("Tuning the training, which is seldom needed", sort_key=6)
OTHER = Group("Other options", sort_key=7)

_WIDEST, _LABEL_WIDTH = 100, 24  # characters; longer lines are hard to read
_PLACEHOLDERS = {
    "FILE": "report plugin downtime slurm-config plan record pools",
    "DIR": "charts data state-dir",
    "PATH": "out site log before backtest",
    "DATE": "since until changed",
    "DURATION": "every history timeout slice pause time restart-cost starve horizon",
    "NAME": "partition user by metric agent agents resource variant arrivals reward",
    "POLICY": "policy base",
    "A:B": "part train-part fit",
    "N": "procs executors workers seed",
    "AMOUNT": "budget",
    "SECONDS": "interarrival move-cost",
    "MODEL": "start-from",
    "NODE=PRICE": "offer",
    "LINES": "change",
    "ZONE": "timezone",
    "TIME": "target",
    "ID": "job why",
    "FROM,TO": "span",
    "KxL": "windows",
}
_OF_FLAG = {f"--{flag}": shown for shown, flags in _PLACEHOLDERS.items() for flag in flags.split()}
_OF_TYPE = {"INT": "N", "FLOAT": "NUMBER"}


class Command(NamedTuple):
    """A command as it is known before its module is imported."""

    target: str  # "module:function"
    usage: str  # the arguments that it needs
    help: str  # The first paragraph also stands in the list of commands.


class Formatter:
    """Prints plain columns without frames, so that an example can be copied as it stands."""

    def render_usage(self, console: Console, _: ConsoleOptions, usage: object) -> None:
        console.print(Text(f"Usage: {str(usage).strip()}\n", style="bold"), soft_wrap=True)

    def render_description(self, console: Console, _: ConsoleOptions, description: Any) -> None:
        """Fill the paragraphs. Indented lines are examples, which are never broken."""
        for place, paragraph in enumerate(_text(description).split("\n\n")):
            prose, *examples = re.split(r"\n(?= )", paragraph)
            lines = [*[""] * bool(place), *_filled(prose, console, 0), *examples]
            console.print(Text("\n".join(lines)), soft_wrap=True)

    def __call__(self, console: Console, options: ConsoleOptions, panel: HelpPanel) -> None:
        if not panel.entries:
            return
        console.print(Text(f"\n{panel.title}:", style="bold"), soft_wrap=True)
        indent = _LABEL_WIDTH if panel.format == "parameter" else _LABEL_WIDTH * 2 // 3
        for entry in panel.entries:
            label = f"  {_label(entry)}  "
            gap = " " * (indent - len(label)) if len(label) <= indent else "\n" + " " * indent
            text = ("\n" + " " * indent).join(_filled(_explanation(entry), console, indent))
            shown = label.rstrip() if "\n" in gap else label
            console.print(Text.assemble((shown, "cyan"), gap, text), soft_wrap=True)


def _label(entry: HelpEntry) -> str:
    if entry.positional_label:
        return entry.positional_label
    names = ", ".join((*entry.shorts, *entry.names))
    if not entry.metavar:
        return names
    by_type = _OF_TYPE.get(entry.metavar, "VALUE")
    return f"{names} {_OF_FLAG.get(entry.names[0], by_type)}"


def _explanation(entry: HelpEntry) -> str:
    text = _text(entry.description)
    if entry.required and not entry.positional_label:
        return f"{text} Required."
    is_switch = entry.default == "False"
    if entry.default is None or is_switch:
        return text
    default = "on" if entry.default == "True" else entry.default.removesuffix(".0")
    return f"{text} Default: {default}."


def _text(description: Any) -> str:
    """Return the text of one of Cyclopts' descriptions, which are plain text here."""
    return str(getattr(description, "primary_renderable", ""))


def _filled(text: str, console: Console, indent: int) -> list[str]:
    width = max(min(console.width, _WIDEST) - indent, _LABEL_WIDTH)
    words = " ".join(text.split())
    return textwrap.wrap(words, width, break_long_words=False, break_on_hyphens=False)
