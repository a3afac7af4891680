"""The two levels of DRAS. A picker is given the offered jobs, and answers with a place."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.reference.queueing import QueueScheduler


@dataclass
class PickScheduler(QueueScheduler):
    picker: Callable | None = None

    def starves(self, job):
        return self.starve is not None and self.now - job.submit >= self.starve

    def pick(self, jobs):
        offered = [job for job in jobs if not self.passed_over(job)][:50]
        if not offered:
            return None
        return offered[0 if self.starves(offered[0]) or len(offered) == 1 else self.picker(offered)]

    def decide(self):
        if self.held and self.passed_over(self.held):
            self.held = None
        oldest = next((job for job in self.waiting if not self.passed_over(job)), None)
        if self.held and self.starves(oldest):
            self.held = None
        while job := self.held or self.pick(self.waiting):
            self.held = None if self.fits(job) else job
            if self.held:
                break
            self.start(job)
        while self.held and (job := self.pick(self.may_backfill())):
            job.backfilled = True
            self.start(job)

    def may_backfill(self):
        plan, held, now = self.downtime_plan(), self.held, self.now
        for job in self.running:
            plan.add(job.start, self.expected_end(job), job.procs)
        time = plan.earliest(held.procs, held.predicted, now)
        if time == now:
            cleared = self.by_requests().earliest(held.procs, held.request, now)
            time = plan.earliest(held.procs, held.predicted, cleared)
        plan.add(time, time + held.predicted, held.procs)
        others = (job for job in self.waiting if job is not held and self.fits(job))
        return [job for job in others if plan.earliest(job.procs, job.predicted, now) == now]
