import json
import threading
from pathlib import Path

import numpy as np
import pytest

import bide
from bide.learn.modelfile import Stored, read_model, write_model
from bide.tasks.agents.frugal_training import ancestor_subgraph
from tests.tasks.cases import QUICK_DQN, diamond, graph_of

FIXTURES = Path(__file__).parents[2] / "fixtures"
QUICK = {"frugal": {"episodes": 2, "episode_tasks": 60}, "dqn": QUICK_DQN}
pytestmark = pytest.mark.filterwarnings("ignore:No epoch beat")


def chains(count, length):
    parents = [[task - count] * (task >= count) for task in range(count * length)]
    return graph_of([9] * len(parents), parents)


def test_dqn_learns_to_keep_each_chain_on_its_own_worker():
    """That has no transfer and an even load, so the makespan is one chain's."""
    free = {"workers": 3, "dispatch_cost": 0, "transfer_cost": 1}
    rates = {"alpha": 1, "learning_rate": 0.003, "epsilon_decay": 0.999, "discount": 0.5}
    model = bide.tasks.train(
        chains(3, 8), "dqn", **free, **rates, hidden=(32,), epochs=6, epoch_steps=1000
    )
    found = bide.tasks.compare(chains(3, 50), [model, "random"], **free)
    assert found["makespan", "transfer"].row(0) == (450, 0)
    assert found["makespan"][1] > 900
    abreast = threading.Barrier(3, timeout=20)
    ran = bide.tasks.run(chains(3, 1), lambda *_: abreast.wait(), policy=model, **free)
    assert ran.workers_used == 3


def test_dqn_can_keep_its_last_epoch_though_another_did_better(tmp_path):
    graph, costs = bide.tasks.generate(100), {}
    for keep in ("best", "last"):
        settings = QUICK_DQN | {"keep": keep, "init": "pytorch", "learning_rate": 0.01}
        bide.tasks.train(graph, "dqn", epochs=6, out=tmp_path / keep, **settings)
        model = bide.tasks.load(tmp_path / keep)
        tensors, costs[keep] = model._checkpoint.tensors, model.validation["validation"]
        is_last = np.array_equal(tensors["weights"], tensors["learner.weights"])
        assert is_last == (model.validation["epoch"] == 6) == (keep == "last")
    assert costs["best"] < costs["last"]


def test_dqn_can_start_from_pytorchs_weights():
    settings = QUICK_DQN | {"init": "pytorch", "learning_rate": 1e-9, "epochs": 1}
    model = bide.tasks.train(diamond(), "dqn", **settings)
    hidden, output = np.split(model._checkpoint.tensors["weights"], [(7 + 1) * 8])
    for layer, inputs in ((hidden, 7), (output, 8)):
        scaled = np.abs(layer) * inputs**0.5
        assert 0 < scaled.min() < 0.2 < 0.8 < scaled.max() <= 1
    for name in ("init", "keep"):
        with pytest.raises(bide.InputError, match=name):
            bide.tasks.train(diamond(), "dqn", **{name: "other"})


@pytest.mark.parametrize(("cost", "most"), [(0.1, 13), (0.2, 7), (0.5, 4)])
def test_frugal_opens_as_many_workers_as_the_dispatcher_can_feed(frugal, cost, most):
    graph = bide.tasks.generate(6000, seed=1)
    policies = ["random", frugal, f"eft,cap={most}"]
    _, model, eft = bide.tasks.compare(graph, policies, dispatch_cost=cost).to_dicts()
    assert (model["workers_used"] <= most, model["makespan_ratio"] < 1.03) == (True, True)
    assert model["transfer"] < 0.4 * eft["transfer"]
    assert frugal.validation["validation"] < 0.8 * frugal.curve["validation"][0]


def test_frugal_does_not_mind_the_unit_or_spare_workers(frugal):
    graph = bide.tasks.generate(2000, seed=1)
    adjacency = graph._adjacency._replace(weights=graph._adjacency.weights / 2**20)
    scaled = bide.tasks.replay(bide.tasks.Graph("small", "python", adjacency), frugal, workers=999)
    assert scaled["worker"].equals(bide.tasks.replay(graph, frugal)["worker"])


def test_a_subgraph_has_all_its_tasks_ancestors():
    whole = bide.tasks.generate(3000)._adjacency._replace(weights=np.arange(3000.0))
    part = ancestor_subgraph(whole, np.arange(2999, 200, -7, dtype=np.int32))
    numbers = part.weights.astype(int)
    assert len(set(numbers)) == len(part.topological_order) == 400
    assert (np.diff(part.first_parent) == np.diff(whole.first_parent)[numbers]).all()
    theirs = [whole.parents[whole.first_parent[t] : whole.first_parent[t + 1]] for t in numbers]
    assert (numbers[part.parents] == np.concatenate(theirs)).all()


