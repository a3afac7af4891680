from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bide
from bide.dag.agents.candidates import advance_to_candidates, decide, new_candidates
from bide.dag.agents.rollout import NO_RULE, agent_driver
from bide.dag.engine.loop import Stop
from bide.dag.engine.scenario import Purpose, Scenario
from bide.dag.engine.simulation import heuristic_driver, new_state, simulate, spans_of
from bide.dag.policy import Policy
from bide.dag.workload.graphs import SECOND
from bide.runtime.compiled import calling
from tests.dag.cases import as_tuples, cases, episode_of, random_params
from tests.reference.dag import Classic, Pool
from tests.reference.spark import Spark

_CAPS = {"c": st.sampled_from([1, 3, 20, 100]), "beta": st.sampled_from([-0.3, 0, 0.5, 1])}
OPTIONS = {
    "fifo": {},
    "fair": {},
    "weighted-fair": {"alpha": st.sampled_from([-2, -1, -0.3, 0.5, 1])},
    "sjf-cp": _CAPS,
    "idle-rule": _CAPS | {"k": st.integers(0, 10)},
}
RULE = Policy("idle-rule", c=30, beta=0.5, k=2)


def assert_sound(spans, jobs, move_cost):
    stays = {}
    for executor, job, stage, begin, end, tasks in spans:
        assert (jobs[job][0] if len(jobs[job][1][0]) == 4 else 0) <= begin <= end
        if executor >= 0 and stage >= 0:
            stays.setdefault((job, stage), []).append((begin, end, tasks))
    for number, (_, stages) in enumerate(jobs):
        for place, (tasks, _, _, parents, *_) in enumerate(stages):
            own = stays[number, place]
            assert sum(count for *_, count in own) == tasks  # so every job ends
            assert all(end <= min(own)[0] for p in parents for _, end, _ in stays[number, p])
            slots = [span for span in spans if span[:3] == (-1, number, place)]
            assert all(slot[4] <= min(own)[0] for slot in slots)
    for executor, its in groupby(spans, lambda span: span[0]):
        timed = sorted((span for span in its if span[3] < span[4]), key=lambda span: span[3])
        for before, after in pairwise(timed if executor >= 0 else ()):
            assert before[4] <= after[3]  # so no executor runs two tasks
            if before[1] != after[1] and after[2] >= 0:
                assert move_cost == 0


@pytest.mark.parametrize("name", OPTIONS)
@settings(max_examples=120)
@given(case=cases(spark=True), data=st.data())
def test_classic_policies_equal_the_reference(name, case, data):
    options = data.draw(st.fixed_dictionaries(OPTIONS[name]))
    episode, driver = episode_of(*case), heuristic_driver(Policy(name, **options))
    slow, spans = Classic(*case).run(name, **options), as_tuples(spans_of(episode, driver), episode)
    assert spans == sorted(slow.spans)
    assert list(simulate(episode, driver).jct) == [
        (j.finish - j.arrival) / SECOND for j in slow.jobs
    ]
    assert_sound(spans, case[0], case[2])


_POOLS = st.lists(
    st.tuples(st.integers(1, 3), st.integers(0, 4), st.booleans()), min_size=3, max_size=3
)
_DYNAMIC = {
    **dict.fromkeys(("cores", "backlog"), st.integers(1, 3)),
    **dict.fromkeys(("min", "initial", "idle", "startup"), st.integers(0, 3)),
    "ratio": st.sampled_from([1, 0.4]),
}


@pytest.mark.parametrize("dynamic", [{}, _DYNAMIC], ids=["fixed", "dynamic"])
@settings(max_examples=120)
@given(
    case=cases(spark=True),
    kind=st.sampled_from(["fifo", "fair", "shared", "pools"]),
    data=st.data(),
)
def test_sparks_policies_equal_the_reference(dynamic, case, kind, data):
    name, shared = "spark-fifo" if kind == "fifo" else "spark-fair", int(kind == "shared")
    policy = Policy(name, shared=shared, **data.draw(st.fixed_dictionaries(dynamic)))
    pools = () if kind == "fair" else data.draw(_POOLS)
    episode, driver = episode_of(*case, pools), heuristic_driver(policy)
    slow, outcome = (
        Spark(*case).run(name, pools, shared, policy.allocation),
        simulate(episode, driver),
    )
    spans = as_tuples(spans_of(episode, driver), episode)
    assert spans == sorted(slow.spans)
    assert list(outcome.jct) == [(job.finish - job.arrival) / SECOND for job in slow.jobs]
    assert outcome.core_seconds == pytest.approx(slow.core_time / SECOND, abs=1e-5)
    assert_sound(spans, case[0], case[2])


