"""The engine against the plain-Python reference, rollouts, and the command from a shell."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import bide
from benchmarks.common import engine_seconds, log_path, parser, print_table, read_log
from bide.batch.agents.inspector.rollout import EpisodeRunner
from bide.batch.agents.inspector.settings import InspectorSettings
from bide.learn.dense import initial_weights
from tests import reference

PROMISING = ("conservative", "pc:sjf", "dc:sjf")
AGAINST_REFERENCE = {
    "easy": ("KTH-SP2", "SDSC-SP2", "CTC-SP2", "HPC2N"),
    **dict.fromkeys(PROMISING, ("KTH-SP2", "SDSC-SP2")),
}
ON_EVERY_LOG = ("easy", *PROMISING)


def best_of(tries: int, work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return min(once() for _ in range(tries))


def against_reference(log: bide.Workload, policy: str) -> tuple[str, str, str]:
    rows = log.jobs.select("submit", "run", "request", "procs").rows()
    starts: list[int] = []

    def plain_python() -> None:
        starts[:] = [job.start for job in reference.replay(rows, log.procs, *policy.split(":"))]

    slow, fast = best_of(1, plain_python), engine_seconds(log, policy)
    if starts != bide.replay(log, policy)["start"].to_list():
        raise SystemExit(f"{policy} differs from the reference on {log.name}")
    return f"{slow:.2f} s", f"{1000 * fast:.1f} ms", f"{slow / fast:.0f}×"


def every_log(folder: Path) -> Iterator[list[str]]:
    for path in sorted(folder.glob("*.swf*")):
        name = path.name.partition(".swf")[0]
        log = read_log(folder, name)
        seconds = [f"{engine_seconds(log, policy):.3f} s" for policy in ON_EVERY_LOG]
        yield [name, f"{len(log):,}", *seconds]


def decisions_a_second(log: bide.Workload, features: str) -> str:
    settings = InspectorSettings(
        base="strict:sjf,commit=yes", features=features, variant="published"
    )
    episodes = EpisodeRunner(log, settings, settings.episode_jobs, threads=1)
    actor = initial_weights(settings.layers(2), np.random.default_rng(0))
    firsts = np.random.default_rng(0).integers(episodes.count, size=2048)

    def play() -> int:
        return len(episodes.play(actor, firsts, np.random.default_rng(0)).actions)

    return f"{play() / best_of(3, play):,.0f}"


def main() -> None:
    folder = parser(__doc__).parse_args().data
    print_table(
        ["Policy", "Log", "Plain Python", "bide", "Ratio"],
        (
            [f"`{policy}`", name, *against_reference(read_log(folder, name), policy)]
            for policy, names in AGAINST_REFERENCE.items()
            for name in names
        ),
    )
    print_table(["Log", "Jobs", *(f"`{policy}`" for policy in ON_EVERY_LOG)], every_log(folder))
    log = read_log(folder, "SDSC-SP2")
    print_table(
        ["Features", "Decisions a second, one core"],
        ([f"`{name}`", decisions_a_second(log, name)] for name in ("full", "compact", "raw")),
    )
    command = [sys.executable, "-m", "bide", "replay", log_path(folder, "SDSC-SP2")]
    warm = best_of(3, lambda: subprocess.run(command, check=True, capture_output=True))
    print(f"\nbide replay of SDSC-SP2 from the shell, warm: {warm:.2f} s")


if __name__ == "__main__":
    main()
