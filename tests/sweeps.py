"""A sweep that tests can watch and stop, on any kind of workers."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import polars as pl

import bide

PLUGIN = '''
import os
import time
from pathlib import Path

import bide
from weights_beside import WEIGHT

FOLDER = Path({folder!r})


@bide.order
def weighed(job):
    return job.request + WEIGHT * job.procs


@bide.discipline
class Watched:
    """Notes each replay by the time of its first decision, and can stall."""

    noted = False

    def decide(self, state):
        if not self.noted:
            self.noted = True
            with (FOLDER / "begun").open("a") as file:
                print(state.now, os.getpid(), file=file)
            while (FOLDER / "stall").exists() and len(begun()) > {stall_after}:
                time.sleep(0.02)
        return (job for job in state.waiting if state.fits(job))


def begun():
    return (FOLDER / "begun").read_text().splitlines()


@bide.order
def raising(job):
    return 0 / (job.procs - job.procs)


@bide.discipline
class Raises:
    def decide(self, state):
        return [1 / 0]


@bide.discipline
class Crashes:
    def decide(self, state):
        os._exit(7)
'''
STALL_AFTER, WATCHED = 4, 10
TRAINING = "ranker epochs=1"


class Sweep:
    """Each watched cell has a load of its own, and so begins at a time of its own."""

    def __init__(self, folder):
        self.folder, self._children = folder, []
        (folder / "code").mkdir()
        (folder / "code/weights_beside.py").write_text("WEIGHT = 300\n")
        self.plugin = folder / "code/plugin.py"
        self.plugin.write_text(PLUGIN.format(folder=str(folder), stall_after=STALL_AFTER))
        self.log = folder / "jobs.swf"
        bide.write(bide.generate(600, procs=16, seed=2), self.log)

    def words(self, out, *more):
        loads = ",".join(str(1 + step / 10) for step in range(WATCHED))
        grid = ["-p", "watched", "-p", "easy:weighed", "--load", loads, "--part", "0.5:1"]
        return [
            "sweep",
            self.log,
            "--plugin",
            self.plugin,
            *grid,
            "--out",
            self.folder / out,
            *more,
        ]

    def table(self, out):
        return pl.read_parquet(self.folder / out / "results.parquet")

    def start_stalled(self, out, *more):
        """In a process of its own. Some cells are done, and both workers are stuck in others."""
        (self.folder / "begun").write_text("")
        (self.folder / "stall").touch()
        command = [sys.executable, "-m", "bide", *map(str, self.words(out, *more))]
        self._children.append(child := subprocess.Popen(command, stdout=subprocess.DEVNULL))
        until(lambda: len(self.begun()) >= STALL_AFTER + 2 or child.poll() is not None)
        until(lambda: len(self.finished(out)) >= len(self.begun()) - 2)
        return child

    def release(self):
        (self.folder / "stall").unlink(missing_ok=True)

    def begun(self):
        """The time of each watched replay, and the process that ran it."""
        lines = (self.folder / "begun").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def finished(self, out):
        lines = (self.folder / out / "cells.jsonl").read_text().splitlines()[1:]
        return [row for row in map(json.loads, lines) if row["policy"] == "watched"]

    def repeats(self):
        """The times of the watched cells that began more than once."""
        counts = Counter(time for time, _ in self.begun())
        assert len(counts) == WATCHED
        return {time for time, count in counts.items() if count > 1}

    def stuck(self):
        """The last replay of each worker."""
        return {pid: time for time, pid in self.begun()}

    def check_killing_a_worker(self, expected, *place):
        child = self.start_stalled("worker-killed", *place)
        pid, cell = self.stuck().popitem()
        os.kill(pid, signal.SIGKILL)
        self.release()
        assert child.wait(120) == 0
        assert self.table("worker-killed").equals(expected)
        assert self.repeats() == {cell}

    def check_killing_the_sweep(self, cli, expected, *place, meanwhile=lambda: None):
        child = self.start_stalled("killed", *place)
        done = {time for time, _ in self.begun()} - set(self.stuck().values())
        child.kill()
        child.wait()
        meanwhile()
        self.release()
        cells = cli(*self.words("killed", *place, "--json")).json["cells"]
        assert cells["kept"] >= len(done) >= STALL_AFTER - 1
        assert self.table("killed").equals(expected)
        assert not self.repeats() & done

    def close(self):
        self.release()
        for child in self._children:
            child.kill()
            child.wait()


def until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.05)


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    try:
        return "zombie" not in status.read_text()
    except OSError:
        return False
