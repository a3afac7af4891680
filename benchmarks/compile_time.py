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

wall, cpu = time.perf_counter(), time.process_time()
bide.replay(bide.generate(1000, procs=32, seed=1), "easy")
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def cold_replay(setup: str) -> tuple[float, float]:
    """Return the wall and CPU seconds of a replay in a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        printed = subprocess.check_output(
            [sys.executable, "-c", setup + FIRST_REPLAY], env=os.environ | {"BIDE_CACHE_DIR": cache}
        )
    wall, cpu = map(float, printed.split())
    return wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, help="the fastest run is reported")
    repeats = parser.parse_args().repeats
    rows = []
    for name, setup in PIPELINES.items():
        wall, cpu = min(cold_replay(setup) for _ in range(repeats))
        rows.append((name, f"{wall:.1f}", f"{cpu:.1f}"))
    print_table(("Pipeline for inner functions", "Wall seconds", "CPU seconds"), rows)


if __name__ == "__main__":
    main()
