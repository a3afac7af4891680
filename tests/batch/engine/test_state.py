from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide
from bide.batch.engine.loop import Stop, advance, apply, restart
from bide.batch.engine.simulation import schedule_of
from bide.batch.engine.state import new_state, state_bytes
from bide.batch.policy.spec import parse_policy
from tests.helpers import inspected_cases, replayed, setting, workload


def restored(state, saved):
    for target, source in zip(state_bytes(state), state_bytes(saved), strict=True):
        target[...] = source
    return state


def play(state, answers):
    """Give these answers, and then accept until the end."""
    answers = iter(answers)
    while (stop := advance(state)) != Stop.FINISHED:
        if stop == Stop.INSPECT:
            apply(state, next(answers, 0))
    schedule = schedule_of(state)
    return (schedule.submit + schedule.wait).tolist()


@settings(max_examples=200)
@given(inspected_cases(most_jobs=40))
def test_always_accepting_equals_the_base(case):
    state = new_state(*setting(*case), inspected=True)
    assert play(state, []) == replayed(*case)["start"].to_list()


@settings(max_examples=150)
@given(inspected_cases(most_jobs=40), st.lists(st.integers(0, 1), min_size=60, max_size=60))
def test_a_replay_copied_halfway_ends_the_same(case, answers):
    def fresh():
        return new_state(*setting(*case), inspected=True)

    half, state = len(case[0]) // 2, fresh()
    for answer in answers[:half]:
        if advance(state) == Stop.INSPECT:
            apply(state, answer)
    copy, saved = restored(fresh(), state), restored(fresh(), state)
    expected = play(fresh(), answers)
    play(state, [1, 1, 0, 1])  # the original goes another way, which must not touch the copies
    assert play(copy, answers[half:]) == expected
    restored(state, saved)
    assert play(state, answers[half:]) == expected


@pytest.mark.parametrize(
    "spec",
    ["easy:wfp3,commit=yes,starve=2h", "fattened:multifactor,predict=ratio,user_jobs=3", "dc:sjf"],
)
def test_a_reused_state_remembers_nothing(log, spec):
    log = log.with_downtime(
        [(log.jobs["submit"][job], log.jobs["submit"][job] + 9000, 20) for job in (50, 1100)]
    )
    state = new_state(log, parse_policy(spec), capacity=300)
    restart(state, 1100, 300)
    state.visible.machine["watched"] = bide.replay(log.window(1100, 300), spec)["wait"].arg_max()
    assert advance(state) == Stop.WATCHED  # amid a replay
    restart(state, 1000, 300)
    assert play(state, []) == bide.replay(log.window(1000, 300), spec)["start"].to_list()


def test_promises_survive_a_copy_of_the_state(log):
    part, policy = log.part(0, 0.1), parse_policy("pc:sjf")
    state, expected = new_state(part, policy), bide.replay(part, policy)
    state.visible.machine["watched"] = expected["wait"].arg_max()
    assert advance(state) == Stop.WATCHED
    copy = restored(new_state(part, policy), state)
    assert play(state, []) == play(copy, []) == expected["start"].to_list()


def test_a_long_replay_pauses_and_reports_progress():
    log, seen = bide.generate(30_000, utilization=3), []
    bide.replay(log, "easy:wfp3", progress=lambda _, done: seen.append(done))
    assert len(seen) > 3
    assert seen == sorted(seen)
    assert seen[0] < seen[-1] == 1


def test_jobs_that_the_kernel_could_not_survive_are_refused_before_it(log):
    for unsound in (replace(log, procs=1), replace(log, jobs=log.jobs.reverse())):
        with pytest.raises(bide.InputError, match="unsorted, or one cannot run"):
            bide.replay(unsound)


def test_many_jobs_running_at_once():
    rng = np.random.default_rng(0)
    rows = [(t // 3, run, run + 9, 1) for t, run in enumerate(rng.integers(1, 40, 20_000).tolist())]
    table = bide.replay(workload(rows, 50), "easy")
    events = np.concatenate([table["end"], table["start"]])
    in_use = np.repeat([-1, 1], len(table))[np.argsort(events, kind="stable")].cumsum()
    assert in_use.max() == 50
