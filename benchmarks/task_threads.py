"""Task graphs on real threads: random assignment to 40, against plans for few."""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path

import bide
from benchmarks.common import print_table

RUNS = 5


def timed(folder: Path, name: str, scale: int) -> Iterator[list[object]]:
    """The ways take turns, so that a slow spell of the machine hits them alike."""
    graph = bide.tasks.read(next(folder.glob(f"{name}.*")))
    ways = {
        "random": {"policy": "random"},
        "the plan": {"plan": bide.tasks.plan(graph)},
        "a plan for 2 workers": {"plan": bide.tasks.plan(graph, workers=2)},
        "one worker": {"plan": bide.tasks.plan(graph, workers=1)},
    }
    runs = [
        [bide.tasks.run(graph, scale=scale, **way) for way in ways.values()] for _ in range(RUNS)
    ]
    for way, own in zip(ways, zip(*runs, strict=True), strict=True):
        times = (statistics.median(getattr(run, key) for run in own) for key in ("wall", "cpu"))
        yield [name, scale, way, own[0].workers_used, *(f"{each:.2f} s" for each in times)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", type=Path, help="a folder of the paper's graphs")
    folder = parser.parse_args().graphs
    cases = (("aes_core", 1), ("wb_dma", 1), ("wb_dma", 4))
    print_table(
        ["graph", "scale", "way", "workers", "wall", "CPU"],
        (row for case in cases for row in timed(folder, *case)),
    )
