"""Time and peak memory of `bide generate` and `bide replay`, up to ten million jobs (Linux)."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.common import print_table


def run(*arguments: str) -> tuple[str, dict]:
    began = time.perf_counter()
    command = [sys.executable, "-m", "bide", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    cost = f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    return cost, json.loads(output)


def rows(path: str) -> Iterator[list[str]]:
    run("generate", "--jobs", "100", "--out", path)
    run("replay", path)  # fills the cache of compiled code
    for jobs in (1_000_000, 3_000_000, 10_000_000):
        generating, _ = run("generate", "--jobs", str(jobs), "--out", path)
        replaying, report = run("replay", path)
        yield [f"{jobs:,}", generating, replaying, f"{report['results'][0]['seconds']:.2f} s"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        headers = ["Jobs", "`bide generate`", "`bide replay`", "Of that, simulation"]
        print_table(headers, rows(f"{folder}/jobs.swf"))
