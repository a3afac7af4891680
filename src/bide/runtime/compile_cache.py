"""Numba's cache of machine code, made safe against damaged files and a full disk.

Numba unpickles and runs whatever it finds in its cache, and fails if it cannot write there.
Here every file ends in a checksum. A file that does not match counts as missing, so that
the function is compiled again, and a write that fails is skipped.

A miss costs many seconds of compiling, so it is reported to the `compile_watchers`.
"""

import hashlib
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from numba import config
from numba.core import caching, ccallback, dispatcher, event

from bide.common.progress import compile_watchers

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_settings_lock = threading.RLock()


@contextmanager
def caching_in(folder: Path | None) -> Iterator[None]:
    """Make the functions decorated in this block use bide's cache, and leave others alone."""
    njit: Any = dispatcher
    cfunc: Any = ccallback
    with _settings_lock:
        theirs = config.CACHE_DIR, njit.FunctionCache, cfunc.FunctionCache
        config.CACHE_DIR = str(folder)
        njit.FunctionCache = cfunc.FunctionCache = _CheckedCache
        try:
            yield
        finally:
            config.CACHE_DIR, njit.FunctionCache, cfunc.FunctionCache = theirs


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """Ignore a failure, or Numba would use `__pycache__` and miss a changed callee."""
        with suppress(OSError):
            super().ensure_cache_path()


class _Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator, *caching.CompileResultCacheImpl._locator_classes)


class _CheckedCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Implementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """The index file and the data files of one function, each with a checksum at its end."""

    def save(self, key: Any, data: Any) -> None:
        # A new index numbers the data files afresh, so it may point to the code of another
        # signature. The key is therefore stored with the code.
        with suppress(OSError):
            super().save(_as_text(key), (key, data))

    def load(self, key: Any) -> Any:
        stored_key, data = super().load(_as_text(key)) or (None, None)
        return data if stored_key == key else None

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[IO[bytes]]:
        content = io.BytesIO()
        yield content
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + hashlib.sha256(content.getvalue()).digest())


class _KernelListener(event.Listener):  # type: ignore[misc]
    """Reports when the first of bide's kernels begins to compile, and when the last one ends.

    Numba sends no event for code that it loads from the cache. It compiles under a global lock,
    so the count needs none of its own.
    """

    _unfinished = 0

    def on_start(self, compiling: Any) -> None:
        self._count(compiling.data["dispatcher"], 1)

    def on_end(self, compiling: Any) -> None:
        self._count(compiling.data["dispatcher"], -1)

    def _count(self, function: Any, change: int) -> None:
        is_ours = str(function.py_func.__module__).startswith("bide.")
        if is_ours and function.targetoptions.get("nogil"):
            self._unfinished += change
            for watcher in [*compile_watchers]:
                watcher(self._unfinished > 0, isinstance(function._cache, _CheckedCache))


event.register("numba:compile", _KernelListener())


def _as_text(key: Any) -> str:
    """Return what the index has in place of a key.

    A key has the types of the arguments. Unpickling an index of keys would therefore import every
    machine model for which the event loop was ever compiled.
    """
    return hashlib.sha256(repr(key).encode()).hexdigest()


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]
