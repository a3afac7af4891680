"""Arguments that take one value or several."""

from collections.abc import Iterable
from typing import Any


def listed(values: Any) -> list[Any]:
    """One value or several."""
    many = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if many else [values]


def names_in(given: Any) -> list[str]:
    """Each once, from none, one or a list, any of which may hold several between commas."""
    words = (
        word for each in listed(() if given is None else given) for word in str(each).split(",")
    )
    return list(dict.fromkeys(word.strip() for word in words))
