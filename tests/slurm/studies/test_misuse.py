"""Sites and logs that do not fit together, or that were changed by hand."""

from dataclasses import replace

import polars as pl
import pytest

import bide
from bide.common.errors import Caveat, InputError
from bide.slurm.site.model import (
    Association,
    MemoryPolicy,
    Node,
    Outage,
    Partition,
    PrioritySettings,
    Qos,
    Reservation,
    SchedulerSettings,
    SelectSettings,
    Usage,
)
from tests.slurm.grove import JOBS, NODES, SITE, row, site_folder


@pytest.fixture(scope="module")
def grove(tmp_path_factory):
    return site_folder(tmp_path_factory.mktemp("sites") / "grove")


@pytest.fixture(scope="module")
def jobs(grove):
    return bide.read(grove)


def edit(folder, *changes):
    for path in folder.iterdir():
        for old, new in changes:
            path.write_text(path.read_text().replace(old, new))
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scheduler": SchedulerSettings(bf_interval=0)}, "site.scheduler.bf_interval is 0"),
        ({"scheduler": SchedulerSettings(bf_resolution=0.5)}, "bf_resolution is 0.5"),
        ({"scheduler": SchedulerSettings(bf_node_space_size=-4)}, "bf_node_space_size is -4"),
        ({"scheduler": SchedulerSettings(sched_interval=-1)}, "sched_interval is -1"),
        ({"priority": PrioritySettings(calc_period=0)}, "calc_period is 0"),
        ({"priority": PrioritySettings(tres={"cpu": float("nan")})}, "priority.tres is nan"),
        ({"nodes": (*NODES, Node("elm", -8, 1000))}, "site.nodes.cpus is -8"),
        ({"nodes": (*NODES, Node("elm", 8, 1000, sockets=0))}, "site.nodes.sockets is 0"),
        ({"nodes": (*NODES, Node("elm", 8, 1000, {"a": -1}))}, "site.nodes.gpus is -1"),
        ({"nodes": NODES * 2}, "site.nodes has a name twice"),
        ({"nodes": NODES[1:]}, "the node 'oak1', which is not in site.nodes"),
        ({"partitions": ()}, "site.partitions is empty"),
        ({"qos": (Qos("q", group=Usage(jobs=-1)),)}, "site.qos.group.jobs is -1"),
        ({"associations": (Association("a", shares=-2),)}, "shares is -2"),
        ({"outages": (Outage("elm", 0, None, True),)}, "the node 'elm'"),
        ({"reservations": (Reservation("r", ("oak1",), 9, 5),)}, "ends before it begins"),
    ],
)
def test_an_unsound_site_never_reaches_the_scheduler(grove, jobs, change, message):
    site = replace(SITE, **change)
    with pytest.raises(InputError, match=message):
        bide.read(grove / "jobs.txt", site=site)
    with pytest.raises(InputError, match=message):
        bide.replay(replace(jobs, site=site))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.lit(-5, pl.Int64).alias("mem_per_node"), "job 1 has -5 as its mem_per_node"),
        (pl.lit(2**62).alias("request"), "as its request"),
        (pl.lit(None, pl.Int64).alias("nice"), "job 1 has None as its nice"),
        (pl.col("cpus") * 0, "job 1 has 0 as its cpus"),
        (pl.col("run") / 2, "a column run of type Int64"),
        (pl.col("run") * 2, "job 2 runs past its time limit"),
        (pl.col("submit").reverse(), "not in order of submission"),
    ],
)
def test_unsound_jobs_never_reach_the_scheduler(jobs, change, message):
    with pytest.raises(InputError, match=message):
        bide.replay(replace(jobs, jobs=jobs.jobs.with_columns(change)))


def test_many_refused_jobs_get_a_warning(tmp_path):
    wide = [row(n, n, n + 1, 100, 16, "oak[1-4]") for n in range(100, 110)]
    with pytest.warns(Caveat, match=r"never run 11 of its 17 jobs \(11: fits on no nodes"):
        assert len(bide.read(site_folder(tmp_path / "site", [*JOBS, *wide]))) == 6


def test_nodes_without_memory_are_named_as_the_cause(cli, grove, tmp_path):
    conf = tmp_path / "slurm.conf"
    conf.write_text("NodeName=n[1-4] CPUs=4\nPartitionName=work Nodes=ALL\n")
    assert cli("replay", grove, "--site", conf).refused("4 nodes without RealMemory")


