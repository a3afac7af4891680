from bide.cli import terminal
from bide.cli.options import Json, Seed, Threads
from bide.cli.results import show_comparison
from bide.report.parts import GAP, plain
from bide.studies.contest import Contest
from bide.studies.contestants import resolve
from bide.studies.demo import set_stage
from bide.studies.trial import Trial


def command(*, seed: Seed = 0, threads: Threads = None, json: Json = False) -> None:
    """Generate a workload, train an inspector on its first half, and compare on the second."""
    with terminal.progress() as progress:
        stage = set_stage(seed, threads, progress)
        trial = Trial(stage.unseen, seed=seed)
        found = Contest([trial], [*map(resolve, stage.policies)]).run(threads, progress)
    if not json:
        terminal.show(
            [
                plain(f"An inspector learned when to hold back the choices of {stage.model.base}"),
                plain("on the first half of a made-up log. Here is the half that it never saw."),
                GAP,
            ]
        )
    show_comparison([trial], found, {"seed": seed, "part": [0.5, 1]}, json)
    if not json:
        terminal.show([GAP, plain("Now try your own log: bide compare LOG --report report.html")])
