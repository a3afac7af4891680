"""The commands of `bide tasks`, except `train`, and the options that they all share."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter, Token

from bide.cli import terminal
from bide.cli.options import (
    NO_REPORT,
    Json,
    OnlyTyped,
    Plugins,
    ReportFlags,
    Seed,
    Threads,
    load_plugins,
    numbers,
    require_other_file,
)
from bide.common.errors import InputError, caveat
from bide.common.progress import Progress
from bide.common.units import counted
from bide.render.parts import plain, wrote
from bide.runtime.resources import usable_cpus
from bide.tasks import api
from bide.tasks.policy import OPTIONS, POLICIES
from bide.tasks.studies.comparison import compare_schedulers, options_of, settings_of
from bide.tasks.studies.plan import check_within, search, usual_candidates
from bide.tasks.studies.schedulers import Simulator, resolve_all
from bide.tasks.views import text
from bide.tasks.workload.costs import (
    Cost,
    MachineOptions,
    dispatch_seconds,
    machines_on,
    parse_cost,
)
from bide.tasks.workload.formats.files import check_graph_path, is_synthetic, read
from bide.tasks.workload.graph import Graph, describe_graph, identity
from bide.tasks.workload.machine import WORKERS
from bide.tasks.workload.plans import WITHIN, check_plan_path
from bide.tasks.workload.synthetic import TASKS, generate

Source = Annotated[
    str,
    Parameter(
        help="A task graph in DOT, STG or WfFormat, a table of its edges, or the word synthetic "
        "for a made-up graph."
    ),
]
Size = Annotated[
    int | None, Parameter(help=f"The number of tasks in a synthetic graph. Default: {TASKS}.")
]
Policies = Annotated[list[str] | None, Parameter(alias="-p")]
_MACHINE = Group("The workers and the costs", sort_key=0)
_DISPATCH = (
    "The time that the dispatcher takes to hand out one task, like 5ms, or as a fraction of the "
    "mean task's weight, like 0.2. Default: as measured in a recorded run, 1ms if the weights are "
    "other real times, and otherwise 0.2."
)
_TRANSFER = (
    "How much longer a task takes for each parent that ran on another worker, as a fraction of "
    "that parent's weight. A time like 2s is that for a parent of mean weight. Default: 0 if the "
    "weights are real times, and otherwise 0.1."
)


def _typed_cost(_: type, tokens: Sequence[Token]) -> Cost:
    return parse_cost(tokens[0].value)


DispatchCost = Annotated[str | None, Parameter(help=_DISPATCH, converter=_typed_cost)]
TransferCost = Annotated[str | None, Parameter(help=_TRANSFER, converter=_typed_cost)]


@Parameter(name="*", group=_MACHINE)
@dataclass(frozen=True, kw_only=True)
class Costs:
    workers: int | None = None
    """The number of workers that may be used. Default: 40, or as many as a recording from Dask
    had."""
    dispatch_cost: DispatchCost = None
    transfer_cost: TransferCost = None


@dataclass(frozen=True, kw_only=True)
class TypedCosts(OnlyTyped, Costs):
    """Holds only the flags that were typed, since a plan or a resumed model supplies the rest."""


@Parameter(name="*", group=_MACHINE)
@dataclass(frozen=True, kw_only=True)
class _CostLists:
    workers: list[str] | None = None
    """The number of workers that may be used, or several numbers, like 8,40. Default: 40."""
    dispatch_cost: Annotated[
        list[str] | None, Parameter(help=f"{_DISPATCH} Separate several with commas.")
    ] = None
    transfer_cost: TransferCost = None


_DEFAULT_COSTS, _DEFAULT_LISTS = Costs(), _CostLists()


def graph_from(
    source: str,
    tasks: int | None,
    seed: int,
    progress: Progress,
    make: Callable[..., Graph] = generate,
) -> Graph:
    """Read the graph that the command names, or generate it with `make` if it is "synthetic"."""
    if is_synthetic(source):
        return make(TASKS if tasks is None else tasks, seed=seed)
    if tasks is not None:
        raise InputError("--tasks is the size of a synthetic graph. Drop it for a file.")
    return read(source, progress=progress)


def describe(
    graph: Source,
    /,
    *,
    tasks: Size = None,
    page: ReportFlags = NO_REPORT,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """What is in a task graph."""
    report = page.asked([graph])
    with terminal.progress() as progress:
        description = describe_graph(graph_from(graph, tasks, seed, progress))
        api.save_report(report, description, progress)
    if json:
        terminal.show_json(settings={"seed": seed}, workload=description.row())
    else:
        terminal.show([*text.description_lines(description), *page.written()])


def compare(
    graph: Source,
    /,
    *,
    policy: Policies = None,
    tasks: Size = None,
    costs: _CostLists = _DEFAULT_LISTS,
    page: ReportFlags = NO_REPORT,
    plugin: Plugins = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Show policies side by side on one graph, each against the first.

    Parameters
    ----------
    policy
        A spec such as affinity,cap=7, a model file or a plan. Repeat the flag for each. Default:
        all seven built-in policies.
    """
    load_plugins(plugin)
    candidates = resolve_all(policy or POLICIES)
    options = options_of(
        numbers("workers", costs.workers, int, "8 or 4,8,40") or WORKERS,
        numbers("dispatch-cost", costs.dispatch_cost, parse_cost, "0.2, 5ms or 0,0.1,0.5") or None,
        costs.transfer_cost,
    )
    report = page.asked([graph, *(policy or ())])
    with terminal.progress() as progress:
        loaded, machines = machines_on(graph_from(graph, tasks, seed, progress), options)
        simulator = Simulator(loaded, seed, threads, progress)
        found = compare_schedulers(
            simulator, machines, candidates, baselines=True, detail=bool(report)
        )
        api.save_report(report, found, progress)
    if json:
        seconds = list(dict.fromkeys(dispatch_seconds(loaded, each) for each in machines))
        terminal.show_json(
            settings=settings_of(machines) | {"dispatch_seconds": seconds, "seed": seed},
            workload=identity(found.graph),
            results=found.rows(found.results),
            baselines=found.rows(found.baselines),
            learned=[each.row() for each in found.matchups],
        )
    else:
        terminal.show([*text.comparison_lines(found), *page.written()])


