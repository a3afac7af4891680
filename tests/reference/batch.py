"""The rules of docs/scheduling.md in plain Python: slow, obvious, and sharing nothing with bide."""

import math
from dataclasses import dataclass


@dataclass(eq=False)
class Job:
    arrival: int
    submit: int
    run: int
    request: int
    procs: int
    user: int = -1
    start: int | None = None
    backfilled: bool = False
    rejections: int = 0


def _log_s(s):
    return math.log10(max(s, 1))


# Of request r, width n, submit time s and wait w.
ORDERS = {
    "fcfs": lambda r, n, s, w: s,
    "lcfs": lambda r, n, s, w: -s,
    "sjf": lambda r, n, s, w: r,
    "ljf": lambda r, n, s, w: -r,
    "narrowest": lambda r, n, s, w: n,
    "widest": lambda r, n, s, w: -n,
    "saf": lambda r, n, s, w: r * n,
    "laf": lambda r, n, s, w: -r * n,
    "srf": lambda r, n, s, w: r / n,
    "f1": lambda r, n, s, w: math.log10(r) * n + 870 * _log_s(s),
    "f2": lambda r, n, s, w: math.sqrt(r) * n + 25600 * _log_s(s),
    "f3": lambda r, n, s, w: r * n + 6.86e6 * _log_s(s),
    "f4": lambda r, n, s, w: r * math.sqrt(n) + 5.3e5 * _log_s(s),
    "wfp3": lambda r, n, s, w: -((w / r) * (w / r) * (w / r)) * n,
    "unicep": lambda r, n, s, w: -w / (math.log2(max(n, 2)) * r),
}


def fit_rule(scheduler, job):
    """An inspector answers True to accept."""
    return job.procs <= scheduler.free


class Scheduler:
    def __init__(
        self,
        rows,
        procs,
        discipline="easy",
        order="fcfs",
        commit=False,
        starve=None,
        backfill=None,
        inspector=None,
        zero=0,
    ):
        """`rows` are (submit, run, request, procs), in arrival order."""
        self.jobs = [Job(arrival, *row) for arrival, row in enumerate(rows)]
        self.discipline, self.order, self.backfill_order = discipline, order, backfill
        self.commit, self.starve, self.inspector, self.zero = commit, starve, inspector, zero
        self.now, self.free = 0, procs
        self.waiting, self.running = [], []
        self.held = self.wake = None

    def run(self):
        to_come = self.jobs[::-1]
        while to_come or self.waiting:
            times = [job.start + job.run for job in self.running]
            if to_come:
                times.append(to_come[-1].submit)
            if self.wake is not None:
                times.append(self.wake)
            self.now, self.wake = min(times), None
            for job in [job for job in self.running if job.start + job.run == self.now]:
                self.running.remove(job)
                self.free += job.procs
            while to_come and to_come[-1].submit == self.now:
                self.waiting.append(to_come.pop())
            self.decide()
        return self.jobs

    def key(self, order, job):
        key = ORDERS[order](job.request, job.procs, job.submit - self.zero, self.now - job.submit)
        return key, job.arrival

    def rank(self, job):
        if job is self.held:
            return 0, 0, 0
        if self.starve is not None and self.now - job.submit >= self.starve:
            return 1, 0, job.arrival
        return 2, *self.key(self.order, job)

    def start(self, job):
        job.start = self.now
        self.free -= job.procs
        self.waiting.remove(job)
        self.running.append(job)

    def decide(self):
        queue = sorted(self.waiting, key=self.rank)
        while queue:
            head = queue.pop(0)
            inspected = self.inspector and head is not self.held and head.rejections < 72
            if inspected and not self.inspector(self, head):
                head.rejections += 1
                self.wake = self.now + 600
                return
            if head.procs > self.free:
                if self.commit:
                    self.held = head
                if self.discipline == "easy":
                    self.backfill(head, queue)
                return
            self.start(head)
            self.held = None

    def shadow(self, head):
        """When the head fits if running jobs last as requested, and what is spare then."""
        ends = sorted((job.start + job.request, job.procs) for job in self.running)
        free = self.free
        for time, procs in ends:
            free += procs
            if free >= head.procs:
                return time, self.free + sum(n for end, n in ends if end <= time) - head.procs
        raise AssertionError("the head can never fit")

    def backfill(self, head, behind):
        shadow, spare = self.shadow(head)
        if self.backfill_order:
            behind = sorted(behind, key=lambda job: self.key(self.backfill_order, job))
        for job in behind:
            if job.procs > self.free:
                continue
            if self.now + job.request > shadow:
                if job.procs > spare:
                    continue
                spare -= job.procs
            job.backfilled = True
            self.start(job)
