from bide.batch.facts import facts
from bide.cli import terminal
from bide.cli.options import WHOLE_LOG, Json, Log, Selection
from bide.report import tables


def command(log: Log, /, *, jobs: Selection = WHOLE_LOG, json: Json = False) -> None:
    """What is in a log, and what cleaning did to it."""
    with terminal.progress() as progress:
        found = facts(jobs.read(log, progress))
    if json:
        terminal.show_json(settings=jobs.settings(), workload=found)
    else:
        terminal.show(tables.description(found))
