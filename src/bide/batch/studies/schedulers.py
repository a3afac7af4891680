"""Turns whatever the user gives as a policy into a scheduler, and warns of unfair comparisons."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

from bide.batch.agents.model import Model, agent_of, jobs_seen, load, names_general, spell_seen
from bide.batch.agents.own import OWN_AGENTS, BatchAgent
from bide.batch.engine.simulation import Driver, classic_driver
from bide.batch.policy.disciplines import OwnDiscipline
from bide.batch.policy.orders import ORDERS
from bide.batch.policy.spec import AUTO, SITE_POLICY, Policy, parse_policy, require_pool_policy
from bide.batch.studies.baseline import best_simple_policy
from bide.batch.studies.trial import spoken
from bide.batch.workload.jobs import Workload, require_workload
from bide.batch.workload.on_site import POOL_INSTEAD, OnSite
from bide.common.errors import InputError, caveat, quote
from bide.common.progress import Progress, silent
from bide.common.specs import may_be_path
from bide.common.units import DAY, counted, spell_duration
from bide.io.sources import PathLike
from bide.learn.own_agent import OwnAgent


class Decides(Protocol):
    """A discipline written in Python. See `bide.discipline`."""

    def decide(self, state: Any, /) -> Iterable[Any] | None: ...


# A string is a spec, the name of a user's agent, or a model's path.
PolicyLike = PathLike | Model | OwnAgent | Decides | type[Decides]
Scheduler = Policy | Model
Learned = Model | BatchAgent
Judged = Scheduler | BatchAgent  # A user's agent can be replayed, but not tuned or deployed.


class _Default(str):
    """A spec that was not given, as opposed to the same spec written out."""

    __slots__ = ()


EASY_OR_SLURM = _Default("easy")
"""The default policy of the public functions. On a site it stands for `slurm`."""

_STARVE_ON_SITE = 2 * DAY  # the most that a ranker brings from a pool, unless it is told otherwise
_ORDERS_WITHOUT_RUN_TIME = ("fcfs", "lcfs", "narrowest", "widest")
_WITH_BOUND = re.compile(r"(.+?),((?:starve=[^,/]*,)?bound=[^/]*)")
"""Matches a ranker with the terms on which it steers a site, as in `general,bound=5000`."""
_ONLY_STARVE = re.compile(r"general,starve=[^,/]*")


def resolve(policy: PolicyLike | Policy) -> Scheduler:
    """Return the scheduler that `policy` names. A string is tried as a spec, then as a path."""
    if isinstance(policy, Model | Policy):
        return policy
    if isinstance(policy, str) and _ONLY_STARVE.fullmatch(policy):
        policy += ",bound=auto"
    found = _WITH_BOUND.fullmatch(policy) if isinstance(policy, str) else None
    if found and (names_general(found[1]) or may_be_path(found[1])):
        return _with_terms(_open(found[1]), found[2])
    if isinstance(policy, os.PathLike) or (isinstance(policy, str) and names_general(policy)):
        return _open(policy)
    if isinstance(policy, OwnAgent) or (isinstance(policy, str) and policy in OWN_AGENTS):
        raise InputError(
            f"agent {quote(policy)} can only go into compare, replay and sweep, for the kind of "
            "jobs that its environment has."
        )
    if callable(policy) and not isinstance(policy, type) and not hasattr(policy, "decide"):
        raise InputError(
            f"{quote(getattr(policy, '__name__', policy))} is not a policy until bide knows what "
            "it observes. Give env.as_policy(function), where env is a PickerEnv or an "
            "InspectorEnv of earlier jobs."
        )
    if not isinstance(policy, str):
        own = OwnDiscipline(policy)
        return Policy(own.name, custom=own)
    try:
        return _parse(policy)
    except InputError:
        if not may_be_path(policy):
            raise
    return _open(policy)


def resolve_judged(policy: PolicyLike | Policy) -> Judged:
    """Like `resolve`, and also take a user's own agent or its name."""
    named = OWN_AGENTS.get(policy, policy) if isinstance(policy, str) else policy
    return named if isinstance(named, BatchAgent) else resolve(policy)


def resolve_for(workload: Workload, policy: PolicyLike) -> Judged:
    """Like `resolve_judged`, and refuse a scheduler that cannot run on the workload's machine."""
    require_workload(workload)
    if policy is EASY_OR_SLURM and isinstance(workload, OnSite):
        return SITE_POLICY
    scheduler = resolve_judged(policy)
    require_runs_on(workload, scheduler)
    return scheduler


