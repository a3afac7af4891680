"""Defines `Model`, a trained scheduler of DAG jobs, and its file format."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Any, cast

import polars as pl

from bide.common.units import counted
from bide.dag.agents.inference.agent import AgentParams
from bide.dag.agents.inference.network import FEATURES, WEIGHTS
from bide.dag.agents.rollout import NO_RULE
from bide.dag.agents.training import Checkpoint, CurvePoint, Settings
from bide.dag.engine.scenario import ScenarioSettings
from bide.dag.policy import parse_policy
from bide.io.sources import PathLike
from bide.learn.modelfile import (
    Stored,
    as_json,
    damaged,
    parsing,
    read_model,
    require_weights,
    write_model,
)
from bide.learn.pgpe import Learner
from bide.render.markup import facts_html

AGENT = "idle-slots"
_TRAINED_ON = ("name", "sha256", *ScenarioSettings.__annotations__)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained agent, from `bide.dag.train` or `bide.dag.load`. It can be used like any policy."""

    base: str
    """The spec of the tuned heuristic that the agent started from, and whose choices it adjusts."""
    settings: Settings
    trained_on: dict[str, Any]
    label: str
    _checkpoint: Checkpoint

    def __repr__(self) -> str:
        epochs = counted(self._checkpoint.epochs, "epoch")
        return f"<Model {self.label}: {epochs} on {self.trained_on['name']}>"

    def _repr_html_(self) -> str:
        found = self.validation
        facts = {
            "base": self.base,
            "trained on": self.trained_on["name"],
            "epoch kept": f"{found['epoch']} of {self._checkpoint.epochs}",
            "mean JCT in validation": found["model"],
            "its base's": found["base"],
        }
        return facts_html(f"Model {self.label}", facts)

    @property
    def agent(self) -> str:
        return AGENT

    @property
    def curve(self) -> pl.DataFrame:
        """The learning curve, with one row per validation. Epoch 0 is the base rule."""
        return pl.DataFrame(self._checkpoint.curve, schema_overrides={"load": pl.Float64})

    @property
    def validation(self) -> dict[str, Any]:
        """The epoch that was kept, with its mean JCT and its base's on the validation episodes."""
        best = min(self._checkpoint.curve, key=lambda row: row["validation"])
        model, base = best["validation"], best["validation_base"]
        found = {"epoch": best["epoch"], "model": model, "base": base, "beats_base": model < base}
        return found | {"max_jct": best["max_jct"], "max_jct_base": best["max_jct_base"]}

    def save(self, path: PathLike) -> None:
        params, learner, epochs, curve = self._checkpoint
        tensors: dict[str, Any] = {"weights": params.weights, "scales": params.scales}
        tensors |= {f"learner.{name}": value for name, value in learner._asdict().items()}
        metadata = {"agent": AGENT, "workload": "dag", "base": self.base} | as_json(
            curve=curve,
            epochs=epochs,
            features=FEATURES,
            gap=params.gap,
            settings=asdict(self.settings),
            trained_on=self.trained_on,
        )
        write_model(path, Stored(tensors, metadata))


def load(path: PathLike) -> Model:
    """Open a model file."""
    tensors, metadata = read_model(path, "dag", [AGENT])
    with parsing(path):
        keys = ("settings", "gap", "epochs", "curve", "trained_on", "features")
        given, gap, epochs, curve, trained_on, features = (json.loads(metadata[k]) for k in keys)
        settings = Settings(**given)
        params = AgentParams(tensors["weights"], tensors["scales"], float(gap), settings.idle)
        learner = Learner(*(tensors[f"learner.{name}"] for name in Learner._fields))
        base = parse_policy(metadata["base"])
        curve = [curve[0], *curve[1:]]  # raises if the curve is empty
        rows = tuple({key: row[key] for key in CurvePoint.__annotations__} for row in curve)
        checkpoint = Checkpoint(params, learner, int(epochs), cast(tuple[CurvePoint, ...], rows))
        trained_on = {key: trained_on[key] for key in _TRAINED_ON}
    shapes = [each.shape for each in (params.scales, params.weights, *learner)]
    fit = features == list(FEATURES) and shapes == [(len(FEATURES), 2), *[(WEIGHTS,)] * 3, (1,)]
    require_weights(path, fit, params.weights, params.scales)
    if not 0 < params.gap < math.inf:
        raise damaged(path, "its weights are not all numbers")
    if (base.untuned or base.c is None) if settings.rule else base != NO_RULE:
        raise damaged(path, "its base is not a tuned policy")
    return Model(str(base), settings, trained_on, str(path), checkpoint)