def test_gpus_that_the_site_does_not_track_get_a_warning(tmp_path):
    rows = [*JOBS, row(8, 70, 71, 9, 1, "yew1", "bodo", "accel", "--gres=gpu:2")]
    log = edit(site_folder(tmp_path / "s", rows), (",gres/gpu=1,gres/gpu:volta=1", "")) / "jobs.txt"
    with pytest.warns(Caveat, match="AccountingStorageTRES lacks gres/gpu.*except for 1 job with"):
        found = bide.read(log, site=replace(SITE, tracked_tres=frozenset()))
    assert found.jobs["gpus_per_node"].to_list() == [0] * 6 + [2]
    assert len(bide.read(log, site=replace(SITE, tracked_tres=frozenset({"gres/gpu"})))) == 7


def test_a_log_without_memory_or_gpus_gets_warnings_where_they_matter():
    log = pl.DataFrame({"submit": range(20), "run": 60, "request": 90, "procs": 1})
    with pytest.warns(Caveat) as caught:
        bide.read(log, site=SITE)
    gpus, memory = (str(each.message) for each in caught)
    assert "no column for them" in gpus
    assert memory.startswith("20 of 20 jobs") and "DefMemPerCPU" in memory
    select = SelectSettings(memory=MemoryPolicy(default_per_cpu=100))
    site = replace(SITE, nodes=NODES[:2], partitions=SITE.partitions[:1], select=select)
    assert len(bide.read(log, site=site)) == 20


def test_absurd_requests_are_skipped_or_name_the_log(cli, tmp_path):
    vast = row(8, 70, 71, 9, 1, "oak1").replace("mem=1000M", f"mem={2**60}M")
    assert len(bide.read(site_folder(tmp_path / "a", [*JOBS, vast]))) == 6
    folder = site_folder(tmp_path / "b", [row(1, 0, 1, 9, 1, "oak1", more="-w n[1-999999999]")])
    assert cli("replay", folder).refused(f"{folder}: a job names too many nodes")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("NodeName=b Gres=gpu:-1", "line 3: Gres"),
        ("NodeName=b Gres=gpu:99999999", "line 3: Gres"),
        ("PartitionName=q Nodes=a TRESBillingWeights=CPU=1e19", "line 3: CPU .* at most"),
    ],
)
def test_absurd_amounts_are_refused_with_the_line(tmp_path, line, message):
    conf = tmp_path / "slurm.conf"
    conf.write_text(f"NodeName=a Gres=gpu:2080:2\nPartitionName=p Nodes=a\n{line}\n")
    with pytest.raises(InputError, match=message):
        bide.read_site(conf)


def test_a_folder_of_slurms_files_is_no_log(cli, tmp_path):
    folder = site_folder(tmp_path / "site")
    for name in ("site.toml", "jobs.txt"):
        (folder / name).unlink()
    assert cli("replay", folder).refused("has Slurm's files but no site.toml")
    with pytest.raises(InputError, match="and then --site"):
        bide.read(folder)


def test_names_like_formulas_stay_text_and_pass_the_check(cli, tmp_path):
    folder = edit(site_folder(tmp_path / "site"), ("oak", "=oak"), ("accel", "+accel"))
    cli("replay", folder, "--out", tmp_path / "out.csv")
    assert ",'+accel,yew1," in (tmp_path / "out.csv").read_text()
    assert cli("check", tmp_path / "out.csv", "--log", folder, "--json").json["faults"] == []


def test_an_anonymized_check_takes_only_an_anonymized_schedule(cli, grove, tmp_path):
    named, hidden = tmp_path / "named.csv", tmp_path / "hidden.csv"
    cli("replay", grove, "--out", named)
    cli("replay", grove, "--out", hidden, "--anonymize")
    assert cli("check", hidden, "--log", grove, "--anonymize", "--json").json["valid"]
    for schedule in (named, grove):
        assert cli("check", schedule, "--log", grove, "--anonymize").refused("Drop --anonymize")


def test_describe_cuts_a_long_host_list(cli, tmp_path):
    racks = tuple(Node(f"rack{n}-1", 2, 8000) for n in range(10, 30))
    site = replace(SITE, nodes=(*NODES, *racks), partitions=(*SITE.partitions, Partition("p", ())))
    folder = site_folder(tmp_path / "site", site=site)
    assert "rack10-1,rack11-1,rack12-1,rack13-1,r... " in cli("describe", folder).out


def test_a_folder_of_collected_files_is_told_the_command_that_works(cli, tmp_path):
    folder = site_folder(tmp_path / "site")
    (folder / "site.toml").unlink()
    ran = cli("diagnose", folder)
    assert ran.refused(f"as in: {folder}/jobs.txt --site {folder}")
    assert "Export it again" not in ran.err


def test_naming_slurm_conf_warns_of_the_listings_beside_it(grove):
    with pytest.warns(Caveat, match=r"does not read assoc\.txt, .*qos\.txt.* beside it"):
        bide.read(grove / "jobs.txt", site=grove / "slurm.conf")
