"""The command `bide demo`."""

import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

import bide
from bide.api.advice import demo_advice
from bide.api.site_advice import SiteAdvice
from bide.batch.views.advice import as_json
from bide.batch.workload.facts import identity
from bide.cli import options, terminal
from bide.render.parts import GAP, Part, plain
from bide.runtime.threads import thread_count
from bide.slurm.studies.generated.folder import generate
from bide.slurm.views import advice as view

_NODES, _JOBS, _EFFORT = 20, 12_000, 250  # The README has the same example.


def demo(*, seed: options.Seed = 0, threads: options.Threads = None, json: bool = False) -> None:
    """Make up a Slurm site, and say why its users wait and what to change.

    Parameters
    ----------
    json
        Advise on a made-up log for one pool of processors instead, as bide.demo() does, and print
        the result as JSON.
    """
    thread_count(threads)
    if json:
        with terminal.progress() as progress:
            workload, on_pool = demo_advice(seed, threads, progress)
        settings, sections = {"seed": seed, "part": [0, 1]}, as_json(on_pool._result)
        terminal.show_json(settings=settings, workload=identity(workload), **sections)
        return
    with terminal.progress() as progress, tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "site")
        generate(site, _JOBS, nodes=_NODES, seed=seed, progress=progress)
        workload = bide.read(site, progress=progress)
        why = bide.diagnose(workload, progress=progress)
        advice = bide.advise(
            workload, effort=_EFFORT, seed=seed, threads=threads, progress=progress
        )
    assert isinstance(advice, SiteAdvice)
    terminal.show(_story(str(why), advice))


def _story(why: str, advice: SiteAdvice) -> Iterator[Part]:
    found = advice._found
    yield plain(f"Why do users wait on this made-up Slurm site of {_NODES} nodes?", "bold")
    yield from (plain(why), GAP, plain("What should it change?", "bold"), plain(advice))
    yield from (plain(each, "yellow") for each in view.cautions(found))
    yield from (GAP, view.waits(found), GAP)
    for row in found.worth_doing[-1:]:
        yield from (plain(each, "green") for each in row["diff"] if each.startswith("+"))
        if row["steer"]:
            yield from (plain(shlex.join(row["steer"]), "code"), view.STEERING_TERMS)
    yield from (GAP, plain("Now try your own site, for all the steps and how to undo them:"))
    yield plain("bide slurm export --out site/ && bide diagnose site && bide advise site", "code")
