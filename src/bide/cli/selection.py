"""The flags of commands on batch logs: which jobs to take, how to read them, and the report.

Under --anonymize, the value of a flag is shown only if its declaration has `SAFE_TO_SHOW`.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

from cyclopts import Parameter

from bide.batch.agents.model import Model
from bide.batch.policy.spec import Policy, is_built_in_spec, parse_policy
from bide.batch.studies.comparison import GROUPINGS
from bide.batch.studies.report import BatchReport
from bide.batch.studies.trial import Trial, parse_windows, require_trim, what_ifs
from bide.batch.workload.columns import MAX_PROCS
from bide.batch.workload.formats.fields import JobColumns
from bide.batch.workload.formats.files import read_log
from bide.batch.workload.jobs import Workload
from bide.batch.workload.on_site import needs_pool, notes_of
from bide.batch.workload.scope import Scope
from bide.cli import app
from bide.cli.help_page import JOBS, OUTPUT, POOL, READING
from bide.cli.options import ReportFlags, numbers, one_or_several
from bide.cli.terminal import ARGUMENTS
from bide.common.arguments import names_in, parse_part
from bide.common.errors import InputError, require_name, require_number, require_seed, require_whole
from bide.common.progress import Progress
from bide.io.tables.spelling import Spelling
from bide.render.report import SAFE_TO_SHOW, Report, SafeToShow
from bide.slurm.inference.log import Log
from bide.slurm.site.config import Config, read_config
from bide.slurm.site.model import Site
from bide.slurm.site.nodes import machine_size
from bide.slurm.site.policy import SitePolicy, site_policy
from bide.slurm.studies.inferred import read_inputs
from bide.slurm.studies.reading import hinting_at_site, read_on_site, site_folders, timezone_of
from bide.slurm.studies.workload import POOL_OPTIONS, refuse_on_site

_POOL, _READING = Parameter(group=POOL), Parameter(group=READING)
_REFUSED = Parameter(show=False)  # still parsed, so that the error can say what to do instead
Each = TypeVar("Each")  # a policy, a model, an agent or a training

_NO_LOG = "name a job log: a file, several files or a folder. See --help."
_LOAD_RANGE = (0.001, 1000)  # that of `Workload.with_load`, checked here before the log is read
_POLICY_IS_SAFE = SafeToShow(when=is_built_in_spec)  # a path, or a plugin's order, may hold a name

OnePolicy = Annotated[str | None, Parameter(alias="-p"), _POLICY_IS_SAFE]
Policies = Annotated[list[str] | None, Parameter(alias="-p"), _POLICY_IS_SAFE]
By = Annotated[
    list[str] | None,
    Parameter(
        help=f"Also break the waits down by any of {', '.join(GROUPINGS)}, separated by commas. "
        "Width is a job's size, and request is its time limit."
    ),
    SAFE_TO_SHOW,
]


@Parameter(name="*", group=JOBS)
@dataclass(frozen=True, kw_only=True)
class Selection:
    site: str | None = None
    """The site that the log's jobs ran on: a folder of Slurm's files, or a slurm.conf. An exported
    or calibrated folder needs no --site."""
    procs: Annotated[list[str] | None, _POOL, SAFE_TO_SHOW] = None
    """The number of processors, in place of the log's. compare, replay and sweep take several, like
    128,160."""
    load: Annotated[list[str] | None, SAFE_TO_SHOW] = None
    """Make the jobs arrive this many times as fast, like 1.2. compare, replay, sweep and whatif
    take several, like 1,1.2. Default: 1."""
    partition: Annotated[list[str] | None, _POOL] = None
    """Use only the jobs of these partitions or queues, separated by commas."""
    since: Annotated[str | None, SAFE_TO_SHOW] = None
    """Use only the jobs that arrive at or after this date, like 2024-03-01, or this long into the
    log, like 30d."""
    until: Annotated[str | None, SAFE_TO_SHOW] = None
    """Use only the jobs that arrive before this date or time."""
    part: Annotated[str, SAFE_TO_SHOW] = "0:1"
    """Use only the jobs from fraction A to fraction B of the log. The first half is 0:0.5."""
    resource: Annotated[str | None, _POOL, SAFE_TO_SHOW] = None
    """What a job's size is counted in: cpus, nodes or gpus. Default: cpus."""
    slurm_config: Annotated[str | None, _POOL] = None
    """Your slurm.conf, or the output of 'scontrol show config'. The policy that is nearest to it
    becomes the baseline."""
    downtime: Annotated[str | None, _POOL] = None
    """A CSV file of times when processors are out of service, with rows of begin, end and
    processors, like 30d,31d,all."""
    exact_requests: bool = False
    """Replace each job's time limit by its true run time, which no real scheduler knows."""
    anonymize: Annotated[bool, Parameter(group=OUTPUT)] = False
    """Replace the names of users, accounts, partitions, applications and files in the output."""
    columns: Annotated[str | None, _READING] = None
    """Say which column holds which field, and in which unit, like
    submit=queued_at,request=Timelimit:min. The field request is the time limit, run is the run
    time, and procs is the CPUs. For a file without a header, list all its columns in order."""
    timezone: Annotated[str | None, _READING, SAFE_TO_SHOW] = None
    """The time zone of dates that give none, like Europe/Berlin."""
    dates: Annotated[str | None, _READING, SAFE_TO_SHOW] = None
    """How to read ambiguous dates: day-first, month-first, spreadsheet or seconds."""
    decimal: Annotated[str | None, _READING, SAFE_TO_SHOW] = None
    """The decimal mark of ambiguous numbers such as 1,500: point or comma."""

    @property
    def sizes(self) -> list[int]:
        for each in self.procs or ():  # 1,500 is more likely one number than two sizes
            if re.fullmatch("[1-9](,[0-9]{3})+", each.strip()):
                raise one_or_several("procs", each)
        sizes = numbers("procs", self.procs, int, "128 or 128,160")
        for size in sizes:
            require_whole("procs", size, 1, MAX_PROCS)
        return sizes

    @property
    def loads(self) -> list[float]:
        loads = numbers("load", self.load, float, "1.1 or 1,1.1")
        for load in loads:
            require_number("load", load, *_LOAD_RANGE)
        return loads or [1.0]

    @property
    def has_lists(self) -> bool:
        return len(self.sizes) > 1 or len(self.loads) > 1

    @property
    def files(self) -> list[str | None]:
        """The input files that these flags name."""
        return [self.downtime, self.slurm_config, self.site]

    @cached_property
    def nearest(self) -> SitePolicy | None:
        """The one-pool policy that is nearest to --slurm-config."""
        site = self.config and site_policy(self.config, len(names_in(self.partition)))
        if site and self.anonymize:  # a value may be a path, or name a licence
            bare = {key.partition("=")[0]: lacks for key, lacks in site.unmodelled.items()}
            return site._replace(unmodelled=bare)
        return site

    def on_site(self, logs: Sequence[str]) -> bool:
        """Tell whether these logs run on a site. If so, refuse the flags that only a pool takes."""
        if self.site is None and not site_folders(logs):
            return False
        refuse_on_site(**{name: getattr(self, name) for name in POOL_OPTIONS})
        return True

    def require_pool(self, logs: Sequence[str], command: str) -> None:
        if self.site is not None or site_folders(logs):
            raise needs_pool(command)

    def read(self, logs: Sequence[str], progress: Progress) -> Workload:
        """Read the logs, for a command that takes one machine size and one load."""
        if self.has_lists:
            raise InputError(
                "this command takes no lists for --procs and --load. Give one of each."
            )
        return self.at_smallest(logs, progress).with_load(self.loads[0])

    def inputs(self, logs: Sequence[str], progress: Progress) -> tuple[Log, Site | None]:
        """Read any log, and whatever there is of its site, for a command that infers the rest."""
        if not logs:
            raise InputError(_NO_LOG)
        refuse_on_site(**{n: getattr(self, n) for n in ("partition", "downtime", "slurm_config")})
        if len(self.sizes) > 1:
            raise InputError("this command takes no list for --procs. Give one size.")
        return read_inputs(
            logs,
            self.site,
            (self.since, self.until),
            JobColumns(self.columns, self.resource),
            Spelling(self.dates, self.decimal, self.timezone),
            progress,
            procs=min(self.sizes, default=None),
        )

    def trials(
        self, logs: Sequence[str], windows: str | None, seed: int, trim: float, progress: Progress
    ) -> list[Trial]:
        """Read the logs, and return one trial for each machine size and load."""
        logged = self.at_smallest(logs, progress)
        if not self.has_lists:
            return [Trial(logged.with_load(self.loads[0]), windows, seed, trim, logged)]
        return what_ifs(Trial(logged, windows, seed, trim), self.sizes or None, self.loads)

    def settings(
        self, seed: int = 0, windows: str | None = None, trim: float = 0
    ) -> dict[str, Any]:
        """Check these flags before the log is read, and return them as --json prints them."""
        require_seed(seed)
        require_trim(trim)
        texts = {"partition": names_in(self.partition) or None} | self._texts()
        return {
            "seed": seed,
            "part": parse_part(self.part),
            "procs": self.sizes or None,
            "load": self.loads,
            **self._hiding(texts, "…"),
            "exact_requests": self.exact_requests,
            "windows": parse_windows(windows),
            "trim": trim,
        }

    def flags(self) -> list[str]:
        """Return the flags that choose the same jobs and machine again, all but --part."""
        lists = {n: ",".join(getattr(self, n) or ()) for n in ("procs", "load", "partition")}
        words = []
        for name, value in self._hiding(lists | self._texts(), "NAME").items():
            words += [f"--{name.replace('_', '-')}", value] if value else []
        return words + (["--exact-requests"] if self.exact_requests else [])

    def command(self) -> str:
        """Return the running command for a report to quote, without names under --anonymize."""
        words = ARGUMENTS.get()
        return shlex.join(["bide", *(without_names(words) if self.anonymize else words)])

    def report(self, flags: ReportFlags, inputs: Sequence[str]) -> Report | None:
        """Return the report to write on these jobs, for a command that draws no Gantt chart."""
        flags.require_apart([*inputs, *self.files])
        return Report.asked(flags.report, flags.charts, self.command())

    def anonymous(self, schedulers: Sequence[Each]) -> list[Each | Model]:
        """Under --anonymize, relabel the models as model1 and so on, since paths hold names."""
        models = [each for each in schedulers if isinstance(each, Model) and self.anonymize]
        return [
            replace(each, label=f"model{models.index(each) + 1}")
            if isinstance(each, Model) and models
            else each
            for each in schedulers
        ]

    def with_site(self, schedulers: Sequence[Each]) -> list[Each | Policy]:
        """Under --slurm-config, put the site's own policy first, and list it only once."""
        own = [parse_policy(self.nearest.policy)] if self.nearest else []
        return [*own, *(each for each in schedulers if each not in own)]

    def site_json(self, workload: Workload) -> dict[str, Any]:
        """Return the key that a site or --slurm-config adds to a JSON document."""
        site = notes_of(workload) or self.nearest
        return {"site": site._asdict()} if site else {}

    def _texts(self) -> dict[str, Any]:
        """Return the values of the optional flags that take one string."""
        types = get_type_hints(Selection)
        return {name: getattr(self, name) for name in types if types[name] == str | None}

    def _hiding(self, values: dict[str, Any], mask: str) -> dict[str, Any]:
        """Under --anonymize, replace by `mask` each value that was given and may hold a name."""
        types = {each.name: each.type for each in fields(Selection) if self.anonymize}
        hidden = [name for name in values if name in types and not _safety(types[name])]
        return values | {name: values[name] and mask for name in hidden}

    @cached_property
    def config(self) -> Config | None:
        return None if self.slurm_config is None else read_config(self.slurm_config)

    def at_smallest(self, logs: Sequence[str], progress: Progress) -> Workload:
        """Read the logs for the smallest machine, so that every size replays the same jobs."""
        if not logs:
            raise InputError(_NO_LOG)
        bounds, spelling = parse_part(self.part), Spelling(self.dates, self.decimal, self.timezone)
        columns, period = JobColumns(self.columns, self.resource), (self.since, self.until)
        workload: Workload
        if self.on_site(logs):
            workload = read_on_site(logs, self.site, period, columns, spelling, progress)
        else:
            size, partitions = min(self.sizes, default=None), names_in(self.partition)
            scope = Scope.of(size, partitions, *period, self.timezone)
            if self.nearest and self.config:
                scope = scope._replace(configured=partial(machine_size, self.config, partitions))
            with hinting_at_site(logs):
                workload = read_log(logs, scope, columns, spelling, progress)
        workload = (workload.anonymized() if self.anonymize else workload).part(*bounds)
        if self.downtime is not None:
            workload = workload.with_downtime(self.downtime)
        return workload.with_exact_requests() if self.exact_requests else workload


