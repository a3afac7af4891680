"""Each rule on a case small enough to work out by hand. Rows are (submit, run, request, procs)."""

import bide
from tests.helpers import starts, workload


def test_ends_come_before_arrivals_and_the_scheduler_decides_once():
    rows = [(0, 10, 10, 1), (5, 30, 30, 1), (10, 5, 5, 1)]
    assert starts(rows, 1, "strict:sjf") == [0, 15, 10]


def test_a_job_backfills_if_it_ends_at_the_shadow_time_but_not_after():
    running, head = (0, 100, 100, 3), (1, 10, 10, 4)
    assert starts([running, head, (2, 98, 98, 1)], 4, "easy") == [0, 100, 2]
    assert starts([running, head, (2, 5, 99, 1)], 4, "easy") == [0, 100, 110]
    assert starts([running, head, (2, 98, 98, 1)], 4, "strict") == [0, 100, 110]


def test_long_jobs_use_up_the_spare_processors():
    rows = [(0, 100, 100, 2), (1, 10, 10, 3), (2, 500, 500, 1), (2, 500, 500, 1)]
    assert starts(rows, 4, "easy") == [0, 100, 2, 110]


def test_commit_keeps_the_head_even_ahead_of_starved_jobs():
    rows = [(0, 100, 100, 1), (1, 50, 50, 1), (1, 20, 20, 1), (2, 10, 10, 1)]
    assert starts(rows, 1, "strict:sjf") == [0, 130, 110, 100]
    assert starts(rows, 1, "strict:sjf,commit=yes") == [0, 130, 100, 120]
    assert starts(rows, 1, "strict:sjf,starve=99") == [0, 100, 150, 170]
    assert starts(rows, 1, "strict:sjf,commit=yes,starve=99") == [0, 120, 100, 170]


def test_a_job_is_accepted_after_72_rejections():
    rows = [(0, 100_000, 100_000, 1), (0, 10, 10, 1)]
    table = bide.replay(workload(rows, 1), "strict,inspect=fit")
    assert table.select("start", "rejections").rows() == [(0, 0), (100_000, 72)]


def test_f1_counts_from_the_first_submission_of_a_log_with_epoch_times():
    rows = [(0, 100, 100, 4), (1, 1000, 1000, 4), (90, 10, 10, 4)]
    epoch = 1_700_000_000
    shifted = workload([(epoch + row[0], *row[1:]) for row in rows], 4)
    assert starts(rows, 4, "strict:f1") == [0, 100, 1100]
    assert (bide.replay(shifted, "strict:f1")["start"] - epoch).to_list() == [0, 100, 1100]


def test_f1_counts_from_the_logs_zero_inside_a_window():
    rows = [(0, 1, 1, 1), (10**6, 100, 100, 4), (10**6 + 1, 1000, 1000, 4), (10**6 + 90, 10, 10, 4)]
    window = workload(rows, 4).window(1, 3)
    assert (bide.replay(window, "strict:f1")["start"] - 10**6).to_list() == [0, 110, 100]
