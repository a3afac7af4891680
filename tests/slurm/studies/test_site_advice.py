"""Advice on a site: what it may change, the lines that it prints, and what it says."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bide
from bide.batch.studies.advice.options import AdviceOptions
from bide.slurm.site.changes import difference, read_change
from bide.slurm.site.model import Association, PrioritySettings
from bide.slurm.site.short_partitions import routed, short_partitions
from bide.slurm.studies.advice.deployment import deployment, write_deployment
from bide.slurm.studies.advice.levers import Levers, Settings, Short
from bide.slurm.studies.advice.limits import Limits
from bide.slurm.studies.advice.options import SiteOptions
from bide.slurm.studies.generated.folder import write_generated
from bide.slurm.views import advice as view
from tests.slurm.planted import planted

HOUR, EFFORT = 3600, 40
FIXTURES = Path(__file__).parents[2] / "fixtures"


def day(name):
    folder = FIXTURES / "slurm-days" / name
    return bide.read(folder / "jobs.txt.gz", site=folder)


def levers_of(workload, **options):
    wait = workload.jobs["recorded_wait"].cast(pl.Float64).to_numpy()
    return Levers(workload, wait, SiteOptions(**options))


def politics(site):
    weights = site.priority
    return site.qos, site.associations, weights.fair_share, weights.qos, weights.association


@pytest.fixture(scope="module")
def condo():
    return day("condo")


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Its queue goes by submission, and a quarter of its jobs are brief, and say so."""
    folder, (site, jobs) = tmp_path_factory.mktemp("sites") / "busy", planted("cpus", 4, days=12)
    is_brief = pl.int_range(pl.len()) % 3 == 0
    brief = jobs.filter(is_brief).with_columns(
        job_id=pl.format("9000{}", "job_id"),
        run=pl.lit(60, pl.Int64),
        request=pl.lit(300, pl.Int64),
    )
    write_generated(folder, site, jobs.vstack(brief).sort("submit", maintain_order=True), "busy")
    return folder


@pytest.fixture(scope="module")
def advised(busy):
    out, page = busy.with_name("out"), busy.with_name("report.html")
    return bide.advise(bide.read(busy), effort=EFFORT, threads=1, out=out, report=page), out, page


@pytest.mark.parametrize("name", ["condo", "capability", "institute", "basic"])
def test_the_lines_give_the_tried_site_and_the_undo_gives_todays(name):
    workload = day(name.replace("basic", "regional"))
    if name == "basic":
        basic = replace(workload.site, priority=PrioritySettings(multifactor=False))
        workload = replace(workload, site=basic)
    levers, today, rng = levers_of(workload), workload.site, np.random.default_rng(0)
    drawn = (
        Settings(*(each[rng.integers(len(each))] for each in levers.values)) for _ in range(40)
    )
    sites = [*filter(None, map(levers.site, drawn))][:4]
    assert len(sites) == 4
    for wanted in sites:
        found = deployment(today, wanted)
        changed = read_change(today, "\n".join(found.change)).site
        assert replace(found.site, assumed=today.assumed) == changed == wanted
        assert read_change(changed, "\n".join(found.undo)).site == today
        assert politics(changed) == politics(today)
        assert found.restart == (changed.priority.multifactor != today.priority.multifactor)
        assert (found.undo[0] == "unset JobSubmitPlugins") == bool(found.job_submit)


@pytest.mark.parametrize(
    "weights", [{}, {"partition": 0}, {"partition": 7, "flags": frozenset({"no_normal_part"})}]
)
def test_short_partitions_gain_the_bound_and_the_others_keep_their_priority(condo, weights):
    def points(site):
        top = 1 if "flags" in weights else max(each.job_factor for each in site.partitions)
        return {p.name: site.priority.partition * p.job_factor / top for p in site.partitions}

    today = replace(condo.site, priority=replace(condo.site.priority, **weights))
    levers = levers_of(replace(condo, site=today), priority_bound=0.5)
    after = points(levers.site(Settings(Short(600, ("public",)), boost=1.0)))
    assert after.pop("public-10m") - after["public"] == pytest.approx(8000 / 2, rel=0.02)
    assert after == pytest.approx(points(today), abs=5)


def test_nodes_are_kept_only_if_long_jobs_and_other_owners_can_spare_them(condo):
    def kept(workload, name, count, parents):
        site = levers_of(workload).site(Settings(Short(600, parents), kept=(name, count)))
        nodes = site and {each.name: set(each.nodes) for each in site.partitions}
        return site and len(nodes[f"{name}-10m"] - nodes[name])

    narrow = replace(condo, jobs=condo.jobs.filter(pl.col("cpus") <= 4))
    every = tuple(each.name for each in condo.site.partitions)
    assert kept(narrow, "physics", 1, every) == 1
    assert kept(narrow, "physics", 1, ("physics",)) is None  # The guests would lose it too.
    size = len(next(each for each in condo.site.partitions if each.name == "physics").nodes)
    wide = narrow.jobs.with_columns(
        partition=pl.lit("physics"), request=pl.lit(HOUR, pl.Int64),
        **dict.fromkeys(("nodes", "max_nodes", "cpus"), pl.lit(size - 1, pl.Int64)),
    )  # fmt: skip
    assert kept(replace(narrow, jobs=wide), "physics", 1, every) is None