def require_runs_on(workload: Workload, scheduler: Judged) -> None:
    """Refuse a pool's scheduler on a site, and a site's on a pool."""
    policy = scheduler.settings.policy if isinstance(scheduler, Learned) else scheduler
    if not isinstance(workload, OnSite):
        if isinstance(scheduler, Model) and policy.needs_site:
            raise InputError(f"'{scheduler.label}' steers a Slurm site. Give one with --site PATH.")
        require_pool_policy(policy)
    elif not (policy.needs_site or is_ranker(scheduler)):
        steers = isinstance(scheduler, Policy) and policy.order is not SITE_POLICY.order
        order = policy.order.name if steers and policy.order.name != "fcfs" else "ORDER"
        raise InputError(
            f"'{label_of(scheduler)}' schedules one pool of processors, not a site. Use slurm, or "
            f"slurm:{order} to steer it by an order. {POOL_INSTEAD}"
        )


def is_ranker(scheduler: Judged) -> bool:
    return isinstance(scheduler, Model) and scheduler.agent == "ranker"


def site_policy_of(scheduler: Judged) -> Policy:
    """Return a site's policy, or for a ranker the simple order that steers on the same terms."""
    if isinstance(scheduler, Policy):
        return scheduler
    policy = scheduler.settings.policy
    if policy.needs_site:
        return policy
    starve = _STARVE_ON_SITE if policy.starve is None else min(policy.starve, _STARVE_ON_SITE)
    return replace(SITE_POLICY, order=ORDERS["saf"], starve=starve, bound=AUTO)


def label_of(scheduler: Judged) -> str:
    return scheduler.label if isinstance(scheduler, Model) else str(scheduler)


def spoken_label(scheduler: Judged) -> str:
    return spoken(scheduler) if isinstance(scheduler, Policy) else scheduler.label


def driver_of(scheduler: Judged) -> Driver:
    if isinstance(scheduler, Policy):
        return classic_driver(scheduler)
    if isinstance(scheduler, BatchAgent):
        return scheduler.driver()
    return agent_of(scheduler).driver()._replace(model=scheduler)


def baselines_of(
    model: Learned,
    workload: Workload | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> dict[str, Policy]:
    """Return the two policies that a model is always shown beside: its base and the best simple."""
    if isinstance(workload, OnSite):
        return {"base": SITE_POLICY, "best_simple": site_policy_of(model)}
    if isinstance(model, BatchAgent) and not model.best_simple:
        metric = model.settings.metric
        model.best_simple = best_simple_policy(model.training, metric, threads, progress)
    return {"base": model.settings.policy, "best_simple": parse_policy(model.best_simple)}


def unfairness(model: Learned, workload: Workload) -> Iterator[str]:
    """Yield a warning for each reason why the model's figures on these jobs may mislead."""
    if isinstance(model, BatchAgent):
        yield from model.cautions(workload)
        return
    if seen := jobs_seen(model, workload):
        these = f"{spell_seen(model, seen)} of these {counted(len(workload), 'job')}"
        yield (
            f"{model.label} was trained on {these}, so its figures are too good. "
            "Judge it on later jobs, with --part."
        )
    if model.trained_on["exact_requests"] and not workload.exact_requests:
        yield f"{model.label} was trained with exact requests, and now sees the users' own."
    yield from input_warnings(model, workload)


def input_warnings(model: Model, workload: Workload) -> Iterator[str]:
    """Yield a warning for each input that the model lacks here, or that no real scheduler has."""
    if model.settings.policy.predict == "exact":
        yield f"{model.label} sees true run times (predict=exact), as no real scheduler can."
    yield from agent_of(model).missing_inputs(workload)


def warn_if_unfair(model: Learned, workload: Workload) -> None:
    for warning in unfairness(model, workload):
        caveat(warning)


def _parse(spec: str) -> Policy:
    """Parse a spec, and warn if one of its options has no effect."""
    policy = parse_policy(spec)
    if policy.discipline == "conservative" and policy != Policy("conservative"):
        caveat(
            f"'{policy}' schedules as 'conservative' does, which moves jobs by booked time. "
            "For the order to count, use pc or dc."
        )
    elif policy.promises and policy.predict and policy.order.name in _ORDERS_WITHOUT_RUN_TIME:
        caveat(f"In '{policy}' a prediction changes only the order, which takes no note of it.")
    return policy


def _with_terms(model: Model, terms: str) -> Model:
    """Return a ranker that steers a site with the `bound`, and any `starve`, that `terms` gives."""
    if not is_ranker(model):
        raise InputError(f"{model.label} is a model of {model.agent}. Only a ranker takes a bound.")
    own = site_policy_of(model)
    starve = "" if "starve" in terms else f",starve={spell_duration(own.starve or 0)}"
    settings = model.settings.changed({"base": f"slurm:{own.order.name},{terms}{starve}"})
    return replace(model, settings=settings, label=f"{model.label},{terms}")


def _open(path: PathLike) -> Model:
    """Load a model, and check that its policies can be parsed, which may need a plugin."""
    model = load(path)
    try:
        baselines_of(model)
    except InputError as error:
        raise InputError(f"{path}: {error} If it is your own, load it with --plugin.") from None
    return model
