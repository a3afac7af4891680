"""The `bide` command: dispatch, exit statuses, and Ctrl-C."""

import gc
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from cyclopts import App, CycloptsError, Parameter

from bide.cli import terminal
from bide.errors import Caveat, InputError
from bide.version import __version__
from bide.writing import discard_drafts

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
_OBJECTS_A_COLLECTION = 100_000
_SECONDS_TO_STOP = 1.2

_COMMANDS = {
    "demo": "The main job on a built-in workload.",
    "advise": "From a log to one recommendation, judged on jobs that it has not seen.",
    "describe": "What is in a log, and what cleaning did to it.",
    "replay": "Replay a log under one policy.",
    "compare": "Many policies side by side.",
    "train": "Train a learned scheduler on a log.",
    "explain": "What a model has learned.",
    "sweep": "A grid of logs, policies, loads and seeds, here or on a cluster.",
    "reproduce": "Rerun one of the five papers, with a verdict on each claim.",
    "check": "Is a schedule, from any program, valid for a log?",
    "generate": "Write a synthetic log.",
    "policies": "Every discipline, order and option.",
}
_DAG_COMMANDS = {
    "describe": "What is in a workload of DAG jobs.",
    "compare": "Policies side by side, at any pool sizes and loads.",
    "train": "Train the scheduler that knows when to wait.",
    "policies": "Every policy and option.",
}
_TASK_COMMANDS = {
    "describe": "What is in a task graph.",
    "compare": "Policies side by side, on any numbers of workers.",
    "plan": "Find the fewest workers that finish nearly as soon as all.",
    "run": "Run the graph on real threads, by a plan or a policy.",
    "train": "Train a scheduler that needs few workers.",
    "policies": "Every policy and option.",
}
_SLURM_COMMANDS = {
    "export": "Write the cluster's jobs as a log.",
    "forecast": "When waiting jobs, or a new one, are likely to start.",
    "steer": "Order the waiting jobs as a policy would.",
    "undo": "Put back every value that steer changed.",
}

app = App(
    name="bide",
    help="Find a better scheduler for a real workload, and prove it on jobs it has not seen.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)


def _add(group: App, package: str, commands: dict[str, str]) -> App:
    for place, (name, summary) in enumerate(commands.items()):
        group.command(f"{package}.{name}:command", name=name, help=summary, sort_key=place)
    return group


_add(app, "bide.cli", _COMMANDS)
for _name, _summary, _commands in (
    ("dag", "Staged jobs on a pool of executors.", _DAG_COMMANDS),
    ("tasks", "One task graph on few workers.", _TASK_COMMANDS),
    ("slurm", "Work with a live Slurm.", _SLURM_COMMANDS),
):
    _group = App(name=_name, help=_summary, sort_key=len(_COMMANDS))
    app.command(_add(_group, f"bide.cli.{_name}", _commands))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    terminal.ARGUMENTS.set(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", Caveat)
            warnings.showwarning = _show_warning
            status = app(arguments)
            sys.stdout.flush()
    except InputError as error:
        terminal.complain("error", error)
        return BAD_INPUT
    except CycloptsError as error:
        terminal.complain("error", f"{' '.join(str(error).split())} See --help.")
        return BAD_INPUT
    except KeyboardInterrupt as interruption:
        terminal.complain("stopped", str(interruption) or "interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return int(status or 0)


def run() -> NoReturn:
    # Numba's imports make so many objects that looking through them took a third of a short run.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    _stop_soon_after_interrupt()
    status = main()
    if status == INTERRUPTED:
        _leave_now()  # a normal exit would wait for threads that are still compiling
    gc.freeze()
    sys.exit(status)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    terminal.complain("warning", message)


def _stop_soon_after_interrupt() -> None:
    """A compiler keeps Python from acting on Ctrl-C for seconds, so a thread listens too."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.fileno())

    def listen(_keep_open: socket.socket) -> None:
        while receiver.recv(1) != bytes([signal.SIGINT]):
            pass
        time.sleep(_SECONDS_TO_STOP)
        _leave_now()

    threading.Thread(target=listen, args=(sender,), daemon=True).start()


def _leave_now() -> NoReturn:
    discard_drafts()
    terminal.restore()
    os._exit(INTERRUPTED)
