"""Training an agent on a workload, with checkpoints that survive an interruption."""

import time
from dataclasses import fields, replace
from typing import Any

from bide.batch.agents.inspector.settings import InspectorSettings
from bide.batch.agents.inspector.training import check_enough_jobs, train_inspector
from bide.batch.agents.model import AGENTS, Model, load
from bide.batch.workload import Workload, fingerprints, require_workload
from bide.errors import InputError, caveat, require_name
from bide.progress import Progress, silent
from bide.sources import PathLike
from bide.studies.simple import best_simple_policy
from bide.writing import check_writable

_SECONDS_A_SAVE = 2.0


def train(
    workload: Workload,
    agent: str = "inspector",
    *,
    out: PathLike | None = None,
    resume: Model | PathLike | bool | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train on all of `workload`, so keep later jobs back to judge on.

    `settings` are `base`, `metric`, `epochs`, `seed` and the others in `docs/inspector.md`.
    `out` gets the best model so far, as training goes and when it is interrupted.
    `resume` goes on from a model, or if True from `out`, on the same jobs, until `epochs` are done.
    """
    require_workload(workload)
    if isinstance(resume, bool):
        if resume and out is None:
            raise InputError("resume=True goes on from the model in `out`. Give out too.")
        resume = out if resume else None
    past = resume if resume is None or isinstance(resume, Model) else load(resume)
    chosen = settle_settings(agent, settings, past)
    if out is not None:
        check_writable(out)
    check_enough_jobs(workload, chosen)
    if past and past.trained_on["sha256"] != workload.sha256:
        raise InputError(
            f"{past.label} was trained on other jobs ({past.trained_on['jobs']:,} of "
            f"{past.trained_on['name']}). Resume with the same log, --part, --procs, --load "
            "and --exact-requests."
        )
    if past and chosen.epochs <= len(past.curve):
        caveat(f"{past.label} has had {len(past.curve)} epochs already. Raise --epochs for more.")
    simple = (
        past.best_simple if past else best_simple_policy(workload, chosen.metric, threads, progress)
    )
    label = f"{agent}({chosen.base})" if out is None else str(out)
    trained_on, marks = _provenance(workload), fingerprints(workload)

    model = past and replace(past, label=label)
    saved_at = -_SECONDS_A_SAVE
    progress("Training", len(past.curve) / chosen.epochs if past else 0)
    try:
        for checkpoint in train_inspector(
            workload, chosen, past._checkpoint if past else None, threads
        ):
            model = Model(agent, chosen, trained_on, simple, label, checkpoint, marks)
            if out is not None and time.monotonic() - saved_at >= _SECONDS_A_SAVE:
                model.save(out)
                saved_at = time.monotonic()
            progress("Training", len(checkpoint.curve) / chosen.epochs)
    finally:
        if model and out is not None:
            model.save(out)
    assert model
    if not model.validation["beats_base"]:
        caveat(
            f"No epoch beat the base, {chosen.base}, on the validation slice. "
            "Expect no gain from this model."
        )
    return model


def settle_settings(agent: str, given: dict[str, Any], past: Model | None) -> InspectorSettings:
    """Check the settings. Those of a resumed model stay, but for the number of epochs."""
    require_name("agent", agent, AGENTS)
    for name in given:
        require_name("setting", name, [field.name for field in fields(AGENTS[agent])])
    settings = replace(past.settings, **given) if past else AGENTS[agent](**given)
    settings = replace(settings, base=str(settings.policy))
    if past is None:
        return settings
    for name in given.keys() - {"epochs"}:
        if (before := getattr(past.settings, name)) != getattr(settings, name):
            raise InputError(
                f"{past.label} was trained with {name} {before}, not {given[name]}. "
                "Only the number of epochs can change on resuming."
            )
    return settings


def _provenance(workload: Workload) -> dict[str, Any]:
    submit = workload.jobs["submit"]
    return {
        "name": workload.name.rpartition("/")[2],  # a model that is shared should not leak paths
        "sha256": workload.sha256,
        "jobs": len(workload),
        "procs": workload.procs,
        "first_submit": submit[0],
        "last_submit": submit[-1],
        "exact_requests": workload.exact_requests,
        "load": workload.load,
    }
