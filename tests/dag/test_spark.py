"""Spark logs from end to end: recordings of a real Spark, and small logs made by hand."""

import json
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
import pytest

import bide
from bide.dag.workload.formats.spark_pools import read_pools
from bide.dag.workload.scripts import infer_script
from tests.dag.workload.formats.samples import SQL, application, event, info

LOGS = Path(__file__).parents[1] / "fixtures" / "spark"
REAL = json.loads((LOGS / "seconds.json").read_text())


def log_of(kind):
    return next(LOGS.glob(f"{kind}.*"))


@pytest.mark.parametrize("kind", ["overlapping", "skewed", "sequential", "streams"])
def test_one_log_foretells_a_real_spark(kind):
    rows = bide.dag.compare(log_of(kind), ["spark-fifo", "spark-fair"], executors=[2, 4, 8, 16])
    for (cores,), pair in rows.group_by("executors"):
        (fifo, fair), real = pair["mean_jct"], fmean(REAL[f"{kind}-{cores}-fifo"])
        assert fifo == pytest.approx(real, rel=0.15)
        if real_fair := REAL.get(f"{kind}-{cores}-fair"):
            assert fair / fifo == pytest.approx(fmean(real_fair) / real, abs=0.1)


def test_weights_and_minimum_shares_come_from_the_pools_file():
    workload = bide.dag.read(log_of("weighted"), pools=LOGS / "pools.xml")
    jct = bide.dag.replay(workload, "spark-fair")["jct"].to_list()
    assert jct == pytest.approx(REAL["weighted"], rel=0.15)
    assert bide.dag.replay(log_of("weighted"), "spark-fair")["jct"].to_list() != jct


def query(number, start, tasks, end, pool=None, submitted=None):
    """A query of one stage. `tasks` are (launch, finish), and all times are seconds."""
    named = {"spark.sql.execution.id": str(number), "spark.scheduler.pool": pool}
    stage = info(number, len(tasks)) | {"Submission Time": ms(submitted or start)}
    ends = [
        event(
            "TaskEnd",
            Stage_ID=number,
            Task_End_Reason={"Reason": "Success"},
            Task_Info={"Launch Time": ms(launch), "Finish Time": ms(finish), "Executor ID": "0"},
        )
        for launch, finish in sorted(tasks, key=lambda task: task[1])
    ]
    return [
        event(SQL + "Start", executionId=number, time=ms(start)),
        event(
            "JobStart",
            Job_ID=number,
            Submission_Time=ms(start),
            Stage_Infos=[stage],
            Properties=named,
        ),
        event("StageSubmitted", Stage_Info=stage, Properties=named),
        *ends,
        event(
            "JobEnd", Job_ID=number, Completion_Time=ms(end), Job_Result={"Result": "JobSucceeded"}
        ),
        event(SQL + "End", executionId=number, time=ms(end)),
    ]


def ms(seconds):
    return round(1000 * (seconds + 1))


@pytest.fixture
def saved(tmp_path):
    def of(*queries, cores=(2,), name="app", **settings):
        named = {f"spark.{key.replace('_', '.')}": value for key, value in settings.items()}
        added = [
            event(
                "ExecutorAdded",
                Executor_ID=str(n),
                Timestamp=0,
                Executor_Info={"Total Cores": each},
            )
            for n, each in enumerate(cores)
        ]
        setup = [event("EnvironmentUpdate", Spark_Properties=named), *added]
        (tmp_path / name).write_text(application(setup, *queries, name=name))
        return tmp_path / name

    return of


# On two cores: 1 s of planning, a straggler that starts second, and 0.5 s to fetch the result.
SKEWED = query(0, 0, [(1, 2), (1, 9), (2, 3), (3, 4)], 9.5, submitted=1)
NEXT = query(1, 10, [(10, 12), (10, 12)], 12)


def test_own_task_times_driver_time_and_a_script(saved):
    path = saved(SKEWED, NEXT)
    for cores, jct, second in ((1, [12.5, 4], 13), (2, [9.5, 2], 10), (8, [9.5, 2], 10)):
        for policy in ("spark-fifo", "fifo"):
            jobs = bide.dag.replay(path, policy, executors=cores)
            assert (jobs["jct"].to_list(), jobs["arrival"][1]) == (jct, second)
    assert jobs["recorded_jct"].to_list() == [9.5, 2]


def test_time_in_the_queue_is_not_the_drivers(saved):
    path = saved(query(0, 0, [(0, 5), (0, 5)], 5), query(1, 1, [(5, 6)], 6))
    assert bide.dag.replay(path, "spark-fifo", executors=3)["jct"].to_list() == [5, 1]


