"""What the default inspector and IRLS gain, and what that costs in utilization and long waits.

The first table is in SchedInspector's setting. The second is one replay of all the unseen jobs,
with the users' own requests.
"""

import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import bide
from benchmarks.common import parser, print_table
from bide.common.progress import silent
from bide.common.units import round_duration
from bide.papers.context import Context, Recipe
from bide.papers.data import CTC_SP2, HPC2N, SDSC_SP2, locate
from bide.papers.schedinspector.costs import beside_the_rule, cost_table
from bide.papers.schedinspector.models import LOGS, SAFE, WITHOUT_BACKFILLING, Study
from bide.render.markup import markdown_table

TRAINING_SHARES = {"inspector": 0.2, "irls": 0.5}  # of each log, as in each agent's paper
REAL_LOGS = (SDSC_SP2.name, CTC_SP2.name, HPC2N.name)


def in_the_papers_setting(context: Context) -> None:
    study = Study(context)
    study.train(study.runs(SAFE, WITHOUT_BACKFILLING))
    print(markdown_table(cost_table(beside_the_rule(study, SAFE))), flush=True)


def in_one_replay(context: Context, agent: str, seeds: range) -> Iterator[list[str]]:
    """Yield one row per log with a figure per seed, and then the geometric means over the logs."""
    parts = {log: bide.read(context.files[log]).split(TRAINING_SHARES[agent]) for log in REAL_LOGS}
    recipes = {
        (log, seed): Recipe(parts[log][0], {"agent": agent, "seed": seed})
        for log, seed in product(parts, seeds)
    }
    trained, ratios = context.train(bide, recipes), []
    for log, (_, unseen) in parts.items():
        models = [trained[log, seed].model for seed in seeds]
        policies = ["easy", models[0].base, models[0].best_simple, *models]
        easy, *rows = bide.compare(unseen, policies, threads=context.threads).to_dicts()
        bsld, longest = (
            [row[f"{name}_ratio"] for row in rows] for name in ("mean_bsld", "max_wait")
        )
        ratios.append(bsld)
        yield [
            f"{agent}, {log}",
            f"{easy['mean_bsld']:.1f}, {round_duration(easy['max_wait'])}",
            f"`{models[0].base}`",
            *(f"{bsld[place]:.2f}, {longest[place]:.2f}" for place in (0, 1)),
            *(" / ".join(f"{each:.2f}" for each in figures[2:]) for figures in (bsld, longest)),
            " / ".join(f"{100 * row['utilization_diff']:+z.1f}" for row in rows[2:]),
        ]
    base, simple, *ours = (f"{geometric_mean(each):.2f}" for each in zip(*ratios, strict=True))
    yield [f"{agent}, geometric mean", "", "", base, simple, " / ".join(ours), "", ""]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--models", type=Path, default=Path("bide-schedinspector/models"))
    arguments.add_argument("--seeds", type=int, default=3, help="for the second table")
    arguments.add_argument("--threads", type=int)
    given = arguments.parse_args()
    warnings.simplefilter("ignore", bide.Caveat)
    context = Context(locate(given.data, LOGS), given.models, False, 0, given.threads, silent)
    in_the_papers_setting(context)
    simple = ["Base", "Its bsld, longest wait", "Best simple policy's"]
    print_table(
        ["Against `easy`", "`easy`", *simple, "Mean bsld", "Longest wait", "Util., points"],
        (
            row
            for agent in TRAINING_SHARES
            for row in in_one_replay(context, agent, range(given.seeds))
        ),
    )


if __name__ == "__main__":
    main()
