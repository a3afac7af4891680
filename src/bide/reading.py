"""Text files as people save them: any of four compressions, any usual encoding and line end."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bide.compression import COMPRESSIONS, UNPACKING_ERRORS
from bide.errors import InputError
from bide.progress import Progress, silent

PathLike = str | os.PathLike[str]

MAX_LINE = 1 << 20
MAX_UNPACKED = 16 << 30
MAX_UNPACKING_RATIO = 200  # real logs reach about 20
_RATIO_APPLIES_FROM = 32 << 20
_BLOCK = MAX_LINE  # so only a line that crosses two blocks can be too long
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def _as_latin_1(fault: UnicodeError) -> tuple[str, int]:
    assert isinstance(fault, UnicodeDecodeError)
    return fault.object[fault.start : fault.end].decode("latin-1"), fault.end


codecs.register_error("bide-latin-1", _as_latin_1)


class Block(NamedTuple):
    """Whole lines of a file, and the number of the first."""

    first_line: int
    text: str


def open_binary(path: PathLike) -> io.BufferedReader:
    try:
        return Path(path).open("rb")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path}: this is a folder. Name a file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None


def read_blocks(path: PathLike, progress: Progress = silent) -> Iterator[Block]:
    """The text of a file, a block at a time, with every line end as a line feed."""
    line, rest = 1, ""
    for chunk in _read_chunks(path, progress):
        text = rest + chunk.replace("\ufeff", "")
        if len(text) > MAX_LINE and text.find("\n", 0, MAX_LINE + 1) < 0:
            raise InputError(
                f"{path}, line {line}: longer than {MAX_LINE:,} characters, "
                "so this is not a table of jobs or times."
            )
        if "\x00" in text:
            at = line + text.count("\n", 0, text.index("\x00"))
            raise InputError(f"{path}, line {at}: binary data amid the text. Copy the file again.")
        whole, line_end, rest = text.rpartition("\n")
        if line_end:
            yield Block(line, whole)
            line += whole.count("\n") + 1
    if rest := rest.rstrip("\x1a"):  # DOS tools end a file with Ctrl-Z
        yield Block(line, rest)


def _read_chunks(path: PathLike, progress: Progress) -> Iterator[str]:
    with ExitStack() as stack:
        file = stack.enter_context(open_binary(path))
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        limit = MAX_UNPACKED
        if size:
            limit = min(limit, max(_RATIO_APPLIES_FROM, size * MAX_UNPACKING_RATIO))
        try:
            stream = _unpacked(file, stack)
            encoding = _encoding(path, stream.peek(4096)[:4096])
            errors = "bide-latin-1" if encoding == "utf-8" else "strict"
            text = stack.enter_context(io.TextIOWrapper(stream, encoding, errors))
            seen = 0
            while chunk := text.read(_BLOCK):
                seen += len(chunk)
                if seen > limit:
                    raise InputError(
                        f"{path}: unpacks to over {limit >> 20:,} MiB, past the limit for a "
                        f"file of its size. If it is a real log, unpack it or split it."
                    )
                if size:
                    progress("Reading", file.tell() / size)
                yield chunk
        except (*UNPACKING_ERRORS, UnicodeError) as error:
            raise InputError(
                f"{path}: the file is cut short or damaged ({error}). Copy it again."
            ) from None


def _unpacked(stream: io.BufferedReader, stack: ExitStack) -> io.BufferedReader:
    for _ in range(2):  # a download is sometimes compressed a second time on its way
        head = stream.peek(8)
        for compression in COMPRESSIONS:
            if head.startswith(compression.magic):
                stream = stack.enter_context(io.BufferedReader(compression.reader(stream)))
    return stream


def _encoding(path: PathLike, head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a mark, UTF-16 shows as a zero in nearly every other byte.
    for name, high, low in (("le", head[1::2], head[::2]), ("be", head[::2], head[1::2])):
        if high.count(0) > 0.9 * len(high) and 0 not in low:
            return f"utf-16-{name}"
    if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        raise InputError(f"{path}: this is a zip or tar archive. Unpack it and name the log in it.")
    if b"\x00" in head or len(_CONTROL.findall(head)) > len(head) // 50:
        raise InputError(
            f"{path}: this is a binary file. "
            "Give a text file, plain or compressed with gzip, bzip2, xz or zstd."
        )
    return "utf-8"
