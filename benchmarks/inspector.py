"""SchedInspector's results: trained on a log's first 20%, and judged on the rest."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import bide
from benchmarks.common import parser, print_table, read_log
from bide.durations import round_duration

PUBLISHED = (("lublin", "f1"), ("SDSC-SP2", "sjf"), ("CTC-SP2", "sjf"))
AS_A_SITE = ("SDSC-SP2", "CTC-SP2", "HPC2N")
SEEDS = (0, 1, 2)
WINDOWS = "200x256"


def train(past: bide.Workload, base: str, seed: int) -> tuple[bide.Model, str]:
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=bide.Caveat):
        model = bide.train(past, base=base, seed=seed)
    return model, f"{time.perf_counter() - began:.0f} s"


def change(row: dict) -> str:
    ratio, low, high = (row[f"mean_bsld_ratio{end}"] - 1 for end in ("", "_low", "_high"))
    return f"{ratio:+.1%} [{low:+.0%}, {high:+.0%}]" if low != high else "same"


def published(folder: Path, name: str, order: str) -> Iterator[list[str]]:
    past, future = read_log(folder, name).with_exact_requests().split(0.2)
    base = f"strict:{order},commit=yes"
    models, times = zip(*(train(past, base, seed) for seed in SEEDS), strict=True)
    simple = [base, f"{base},inspect=fit", f"strict:{order}", models[0].best_simple]
    everyone = [*simple, *models]
    labels = [f"`{spec}`" for spec in simple]
    labels += [f"inspector, seed {seed} ({took})" for seed, took in zip(SEEDS, times, strict=True)]
    windows = bide.compare(future, everyone, windows=WINDOWS).to_dicts()
    from_rule = bide.compare(future, [simple[1], *everyone], windows=WINDOWS).to_dicts()[1:]
    whole = bide.compare(future, everyone).to_dicts()
    for label, row, ruled, run in zip(labels, windows, from_rule, whole, strict=True):
        yield [
            label,
            f"{row['mean_bsld']:.1f}",
            change(row),
            change(ruled),
            f"{100 * row['utilization_diff']:+.1f}",
            round_duration(row["worst_wait"]),
            f"{run['mean_bsld']:,.1f} / {round_duration(run['max_wait'])}",
        ]


def as_a_site(folder: Path, name: str) -> Iterator[list[str]]:
    past, future = read_log(folder, name).split(0.2)
    models = [train(past, "easy:sjf", seed)[0] for seed in SEEDS]
    simple = ["easy:sjf", "easy", models[0].best_simple]
    labels = [f"`{spec}`" for spec in simple] + [
        f"inspector, seed {seed}" + ("" if model.validation["beats_base"] else " (warned)")
        for seed, model in zip(SEEDS, models, strict=True)
    ]
    for label, row in zip(labels, bide.compare(future, [*simple, *models]).to_dicts(), strict=True):
        waits = (round_duration(row[key]) for key in ("mean_wait", "max_wait"))
        yield [name, label, f"{row['mean_bsld']:.1f}", change(row), *waits]


def main() -> None:
    folder = parser(__doc__).parse_args().data
    columns = ["bsld", "From the base", "From the rule", "Util., points", "Longest wait"]
    for name, order in PUBLISHED:
        headers = [f"{name}, `{order}`", *columns, "In one run: bsld / longest wait"]
        print_table(headers, published(folder, name, order))
    print_table(
        ["Log", "Policy", "Mean bsld", "From `easy:sjf`", "Mean wait", "Longest wait"],
        (row for name in AS_A_SITE for row in as_a_site(folder, name)),
    )


if __name__ == "__main__":
    main()
