"""The command `bide tasks train`, with a flag for each setting of each agent."""

import shlex
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from bide.cli import terminal
from bide.cli.options import NO_REPORT, Json, ReportFlags, Threads, numbers, require_other_file
from bide.cli.resuming import resumable
from bide.cli.tasks.commands import Size, Source, TypedCosts, graph_from
from bide.common.specs import as_policy
from bide.render.parts import GAP, plain
from bide.tasks.agents.model import training_machine
from bide.tasks.api import save_report
from bide.tasks.studies.train import prepare_training
from bide.tasks.views import text
from bide.tasks.workload.costs import MachineOptions
from bide.tasks.workload.graph import identity
from bide.tasks.workload.synthetic import for_training


@dataclass(frozen=True, kw_only=True)
class _Flags:
    epochs: int | None = None
    """The number of epochs: 1500 for frugal, and 40 for dqn."""
    learning_rate: float | None = None
    """0.6 for frugal, as a share of the noise, and 0.0001 for dqn."""
    seed: int | None = None
    """Seed of everything random, 0 by default."""
    price: float | None = None
    """frugal: the share of the makespan that one more worker must save, 0.025."""
    lateness: float | None = None
    """frugal: the weight of the penalty for finishing later than the random policy, 4."""
    transfer_price: float | None = None
    """frugal: what transferring every input costs, as a share of the makespan, 0.03."""
    episodes: int | None = None
    """frugal: episodes per epoch, 8. Each is a subgraph that is simulated twice."""
    episode_tasks: int | None = None
    """frugal: the most tasks in an episode, 8000."""
    noise: float | None = None
    """frugal: the standard deviation of the noise in the network's weights, 0.05."""
    load: str | None = None
    """dqn: what a queue's load counts, all (the default) or only waiting tasks."""
    alpha: float | None = None
    """dqn: the weight of transfer in the reward, 0.01."""
    epoch_steps: int | None = None
    """dqn: decisions per epoch, 5000."""
    hidden: list[str] | None = None
    """dqn: the hidden layers, 256,256,128."""
    batch: int | None = None
    """dqn: transitions per update, 64."""
    discount: float | None = None
    """dqn: γ, 0.95."""
    memory: int | None = None
    """dqn: transitions in the replay memory, 10000."""
    target_period: int | None = None
    """dqn: steps between copies to the target network, 10."""
    epsilon_decay: float | None = None
    """dqn: what ε is multiplied by at each step, 0.99998."""
    init: str | None = None
    """dqn: the first weights, he (the default) or pytorch, as in the authors' code."""
    keep: str | None = None
    """dqn: the epoch to keep, best (the default) or last, as in the authors' code."""

    def typed(self) -> dict[str, Any]:
        hidden = numbers("hidden", self.hidden, int, "256,256,128", once=False) or None
        given = vars(self) | {"hidden": hidden}
        return {name: value for name, value in given.items() if value is not None}


_NONE_TYPED = _Flags()


def command(
    graph: Source,
    /,
    *,
    out: str,
    agent: str | None = None,
    resume: bool = False,
    tasks: Size = None,
    costs: TypedCosts | None = None,
    settings: Annotated[
        _Flags, Parameter(name="*", group=Group("Training", sort_key=2))
    ] = _NONE_TYPED,
    page: ReportFlags = NO_REPORT,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Train a scheduler that needs few workers.

    Parameters
    ----------
    out
        The model file. It holds the best model so far, also after Ctrl-C.
    agent
        frugal, the default, or the paper's dqn.
    resume
        Go on training the model in --out, on the same graph. It keeps its settings.
    """
    require_other_file(out, graph)
    given: Any = costs or {}
    past = out if resume else None
    training = prepare_training(agent, settings.typed(), given, out, past, threads)
    report = page.asked([graph, out])
    with resumable(out), terminal.progress() as progress:
        read = graph_from(graph, tasks, training.settings.seed, progress, for_training)
        model = training.run(read, progress)
    if report:
        with terminal.progress() as progress:
            save_report(report, model, progress)
    machine = training_machine(model)
    if json:
        terminal.show_json(
            settings={"agent": model.agent} | machine | asdict(model.settings),
            workload=identity(read),
            model=out,
            validation=model.validation,
            curve=model.curve.to_dicts(),
        )
        return
    usual = vars(MachineOptions().on(read)[1])
    changed = {key: value for key, value in machine.items() if value != usual[key]}
    flags = "".join(f" --{key.replace('_', '-')} {value:g}" for key, value in changed.items())
    other = graph if read.format == "synthetic" else "OTHER_GRAPH"
    compare = f"  bide tasks compare {other}{flags} -p random -p {shlex.quote(as_policy(out))}"
    terminal.show(
        [
            plain(text.training_summary(model), "bold"),
            GAP,
            *text.training_table(model),
            *page.written(),
            GAP,
            plain(f"Wrote {out}. Judge it on a graph that it has not seen:"),
            plain(compare, "bold"),
        ]
    )
