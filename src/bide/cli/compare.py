from typing import Annotated

from cyclopts import Parameter

from bide.cli import options, terminal
from bide.cli.results import show_comparison
from bide.studies.compare import DEFAULT_POLICIES, run_comparison
from bide.studies.contestants import resolve
from bide.studies.trial import Trial


def command(
    log: options.Log,
    /,
    *,
    policy: Annotated[list[str] | None, Parameter(alias="-p")] = None,
    jobs: options.Selection = options.WHOLE_LOG,
    windows: options.Windows = None,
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
    settings = jobs.settings(seed, windows)
    with terminal.progress() as progress:
        trial = Trial(jobs.read(log, progress), windows, seed)
        found = run_comparison(trial, asked, True, threads, progress)
    show_comparison(trial, found, settings, json)
