import pytest

import bide
from bide.batch.policy import parse_policy
from tests.batch.formats.sites import listing

BACKFILL = "reservations=500,depth=500,horizon=1d,interval=30s"
NODES = """
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=1
NodeName=n[01-03,7] RealMemory=1000
NodeName=g[1-2] CPUs=22 CoreSpecCount=2 Gres=gpu:a100:4
NodeName=g[3-9] State=FUTURE
NodeSet=cards Nodes=g[1-9]
PartitionName=batch Nodes=n[01-03,7] Default=YES
PartitionName=gpu Nodes=cards,n7
"""


@pytest.fixture
def site(tmp_path):
    def read(text):
        (tmp_path / "slurm.conf").write_text("ClusterName=c\n" + text)
        return bide.read_slurm_config(tmp_path / "slurm.conf")

    return read


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("", f"easy,{BACKFILL}"),
        ("SchedulerType=sched/builtin", "strict"),
        ("PriorityType=priority/basic\nPriorityWeightAge=5", f"easy,{BACKFILL}"),
        (
            "schedulerparameters=bf_window=2880,\\\nbf_max_job_test=100,bf_interval=60 # busy",
            "easy,reservations=100,depth=100,horizon=2d,interval=1m",
        ),
        (
            "PriorityWeightAge=10\nPriorityWeightJobSize=20\nPriorityWeightFairshare=30\n"
            "PriorityFavorSmall=YES\nPriorityMaxAge=14-0\nPriorityDecayHalfLife=1440",
            f"easy:multifactor,{BACKFILL},age=10,size=20,fairshare=30,favor=small,"
            "max_age=14d,half_life=1d",
        ),
        (
            "PriorityWeightJobSize = 7\nPriorityFlags = SMALL_RELATIVE_TO_TIME",
            f"easy:multifactor,{BACKFILL},age=0,size=7,fairshare=0,favor=short",
        ),
    ],
)
def test_the_nearest_policy(site, text, spec):
    assert parse_policy(site(text).policy) == parse_policy(spec)


def test_what_is_not_modelled_is_listed_and_what_is_off_is_not(site):
    text = "PriorityWeightQOS=100\nPreemptType=preempt/qos\nSchedulerParameters=bf_continue\n"
    text += "PriorityWeightPartition=0\nTopologyPlugin=topology/none\nInclude /no/such/nodes.conf"
    assert list(site(text).unmodelled) == [
        "PriorityWeightQOS=100",
        "PreemptType=preempt/qos",
        "Include=/no/such/nodes.conf",
        "SchedulerParameters=bf_continue",
    ]


def test_an_included_file_is_found_beside_a_copy_and_read_once(site, tmp_path):
    (tmp_path / "c.conf").write_text("SchedulerType=sched/builtin\ninclude slurm.conf\n")
    assert site("Include /etc/slurm/%c.conf") == site("include c.conf")
    assert parse_policy(site("include c.conf").policy) == parse_policy("strict")


def test_a_bad_value_is_refused_at_its_line(site):
    with pytest.raises(bide.InputError, match="line 2: PriorityWeightAge is 'high'"):
        site("PriorityWeightAge=high")


@pytest.mark.parametrize(
    ("flags", "procs"),
    [
        ([], 72),
        (["--partition", "batch"], 32),
        (["--partition", "gpu"], 48),
        (["--resource", "nodes"], 6),
        (["--resource", "gpus"], 8),
        (["--procs", 9], 9),
    ],
)
def test_the_nodes_give_the_machine(site, cli, tmp_path, flags, procs):
    own = site(NODES).policy
    (tmp_path / "log").write_text(listing({}, {"Partition": "gpu", "AllocTRES": "gres/gpu=1"}))
    given = [tmp_path / "log", "--slurm-config", tmp_path / "slurm.conf", *flags]
    found = cli("compare", *given, "-p", "easy", "--json").json
    assert found["workload"]["procs"] == procs
    assert [row["policy"] for row in found["results"]] == [own, "easy"]
    assert (found["site"]["policy"], found["fidelity"]["policy"]) == (own, own)


@pytest.mark.parametrize(
    ("nodes", "limit"),
    [("n[1-9999][1-9999]", "1,000,000 nodes"), ("n" * 9999 + "[1-999999]", "255")],
    ids=["many", "long"],
)
def test_a_list_of_nodes_cannot_fill_the_memory(site, cli, tmp_path, nodes, limit):
    site(f"NodeName={nodes}")
    (tmp_path / "log").write_text(listing({}))
    assert cli("describe", tmp_path / "log", "--slurm-config", tmp_path / "slurm.conf").refused(
        limit
    )


def test_what_scontrol_shows(shared):
    site = bide.read_slurm_config(shared / "data" / "slurm-22.05" / "scontrol_show_config.txt")
    assert site.policy == f"easy:multifactor,{BACKFILL},age=10000,size=0,fairshare=0,max_age=10m"
    assert list(site.unmodelled) == ["AccountingStorageEnforce=associations,limits"]
