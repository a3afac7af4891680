"""The four compressions: known by content when read, and by suffix when written."""

import bz2
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class Compression(NamedTuple):
    suffix: str
    magic: tuple[bytes, ...]
    reader: Callable[[IO[bytes]], Any]
    writer: Callable[[IO[bytes]], Any]


COMPRESSIONS = (
    Compression(
        ".gz",
        (b"\x1f\x8b",),
        lambda file: gzip.GzipFile(fileobj=file, mode="rb"),
        # No name and no time in the header, so that equal content gives equal bytes.
        lambda file: gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0),
    ),
    Compression(".bz2", (b"BZh",), bz2.BZ2File, lambda file: bz2.BZ2File(file, "wb")),
    Compression(
        ".xz", (b"\xfd7zXZ\x00",), lzma.LZMAFile, partial(lzma.LZMAFile, mode="wb", preset=1)
    ),
    Compression(
        ".zst",
        (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),  # pzstd opens with a skippable frame
        zstd.ZstdFile,
        lambda file: zstd.ZstdFile(file, "wb"),
    ),
)

UNPACKING_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
