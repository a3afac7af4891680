import inspect
import re
import shlex

import pytest

import bide
from bide.cli.tasks import train as train_command
from bide.tasks.agents.model import AGENTS
from tests.browser import show
from tests.tasks.workload.formats.samples import DOT

SMALL = ["synthetic", "--tasks", 300]


@pytest.fixture
def dot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.dot").write_text(DOT)
    return "g.dot"


def test_describe(cli, dot):
    facts = cli("tasks", "describe", dot, "--json").json["workload"]
    assert [facts[key] for key in ("tasks", "edges", "levels", "critical_path")] == [
        4,
        4,
        3,
        1008.5,
    ]
    assert "4 tasks and 4 edges" in cli("tasks", "describe", dot).out


def test_lists_give_every_pair_on_any_number_of_threads(cli):
    lists = ["--workers", "2,8", "--dispatch-cost", "0,0.5", "-p", "random", "-p", "Affinity:cap=4"]
    rows, again = (
        cli("tasks", "compare", *SMALL, *lists, "--threads", threads, "--json").json["results"]
        for threads in (1, 3)
    )
    assert [(row["dispatch_cost"], row["workers"], row["policy"]) for row in rows] == [
        (cost, m, spec)
        for cost in (0, 0.5)
        for m in (2, 8)
        for spec in ("random", "affinity,cap=4")
    ]
    assert [row | {"seconds": 0} for row in rows] == [row | {"seconds": 0} for row in again]
    assert rows[3]["makespan_ratio"] == rows[3]["makespan"] / rows[2]["makespan"]
    assert [row["sees_weights"] for row in rows[:2]] == [False, True]


def test_a_model_stands_beside_the_best_simple_policies(cli, frugal):
    found = cli("tasks", "compare", "synthetic", "-p", frugal.label, "--json").json
    (model,), (free, capped) = found["results"], found["baselines"]
    assert [row["against"] for row in found["learned"]] == [free["policy"], capped["policy"]]
    assert capped["policy"].endswith(f",cap={model['workers_used']}")
    assert found["learned"][1]["transfer_ratio"] == model["transfer"] / capped["transfer"]
    assert "on as many workers" in cli("tasks", "compare", "synthetic", "-p", frugal.label).out


@pytest.mark.parametrize(
    ("weight", "unit"), [("weight", "units of weight"), ("seconds", "s"), ("time_ms", "ms")]
)
def test_the_answer_comes_first_with_its_unit(cli, tmp_path, weight, unit):
    (path := tmp_path / "two.dot").write_text(
        f"digraph {{ a [{weight}=3]; b [{weight}=4]; a -> b }}"
    )
    for command in ("plan", "compare"):
        first = cli("tasks", command, path, "-p", "eft", "--dispatch-cost", 0).out.splitlines()[0]
        assert re.search(f"1 worker.* finishes after 7 {unit}[,.]", first)


def test_plan_run_record_and_plan_again(cli, dot):
    (planned,) = cli("tasks", "plan", *SMALL, "--out", "p.csv", "--json").json["results"]
    ways = (["--plan", "p.csv"], [], ["-p", "random"], ["-p", "steal,cap=1"])
    runs = [cli("tasks", "run", *SMALL, *way, "--json").json["results"][0] for way in ways]
    assert [run["workers_used"] for run in runs] == [planned["workers_used"]] * 2 + [40, 1]
    assert len({run["checksum"] for run in runs}) == 1
    ran = cli("tasks", "run", dot, "--workers", 1, "--record", "m.dot")
    assert "square matrices stand in" in ran.err
    again = cli(*shlex.split(ran.out.splitlines()[-1].partition(": bide ")[2]))
    assert (again.err, "(chosen)" in again.out) == ("", True)


