"""The `bide dag` commands, and the options that they share."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from bide.cli import terminal
from bide.cli.help_page import JOBS as JOBS_GROUP
from bide.cli.help_page import TUNING
from bide.cli.options import (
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
from bide.cli.resuming import FLATTERS, resumable
from bide.common.arguments import listed, parse_part
from bide.common.errors import InputError, require_whole
from bide.common.progress import Progress
from bide.common.specs import as_policy
from bide.dag.agents.model import load
from bide.dag.agents.training import Settings
from bide.dag.api import save_comparison, save_description
from bide.dag.engine.scenario import EXECUTORS, INTERARRIVAL, JOBS, MAX_EXECUTORS, MOVE_COST
from bide.dag.policy import OPTIONS, POLICIES
from bide.dag.studies import train as training
from bide.dag.studies.compare import compare_policies, default_policies
from bide.dag.studies.describe import describe_workload
from bide.dag.studies.inputs import pool_of, resolve, scenarios_of
from bide.dag.studies.size import MARGIN, parse_target, size_pool
from bide.dag.studies.spark_settings import POOLS_FILE, SETTINGS_FILE
from bide.dag.views import sizing, tables
from bide.dag.workload.formats import read
from bide.dag.workload.jobs import Workload, identity, job_named
from bide.render.parts import GAP, plain
from bide.render.report import Report

_EXAMPLE = "50 or 30,50,80"
_POOL_DEFAULTS = {
    "executors": [EXECUTORS],
    "interarrival": [INTERARRIVAL],
    "jobs": JOBS,
    "arrivals": "poisson",
    "mix": 0,
    "move_cost": MOVE_COST,
}

Source = Annotated[
    str,
    Parameter(
        help="Spark event logs, DAG jobs in JSON, Alibaba's batch_task.csv, or the word synthetic "
        "for made-up jobs. Several files or a folder make one workload."
    ),
]


@Parameter(name="*", group=JOBS_GROUP)
@dataclass(frozen=True, kw_only=True)
class Reading:
    part: str = "0:1"
    """Use only the jobs from fraction A to fraction B of the workload. The first half is 0:0.5."""
    skip_faulty: bool = False
    """Leave out faulty jobs and unreadable files, and count them, instead of stopping."""
    pools: str | None = None
    """The fairscheduler.xml that Spark ran with, since its logs do not record the pools' weights
    and minimum shares."""

    def read(self, paths: Sequence[str], progress: Progress) -> Workload:
        bounds = parse_part(self.part)
        if not paths:
            raise InputError("name a workload: synthetic, or a file of DAG jobs. See --help.")
        source = paths[0] if len(paths) == 1 else paths
        jobs = read(source, skip_faulty=self.skip_faulty, pools=self.pools, progress=progress)
        return jobs.part(*bounds)

    def settings(self) -> dict[str, Any]:
        return {"part": parse_part(self.part)}

    def flags_for_unseen(self) -> list[str]:
        """Return the flags that read the jobs after this part, or else those before it."""
        begin, end = parse_part(self.part)
        other = f"{end:g}:1" if end < 1 else f"0:{begin:g}"
        part = ["--part", other] if (begin, end) != (0, 1) else []
        pools = [] if self.pools is None else ["--pools", self.pools]
        return [*part, *pools, *["--skip-faulty"] * self.skip_faulty]


@Parameter(name="*", group=Group("The pool and its load", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class Load:
    interarrival: list[str] | None = None
    """The mean time between two arrivals, in seconds. compare and train take several, like 20,25.
    Default: as recorded, or 25 for random arrivals."""
    jobs: int | None = None
    """The number of jobs in one episode, which is one replay. Default: all that are recorded, or
    200 for random arrivals."""
    arrivals: str | None = None
    """How jobs arrive: poisson (at random), bursty (eight at a time), clustered (in random groups)
    or recorded (as in the file). Default: poisson, but Spark logs are replayed as recorded unless
    another flag asks for random arrivals."""
    mix: float | None = None
    """The fraction of the jobs to replace by synthetic ones. Default: 0."""
    move_cost: float | None = None
    """The seconds that an executor takes to move to another job. Default: as measured in a Spark
    log, or else 2."""

    def arguments(self) -> dict[str, Any]:
        """Return the options that were given, as keyword arguments for a study."""
        given = vars(self) | {
            "interarrival": numbers("interarrival", self.interarrival, float, _EXAMPLE) or None,
        }
        return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Pool(Load):
    executors: list[str] | None = None
    """The size of the pool in cores, or several sizes, like 30,50. Default: that of a Spark log, or
    else 50."""

    def arguments(self) -> dict[str, Any]:
        sizes = numbers("executors", self.executors, int, _EXAMPLE)
        others = {name: value for name, value in super().arguments().items() if name != "executors"}
        return others | ({"executors": sizes} if sizes else {})


@dataclass(frozen=True, kw_only=True)
class DagReportFlags(ReportFlags):
    job: str | None = None
    """The name of the job whose stages the report draws. Default: one of median size."""

    def asked(self, inputs: Sequence[str]) -> Report | None:
        if self.job is not None and self.report is None and self.charts is None:
            raise InputError("--job is the one that a report draws. Add --report or --charts.")
        return super().asked(inputs)


@dataclass(frozen=True, kw_only=True)
class _TrainingFlags(OnlyTyped, Settings):
    """Holds only the settings that were typed, so that a resumed model keeps its other ones."""

    idle: Annotated[bool, Parameter(negative="--no-idle")] = True
    abstraction: Annotated[bool, Parameter(negative="--no-abstraction")] = True
    rule: Annotated[bool, Parameter(negative="--no-rule")] = True


ALL_JOBS, DEFAULT_LOAD, DEFAULT_POOL, NO_REPORT = Reading(), Load(), Pool(), DagReportFlags()


def describe(
    *workload: Source,
    executors: int | None = None,
    reading: Reading = ALL_JOBS,
    page: DagReportFlags = NO_REPORT,
    json: Json = False,
) -> None:
    """Show what is in a workload of DAG jobs.

    Parameters
    ----------
    executors
        The size of the pool in cores, on which a job's length and width depend. Default: that of a
        Spark log, or else 50.
    """
    executors = EXECUTORS if executors is None else executors
    require_whole("executors", executors, 1, MAX_EXECUTORS)
    report = page.asked([*workload, *filter(None, [reading.pools])])
    with terminal.progress() as progress:
        jobs = reading.read(workload, progress)
        found = describe_workload(jobs, pool_of(jobs, executors), page.job)
        if report:
            save_description(found, report, progress)
    if json:
        terminal.show_json(settings=reading.settings(), workload=found.summary)
    else:
        terminal.show([*tables.description(found.summary), *page.written()])


def compare(
    *workload: Source,
    policy: Annotated[list[str] | None, Parameter(alias="-p")] = None,
    episodes: int | None = None,
    reading: Reading = ALL_JOBS,
    pool: Pool = DEFAULT_POOL,
    page: DagReportFlags = NO_REPORT,
    plugin: Plugins = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Show policies side by side on the same episodes, each against the first.

    Parameters
    ----------
    policy
        A spec such as sjf-cp,c=25, or a model file. Repeat the flag for each policy. Default: fifo,
        fair, weighted-fair, sjf-cp and idle-rule. For Spark logs, the recorded policy and Spark's
        other one come before those.
    episodes
        The number of episodes to average over. Each is one replay with other random arrivals.
        Default: 10.
    """
    load_plugins(plugin)
    asked, arguments = [*map(resolve, policy or ())], pool.arguments()
    report = page.asked(
        [*workload, *filter(None, [reading.pools]), *(policy or ()), *(plugin or ())]
    )
    with terminal.progress() as progress:
        jobs = reading.read(workload, progress)
        job_named(jobs, page.job)  # refuses a wrong name before the simulations
        scenarios = scenarios_of(jobs, several_episodes=episodes not in (None, 1), **arguments)
        asked = asked or [*default_policies(jobs)]
        found = compare_policies(scenarios, asked, episodes, seed, threads, progress)
        if report:
            save_comparison(found, page.job, report, progress)
    if json:
        terminal.show_json(
            settings=reading.settings() | found.settings(),
            workload=identity(jobs),
            results=[run.row() for run in found.runs],
            baselines=[run.row() for run in found.baselines],
            learned=found.learned_rows(),
            recorded=found.fidelity,
        )
    else:
        answer = plain(tables.answer(found), "bold")
        terminal.show([answer, GAP, *tables.comparison(found), *page.written()])


