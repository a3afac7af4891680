"""What can stand where a policy is asked for: a spec, a model, or a model's path."""

import os
from pathlib import Path

from bide.batch.agents.inspector.driving import Watcher, inspector_driver
from bide.batch.agents.model import Model, jobs_seen, load
from bide.batch.policy import Policy, parse_policy
from bide.batch.simulation import Driver, classic_driver
from bide.batch.workload import Workload
from bide.errors import InputError, caveat, quote
from bide.reading import PathLike

PolicyLike = PathLike | Model
Contestant = Policy | Model


def resolve(policy: PolicyLike | Policy) -> Contestant:
    if isinstance(policy, Model | Policy):
        return policy
    if isinstance(policy, os.PathLike):
        return _open(policy)
    if not isinstance(policy, str):
        raise InputError(
            f"{quote(policy)} is not a policy. Give a spec such as 'easy:sjf', a model, "
            "or a model's path."
        )
    try:
        return parse_policy(policy)
    except InputError:
        if not _may_be_path(policy):
            raise
    return _open(policy)


def driver_of(contestant: Contestant, watcher: Watcher | None = None) -> Driver:
    if isinstance(contestant, Policy):
        return classic_driver(contestant)
    weights = contestant._checkpoint.weights
    return inspector_driver(contestant.label, contestant.settings, weights, watcher)


def yardsticks(model: Model) -> dict[str, Policy]:
    """The policies that a learned result must be shown beside."""
    return {"base": model.settings.policy, "best_simple": parse_policy(model.best_simple)}


def warn_if_unfair(model: Model, workload: Workload) -> None:
    if seen := jobs_seen(model, workload):
        caveat(
            f"{model.label} was trained on {seen:,} of these {len(workload):,} jobs, so its "
            "figures are too good. Judge it on later jobs, with --part."
        )
    if model.trained_on["exact_requests"] and not workload.exact_requests:
        caveat(f"{model.label} was trained with exact requests, and now sees the users' own.")


def _open(path: PathLike) -> Model:
    model = load(path)
    try:
        yardsticks(model)
    except InputError as error:
        raise InputError(f"{path}: {error} If it is your own, load it with --plugin.") from None
    return model


def _may_be_path(text: str) -> bool:
    try:
        return "/" in text or text.lower().endswith(".safetensors") or Path(text).is_file()
    except (OSError, ValueError):
        return False