@pytest.mark.parametrize(
    "flags", ["--episodes 2", "--agent dqn --hidden 4,4 --epoch-steps 20 --load waiting"]
)
def test_train_and_the_command_that_it_suggests(cli, dot, flags):
    command = ["tasks", "train", *SMALL, "--out", "m"]
    ran = cli(*command, *flags.split(), "--epochs", 2, "--workers", 5, "--charts", "charts")
    judged = cli(*shlex.split(ran.out.splitlines()[-1])[1:])
    assert (judged.status, judged.err, "5 workers" in judged.out) == (0, "", True)
    more = cli(*command, "--resume", "--epochs", 3, "--json").json
    assert (more["settings"]["workers"], more["curve"][-1]["epoch"]) == (5, 3)
    assert more["settings"].get("hidden", [4, 4]) == [4, 4]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("describe none.dot", "no such file"),
        ("describe synthetc", "Did you mean 'synthetic'"),
        ("describe g.dot --tasks 5", "Drop it for a file"),
        ("describe synthetic --tasks 0", "tasks must be"),
        ("compare g.dot -p etf", "Did you mean 'eft'"),
        ("compare g.dot -p dqn", "bide tasks train"),
        ("compare g.dot -p eft,penalty=1", "does not apply to eft"),
        ("compare g.dot -p eft,cap=1.5", "a whole number"),
        ("compare g.dot -p eft,cap=41", "only 40 workers"),
        ("compare g.dot -p g.dot", "this is not a plan"),
        ("compare g.dot -p none.safetensors", "no such file"),
        ("compare g.dot --workers 0", "from 1 to 4,096"),
        ("compare g.dot --workers 4,x", "--workers '4,x'"),
        ("compare g.dot --dispatch-cost nan", "dispatch_cost must be"),
        ("compare g.dot --transfer-cost=-1", "transfer_cost must be"),
        ("plan g.dot --within 2", "a share like 0.02"),
        ("plan g.dot --out g.dot", "is an input"),
        ("plan g.dot --out plan.txt", "suffix"),
        ("plan g.dot --out /no/folder/p.csv", "cannot be written"),
        ("run g.dot --record g.dot", "is an input"),
        ("run synthetic --scale 100", "Lower --scale"),
        ("train g.dot --out m --agent dnq", "Did you mean 'dqn'"),
        ("train g.dot --out m --alpha 1", "a setting of dqn, not of frugal"),
        ("train g.dot --out m --agent dqn --hidden 0", "a hidden layer must be"),
    ],
)
def test_refusals(cli, dot, arguments, words):
    assert cli("tasks", *arguments.split()).refused(words)


def test_the_report_draws_every_chart(tmp_path, frugal):
    name, page = "</script><b>x", tmp_path / "report.html"
    graph = bide.tasks.graph({name: [], **{task: [name] for task in range(30)}}, name=name)
    bide.tasks.compare(graph, ["random", frugal], workers=[4, 8], report=page)
    shown = show(page)
    assert list(shown.marks) == ["makespan", "workers", "gantt-1", "gantt-2"]
    assert (shown.console, shown.drawn, shown.marks["gantt-2"]) == ([], 4, 31)
    assert (min(shown.marks.values()) >= 8, "b" in shown.tags) == (True, False)


@pytest.mark.parametrize("weight", [0, 1e-7])
def test_the_other_reports_of_a_single_task(tmp_path, weight):
    graph, page = bide.tasks.graph({"a": []}, {"a": weight}), tmp_path / "report.html"
    for report, words in (
        (lambda: bide.tasks.describe(graph, report=page), "1 task in 1 level"),
        (lambda: bide.tasks.plan(graph, report=page), "It takes 1 worker"),
        (
            lambda: bide.tasks.compare(graph, report=page),
            "needs the fewest workers: it uses 1 worker",
        ),
        (lambda: bide.tasks.run(graph, str, report=page), "1 task ran on 1 worker"),
    ):
        report()
        assert words in page.read_text()


def test_the_help_of_train_gives_each_default_as_it_is():
    source = inspect.getsource(train_command._Flags)
    for agent in AGENTS.values():
        for name, default in vars(agent.settings()).items():
            words = re.search(rf'    {name}: .*\n    """([^"]*)"""', source)[1]
            shown = ",".join(map(str, default)) if name == "hidden" else str(default)
            assert shown.removesuffix(".0") in re.findall(r"\w+(?:[.,]\d+)*", words), name
