"""The manual leaves the flags to --help, so the help must be complete and its examples right."""

import re
import shlex

import pytest

from bide.cli import app

GROUPS = ("slurm", "dag", "tasks")
COMMANDS = [name for name in app if not name.startswith("-") and name not in GROUPS]
COMMANDS += [f"{group} {name}" for group in GROUPS for name in app[group] if name[0] != "-"]
ONLY_A_POOL = {"--partition", "--slurm-config", "--downtime"}
REFUSED = {
    **dict.fromkeys(("whatif", "size", "verify"), ONLY_A_POOL | {"--procs", "--resource"}),
    "diagnose": ONLY_A_POOL | {"--load", "--exact-requests"},
    "calibrate": ONLY_A_POOL | {"--load", "--exact-requests", "--part"},
}


def arguments_of(command):
    found = app
    for word in command.split():
        found = found[word]
    listed = found.assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    return [each for each in listed if not each.children]


def help_of(cli, command):
    return " ".join(cli(*command.split(), "--help").out.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse_and_explains_every_flag(cli, command):
    shown = cli(*command.split(), "--help").out
    examples = re.findall(r"^  (bide .*)", shown, re.M)
    assert examples[0].startswith(f"bide {command}")
    for example in examples:
        app.parse_args(shlex.split(example)[1:])  # raises for an unknown or a missing flag
    arguments = arguments_of(command)
    assert [each.name for each in arguments if each.show and not each.parameter.help] == []
    flags = {name for each in arguments for name in each.names if name.startswith("--")}
    labels = re.findall(r"^  (-\S+(?: -\S+)*)", shown, re.M)
    assert flags - set(re.findall(r"--[\w-]+", " ".join(labels))) == REFUSED.get(command, set())


@pytest.mark.parametrize(
    ("command", "flag"),
    [(command, flag) for command in REFUSED for flag in sorted(REFUSED[command])],
)
def test_a_flag_that_help_leaves_out_is_refused(cli, tmp_path, command, flag):
    (tmp_path / "slurm.conf").write_text("NodeName=a CPUs=4\nPartitionName=p Nodes=a\n")
    needed = {
        "size": ["--offer", "a=1", "--budget", "1"],
        "whatif": ["--change", "PriorityWeightAge=1"],
        "verify": ["--before", "PriorityWeightAge=1", "--changed", "1d"],
    }
    values = {"--exact-requests": [], "--part": ["0:0.5"], "--resource": ["nodes"]}
    given = [*needed.get(command, []), flag, *values.get(flag, ["2"])]
    assert cli(command, "jobs.txt", "--site", tmp_path / "slurm.conf", *given).refused(flag)


def test_the_first_page_lists_every_command(cli):
    listed = re.findall(r"^  (\w+)  +\S", cli("--help").out, re.M)
    assert listed[:3] == ["demo", "diagnose", "advise"]
    assert set(listed) == {command.split()[0] for command in COMMANDS}


def test_help_gives_each_agents_default(cli):
    shown = help_of(cli, "train")
    assert "Default: 400 for inspector; 40 for dras, irls-0, irls; 30 for ranker." in shown
    assert shown.index("--epochs N") < shown.index("--part A:B") < shown.index("--gae-lambda")


def test_a_switch_has_no_value_and_a_required_flag_says_so(cli):
    shown = help_of(cli, "slurm export")
    assert "to compress it. Required. --since DATE" in shown
    assert "--json Print one JSON document instead, with times in seconds. To save" in shown


def test_an_example_is_never_broken(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    lines = cli("size", "--help").out.splitlines()
    assert "  bide size site/ --offer cpu01=8000 --target p90=4h --load 1.2" in lines
