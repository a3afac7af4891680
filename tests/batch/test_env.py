import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bide
from bide.batch.env import InspectorEnv, PickerEnv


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


def play_picks(env, pick, first=100):
    (observation, _), total, done = env.reset(options={"first": first}), 0, False
    while not done:
        assert observation in env.observation_space
        assert observation["action_mask"].tolist() == env.action_masks().tolist()
        observation, reward, done, _, info = env.step(pick(observation))
        total += reward
    return total, info


@pytest.mark.filterwarnings("ignore:A masked action")
def test_the_pickers_environment_passes_gymnasiums_checks(log):
    check_env(gymnasium.make("bide/Picker-v0", workload=log).unwrapped)


def test_picking_the_oldest_is_easy_and_the_rewards_add_up_to_the_metric(log):
    table = bide.replay(log.window(100, 256))
    wait, run = table["wait"].to_numpy(), table["run"].to_numpy().clip(10)
    worst = ((wait + table["run"].to_numpy()) / run).max()
    for metric, cost in (
        ("wait", wait.sum() / 3600),
        ("bsld", (wait / run).sum()),
        ("max_bsld", worst),
    ):
        total, info = play_picks(PickerEnv(log, metric=metric), lambda _: 0)
        assert (total, info["score"]) == (pytest.approx(-cost), info["base_score"])


def test_a_base_with_limits_holds_its_head_as_the_picker_does(log):
    info = play_picks(PickerEnv(log, "easy,user_procs=8"), lambda _: 0)[1]
    assert info["score"] == info["base_score"]


def test_later_jobs_can_have_the_slots_of_earlier_ones(log):
    past, future = log.split(0.2)
    assert PickerEnv(future).observation_space != PickerEnv(past).observation_space
    assert PickerEnv(future, ids_from=past).observation_space == PickerEnv(past).observation_space


def test_picking_by_a_feature_beats_easy(log):
    env = PickerEnv(log)
    request = env.feature_names.index("request")

    def shortest(seen):
        return np.where(seen["action_mask"], seen["features"][:, request], np.inf).argmin()

    infos = [play_picks(env, shortest, first)[1] for first in range(0, 3000, 500)]
    assert sum(info["score"] for info in infos) < sum(info["base_score"] for info in infos)


def test_a_masked_action_picks_the_oldest_with_a_warning_and_others_are_refused(log):
    env = PickerEnv(log.window(0, 1), episode_jobs=1)  # which offers no choice
    env.reset(seed=0)
    with pytest.raises(bide.InputError, match="from 0 to 49"):
        env.step(50)
    with pytest.warns(bide.Caveat, match="masked"):
        assert env.step(3)[2]
