"""Trains the agent on a workload, saving checkpoints from which training can be resumed."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from bide.common.errors import InputError, caveat, require_name
from bide.common.progress import Progress, silent
from bide.dag.agents.model import AGENT, Model, load
from bide.dag.agents.rollout import NO_RULE
from bide.dag.agents.training import Settings, Trainer
from bide.dag.engine.scenario import settings_of
from bide.dag.engine.tuning import Tuner
from bide.dag.policy import Policy, parse_policy
from bide.dag.studies.inputs import Gaps, Sizes, overload_warnings, scenarios_of
from bide.dag.workload.formats import WorkloadLike
from bide.io.sources import PathLike
from bide.io.writing import check_writable
from bide.learn.resuming import require_same, resumed, saved_as_it_goes, warn_if_done


def train(
    workload: WorkloadLike,
    *,
    executors: Sizes | None = None,
    interarrival: Gaps = None,
    jobs: int | None = None,
    arrivals: str | None = None,
    mix: float | None = None,
    move_cost: float | None = None,
    out: PathLike | None = None,
    resume: Model | PathLike | bool | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train the agent. Whatever the seeds, it never sees an episode that `compare` evaluates on.

    The pool and its load default as in `compare`, or on resuming to the model's own.
    With lists of `executors` or `interarrival`, one model learns for all their pairs.
    `settings` are the training options of `bide dag train --help`, such as `epochs` and `seed`.
    The best model so far is saved to `out` periodically, and when training is interrupted.
    `resume` continues from a model, or if True from `out`, until `epochs` are done.
    """
    past = resumed(resume, out, Model, load)
    chosen = training_settings(settings, past)
    given = {"jobs": jobs, "arrivals": arrivals, "mix": mix, "move_cost": move_cost}
    pool = _scenario_arguments(given | {"executors": executors, "interarrival": interarrival}, past)
    scenarios = scenarios_of(workload, **pool)
    if out is not None:
        check_writable(out)
    source, label = scenarios[0].workload, AGENT if out is None else str(out)
    name = source.name.rpartition("/")[2]  # a model that is shared should not leak paths
    trained_on = {"name": name, "sha256": source.sha256, **settings_of(scenarios)}
    if past:
        _check_resuming(past, trained_on, chosen)
    for caution in overload_warnings(scenarios):
        caveat(caution)
    if any(each.is_burst and (each.load or 0) >= 1 for each in scenarios):
        caveat(
            "Training repeats the recorded gaps without end, which this pool cannot carry. "
            "Give a longer --interarrival."
        )
    progress("Tuning the rule to start from", 0)
    middle = sorted(scenarios, key=lambda each: each.load or 0)[len(scenarios) // 2]
    rule = Policy("idle-rule" if chosen.idle else "sjf-cp")
    if past:
        base = parse_policy(past.base)
    else:
        base = Tuner(middle, chosen.seed, threads).tuned(rule) if chosen.rule else NO_RULE

    def models() -> Iterator[Model]:
        if past:
            yield replace(past, label=label)
        trainer = Trainer(scenarios, base, chosen, threads)
        for checkpoint in trainer.epochs(past._checkpoint if past else None):
            yield Model(str(base), chosen, trained_on, label, checkpoint)
            progress("Training", checkpoint.epochs / chosen.epochs)

    model = saved_as_it_goes(models(), out)
    if not model.validation["beats_base"]:
        caveat(f"No epoch beat {base} in validation, so the model schedules as that rule does.")
    return model


def training_settings(given: dict[str, Any], past: Model | None) -> Settings:
    """Check and return the settings. When `past` is resumed, only `epochs` may change."""
    for name in given:
        require_name("setting", name, Settings.__dataclass_fields__)
    settings = replace(past.settings if past else Settings(), **given)
    if past:
        require_same(past.label, asdict(past.settings), asdict(settings), but="epochs")
    return settings


def _scenario_arguments(asked: dict[str, Any], past: Model | None) -> dict[str, Any]:
    """Return the arguments that were given, and take the others from the resumed model."""
    kept = {key: past.trained_on[key] for key in asked} if past else {}
    if kept.get("interarrival") == [0]:  # recorded jobs that all came at once
        del kept["interarrival"]
    return kept | {key: value for key, value in asked.items() if value is not None}


def _check_resuming(past: Model, trained_on: dict[str, Any], settings: Settings) -> None:
    if past.trained_on["sha256"] != trained_on["sha256"]:
        raise InputError(
            f"{past.label} was trained on other jobs ({past.trained_on['name']}). "
            "Resume with the same workload and --part."
        )
    require_same(past.label, past.trained_on, trained_on, but="name")
    warn_if_done(past.label, past._checkpoint.epochs, settings.epochs)
