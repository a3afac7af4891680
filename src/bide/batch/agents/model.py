"""A trained model: its file, what it was trained on, and the registry of agents.

`Model` is public and holds only data. `agent_of` gives the object that acts on that data.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.batch.agents import inspector, picker, ranker
from bide.batch.agents.interface import Agent, Checkpoint, Settings, kept_epoch
from bide.batch.agents.ranker.weights import LARGE
from bide.batch.workload.jobs import Workload, fingerprints
from bide.common.errors import InputError, quote
from bide.common.units import counted, round_duration, spell_duration
from bide.io.sources import PathLike
from bide.learn.modelfile import Stored, as_json, parsing, read_model, require_weights, write_model
from bide.render.markup import facts_html

AGENT_TYPES: dict[str, type[Agent[Any]]] = {
    "inspector": inspector.Inspector,
    "dras": picker.Dras,
    "irls-0": picker.UncalibratedIrls,
    "irls": picker.Irls,
    "ranker": ranker.Ranker,
}
"""Every agent, by the name that `--agent` takes and the model file stores."""
DEFAULT_AGENT = "inspector"
AGENTS = {name: each.settings_type for name, each in AGENT_TYPES.items()}
GENERAL = "general"
"""The name of the ranker that comes with bide, which was trained on many logs."""
GENERAL_FILE = Path(ranker.__file__).with_name("general.safetensors")

_TRAITS = {"request": "request", "procs": "width", "run": "run time"}
"""The columns whose distributions a model remembers, with their names in a warning."""
_DECILES = np.arange(1, 10) / 10
_LARGEST_SHIFT = 0.4  # in the share of the jobs at or below a decile; less is ordinary variation
_KS_CRITICAL = 1.6  # chance alone moves that share by over 1.6 / √jobs about once in 100 times
_FEWEST_JOBS = 5  # fewer say nothing about a distribution
_LARGEST_RESIZE = 1.5  # the factor by which the machine may grow or shrink without a warning


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained scheduler from `bide.train` or `bide.load`. Use it wherever a policy spec goes."""

    agent: str
    settings: Settings
    trained_on: dict[str, Any]
    best_simple: str
    """The simple policy that did best on the training jobs."""
    label: str
    _checkpoint: Checkpoint
    _fingerprints: NDArray[np.uint64]  # a hash of each job that the model was trained on

    def __repr__(self) -> str:
        epochs, jobs = counted(self._checkpoint.epochs, "epoch"), self.trained_on["jobs"]
        return f"<Model {self.label}: {epochs} on {jobs:,} jobs>"

    def _repr_html_(self) -> str:
        found, metric = self.validation, self.settings.metric
        facts = {
            "agent": self.agent,
            "base": self.base,
            "best simple policy": self.best_simple,
            "trained on": f"{counted(self.trained_on['jobs'], 'job')} of {self.trained_on['name']}",
            "epoch kept": f"{found['epoch']} of {self._checkpoint.epochs}",
            f"{metric} in validation": found["model"],
            "its base's": found["base"],
        }
        if "longest_wait" in found:
            waits = map(round_duration, (found["longest_wait"], found["longest_wait_base"]))
            facts["longest wait there"] = "{}, against the base's {}".format(*waits)
        return facts_html(f"Model {self.label}", facts)

    @property
    def base(self) -> str:
        """The spec of the policy that the model works over."""
        return self.settings.base

    @property
    def curve(self) -> pl.DataFrame:
        """The learning curve, with one row per epoch."""
        return self._checkpoint.curve

    @property
    def validation(self) -> dict[str, Any]:
        """The epoch that was kept, with its figure and its base's on the validation slice."""
        best = kept_epoch(self.curve)
        model, base = best["validation"], best["validation_base"]
        found = {"epoch": best["epoch"], "model": model, "base": base, "beats_base": model < base}
        costs = ("longest_wait", "longest_wait_base", "utilization_loss", "overrun")
        return found | {key: best[key] for key in costs if best.get(key) is not None}

    def save(self, path: PathLike) -> None:
        """Write the model to a safetensors file, with all that resuming its training needs."""
        tensors: dict[str, NDArray[Any]] = {
            "weights": self._checkpoint.weights,
            "trained_on": self._fingerprints,
        }
        tensors |= {f"learner.{name}": value for name, value in self._checkpoint.learner.items()}
        tensors |= {f"ids.{kind}": ids for kind, ids in self._checkpoint.ids.items()}
        tensors |= {"site": self._checkpoint.site} if len(self._checkpoint.site) else {}
        tensors["curve"] = self.curve.to_numpy().astype(np.float64)
        metadata = {"agent": self.agent, "base": self.base, "best_simple": self.best_simple}
        metadata |= as_json(
            curve=self.curve.columns,
            features=self.settings.feature_names,
            settings=self.settings.to_file(),
            trained_on=self.trained_on,
        )
        write_model(path, Stored(tensors, metadata))


def load(path: PathLike) -> Model:
    """Open a model file, or the general ranker by its name: `general` or `general:starve=1d`."""
    if not names_general(path):
        return _read(path)
    model, (name, colon, options) = _read(GENERAL_FILE), str(path).partition(":")
    if not colon:
        return replace(model, label=name)
    option, _, starve = options.partition("=")
    if option != "starve" or "," in starve:
        raise InputError(f"policy {quote(path)}: {name} takes only starve, as in {name}:starve=1d.")
    return replace(model, settings=model.settings.changed({"starve": starve}), label=str(path))


def names_general(path: object) -> bool:
    """Return whether this is the general ranker's name. A file of that name comes first."""
    return isinstance(path, str) and path.partition(":")[0] == GENERAL and not Path(path).is_file()


