"""What the training commands all tell the user: how to resume, and not to trust validation."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bide.io.writing import check_writable

FLATTERS = "The validation figure was used to choose the epoch, so it flatters the model."


@contextmanager
def resumable(out: str) -> Iterator[None]:
    """Check that `out` can be written. On Ctrl-C, suggest --resume if a model was saved there."""
    check_writable(out)
    before = _written_at(out)
    try:
        yield
    except KeyboardInterrupt:
        if _written_at(out) == before:
            raise
        raise KeyboardInterrupt(
            f"{out} has the best model so far. Add --resume to go on."
        ) from None


def _written_at(path: str) -> int | None:
    return Path(path).stat().st_mtime_ns if Path(path).exists() else None
