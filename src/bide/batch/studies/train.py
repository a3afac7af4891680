"""Trains an agent on a workload, saving checkpoints so that an interrupted run can resume."""

from collections.abc import Iterator
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from bide.batch.agents.interface import Settings
from bide.batch.agents.model import (
    AGENT_TYPES,
    DEFAULT_AGENT,
    GENERAL,
    Model,
    agent_of,
    jobs_seen,
    label_for,
    load,
    provenance,
    spell_seen,
)
from bide.batch.studies.baseline import best_simple_policy
from bide.batch.studies.schedulers import input_warnings, is_ranker, site_policy_of
from bide.batch.workload.jobs import Workload, fingerprints, require_workload
from bide.batch.workload.on_site import OnSite, needs_pool
from bide.common.errors import InputError, caveat, require_name
from bide.common.progress import Progress, silent
from bide.io.sources import PathLike
from bide.io.writing import check_writable
from bide.learn.resuming import require_same, resumed, saved_as_it_goes, warn_if_done

_ON_SITE = {"epochs": 30, "episodes": 8, "episode_jobs": 3000, "seed": 0}
"""A site's replay costs more than a pool's, so fine-tuning on one is shorter."""


def train(
    workload: Workload,
    agent: str | None = None,
    *,
    out: PathLike | None = None,
    resume: Model | PathLike | bool | None = None,
    start_from: Model | PathLike | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train an agent on all of `workload`, and return the model. Keep later jobs back to judge on.

    `agent` is inspector (the default), dras, irls-0, irls or ranker.
    `settings` are `base`, `metric`, `epochs`, `seed` and the others in `docs/training.md`.
    `out` is a file that gets the best model so far, during training and on an interruption.
    `resume` continues a model's training on the same jobs until `epochs` are done. It is a model,
    its path, or True for the model in `out`.
    `start_from` is a model to train further, on any jobs, such as the ranker "general".
    On a site, the agent is the ranker, and by default the general one is trained further.
    """
    require_workload(workload)
    past = resumed(resume, out, Model, load)
    start = start_from if start_from is None or isinstance(start_from, Model) else load(start_from)
    if isinstance(workload, OnSite):
        start, settings = for_a_site(agent, settings, past, start)
    agent, chosen = settle_settings(agent, settings, past, start)
    if chosen.policy.needs_site != isinstance(workload, OnSite):
        example = "easy" if chosen.policy.needs_site else "slurm:saf,bound=auto,starve=1d"
        raise InputError(
            f"base '{chosen.base}' is not for {workload.name}. Give one like --base {example}."
        )
    if out is not None:
        check_writable(out)
    _, validated = chosen.split(workload)
    keeps_bound = start and chosen.policy.starve is not None and "starve" not in settings
    if not (past or keeps_bound):
        chosen = chosen.fitted_to(workload)
    label = label_for(agent, chosen) if out is None else str(out)
    if past:
        _check_resuming(past, workload, chosen)
        trained_on, seen_jobs, simple = past.trained_on, past._fingerprints, past.best_simple
    else:
        trained_on, seen_jobs = provenance(workload), fingerprints(workload)
        simple = chosen.base
        if not isinstance(workload, OnSite):
            simple = best_simple_policy(workload, chosen.metric, threads, progress)
    reached = agent_of(past).checkpoint if past else None
    if start and not past:
        if seen := jobs_seen(start, validated):
            caveat(
                f"{start.label} was trained on {spell_seen(start, seen)} of the "
                f"{len(validated):,} jobs of the validation slice, which flatters it there. "
                "End with later jobs."
            )
        seen_jobs = np.union1d(seen_jobs, start._fingerprints)
        trained_on["exact_requests"] |= start.trained_on["exact_requests"]
        reached = agent_of(start).checkpoint._replace(curve=start.curve.clear())

    progress("Training", reached.epochs / chosen.epochs if reached else 0)

    def models() -> Iterator[Model]:
        if past:
            yield replace(past, label=label)
        if isinstance(workload, OnSite):
            assert reached
            first = Model(agent, chosen, trained_on, simple, label, reached, seen_jobs)
            checkpoints = workload.fine_tune(first, threads)
        else:
            checkpoints = AGENT_TYPES[agent].train(workload, chosen, reached, threads)
        for checkpoint in checkpoints:
            yield Model(agent, chosen, trained_on, simple, label, checkpoint, seen_jobs)
            progress("Training", checkpoint.epochs / chosen.epochs)

    model = saved_as_it_goes(models(), out)
    for note in input_warnings(model, workload):
        caveat(note)
    if not model.validation["beats_base"]:
        caveat(
            f"No epoch beat the base, {chosen.base}, on the validation slice. "
            "Expect no gain from this model."
        )
    if model.validation.get("overrun"):
        caveat(
            "No epoch kept the limits on lost utilization and on the longest wait in validation. "
            "The one that came nearest is kept. Try more --epochs, or a shorter --starve."
        )
    return model


def for_a_site(
    agent: str | None, given: dict[str, Any], past: Model | None, start: Model | None
) -> tuple[Model | None, dict[str, Any]]:
    """Return the ranker to start from, and the settings, with a site's defaults filled in."""
    earlier = past or start or load(GENERAL)
    if agent not in (None, "ranker") or not is_ranker(earlier):
        raise needs_pool(f"training {agent or earlier.agent}")
    if not (past or earlier.settings.policy.needs_site):
        given = _ON_SITE | {"base": str(site_policy_of(earlier))} | given
    return (start if past else earlier), given


def train_candidate(
    simple: str,
    workload: Workload,
    agent: str,
    given: dict[str, Any],
    threads: int | None,
    progress: Progress,
    start: Model | None = None,
) -> Model:
    """Train with no file and no warnings, given the best `simple` policy.

    `start` is a model to train further. Its own weights are not validated, and so are never kept.
    """
    settings = settle_settings(agent, given, None, start)[1].fitted_to(workload)
    reached, seen_jobs = None, fingerprints(workload)
    if start:
        reached = agent_of(start).checkpoint._replace(curve=start.curve.clear())
        reached = reached.after({"epoch": 0}, reached.learner)
        seen_jobs = np.union1d(seen_jobs, start._fingerprints)
    progress(step := f"Training the {agent}", 0)
    for checkpoint in AGENT_TYPES[agent].train(workload, settings, reached, threads):
        progress(step, checkpoint.epochs / settings.epochs)
    label = label_for(agent, settings)
    return Model(agent, settings, provenance(workload), simple, label, checkpoint, seen_jobs)


def settle_settings(
    agent: str | None, given: dict[str, Any], past: Model | None, start: Model | None
) -> tuple[str, Settings]:
    """Return the agent's name and its checked settings.

    The `given` values override the defaults, or the settings of the model that is resumed (`past`)
    or trained further (`start`). Resuming may change only `epochs`, and `features` never changes.
    """
    earlier = past or start
    agent = agent or (earlier.agent if earlier else DEFAULT_AGENT)
    require_name("agent", agent, AGENT_TYPES)
    if earlier and earlier.agent != agent:
        raise InputError(f"{earlier.label} is a model of {earlier.agent}, not of {agent}.")
    types = {each: kind.settings_type for each, kind in AGENT_TYPES.items()}
    names = {each: [field.name for field in fields(kind)] for each, kind in types.items()}
    for name in given:
        takers = [each for each in names if name in names[each]]
        if takers and agent not in takers:
            raise InputError(f"{name} is a setting of {', '.join(takers)}, not of {agent}.")
        require_name("setting", name, names[agent])
    if earlier is None:
        return agent, types[agent](**given).changed({})
    settings = earlier.settings.changed(given)
    before, now = asdict(earlier.settings), asdict(settings)
    if past:
        require_same(past.label, before, now, but="epochs")
    elif before.get("features") != now.get("features"):
        raise InputError(
            f"{earlier.label} was trained with features {before['features']}, "
            f"not {now['features']}. That must stay."
        )
    return agent, settings


def _check_resuming(past: Model, workload: Workload, settings: Settings) -> None:
    if past.trained_on["sha256"] != workload.sha256:
        raise InputError(
            f"{past.label} was trained on other jobs ({past.trained_on['jobs']:,} of "
            f"{past.trained_on['name']}). Resume with the same log, --part, --procs, --load "
            "and --exact-requests, or train it further with --start-from."
        )
    warn_if_done(past.label, agent_of(past).checkpoint.epochs, settings.epochs)
