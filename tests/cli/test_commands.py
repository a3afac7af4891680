import functools
import itertools
import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import bide
from bide.api import advice as demo
from bide.batch.studies.comparison import DEFAULT_POLICIES
from bide.cli import demo as story

FIGURES = {"policy", "procs", "load", "mean_wait", "p99_wait", "max_wait", "mean_bsld"}
FIGURES |= {"max_bsld", "utilization", "seconds"}


def test_compare_as_json(cli, log, log_file):
    flags = ["--part", "0.25:1", "--load", 1.5, "--exact-requests", "--procs", 40, "--seed", 3]
    report = cli(
        "compare", log_file, "-p", "strict", "--policy", "easy,backfill=sjf", *flags, "--json"
    ).json
    assert report["version"] == bide.__version__
    assert (report["settings"]["seed"], report["settings"]["part"]) == (3, [0.25, 1])
    assert (report["workload"]["jobs"], report["workload"]["procs"]) == (3000, 40)
    assert all(set(result) >= FIGURES for result in report["results"])
    jobs = bide.read(log_file, procs=40).with_load(1.5).part(0.25, 1).with_exact_requests()
    expected = bide.compare(jobs, ["strict", "easy,backfill=sjf"], seed=3).drop("seconds")
    assert pl.DataFrame(report["results"]).drop("seconds").rows() == expected.rows()


def test_compare_as_a_table(cli, log, log_file):
    ran = cli("compare", log_file, "--exact-requests")
    assert (ran.status, ran.err) == (0, "")
    assert all(spec in ran.out for spec in DEFAULT_POLICIES)
    assert f"{bide.compare(log.with_exact_requests(), 'easy')['mean_bsld'][0]:.1f}" in ran.out
    assert "policies see true run times" in ran.out
    assert "paired 95% intervals" in ran.out


@pytest.mark.parametrize("command", ["replay", "compare"])
def test_a_model_is_shown_beside_its_base_and_the_best_simple_policy(cli, log_file, model, command):
    arguments = (command, log_file, "--policy", model.label, "--part", "0.5:1")
    report = cli(*arguments, "--json").json
    assert [row["policy"] for row in report["results"]] == [model.label]
    assert [row["policy"] for row in report["baselines"]] == [model.base, model.best_simple]
    assert report["learned"][0]["mean_bsld_ratio"] == pytest.approx(
        report["results"][0]["mean_bsld"] / report["baselines"][0]["mean_bsld"]
    )
    assert model.best_simple in cli(*arguments).out


def test_warnings_go_to_standard_error(cli, log_file, model):
    ran = cli("replay", log_file, "--policy", model.label, "--json")
    assert len(ran.json["results"]) == 1
    assert ran.err.count("warning: ") == 1
    assert "was trained on 2,000 of these 4,000 jobs" in ran.err


@pytest.mark.parametrize(
    ("name", "read"),
    [("a.csv", pl.read_csv), ("a.csv.gz", pl.read_csv), ("a.parquet", pl.read_parquet)],
)
def test_replay_writes_one_row_per_job(cli, log, log_file, tmp_path, name, read):
    report = cli(
        "replay", log_file, "--policy", "easy:saf", "--out", tmp_path / name, "--json"
    ).json
    table = read(tmp_path / name)
    columns = "job_id submit start end wait procs request run user backfilled promised_start"
    assert table.columns[:11] == columns.split()
    assert table.rows() == bide.replay(log, "easy:saf").rows()
    assert table["wait"].mean() == report["results"][0]["mean_wait"]
    assert (table["end"] - table["start"]).equals(table["run"])


def test_lists_of_sizes_and_loads_cover_the_same_jobs(cli, log_file):
    flags = ("--part", "0.5:1", "-p", "easy", "-p", "dc:sjf", "--json")
    report = cli("compare", log_file, "--procs", "24,16", "--load", 1, "--load", 0.8, *flags).json
    results = pl.DataFrame(report["results"])
    assert results.select("procs", "load", "policy").rows() == list(
        itertools.product((24, 16), (1, 0.8), ("easy", "dc:sjf"))
    )
    assert report["workload"]["skipped"]["wider than the machine"] > 0
    assert set(results["jobs"]) == {report["workload"]["jobs"]}
    alone = cli("compare", log_file, "--procs", 16, "--load", 0.8, *flags).json["results"]
    assert results["mean_wait"][-2:].to_list() == [row["mean_wait"] for row in alone]


