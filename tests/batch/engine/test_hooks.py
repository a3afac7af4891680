"""The event loop runs a machine model that it does not import."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bide.batch.engine import hooks, loop
from bide.batch.engine.loop import State, Stop, advance
from bide.batch.engine.rules.queue_order import enqueue
from bide.batch.engine.rules.sorted_queue import NOWHERE, find, remove
from bide.batch.engine.rules.view import (
    LOOP_FIELDS,
    NEVER,
    NO_JOB,
    NOT_STARTED,
    report_preemption,
    report_start,
)
from bide.batch.engine.state import engine_log, new_state
from bide.batch.engine.truth import new_truth, pop_end, push_end, remove_end
from bide.batch.policy.spec import parse_policy
from bide.runtime import compiled
from bide.runtime.compiled import inlined, kernel, one, record
from tests.helpers import workload

URGENT, HELD, RELEASED_AT = 1, 2, 100


class NodesView(NamedTuple):
    """One job per node. One user's jobs preempt the job on node 0, and another's are held."""

    machine: Any
    jobs: Any
    reports: Any
    nodes: Any


@inlined
def reset(view):
    for node in range(len(view.nodes)):
        view.nodes[node] = NO_JOB


@inlined
def release(view, job, run):
    view.nodes[view.jobs[job].node], view.jobs[job].end = NO_JOB, view.machine.now
    view.machine.ended += 1


@inlined
def reveal(view, job, log, row):
    view.jobs[job].start, view.jobs[job].user = NOT_STARTED, log.user_ids[log.user[row]]
    return False


@inlined
def schedule(view):
    for job in range(view.machine.arrived):
        details = view.jobs[job]
        if details.start != NOT_STARTED or (
            details.user == HELD and view.machine.now < RELEASED_AT
        ):
            continue
        if details.user == URGENT and view.nodes[0] != NO_JOB:
            report_preemption(view, view.nodes[0])
            view.jobs[view.nodes[0]].start, view.nodes[0] = NOT_STARTED, NO_JOB
        for node in range(len(view.nodes)):
            if view.nodes[node] == NO_JOB:
                view.nodes[node], details.node, details.start = job, node, view.machine.now
                report_start(view, job)
                break
    return hooks.NO_QUESTION


hooks.register(
    NodesView,
    hooks.MachineModel(
        reset=reset,
        begin_instant=lambda view, has_event: None,
        release=release,
        after_ends=lambda view: None,
        reveal=reveal,
        admit=lambda view, job: None,
        schedule=schedule,
        answer=lambda view, action: None,
        finished=lambda view: view.machine.ended == view.machine.arrived,
        next_wake_up=lambda view: RELEASED_AT if view.machine.now < RELEASED_AT else NEVER,
        effort=lambda view: 0,
    ),
)


def test_a_second_machine_model_may_preempt_and_hold_jobs(monkeypatch):
    # The toy is not among the sources that name the cache, so its machine code must stay out.
    monkeypatch.setattr(compiled, "cache_folder", lambda: None)
    restart, run = kernel(loop.restart.py_func), kernel(advance.py_func)
    rows = [(0, 50, 50, 1, 0), (0, 30, 30, 1, 0), (10, 5, 5, 1, URGENT), (12, 5, 5, 1, HELD)]
    view = NodesView(
        machine=one(record(**LOOP_FIELDS, ended="i8")),
        jobs=np.zeros(4, record(start="i8", end="i8", user="i8", node="i8")),
        reports=np.zeros(4, np.int64),
        nodes=np.zeros(2, np.int64),
    )
    state = State(new_truth(engine_log(workload(rows, 2)), 2), view)
    restart(state, 0, 4)
    view.machine["watched"], waited_at = 0, []
    while (stop := run(state)) == Stop.WATCHED:
        waited_at.append(view.machine["now"])
    assert (stop, waited_at) == (Stop.FINISHED, [10, 12])
    assert view.jobs[["start", "end"]].tolist() == [(15, 65), (0, 30), (10, 15), (100, 105)]
    assert "bide5batch6engine5rules4pool" not in run.inspect_llvm(run.signatures[0])


_push = kernel(lambda truth, time, job: push_end(truth, time, job))
_pop = kernel(lambda truth: pop_end(truth))
_cancel = kernel(lambda truth, job: remove_end(truth, job))


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=1, max_size=30))
def test_any_end_can_be_cancelled(ends):
    truth = new_truth(engine_log(workload([(0, 1, 1, 1)], 1)), len(ends))
    for job, (time, _) in enumerate(ends):
        _push(truth, time, job)
    for job in [job for job, (_, removed) in enumerate(ends) if removed] * 2:
        _cancel(truth, job)
    kept = sorted((time, job) for job, (time, removed) in enumerate(ends) if not removed)
    assert [_pop(truth) for _ in range(truth.cursor["running"])] == [job for _, job in kept]


_find = kernel(lambda queue, job: find(queue, job))
_take_out = kernel(lambda queue, position: remove(queue, position))
_put_back = kernel(lambda view, job: enqueue(view, job))


def test_a_job_that_starves_while_out_of_the_queue_returns_to_the_front():
    rows = [(0, 100, 100, 1), (1, 50, 50, 1), (2, 10, 10, 1), (8, 1, 1, 1)]
    state = new_state(workload(rows, 1), parse_policy("strict:sjf,starve=5"))
    view = state.visible
    view.machine["watched"] = 1
    assert advance(state) == Stop.WATCHED
    _take_out(view.queue, 0)
    assert _find(view.queue, 1) == NOWHERE
    view.machine["watched"] = 3
    while view.machine["now"] < 8:
        assert advance(state) == Stop.WATCHED
    _put_back(view, 1)
    view.machine["watched"] = NO_JOB
    assert advance(state) == Stop.FINISHED
    assert view.jobs["start"].tolist() == [0, 100, 150, 160]
