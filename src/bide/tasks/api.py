"""The public functions of `bide.tasks`. Each runs one study and, if asked, writes its report."""

import difflib
from collections.abc import Hashable, Iterable, MutableMapping, Sequence
from typing import Any

import polars as pl

from bide.common.errors import InputError, quote, require_seed
from bide.common.progress import Progress, silent
from bide.io.sources import PathLike
from bide.render.parts import frame_of
from bide.render.report import Report, python_call
from bide.runtime.threads import thread_count
from bide.tasks.agents.model import Model
from bide.tasks.execution.work import Work, matrix_tasks, user_tasks
from bide.tasks.policy import POLICIES
from bide.tasks.studies.comparison import Comparison, compare_schedulers, options_of, settings_of
from bide.tasks.studies.plan import Search, search, usual_candidates
from bide.tasks.studies.run import Run, dispatcher_of, execute, kept_tasks
from bide.tasks.studies.schedulers import (
    PolicyLike,
    Simulator,
    label_of,
    resolve,
    resolve_all,
    scheduler_of,
    warn_of_models,
)
from bide.tasks.studies.train import prepare_training
from bide.tasks.workload.costs import (
    USUAL_DISPATCH,
    USUAL_TRANSFER,
    USUAL_WORKERS,
    Cost,
    MachineOptions,
    machines_on,
)
from bide.tasks.workload.formats.files import GraphLike, graph_of, is_synthetic
from bide.tasks.workload.graph import Description, describe_graph, names_of
from bide.tasks.workload.machine import MAX_WORKERS, WORKERS
from bide.tasks.workload.plans import WITHIN, Plan, check_plan_path
from bide.tasks.workload.synthetic import TASKS, for_training


def describe(
    graph: GraphLike,
    *,
    seed: int = 0,
    report: PathLike | None = None,
    charts: PathLike | None = None,
) -> pl.DataFrame:
    """Return one row with the graph's size, weights, critical path and parallelism."""
    graph = graph_of(graph, seed)
    wanted = Report.asked(report, charts, python_call("tasks.describe", graph))
    description = describe_graph(graph)
    save_report(wanted, description, silent)
    row = {key: value for key, value in description.row().items() if not isinstance(value, dict)}
    return pl.DataFrame([row], schema_overrides={"parallelism": pl.Float64})


def replay(
    graph: GraphLike,
    policy: PolicyLike = "eft",
    *,
    workers: int = WORKERS,
    dispatch_cost: Cost = USUAL_DISPATCH,
    transfer_cost: Cost = USUAL_TRANSFER,
    seed: int = 0,
) -> pl.DataFrame:
    """Simulate one policy, and return its schedule with one row per task.

    The columns are `task`, `weight`, `worker`, `position` and the times `ready`, `start` and `end`.
    """
    require_seed(seed)
    candidate, options = resolve(policy), MachineOptions(workers, dispatch_cost, transfer_cost)
    graph, machine = options.on(graph_of(graph, seed))
    scheduler = scheduler_of(candidate, graph, machine.workers)
    warn_of_models([scheduler], graph)
    return Simulator(graph, seed, 1).schedule(scheduler, machine).insert_column(0, names_of(graph))


