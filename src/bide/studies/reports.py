"""Where a report goes. What is in it is in `pages`, which is slow to import."""

from dataclasses import dataclass
from typing import Any

from bide.batch.clock import Moment, When, parse_when
from bide.batch.site import SitePolicy
from bide.batch.workload import Workload
from bide.errors import InputError, quote
from bide.progress import Progress
from bide.report.page import Page, check_chart_folder, check_page_path, save_charts, save_page
from bide.sources import PathLike

Span = str | tuple[Moment, Moment] | None
"""The Gantt chart's, as "FROM,TO" or (FROM, TO)."""


@dataclass(frozen=True)
class Report:
    path: PathLike | None
    charts: PathLike | None
    command: str
    span: tuple[When, When] | None = None
    site: SitePolicy | None = None

    @classmethod
    def asked(
        cls,
        path: PathLike | None,
        charts: PathLike | None,
        span: Span,
        command: str,
        timezone: str | None = None,
        site: SitePolicy | None = None,
    ) -> "Report | None":
        """None if neither a page nor charts are wanted. A bad path fails now, before the work."""
        if path is None and charts is None:
            if span is not None:
                raise InputError(
                    "--span is that of a report's Gantt chart. Add --report or --charts."
                )
            return None
        if path is not None:
            check_page_path(path)
        if charts is not None:
            check_chart_folder(charts)
        return cls(
            path, charts, command, None if span is None else _parse_span(span, timezone), site
        )

    def span_in(self, workload: Workload) -> tuple[int, int] | None:
        if self.span is None:
            return None
        begin, end = (when.on_clock(workload.zero, workload.origin) for when in self.span)
        jobs = workload.jobs
        if (
            begin >= end
            or end <= jobs["submit"][0]
            or begin > (jobs["submit"] + jobs["run"]).to_numpy().max()
        ):
            raise InputError(
                f"--span {self.span[0].text},{self.span[1].text} has none of these jobs. "
                "Give two times within the log, the earlier first."
            )
        return begin, end

    def save(self, page: Page, progress: Progress) -> None:
        if self.path is not None:
            save_page(page, self.path)
        if self.charts is not None:
            save_charts(page, self.charts, progress)


def python_call(function: str, workload: object, **arguments: Any) -> str:
    """For a report that no command line made."""
    plain = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in arguments.items()}
    given = (f"{name}={value!r}" for name, value in plain.items() if _is_given(value))
    return f"bide.{function}({', '.join((repr(workload), *given))})"


def _is_given(value: object) -> bool:
    return value is not None and value is not False and value != []


def _parse_span(span: Span, timezone: str | None) -> tuple[When, When]:
    ends = span.split(",") if isinstance(span, str) else span
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(
            f"--span {quote(span)}: give two times, like 2024-03-01,2024-03-08 or 30d,37d."
        )
    return parse_when("--span", ends[0], timezone), parse_when("--span", ends[1], timezone)
