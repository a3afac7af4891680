"""Time two other simulators and bide on the cleaned jobs of KTH-SP2.

pyss is `simulation/pyss` in github.com/jad-darrous/predictsim at commit 174c453, and needs Python
2. CQSim is github.com/SPEAR-UIC/CQSim at commit d8bdbb0. The times of pyss and bide are those of
the simulation alone. CQSim reads and writes as it goes, so its time is the whole command's.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bide
from benchmarks.common import engine_seconds, parser, print_table, read_log

PYSS_SCHEDULERS = {
    "easy": "easy_backfill_scheduler.EasyBackfillScheduler",
    "conservative": "conservative_scheduler.ConservativeScheduler",
}
# This runs in Python 2, in pyss's folder.
RUN_PYSS = """
import importlib, json, sys, time
from base.prototype import _job_inputs_to_jobs
from base.workload_parser import parse_lines
from schedulers.simulator import Simulator

path, procs, (module, name) = sys.argv[1], int(sys.argv[2]), sys.argv[3].split(".")
jobs = list(_job_inputs_to_jobs(parse_lines(open(path)), procs))
options = {"num_processors": procs, "stats": False, "scheduler": {"progressbar": False}}
scheduler = getattr(importlib.import_module("schedulers." + module), name)(options)
began = time.time()
Simulator(jobs, procs, scheduler, None, path, options).run()
seconds = time.time() - began
print(json.dumps([seconds, [job.start_to_run_at_time - job.submit_time for job in jobs]]))
"""


def run_pyss(checkout: Path, python: str, swf: Path, procs: int, policy: str) -> list[float]:
    """Return the seconds that it took, and then the mean wait."""
    command = [python, "-O", "-c", RUN_PYSS, str(swf), str(procs), PYSS_SCHEDULERS[policy]]
    printed = subprocess.check_output(command, cwd=checkout / "simulation/pyss/src")
    seconds, waits = json.loads(printed.splitlines()[-1])
    return [seconds, statistics.fmean(waits)]


def run_cqsim(checkout: Path, swf: Path, jobs: int) -> list[float]:
    """Run EASY in a copy of CQSim, since it keeps its files beside its source."""
    source, data = shutil.copytree(checkout / "src", swf.parent / "src"), swf.parent / "data"
    for folder in ("InputFiles", "Fmt", "Results", "Debug"):
        (data / folder).mkdir(parents=True)
    shutil.copy(swf, data / "InputFiles")
    options = f"-j {swf.name} -n {swf.name} --read {jobs} --bf 1 --win 1 --debug_lvl 10"
    began = time.perf_counter()
    command = [sys.executable, "cqsim.py", *options.split()]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    seconds = time.perf_counter() - began
    rows = (data / "Results" / swf.with_suffix(".rst").name).read_text().splitlines()
    return [seconds, statistics.fmean(float(row.split(";")[5]) for row in rows)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--pyss", type=Path, required=True, help="a checkout of predictsim")
    arguments.add_argument("--cqsim", type=Path, required=True, help="a checkout of CQSim")
    arguments.add_argument("--python2", default="python2")
    given = arguments.parse_args()
    log = read_log(given.data, "KTH-SP2")

    def row(peer: str, policy: str, seconds: float, wait: float) -> list[str]:
        ours, our_wait = engine_seconds(log, policy), bide.compare(log, [policy])["mean_wait"][0]
        times = f"{seconds:.1f} s", f"{1000 * ours:.1f} ms", f"{seconds / ours:,.0f}×"
        return [peer, f"`{policy}`", *times, f"{wait:,.0f} s, {our_wait:,.0f} s"]

    with tempfile.TemporaryDirectory() as folder:
        bide.write(log, swf := Path(folder) / "jobs.swf")
        rows = [
            row("pyss", policy, *run_pyss(given.pyss, given.python2, swf, log.procs, policy))
            for policy in PYSS_SCHEDULERS
        ]
        rows.append(row("CQSim", "easy", *run_cqsim(given.cqsim, swf, len(log))))
    print_table(["Peer", "Policy", "Its time", "bide", "Ratio", "Mean wait: its, bide's"], rows)


if __name__ == "__main__":
    main()
