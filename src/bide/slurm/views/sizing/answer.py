"""The sentences that say what to buy, or why to buy nothing, and what limits that answer."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from bide.common.units import MINUTE, counted, round_duration
from bide.render.parts import Line, Row, plain
from bide.slurm.studies.sizing.study import Sizing
from bide.slurm.views import scenarios as parts

WAITS = {
    "mean": "the mean wait",
    "median": "the median wait",
    "p90": "the p90 wait",
    "max": "the longest wait",
}
_NOTABLE_BIAS = (
    1.25  # the factor between a replayed and a recorded wait that puts a target in doubt
)
_CURE = 0.8  # Lifting caps is advised alone if it cuts the wait to this share.


def money(amount: Fraction | float) -> str:
    return f"{float(amount):,.2f}".removesuffix(".00")


def _and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def answer(found: Sizing) -> list[str]:
    """Return the two or three sentences that come first."""
    verdicts = {"buy": _buy, "enough": _enough, "cap": _cap, "no_gain": _no_gain}
    first, *more = verdicts.get(found.verdict, _out_of_reach)(found)
    load, fidelity = found.compared.workload.load, found.compared.fidelity
    if load != 1:
        first = f"at {load:g} times the load, {first}"
    if fidelity and fidelity["verdict"] == "far":
        first = (
            f"the replay does not match the record, so do not act on its answer, which is: {first}"
        )
    return [parts.sentence(each) for each in (first, *more)]


def _nodes(found: Sizing) -> str:
    return _and(
        [
            f"{counted(count, 'node')} like {offer.name}"
            if offer.is_copy
            else counted(count, f"{offer.name} node")
            for offer, count in zip(found.offers, found.best, strict=True)
            if count
        ]
    )


def _wait(found: Sizing, row: Row) -> str:
    return round_duration(row[found.goal.figure])


def _aim(found: Sizing) -> str:
    return f"{WAITS[found.goal.metric]} to {round_duration(found.goal.target or 0)}"


def _fall(found: Sizing, row: Row) -> str:
    """Return a clause such as "the mean wait would fall from 3.0 h to 1.0 h (-67%, likely ...)"."""
    goal, today = found.goal, found.today

    def span(figure: str) -> str:
        return f"from {round_duration(today[figure])} to {round_duration(row[figure])}"

    way = "fall" if row[goal.figure] < today[goal.figure] else "go"
    mean = "" if goal.metric == "mean" else f", and the mean {span('mean_wait')}"
    return f"{WAITS[goal.metric]} would {way} {span(goal.figure)}{mean} ({parts.likely(row)})"


def _buy(found: Sizing) -> Iterator[str]:
    goal = found.goal
    yield f"buy {_nodes(found)}, for {money(found.cost)}."
    yield f"{_fall(found, found.with_best)}."
    if goal.target is not None:
        yield f"no cheaper mix that was tried brings {_aim(found)}."
    elif goal.budget and (left := goal.budget - found.cost) >= min(o.price for o in found.offers):
        most = found.search["most_nodes"]
        if at_most := [name for name, count in found.buy.items() if count == most[name]]:
            yield f"that leaves {money(left)}, and no more of {_and(at_most)} were considered."
        else:
            yield f"the other {money(left)} of the budget would gain little more."


def _enough(found: Sizing) -> Iterator[str]:
    yield "buy nothing: today's nodes meet the target."
    yield (
        f"{WAITS[found.goal.metric]} is {_wait(found, found.today)}, and the target is "
        f"{round_duration(found.goal.target or 0)}."
    )


def _caps(found: Sizing) -> str:
    return _and([f"{each.cap.setting} of {each.owner}" for each in found.held])


def _lifted(found: Sizing) -> str:
    it, row = "it" if len(found.held) == 1 else "them", found.compared.results[-1]
    worse = f", but {row['users_worse']:,} of {counted(row['users'], 'user')} would wait longer"
    return f"without {it}, on today's nodes, {_fall(found, row)}{worse * bool(row['users_worse'])}."


def _cap(found: Sizing) -> Iterator[str]:
    figure = found.goal.figure
    is_cure = found.compared.results[-1][figure] < _CURE * found.today[figure]
    if is_cure:
        yield "buy nothing: the bottleneck is a cap, not hardware."
    else:
        yield "buy nothing yet: the bottleneck is a cap, which would keep jobs off new nodes."
    yield (
        f"jobs wait for {_caps(found)}, and {found.share_at_caps:.0%} of today's waiting would "
        "remain at caps even on twice the machine."
    )
    if is_cure:
        yield _lifted(found)
    else:
        yield "lifting it alone does little: raise it in a copy of the site, and run size on that."


def _no_gain(found: Sizing) -> Iterator[str]:
    wait, cheapest = WAITS[found.goal.metric], min(each.price for each in found.offers)
    if (budget := found.goal.budget or 0) < cheapest:
        yield f"buy nothing: the budget is {money(budget)}, and a node costs {money(cheapest)}."
        return
    yield (
        f"buy nothing: no mix of these offers within the budget would clearly shorten {wait}, "
        f"which is {_wait(found, found.today)}."
    )
    yield from _obstacle(found)


def _out_of_reach(found: Sizing) -> Iterator[str]:
    if found.verdict == "over_budget":
        yield f"the budget of {money(found.goal.budget or 0)} does not bring {_aim(found)}."
        yield f"that takes {money(found.cost)}, for {_nodes(found)}."
        yield "to get the most for the budget, leave out --target."
        return
    yield f"no mix of these offers that was tried brings {_aim(found)}."
    if any(found.best):
        yield f"with {_nodes(found)}, for {money(found.cost)}, {_fall(found, found.with_best)}."
    else:
        yield f"it is {_wait(found, found.today)} today, and stays about that."
    yield from _obstacle(found)


def _obstacle(found: Sizing) -> Iterator[str]:
    doubled = f"twice today's machine would give {round_duration(found.wait_if_doubled or 0)}"
    if found.obstacle == "offers":
        worst = max(found.with_best["by_partition"], key=lambda row: row["jobs"] * row["mean_wait"])
        yield (
            f"more or other nodes would help: {doubled}, and most waiting is in the partition "
            f"{worst['partition']}."
        )
    elif found.obstacle == "cap":
        yield f"even {doubled}, since jobs wait for {_caps(found)}."
    elif found.obstacle == "other":
        yield f"even {doubled}, so run 'bide diagnose' to see what else jobs wait for."


def cautions(found: Sizing) -> Iterator[Line]:
    """Yield what the answer leaves out, and the reader must know before ordering."""
    goal, compared = found.goal, found.compared
    told = [*parts.missing_limits(compared.workload.site)]
    if found.held and found.verdict not in ("cap", "enough"):
        helps = parts.direction(compared.results[-1]) == "falls"
        lifted = (
            _lifted(found) if helps else "lifting caps alone would not clearly shorten the wait."
        )
        told.append(
            f"Caps cause {found.share_at_caps:.0%} of the waiting, which no node removes: "
            f"{_caps(found)}. {parts.sentence(lifted)}"
        )
    if found.verdict == "cap" and any(found.best) and parts.direction(found.with_best) == "falls":
        told.append(
            f"If the caps must stay, the best of these offers is {_nodes(found)}, for "
            f"{money(found.cost)}: {_fall(found, found.with_best)}."
        )
    if goal.target is not None and compared.fidelity:
        ours, theirs = (compared.fidelity[side][goal.metric] for side in ("replayed", "recorded"))
        if max(ours, theirs) > _NOTABLE_BIAS * min(ours, theirs) + MINUTE:
            told.append(
                f"The target is judged on replays, in which {WAITS[goal.metric]} of the logged "
                f"jobs is {round_duration(ours)}. It really was {round_duration(theirs)}, so the "
                f"site may need {'more' if theirs > ours else 'fewer'} nodes than this."
            )
    if found.search["cut_short"]:
        told.append(
            f"This log is slow to replay, so the search stopped after {found.search['mixes']} "
            "mixes, and one near its choice may be a little better. With --since it tries more."
        )
    told += [rule["text"] for rule in found.with_best["rules"]]
    told += [f"Even on today's site, {each}" for each in parts.lost_jobs(found.today, found.today)]
    yield from (plain(each, "yellow") for each in told)
    yield from parts.same_jobs(compared)
