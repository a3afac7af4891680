"""Results as the Python API gives them."""

from collections.abc import Sequence

import polars as pl

from bide.report.parts import Row


def frame_of(rows: Sequence[Row]) -> pl.DataFrame:
    """A figure that no row has is still a column of numbers."""
    return pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})
