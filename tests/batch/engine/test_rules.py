"""Each rule on a case small enough to work out by hand. Rows are (submit, run, request, procs)."""

import pytest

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


def test_a_second_reservation_protects_a_second_job():
    rows = [(0, 100, 100, 3), (1, 50, 50, 2), (2, 50, 50, 4), (3, 500, 500, 1)]
    assert starts(rows, 4, "easy") == [0, 100, 503, 3]
    assert starts(rows, 4, "easy,reservations=2") == [0, 100, 150, 200]


def test_depth_is_taken_before_any_start():
    rows = [(0, 10, 10, 1), (0, 10, 10, 1), (0, 10, 10, 1)]
    assert starts(rows, 4, "easy,depth=2") == [0, 0, 10]


def test_a_job_beyond_the_horizon_is_not_protected():
    rows = [(0, 100, 100, 3), (0, 50, 50, 4), (0, 500, 500, 1)]
    assert starts(rows, 4, "easy,horizon=101") == [0, 100, 150]
    assert starts(rows, 4, "easy,horizon=100") == [0, 500, 0]


def test_backfilling_waits_for_the_interval():
    rows = [(0, 100, 100, 3), (1, 50, 50, 4), (2, 5, 5, 1)]
    assert starts(rows, 4, "easy,interval=30") == [0, 100, 30]


def test_a_user_at_the_limit_is_passed_over_unless_they_run_nothing():
    rows = [(0, 10, 10, 3, 1), (0, 10, 10, 1, 1), (0, 10, 10, 1, 2)]
    assert starts(rows, 9, "strict,user_procs=2") == [0, 10, 0]
    assert starts(rows, 9, "strict,user_jobs=1,depth=3") == [0, 10, 0]


def test_fattened_lets_one_job_delay_the_head_by_less_than_the_mean_wait():
    history = [(0, 40, 40, 4), (0, 10, 10, 4)]  # a mean wait of 20
    blocked = [(100, 100, 100, 2), (100, 10, 10, 4)]
    assert starts([*history, *blocked, *[(100, 119, 119, 1)] * 2], 4, "fattened")[3:] == [
        219,
        100,
        229,
    ]
    assert starts([*history, *blocked, (100, 120, 120, 1)], 4, "fattened")[3:] == [200, 210]


def test_predictions_come_from_the_users_finished_jobs():
    rows = [
        (0, 10, 100, 1, 1),
        (20, 25, 50, 1, 1),
        (30, 9, 90, 1, 2),
        (50, 5, 600, 1, 1),
        (50, 5, 8, 1, 1),
    ]

    def predicted(how):
        return bide.replay(workload(rows, 9), f"easy,predict={how}")["predicted"].to_list()

    assert predicted("last2") == [100, 10, 90, 17, 8]
    assert predicted("ratio") == [100, 5, 90, 100, 1]
    assert predicted("exact") == [10, 25, 9, 5, 5]


def test_outliving_a_prediction_is_an_instant():
    rows = [(0, 10, 10, 1, 1), (10, 500, 500, 3, 1), (11, 5, 5, 4, 2), (12, 50, 50, 1, 3)]
    assert starts(rows, 4, "easy,predict=last2") == [0, 10, 510, 20]


def test_fair_share_favours_the_user_who_has_used_less():
    rows = [(0, 100, 100, 1, 1), (1, 10, 10, 1, 1), (2, 10, 10, 1, 2)]
    assert starts(rows, 1, "strict:multifactor") == [0, 110, 100]
    assert starts(rows, 1, "strict:multifactor,fairshare=0") == [0, 100, 110]


@pytest.mark.parametrize("policy", ["strict", "easy", "easy,predict=exact", "conservative"])
def test_a_whole_request_must_fit_around_downtime(policy):
    log = workload([(0, 5, 50, 4), (10, 5, 41, 2), (10, 5, 500, 1)], 4).with_downtime([(50, 80, 3)])
    last = 80 if policy == "strict" else 10
    assert bide.replay(log, policy)["start"].to_list() == [0, 80, last]
