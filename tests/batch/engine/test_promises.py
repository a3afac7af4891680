"""Small cases of each kind that the paper draws. Rows are (submit, run, request, procs)."""

import pytest

import bide
from tests.helpers import starts, workload
from tests.reference.promising import PromiseScheduler


def bookings(rows, procs, policy, job):
    """Each time that the job was booked for, and then its start."""
    spells = bide.why(workload(rows, procs), job + 1, policy)
    return spells["booked"].unique(maintain_order=True).to_list(), spells["end"][-1]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("conservative", [0, 10, 30, 30]), ("pc:sjf", [0, 20, 10, 40]), ("dc:sjf", [0, 30, 10, 10])],
)
def test_the_example_in_the_docs(policy, expected):
    rows = [(0, 10, 40, 4), (1, 20, 20, 4), (2, 10, 10, 1), (3, 20, 20, 3)]
    table = bide.replay(workload(rows, 4), policy)
    assert table["promised_start"].to_list() == [0, 40, 60, 60]
    assert table["start"].to_list() == expected


def test_pc_goes_back_to_the_front():
    # The wide job is first in the order, but is stuck behind the narrow ones until they move.
    rows = [(0, 10, 100, 1), (0, 30, 30, 1), (1, 200, 200, 1), (2, 100, 100, 1), (3, 80, 80, 2)]
    assert bide.replay(workload(rows, 2), "pc:widest")["promised_start"].to_list() == [
        0,
        0,
        30,
        100,
        230,
    ]
    # One pass would leave it at 230. Going back, it follows the narrow ones up.
    assert starts(rows, 2, "pc:widest") == [0, 0, 10, 30, 210]


def test_pc_moves_one_job_twice():
    # Two jobs end early at 10. The wide job is first in the order, and moves from 200 to 130,
    # where the narrow job's booking ends. Then that one moves up to 10, and the wide one to 110.
    rows = [(0, 10, 200, 1), (0, 10, 30, 1), (1, 100, 100, 1), (2, 50, 50, 2)]
    moves = []

    class Recording(PromiseScheduler):
        def move(self, job):
            moved = super().move(job)
            moves.extend([(job.arrival, job.booked)] * moved)
            return moved

    Recording(rows, 2, "pc", "widest").run()
    assert moves == [(3, 130), (2, 10), (3, 110)]
    assert bookings(rows, 2, "pc:widest", job=3) == ([200, 110], 110)


def test_dc_leaves_a_hole_that_a_later_short_job_uses():
    # At 10 the wide job could move up to 50, but not start. DC leaves it, and keeps the hole.
    rows = [(0, 10, 100, 1), (0, 50, 50, 1), (1, 200, 200, 2), (20, 60, 60, 1)]
    assert bookings(rows, 2, "pc:sjf", job=2) == ([100, 50], 50)
    assert starts(rows, 2, "pc:sjf")[3] == 250
    assert bookings(rows, 2, "dc:sjf", job=2) == ([100], 80)
    assert starts(rows, 2, "dc:sjf")[3] == 20


def test_dc_fills_the_hole_first_if_the_newcomer_is_behind_in_the_order():
    rows = [(0, 10, 100, 1), (0, 50, 50, 1), (1, 200, 200, 2), (20, 60, 60, 1)]
    assert starts(rows, 2, "dc:widest") == [0, 0, 50, 250]
