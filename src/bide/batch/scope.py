"""Which of a log's rows are wanted, and on what machine."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from bide.batch.clock import Moment, When, parse_when
from bide.batch.limits import MAX_PROCS
from bide.errors import require_whole


class Scope(NamedTuple):
    procs: int | None = None
    partitions: tuple[str, ...] = ()
    since: When | None = None
    until: When | None = None
    timezone: str | None = None
    configured: Callable[[str], int | None] | None = None
    """The size that the site's configuration gives, in a resource."""

    @classmethod
    def of(
        cls,
        procs: int | None,
        partition: str | Iterable[str] | None,
        since: Moment | None,
        until: Moment | None,
        timezone: str | None,
    ) -> "Scope":
        if procs is not None:
            require_whole("procs", procs, 1, MAX_PROCS)
        if partition is not None and (
            isinstance(partition, str) or not isinstance(partition, Iterable)
        ):
            partition = str(partition).split(",")
        return cls(
            procs,
            tuple(dict.fromkeys(str(name).strip() for name in partition or ())),
            None if since is None else parse_when("--since", since, timezone),
            None if until is None else parse_when("--until", until, timezone),
            timezone,
        )
