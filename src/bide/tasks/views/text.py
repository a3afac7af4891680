"""The tables and sentences about task graphs, which the terminal and the HTML page share."""

from collections.abc import Iterator, Sequence

import numpy as np

from bide.common.units import DAY, HOUR, MINUTE, counted
from bide.render.parts import GAP, Line, Part, Row, plain, some_epochs, table, tallies
from bide.tasks.agents.model import Model, agent_of, training_machine
from bide.tasks.studies.comparison import Comparison, Matchup, fewest_workers
from bide.tasks.studies.plan import Search
from bide.tasks.studies.run import Run
from bide.tasks.studies.schedulers import Result
from bide.tasks.workload.costs import dispatch_seconds, mean_seconds
from bide.tasks.workload.graph import Description, Facts, Graph
from bide.tasks.workload.machine import Machine
from bide.tasks.workload.plans import WITHIN

_UNITS = {
    1e-6: ("µs", "microseconds"),
    1e-3: ("ms", "milliseconds"),
    1: ("s", "seconds"),
    MINUTE: ("min", "minutes"),
    HOUR: ("h", "hours"),
    DAY: ("d", "days"),
}
_BAR_WIDTH = 24  # characters in the speed bar of the fastest result


def description_lines(description: Description) -> Iterator[Part]:
    yield from (plain(description_summary(description.graph, description.facts), "bold"), GAP)
    yield from description_table(description)


def description_table(description: Description) -> Iterator[Part]:
    facts = description.facts
    weights = (facts.min_weight, facts.median_weight, facts.mean_weight, facts.max_weight)
    rows = {
        "tasks with no parents, and with no children": f"{facts.sources:,} and {facts.sinks:,}",
        "most parents, and most children": f"{facts.most_parents:,} and {facts.most_children:,}",
        "levels, and tasks in the widest": f"{facts.levels:,} and {facts.widest_level:,}",
        "least, median, mean and most weight": "; ".join(map(_amount, weights)),
        "total weight": _amount(facts.total_weight),
        "critical path": _amount(facts.critical_path),
        "parallelism: total weight ÷ critical path": f"{facts.parallelism or 0:,.1f}",
    }
    yield from (_title(description.graph), GAP, table(["", ""], rows.items()))
    if counts := tallies(description.row()):
        yield from (GAP, table(["reading", "count"], counts))


def description_summary(graph: Graph, facts: Facts) -> str:
    size = f"The graph has {counted(len(graph), 'task')} in {counted(facts.levels, 'level')}."
    if facts.parallelism is None:
        return f"{size} None has any weight."
    return f"{size} No number of workers can be over {facts.parallelism:,.1f} times as fast as one."


def comparison_lines(found: Comparison) -> Iterator[Part]:
    """Yield the answer for each machine, and then the tables."""
    for machine in found.machines:
        here = [each for each in found.results if each.machine == machine]
        yield plain(comparison_summary(found.graph, here, len(found.machines) > 1), "bold")
    yield from (GAP, *comparison_tables(found))


def comparison_tables(found: Comparison) -> Iterator[Part]:
    results = found.results + found.baselines
    headers = ["policy", "makespan", "against\nthe first", "workers\nused", "busy", "transfer"]
    yield from (_title(found.graph), _transfer_line(found.graph, found.machines[0]))
    for machine in found.machines:
        here = [each for each in results if each.machine == machine]
        rows = (
            [
                each.policy,
                _amount(each.makespan),
                _change(each.makespan, here[0].makespan) if index else "",
                f"{each.workers_used:,}",
                f"{each.utilization:.0%}",
                _amount(each.transfer),
                _amount(each.max_wait),
            ]
            for index, each in enumerate(here)
        )
        bound = _with_unit(here[0].lower_bound, found.graph)
        yield GAP
        yield plain(f"{machine_phrase(machine, found.graph)}: no makespan is below {bound}", "bold")
        yield table([*headers, "longest\nwait"], rows)
        for matchup in found.matchups:
            if matchup.model.machine == machine and matchup.baseline.makespan:
                yield _matchup_line(matchup)
    yield GAP
    yield plain(
        f"The makespan is the time until the last task ends. {_unit_sentence(found.graph)} Busy is "
        "the share of the used workers' time spent in tasks.",
        "dim",
    )
    if any(each.sees_weights for each in results):
        yield plain(
            "All but random and round-robin know each task's weight, as from a profile.", "dim"
        )


