"""A trained scheduler of task graphs: its file, and how to run it."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from bide.common.errors import InputError
from bide.common.units import counted
from bide.io.sources import PathLike
from bide.learn.modelfile import (
    Stored,
    as_json,
    parsing,
    read_model,
    require_weights,
    write_model,
)
from bide.render.markup import facts_html
from bide.tasks.agents.dqn_training import AGENT as DQN
from bide.tasks.agents.frugal_training import AGENT as FRUGAL
from bide.tasks.agents.interface import Agent, Checkpoint
from bide.tasks.engine.simulation import Driver
from bide.tasks.workload.graph import Graph
from bide.tasks.workload.machine import Machine

AGENTS = {"frugal": FRUGAL, "dqn": DQN}
_GRAPH_KEYS = ("name", "sha256", "edges_sha256", "tasks", "mean_weight")
_MACHINE_KEYS = ("workers", "dispatch_cost", "transfer_cost")
_MAX_WEIGHT_RATIO = 3  # warn if the mean of unscaled weights changes by more than this factor


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained scheduler from `bide.tasks.train` or `load`. Use it in place of a policy."""

    agent: str
    settings: Any
    trained_on: dict[str, Any]
    label: str
    features: tuple[str, ...]
    _checkpoint: Checkpoint

    def __repr__(self) -> str:
        epochs = counted(self._checkpoint.epochs, "epoch")
        return f"<Model {self.label}: {self.agent}, {epochs} on {self.trained_on['name']}>"

    def _repr_html_(self) -> str:
        facts = {"agent": self.agent, "trained on": self.trained_on["name"]}
        return facts_html(f"Model {self.label}", facts | self.validation)

    @property
    def curve(self) -> pl.DataFrame:
        """The learning curve, with one row per validation. Epoch 0 is the untrained network."""
        rows = pl.DataFrame(self._checkpoint.curve, schema_overrides={"loss": pl.Float64})
        return rows.select(AGENTS[self.agent].curve)

    @property
    def validation(self) -> dict[str, Any]:
        """The row of the curve whose weights were kept."""
        if AGENTS[self.agent].keeps_last(self.settings):
            return dict(self._checkpoint.curve[-1])
        return dict(min(self._checkpoint.curve, key=lambda row: row["validation"]))

    def save(self, path: PathLike) -> None:
        tensors, epochs, curve = self._checkpoint
        rows = [{key: row[key] for key in AGENTS[self.agent].curve} for row in curve]
        metadata = {"agent": self.agent, "workload": "tasks"} | as_json(
            curve=rows,
            epochs=epochs,
            features=self.features,
            settings=asdict(self.settings),
            trained_on=self.trained_on,
        )
        write_model(path, Stored(tensors, metadata))


def training_record(graph: Graph, machine: Machine) -> dict[str, Any]:
    """Return the `trained_on` of a model that is trained on this graph and machine."""
    name = graph.name.rpartition("/")[2]  # a model that is shared should not leak paths
    mean_weight = float(graph._adjacency.weights.mean())
    facts = (name, graph.sha256, graph._edges_sha256, len(graph), mean_weight)
    return dict(zip(_GRAPH_KEYS, facts, strict=True)) | asdict(machine)


def load(path: PathLike) -> Model:
    """Open a model file."""
    tensors, metadata = read_model(path, "tasks", AGENTS)
    name, agent = metadata["agent"], AGENTS[metadata["agent"]]
    with parsing(path):
        keys = ("settings", "epochs", "curve", "trained_on", "features")
        given, epochs, curve, trained_on, features = (json.loads(metadata[key]) for key in keys)
        settings = agent.settings(**given)
        rows = tuple({key: row[key] for key in agent.curve} for row in [curve[0], *curve[1:]])
        trained_on = {key: trained_on[key] for key in (*_GRAPH_KEYS, *_MACHINE_KEYS)}
        Machine(*(trained_on[key] for key in _MACHINE_KEYS))
        reached, features = Checkpoint(tensors, int(epochs), rows), tuple(features)
    if not features or features != agent.features[: len(features)]:
        raise InputError(f"{path}: the model has features that this bide lacks. Upgrade bide.")
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    fit = shapes == agent.shapes(settings, trained_on, len(features))
    require_weights(path, fit, tensors.get("weights", np.zeros(0)))
    return Model(name, settings, trained_on, str(path), features, reached)


def agent_of(model: Model) -> Agent:
    return AGENTS[model.agent]


def training_machine(model: Model) -> dict[str, Any]:
    """Return the workers and the costs that the model was trained with, as keywords."""
    return {key: model.trained_on[key] for key in _MACHINE_KEYS}


def model_driver(model: Model, workers: int) -> Driver:
    agent, trained = AGENTS[model.agent], model.trained_on["workers"]
    if workers != trained and not agent.any_workers:
        raise InputError(
            f"{model.label}: a {model.agent} model has an output for each worker, and this one has "
            f"{trained}. Give --workers {trained}, or train one for {workers}."
        )
    weights = model._checkpoint.tensors["weights"]
    return agent.driver(weights, model.settings, workers, len(model.features))


def cautions_on(model: Model, graph: Graph) -> Iterator[str]:
    """Yield each reason why the model's results on this graph may mislead."""
    trained_on, mean = model.trained_on, float(graph._adjacency.weights.mean())
    if trained_on["edges_sha256"] == graph._edges_sha256:
        other = "" if trained_on["sha256"] == graph.sha256 else ", with other weights"
        yield (
            f"{model.label} was trained on this graph{other}, so its figures flatter it. "
            "Judge it on another."
        )
    low, high = sorted((mean, trained_on["mean_weight"]))
    if not agent_of(model).any_unit and high > _MAX_WEIGHT_RATIO * low:
        yield (
            f"{model.label} was trained on weights of {trained_on['mean_weight']:.3g} on "
            f"average, and these are {mean:.3g}. A {model.agent} model sees them unscaled."
        )
