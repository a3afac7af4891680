"""Finds the best simple policy, which is what an admin could reach by tuning with no learning."""

from dataclasses import replace
from itertools import product

from bide.batch.engine.simulation import classic_driver
from bide.batch.metrics import FIGURE_OF_METRIC
from bide.batch.policy.spec import Policy, parse_policy
from bide.batch.studies.effort import Meter, TooSlowError, allowance
from bide.batch.studies.trial import Trial, spoken
from bide.batch.workload.jobs import Workload
from bide.common.errors import caveat
from bide.common.progress import Progress, SharedStep
from bide.common.units import DAY, HOUR
from bide.runtime.threads import parallel_map

GRID = (
    "dc:sjf",
    "dc:saf",
    *(
        f"easy:{order},starve={starve}{predict}{backfill}"
        for order, starve, predict, backfill in product(
            ("sjf", "saf", "wfp3"),
            ("12h", "1d", "2d", "4d"),
            ("", ",predict=last2"),
            ("", ",backfill=sjf"),
        )
    ),
)
_ALWAYS = "easy:saf,starve=2d"  # This is quick on any queue, and so is never left out.
_ROUNDS = ((None, 2 * DAY), (DAY,), (4 * DAY,), (12 * HOUR,))  # the values of `starve` in each
_ALLOWANCES = 8  # No further round begins once the work of this many slow replays is done.


def best_simple_policy(
    workload: Workload, metric: str, threads: int | None, progress: Progress
) -> str:
    """Replay these jobs under each policy of `GRID`, and return the spec of the best.

    Pass only training jobs. Tuning on the jobs that a model is judged on would be unfair to it.
    With a long queue only a part of the grid is tried, and a warning says so.
    """
    grid, always = [*map(parse_policy, GRID)], parse_policy(_ALWAYS)
    trial, step = Trial(workload), SharedStep("Tuning simple policies", len(grid), progress)
    meters = {always: (first := Meter(workload))}
    figures: dict[Policy, float] = {}
    too_slow: set[Policy] = set()  # without `starve`, which makes little difference to the work

    def replay(policy: Policy) -> None:
        with step.task(spoken(policy)) as report:
            try:
                row = trial.run(classic_driver(policy), report, meter=meters[policy]).row
                figures[policy] = row[FIGURE_OF_METRIC[metric]]
            except TooSlowError:
                too_slow.add(replace(policy, starve=None))

    replay(always)
    allowed = max(allowance(workload), first.work)
    for bounds in _ROUNDS:
        todo = [each for each in grid if each.starve in bounds and each != always]
        todo = [each for each in todo if replace(each, starve=None) not in too_slow]
        meters |= {each: Meter(workload, allowed, lambda: first.work) for each in todo}
        parallel_map(replay, todo, threads)
        if sum(each.work for each in meters.values()) > _ALLOWANCES * allowed:
            break
    best = min((each for each in grid if each in figures), key=figures.__getitem__)
    if untried := [each for each in grid if each not in figures]:
        caveat(
            f"{best} is the best of {len(figures)} simple policies. Another {len(untried)} would "
            "take too long on this log's long queue, and might do better. To try one, name it, as "
            f"in 'bide compare LOG --policy {best} --policy {untried[0]}'."
        )
    return str(best)
