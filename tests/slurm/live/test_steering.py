import itertools
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bide
from bide.batch.agents.model import agent_of, drifts, mix_of
from bide.batch.engine.rules.groups import waiting_jobs
from bide.batch.engine.simulation import Simulator
from bide.batch.studies.schedulers import driver_of, resolve
from bide.runtime.slurm_commands import Slurm
from bide.slurm.live.accounting import History
from bide.slurm.live.steering.changes import Journal
from bide.slurm.live.steering.ordering import order_of, workload_so_far
from bide.slurm.live.steering.planning import HIGHEST, reprioritize
from tests.slurm.fake import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore:No epoch beat")


def moment_of(log, policy, row):
    """The jobs as a cluster that follows the policy has them, when one of them arrives."""
    jobs = bide.replay(log, policy).with_columns(
        pl.col("job_id").cast(pl.String), partition=None, qos=None
    )
    now = jobs["submit"][row]
    jobs = jobs.filter(pl.col("submit") <= now)
    live = jobs.filter(pl.col("end") > now).with_columns(
        start=pl.when(pl.col("start") <= now).then("start")
    )
    return workload_so_far(jobs.filter(pl.col("end") <= now), live, log.procs, now), now


def engines_order(log, policy, row, now):
    seen = []

    def look(state):
        if state.visible.machine["now"] == now:
            seen.extend(waiting_jobs(state.visible))

    Simulator(log, driver_of(resolve(policy))).replay(watch=(row, look))
    return [str(log.jobs["job_id"][int(job)]) for job in seen]


@pytest.mark.parametrize(
    "policy",
    [
        "easy:sjf",
        "easy:wfp3,starve=6h",
        "easy:saf,predict=last2",
        "strict:sjf,predict=ratio",
        "easy:multifactor,fairshare=100000",
        FIXTURES / "ranker-v1.safetensors",
    ],
)
def test_the_order_is_the_one_that_a_replay_has(log, policy):
    busy = log.part(0, 0.25).with_load(1.5)
    busy = bide.Workload(busy.jobs.with_columns(application=pl.lit(None, pl.Int64)), 32, "busy")
    waited = (bide.replay(busy, policy)["wait"] > 3600).arg_true()
    for row in waited[len(waited) // 2], waited[-1]:
        workload, now = moment_of(busy, policy, row)
        ids = order_of(resolve(policy), workload, now, {}).job_ids
        assert ids == engines_order(busy, policy, row, now) != sorted(ids, key=int)


def test_a_picker_puts_first_whom_it_has_learned_to_favour(by_user, picker):
    busy = by_user.part(0.5, 0.6).with_load(2)
    workload, now = moment_of(busy, "easy", 200)
    ids = order_of(picker, workload, now, {}).job_ids
    users = dict(workload.jobs["job_id", "user"].rows())
    assert len(ids) > 20
    assert [users[job] % 2 for job in ids[:5]] == [1] * 5


def test_an_inspector_rejects_some_heads_and_never_past_its_limit(log, model):
    busy, verdicts = log.part(0.5, 0.6), []
    for row in (bide.replay(busy, "easy")["wait"] > 0).arg_true()[::8]:
        workload, now = moment_of(busy, "easy", row)
        ids, rejected = order_of(model, workload, now, {})
        verdicts.append(rejected)
        assert not order_of(model, workload, now, {ids[0]: 72}).head_rejected
    assert any(verdicts)


@given(st.lists(st.integers(1, 120), max_size=7), st.sampled_from([150, HIGHEST]))
def test_priorities_fall_in_order_with_the_fewest_changes(priorities, ceiling):
    gap, count = 5, len(priorities)
    new = reprioritize(priorities, gap, ceiling)
    assert all(high - low >= gap for high, low in itertools.pairwise([ceiling, *new, 0]))
    assert reprioritize(new, gap, ceiling) == new

    def may_keep(places):
        points = [(-1, ceiling), *((place, priorities[place]) for place in places), (count, 0)]
        return all(a[1] - b[1] >= gap * (b[0] - a[0]) for a, b in itertools.pairwise(points))

    subsets = (each for n in range(count + 1) for each in itertools.combinations(range(count), n))
    kept = sum(old == now for old, now in zip(priorities, new, strict=True))
    assert kept == max(map(len, filter(may_keep, subsets)))


@pytest.mark.parametrize(
    ("policy", "why"),
    [
        ("dc:sjf", "promises start times"),
        ("conservative", "promises start times"),
        ("fattened", "delay the first in line"),
        ("easy,backfill=sjf", "Drop backfill="),
        ("easy:sjf,commit=yes", "Drop commit="),
        ("easy,user_jobs=2", "sacctmgr"),
        ("easy:sjf,predict=exact", "nobody knows"),
        ("strict:sjf", "this cluster backfills"),
        ("easy:sjf,reservations=7", "SchedulerParameters"),
        ("easy,inspect=fit", "--delays"),
    ],
)
def test_what_an_order_cannot_express_is_refused(cli, fake, policy, why):
    assert cli("slurm", "steer", policy, "--apply").refused("SiteFactor cannot express", why)


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("PriorityType = priority/basic", "ignores SiteFactor"),
        ("PrioritySiteFactorPlugin = site_factor/ours", "would overwrite"),
    ],
)
def test_a_cluster_on_which_site_factor_does_nothing_is_refused(cli, fake, setting, why):
    fake.settings(setting)
    assert cli("slurm", "steer", "easy:sjf").refused(why)


