"""Time this checkout against another one, such as the last release, in one run.

The two take turns, so that both meet the same load on the machine. The benchmark stops if their
mean waits differ.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import log_path, parser, print_table

REPLAYS = {
    "KTH-SP2": ("easy", "conservative"),
    "RICC": ("easy", "conservative", "pc:sjf", "dc:sjf"),
}
ROUNDS = {"KTH-SP2": 4, "RICC": 1}
TIME_A_REPLAY = """
import json, sys, warnings
import bide

warnings.simplefilter("ignore")
log, rows = bide.read(sys.argv[1]), []
while sum(row["seconds"] for row in rows) < 0.5:
    rows += bide.compare(log, [sys.argv[2]]).to_dicts()
print(json.dumps([min(row["seconds"] for row in rows), rows[0]["mean_wait"]]))
"""


def run_in(checkout: Path, *arguments: str | Path, **variables: str) -> bytes:
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")} | variables
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout


def first_replay(checkout: Path, log: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        run_in(checkout, "-m", "bide", "replay", log, "-p", "easy", BIDE_CACHE_DIR=cache)
        return time.perf_counter() - began


def row(name: str, theirs: float, ours: float) -> list[str]:
    return [name, f"{theirs:.4g} s", f"{ours:.4g} s", f"{theirs / ours:.2f}×"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("other", type=Path, help="the other checkout")
    arguments.add_argument("--logs", nargs="+", default=list(REPLAYS), choices=list(REPLAYS))
    arguments.add_argument("--warm", action="store_true", help="do not time compiling")
    given = arguments.parse_args()
    both = given.other, Path(__file__).parents[1]

    def replays(name: str, policy: str) -> list[str]:
        command = "-c", TIME_A_REPLAY, log_path(given.data, name), policy
        runs = [json.loads(run_in(each, *command)) for each in both * ROUNDS[name]]
        (theirs, their_wait), (ours, wait) = min(runs[::2]), min(runs[1::2])
        if their_wait != wait:
            raise SystemExit(f"{policy} differs between the checkouts on {name}.")
        return row(f"`{policy}` on {name}", theirs, ours)

    rows = [replays(name, policy) for name in given.logs for policy in REPLAYS[name]]
    if not given.warm:
        cold = (first_replay(each, log_path(given.data, "KTH-SP2")) for each in both)
        rows.append(row("`bide replay -p easy`, with nothing compiled", *cold))
    print_table(["What", "The other", "This", "Ratio"], rows)


if __name__ == "__main__":
    main()
