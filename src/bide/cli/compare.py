from typing import Annotated

from cyclopts import Parameter

from bide.cli import options, terminal
from bide.cli.results import show_comparison
from bide.studies.compare import DEFAULT_POLICIES, Contest
from bide.studies.contestants import resolve


def command(
    log: options.Log,
    /,
    *,
    policy: Annotated[list[str] | None, Parameter(alias="-p")] = None,
    jobs: options.Selection = options.WHOLE_LOG,
    windows: options.Windows = None,
    trim: options.Trim = 0,
    by: options.By = None,
    plugin: options.Plugins = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Many policies side by side, each against the first.

    Parameters
    ----------
    policy
        A spec or a model file. Repeat it for each policy. Without it, a set of good ones.
    """
    options.load_plugins(plugin)
    asked = [resolve(each) for each in policy or DEFAULT_POLICIES]
    settings, groupings = jobs.settings(seed, windows, trim), options.groupings(by)
    with terminal.progress() as progress:
        trials = jobs.trials(log, windows, seed, trim, progress)
        found = Contest(trials, asked, by=groupings).run(threads, progress)
    show_comparison(trials, found, settings, json)
