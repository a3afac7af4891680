"""The command whatif: its answer, JSON, report and refusals."""

import json
import re
import shutil
from pathlib import Path

import pytest

import bide
from bide.slurm.views.scenarios import wait_heading
from tests.browser import printed_pages, show
from tests.slurm.grove import site_folder
from tests.slurm.planted import write_planted

NAMES = ("grove", "oak", "yew", "zen", "volta", "accel", "thrift", "genome", "annika", "bodo")
FIGURES = {"mean_wait", "median_wait", "p90_wait", "max_wait", "mean_bsld"}
MORE_NODES = "NodeName=c[09-12] CPUs=32 RealMemory=128000; PartitionName=batch Nodes=c[01-12]"
FEWER_NODES = "scontrol delete NodeName=c08"


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Its CPUs are the bottleneck."""
    return write_planted(tmp_path_factory.mktemp("sites") / "busy", "cpus")


@pytest.fixture(scope="module")
def grove(tmp_path_factory):
    return site_folder(tmp_path_factory.mktemp("sites") / "grove")


def changes(*given):
    return [word for change in given for word in ("--change", change)]


def test_today_comes_first_and_the_scenarios_follow_on_the_same_jobs(cli, busy):
    tried = [MORE_NODES, FEWER_NODES, "PriorityWeightAge=1000"]
    found = cli("whatif", busy, *changes(*tried), "--replays", 2, "--by", "account", "--json").json
    today, more, fewer, same = results = found["results"]
    assert [row["scenario"] for row in results] == ["today", "change 1", "change 2", tried[2]]
    assert more["mean_wait_ratio_high"] < 1 < fewer["mean_wait_ratio_low"]
    assert more["mean_wait_ratio"] == pytest.approx(more["mean_wait"] / today["mean_wait"])
    assert (same["mean_wait"], same["mean_wait_diff_high"]) == (today["mean_wait"], 0)
    assert (more["users_worse"], fewer["users_better"]) == (0, 0)
    assert (found["settings"]["intervals_over"], found["fidelity"]["verdict"]) == ("days", "close")
    for row in results:
        by_account = [each for each in found["breakdowns"] if each["scenario"] == row["scenario"]]
        for groups in (row["by_partition"], by_account):
            assert all(each.keys() >= FIGURES for each in (row, *groups))
            assert sum(each["jobs"] for each in groups) == row["jobs"] == found["workload"]["jobs"]
            waited = sum(each["jobs"] * each["mean_wait"] for each in groups)
            assert waited == pytest.approx(row["jobs"] * row["mean_wait"])
    assert re.search(
        r"fall to .* change 1 .* rise to .* change 2 .* stay the same", found["answer"]
    )
    frame = bide.whatif(bide.read(busy), tried, replays=2, threads=1)
    assert frame["mean_wait_diff_low"].to_list() == [row["mean_wait_diff_low"] for row in results]


def test_one_replay_of_today_is_that_of_replay(busy):
    log = bide.read(busy).part(0.5, 1)
    today = bide.whatif(log, FEWER_NODES, replays=1).row(0, named=True)
    waits = bide.replay(log)["wait"]
    assert (today["mean_wait"], today["max_wait"]) == pytest.approx((waits.mean(), waits.max()))


def test_lines_a_file_a_slurm_conf_and_a_folder_give_the_same_answer(busy, tmp_path):
    line = "PartitionName=batch MaxTime=02:00:00"
    (tmp_path / "lines.conf").write_text(f"# a comment\n{line}\n")
    conf = shutil.copytree(busy, tmp_path / "copy") / "slurm.conf"
    conf.write_text(conf.read_text().replace("MaxTime=2-00:00:00", "MaxTime=120", 1))
    forms = [line, tmp_path / "lines.conf", conf, conf.parent]
    found = bide.whatif(bide.read(busy), forms, replays=1)
    assert found["scenario"][2:].to_list() == ["lines.conf", "slurm.conf", "copy"]
    assert found[1:].select(*FIGURES, "diff").n_unique() == 1
    assert found["mean_wait_diff"][1] != 0


def test_the_answer_comes_first_and_each_rule_names_its_flag(cli, busy):
    change = "PartitionName=batch MaxTime=02:00:00; PartitionName=short Nodes=g01 MaxTime=60"
    text = " ".join(cli("whatif", busy, "--change", change, "--replays", 2).out.split())
    answer, _, rest = text.partition(" The replay is close to the recorded waits")
    assert answer.startswith("With the change, the mean wait would rise from ")
    assert 2 <= len(re.findall(r"\.( |$)", answer)) <= 3
    for expected in (
        "+ PartitionName=batch MaxTime=0-02:00:00",
        "(--too-long)",
        "(--new-partition)",
    ):
        assert expected in rest
    assert not re.search("bsld|bootstrap|heuristic|correlation|jitter", text)


def test_the_answer_says_when_jobs_are_rejected(cli, grove):
    tried = changes("PartitionName=work MaxNodes=1", "PriorityWeightAge=5")
    text = " ".join(cli("whatif", grove, *tried, "--replays", 2).out.split())
    assert text.startswith("The mean wait of the 5 jobs that still run is ")
    assert "With change 1: Slurm would reject 1 job of 1 user" in text
    assert "run them without change 1." in text


def test_anonymize_hides_every_name(cli, grove, tmp_path):
    change = """NodeName=oak3 CPUs=4 RealMemory=8000 Features=zen
        PartitionName=accel_new Nodes=oak3
        merge accel into work
        sacctmgr add qos thrifty MaxJobsPerUser=1
        sacctmgr modify user annika set MaxJobs=1"""
    flags = ["--change", change, "--accurate", "time", "--new-qos", "account=genome"]
    flags += ["--by", "user,account,qos", "--replays", 1]
    plain = cli("whatif", grove, *flags, "--json").json
    hidden = cli("whatif", grove, *flags, "--anonymize", "--json", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text().partition("<script>")[0]
    assert [name for name in NAMES if name in hidden.out + page] == []
    assert all(name in json.dumps(plain) for name in ("oak", "accel_new", "thrifty", "annika"))
    waits = [[row["mean_wait"] for row in each["results"]] for each in (plain, hidden.json)]
    assert waits[0] == waits[1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], ["nothing to try"]),
        (["--change", "PriorityWeightAeg=5"], ["Did you mean 'PriorityWeightAge'"]),
        (["--change", "TopologyPlugin=topology/tree"], ["TopologyPlugin", "leaves out"]),
        (changes("PriorityWeightAge=5", "Nonsense=1"), ["--change 2"]),
        (changes(*["PriorityWeightAge=5"] * 51), ["51 scenarios are too many"]),
        (["--change", "PriorityWeightAge=5", "--load", "1,2"], ["one --load"]),
        (["--change", "sacctmgr modify qos thrift set MaxTRES=mem=1"], ["no job is left"]),
        (["--accurate", "tiem"], ["Did you mean 'time'"]),
        (["--accurate", "memory"], ["MaxRSS"]),
        (["--load", "2", "--too-long", "chian"], ["--too-long", "chain"]),
        (["--load", "2", "--new-qos", "120%"], ["--new-qos"]),
        (["--load", "2", "--new-qos", "account=nobody"], ["'nobody'"]),
        (["--load", "2", "--removed-partition", "wrok"], ["work"]),
        (["--load", "2", "--restart-cost", "soon"], ["--restart-cost"]),
        (["--load", "2", "--margin", "nan"], ["--margin"]),
        (["--load", "2", "--replays", "0"], ["replays"]),
    ],
)
def test_bad_input_gets_one_clear_error(cli, grove, flags, words):
    ran = cli("whatif", grove, *flags)
    assert ran.refused(*words), ran.err


def test_more_replays_than_the_memory_holds_are_refused(busy, monkeypatch):
    log = bide.read(busy)
    monkeypatch.setattr("bide.slurm.studies.scenarios.comparison._MOST_WAITS", 6 * len(log))
    with pytest.raises(bide.InputError, match="at most --replays 3"):
        bide.whatif(log, load=2, replays=4)


def test_a_rejected_job_from_before_the_period_is_told(grove):
    found = bide.whatif(bide.read(grove).part(0.5, 1), "PartitionName=work MaxNodes=1", replays=1)
    [rule] = found["rules"][1]
    assert (found["rejected"][1], rule["rule"], rule["jobs"]) == (0, "rejected", 1)


def test_a_log_without_a_site_is_sent_to_calibrate(cli):
    log = Path(__file__).parents[2] / "fixtures" / "small.swf"
    assert cli("whatif", log, "--load", 2).refused("bide calibrate")


def test_a_mistyped_rule_in_python_gets_the_nearest(grove):
    with pytest.raises(bide.InputError, match="too_long"):
        bide.whatif(bide.read(grove), load=2, to_long="reject")


@pytest.mark.slow
@pytest.mark.parametrize("scenarios", [1, 5])
def test_the_summary_of_a_crowded_report_prints_on_one_page(cli, busy, tmp_path, scenarios):
    added = (f"PartitionName=p{n}_{'long' * 8} Nodes=g01 MaxTime={60 + n}" for n in range(30))
    change = "\n".join([*added, "PartitionName=gpu MaxTime=5", "PartitionName=batch MaxTime=30"])
    change += "\nSuspendTime=600"
    page = tmp_path / "page.html"
    flags = [*changes(*[change] * scenarios), "--new-partition", "move"]
    flags += ["--watts", "idle=120 busy=450", "--price", 0.2, "--carbon", 300, "--load", 1.1]
    assert cli("whatif", busy, *flags, "--replays", 2, "--report", page).status == 0
    shown = show(page)
    assert (shown.console, shown.drawn, all(shown.marks.values())) == ([], 3, True)
    titles = ["Waits before and after", "Who loses", "How far to trust it", "The change"]
    assert [text for text in shown.text if text in titles][:4] == titles
    assert "+ PartitionName=batch MaxTime=0-00:30:00" in shown.text
    sheet = tmp_path / "sheet.html"
    sheet.write_text(page.read_text() + "<style>body > section { display: none }</style>")
    assert printed_pages(sheet) == 1 < printed_pages(page)


def test_limits_that_the_files_lack_are_told_straight_after_the_answer(cli, tmp_path):
    day = Path(__file__).parents[2] / "fixtures/slurm-days/condo"
    folder = shutil.copytree(day, tmp_path / "files")
    asked = ["whatif", folder / "jobs.txt.gz", "--site", folder, "--load", 1.1, "--replays", 1]
    assert "files lack" not in cli(*asked).out
    (folder / "assoc.txt").unlink()
    top = " ".join(cli(*asked).out.split("\n\n")[0].split())
    assert "lack its associations, so today's site was replayed without their limits" in top


@pytest.mark.parametrize(
    ("waits", "unit", "seconds"), [([72, 7200], "minutes", 60), ([72, 36_000], "hours", 3600)]
)
def test_a_table_of_short_waits_is_in_minutes(waits, unit, seconds):
    assert wait_heading("qos", waits) == (f"mean wait in {unit},\nby QOS", seconds)
