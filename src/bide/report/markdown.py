"""A page's words and tables as Markdown, to paste into a paper or a manual."""

from collections.abc import Iterator, Sequence

from bide.report.page import Figure, Page
from bide.report.parts import Table


def as_markdown(page: Page) -> str:
    blocks = [f"# {page.finding}", *(line.text for line in page.cautions)]
    for section in page.sections:
        blocks.append(f"## {section.title}")
        for part in section.parts:
            if isinstance(part, Table):
                blocks.append("\n".join(_table(part)))
            elif isinstance(part, Figure):
                blocks.append(f"(The chart {part.name} is in the HTML page.)")
            elif part.text:
                blocks.append(part.text)
    return "\n\n".join([*blocks, f"```sh\n{page.command}\n```\n"])


def _table(table: Table) -> Iterator[str]:
    yield _row([header.replace("\n", " ") for header in table.headers])
    yield _row(["---"] * len(table.headers))
    yield from (_row([cell.text for cell in row]) for row in table.rows)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
