"""The command `bide reproduce`."""

from bide.cli import options, terminal
from bide.papers.reproduce import Request, run_paper, verdicts
from bide.render.parts import GAP, plain, wrote


def command(
    paper: str,
    /,
    *,
    data: str,
    out: str | None = None,
    quick: bool = False,
    page: options.ReportFlags = options.NO_REPORT,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Rerun a paper's experiments, and give a verdict on each of its claims.

    Parameters
    ----------
    paper
        One of guarantees (backfilling with promised start times), schedinspector (learning when a
        job should wait), irls (learning which job to start), idle-slots (idling in Spark) and
        task-dqn (task graphs on few workers).
    data
        A folder with the paper's logs or graphs, at any depth. bide does not ship them. If one is
        missing, the error says where to get it.
    out
        The folder for the report and the trained models. Default: bide-PAPER.
    quick
        Train and judge far less, so as to end within minutes. Do not cite these verdicts.
    """
    request = Request(paper, data, out, quick, seed, threads, page.report, page.charts)
    try:
        with terminal.progress() as progress:
            found = run_paper(request, options.typed_command(), progress)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("finished models are kept. The same command goes on.") from None
    if json:
        terminal.show_json(
            settings={"paper": paper, "quick": quick, "seed": seed},
            claims=[each._asdict() for each in found.claims],
            results=found.results,
            training_cpu_seconds=found.cpu_seconds,
            written=found.written,
        )
    else:
        heading = plain(found.page.finding, "bold")
        terminal.show([heading, GAP, verdicts(found.claims), *wrote(*found.written)])
