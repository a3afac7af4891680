"""A live Slurm: exporting its jobs, forecasting their starts, and steering its queue."""

from typing import TYPE_CHECKING, Any

from bide.lazy import fetch

if TYPE_CHECKING:
    from bide.slurm.exporting import export
    from bide.slurm.forecasting.backtest import backtest
    from bide.slurm.forecasting.live import forecast
    from bide.slurm.steering.steer import steer
    from bide.slurm.steering.undo import undo
    from bide.slurm_calls import SlurmError

__all__ = ["SlurmError", "backtest", "export", "forecast", "steer", "undo"]

_HOMES = {
    "slurm.exporting": ("export",),
    "slurm_calls": ("SlurmError",),
    "slurm.forecasting.backtest": ("backtest",),
    "slurm.forecasting.live": ("forecast",),
    "slurm.steering.steer": ("steer",),
    "slurm.steering.undo": ("undo",),
}


def __getattr__(name: str) -> Any:
    return fetch(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return __all__