def plan(
    graph: Source,
    /,
    *,
    within: float = WITHIN,
    out: str | None = None,
    policy: Policies = None,
    tasks: Size = None,
    costs: Costs = _DEFAULT_COSTS,
    page: ReportFlags = NO_REPORT,
    plugin: Plugins = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Find the fewest workers that finish nearly as soon as all of them.

    Parameters
    ----------
    within
        How much longer than the shortest makespan the plan may take, as a fraction. 0.05 allows 5%.
    out
        Write the plan to this .csv file, with each task's worker and its place in that worker's
        queue.
    policy
        A spec or a model file to try. Repeat the flag for each. Default: eft, affinity and heft, or
        steal for a recording from Dask.
    """
    load_plugins(plugin)
    named, options = policy and resolve_all(policy), MachineOptions(**vars(costs))
    check_within(within)
    report = page.asked([graph, *(policy or ())])
    if out is not None:
        require_other_file(out, graph, *(policy or ()))
        check_plan_path(out)
    with terminal.progress() as progress:
        loaded, machine = options.on(graph_from(graph, tasks, seed, progress))
        candidates = named or usual_candidates(loaded)
        found = search(Simulator(loaded, seed, threads, progress), machine, candidates, within)
        if out is not None:
            found.plan.save(out)
        api.save_report(report, found, progress)
    if json:
        seconds = dispatch_seconds(loaded, machine)
        terminal.show_json(
            settings=vars(machine) | {"dispatch_seconds": seconds, "within": within, "seed": seed},
            workload=identity(found.graph),
            results=[found.chosen.row()],
            best=found.best.row(),
            curve=found.plan.curve.to_dicts(),
        )
    else:
        terminal.show([*text.search_lines(found), *wrote(out, page.report, page.charts)])


def run(
    graph: Source,
    /,
    *,
    plan: str | None = None,
    policy: Annotated[str | None, Parameter(alias="-p")] = None,
    record: str | None = None,
    scale: float = 1,
    tasks: Size = None,
    costs: TypedCosts | None = None,
    page: ReportFlags = NO_REPORT,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Run the graph on real threads. Each task multiplies an m×n matrix by an n×m one.

    Parameters
    ----------
    plan
        Follow this file from 'bide tasks plan --out'. With neither this nor --policy, a plan is
        made first.
    policy
        A spec such as eft, or a model file, which assigns each task as it becomes ready.
    record
        Write the graph to this .dot or .csv file, with each task's measured seconds as its weight.
    scale
        Multiply the sides of the matrices by this, to make the tasks longer or shorter.
    """
    given: Any = costs or {}
    options, report, cores = MachineOptions(**given), page.asked([graph]), usable_cpus()
    if record is not None:
        require_other_file(record, graph, plan, policy, flag="--record")
        check_graph_path(record)
    with terminal.progress() as progress:
        loaded, machine = options.on(graph_from(graph, tasks, seed, progress))
        flags: Any = {"plan": plan, "policy": policy, "record": record, "scale": scale} | given
        ran = api.run(loaded, seed=seed, progress=progress, **flags)
        api.save_report(report, ran, progress)
    if record is not None and ran.workers_used > cores:
        caveat(
            f"{counted(ran.workers_used, 'worker')} shared {counted(cores, 'core')}, so the "
            "recorded times include waits for a core. Record with fewer --workers."
        )
    figures = ("policy", "workers_used", "wall", "cpu", "dispatch_cost")
    row = {key: getattr(ran, key) for key in figures} | {"makespan": ran.wall}
    row["checksum"] = sum(float(product.mean()) for product in ran.results.values())
    if json:
        settings = vars(machine) | {"scale": scale, "seed": seed, "cores": cores}
        terminal.show_json(settings=settings, workload=identity(loaded), results=[row])
        return
    again = ["bide", "tasks", "plan", record or ""]
    terminal.show(
        [
            plain(text.run_summary(ran), "bold"),
            plain(f"This process may use {counted(cores, 'core')}."),
            plain(text.run_dispatching(ran)),
            plain(f"The results' checksum is {row['checksum']:.12g}, however many workers run."),
            *wrote(record, page.report, page.charts),
            *[plain(f"Plan by those times: {shlex.join(again)}")] * (record is not None),
        ]
    )


def policies(*, json: Json = False) -> None:
    """Every policy and option that a spec for task graphs can name."""
    terminal.show_specs(POLICIES, OPTIONS, "affinity,cap=7,penalty=2.", json)
