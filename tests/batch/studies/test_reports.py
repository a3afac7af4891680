import csv
from xml.etree import ElementTree

import polars as pl
import pytest

import bide
from tests.batch.workload.formats.sites import listing_of
from tests.browser import Shown, show

SCRIPT = "<script>console.error('ran')</script><img src=x>"
USERS = [SCRIPT, "=1+1", "__proto__", "constructor", "{{7*7}}", "a\x07b"]
COMMON = {"by-width", "by-request", "by-user", "timeline", "gantt"}


@pytest.fixture(scope="module")
def site_file(log, tmp_path_factory):
    path = tmp_path_factory.mktemp("secret") / "secret.txt"
    text = listing_of(log.part(0, 0.2), users=USERS)
    path.write_text(text.replace("|batch|", "|<b>secret</b>|", 300))
    return path


def assert_drawn(page, charts):
    shown = show(page)
    assert shown.console == []
    assert (shown.drawn, set(shown.marks)) == (len(charts), charts)
    assert all(shown.marks.values()), shown.marks
    assert set(shown.links) <= {"data:,", "#"}
    return shown


def test_the_browser_would_tell_of_an_error(tmp_path):
    (tmp_path / "page.html").write_text("<script>nothing()</script>")
    assert "ReferenceError" in show(tmp_path / "page.html").console[0]


def test_a_comparison_draws_offline_and_names_stay_text(cli, site_file, tmp_path):
    page = tmp_path / "page.html"
    flags = ["-p", "strict", "-p", "easy", "-p", "easy:sjf", "--procs", 32, "--report", page]
    results = cli("compare", site_file, *flags, "--json").json["results"]
    shown = assert_drawn(page, COMMON | {"waits", "fidelity"})
    best = min(results, key=lambda row: row["mean_bsld"])
    assert shown.text[1].startswith(
        f"Against strict, {best['policy']} cuts the mean slowdown by "
        f"{1 - best['mean_bsld_ratio']:.0%} (95% interval"
    )
    assert {"=1+1", "__proto__", "constructor", "{{7*7}}"} <= set(shown.text)
    assert any(text.startswith("<script>") for text in shown.text)
    assert (shown.tags.count("script"), shown.tags.count("img")) == (3, 0)
    assert any(text.startswith(f"bide compare {site_file} -p strict") for text in shown.text)


def test_a_description_and_an_explanation_draw(site_file, log, model, tmp_path):
    bide.describe(bide.read(site_file, procs=32), report=tmp_path / "log.html", span="2d,4d")
    shown = assert_drawn(tmp_path / "log.html", COMMON | {"fidelity"})
    assert "<b>secret</b>" in shown.text
    assert any(text.startswith("Jobs from 2024-03-03") for text in shown.text)
    bide.explain(model, log.part(0.5, 1), report=tmp_path / "model.html")
    shown = assert_drawn(tmp_path / "model.html", COMMON | {"waits", "learned"})
    assert {model.label, model.base, model.best_simple} <= set(shown.text)
    assert shown.text[1].endswith(f"that of the best simple policy, {model.best_simple}.")


def test_a_pickers_explanation_draws(by_user, picker, tmp_path):
    bide.explain(picker, by_user.part(0.9, 1), report=tmp_path / "model.html")
    shown = assert_drawn(tmp_path / "model.html", COMMON | {"waits", "learned"})
    assert "How much each feature matters" in shown.text


@pytest.mark.slow
def test_the_report_of_a_large_real_log(real_log, tmp_path):
    bide.compare(real_log("HPC2N"), report=tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 5_000_000
    assert_drawn(tmp_path / "page.html", COMMON | {"waits", "fidelity"})


def test_charts_as_pictures(site_file, tmp_path):
    bide.describe(bide.read(site_file, procs=32).part(0, 0.2), charts=tmp_path / "charts")
    starts = {".png": b"\x89PNG", ".svg": b"<svg", ".pdf": b"%PDF"}
    for name in COMMON | {"fidelity"}:
        for suffix, start in starts.items():
            assert (tmp_path / "charts" / (name + suffix)).read_bytes().startswith(start)
    picture = ElementTree.parse(tmp_path / "charts" / "by-user.svg")
    assert "=1+1" in [element.text for element in picture.iter()]
    assert not [element for element in picture.iter() if element.tag.endswith("script")]


def test_names_stay_text_in_tables_and_in_the_terminal(cli, site_file, tmp_path):
    given = [site_file, "--procs", 32]
    shown = cli("replay", *given, "--by", "user", "--out", tmp_path / "out.csv").out
    assert "=1+1" in shown
    assert "\x07" not in shown
    with (tmp_path / "out.csv").open() as file:
        assert {row["user"] for row in csv.DictReader(file)} == {*USERS, "'=1+1"} - {"=1+1"}
    assert set(bide.read(tmp_path / "out.csv", procs=32).jobs["user"]) == set(USERS)


def test_anonymize_leaves_no_name_and_changes_no_figure(cli, site_file, tmp_path):
    page = tmp_path / "secret.html"
    given = ["compare", site_file, "--procs", 32, "--partition", "<b>secret</b>", "--by", "user"]
    given += ["-p", "easy", "-p", "easy:multifactor", "--json"]
    (tmp_path / "secret.conf").write_text("ClusterName=c\nLicenses=secret:1\nInclude /secret")
    given += ["--slurm-config", tmp_path / "secret.conf"]
    plain, hidden = cli(*given), cli(*given, "--anonymize", "--report", page)
    for text in (hidden.out, page.read_text().partition("</script>")[0]):
        assert not [name for name in ("secret", "=1+1", "__proto__", "sim") if f'{name}"' in text]
        assert "secret" not in text
        assert "user1" in text
    figures = (pl.DataFrame(ran.json["results"]).drop("seconds") for ran in (plain, hidden))
    assert pl.DataFrame.equals(*figures)


@pytest.mark.parametrize("jobs", [1, 2, 30])
def test_a_tiny_log_gets_a_report(log, tmp_path, jobs):
    bide.compare(log.window(0, jobs), ["easy", "strict"], report=tmp_path / "page.html")
    assert "no clear gain" in Shown((tmp_path / "page.html").read_text()).text[1]


def test_bad_requests_fail_before_the_work(cli, log_file, tmp_path):
    page = tmp_path / "page.html"
    assert cli("compare", log_file, "--report", tmp_path / "page.txt").refused(".html")
    assert cli("compare", log_file, "--report", tmp_path / "no" / "page.html").refused("no")
    assert cli("compare", log_file, "--charts", log_file).refused("Name a folder")
    assert cli("compare", log_file, "--span", "1d,2d").refused("--report")
    assert cli("describe", log_file, "--report", page, "--span", "2d,1d").refused("earlier first")
    assert not page.exists()