def compare(
    graph: GraphLike,
    policies: Iterable[PolicyLike] | PolicyLike | None = None,
    *,
    workers: int | Iterable[int] = WORKERS,
    dispatch_cost: Cost | Iterable[Cost] = USUAL_DISPATCH,
    transfer_cost: Cost = USUAL_TRANSFER,
    baselines: bool = False,
    seed: int = 0,
    threads: int | None = None,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Simulate each policy, and return one row for each, with ratios to the first policy.

    `workers` and `dispatch_cost` may be lists, and every policy runs at each pair of them.
    `baselines` adds rows for the best classic policies beside each model. `report` is a path for an
    HTML page, and `charts` is a folder for its charts.
    """
    candidates = resolve_all(POLICIES if policies is None else policies)
    options = options_of(workers, dispatch_cost, transfer_cost)
    graph, machines = machines_on(graph_of(graph, seed), options)
    labels = list(map(label_of, candidates))
    call = python_call("tasks.compare", graph, policies=labels, **settings_of(machines), seed=seed)
    wanted = Report.asked(report, charts, call)
    simulator = Simulator(graph, seed, threads, progress)
    found = compare_schedulers(
        simulator, machines, candidates, baselines=baselines or bool(wanted), detail=bool(wanted)
    )
    save_report(wanted, found, progress)
    return frame_of(found.rows(found.results + (found.baselines if baselines else [])))


def plan(
    graph: GraphLike,
    policies: Iterable[PolicyLike] | PolicyLike | None = None,
    *,
    within: float = WITHIN,
    workers: int | None = USUAL_WORKERS,
    dispatch_cost: Cost = USUAL_DISPATCH,
    transfer_cost: Cost = USUAL_TRANSFER,
    out: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    progress: Progress = silent,
) -> Plan:
    """Return a plan for the fewest workers that finish nearly as soon as all `workers` could.

    Its makespan exceeds the best that was found by at most the share `within`. `policies` are those
    to try, by default eft, affinity and heft, or steal for a recording from Dask. `out` is a path
    at which to save the plan as CSV.

    A cost is a share of a weight, or a time such as "5ms". Where the weights are real times,
    dispatching takes by default what a recorded run measured or else 1 ms, and transfers are free.
    For other weights the defaults are 0.2 and 0.1. `workers` is by default 40, or for a recording
    from Dask, those that it had.
    """
    named = None if policies is None else resolve_all(policies)
    graph, machine = MachineOptions(workers, dispatch_cost, transfer_cost).on(graph_of(graph, seed))
    candidates = named or usual_candidates(graph)
    given = {"policies": list(map(label_of, candidates)), "within": within} | vars(machine)
    wanted = Report.asked(report, charts, python_call("tasks.plan", graph, **given, seed=seed))
    if out is not None:
        check_plan_path(out)
    found = search(Simulator(graph, seed, threads, progress), machine, candidates, within)
    if out is not None:
        found.plan.save(out)
    save_report(wanted, found, progress)
    return found.plan


def run(
    graph: GraphLike,
    work: Work | None = None,
    *,
    plan: Plan | PathLike | None = None,
    policy: PolicyLike | None = None,
    workers: int | None = None,
    dispatch_cost: Cost = USUAL_DISPATCH,
    transfer_cost: Cost = USUAL_TRANSFER,
    keep: Iterable[Hashable] | None = None,
    scale: float = 1,
    record: PathLike | None = None,
    seed: int = 0,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    progress: Progress = silent,
) -> Run:
    """Run each task on a thread once its parents have ended, following `plan` or `policy`.

    `work` is a dict with a function for each task, which is called with its parents' results. It
    may also be one function, which is called with the task and then those results. The default
    policy is then steal. Without `work`, the tasks multiply matrices whose sides are scaled by
    `scale`, and the default is to make a plan first.

    Only the results of the tasks in `keep` are kept, by default those without children. `record` is
    a .dot or .csv path at which to save the graph with its measured weights.
    """
    require_seed(seed)
    default = WORKERS if plan is None else MAX_WORKERS
    options = MachineOptions(default if workers is None else workers, dispatch_cost, transfer_cost)
    graph, machine = options.on(graph_of(graph, seed))
    if work is not None and plan is None and policy is None:
        policy = "steal"  # a plan would rest on a dispatch cost that no one has measured
    given = {"plan": plan, "policy": policy, "scale": scale} | vars(machine)
    wanted = Report.asked(report, charts, python_call("tasks.run", graph, **given, seed=seed))
    if work is not None and scale != 1:
        raise InputError("scale is that of the built-in matrix tasks. Drop it, or drop work.")
    call = matrix_tasks(graph, scale) if work is None else user_tasks(work, graph)
    kept = kept_tasks(graph, keep)
    label, dispatcher = dispatcher_of(graph, machine, plan, policy, seed)
    ran = execute(graph, call, kept, label, dispatcher, record, progress)
    save_report(wanted, ran, progress)
    return ran


def get(
    dsk: Any,
    keys: Any,
    *,
    plan: Plan | PathLike | None = None,
    policy: PolicyLike | None = None,
    workers: int | None = None,
    num_workers: int | None = None,
    dispatch_cost: Cost = USUAL_DISPATCH,
    transfer_cost: Cost = USUAL_TRANSFER,
    record: PathLike | None = None,
    seed: int = 0,
    cache: MutableMapping[Hashable, Any] | None = None,
    callbacks: Sequence[Any] | None = None,
    **for_other_schedulers: Any,
) -> Any:
    """Compute Dask keys. Use it as `dask.compute(x, scheduler=bide.tasks.get, **keywords)`.

    The default policy is steal, with one worker per core. Every task weighs 1. To plan with real
    weights, `record` a run and give that file to `bide.tasks.plan`.
    `cache` and `callbacks` work as in Dask's own schedulers.
    """
    from dask import config

    from bide.tasks.execution.dask_graph import flattened, nested
    from bide.tasks.execution.dask_state import running

    require_seed(seed)
    for name in for_other_schedulers:
        for meant in difflib.get_close_matches(name, get.__kwdefaults__ or (), 1, 0.8):
            raise InputError(f"unknown keyword {quote(name)}. Did you mean {meant!r}?")
    asked = (workers, num_workers, config.get("num_workers", None))
    limit = next((each for each in asked if each is not None), None)
    default = thread_count(None) if plan is None else MAX_WORKERS
    options = MachineOptions(default if limit is None else limit, dispatch_cost, transfer_cost)
    if not (wanted := list(flattened(keys))):
        return nested(keys, {})
    policy = "steal" if plan is None and policy is None else policy
    with running(dsk, wanted, cache, callbacks) as (graph, call, _, kept, ranks):
        label, dispatcher = dispatcher_of(*options.on(graph), plan, policy, seed, ranks)
        offered = limit or thread_count(None)
        ran = execute(graph, call, kept, label, dispatcher, record, silent, offered)
    return nested(keys, ran.results)


def train(
    graph: GraphLike,
    agent: str | None = None,
    *,
    workers: int | None = None,
    dispatch_cost: Cost = None,
    transfer_cost: Cost = None,
    out: PathLike | None = None,
    resume: Model | PathLike | bool | None = None,
    threads: int | None = None,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train the agent "frugal" (the default) or "dqn". Judge the model on other graphs.

    The workers and the costs default to those of `compare`, or to the model's own on resuming.
    `settings` are the training options of `bide tasks train --help`, such as `epochs` and `seed`.
    `out` is kept up to date with the best model so far, even if training is interrupted. `resume`
    continues a model, or if True the one in `out`, until `epochs` are done.
    """
    costs = {"workers": workers, "dispatch_cost": dispatch_cost, "transfer_cost": transfer_cost}
    training = prepare_training(agent, settings, costs, out, resume, threads)
    graph = for_training(TASKS, training.settings.seed) if is_synthetic(graph) else graph_of(graph)
    given = {"agent": training.agent} | vars(training.options.on(graph)[1]) | settings
    wanted = Report.asked(report, charts, python_call("tasks.train", graph, **given))
    model = training.run(graph, progress)
    save_report(wanted, model, progress)
    return model


def save_report(
    report: Report | None,
    result: Description | Comparison | Search | Run | Model,
    progress: Progress,
) -> None:
    """Write the page and the charts for a study's result, if a report was asked for."""
    if report:
        from bide.tasks.views.pages import page_of  # Altair is slow to import

        progress("Drawing", 0)
        report.save(page_of(result, report.command), progress)
