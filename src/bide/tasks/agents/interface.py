"""The interface that every agent implements, and the checkpoints that its training yields."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from bide.tasks.engine.simulation import Driver
from bide.tasks.workload.adjacency import Adjacency
from bide.tasks.workload.machine import Machine

Tensors = dict[str, NDArray[Any]]


class Checkpoint(NamedTuple):
    tensors: Tensors  # "weights" is the kept network, and the rest are needed to resume
    epochs: int
    curve: tuple[dict[str, Any], ...]  # one row per validation; the lowest `validation` is best

    def validated(self, weights: NDArray[Any], **row: Any) -> "Checkpoint":
        """Return the checkpoint with this row added, keeping `weights` if they are the best yet."""
        best = all(row["validation"] < earlier["validation"] for earlier in self.curve)
        tensors = self.tensors | ({"weights": weights} if best else {})
        return Checkpoint(tensors, self.epochs, (*self.curve, {"epoch": self.epochs} | row))


class Agent(NamedTuple):
    """Everything that differs between agents. To add one, list it in `model.AGENTS`."""

    settings: type[Any]  # a frozen dataclass with defaults, including `epochs` and `seed`
    features: tuple[str, ...]
    driver: Callable[[NDArray[Any], Any, int, int], Driver]
    """Takes the weights, the settings, the number of workers and the number of features."""
    train: Callable[[Adjacency, Machine, Any, Checkpoint | None, int | None], Iterator[Checkpoint]]
    """Also takes the settings, a checkpoint to resume and the threads. Yields after each epoch."""
    shapes: Callable[[Any, dict[str, Any], int], dict[str, tuple[int, ...]]]
    """Returns its tensors' shapes, given the settings, `trained_on` and the number of features."""
    any_workers: bool  # whether a model runs on more or fewer workers than it was trained for
    any_unit: bool  # whether a model behaves the same whatever unit the task weights are in
    curve: tuple[str, ...]  # column names, including epoch, loss, validation and workers_used
    curve_table: dict[str, tuple[str, str]]  # the header and number format of each column shown
    loss_name: str
    curve_note: str = ""
    keeps_last: Callable[[Any], bool] = lambda settings: False
    """Whether these settings keep the last epoch's network, and not the best in validation."""
