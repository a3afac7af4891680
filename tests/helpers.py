"""Small workloads, written out or drawn at random."""

import polars as pl
from hypothesis import strategies as st

import bide
from bide.batch.cleaning import Rows, clean
from tests.reference import batch as reference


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


def starts(rows, procs, policy):
    return bide.replay(workload(rows, procs), policy)["start"].to_list()


def swf_row(job=1, submit=0, run=10, procs=1, request=20, wait=-1, allocated=None, user=-1):
    allocated = procs if allocated is None else allocated
    return f"{job} {submit} {wait} {run} {allocated} -1 -1 {procs} {request} -1 1 {user} -1 -1 -1 -1 -1 -1\n"  # noqa: E501


@st.composite
def crowded_machines(draw, most_jobs=40):
    """(rows, procs). Times come from a few values, so ties and early ends are everywhere."""
    procs = draw(st.integers(1, 8))
    tick = draw(st.sampled_from([1, 200]))  # 200 makes ties with an inspector's 600 s
    job = st.tuples(
        st.sampled_from([0, 0, 0, 1, 1, 2, 5]),
        st.integers(1, 6),
        st.sampled_from([0, 0, 1, 2, 8]),
        st.integers(1, procs),
        st.integers(-1, 2),
    )
    count = draw(st.integers(1, most_jobs))
    rows, now = [], 0
    for gap, run, slack, width, user in draw(st.lists(job, min_size=count, max_size=count)):
        now += gap
        rows.append((now * tick, run * tick, (run + slack) * tick, width, user))
    return rows, procs


@st.composite
def queue_rules(draw):
    """Keywords of the reference scheduler."""
    orders = st.sampled_from(list(reference.ORDERS))
    discipline = draw(st.sampled_from(["easy", "easy", "strict"]))
    return {
        "discipline": discipline,
        "order": draw(orders),
        "commit": draw(st.booleans()),
        "starve": draw(st.none() | st.sampled_from([0, 3, 8, 600, 1600])),
        "backfill": draw(st.none() | orders) if discipline == "easy" else None,
    }


def spec_of(rules):
    options = {k: v for k, v in rules.items() if v is not None and v is not False}
    head = f"{options.pop('discipline')}:{options.pop('order')}"
    return ",".join([head, *(f"{k}={'yes' if v is True else v}" for k, v in options.items())])