def test_the_move_cost_is_the_extra_gap_before_another_querys_task(saved):
    first = query(0, 0, [(0, 1), (1.1, 2.1)], 2.1)
    path = saved(first, query(1, 0.5, [(2.5, 3.5)], 3.5), cores=[1])
    assert bide.dag.read(path)._recording.main.move_cost == 0.3


def test_describe_and_compare_show_the_recording(cli, saved):
    path = saved(SKEWED, NEXT)
    log = cli("dag", "describe", path, "--json").json["workload"]["recorded"]
    assert (log["cores"], log["driver_time"], log["skewed_stages"]) == (2, 0.75, 1)
    assert log["idle_core_hours"] * 3600 == pytest.approx(2 * 13 - 15)
    assert "1 skewed stage" in cli("dag", "describe", path).out
    ran = cli("dag", "compare", path, "-p", "spark-fair", "-p", "fifo", "--executors", 1)
    assert ("Spark cannot run fifo" in ran.out, "recorded    5.75 s" in ran.out) == (True, True)
    assert ran.err == ""  # not even of an overload
    found = cli("dag", "compare", path, "--json").json
    assert (found["results"][0]["policy"], found["results"][0]["executors"]) == ("spark-fifo", 2)
    assert (found["recorded"]["replayed_mean_jct"], found["recorded"]["error"]) == (5.75, 0)


def test_the_finding_names_a_policy_that_spark_can_run(tmp_path):
    rows = bide.dag.compare(log_of("overlapping"), report=tmp_path / "page.html")
    assert not rows.sort("mean_jct")["runs_on_spark"][0]
    assert "spark-fair takes the mean JCT from" in (tmp_path / "page.html").read_text()


def test_options_that_equal_the_defaults_still_count(cli, saved):
    flags = ["--executors", 50, "--move-cost", 2, "--arrivals", "poisson", "--episodes", 1]
    found = cli("dag", "compare", saved(NEXT), "-p", "fifo", *flags, "--json").json["settings"]
    assert (found["executors"], found["move_cost"], found["arrivals"]) == ([50], 2, "poisson")
    assert bide.dag.compare(saved(NEXT), "fifo", episodes=2, jobs=3)["interarrival"][0] == 25


def test_a_replay_that_is_far_off_says_why(saved):
    one_at_a_time = query(0, 0, [(n, n + 1) for n in range(8)], 8)
    with pytest.warns(bide.Caveat, match="-75% off.*At most 1 of 4 cores"):
        bide.dag.compare(saved(one_at_a_time, cores=[4]), "spark-fifo")


def test_each_application_is_replayed_on_its_own_pool(cli, saved):
    paths = (
        saved(NEXT, name="a"),
        saved(query(0, 11, [(11, 12), (12, 13)], 13), cores=[1], name="b"),
    )
    log = cli("dag", "compare", *paths, "-p", "fifo", "--json").json["recorded"]
    assert (log["executors"], log["applications"], log["error"]) == (3, 2, 0)


def test_the_recorded_policy(cli, saved):
    def recorded(*queries, **settings):
        path = saved(*queries, **settings)
        return cli("dag", "describe", path, "--json").json["workload"]["recorded"]["policy"]

    assert recorded(NEXT, scheduler_mode="FAIR") == "spark-fifo"  # the default pool is FIFO
    assert recorded(query(0, 0, [(0, 1)], 1, "etl"), scheduler_mode="fair") == "spark-fair"
    dynamic = {"dynamicAllocation_enabled": "true", "dynamicAllocation_executorIdleTimeout": "2min"}
    assert recorded(NEXT, **dynamic) == "spark-fifo,dynamic=1,cores=2,initial=1,idle=120"


def test_dynamic_allocation_doubles_and_gives_back(saved):
    """Executors are asked for at 1, 2 and 3 s, and are there 2 s later: one, two and four."""
    burst, late = query(0, 0, [(0, 10)] * 7, 10), query(1, 100, [(100, 101)], 101)
    path, spec = saved(burst, late, cores=[7]), "spark-fifo,cores=1,startup=2,idle=5"
    begins = bide.dag.timeline(path, spec).filter(job=0)["begin"].to_list()
    assert begins == [3, 4, 4, 5, 5, 5, 5]
    assert bide.dag.compare(path, spec)["core_hours"][0] * 3600 == pytest.approx(7 * 15 + 1)


