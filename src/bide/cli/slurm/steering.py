"""The commands that change a live queue: `bide slurm steer` and `bide slurm undo`."""

import json as json_text
import sys
from dataclasses import asdict
from functools import partial
from typing import Annotated, cast

from cyclopts import Parameter

from bide.batch.studies.schedulers import label_of, resolve
from bide.batch.views.specs import legend
from bide.cli import options, terminal
from bide.common.units import period
from bide.render.parts import plain
from bide.runtime.slurm_commands import Slurm
from bide.slurm.live.steering.changes import ChangeRow
from bide.slurm.live.steering.steer import Pass, Steerer, SteerOptions
from bide.slurm.live.steering.undo import undo_in
from bide.slurm.views import live as views

_DEFAULTS = SteerOptions()


def steer_command(
    policy: str,
    /,
    *,
    every: str | None = None,
    flags: Annotated[SteerOptions, Parameter(name="*")] = _DEFAULTS,
    plugin: options.Plugins = None,
    json: options.Json = False,
) -> None:
    """Order the waiting jobs as a policy would, through SiteFactor.

    Parameters
    ----------
    policy
        How to order the jobs. In general,bound=auto,starve=1d, general is the learned ranker that
        comes with bide, bound is the most that it adds to Slurm's own priority, and a job that has
        waited for a day gets all of that. A spec without a bound, like easy:sjf,starve=2d (shortest
        jobs first), overrides Slurm's priority instead. A model file may also be given.
    every
        Keep running, and make a pass this often, like 60s. Without it, one pass is made.
    """
    options.load_plugins(plugin)
    scheduler, seconds = resolve(policy), None if every is None else period("every", every)
    steerer = Steerer(scheduler, flags)
    heading = f"{steerer.cluster.name}, in the order of {label_of(scheduler)}"
    if terms := steerer.bounded:
        heading = f"{steerer.cluster.name}, with up to {terms.bound:,} more priority by {terms}"
    if seconds:
        mode = "Steering" if flags.apply else "With no --apply, only showing changes to"
        if not json:
            terminal.show([plain(f"{mode} {heading}, every {every}.", "bold")])
        steerer.run(partial(_log, json), seconds)
    elif json:
        settings = asdict(flags) | {"policy": label_of(scheduler)}
        steerer.run(lambda done: terminal.show_json(settings=settings, **done._asdict()))
    else:
        shown = partial(views.steering_pass, heading, applied=flags.apply, resource=flags.resource)
        explained = [*legend([label_of(scheduler)])]
        steerer.run(lambda done: terminal.show([*shown(done), *explained]))


def _log(json: bool, done: Pass) -> None:
    """Print the changes of one pass of a loop at once, so that a service's log is up to date."""
    if json:
        sys.stdout.writelines(json_text.dumps(row) + "\n" for row in done.changes)
    else:
        terminal.show(views.changes(done.changes))
    sys.stdout.flush()


def undo_command(
    *, state_dir: str | None = None, timeout: str = "30s", json: options.Json = False
) -> None:
    """Put back every value that steer changed, also after a crash.

    Parameters
    ----------
    state_dir
        The folder in which steer keeps its journal. Default: $BIDE_STATE_DIR, or
        ~/.local/state/bide.
    timeout
        How long to wait for one of Slurm's commands.
    """
    changes, journal = undo_in(Slurm.within(timeout), state_dir)
    rows = cast(list[ChangeRow], changes.to_dicts())
    if json:
        terminal.show_json(journal=journal.path, changes=rows)
    else:
        terminal.show(views.undone(rows, journal.path))
