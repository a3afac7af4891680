"""`bide train`, whose flags are the settings of all the registered agents."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import Field, asdict, fields, make_dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from bide.batch.agents.model import AGENT_TYPES, DEFAULT_AGENT, Model, load
from bide.batch.studies.train import for_a_site, settle_settings, train
from bide.batch.views import log as tables
from bide.batch.views.model import training_answer, training_summary
from bide.batch.workload.facts import identity
from bide.cli import options, terminal
from bide.cli.help_page import TUNING
from bide.cli.options import OnlyTyped
from bide.cli.resuming import FLATTERS, resumable
from bide.cli.selection import WHOLE_LOG, Selection
from bide.common.specs import as_policy
from bide.render.parts import GAP, Part, plain

_COMMON = Group("Training", sort_key=0)
_COMMON_SETTINGS = ("base", "metric", "starve", "epochs", "variant", "seed")
_SHARED_HELP = {
    "base": "The policy that the agent works on top of, and is compared with.",
    "metric": "What to reduce: bsld (the mean slowdown), wait (the mean wait) or max_bsld (the "
    "largest slowdown).",
    "variant": "The safe variant bounds waits and counts lost utilization. The published one "
    "counts only --metric, as the papers do. An inspector also has the variant authors, with the "
    "rules of its authors' code. A ranker has no variants.",
    "starve": "A job that has waited this long, like 2d, goes first whatever the model says. "
    "Except for a ranker, it may also be none, or auto to take it from the training jobs. Default: "
    "2d for a ranker; otherwise auto in the safe variant, and none in the others.",
    "episodes": "The number of episodes in each epoch. An episode is one short replay.",
    "episode_jobs": "The number of jobs in each episode.",
    "learning_rate": "The size of the first learning steps. For a ranker it is a share of the "
    "noise that it explores with, and for the others it is Adam's.",
}
"""The help for settings whose own docstrings were written with only some agents in mind."""


def _flags() -> type:
    """Return a dataclass with the fields and help texts of every agent's settings.

    It yields only the flags that were typed, so that a resumed model keeps its other settings.
    """
    kinds = [each.settings_type for each in AGENT_TYPES.values()]
    parents = {parent for kind in kinds for parent in kind.__mro__[1:]}
    bases = dict.fromkeys(kind for kind in reversed(kinds) if kind not in parents)
    declared = {
        field.name: (field.name, Annotated[field.type, _parameter(field)], field.default)
        for kind in bases
        for field in fields(kind)
    }
    flags = make_dataclass(
        "Flags", declared.values(), bases=(OnlyTyped, *bases), frozen=True, kw_only=True
    )
    flags.__module__ = __name__  # Cyclopts does not look inside a class of the standard library
    return flags


def _parameter(field: Field[Any]) -> Parameter:
    name = field.name
    own_help: dict[str, Any] = {"help": _SHARED_HELP[name]} if name in _SHARED_HELP else {}
    return Parameter(
        negative=f"--no-{name.replace('_', '-')}" if field.default is True else (),
        group=_COMMON if name in _COMMON_SETTINGS else TUNING,
        show_default=_defaults(name) or False,
        **own_help,
    )


def _defaults(setting: str) -> str:
    """Return a setting's default in words, for each agent if they differ."""
    agents: dict[str, list[str]] = {}
    for name, agent in AGENT_TYPES.items():
        if (value := getattr(agent.settings_type, setting, None)) is not None:
            agents.setdefault(str(value), []).append(name)
    if len(agents) == 1:
        return next(iter(agents))
    return "; ".join(f"{value} for {', '.join(names)}" for value, names in agents.items())


def _agent_help() -> str:
    *names, last = (name + " (the default)" * (name == DEFAULT_AGENT) for name in AGENT_TYPES)
    return (
        f"The kind of scheduler: {', '.join(names)} or {last}. An inspector learns when the "
        "highest-priority job should wait. The dras and irls agents learn which job to start. A "
        "ranker predicts run times and orders the queue."
    )


_Flags: Any = _flags()


def command(
    *log: options.Log,
    out: str,
    agent: Annotated[str | None, Parameter(help=_agent_help())] = None,
    resume: bool = False,
    start_from: str | None = None,
    settings: Annotated[_Flags | None, Parameter(name="*", show_default=False)] = None,
    jobs: Selection = WHOLE_LOG,
    plugin: options.Plugins = None,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Train a learned scheduler.

    Parameters
    ----------
    out
        The model file to write, like my.safetensors. It always holds the best model so far, even
        after Ctrl-C.
    resume
        Go on training the model in --out, on the same jobs. Only --epochs may change.
    start_from
        A model to train further on these jobs: a file, or general for the ranker that comes with
        bide.
    """
    options.load_plugins(plugin)
    options.require_other_file(out, *log, *jobs.files, start_from, *(plugin or ()))
    given: Any = settings or {}
    past = load(out) if resume else None
    start = None if start_from is None else load(start_from)
    if jobs.on_site(log):
        start, given = for_a_site(agent, given, past, start)
    settle_settings(agent, given, past, start)
    with resumable(out), terminal.progress() as progress:
        workload = jobs.read(log, progress)
        earlier = {"resume": past, "start_from": start}
        model = train(
            workload, agent, out=out, threads=threads, progress=progress, **earlier, **given
        )
    if json:
        terminal.show_json(
            settings=jobs.settings() | {"agent": model.agent} | asdict(model.settings),
            workload=identity(workload),
            model=out,
            best_simple=model.best_simple,
            validation=model.validation,
            curve=model.curve.to_dicts(),
        )
    else:
        heading = tables.heading(identity(workload))
        terminal.show([training_answer(model), GAP, *heading, *_summary(model, log, jobs, plugin)])


def _summary(
    model: Model, log: Sequence[str], jobs: Selection, plugins: list[str] | None
) -> Iterator[Part]:
    yield from training_summary(model)
    yield GAP
    yield plain(f"Wrote {model.label}. {FLATTERS}")
    end = jobs.settings()["part"][1]
    log = ["LOG"] if jobs.anonymize else log
    words = ["bide", "compare", *([*log, "--part", f"{end}:1"] if end < 1 else ["LATER_LOG"])]
    words += jobs.flags()
    words += [word for plugin in plugins or () for word in ("--plugin", plugin)]
    path, base = as_policy(model.label), "slurm" if model.settings.policy.needs_site else model.base
    yield plain("Judge it on jobs that it has not seen:")
    yield plain(f"  {shlex.join([*words, '--policy', base, '--policy', path])}", "bold")