def test_no_partition_is_copied_if_an_association_names_it_or_the_admin_says_so(condo):
    def parents(workload, **options):
        shorts = levers_of(workload, **options).values[0][1:]
        return {name for each in shorts for name in each.parents}

    named = (*condo.site.associations, Association("root", "ana", "public"))
    assert "public" in parents(condo)
    assert "public" not in parents(replace(condo, site=replace(condo.site, associations=named)))
    assert parents(condo, keep_partitions=True) == set()


@pytest.mark.parametrize(
    "rule", ["AllowAccounts=geo", "AllowGroups=staff", "RootOnly=YES", "OverSubscribe=FORCE:2"]
)
def test_a_partition_with_rules_that_a_copy_would_lack_is_not_copied(condo, tmp_path, rule):
    folder = shutil.copytree(FIXTURES / "slurm-days" / "condo", tmp_path / "site")
    (folder / "slurm.conf").unlink()
    listed = folder / "partitions.txt"
    listed.write_text(re.sub(rf"{rule.partition('=')[0]}=\S+", rule, listed.read_text(), count=1))
    shorts = levers_of(replace(condo, site=bide.read_site(folder))).values[0][1:]
    parents = {name for each in shorts for name in each.parents}
    assert parents and "public" not in parents


def test_a_bound_of_zero_leaves_priorities_alone(condo):
    values = dict(zip(Settings._fields, levers_of(condo, priority_bound=0).values, strict=True))
    assert values["size"] == values["age"] == values["boost"] == [None]


def test_only_short_jobs_of_the_parent_are_routed(condo):
    lines = "PartitionName=public-1h Nodes=ALL MaxTime=60; PartitionName=guest-1h Nodes=ALL"
    short = short_partitions(read_change(condo.site, lines).site)
    jobs = pl.DataFrame(
        {
            "partition": ["public", "public", "guest,public", "guest", "public"],
            "request": [HOUR, HOUR + 60, 60, 60, 60],
            "reservation": [None, None, None, None, "course"],
        }
    )
    expected = ["public-1h", "public", "guest,public-1h", "guest", "public"]
    assert routed(jobs, short).to_list() == expected
    with pytest.raises(bide.InputError, match="JobSubmitPlugins"):
        read_change(condo.site, "JobSubmitPlugins=lua")


def test_a_p90_wait_may_rise_by_the_ratio_or_by_a_quarter_of_an_hour(condo):
    limits = Limits(condo, AdviceOptions(mean_wait_ratio=9), SiteOptions(p90_wait_ratio=1.2))
    in_public = (condo.counted_partitions == "public").to_numpy()

    def broken(today, after):
        waits = np.full((1, len(condo)), float(today))
        rows = limits.rows(np.where(in_public, after, waits), waits)
        return {(e["group"], e["figure"]) for e in rows if not e["holds"] and e["by"] != "account"}

    assert broken(1000, 1900) == broken(10_000, 12_000) == set()
    assert broken(1000, 1901) == broken(10_000, 12_001) == {("public", "p90_wait")}
    assert broken(100, 201) == {("jobs", "max_wait")}


def test_the_printed_lines_and_the_folder_give_the_judged_waits(busy, advised, tmp_path):
    advice, out, page = advised
    found, unseen = advice.to_dict(), bide.read(busy).part(0.5, 1)
    today, settings, steering, simple = found["results"]
    assert (advice.verdict, settings["verdict"]) == ("holds", "holds")
    assert steering["job_submit"] == settings["job_submit"]
    assert "general" in steering["steer"][3] and "slurm:" in simple["steer"][3]
    changes = [out / "deploy" / "change.txt", out]
    again = bide.whatif(unseen, changes, replays=found["settings"]["replays"], threads=1)
    assert again["mean_bsld"].to_list() == [today["mean_bsld"], *[settings["mean_bsld"]] * 2]
    written = bide.read(out)
    assert not difference(written.site, advice.site)
    assert written.jobs["partition"].equals(bide.read(busy, site=advice.site).jobs["partition"])
    write_deployment(
        on_its_own := tmp_path / "site", advice._found.deployments["steering"], [], None
    )
    steered = bide.compare(
        bide.read(busy, site=on_its_own).part(0.5, 1), ["slurm", steering["steer"][3]], threads=1
    )
    assert steered["mean_bsld"][1] == pytest.approx(steering["mean_bsld"], rel=0.2)
    assert all(line in page.read_text() for line in settings["diff"])


