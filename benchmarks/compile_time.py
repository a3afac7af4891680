"""Time a first replay from an empty cache, with and without `bide.runtime.linking`."""

import argparse
import os
import subprocess
import sys
import tempfile

from benchmarks.common import print_table

PIPELINES = {
    "bide's (runtime/linking.py)": "",
    "Numba's own": "from bide.runtime import linking; linking._HOOKS = ('missing',)",
}
FIRST_REPLAY = """
import time
import bide

began = time.perf_counter()
{replay}
print(time.perf_counter() - began)
"""
REPLAYS = {
    "`easy`": "bide.replay(bide.generate(1000, procs=32), 'easy')",
    "`conservative`": "bide.replay(bide.generate(1000, procs=32), 'conservative')",
    "A site": "from bide.slurm.studies.generated.folder import generate\n"
    "generate('site', 1000, nodes=20)",
}


def cold_replay(setup: str, replay: str) -> float:
    """Return the seconds of a replay in a new process with an empty cache."""
    command = [sys.executable, "-c", setup + FIRST_REPLAY.format(replay=replay)]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"BIDE_CACHE_DIR": cache}
        return float(subprocess.check_output(command, cwd=cache, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, help="the fastest run is reported")
    repeats = parser.parse_args().repeats

    def best(setup: str, replay: str) -> str:
        return f"{min(cold_replay(setup, replay) for _ in range(repeats)):.1f} s"

    print_table(
        ["First replay", *PIPELINES],
        (
            [name, *(best(setup, replay) for setup in PIPELINES.values())]
            for name, replay in REPLAYS.items()
        ),
    )


if __name__ == "__main__":
    main()
