"""Each paper runs whole on made-up data under the real files' names, with next to no training."""

import json
from importlib import import_module

import polars as pl
import pytest

import bide
from bide.common.progress import silent
from bide.papers.claims import judged
from bide.papers.context import Context, Recipe
from bide.papers.data import SDSC_SP2, locate
from bide.papers.reproduce import PAPERS
from bide.papers.schedinspector.training import Trained
from tests.browser import show
from tests.dag.cases import job, stage

pytestmark = pytest.mark.slow


def paper_named(name):
    return import_module(f"bide.papers.{name.replace('-', '_')}").PAPER


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    needs = {need for name in PAPERS for need in paper_named(name).needs if not need.optional}
    for seed, need in enumerate(sorted(needs)):
        if ".swf" in need.file:
            bide.write(bide.generate(1500, procs=16, seed=seed), folder / need.file)
        elif need.file.endswith(".dot"):
            bide.tasks.write(bide.tasks.generate(1000, seed=seed), folder / need.file)
    jobs = [job(stage(0, 10), name="short"), job(stage(0, 40, 8000), stage(1, 5, parents=[0]))]
    (folder / "tpch.json").write_text(json.dumps({"jobs": jobs}))
    return folder


@pytest.fixture
def one_training(monkeypatch):
    """One tiny model stands in for all of an agent's, so that a test takes seconds."""
    asked, real = [], Context.train

    def train(context, api, recipes):
        asked.extend(recipes.values())
        firsts = {}
        for recipe in recipes.values():
            agent = recipe.settings.get("agent")
            tiny = {"epochs": 2} | ({"epoch_steps": 100, "hidden": [8]} if agent == "dqn" else {})
            firsts.setdefault(agent, recipe._replace(settings=recipe.settings | tiny))
        trained = real(context, api, firsts)
        return {key: trained[each.settings.get("agent")] for key, each in recipes.items()}

    monkeypatch.setattr(Context, "train", train)
    return asked


@pytest.mark.parametrize(
    ("name", "claims", "models", "published"),
    [
        ("guarantees", 4, 0, "77,222"),
        ("schedinspector", 10, 59, "59.6%"),
        ("irls", 4, 28, "278 s"),
        ("idle-slots", 6, 17, "52.7, +14%"),
        ("task-dqn", 6, 7, "8, -9.3%"),
    ],
)
def test_a_report_has_the_papers_figures_and_a_verdict_per_claim(
    cli, data, one_training, tmp_path, name, claims, models, published
):
    ran = cli("reproduce", name, "--data", data, "--quick", "--out", tmp_path, "--json")
    assert "Do not cite" in ran.err
    assert (len(ran.json["claims"]), len(one_training)) == (claims, models)
    page = show(tmp_path / "quick.html")
    assert (page.console, page.drawn) == ([], len(page.marks))
    assert all(page.marks.values()) and page.marks
    assert published in page.text and published in (tmp_path / "quick.md").read_text()
    for claim in ran.json["claims"]:
        assert f"{claim['verdict']} ({claim['passed']} of {claim['cases']})" in page.text


def test_verdicts_follow_the_figures(data, tmp_path):
    with pytest.warns(bide.Caveat, match="7 files left out.*DAS2-fs0"):
        claims = bide.reproduce("guarantees", data, out=tmp_path)
    logs = [bide.read(path) for path in locate(data, paper_named("guarantees").needs).values()]
    ratios = [
        ratio
        for log in logs
        for ratio in bide.compare(log, ["conservative", "pc:sjf", "dc:sjf"])["mean_wait_ratio"][1:]
    ]
    assert claims["passed", "cases"].rows()[:2] == [(32, 32), (sum(r < 1 for r in ratios), 16)]


@pytest.mark.parametrize(
    ("cases", "verdict"),
    [([1, 1], "holds"), ([1, 0], "holds in part"), ([1, 0, 0], "does not hold")],
)
def test_the_rule(cases, verdict):
    assert judged("", "", cases, "").verdict == verdict


def test_a_claim_without_cases_has_no_verdict():
    with pytest.raises(ValueError, match="no cases"):
        judged("It works.", "", iter([]), "")


def test_one_validation_does_not_show_convergence():
    curves = [pl.DataFrame({"gain": gains}) for gains in ([None, 0.3], [0.3, 0.3])]
    assert Trained(curves, []).settled == [False, True]


def test_a_model_whose_time_is_damaged_is_trained_again(log, tmp_path):
    context = Context({}, tmp_path, True, 0, 1, silent)
    recipes = {0: Recipe(log.part(0, 0.1), {"agent": "ranker", "epochs": 1})}
    context.train(bide, recipes)
    next(tmp_path.glob("*.json")).write_text('{"cpu_seconds": NaN}')
    assert context.train(bide, recipes)[0].cpu_seconds > 0


def test_a_model_is_trained_once_and_anew_for_other_settings_or_jobs(log, tmp_path):
    context, settings = Context({}, tmp_path, True, 0, 1, silent), {"agent": "ranker", "epochs": 1}
    first = context.train(bide, {0: Recipe(log.part(0, 0.1), settings)})[0]
    recipes = [Recipe(log.part(0, end), settings | {"seed": 0}) for end in (0.1, 0.2)]
    again = context.train(bide, dict(enumerate([Recipe(log.part(0, 0.1), settings), *recipes])))
    assert again[0].cpu_seconds == first.cpu_seconds
    assert len({each.model.label for each in again.values()}) == 3


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("schedinspector", ["HPC2N-2002-2.2-cln.swf.gz", "cs.huji.ac.il", "deep-batch-scheduler"]),
        ("irls", ["SDSC-SP2-1998-4.2-cln.swf.gz", "LANL-CM5"]),
        ("guarantees", ["KTH-SP2-1996-2.1-cln.swf.gz"]),
        ("idle-slots", ["tpch.json", "decima-sim"]),
        ("task-dqn", ["mixed_1.dot", "s1494.dot", "RL_SYCL"]),
        ("irsl", ["Did you mean 'irls'"]),
    ],
)
def test_missing_data_is_named_with_its_source(cli, tmp_path, name, words):
    assert cli("reproduce", name, "--data", tmp_path, "--out", tmp_path / "out").refused(*words)
    assert not list(tmp_path.iterdir())


def test_the_usual_revision_is_taken_and_else_the_latest_cleaned_one(tmp_path):
    (deep := tmp_path / "a" / "b").mkdir(parents=True)
    for name in ("1998-3.swf", "1998-2.1-cln.swf", "1998-3.1-cln.swf.gz", "1998-4.2-cln.swf"):
        (deep / f"SDSC-SP2-{name}").touch()
        (deep / f"SDSC-SP2-{name}.md5").touch()
        best = locate(tmp_path, [SDSC_SP2])["SDSC-SP2"]
        assert best.name == f"SDSC-SP2-{name}"


def test_the_real_files_are_found(shared):
    for name in PAPERS:
        needs = paper_named(name).needs
        found = locate(shared / "data", needs)
        assert all(found[n.name].name.startswith(n.file) for n in needs if not n.optional)
