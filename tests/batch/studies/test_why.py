import pytest
from hypothesis import given, settings

import bide
from tests.helpers import cases, replayed, setting, workload

# Job 3 fits from the first, but is too long for the gap before job 2. Job 4 passes both.
ROWS = [(0, 100, 100, 3, 1), (1, 50, 50, 4, 2), (2, 500, 500, 1, 1), (10, 20, 20, 1, 3)]


def test_the_story_of_a_wait():
    assert bide.why(workload(ROWS, 4), 3).drop("booked").rows() == [
        (2, 10, "would_delay", True, 2, []),
        (10, 30, "no_room", False, 2, [4]),
        (30, 100, "would_delay", True, 2, []),
        (100, 150, "no_room", False, 3, []),
    ]


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        ("strict", "no_backfilling"),
        ("easy,depth=1", "too_deep"),
        ("easy,user_jobs=1", "user_limit"),
        ("easy,inspect=fit", "rejected"),
        ("conservative", "booked"),
    ],
)
def test_each_reason(policy, reason):
    assert bide.why(workload(ROWS, 4), "3", policy).select("reason", "held_back").row(0) == (
        reason,
        True,
    )


def test_downtime_is_a_reason():
    log = workload(ROWS, 4).with_downtime([(50, 60, 2)])
    spells = bide.why(log, 1, "strict").select("begin", "reason", "held_back")
    assert spells.rows() == [(0, "downtime", True), (50, "downtime", False)]


@settings(max_examples=100)
@given(cases())
def test_the_spells_cover_the_wait_and_watching_changes_nothing(case):
    table = replayed(*case)
    job = table.row(table["wait"].arg_max(), named=True)
    log, policy = setting(*case)
    spells = bide.why(log, job["job_id"], policy)
    assert [*spells["begin"], job["start"]] == [job["submit"], *spells["end"]]
    passed = (table["start"][job["job_id"] :] < job["start"]).sum()
    assert spells["passed_by"].list.len().sum() == passed


def test_on_the_command_line(cli, tmp_path, model):
    bide.write(workload(ROWS, 4), tmp_path / "log.swf")
    told = cli("replay", tmp_path / "log.swf", "--why", 3, "--json").json["why"]
    assert (told["job"]["wait"], told["behind"], told["passed_by"]) == (148, [2], [4])
    out = cli("replay", tmp_path / "log.swf", "--why", 3).out
    for words in (
        "behind job 2",
        "passed by job 4",
        "held back for 78 s",
        "(job 2 had the highest priority)",
    ):
        assert words in out
    assert "started at once" in cli("replay", tmp_path / "log.swf", "--why", 1).out
    assert "rejected" in cli("replay", tmp_path / "log.swf", "--why", 2, "-p", model.label).out


def test_the_story_tells_the_replay_from_the_record(cli, tmp_path):
    (log := tmp_path / "jobs.txt").write_text(
        "JobID|Submit|Start|End|Timelimit|AllocCPUS\n"
        "1|2024-03-01T08:00:00|2024-03-01T08:00:00|2024-03-01T08:10:00|01:00:00|4\n"
        "2|2024-03-01T08:05:00|2024-03-01T11:05:00|2024-03-01T11:06:00|UNLIMITED|4\n"
    )
    out = cli("replay", log, "--procs", 4, "--timezone", "Asia/Tokyo", "--why", 2).out
    assert "In the replay, job 2 waited 5.0 min" in out
    assert "On the real machine it waited 3.0 h" in out
    assert "arrived at 2024-03-01 08:05:00 Asia/Tokyo" in out
    assert "no time limit for it, so 1.0 h stands in" in out
