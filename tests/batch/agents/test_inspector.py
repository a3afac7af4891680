import itertools
import warnings

import numpy as np
import pytest

import bide
from bide.batch.agents.inspector import rollout
from bide.batch.agents.inspector.features import in_natural_units
from bide.batch.agents.inspector.settings import REWARDS, InspectorSettings
from bide.batch.env import InspectorEnv
from bide.learn.dense import initial_weights
from tests.helpers import workload

BUSY = [(0, 1000, 1000, 6), (5, 50, 50, 8), (5, 5, 5, 1), (5, 300, 300, 2), (5, 9, 2000, 1)]


def second_observation(**options):
    env = InspectorEnv(workload(BUSY, 8), "easy", episode_jobs=5, **options)
    env.reset()
    env.step(0)
    values = env.step(1)[0]  # the wide job is rejected once, and is the head again 600 s later
    return {
        name: in_natural_units(name, value).item()
        for name, value in zip(env.feature_names, values, strict=True)
    }


def test_full_features():
    assert second_observation() == pytest.approx(
        {
            "wait": 600,
            "request": 50,
            "width": 1,
            "free": 0.25,
            "rejections": 1,
            "fits": 0,
            "queue_delay": 600 / 10 + 600 / 300 + 600 / 2000,
            "backfillable": 2,
        },
        rel=1e-5,
    )


@pytest.mark.parametrize(("metric", "delay"), [("wait", 1800), ("max_bsld", 60)])
def test_queue_delay_is_in_the_chosen_metric(metric, delay):
    assert second_observation(metric=metric)["queue_delay"] == pytest.approx(delay, rel=1e-5)


def test_compact_and_raw_features():
    assert (
        list(second_observation(features="compact").items())
        == list(second_observation().items())[:6]
    )
    raw = second_observation(features="raw")
    assert [raw[f"queue_{place}_request"] for place in range(1, 6)] == [5, 300, 2000, 0, 0]
    assert (raw["queue_2_width"], raw["queue_2_wait"]) == (0.25, 600)


def test_linear_features():
    full = second_observation()
    assert second_observation(features="linear") == pytest.approx(
        {name: full[name] for name in ("width", "free", "rejections", "fits")}
        | {"wait_share": 1 / 72, "request_share": 50 / 172_800, "queue_delay_share": 62.3 / 7680}
    )


def test_rewards():
    base, ours = np.array([10.0, 10, 0, 4]), np.array([5.0, 40, 0, 4])
    assert REWARDS["percentage"](base, ours).tolist() == [0.5, -0.75, 0, 0]
    assert REWARDS["difference"](base, ours).tolist() == [5, -30, 0, 0]
    assert REWARDS["winloss"](base, ours).tolist() == [1, 0, 0, 0]


def test_episodes_do_not_depend_on_the_size_of_the_trace(log, monkeypatch):
    settings = InspectorSettings()
    actor = initial_weights(settings.layers(2), np.random.default_rng(0))

    def play():
        runs = rollout.EpisodeRunner(log, settings, 50, threads=2)
        return runs.play(actor, np.arange(0, 700, 10), np.random.default_rng(1))

    roomy = play()
    monkeypatch.setattr(rollout, "_TRACE_STEPS", 17)
    assert all(np.array_equal(a, b) for a, b in zip(play(), roomy, strict=True))
    assert roomy.ends[-1] == len(roomy.actions)
    assert (np.diff(roomy.ends) > 0).all()


# A long job that could start at once, and a short one that comes just after it.
PAIR = [(0, 3000, 3000, 4), (20, 100, 100, 4)]


def test_one_rejection_is_best_in_the_tiny_case():
    env = InspectorEnv(workload(PAIR, 4), "strict:sjf", episode_jobs=2)
    scores = {}
    for answers in itertools.product((0, 1), repeat=5):
        env.reset()
        for answer in itertools.chain(answers, itertools.repeat(0)):
            *_, done, _, info = env.step(answer)
            if done:
                break
        scores[answers] = info["score"]
    assert scores[1, 0, 0, 0, 0] == min(scores.values()) == pytest.approx((3120 / 3000 + 1) / 2)
    assert min(score for answers, score in scores.items() if answers[0] == 0) > 15


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rollouts": 1, "gae_lambda": 0.97},
        {"features": "compact", "reward": "difference", "metric": "wait"},
        {"features": "raw", "metric": "max_bsld", "base": "easy:sjf,commit=yes"},
        {"init": "random", "seed": 1},
    ],
    ids=str,
)
def test_ppo_learns_to_reject_once_in_the_tiny_case(options):
    pairs = workload([(day * 10**5 + row[0], *row[1:]) for day in range(40) for row in PAIR], 4)
    options = {"base": "strict:sjf", "episode_jobs": 2, "episodes": 64, "epochs": 100} | options
    model = bide.train(pairs, **options)
    unseen = workload([(10**8 + row[0], *row[1:]) for row in PAIR], 4)
    assert bide.replay(unseen, model)["wait"].to_list() == [120, 0]
    assert model.curve["reward"][-10:].mean() > model.curve["reward"][:10].mean()


def test_the_warm_start_copies_the_rule_only_where_it_beats_the_base(log):
    def after_one_epoch(base):
        with warnings.catch_warnings(action="ignore", category=bide.Caveat):
            model = bide.train(log.part(0, 0.5), base=base, epochs=1, variant="published")
        return bide.compare(log.part(0.5, 1), [model, f"{base},inspect=fit"])["mean_wait"]

    ours, rule = after_one_epoch("strict:sjf,commit=yes")
    assert ours == rule
    ours, rule = after_one_epoch("easy")
    assert ours < rule


def test_a_model_runs_on_another_machine(model):
    other = bide.generate(1500, procs=1000, seed=9)
    base, ours = bide.compare(other, [model.base, model])["mean_bsld"]
    assert ours < base
