"""Small workloads, written out or drawn at random."""

import os
import random
import subprocess
import sys
import warnings
from dataclasses import replace

import polars as pl
from hypothesis import strategies as st

import bide
from bide.batch.policy.spec import parse_policy
from bide.batch.workload.cleaning import Rows, clean
from tests import reference


def workload(rows, procs):
    """From rows of (submit, run, request, procs), with a user at the end or not."""
    table = pl.DataFrame(
        [(*row, None)[:5] for row in rows],
        dict.fromkeys(("submit", "run", "request", "procs", "user"), pl.Int64),
        orient="row",
    ).with_columns(
        job_id=pl.int_range(1, pl.len() + 1),
        recorded_wait=pl.lit(None, pl.Int64),
        application=pl.lit(None, pl.Int64),
    )
    return clean(Rows(table.to_dict(), procs), "test")


QUICK_PICKER = {"epochs": 10, "episodes": 192, "episode_jobs": 64, "variant": "published"}


def told_by_user(jobs, users, seed, procs=8):
    rng, rows, now = random.Random(seed), [], 0
    for _ in range(jobs):
        now += round(rng.expovariate(procs / 3100))
        user = rng.choice(users)
        run = rng.randint(20, 100) if user % 2 else rng.randint(3000, 4000)
        rows.append((now, run, 4000, rng.randint(1, 2), user))
    log = workload(rows, procs)
    return replace(log, jobs=log.jobs.with_columns(application=pl.lit(1, pl.Int64)))


def starts(rows, procs, policy):
    return bide.replay(workload(rows, procs), policy)["start"].to_list()


def swf_row(job=1, submit=0, run=10, procs=1, request=20, wait=-1, allocated=None, user=-1):
    allocated = procs if allocated is None else allocated
    return f"{job} {submit} {wait} {run} {allocated} -1 -1 {procs} {request} -1 1 {user} -1 -1 -1 -1 -1 -1\n"  # noqa: E501


@st.composite
def crowded_machines(draw, most_jobs=40):
    """(rows, procs). Times come from a few values, so ties and early ends are everywhere."""
    return crowded_machine(
        random.Random(draw(st.integers(0, 2**32))), draw(st.integers(1, most_jobs))
    )


def crowded_machine(rng, jobs):
    procs = rng.randint(1, 8)
    tick = rng.choice([1, 200])  # 200 makes ties with an inspector's 600 s
    rows, now = [], 0
    while len(rows) < jobs:
        now += rng.choice([0, 0, 0, 1, 1, 2, 5])
        request, width = rng.choice([1, 2, 3, 4, 6, 9, 14]), rng.randint(1, rng.randint(1, procs))
        users = rng.choice([[-1, 0, 1, 2], [rng.randint(-1, 2)]])
        for _ in range(rng.choice([1, 1, 1, 1, 1, 4, 9])):  # now and then an array of alike jobs
            run = rng.choice([request, rng.randint(1, request)])
            rows.append((now * tick, run * tick, request * tick, width, rng.choice(users)))
            now += rng.random() < 0.15
    return rows[:jobs], procs


def _seconds(rng, rows):
    """A duration on the scale of these jobs."""
    return rng.randint(1, 12) * (200 if rows[0][2] >= 200 else 1)


def _downtime(rng, rows):
    begins = [_seconds(rng, rows) * rng.randint(0, 4) for _ in range(rng.randint(1, 3))]
    return tuple((begin, begin + _seconds(rng, rows), rng.randint(1, 8)) for begin in begins)


def _multifactor(rng, rows):
    return {
        "order": "multifactor",
        "favor": rng.choice(["large", "small", "short", "long"]),
        "max_age": _seconds(rng, rows),
        "half_life": 3 * _seconds(rng, rows),
        **{weight: rng.choice([0, 300, 1000]) for weight in ("age", "size", "fairshare")},
    }


def _cluster_size(rng, rows):
    return _multifactor(rng, rows) | {"cluster_nodes": rng.choice([1, 2, 4]), "cluster_cpus": 8}


# For each option, how to draw its keywords for the reference.
DRAW = {
    "order": lambda rng, rows: {"order": rng.choice(list(reference.ORDERS))},
    "multifactor": _multifactor,
    "cluster_size": _cluster_size,
    "predict": lambda rng, rows: {"predict": rng.choice(["last2", "ratio", "exact"])},
    "downtime": lambda rng, rows: {"downtime": _downtime(rng, rows)},
    "commit": lambda rng, rows: {"commit": True},
    "starve": lambda rng, rows: {"starve": rng.choice([0, 1, 1, 1]) * _seconds(rng, rows)},
    "depth": lambda rng, rows: {"depth": rng.randint(1, 5)},
    "user_jobs": lambda rng, rows: {"user_jobs": rng.randint(1, 2)},
    "user_procs": lambda rng, rows: {"user_procs": rng.randint(1, 5)},
    "inspect": lambda rng, rows: {"inspector": reference.fit_rule},
    "backfill": lambda rng, rows: {"backfill": rng.choice(list(reference.ORDERS))},
    "horizon": lambda rng, rows: {"horizon": _seconds(rng, rows)},
    "interval": lambda rng, rows: {"interval": _seconds(rng, rows)},
    "reservations": lambda rng, rows: {"reservations": rng.choice([2, 3, 100])},
}
_FIRST = {"easy": 15, "fattened": 14, "strict": 11, "conservative": 5, "pc": 5, "dc": 5}
OPTIONS_OF = {discipline: list(DRAW)[:count] for discipline, count in _FIRST.items()}


def draw_rules(rng, rows, discipline, options):
    """Keywords of the reference."""
    rules = {"discipline": discipline, "order": rng.choice(["fcfs", "sjf"])}
    for name in DRAW:  # in this sequence, so that multifactor's order wins
        if name in options:
            rules |= DRAW[name](rng, rows)
    return rules


@st.composite
def cases(draw, disciplines=tuple(OPTIONS_OF), without=(), most_jobs=40):
    """(rows, procs, rules), with any number of options."""
    rows, procs = draw(crowded_machines(most_jobs))
    rng = random.Random(draw(st.integers(0, 2**32)))
    discipline = rng.choice(disciplines)
    options = [
        name for name in OPTIONS_OF[discipline] if name not in without and rng.random() < 0.35
    ]
    return rows, procs, draw_rules(rng, rows, discipline, options)


def inspected_cases(without=(), most_jobs=20):
    return cases(("easy", "strict", "fattened"), ("inspect", *without), most_jobs)


def spec_of(rules):
    options = {name: value for name, value in rules.items() if name != "downtime"}
    if options.pop("inspector", None):
        options["inspect"] = "fit"
    head = f"{options.pop('discipline')}:{options.pop('order')}"
    return ",".join([head, *(f"{k}={'yes' if v is True else v}" for k, v in options.items())])


def setting(rows, procs, rules):
    """The workload and the policy of a case."""
    with warnings.catch_warnings(action="ignore", category=bide.Caveat):
        log = workload(rows, procs).with_downtime(rules.get("downtime", ()))
    return log, parse_policy(spec_of(rules))


def replayed(rows, procs, rules):
    return bide.replay(*setting(rows, procs, rules))


def same_on_any_cores(digest):
    """Whether a module-level function gives the same text in processes with other core counts."""
    code = f"import {digest.__module__} as tests; print(tests.{digest.__name__}())"
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"NPROC": cores})
        for cores in ("1", "16")  # XLA sizes its thread pool by it
    }
    return printed == {f"{digest()}\n".encode()}
