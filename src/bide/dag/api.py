"""The public functions that run a study of DAG jobs and can also write its report."""

from collections.abc import Iterable

import polars as pl

from bide.common.arguments import listed
from bide.common.errors import require_whole
from bide.common.progress import Progress, silent
from bide.dag.engine.scenario import ARRIVALS, EXECUTORS, MAX_EXECUTORS, MOVE_COST, settings_of
from bide.dag.studies.compare import Comparison, close_up, compare_policies, default_policies
from bide.dag.studies.describe import Description, describe_workload, job_table
from bide.dag.studies.inputs import (
    Gaps,
    PolicyLike,
    Sizes,
    label_of,
    pool_of,
    resolve,
    scenarios_of,
)
from bide.dag.studies.size import MARGIN, parse_target, size_pool
from bide.dag.workload.formats import WorkloadLike, workload_of
from bide.dag.workload.jobs import job_named
from bide.io.sources import PathLike
from bide.render.parts import frame_of
from bide.render.report import Report, python_call


def describe(
    workload: WorkloadLike,
    *,
    executors: int = EXECUTORS,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    job: str | None = None,
) -> pl.DataFrame:
    """Return one row per job: its stages, tasks and work, and its length and width on this pool.

    `report` gets an HTML page, and the folder `charts` its charts. `job` names the job to draw.
    """
    require_whole("executors", executors, 1, MAX_EXECUTORS)
    jobs = workload_of(workload)
    executors = pool_of(jobs, executors)
    job_named(jobs, job)  # refuses a wrong name even without a report
    call = python_call("dag.describe", jobs, executors=executors, job=job)
    if wanted := Report.asked(report, charts, call):
        save_description(describe_workload(jobs, executors, job), wanted, silent)
    return job_table(jobs, executors)


def compare(
    workload: WorkloadLike,
    policies: Iterable[PolicyLike] | PolicyLike | None = None,
    *,
    executors: Sizes = EXECUTORS,
    interarrival: Gaps = None,
    jobs: int | None = None,
    episodes: int | None = None,
    arrivals: str = ARRIVALS,
    mix: float = 0.0,
    move_cost: float = MOVE_COST,
    baselines: bool = False,
    seed: int = 0,
    threads: int | None = None,
    report: PathLike | None = None,
    charts: PathLike | None = None,
    job: str | None = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Return one row per policy, with its metrics and their differences from the first policy's.

    `executors` and `interarrival` may be lists, and every policy runs at each pair of them.
    Unless arrivals are recorded, there are 10 episodes of 200 jobs, 25 s apart on average.
    For Spark logs, the pool, the arrivals, the move cost and the first policy are the log's own.
    `baselines` adds a row for the best heuristic when a model is among the policies.
    `report` gets an HTML page, and the folder `charts` its charts. `job` names the job to draw.
    """
    asked = [resolve(each) for each in listed([] if policies is None else policies)]
    shared = {"jobs": jobs, "arrivals": arrivals, "mix": mix, "move_cost": move_cost}
    scenarios = scenarios_of(workload, executors, interarrival, episodes not in (None, 1), **shared)
    if policies is None:
        asked += default_policies(scenarios[0].workload)
    source, names = scenarios[0].workload, list(map(label_of, asked))
    chosen = {**settings_of(scenarios), "episodes": episodes, "seed": seed, "job": job}
    call = python_call("dag.compare", source, policies=names, **chosen)
    wanted = Report.asked(report, charts, call)
    job_named(source, job)  # refuses a wrong name before the simulations
    found = compare_policies(
        scenarios, asked, episodes, seed, threads, progress, baselines or bool(wanted)
    )
    if wanted:
        save_comparison(found, job, wanted, progress)
    return frame_of([run.row() for run in found.runs + (found.baselines if baselines else [])])


def size(
    workload: WorkloadLike,
    target: float | str,
    policies: Iterable[PolicyLike] | PolicyLike | None = None,
    *,
    price: float | None = None,
    margin: float = MARGIN,
    interarrival: float | None = None,
    jobs: int | None = None,
    episodes: int | None = None,
    arrivals: str = ARRIVALS,
    mix: float = 0.0,
    move_cost: float = MOVE_COST,
    out: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Return one row per policy, with the smallest pool that meets `target` and Spark's settings.

    `target` is the mean JCT in seconds, or like "p99=10m". `price` is that of a core-hour.
    The row that is `chosen` has the smallest pool that Spark can run, and the folder `out` gets
    its settings. The other keywords are as in `compare`.
    """
    goal, asked = (
        parse_target(target),
        None if policies is None else [*map(resolve, listed(policies))],
    )
    shared = {"jobs": jobs, "arrivals": arrivals, "mix": mix, "move_cost": move_cost}
    scenarios = scenarios_of(workload, EXECUTORS, interarrival, episodes not in (None, 1), **shared)
    found = size_pool(scenarios, goal, asked, margin, price, episodes, out, seed, threads, progress)
    return frame_of(found.rows()).cast(  # These columns are all null if no pool meets the target.
        {"executors": pl.Int64, "spark_settings": pl.String, "fairscheduler_xml": pl.String}
    )


def save_description(found: Description, report: Report, progress: Progress) -> None:
    from bide.dag.views import pages  # imports Altair, which is slow

    progress("Drawing", 0)
    report.save(pages.description_page(found, report.command), progress)


def save_comparison(found: Comparison, job: str | None, report: Report, progress: Progress) -> None:
    from bide.dag.views import pages  # imports Altair, which is slow

    progress("Drawing", 0)
    report.save(pages.comparison_page(found, close_up(found, job), report.command), progress)
