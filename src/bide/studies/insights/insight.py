"""What the insights of all agents share."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bide.report.parts import Part
from bide.studies.trial import Outcome

MOST_KEPT = 400_000
_POINTS_A_CURVE = 120

Values = NDArray[np.float64]


class Insight(NamedTuple):
    deed: str
    """What the model did, to follow its name."""
    facts: dict[str, Any]
    """For the JSON document."""
    features: pl.DataFrame
    tables: list[Part]
    distributions: pl.DataFrame
    """feature, group, value, and the share at or below it."""
    outcome: Outcome


def distributions(feature: str, groups: dict[str, Values]) -> pl.DataFrame:
    curves = []
    for group, values in groups.items():
        shares = np.linspace(0, 1, _POINTS_A_CURVE)
        at = np.unique(np.quantile(values, shares, method="nearest")) if len(values) else values
        curve = pl.DataFrame({"value": at, "share": share_up_to(values, at)})
        curves.append(curve.with_columns(feature=pl.lit(feature), group=pl.lit(group)))
    return pl.concat(curves)


def share_up_to(values: Values, at: Values) -> Values:
    return np.searchsorted(np.sort(values), at, side="right") / max(len(values), 1)


def medians(groups: dict[str, Values]) -> dict[str, float | None]:
    return {f"median_{k}": float(np.median(v)) if len(v) else None for k, v in groups.items()}
