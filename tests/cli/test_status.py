"""What a command shows on standard error while it works."""

import io
import os
import pty
import subprocess
import sys
import time

import pytest
from rich.console import Console

from bide.cli import status
from bide.common.progress import Pace, SharedStep
from bide.runtime import compiled


def test_the_time_left_follows_the_pace_of_the_present_step():
    pace = Pace(0)
    pace.report("Reading", 0.9, 50)
    pace.report("Replaying: easy", 0, 100)
    assert pace.seconds_left(105) is None
    pace.report("Replaying: easy:sjf", 0.25, 110)
    assert pace.seconds_left(110) == 30
    assert pace.seconds_left(120) == 60  # Nothing has happened since.
    pace.report("Replaying: strict", 0, 120)
    assert pace.seconds_left(130) is None


def test_compiling_does_not_count_in_the_pace():
    pace = Pace(0)
    pace.report("Replaying", 0, 0)
    pace.forget(30)
    pace.report("Replaying", 0.5, 40)
    assert pace.seconds_left(40) == 10


def test_a_shared_step_names_the_tasks_that_run():
    seen = []
    step = SharedStep("Replaying", 4, lambda *each: seen.append(each))
    with step.task("a") as report, step.task("b"), step.task("c"):
        report("", 0.5)
    assert seen[2:] == [
        ("Replaying: a and b and 1 more", 0),
        ("Replaying: a and b and 1 more", 0.125),
        ("Replaying: a and b", 0.375),
        ("Replaying: a", 0.625),
        ("Replaying: a", 0.75),
    ]


def test_a_file_gets_lines_while_the_work_reports_nothing(monkeypatch):
    monkeypatch.setattr(status, "_SECONDS_PER_LINE", 0.01)
    with status.shown(Console(file=(file := io.StringIO()))) as progress:
        progress("Replaying: [easy]", 0.25)
        while file.getvalue().count("] Replaying: [easy] - 25%") < 2:
            time.sleep(0.01)
    assert "\x1b" not in file.getvalue()


def test_a_terminal_gets_a_bar_with_the_policy_and_the_time_left():
    code = """
from bide.cli import terminal
from bide.common import progress
progress._SECONDS_TO_JUDGE = 0
with terminal.progress() as report:
    report("Replaying: easy", 0)
    report("Replaying: easy:sjf", 0.5)
"""
    ours, theirs = pty.openpty()
    settings = {"TERM": "xterm", "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], stderr=theirs, env=settings) == b""
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "Replaying: easy:sjf" in shown
    assert "50%, about " in shown


@pytest.mark.parametrize(("has_cache", "said"), [(True, "only once"), (False, "on every run")])
def test_compiling_is_announced_and_loading_is_not(tmp_path, monkeypatch, has_cache, said):
    from bide.batch.metrics import bounded_slowdown

    def announced():
        with status.announcing_compiles(Console(file=(file := io.StringIO()))):
            assert compiled.kernel(bounded_slowdown)(30.0, 10.0) == 4
        return file.getvalue().count(said)

    monkeypatch.setattr(compiled, "cache_folder", lambda: tmp_path if has_cache else None)
    assert [announced(), announced()] == [1, 0 if has_cache else 1]