@dataclass(frozen=True, kw_only=True)
class _OfSite(Selection):
    """Leaves out of the help those flags that no command on a site takes."""

    partition: Annotated[list[str] | None, _REFUSED] = None
    slurm_config: Annotated[str | None, _REFUSED] = None
    downtime: Annotated[str | None, _REFUSED] = None


@dataclass(frozen=True, kw_only=True)
class SiteSelection(_OfSite):
    """The flags of a command that replays a site."""

    procs: Annotated[list[str] | None, _REFUSED, SAFE_TO_SHOW] = None
    resource: Annotated[str | None, _REFUSED, SAFE_TO_SHOW] = None


@dataclass(frozen=True, kw_only=True)
class RecordSelection(_OfSite):
    """The flags of a command that reads what really happened, and infers what it must."""

    procs: Annotated[list[str] | None, SAFE_TO_SHOW] = None
    """The machine's CPUs, if neither the log's node lists nor the site's files give them."""
    resource: Annotated[str | None, _READING, SAFE_TO_SHOW] = None
    load: Annotated[list[str] | None, _REFUSED, SAFE_TO_SHOW] = None
    exact_requests: Annotated[bool, _REFUSED] = False


WHOLE_LOG, WHOLE_SITE, WHOLE_RECORD = Selection(), SiteSelection(), RecordSelection()