def comparison_summary(graph: Graph, results: Sequence[Result], name_machine: bool) -> str:
    """Say which of the results on one machine needs the fewest workers."""
    first, best = results[0], fewest_workers(results)
    where = f"With {machine_phrase(first.machine, graph)}: " if name_machine else ""
    ends = _with_unit(best.makespan, graph)
    used = f"{counted(best.workers_used, 'worker')}, and finishes after {ends}"
    if len(results) == 1:
        return f"{where}{best.policy} uses {used}."
    sentence = (
        f"Of the policies within {WITHIN:.0%} of the fastest, {best.policy} needs the fewest "
        f"workers: it uses {used}."
    )
    if best is not first and first.makespan:
        theirs = f"{first.policy} on {counted(first.workers_used, 'worker')}"
        sentence += f" That is {_change(best.makespan, first.makespan)} against {theirs}."
    return where + sentence


def search_lines(found: Search) -> Iterator[Part]:
    yield from (plain(search_summary(found), "bold"), GAP)
    yield from (*search_heading(found), *search_table(found))


def search_heading(found: Search) -> Iterator[Line]:
    graph, seconds = found.graph, dispatch_seconds(found.graph, found.machine)
    cost = (
        f"{found.machine.dispatch_cost:g} of the mean weight" if seconds is None else _time(seconds)
    )
    yield _title(graph)
    yield plain(f"Dispatching takes {cost} for each task. {_unit_sentence(graph)}")
    yield _transfer_line(graph, found.machine)


def search_table(found: Search) -> Iterator[Part]:
    """Yield a table of the fastest policy at each number of workers, and name the bottleneck."""
    curve, chosen, best = found.plan.curve, found.chosen.row(), found.best.makespan
    fastest = curve.sort("workers", "makespan", "transfer").unique("workers", keep="first")
    rows = [
        chosen if row["workers"] == chosen["workers"] else row
        for row in fastest.sort("workers").to_dicts()
    ]

    def cells(row: Row) -> list[Line]:
        speed = best / row["makespan"] if row["makespan"] else 1
        texts = [
            f"{row['workers']:,}" + " (chosen)" * (row is chosen),
            row["policy"],
            "█" * round(_BAR_WIDTH * speed),
            f"{row['workers_used']:,}",
            _amount(row["makespan"]),
            _change(row["makespan"], best),
        ]
        return [plain(text, "bold green" if row is chosen else "") for text in texts]

    headers = ["workers", "fastest policy", "speed", "used", "makespan", "against\nthe best"]
    yield from (GAP, table(headers, map(cells, rows), left=3), GAP)
    advice = {
        "dispatcher": "the dispatcher. So the answer depends on --dispatch-cost: give yours.",
        "critical path": "the critical path.",
        "workers": "the number of workers. More --workers may finish sooner.",
    }[found.bottleneck]
    bound = _with_unit(curve["lower_bound"][-1], found.graph)
    yield plain(f"With all the workers no makespan is below {bound}, because of {advice}")


def search_summary(found: Search) -> str:
    plan = found.plan
    behind = _change(plan.makespan, plan.best_makespan) or "+0.0%"
    return (
        f"It takes {counted(plan.workers_used, 'worker')} to come within {100 * found.within:g}% "
        f"of the best found with {found.machine.workers:,}: {plan.policy} finishes after "
        f"{_with_unit(plan.makespan, found.graph)}, which is {behind} against that best."
    )