def test_an_agent_that_does_not_say_how_it_steers_is_refused(cli, fake, monkeypatch):
    path = FIXTURES / "ranker-v1.safetensors"
    monkeypatch.setattr(type(agent_of(bide.load(path))), "steering", None)
    assert cli("slurm", "steer", path, "--apply").refused("cannot steer a live queue")


def test_without_slurm(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for words in (["steer", "easy"], ["undo"], ["forecast"], ["export", "--out", tmp_path / "o"]):
        assert cli("slurm", *words).refused("cannot be run", "on the PATH")


def test_text_from_slurm_is_only_ever_data(cli, fake, tmp_path):
    hostile = f"$(touch {tmp_path}/pwned);`touch {tmp_path}/pwned`\x1b[2J"
    fake.queue([{"user": hostile, "limit": "9:00"}, {"reason": f"a|b {hostile}"}])
    ran = cli("slurm", "steer", "easy:sjf", "--apply")
    assert (ran.status, "\x1b" in ran.out, (tmp_path / "pwned").exists()) == (0, False, False)
    assert fake.sent() == "update JobId=2 SiteFactor=320\nupdate JobId=1 SiteFactor=160\n"


def test_a_journal_of_format_1_is_undone(cli, fake, tmp_path):
    fake.queue([{"factor": 80}, {"factor": 5}, {"user": "another"}, {"state": "RUNNING"}])
    (folder := tmp_path / "state" / "fake").mkdir(parents=True)
    (folder / "journal.json").write_bytes((FIXTURES / "journal-v1.json").read_bytes())
    assert cli("slurm", "undo").status == 0
    assert fake.sent() == "update JobId=1 SiteFactor=3\nupdate JobId=4 SiteFactor=0\n"
    assert Journal.open(folder).factors == {}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "changes.jsonl"),
        (json.dumps({"format_version": 2}), "newer bide"),
        (
            '{"format_version": 1, "delays": {}, '
            '"factors": {"1": {"user": "a", "before": null, "ours": [5]}}}',
            "changes.jsonl",
        ),
    ],
)
def test_a_journal_that_cannot_be_read_is_kept(cli, fake, tmp_path, text, words):
    (folder := tmp_path / "state" / "fake").mkdir(parents=True)
    (folder / "journal.json").write_text(text)
    assert cli("slurm", "steer", "easy", "--apply").refused(words)
    assert (folder / "journal.json").read_text() == text


def test_drift(log):
    past, later = log.split(0.5)
    trained_on = {"procs": 32, "mix": mix_of(past.jobs)}
    assert list(drifts(trained_on, later.jobs, 40)) == []
    (machine, width) = drifts(trained_on, later.jobs.with_columns(procs=32), 64)
    assert machine == "the machine's size is 64, and was 32"
    assert width.startswith("0% of the jobs have a width up to")
    assert list(drifts({"procs": 32}, later.jobs, 32)) == []


def test_a_row_of_history_that_cannot_be_read_is_warned_of(fake):
    times = [fake.now - ago for ago in (900, 900, 800, 700)]
    row = "1|1|ann|a|batch|normal|{}|{}|{}|{}|100|@|1|1|1|cpu=1|cpu=1|COMPLETED\n".format(*times)
    fake.prints("sacct", row.replace("@", "5"))
    assert len(History(Slurm(30), "cpus", 3600).until(fake.now)) == 1
    fake.prints("sacct", row.replace("@", "5") + row.replace("@", "xx").replace("1|1|a", "2|2|a"))
    with pytest.warns(bide.Caveat, match="'xx'.*requests stand in"):
        History(Slurm(30), "cpus", 3600).until(fake.now)


def test_user_limits_are_named_before_the_commit_that_they_bring(cli, fake):
    assert cli("slurm", "steer", "easy,user_jobs=4,commit=yes").refused("drop user_jobs=")
