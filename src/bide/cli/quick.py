"""The commands generate and policies. They are kept apart from `batch`, which is slow to import."""

import shlex

from bide import slurm
from bide.batch.policy import spec
from bide.batch.views.log import policy_list
from bide.batch.workload import synthetic
from bide.batch.workload.facts import identity
from bide.batch.workload.formats.output import LOG_SUFFIXES, write
from bide.cli import terminal
from bide.cli.options import Json, Plugins, Seed, load_plugins
from bide.common.errors import InputError
from bide.common.units import counted
from bide.io.writing import check_writable, format_suffix, names_a_folder
from bide.render.parts import plain

_PROCS, _USERS, _NODES = 128, 60, 40


def generate(
    *,
    out: str,
    jobs: int = 10_000,
    procs: int | None = None,
    nodes: int | None = None,
    users: int | None = None,
    utilization: float = 0.7,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Write a synthetic log, or the folder of a synthetic Slurm site.

    Parameters
    ----------
    out
        A folder for a site, like site/, or a file for a log, like jobs.swf. Add .gz, .bz2, .xz or
        .zst to compress a log.
    jobs
        The number of jobs.
    procs
        The number of processors, for a log. Default: 128.
    nodes
        The number of nodes, from 10 to 5000, for a site. Default: 40.
    users
        The number of users. Default: 60 for a log, and for a site a number that suits its size.
    utilization
        The fraction of the machine's time that the jobs would use.
    """
    if nodes is not None or names_a_folder(out):
        if procs is not None or out.lower().endswith(LOG_SUFFIXES):
            raise InputError(
                "--nodes and a folder like site/ make a site, and --procs and a file like jobs.swf "
                "make a pool of processors. Give one pair."
            )
        _generate_site(
            out, jobs, _NODES if nodes is None else nodes, users, utilization, seed, json
        )
        return
    procs, users = _PROCS if procs is None else procs, _USERS if users is None else users
    format_suffix(out, LOG_SUFFIXES)
    check_writable(out)
    with terminal.progress() as progress:
        workload = synthetic.generate(
            jobs, procs=procs, users=users, utilization=utilization, seed=seed
        )
        write(workload, out, progress=progress)
    if json:
        settings = {"seed": seed, "users": users, "utilization": utilization}
        terminal.show_json(settings=settings, workload=identity(workload), out=out)
    else:
        size = f"{counted(jobs, 'job')} on {counted(procs, 'processor')}"
        terminal.show([plain(f"Wrote {out}: {size}.")])


def _generate_site(
    out: str, jobs: int, nodes: int, users: int | None, utilization: float, seed: int, json: bool
) -> None:
    with terminal.progress() as progress:
        slurm.generate(
            out,
            jobs,
            nodes=nodes,
            users=users,
            utilization=utilization,
            seed=seed,
            progress=progress,
        )
    if json:
        settings = {"seed": seed, "users": users, "utilization": utilization}
        terminal.show_json(settings=settings, out=out, jobs=jobs, nodes=nodes)
    else:
        size = f"a generated site of {counted(nodes, 'node')}, and {counted(jobs, 'job')}"
        next_step = f"Next: bide diagnose {shlex.quote(out)}"
        terminal.show([plain(f"Wrote {out}: {size}."), plain(next_step, "dim")])


def policies(*, plugin: Plugins = None, json: Json = False) -> None:
    """Every discipline, order and option that a policy spec can name."""
    load_plugins(plugin)
    listed = spec.policies()
    if json:
        kinds = listed.partition_by("kind", as_dict=True, include_key=False)
        terminal.show_json(**{f"{kind}s": rows.to_dicts() for (kind,), rows in kinds.items()})
    else:
        terminal.show(policy_list(listed))