def run_summary(ran: Run) -> str:
    return (
        f"{ran.policy}: {counted(len(ran.tasks), 'task')} ran on "
        f"{counted(ran.workers_used, 'worker')} in {ran.wall:,.3f} s, "
        f"and took {ran.cpu:,.3f} s of CPU time."
    )


def run_dispatching(ran: Run) -> str:
    taken = _time(ran.measured._recording.dispatch_seconds or 0)
    return f"Handing out a task took {taken}, or {ran.dispatch_cost:.2g} of the mean task's time."


def training_table(model: Model) -> Iterator[Part]:
    agent = agent_of(model)
    columns = agent.curve_table.items()
    rows = (
        [epoch, *("" if row[key] is None else format(row[key], spec) for key, (_, spec) in columns)]
        for epoch, row in some_epochs(model.curve.to_dicts(), model.validation["epoch"])
    )
    yield table(["epoch", *(header for _, (header, _) in columns)], rows)
    if agent.curve_note:
        yield plain(agent.curve_note, "dim")


def training_summary(model: Model) -> str:
    machine = machine_phrase(Machine(**training_machine(model)))
    why = "is the last" if agent_of(model).keeps_last(model.settings) else "did best in validation"
    return (
        f"Trained {model.agent} on {model.trained_on['name']} with {machine}. "
        f"Epoch {model.validation['epoch']:,} {why}, and is kept."
    )


def machine_phrase(machine: Machine, graph: Graph | None = None) -> str:
    seconds = None if graph is None else dispatch_seconds(graph, machine)
    cost = f"{machine.dispatch_cost:g}" if seconds is None else _time(seconds)
    return f"{counted(machine.workers, 'worker')} at a dispatch cost of {cost}"


def unit_name(graph: Graph) -> str:
    return _unit(graph)[1]


def _unit(graph: Graph) -> tuple[str, str]:
    """Return the unit of the graph's times, as it follows a number and as it stands alone."""
    seconds = graph._recording.unit_seconds
    if seconds is None:
        return "units of weight", "the weights' unit"
    return _UNITS.get(seconds, (f"units of {_time(seconds)}",) * 2)


def _with_unit(time: float, graph: Graph) -> str:
    return f"{_amount(time)} {_unit(graph)[0]}"


def _unit_sentence(graph: Graph) -> str:
    return f"Times are in {unit_name(graph)}."


def _title(graph: Graph) -> Line:
    size = f"{counted(len(graph), 'task')} and {counted(graph.edges, 'edge')}"
    return plain(f"{graph.name}: {size}", "bold")


def _transfer_line(graph: Graph, machine: Machine) -> Line:
    share, mean = machine.transfer_cost, mean_seconds(graph)
    if not share:
        return plain("A parent that ran elsewhere adds no time.")
    usual = "" if mean is None else f", which is {_time(share * mean)} for a mean one"
    return plain(f"A parent that ran elsewhere adds {share:.3g} of its weight{usual}.")


def _matchup_line(matchup: Matchup) -> Line:
    model, baseline = matchup
    which = "on as many workers" if "cap=" in baseline.policy else "on all the workers"
    moved = _change(model.transfer, baseline.transfer)
    return plain(
        f"{model.policy} against the best simple policy {which}, {baseline.policy}: "
        f"makespan {_change(model.makespan, baseline.makespan)}{moved and f', transfer {moved}'}"
    )


def _amount(value: float) -> str:
    """Format a time or a weight to about five digits, since weights may be in any unit."""
    return f"{value:,.0f}" if 10_000 <= value < 1e13 else f"{value:,.5g}"


def _time(seconds: float) -> str:
    return f"{np.format_float_positional(seconds, 3, fractional=False, trim='-')} s"


def _change(value: float, other: float) -> str:
    """Format `value` as a change from `other`, or as nothing if `other` is 0."""
    if not other:
        return ""
    ratio = value / other
    return f"{ratio:,.1f}×" if ratio >= 10 else f"{ratio - 1:+z.1%}"