@dataclass(frozen=True, kw_only=True)
class BatchReportFlags(ReportFlags):
    span: Annotated[str | None, SAFE_TO_SHOW] = None
    """The time that the report's Gantt chart covers, as two dates or like 30d,37d. Default: up to a
    week around the longest queue."""

    def of_jobs(self, jobs: Selection, inputs: Sequence[str]) -> BatchReport | None:
        """Return the report to write on these jobs, if any. It may not overwrite an input."""
        self.require_apart([*inputs, *jobs.files])
        timezone = timezone_of(inputs, jobs.site, jobs.timezone)
        return BatchReport.with_span(self.report, self.charts, self.span, jobs.command(), timezone)


NO_BATCH_REPORT = BatchReportFlags()


def groupings(by: list[str] | None) -> list[str]:
    for name in names_in(by):
        require_name("breakdown", name, GROUPINGS)
    return names_in(by)


def without_names(words: Sequence[str]) -> Iterator[str]:
    """Yield a command and its arguments, with NAME for each value that is not safe to show."""
    safety = {
        flag: _safety(argument.field_info.annotation)
        for argument in app[words[0]].assemble_argument_collection()
        for flag in argument.names
        if flag.startswith("-") and flag not in argument.negatives
    }
    yield words[0]
    for before, word in pairwise(words):
        found = re.fullmatch("(--[a-z_-]+|-[a-z])(?:(=)(.*))?", word, re.S)
        flag, equals, value = found.groups("") if found else ("", "", word)
        mark = safety.get((flag or before).replace("_", "-"))
        yield flag + equals + (value if not value or (mark and mark.when(value)) else "NAME")


def _safety(annotation: object) -> SafeToShow | None:
    """Return the mark in a flag's `Annotated` type, if it has one."""
    return next((each for each in get_args(annotation) if isinstance(each, SafeToShow)), None)
