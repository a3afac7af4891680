"""A slow reference scheduler of DAG jobs, written from docs/dag.md and the rules below.

It recomputes every count from scratch, where the engine updates its counts incrementally.

A stage is open once its parents have started all their tasks, while it has tasks left to start.
It is ready if its parents have also finished and it is not idling. A job's demand is the unstarted
tasks of its open stages that are not idling. It holds the executors that run or wait at it.

An executor that finishes a stage, or reaches a job, waits there. If more wait than the job's
demand, the one that has waited longest is freed. A move to a job cannot be called off.

At one instant, tasks and moves end first, by executor number. Then the driver submits stages and
ends jobs, then jobs arrive, then idle slots end, and only then is there a decision.

A decision is an open stage, a limit and a number of idle blocks. With blocks, a ready stage that
has started no task idles, for at most ten blocks of a tenth of its length. Without blocks:

1. The job's waiting executors past the limit are freed.
2. If the stage is ready, the others start its tasks, the latest to come first.
3. Free executors set out for the job, the last freed first, until the held and moving ones reach
   the limit, or the waiting and moving ones reach the demand.

Under the five classic policies, executors that have just reached a job go to work there, and then
the jobs take turns. `fair` takes no executor back, and leaves spare ones free. Under `sjf-cp` and
`idle-rule`, a job that the free pool cannot fill takes waiting executors from longer jobs, longest
first, and a job without executors gains none while one of its stages idles.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

SECOND = 1_000_000


@dataclass(eq=False)
class Stage:
    job: "Job"
    number: int
    tasks: int
    mean: int
    points: list
    times: tuple = ()
    driver: int = 0
    """The driver's time before it submits the stage."""
    cores: int = 1
    spark_job: int = 0
    pool: int = 0
    submit_at: int | None = None
    submitted: bool = False
    parents: list = field(default_factory=list)
    started: int = 0
    finished: int = 0
    idle_until: int | None = None
    blocks: int = 0
    delay: int = 0

    @property
    def length(self):
        return math.ceil(self.tasks / self.job.pool) * self.mean

    @cached_property
    def path(self):
        below = [other.path for other in self.job.stages if self in other.parents]
        return self.length + max(below, default=0)

    @property
    def wants(self):
        opened = all(parent.started == parent.tasks for parent in self.parents)
        opened = self.submitted if self.driver else opened
        return self.tasks - self.started if opened and self.idle_until is None else 0

    @property
    def ready(self):
        return self.wants and all(parent.finished == parent.tasks for parent in self.parents)

    def time(self, task, wave, held):
        if self.times:
            return self.times[task * len(self.times) // self.tasks]
        if not self.points:
            return self.mean
        times = [(point[0], point[1 + wave]) for point in self.points]
        below = max((each for each in times if each[0] <= held), default=times[0])
        above = min((each for each in times if each[0] >= held), default=times[-1])
        if below == above:
            return below[1]
        return below[1] + (above[1] - below[1]) * (held - below[0]) // (above[0] - below[0])


@dataclass(eq=False)
class Job:
    number: int
    arrival: int | None
    pool: int
    tail: int = 0
    pause: int = 0
    after: tuple = ()
    """The events that it waits for: how many jobs back, and 0 for its arrival or 1 for its end."""
    ends_at: int | None = None
    stages: list = field(default_factory=list)
    line: list = field(default_factory=list)
    """Its waiting executors, longest first."""
    finish: int | None = None

    @property
    def work(self):
        return max(sum(stage.tasks * stage.mean for stage in self.stages), 1) / (1000 * SECOND)

    @property
    def unstarted_work(self):
        return sum((stage.tasks - stage.started) * stage.mean for stage in self.stages)

    @property
    def demand(self):
        return sum(stage.wants for stage in self.stages)


@dataclass(eq=False)
class Executor:
    number: int
    job: Job | None = None
    stage: Stage | None = None
    moving: bool = False
    end: int | None = None
    since: int | None = None
    begin: int = 0
    tasks: int = 0
    task: int = 0


class Pool:
    """`jobs` are (arrival, [(tasks, mean, points, parents)]). `spans` is the whole outcome.

    A stage may end in a dict of other fields, and the first of a job in another one for the job.
    """

    by_task, wake = False, None

    def __init__(self, jobs, executors, move_cost):
        self.executors = [Executor(number) for number in range(executors)]
        self.free, self.move_cost, self.now = self.executors[::-1], move_cost, 0
        self.jobs, self.present, self.spans, self.joined = [], [], [], {}
        for number, (arrival, stages) in enumerate(jobs):
            job = Job(number, arrival, executors, **dict(*stages[0][5:]))
            job.arrival = None if job.after else arrival
            job.stages = [Stage(job, n, *s[:3], **dict(*s[4:5])) for n, s in enumerate(stages)]
            for stage, given in zip(job.stages, stages, strict=True):
                stage.parents = [job.stages[parent] for parent in given[3]]
            self.jobs.append(job)
        self.arrived = []

    def held(self, job):
        return sum(each.job is job and not each.moving for each in self.executors)

    def moving(self, job):
        return sum(each.job is job and each.moving for each in self.executors)

    def room(self, job, limit):
        return max(0, min(limit - self.held(job), job.demand - len(job.line)) - self.moving(job))

    def advance(self):
        """Run to the next instant that needs a decision. Return False if there is none."""
        for each in self.executors:
            if each.stage and each.end is None:
                wave = 1 if each.since == self.now else 0
                each.end = self.now + each.stage.time(each.task, wave, self.held(each.job))
        stirred = False
        while True:
            self._drive()
            stages = [stage for job in self.jobs for stage in job.stages]
            events = [(e.end, 0, e.number, e) for e in self.executors]
            events += [(s.submit_at, 1, n, s) for n, s in enumerate(stages) if not s.submitted]
            events += [(j.ends_at, 2, n, j) for n, j in enumerate(self.arrived) if j.finish is None]
            events += [(j.arrival, 3, j.number, j) for j in self.jobs if j not in self.arrived]
            events += [(s.idle_until, 4, n, s) for n, s in enumerate(stages)]
            events = [each for each in [*events, (self.wake, 5, 0, None)] if each[0] is not None]
            if not events or (stirred and min(events)[0] > self.now):
                return stirred
            self.now, kind, _, whose = min(events)
            if kind == 0:
                stirred |= self._end(whose)
                continue
            if kind == 1:
                whose.submitted = True
            elif kind == 2:
                whose.finish = self.now
            elif kind == 3:
                self.present.append(whose)
                self.arrived.append(whose)
            elif kind == 4:
                whose.idle_until = None
            else:
                self.wake = None
            stirred = True

    def _drive(self):
        """Set the time of each submission and arrival that now waits for nothing else."""
        for stage in (stage for job in self.present for stage in job.stages):
            if stage.submit_at is None and all(p.finished == p.tasks for p in stage.parents):
                stage.submit_at, stage.submitted = self.now + stage.driver, not stage.driver
        for job in (each for each in self.jobs if each.arrival is None):
            awaited = [(self.jobs[job.number - back], end) for back, end in job.after]
            if all(j.finish is not None if end else j in self.arrived for j, end in awaited):
                job.arrival = self.now + job.pause

    def _end(self, executor):
        job, stage = executor.job, executor.stage
        if stage:
            stage.finished += 1
            if stage.started < stage.tasks and not self.by_task:
                executor.end = self.now + stage.time(stage.started, 2, self.held(job))
                stage.started += 1
                executor.tasks += 1
                return False
            if all(each.finished == each.tasks for each in job.stages):
                job.ends_at = self.now + job.tail
                self.present.remove(job)
        else:
            self.joined[job] = self.now
        where = (executor.number, job.number, stage.number if stage else -1)
        self.spans.append((*where, executor.begin, self.now, executor.tasks))
        executor.since = self.now if stage else None
        executor.stage, executor.moving, executor.end = None, False, None
        job.line.append(executor)
        self.release(job, len(job.line) - (0 if self.by_task else job.demand))
        return True

    def release(self, job, count):
        for _ in range(min(count, len(job.line))):
            self.free.append(job.line.pop(0))
            self.free[-1].job = None

    def start(self, stage):
        while stage.ready and stage.job.line:
            executor = stage.job.line.pop()
            executor.stage, executor.begin, executor.tasks = stage, self.now, 1
            executor.task = stage.started
            stage.started += 1

    def join(self, job, limit):
        while self.free and self.room(job, limit):
            executor = self.free.pop()
            executor.job, executor.moving, executor.end = job, True, self.now + self.move_cost
            executor.begin, executor.tasks = self.now, 0

    def idle(self, stage, blocks):
        """Idle the stage. Return False if it may not idle."""
        blocks = min(blocks, 10 - stage.blocks)
        if not (blocks and stage.ready and stage.started == 0):
            return False
        stage.blocks += blocks
        stage.idle_until = self.now + blocks * stage.length // 10
        self.spans.append((-1, stage.job.number, stage.number, self.now, stage.idle_until, 0))
        self.release(stage.job, len(stage.job.line) - stage.job.demand)
        return True

    def apply(self, stage, limit, blocks):
        if not self.idle(stage, blocks):
            self.release(stage.job, self.held(stage.job) - limit)
            self.start(stage)
            self.join(stage.job, limit)


class Classic(Pool):
    def run(self, name, alpha=0, c=1, beta=0, k=0):
        self.name, self.alpha, self.c, self.beta = name, alpha, c, beta
        self.shortest = name in ("sjf-cp", "idle-rule")
        for job in self.jobs:
            first = max(
                (s for s in job.stages if not s.parents), key=lambda s: s.path * self.shortest
            )
            first.delay = k if first.length >= 10 * SECOND else 0
        while self.advance():
            self._decide()
        return self

    def _decide(self):
        order = sorted(self.present, key=lambda job: job.unstarted_work * self.shortest)
        limits = {job: self._limit(job) for job in order}
        for job in order:
            if self.joined.get(job) == self.now:
                self._employ(job, limits[job])
        for place, job in enumerate(order):
            self._employ(job, limits[job])
            donors = order[:place:-1] if self.shortest else []
            offered = self.free or any(donor.line for donor in donors)
            if not (offered and self.room(job, limits[job])) or self._held_back(job):
                continue
            if (best := self._best(job)) and self._delay(best) and self._held_back(job):
                continue
            for donor in donors:
                self.release(donor, self.room(job, limits[job]) - len(self.free))
            self.join(job, limits[job])

    def _employ(self, job, limit):
        if self.shortest:
            self.release(job, self.held(job) - limit)
        while job.line and (best := self._best(job)):
            if not self._delay(best):
                self.start(best)

    def _delay(self, stage):
        blocks, stage.delay = stage.delay, 0
        return self.idle(stage, blocks)

    def _held_back(self, job):
        idles = any(stage.idle_until is not None for stage in job.stages)
        return idles and not any(each.job is job for each in self.executors)

    def _best(self, job):
        ready = [stage for stage in job.stages if stage.ready]
        return max(ready, key=lambda stage: stage.path * self.shortest, default=None)

    def _limit(self, job):
        size = len(self.executors)
        if self.name == "fifo":
            return size
        if self.shortest:
            return min(max(int(self.c * job.work**self.beta + 0.5), 1), size)
        active = [j for j in self.present if any(s.started < s.tasks for s in j.stages)]
        total = sum(each.work**self.alpha for each in active)
        return max(math.ceil(size * job.work**self.alpha / (total or 1) - 1e-9), 1)