def size(
    *workload: Source,
    target: str,
    price: float | None = None,
    margin: float = MARGIN,
    policy: Annotated[list[str] | None, Parameter(alias="-p")] = None,
    out: str | None = None,
    episodes: int | None = None,
    reading: Reading = ALL_JOBS,
    load: Load = DEFAULT_LOAD,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Find the smallest Spark pool for a target time, with its cost and its settings.

    Parameters
    ----------
    target
        The mean time from a job's arrival to its end, like 30s. For another figure, write it like
        p99=10m, with median, p99, max or total. The total runs from the first arrival to the last
        end.
    price
        The price of one core for one hour, in any currency.
    margin
        The room to leave for error, as a fraction of the replayed time.
    policy
        A spec such as spark-fair, or a model file. Repeat the flag for each policy. Default: those
        that Spark can run.
    out
        Write the Spark settings to this folder: pool.conf, and fairscheduler.xml if it is needed.
    episodes
        The number of episodes to average over. Each is one replay with other random arrivals.
        Default: 10.
    """
    goal, asked = parse_target(target), [*map(resolve, policy)] if policy else None
    for name in (SETTINGS_FILE, POOLS_FILE) if out else ():
        require_other_file(str(Path(out or "", name)), *workload, reading.pools)
    with terminal.progress() as progress:
        jobs = reading.read(workload, progress)
        several = episodes not in (None, 1)
        scenarios = scenarios_of(jobs, several_episodes=several, **load.arguments())
        found = size_pool(
            scenarios, goal, asked, margin, price, episodes, out, seed, threads, progress
        )
    if not json:
        terminal.show(sizing.lines(found))
        return
    settings = reading.settings() | found.comparison.settings()
    del settings["executors"]
    own = {"metric": goal.metric, "target": goal.seconds, "margin": margin, "price": price}
    terminal.show_json(
        settings=settings | own | {"aim": found.aim},
        workload=identity(jobs),
        recorded=found.comparison.fidelity,
        results=found.rows(),
    )


def train(
    *workload: Source,
    out: str,
    resume: bool = False,
    settings: Annotated[_TrainingFlags | None, Parameter(name="*", group=TUNING)] = None,
    reading: Reading = ALL_JOBS,
    pool: Pool = DEFAULT_POOL,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Train the scheduler that knows when to wait, on episodes that compare never judges on.

    Parameters
    ----------
    out
        The model file to write, like my.safetensors. It always holds the best model so far, even
        after Ctrl-C.
    resume
        Go on training the model in --out, with its settings and on the same workload.
    """
    require_other_file(out, *workload, reading.pools)
    given: Any = settings or {}
    past, arguments = load(out) if resume else None, pool.arguments()
    training.training_settings(given, past)  # refuses bad settings before the files are read
    with resumable(out), terminal.progress() as progress:
        jobs = reading.read(workload, progress)
        model = training.train(
            jobs, out=out, resume=past, threads=threads, progress=progress, **arguments, **given
        )
    scenario = {key: model.trained_on[key] for key in _POOL_DEFAULTS}
    if json:
        terminal.show_json(
            settings=reading.settings() | scenario | asdict(model.settings),
            workload=identity(jobs),
            model=out,
            base=model.base,
            validation=model.validation,
            curve=model.curve.to_dicts(),
        )
        return
    words = ["bide", "dag", "compare", *workload, *reading.flags_for_unseen()]
    words += _pool_flags(scenario, jobs, arguments)
    baseline = str(default_policies(jobs)[0])
    terminal.show(
        [
            plain(tables.training_answer(model.curve, model.validation["epoch"]), "bold"),
            GAP,
            *tables.heading(jobs, scenario),
            plain(f"Trained from the base {model.base}"),
            GAP,
            tables.learning_curve(model.curve, model.validation["epoch"]),
            GAP,
            plain(f"Wrote {out}. {FLATTERS}"),
            plain("Judge it on episodes that it has not seen:"),
            plain(f"  {shlex.join([*words, '-p', baseline, '-p', as_policy(out)])}", "bold"),
        ]
    )


def policies(*, json: Json = False) -> None:
    """Every policy and option that a spec for DAG jobs can name."""
    example = "sjf-cp,c=25,beta=0.5. An option that is not given is tuned."
    terminal.show_specs(POLICIES, OPTIONS, example, json)


def _pool_flags(scenario: dict[str, Any], jobs: Workload, given: dict[str, Any]) -> Iterator[str]:
    """Yield the flags that reproduce a model's training scenario, leaving out the defaults."""
    from_file = {"interarrival", "jobs"} - set(given) if scenario["arrivals"] == "recorded" else ()
    of_logs = dict.fromkeys(("executors", "arrivals", "move_cost")) if jobs._recording else {}
    for name, value in scenario.items():
        if name not in from_file and value != (_POOL_DEFAULTS | of_logs)[name]:
            yield f"--{name.replace('_', '-')}"
            yield ",".join(str(each).removesuffix(".0") for each in listed(value))