def test_it_says_use_only_if_the_model_matches_and_the_limits_hold(advised):
    found = advised[0]._found

    def said(**fidelity):
        known = found.compared.fidelity | fidelity if fidelity else None
        return found._replace(compared=found.compared._replace(fidelity=known))

    assert view.answer(found)[0].startswith("Use the settings")
    assert "would clearly wait longer" in view.answer(found)[-1]
    broke = found._replace(results=[row | {"verdict": "over_limit"} for row in found.results])
    for doubtful in (
        said(),
        said(verdict="rough"),
        said(inferred=True),
        said(verdict="far"),
        broke,
    ):
        assert "use " not in view.answer(doubtful)[0].lower()
    for hidden in (said(verdict="far"), broke):
        assert not any("slurm.conf" in getattr(part, "text", "") for part in view.lines(hidden))
        assert hidden.deployed.site == found.compared.workload.site
    today, settings, steering, simple = found.results
    for ratio in (0.5, 1):
        rows = [today, settings, steering | {"mean_bsld": ratio * settings["mean_bsld"]}, simple]
        told = " ".join(each.text for each in view.steps(found._replace(results=rows)))
        assert (steering["steer"][3] in told) == (ratio < 1)
    # Slurm must find the script as soon as it is told of the plugin.
    assert told.index("job_submit.lua") < told.index("JobSubmitPlugins=lua")


def test_the_choice_ignores_the_second_half_and_anonymize_hides_the_names(cli, busy, advised):
    ran = cli("advise", busy, "--effort", 1, "--deployable", "--anonymize", "--json")
    assert not any(name in ran.out for name in ("batch", "planted", "c01", "c[0", str(busy)))
    workload = bide.read(busy)
    is_late = pl.int_range(pl.len()) > pl.len() / 2
    shorter = workload.jobs.with_columns(run=pl.when(is_late).then(60).otherwise("run"))
    other = bide.advise(replace(workload, jobs=shorter), effort=1, deployable=True)
    ratios = [[row["ratio"] for row in each["tuning"]] for each in (ran.json, other.to_dict())]
    assert ratios[0] == ratios[1] != []
    assert other.verdict == "unsupported"
    json.dumps(other.to_dict())


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ("--promises", "promises no start times"),
        ("--agents irls", "cannot steer"),
        ("-p slurm:sjf", "one ranker"),
        ("--p90-wait-ratio 0.5", "p90_wait_ratio"),
        ("--every soon", "soon"),
        ("--out .", "new or an empty"),
        ("--report r.html --span 1d,2d", "Gantt"),
    ],
)
def test_bad_flags_are_refused(cli, busy, flags, hint, monkeypatch):
    monkeypatch.chdir(busy.parent)
    assert cli("advise", busy, *flags.split()).refused(hint)


def test_a_log_without_a_site_gets_the_offer_to_calibrate(cli, busy):
    log = busy / "jobs.txt.gz"
    assert cli("advise", log, "--keep-partitions").refused("bide calibrate")
    ran = cli("advise", log, "--part", "0:0.1", "--procs", 128)
    assert "--out site/ && bide advise site/" in " ".join(ran.out.split())
    assert "Too few jobs" in cli("advise", busy, "--part", "0:0.1").out


def test_steering_that_is_too_slow_to_judge_is_left_out(busy, advised, monkeypatch):
    assert advised[0].to_dict()["left_out"] == []
    monkeypatch.setattr("bide.slurm.studies.advice.study._ALLOWANCES", 1e-9)
    monkeypatch.setattr("bide.batch.studies.effort._TIMES_THE_REST", 0)
    found = bide.advise(bide.read(busy), effort=EFFORT).to_dict()
    assert found["left_out"] == [{"policy": "steering", "ask_with": ["--agents", "ranker"]}]
    assert found["recommended"] == "settings"
    assert [row["steer"] for row in found["results"]] == [None] * 3
    assert any("add --agents ranker" in each for each in found["cautions"])


def test_a_day_without_advice_writes_nothing_and_asks_for_a_longer_log(cli, tmp_path):
    folder, out = FIXTURES / "slurm-days" / "condo", tmp_path / "out"
    flags = ["--site", folder, "--effort", 1, "--deployable", "--out", out]
    ran = cli("advise", folder / "jobs.txt.gz", *flags)
    said = " ".join(ran.out.split())
    assert said.startswith("Keep your settings")
    assert "a log of several weeks" in said
    assert "Wrote" not in said and not out.exists()


def test_the_steps_say_which_files_are_not_for_slurm(advised):
    assert "do not run them" in (advised[1] / "deploy" / "steps.txt").read_text()
