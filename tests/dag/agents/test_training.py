from dataclasses import replace
from pathlib import Path

import pytest

import bide
from bide.learn.modelfile import Stored, read_model, write_model
from tests.dag.cases import QUICK, SETTING, job, saved, stage

FIXTURE = Path(__file__).parents[2] / "fixtures" / "idle-slots-v1.safetensors"
SHORT = QUICK | {"epochs": 30}
may_not_gain = pytest.mark.filterwarnings("ignore:No epoch beat")


def test_it_learns_the_best_parallelism_for_each_job(tricky, dag_model):
    jobs = bide.dag.replay(tricky, dag_model, **SETTING)
    typical = dict(jobs["name", "jct"].group_by("name").median().rows())
    assert typical == pytest.approx({"wide": 6, "narrow": 22}, rel=0.1)
    assert dag_model.validation["model"] < 0.7 * dag_model.validation["base"]


@may_not_gain
@pytest.mark.slow
def test_it_learns_to_idle_where_the_rule_cannot(tmp_path):
    # At 9 s the long job is too short for idle-rule. Eight jobs come within 1.6 s.
    path = saved(tmp_path, job(stage(0, ms=9000), name="long"), *[job(stage(0, ms=300))] * 3)
    setting = {"executors": 1, "interarrival": 4, "arrivals": "bursty", "move_cost": 0, "jobs": 80}
    models = [
        bide.dag.train(path, idle=idle, epochs=250, episode_jobs=32, **setting)
        for idle in (False, True)
    ]
    never, agent = bide.dag.compare(path, models, episodes=30, **setting).to_dicts()
    assert (never["idled"], models[1].base[-3:]) == (0, "k=0")
    assert agent["idled"] > 0.05
    assert agent["mean_jct_ratio_high"] < 0.92


def test_without_a_rule_it_begins_as_fifo_and_learns_to_put_short_jobs_first(tmp_path):
    path = saved(tmp_path, job(stage(0, ms=9000), name="long"), *[job(stage(0, ms=300))] * 3)
    setting = {"executors": 1, "interarrival": 4, "arrivals": "bursty", "move_cost": 0, "jobs": 40}
    own = {"rule": False, "features": "decima", "idle": False, "epochs": 20, "episode_jobs": 16}
    bide.dag.train(path, out=tmp_path / "model", **own, **setting)
    model = bide.dag.load(tmp_path / "model")
    blank = model._checkpoint.params._replace(weights=0 * model._checkpoint.params.weights)
    untrained = replace(model, label="blank", _checkpoint=model._checkpoint._replace(params=blank))
    found = bide.dag.compare(path, ["fifo", untrained, model], **setting)["mean_jct"]
    assert (model.base, found[1]) == ("fifo", found[0])
    assert found[2] < 0.8 * found[0]


@may_not_gain
def test_threads_and_an_interruption_change_nothing(tricky, tmp_path):
    def stop_halfway(step, done):
        if step == "Training" and done >= 0.4:
            raise KeyboardInterrupt

    whole, halves = tmp_path / "whole", tmp_path / "halves"
    bide.dag.train(tricky, out=whole, threads=1, **SHORT)
    with pytest.raises(KeyboardInterrupt):
        bide.dag.train(tricky, out=halves, threads=3, progress=stop_halfway, **SHORT)
    assert repr(bide.dag.load(halves)).endswith("12 epochs on jobs.json>")
    bide.dag.train(tricky, out=halves, resume=True, threads=2, **SETTING)
    assert halves.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed 0, not 1"),
        ({"executors": 9}, r"executors \[10\]"),
        ({"epoch": 1}, "'epochs'"),
    ],
)
def test_resuming_keeps_the_settings(tricky, dag_model, change, message):
    with pytest.raises(bide.InputError, match=message):
        bide.dag.train(tricky, resume=dag_model, **SETTING | change)


def test_the_load_grows(dag_model):
    loads = dag_model.curve["load"].drop_nulls()
    assert (loads.is_sorted(), 0.6 <= loads[0] < 0.8, loads[-1]) == (True, True, 1)


def test_a_model_is_the_same_from_its_file(tricky, dag_model):
    found = bide.dag.compare(tricky, [dag_model, dag_model.label], **SETTING)
    assert found["mean_jct_diff"].to_list() == [0, 0]
    assert bide.dag.load(dag_model.label).curve.equals(dag_model.curve)


def test_a_model_of_format_1_opens_whole(tricky):
    model = bide.dag.load(FIXTURE)
    assert (model.settings.epochs, model.trained_on["executors"], len(model.curve)) == (
        150,
        [10],
        20,
    )
    assert bide.dag.compare(tricky, model, **SETTING)["mean_jct"][0] == pytest.approx(
        15.78, rel=0.01
    )


def test_each_workload_refuses_the_others_models(dag_model):
    with pytest.raises(
        bide.InputError, match=r"schedules dag jobs\. Use it with 'bide dag compare'"
    ):
        bide.load(dag_model.label)
    with pytest.raises(bide.InputError, match="schedules batch jobs"):
        bide.dag.load(FIXTURE.with_name("irls-v1.safetensors"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda tensors, _: tensors.update(weights=tensors["weights"][1:]),
        lambda tensors, _: tensors.update(scales=tensors["scales"] * float("nan")),
        lambda tensors, _: tensors.pop("learner.velocity"),
        lambda _, metadata: metadata.update(base="fifo"),
        lambda _, metadata: metadata.update(features='["other"]'),
        lambda _, metadata: metadata.update(curve="[]"),
        lambda _, metadata: metadata.update(trained_on="{}"),
    ],
)
def test_a_damaged_model_is_refused(dag_model, tmp_path, damage):
    tensors, metadata = read_model(dag_model.label, "dag", ["idle-slots"])
    damage(tensors, metadata)
    write_model(tmp_path / "model", Stored(tensors, metadata))
    with pytest.raises(bide.InputError, match="damaged"):
        bide.dag.load(tmp_path / "model")
