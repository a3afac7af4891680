"""Task graphs, event by event: nothing is known of a task until a worker has really ended it.

docs/tasks.md has the model and the policies. These rules settle what it leaves open:

- At one instant, tasks end and start before the dispatcher acts.
- Under `steal`, tasks without parents go to each worker in turn, and stealing costs the dispatcher
  nothing. Of the workers that are idle at one instant, those with tasks of their own go first.
- `heft` ranks a task by the longest path from it, where an edge counts the transfer cost times its
  parent's weight. It fixes only the workers, and fills no gaps, since FIFO queues could not keep
  that order.
"""

import math


class Scheduler:
    def __init__(self, weights, parents, workers, dispatch_cost, transfer_cost, steals=False):
        self.weights, self.parents, self.steals = weights, parents, steals
        self.dispatch = dispatch_cost * (sum(weights) / len(weights))
        self.transfer_cost, self.workers = transfer_cost, range(workers)
        self.queues = [[] for _ in self.workers]
        self.running = [None] * workers
        self.worker, self.start, self.end, self.ended = {}, {}, {}, set()
        self.now, self.turn = 0.0, 0

    def run(self, choose):
        """Each task's worker, start and end."""
        undispatched = set(range(len(self.weights)))
        while undispatched:
            ready = [task for task in undispatched if self.ended.issuperset(self.parents[task])]
            if not ready:
                self.work_until(self.next_end())
                continue
            task = min(ready, key=lambda task: (self.ready_time(task), task))
            undispatched.remove(task)
            self.work_until(self.now + self.dispatch)
            self.worker[task] = choose(self, task)
            self.queues[self.worker[task]].append(task)
            self.work_until(self.now)
        self.work_until(math.inf)
        return [(self.worker[t], self.start[t], self.end[t]) for t in range(len(self.weights))]

    def ready_time(self, task):
        return max((self.end[parent] for parent in self.parents[task]), default=0.0)

    def next_end(self):
        return min((self.end[task] for task in self.running if task is not None), default=None)

    def work_until(self, time):
        while True:
            for worker, task in enumerate(self.running):
                if task is not None and self.end[task] <= self.now:
                    self.running[worker] = None
                    self.ended.add(task)
            if self.start_one():
                continue
            if self.next_end() is None or self.next_end() > time:
                self.now = time
                return
            self.now = self.next_end()

    def start_one(self):
        idle = [worker for worker in self.workers if self.running[worker] is None]
        if own := [worker for worker in idle if self.queues[worker]]:
            worker, task = own[0], self.queues[own[0]].pop(0)
        elif self.steals and idle and any(self.queues):
            worker, task = idle[0], max(self.queues, key=len).pop()
        else:
            return False
        self.running[worker], self.worker[task], self.start[task] = task, worker, self.now
        self.end[task] = self.now + self.lasts(task, worker)
        return True

    def transfer(self, task, worker):
        return sum(self.weights[p] for p in self.parents[task] if self.worker[p] != worker)

    def lasts(self, task, worker):
        return self.weights[task] + self.transfer_cost * self.transfer(task, worker)

    def free_at(self, worker):
        time = self.now if self.running[worker] is None else self.end[self.running[worker]]
        for task in self.queues[worker]:
            time += self.lasts(task, worker)
        return time

    def waiting(self, worker):
        return sum(self.lasts(task, worker) for task in self.queues[worker])


def round_robin(it, task):
    it.turn += 1
    return (it.turn - 1) % len(it.workers)


def least_loaded(it, task):
    return min(it.workers, key=lambda worker: it.free_at(worker) - it.now)


def affinity(penalty):
    return lambda it, task: min(
        it.workers, key=lambda w: it.free_at(w) + it.lasts(task, w) + penalty * it.transfer(task, w)
    )


def with_heaviest_parent(it, task):
    if not it.parents[task]:
        return round_robin(it, task)
    return it.worker[max(sorted(it.parents[task]), key=it.weights.__getitem__)]


def heft(it, task):
    tasks = range(len(it.weights))

    def rank(task):
        children = (rank(child) for child in tasks if task in it.parents[child])
        edge = it.transfer_cost * it.weights[task]
        return it.weights[task] + max((edge + below for below in children), default=0)

    def depth(task):
        return max((depth(parent) + 1 for parent in it.parents[task]), default=0)

    if not hasattr(it, "fixed"):
        plan = Scheduler(it.weights, it.parents, len(it.workers), 0, it.transfer_cost)
        free = [0.0] * len(it.workers)
        for each in sorted(tasks, key=lambda task: (-rank(task), depth(task))):
            ends = [max(free[w], plan.ready_time(each)) + plan.lasts(each, w) for w in it.workers]
            plan.worker[each] = ends.index(min(ends))
            plan.end[each] = free[plan.worker[each]] = min(ends)
        it.fixed = plan.worker
    return it.fixed[task]


POLICIES = {
    "round-robin": round_robin,
    "least-loaded": least_loaded,
    "eft": affinity(0),
    "affinity": affinity(3),
    "affinity,penalty=0.5": affinity(0.5),
    "steal": with_heaviest_parent,
    "heft": heft,
}