def test_promises_breakdowns_and_oracles_show_in_the_tables(cli, log_file):
    out = cli(
        "compare", log_file, "-p", "easy,predict=exact", "-p", "pc:sjf", "--by", "user,width"
    ).out
    for words in ("far ahead", "Mean wait by user", "Mean wait by width", "sees true run times"):
        assert words in out
    assert "easy on 64 at 2×" in cli("replay", log_file, "--procs", "32,64", "--load", "1,2").out


def test_generate_then_describe(cli, tmp_path):
    path = tmp_path / "made.swf.gz"
    made = cli("generate", "--jobs", 700, "--procs", 16, "--seed", 5, "--out", path, "--json").json
    described = cli("describe", path, "--json").json
    assert "results" not in described
    assert described["workload"]["sha256"] == made["workload"]["sha256"]
    assert made["workload"]["sha256"] == bide.generate(700, procs=16, seed=5).sha256
    assert "700 jobs on 16 processors" in cli("describe", path).out


def test_train_resume_judge_and_explain(cli, log_file, tmp_path):
    out = tmp_path / "site.safetensors"
    train = ("train", log_file, "--agent", "inspector", "--part", "0:0.3", "--out", out)
    first = cli(*train, "--base", "strict:f1", "--epochs", 3, "--episodes", 16, "--json").json
    assert [row["epoch"] for row in first["curve"]] == [0, 1, 2, 3]
    base = first["settings"]["base"]
    assert base.startswith("strict:f1,starve=")
    resumed = cli(*train, "--resume", "--epochs", 5)
    model = bide.load(out)
    assert (len(model.curve), model.base, model.settings.episodes) == (6, base, 16)

    judged = cli(*shlex.split(resumed.out.splitlines()[-1])[1:])  # the command that it suggests
    assert (judged.status, judged.err) == (0, "")
    assert "2,800 jobs" in judged.out
    explained = cli("explain", out, log_file, "--out", tmp_path / "chart.svg", "--json").json
    assert len(explained["features"]) == 8
    assert "<svg" in (tmp_path / "chart.svg").read_text()
    assert "backfillable" in cli("explain", out, log_file, "--windows", "5x100").out


