"""The entry point of the `bide` command, which turns every error into a message and a status."""

import errno
import gc
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any, NoReturn

from cyclopts import CycloptsError

from bide.cli import app, process, terminal
from bide.common.errors import Caveat, InputError

BAD_INPUT = 2
PIPE_CLOSED = 141  # 128 + SIGPIPE, as for any Unix tool
_GC_THRESHOLD = 100_000  # by default, collecting after Numba's imports takes a third of a short run
_OUTPUT_FLAGS = ("--out", "--report", "--charts", "--record", "--state-dir")


def main(arguments: Sequence[str] | None = None, *, own_process: bool = False) -> int:
    """Run one command, and return its exit status.

    With `own_process`, it also takes over the signals and sizes the libraries' thread pools.
    """
    words = sys.argv[1:] if arguments is None else arguments
    terminal.ARGUMENTS.set(words)
    announcing = terminal.announcing_compiles() if own_process else nullcontext()
    with process.guarded_streams(), announcing, warnings.catch_warnings():
        warnings.simplefilter("always", Caveat)
        warnings.showwarning = _show_warning
        try:
            if own_process:
                process.fit_limits(words)
                process.stop_on_signals()
            tables, rest = _without_tables(words)
            with nullcontext() if tables is None else terminal.saving_tables(tables):
                status = app(_with_standard_input(rest))
            sys.stdout.flush()
            return int(status or 0)
        except KeyboardInterrupt as interruption:
            terminal.complain("stopped", str(interruption) or "interrupted.")
            return process.interrupted_status()
        except process.OutputError as error:
            if error.pipe_closed:
                return PIPE_CLOSED
            terminal.complain("error", error)
        except InputError as error:
            terminal.complain("error", error)
        except CycloptsError as error:
            terminal.complain("error", f"{' '.join(str(error).split())} See --help.")
        except Exception as error:
            if not (message := _resource_message(error)):
                raise
            terminal.complain("error", message)
    return BAD_INPUT


def run() -> NoReturn:
    gc.set_threshold(_GC_THRESHOLD)
    process.reopen_streams()
    status = main(own_process=True)
    if status == process.interrupted_status():
        process.leave_now(status)
    gc.freeze()
    sys.exit(status)


def _without_tables(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return the value of --tables, which every command takes, and the other words."""
    rest = [*words]
    at = next((i for i, word in enumerate(rest) if word.partition("=")[0] == "--tables"), None)
    if at is None:
        return None, rest
    _, joined, path = rest.pop(at).partition("=")
    if "--json" in rest:
        raise InputError("--tables saves the printed tables, and --json prints none. Drop one.")
    if not joined and at == len(rest):
        raise InputError("--tables needs a file that ends in .tex or .md.")
    return path if joined else rest.pop(at), rest


def _with_standard_input(words: Sequence[str]) -> list[str]:
    """Replace each input named `-` by /dev/stdin, since Cyclopts takes it for a flag."""
    return [
        "/dev/stdin" if word == "-" and before not in _OUTPUT_FLAGS else word
        for before, word in pairwise(["", *words])
    ]


def _resource_message(error: BaseException) -> str | None:
    """Return a message if the error, or its cause, comes from a limit on memory or threads."""
    if "can't start new thread" in str(error):
        return (
            "no more threads can be started. Use fewer threads or workers, or raise "
            "'ulimit -u' and 'ulimit -v'."
        )
    if (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or "failed to map segment" in str(error)  # a shared library did not fit in memory
    ):
        return (
            "out of memory. Use fewer threads or a part of the input, raise 'ulimit -v', "
            "or run it in a batch job."
        )
    cause = error.__cause__ or error.__context__
    return _resource_message(cause) if cause else None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    terminal.complain("warning", message)