def _read(path: PathLike) -> Model:
    tensors, metadata = read_model(path, "batch", AGENT_TYPES)
    agent = metadata["agent"]
    with parsing(path):
        settings = AGENT_TYPES[agent].settings_type.from_file(json.loads(metadata["settings"]))
        curve = pl.DataFrame(
            tensors["curve"], json.loads(metadata["curve"]), orient="row", nan_to_null=True
        )
        learner, ids = (
            {name.removeprefix(kind): tensors[name] for name in tensors if name.startswith(kind)}
            for kind in ("learner.", "ids.")
        )
        weights, site = tensors["weights"], tensors.get("site", np.zeros(0, np.float32))
        fit = weights.ndim == site.ndim == 1 and settings.accepts(len(weights), ids)
        model = Model(
            agent,
            settings,
            json.loads(metadata["trained_on"]),
            metadata["best_simple"],
            str(path),
            Checkpoint(weights, learner, curve.cast({"epoch": pl.Int64}), ids, site),
            tensors["trained_on"],
        )
    require_weights(path, fit, weights, site)
    return model


def agent_of(model: Model) -> Agent[Settings]:
    """Return the model's agent, which replays it, explains it and steers with it."""
    return AGENT_TYPES[model.agent](model.agent, model.label, model.settings, model._checkpoint)


def label_for(agent: str, settings: Settings) -> str:
    """Return the label of a model that has no file, such as `inspector(easy:sjf)`."""
    return f"{agent}({settings.base_label})"


def model_digest(model: Model) -> str:
    """Return a hash of the model's weights, ids and training jobs. Sweeps store it in cell keys."""
    reached, digest = model._checkpoint, hashlib.sha256()
    ids = (reached.ids[kind] for kind in sorted(reached.ids))
    arrays: list[Any] = [reached.weights, model._fingerprints, *ids, reached.site]
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


def starve_variants(model: Model, bounds: Sequence[int]) -> list[Model]:
    """Return the model once for each bound on waits, or as it is if its bound cannot change."""
    if not agent_of(model).adjustable_starve:
        return [model]
    variants = (model.settings.changed({"starve": spell_duration(bound)}) for bound in bounds)
    return [replace(model, settings=each, label=label_for(model.agent, each)) for each in variants]


def revalidated(
    model: Model, workload: Workload, trained_starve: int, threads: int | None
) -> Model:
    """Return one of the `starve_variants` with validation figures that hold for its own bound.

    `workload` and `trained_starve` are the jobs and the bound that it was trained with.
    """
    epoch = model.validation["epoch"]
    reached = agent_of(model).revalidated(workload, trained_starve, epoch, threads)
    return model if reached is model._checkpoint else replace(model, _checkpoint=reached)


def jobs_seen(model: Model, workload: Workload) -> int:
    """Count the workload's jobs that the model was trained on."""
    seen = pl.Series(model._fingerprints).implode()
    return int(pl.Series(fingerprints(workload)).is_in(seen).sum())


def is_general(model: Model) -> bool:
    """Return whether this is the general ranker, or was trained further from it."""
    return model.agent == "ranker" and len(model._checkpoint.weights) == LARGE.size


def spell_seen(model: Model, seen: int) -> str:
    """Format a result of `jobs_seen`. The general ranker remembers only a sample of its jobs."""
    return f"at least {seen:,}" if is_general(model) else f"{seen:,}"


def provenance(workload: Workload) -> dict[str, Any]:
    """Describe the training jobs, for `Model.trained_on`."""
    submit = workload.jobs["submit"]
    return {
        "name": workload.name.rpartition("/")[2],  # a model that is shared should not leak paths
        "sha256": workload.sha256,
        "jobs": len(workload),
        "procs": workload.procs,
        "first_submit": submit[0],
        "last_submit": submit[-1],
        "exact_requests": workload.exact_requests,
        "load": workload.load,
        "mix": mix_of(workload.jobs),
    }


def mix_of(jobs: pl.DataFrame) -> dict[str, list[list[float]]]:
    """Return the deciles of each trait, each paired with the share of the jobs at or below it."""
    mix = {}
    for name in _TRAITS:
        values = jobs[name].to_numpy()
        cuts = np.unique(np.quantile(values, _DECILES, method="lower")).tolist()
        mix[name] = [[cut, round(float(np.mean(values <= cut)), 3)] for cut in cuts]
    return mix


def drifts(trained_on: dict[str, Any], jobs: pl.DataFrame, procs: int) -> Iterator[str]:
    """Describe each way in which these jobs or this machine differ much from those of training.

    The column `run` is null for jobs that have not finished. The general ranker has no one machine
    or mix of jobs, so nothing differs from it.
    """
    if not 1 / _LARGEST_RESIZE <= procs / trained_on.get("procs", procs) <= _LARGEST_RESIZE:
        yield f"the machine's size is {procs:,}, and was {trained_on['procs']:,}"
    for name, cuts in trained_on.get("mix", {}).items():
        values = jobs[name].drop_nulls().to_numpy()
        if len(values) < _FEWEST_JOBS:
            continue
        shares = [(cut, then, float(np.mean(values <= cut))) for cut, then in cuts]
        cut, then, now = max(shares, key=lambda each: abs(each[1] - each[2]))
        if abs(now - then) > max(_LARGEST_SHIFT, _KS_CRITICAL / math.sqrt(len(values))):
            most = f"{cut:,}" if name == "procs" else round_duration(cut)
            yield f"{now:.0%} of the jobs have a {_TRAITS[name]} up to {most}, against {then:.0%}"