@pytest.mark.parametrize("agent", QUICK)
def test_resuming_on_other_threads_gives_the_same_file(tmp_path, agent):
    graph, whole, broken = bide.tasks.generate(100), tmp_path / "whole", tmp_path / "broken"

    def interrupt(step, done):
        if done >= 0.5:
            raise KeyboardInterrupt

    bide.tasks.train(graph, agent, epochs=6, out=whole, threads=1, **QUICK[agent])
    with pytest.raises(KeyboardInterrupt):
        bide.tasks.train(graph, agent, epochs=6, out=broken, progress=interrupt, **QUICK[agent])
    assert bide.tasks.load(broken).curve["epoch"][-1] == 3
    bide.tasks.train(graph, out=broken, resume=True, threads=3)
    assert broken.read_bytes() == whole.read_bytes()
    for wrong, message in (({"workers": 9}, "not 9"), ({"seed": 1}, "with seed 0, not 1")):
        with pytest.raises(bide.InputError, match=message):
            bide.tasks.train(graph, resume=whole, **wrong)
    with pytest.raises(bide.InputError, match="another graph"):
        bide.tasks.train(diamond(), resume=whole)


def test_judging_on_the_training_graph_gets_a_warning(frugal):
    graph = bide.tasks.generate(3000, seed=99)
    with pytest.warns(bide.Caveat, match="trained on this graph, so"):
        bide.tasks.compare(graph, frugal)
    reweighed = graph._adjacency._replace(weights=graph._adjacency.weights[::-1].copy())
    with pytest.warns(bide.Caveat, match="this graph, with other weights"):
        bide.tasks.replay(bide.tasks.Graph("other", "python", reweighed), frugal)


@pytest.mark.parametrize(
    ("agent", "expected"), [("frugal", (487.8, 2, 18)), ("dqn", (365.4, 3, 0))]
)
def test_a_model_of_format_1_schedules_as_it_did(agent, expected):
    model = bide.tasks.load(FIXTURES / f"{agent}-v1.safetensors")
    found = bide.tasks.compare(chains(5, 20), model, workers=model.trained_on["workers"])
    assert found["makespan", "workers_used", "transfer"].row(0) == pytest.approx(expected)


def test_what_a_dqn_model_cannot_do():
    path = FIXTURES / "dqn-v1.safetensors"
    with pytest.raises(bide.InputError, match="Give --workers 3"):
        bide.tasks.compare(diamond(), path)
    with pytest.warns(bide.Caveat, match="sees them unscaled"):
        bide.tasks.compare(bide.tasks.generate(50), path, workers=3)


def test_a_model_from_before_a_feature_was_added_goes_on_working(tmp_path):
    tensors, metadata = read_model(FIXTURES / "dqn-v1.safetensors", "tasks", ["dqn"])
    hidden = json.loads(metadata["settings"])["hidden"][0]
    for name in ("weights", "learner.weights", "learner.adam_mean", "learner.adam_square"):
        tensors[name] = np.delete(tensors[name], slice(6 * hidden, 7 * hidden))
    tensors["memory.observations"] = tensors["memory.observations"][:, :6]
    older = metadata | {"features": '["queue_load", "parents_work"]'}
    write_model(tmp_path / "m", Stored(tensors, older))
    assert bide.tasks.compare(chains(3, 9), tmp_path / "m", workers=3)["transfer"][0] == 0


@pytest.mark.parametrize(
    ("tensors", "metadata", "message"),
    [
        ({"weights": np.zeros(3, np.float32)}, {}, "do not fit"),
        ({}, {"agent": "next"}, "no agent 'next'"),
        ({}, {"features": '["new"]'}, "features that this bide lacks"),
        ({}, {"settings": '{"price": -1}'}, "damaged"),
        ({}, {"workload": "dag"}, "bide dag compare"),
    ],
)
def test_a_wrong_model(tmp_path, tensors, metadata, message):
    stored = read_model(FIXTURES / "frugal-v1.safetensors", "tasks", ["frugal"])
    write_model(tmp_path / "m", Stored(stored.tensors | tensors, stored.metadata | metadata))
    with pytest.raises(bide.InputError, match=message):
        bide.tasks.load(tmp_path / "m")
