import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import bide
from bide.batch.env import InspectorEnv


def finish(env, act):
    observation, info = env.reset(options={"first": 700})
    rewards, done = [], False
    while not done:
        observation, reward, done, cut, info = env.step(act(observation))
        assert observation in env.observation_space
        assert not cut
        rewards.append(reward)
    return rewards, info


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("features", ["full", "compact", "raw"])
def test_gymnasiums_own_checker_passes(log, features):
    check_env(gymnasium.make("bide/Inspector-v0", workload=log, features=features).unwrapped)


@pytest.mark.parametrize("base", ["easy:sjf", "strict:f1,commit=yes"])
@pytest.mark.parametrize(
    ("metric", "figure"), [("bsld", "mean_bsld"), ("wait", "mean_wait"), ("max_bsld", "max_bsld")]
)
def test_an_episode_scores_as_a_replay_does(log, base, metric, figure):
    env = InspectorEnv(log, base, metric=metric, reward="difference")
    plain, ruled = bide.compare(log.window(700, 128), [base, f"{base},inspect=fit"])[figure]
    assert not any(finish(env, lambda _: 0)[0])

    fits = env.feature_names.index("fits")
    rewards, info = finish(env, lambda observation: int(not observation[fits]))
    assert info == pytest.approx({"score": ruled, "base_score": plain})
    assert rewards[-1] == pytest.approx(plain - ruled)
    assert not any(rewards[:-1])


def test_misuse_is_refused(log_file):
    env = InspectorEnv(log_file)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    with pytest.raises(bide.InputError, match="first"):
        env.reset(options={"first": 3999})
    env.reset(seed=0)
    with pytest.raises(bide.InputError, match="0 to accept"):
        env.step(2)
    finish(env, lambda _: 0)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