def test_the_demo_tells_a_sites_story_on_one_screen(cli, monkeypatch):
    tutorial = (Path(__file__).parents[2] / "docs/guide.md").read_text()
    assert f"--nodes {story._NODES} --jobs {story._JOBS} " in tutorial
    assert f"advise site --effort {story._EFFORT} " in tutorial
    monkeypatch.setattr(story, "_JOBS", 1500)
    monkeypatch.setattr(story, "_EFFORT", 30)
    out = cli("demo", "--seed", "1", "--threads", "1").out
    assert re.match(r"Why do users wait .*\nJobs waited .*\n\nWhat should it change\?\n\w+", out)
    assert re.search(r"^today +\d", out, re.M)
    assert sum(len(line) // 120 + 1 for line in out.splitlines()) <= 40


def test_the_demo_for_programs_is_on_a_pool(cli, monkeypatch):
    monkeypatch.setattr(demo, "_JOBS", 3000)
    monkeypatch.setattr(demo, "advise", functools.partial(demo.advise, effort=100))
    report = cli("demo", "--json").json
    assert report["model"]["agent"] == "ranker"
    assert [row["mean_bsld"] for row in report["results"]] == bide.demo()["mean_bsld"].to_list()


def test_policies_lists_what_specs_accept(cli, log):
    listed = cli("policies", "--json").json
    specs = [row["name"] for row in listed["disciplines"][:6]]
    specs += [f"easy:{row['name']}" for row in listed["orders"][:16]]
    assert len(bide.compare(log, specs)) == len(specs) == 22
    assert "starve=DURATION" in cli("policies").out


def test_a_plugin_brings_its_orders(cli, log, log_file, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text("import bide\n@bide.order\ndef thin(job):\n    return job.procs\n")
    report = cli("replay", log_file, "--plugin", plugin, "--policy", "easy:thin", "--json").json
    assert report["results"][0]["mean_wait"] == bide.compare(log, "easy:narrowest")["mean_wait"][0]
    plugin.write_text("import bide\n1 / 0\n")
    assert cli("policies", "--plugin", plugin).refused("mine.py, line 2", "ZeroDivisionError")


def test_a_plugin_may_print_and_import_its_neighbours_and_is_never_overwritten(
    cli, log_file, tmp_path
):
    (tmp_path / "neighbour.py").write_text("print('loading')\n")
    plugin = tmp_path / "loud.py"
    source = (
        "import bide, neighbour\n@bide.discipline\nclass Loud:\n    def decide(self, state):\n"
        "        print('deciding')\n        return filter(state.fits, state.waiting)\n"
    )
    plugin.write_text(source)
    ran = cli("replay", log_file, "--plugin", plugin, "-p", "loud", "--part", "0:0.01", "--json")
    assert ran.json["results"][0]["policy"] == "loud"
    assert ran.err.startswith("loading\ndeciding")
    for flag in ("--plugin", "--downtime"):
        assert cli("train", log_file, flag, plugin, "--out", plugin).refused("is an input")
    assert plugin.read_text() == source


def test_a_name_is_neither_markup_nor_an_escape_code(cli, log_file, tmp_path):
    odd = tmp_path / "[bold]\x1b[2J.swf"
    odd.write_bytes(log_file.read_bytes())
    assert "[bold]\\x1b[2J.swf" in cli("describe", odd).out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("replay missing.swf", "missing.swf: no such file"),
        ("replay .", "folder"),
        ("replay LOG --policy easy:sfj", "Did you mean 'sjf'"),
        ("replay missing.swf --policy esy", "Did you mean 'easy'"),
        ("replay LOG --policy gone.safetensors", "no such file"),
        ("replay LOG --policy LOG", "not a model file"),
        ("replay LOG --part 20", "--part '20'"),
        ("replay LOG --part 0.9:0.1", "smaller first"),
        ("replay LOG --windows 200", "like 200x256"),
        ("replay LOG --windows 2x9999", "does not fit"),
        ("replay LOG --windows 0x9", "number of windows"),
        ("replay LOG --windows 2x9 --out a.swf", "many windows"),
        ("replay LOG --load 0", "load must be"),
        ("replay LOG --load nan", "load must be"),
        ("replay LOG --procs 0", "procs must be"),
        ("replay LOG --procs 99999999999999999999", "procs must be"),
        ("replay LOG --procs many", "many"),
        ("replay LOG --seed -1", "seed must be"),
        ("replay LOG --threads 0", "threads must be"),
        ("replay LOG --polcy easy", "--policy"),
        ("replay missing.swf --out a.xlsx", ".parquet"),
        ("replay missing.swf --out nowhere/a.csv", "folder does not exist"),
        ("replay LOG --out LOG", "is an input"),
        ("train missing.swf --out nowhere/m.safetensors", "folder does not exist"),
        ("train LOG --out m.safetensors --resume", "no such file"),
        ("train LOG --out m.safetensors --part 0:0.01", "too few"),
        ("train LOG", "--out"),
        ("explain easy LOG", "Give a model file"),
        ("generate --jobs 0 --out a.swf", "jobs must be"),
        ("generate --jobs 999999999999 --out a.swf", "jobs must be"),
        ("compare LOG --procs 1,280", "Write 1280"),
        ("compare LOG --procs 16,024", "one number or a list"),
        ("compare LOG --load 1,fast", "'1,fast'"),
        ("compare LOG --trim 0.5", "trim must be"),
        ("compare LOG --by widht", "Did you mean 'width'"),
        ("compare LOG --downtime missing.csv", "no such file"),
        ("describe LOG --procs 32,64", "takes no lists"),
        ("replay LOG --load 1,2 --out a.csv", "one replay"),
        ("replay LOG --why 0 --out a.csv", "not among the 4,000 jobs"),
        ("replay LOG --why 7 --windows 2x9", "Drop --windows"),
        ("train LOG --out m.safetensors --base dc:sjf", "no head job"),
        ("check missing.csv --log LOG", "no such file"),
        ("comapre LOG", "compare"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_file(
    cli, log_file, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    assert cli(*arguments.replace("LOG", str(log_file)).split()).refused(words)
    assert not list(tmp_path.iterdir())