def test_size_gives_whole_executors_their_cost_and_settings(cli, saved, tmp_path):
    path = saved(query(0, 0, [(n // 4 * 10, n // 4 * 10 + 10) for n in range(12)], 30), cores=[4])
    ran = cli("dag", "size", path, "--target", "22s", "--price", 36, "--out", tmp_path / "out")
    assert "8 cores under spark-fifo: 20.0 s, with 0.0444 core-hours, which cost 1.6" in ran.out
    settings = dict(map(str.split, (tmp_path / "out" / "pool.conf").read_text().splitlines()))
    assert (settings["spark.executor.instances"], settings["spark.executor.cores"]) == ("2", "4")
    assert bide.dag.size(path, 20, "spark-fifo")["executors"][0] == 12  # 20 s leaves no margin
    assert ran.out.startswith("For a mean JCT of 22.0 s, the smallest pool is 8 cores")
    assert cli("dag", "size", path, "--target", 9).out.startswith(
        "No pool gives a mean JCT of 9.00 s"
    )
    unmet, met = (bide.dag.size(path, target, price=36).schema for target in (9, 22))
    assert unmet == met
    assert (unmet["executors"], unmet["fairscheduler_xml"]) == (pl.Int64, pl.String)
    only = bide.dag.size(path, "max=1m", "fifo")
    assert only["executors", "chosen", "spark_settings"].row(0) == (4, False, None)
    dynamic = bide.dag.size(path, 40, "spark-fifo,idle=30")["spark_settings"][0]
    assert "spark.dynamicAllocation.executorIdleTimeout 30s" in dynamic


def test_size_spares_the_users_pools_and_says_when_it_writes_nothing(cli, saved, tmp_path):
    path, out = saved(SKEWED, NEXT), tmp_path / "conf"
    assert "nothing was written" in cli("dag", "size", path, "--target", 0.1, "--out", out).err
    (out / "fairscheduler.xml").write_text("mine")
    assert cli("dag", "size", path, "--target", 99, "--out", out).refused("would be replaced")
    assert (out / "fairscheduler.xml").read_text() == "mine"


def test_pool_names_stay_text_in_the_xml(saved, tmp_path):
    path = saved(query(0, 0, [(0, 1)], 1, '<a&"é'), master="local[2]")
    bide.dag.size(path, 5, "spark-fair", out=tmp_path)
    assert list(read_pools(tmp_path / "fairscheduler.xml")) == ['<a&"é']
    assert "spark.master local[1]" in (tmp_path / "pool.conf").read_text()


@pytest.mark.parametrize(
    ("pools", "words"),
    [
        ("<a", "cannot read the XML"),
        ("<a/>", "no <pool>"),
        ('<pool name="x"><weight>0</weight></pool>', "pool 'x' has the weight '0'"),
    ],
)
def test_a_bad_pools_file(cli, saved, tmp_path, pools, words):
    (tmp_path / "p.xml").write_text(pools)
    assert cli("dag", "describe", saved(NEXT), "--pools", tmp_path / "p.xml").refused(words)


@pytest.mark.parametrize(
    ("times", "awaited"),
    [
        # A script, whatever its pauses:
        ([(0, 100), (900, 1000), (1001, 1100)], {1: [1], 2: [3]}),
        # Overlapping queries, of which one starts soon after an end by chance:
        ([(0, 500), (100, 900), (510, 800)], {}),
        # Two threads:
        ([(0, 500), (10, 300), (302, 900), (503, 700)], {2: [3], 3: [1]}),
        # A warm-up, two threads, and a query after both:
        ([(0, 100), (150, 900), (200, 600), (902, 950)], {1: [1], 2: [2], 3: [3, 5]}),
    ],
)
def test_which_queries_follow_others(times, awaited):
    script = infer_script(*np.array(times).T, np.zeros(len(times), int))
    events = np.repeat(np.arange(2 * len(times)), np.diff(script.first_follower))
    assert {job: events[script.followers == job].tolist() for job in script.followers} == awaited


@pytest.mark.parametrize("kind", ["overlapping", "skewed", "sequential"])
def test_a_packed_log_that_is_cut_or_damaged(tmp_path, kind):
    data, path = log_of(kind).read_bytes(), tmp_path / "log"
    path.write_bytes(data + data[: len(data) // 9])
    with pytest.warns(bide.Caveat, match="cut off"):
        assert bide.dag.read(path).sha256 == bide.dag.read(log_of(kind)).sha256
    path.write_bytes(data[:40] + b"\xff" * 300 + data[340:])
    with pytest.raises(bide.InputError, match="damaged"):
        bide.dag.read(path)


def test_skip_faulty_skips_an_unreadable_file_whole(saved, tmp_path):
    saved(NEXT, name="good")
    broken = saved(SKEWED, name="broken")
    broken.write_text(broken.read_text() + "{oops\n{}\n")
    (tmp_path / "damaged.gz").write_bytes(b"\x1f\x8b\x08\0" + b"\xff" * 50)
    with pytest.raises(bide.InputError):
        bide.dag.read(tmp_path)
    with pytest.warns(bide.Caveat, match="Skipped an unreadable file and 1 more"):
        workload = bide.dag.read(tmp_path, skip_faulty=True)
    assert (len(workload), workload.skipped) == (1, {"files that cannot be read": 2})
