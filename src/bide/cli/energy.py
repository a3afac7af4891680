"""The flags that turn replays into energy, cost and CO2."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from bide.render.report import SAFE_TO_SHOW


@Parameter(name="*", group=Group("Energy, cost and CO2", sort_key=2.5))
@dataclass(frozen=True, kw_only=True)
class EnergyFlags:
    watts: Annotated[list[str] | None, Parameter(json_list=False)] = None
    """Also show energy, given the watts that one node draws, like "idle=120 busy=450 off=10". The
    key gpu is added for each allocated GPU, and boot applies while a node boots. For one kind of
    node, begin with the name of such a node, and repeat the flag for each kind."""
    price: Annotated[float | None, SAFE_TO_SHOW] = None
    """The price of a kWh, in any currency. It needs --watts."""
    carbon: str | None = None
    """Grams of CO2 per kWh, as a number or as a file with a table of them by time. It needs
    --watts."""


NO_ENERGY = EnergyFlags()
