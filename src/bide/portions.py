"""Parts of a workload, given as fractions of its jobs."""

import math
from contextlib import suppress
from fractions import Fraction

from bide.errors import InputError, quote


def jobs_in_fraction(fraction: float, jobs: int) -> int:
    """Rounded down, in decimal as it was written: in binary 0.29 × 100 is below 29."""
    return math.floor(Fraction(str(float(fraction))) * jobs)


def parse_part(text: str, flag: str = "--part") -> tuple[float, float]:
    with suppress(ValueError):
        begin, end = text.split(":")
        bounds = float(begin or 0), float(end or 1)
        if 0 <= bounds[0] < bounds[1] <= 1:
            return bounds
    raise InputError(
        f"{flag} {quote(text)}: give two fractions from 0 to 1, the smaller first, "
        "like 0:0.2 or 0.2:1."
    )