@settings(max_examples=150)
@given(case=cases(spark=True), seed=st.integers(0, 2**32))
def test_any_decisions_equal_the_reference(case, seed):
    rng, episode, slow = np.random.default_rng(seed), episode_of(*case), Pool(*case)
    state = new_state(episode, spans=20_000)
    view, candidates, rounds = state.visible, new_candidates(state.visible, 1.0), 0
    stages = [stage for job in slow.jobs for stage in job.stages]
    while (stop := calling(advance_to_candidates, state, candidates)()) == Stop.DECIDE:
        while rounds < candidates.cursor["round"]:
            rounds += slow.advance()
        assert slow.now == view.pool["now"]
        place, limit = int(rng.integers(candidates.cursor["count"])), int(rng.integers(case[1])) + 1
        blocks = int(rng.choice([0, 0, 0, 1, 4, 10]))
        chosen = stages[candidates.rows[place]]
        slow.apply(chosen, max(limit, slow.held(chosen.job) * candidates.cursor["again"]), blocks)
        calling(decide, view, candidates, place, limit, blocks)()
    while slow.advance():
        pass
    spans = as_tuples(state.truth.spans[: state.truth.counters["spans"]], episode)
    assert (stop, spans) == (Stop.FINISHED, sorted(slow.spans))
    assert_sound(spans, case[0], case[2])
    assert candidates.cursor["job_time"] == sum(job.finish - job.arrival for job in slow.jobs)


@settings(max_examples=150)
@given(case=cases(spark=True), seed=st.integers(0, 1000), base=st.sampled_from([RULE, NO_RULE]))
def test_any_agent_makes_a_sound_schedule(case, seed, base):
    episode = episode_of(*case)
    spans = as_tuples(spans_of(episode, agent_driver(random_params(seed), base)), episode)
    assert_sound(spans, case[0], case[2])


@settings(max_examples=100)
@given(case=cases(spark=True))
def test_an_untrained_agent_is_its_rule(case):
    episode = episode_of(*case)
    # Where the driver submits first stages at different times, the two idle different ones.
    rule = replace(RULE, k=0) if episode.script else RULE
    untrained = spans_of(episode, agent_driver(random_params(0, size=0), rule))
    assert untrained.tolist() == spans_of(episode, heuristic_driver(rule)).tolist()


@pytest.mark.parametrize("driver", [heuristic_driver(RULE), agent_driver(random_params(1), RULE)])
@settings(max_examples=60)
@given(case=cases(), other=cases(), cut=st.integers(1, 20))
def test_the_future_changes_no_earlier_decision(driver, case, other, cut):
    (jobs, *pool), cut = case, cut * SECOND
    earlier = [job for job in jobs if job[0] < cut]
    other_jobs = [*earlier, *((cut + arrival, stages) for arrival, stages in other[0])]
    begun = []
    for episode in (episode_of(jobs, *pool), episode_of(other_jobs, *pool)):
        spans = as_tuples(spans_of(episode, driver), episode)
        begun.append(sorted(span[:4] for span in spans if span[3] < cut))
    assert begun[0] == begun[1]


@pytest.mark.parametrize("seed", range(8))
def test_free_moves_do_not_stop_the_clock(seed):
    scenario = Scenario(workload=bide.dag.read("synthetic"), jobs=20, move_cost=0)
    state = new_state(scenario.episode(Purpose.TRAINING, 0, seed))
    run = agent_driver(random_params(seed, size=0.15), RULE)(state)
    assert Stop.FINISHED in (run() for _ in range(50))
