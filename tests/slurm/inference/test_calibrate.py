"""`bide calibrate` as a user runs it. The logs are too short for a search on replays."""

import json

import polars as pl
import pytest

import bide
from bide.slurm.inference.inferring import infer_site
from bide.slurm.inference.log import read_any_log
from bide.slurm.site.identity import site_sha256
from bide.slurm.studies.summary import site_summary
from tests.slurm.grove import site_folder
from tests.slurm.inference.capped import held, record

pytestmark = pytest.mark.filterwarnings("ignore::bide.Caveat")


@pytest.fixture(scope="module")
def frame():
    return record(lambda job, running, now: held(job, running, "user") <= 3, days=4)


@pytest.fixture(autouse=True)
def in_a_folder(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.write_csv("jobs.csv")


@pytest.mark.slow
def test_the_folder_marks_its_lines_and_goes_wherever_a_log_does(cli, tmp_path):
    ran = cli("calibrate", "jobs.csv", "--out", "site", "--report", "page.html")
    assert "1 cap that held jobs back" in ran.out.splitlines()[0]
    assert "1 cap that held jobs back" in (tmp_path / "page.html").read_text()
    lines = (tmp_path / "site/slurm.conf").read_text().splitlines()
    machine = [at for at, line in enumerate(lines) if line.startswith(("NodeN", "PartitionN"))]
    assert len(machine) >= 3
    assert all(lines[at - 1].startswith(("# Inferred", "#   ")) for at in machine)
    assert "# Inferred MaxJobsPU=3: " in (tmp_path / "site/qos.txt").read_text()
    [fidelity] = bide.fidelity(bide.read("site")).to_dicts()
    assert (fidelity["verdict"], fidelity["inferred"]) == ("close", True)
    assert bide.check("site", bide.read("site")).is_empty()
    change = "sacctmgr modify qos normal set MaxJobsPerUser=20"
    today, changed = bide.whatif(bide.read("site"), change, replays=2)["mean_wait"]
    assert changed < today / 2


def test_a_result_with_fitted_priorities_is_plain_json(shared):
    log = read_any_log(shared / "data" / "slurm-runs" / "a-base-1" / "jobs.txt.gz")
    weights = site_summary(infer_site(log).site)["priority_weights"]
    assert json.loads(json.dumps(weights))["fair_share"] > 0


def test_a_log_that_needs_options_or_odd_names_is_rewritten_with_the_same_jobs(frame):
    frame = frame.head(84)
    odd = frame.with_columns(
        pl.col("partition").replace({"long": "Default", "wide": 'a "b" #c'}),
        pl.col("user").replace("u1", "x|y\nz"),
        minutes=pl.col("request") // 60,
    )
    with pytest.warns(bide.Caveat, match="cannot hold"):
        found = bide.calibrate(odd.drop("request"), "site", columns="request=minutes:min")
    read = bide.read("site")
    assert site_sha256(read.site) == site_sha256(found.site)
    assert set(read.jobs["partition"]) == {"Default_queue", "a__b___c"}
    assert read.jobs["request", "run"].equals(frame["request", "run"])
    assert read.jobs["recorded_start"].equals(frame["start"], check_names=False)


def test_a_calibrated_folder_asks_for_no_export_of_what_the_log_did_not_show(cli, frame):
    frame.head(84).write_csv("jobs.csv")
    assert cli("calibrate", "jobs.csv", "--out", "site").status == 0
    assumed = cli("describe", "site", "--json").json["site"]["assumed"]
    for part in ("outages", "reservations"):
        assert assumed[part].startswith(f"'bide calibrate' found no {part} in the log")
    assert [text for text in assumed.values() if "Export" in text] == []


def test_what_was_given_is_kept_with_what_is_not_modelled(tmp_path):
    (tmp_path / "slurm.conf").write_text(
        "PriorityWeightAge=77\nAccountingStorageEnforce=limits\nTopologyPlugin=topology/tree\n"
        "PartitionName=long Nodes=n[1-50] QOS=own Default=YES\nPartitionName=wide Nodes=ALL\n"
    )
    found = bide.calibrate("jobs.csv", "site", site="slurm.conf")
    written, site = (tmp_path / "site/slurm.conf").read_text(), bide.read_site("site")
    assert "\nPriorityWeightAge=77\n" in written
    assert "wide Nodes=ALL" in written
    assert [(len(p.nodes), p.qos, p.max_time) for p in site.partitions] == [
        (50, "own", None),
        (50, None, None),
    ]
    assert "TopologyPlugin=topology/tree" in site.unmodelled
    assert set(found.evidence["kind"]).isdisjoint({"cluster", "partition"})


def test_a_whole_site_is_written_unchanged(tmp_path):
    grove = site_folder(tmp_path / "grove")
    assert "adds nothing" in str(bide.calibrate(grove, "site"))
    assert site_sha256(bide.read_site("site")) == site_sha256(bide.read_site(grove))


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        (("start", "end", "nodelist"), "no start times"),
        (("user", "account"), "no users"),
        (("request",), "no time limits"),
    ],
)
def test_a_log_that_lacks_something_gets_a_site_and_the_reason(cli, frame, columns, said):
    frame = frame.head(42)
    frame.drop(columns).write_csv("less.csv")
    assert said in cli("calibrate", "less.csv", "--out", "site").out
    assert len(bide.replay(bide.read("site"))) == len(frame)


def test_fit_chooses_the_jobs_and_anonymize_hides_the_names(cli, frame, tmp_path):
    ran = cli("calibrate", "jobs.csv", "--fit", "0:0.75", "--anonymize", "--json")
    assert ran.json["fitted"]["end"] == ran.json["judged"]["begin"] == frame["submit"][126]
    assert ran.json["fidelity"]["jobs"] == len(frame) - 126
    assert not [
        name for name in ('"long"', '"wide"', "lab1", "n[1-", "jobs.csv") if name in ran.out
    ]
    assert [each.name for each in tmp_path.iterdir()] == ["jobs.csv"]


def test_nothing_of_the_users_is_overwritten(cli, frame, tmp_path):
    frame.head(3).write_csv("jobs.csv")
    assert cli("calibrate", "jobs.csv", "--out", ".").refused("has an input")
    assert cli("calibrate", "jobs.csv", "--out", site_folder(tmp_path / "grove")).refused("export")
    assert cli("calibrate", "jobs.csv", "--fit", "0.7:0.2").refused("--fit")
    assert cli("calibrate", "none.csv", "--out", "site").refused("none.csv")
    assert not (tmp_path / "site").exists()
    for _ in range(2):
        assert cli("calibrate", "jobs.csv", "--out", "site").status == 0
    with (tmp_path / "site/slurm.conf").open("a") as file:
        file.write("PriorityWeightAge=5\n")
    assert cli("calibrate", "jobs.csv", "--out", "site").refused("edited")
    assert cli("generate", "--nodes", 10, "--jobs", 50, "--out", "site").refused("calibrated")
