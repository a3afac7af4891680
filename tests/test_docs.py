"""The examples in the README and the manual run as they are written, and print what is shown."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, *MANUAL]


def blocks(text):
    """The language and code of each example, and the `text` block straight after it, if any.

    `sh` blocks, which install or need real logs, are not among them.
    """
    example = r"^```(bash|python|toml)\n(.*?)^```(?:\n+```text\n(.*?)^```)?"
    return re.findall(example, text, re.M | re.S)


def not_printed(shown, printed):
    """The lines that a page shows and the output lacks. Spacing and line breaks may differ."""
    output = f" {' '.join(printed.split())} "
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    return [line for line in lines if line not in ("", "...") and f" {line} " not in output]


def run_command(line, cli):
    program, *arguments = shlex.split(line)
    ran = cli(*arguments)
    assert (program, ran.status, "warning" in ran.err) == ("bide", 0, False), line
    return ran.out + ran.err


def test_only_a_text_block_straight_after_an_example_is_its_output():
    page = "```bash\na\n```\n\n```text\nb\n```\n```bash\nc\n```\nProse.\n```text\nd\n```\n"
    assert blocks(page) == [("bash", "a\n", "b\n"), ("bash", "c\n", "")]


def test_a_stale_line_of_output_is_found():
    printed = "The mean wait\nis 14 min.\neasy    0.25\n"
    assert not_printed("The mean wait is 14 min.\n...\n\n  easy 0.25\n", printed) == []
    assert not_printed("4 min.\neasy 0.2\n", printed) == ["4 min.", "easy 0.2"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page.read_text())], ids=lambda page: page.name
)
@pytest.mark.slow
def test_examples_run(page, cli, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for language, code, shown in blocks(page.read_text()):
        if language == "toml":
            (tmp_path / "grid.toml").write_text(code)
            continue
        if language == "python":
            assert len(code.splitlines()) < 20
            (tmp_path / "example.py").write_text(code)
            runpy.run_path("example.py")
            printed = capsys.readouterr().out
            assert printed
        else:
            printed = "".join(run_command(line, cli) for line in code.splitlines())
        stale = not_printed(shown, printed)
        assert not stale, f"{stale} is not in the output of\n{code}\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text()
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, anchor


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(docs/([^)#]+)", README.read_text())
    assert [page.name for page in MANUAL if page.name not in linked] == []
