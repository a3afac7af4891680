"""What the benchmarks share: where the logs are, and Markdown tables."""

import argparse
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import bide


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("data", type=Path, help="a folder of Parallel Workloads Archive logs")
    return made


def log_path(folder: Path, name: str) -> Path:
    found = sorted(folder.glob(f"{name}*.swf*"))
    if not found:
        raise SystemExit(f"{folder} has no {name} log. docs/logs.md says where to get it.")
    return found[0]


def read_log(folder: Path, name: str) -> bide.Workload:
    with warnings.catch_warnings(action="ignore", category=bide.Caveat):
        return bide.read(log_path(folder, name))


def engine_seconds(log: bide.Workload, policy: str) -> float:
    """Return the simulation's best time in up to 25 replays, or in as many as take a second."""
    times: list[float] = []
    while len(times) < 25 and sum(times) < 1:
        times.append(bide.compare(log, [policy])["seconds"][0])
    return min(times)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (headers, ["---"] * len(headers)):
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
