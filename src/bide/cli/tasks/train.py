"""The command `bide tasks train`, with a flag for each setting of each agent."""

import shlex
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from bide.cli import terminal
from bide.cli.help_page import TUNING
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
    """The number of rounds of training. Default: 1500 for frugal, and 40 for dqn."""
    learning_rate: float | None = None
    """The size of a learning step. Default: 0.6 of --noise for frugal, and 0.0001 for dqn."""
    seed: int | None = None
    """The seed of every random choice. Default: 0."""
    price: float | None = None
    """frugal: the share of the makespan that one more worker must save. Default: 0.025."""
    lateness: float | None = None
    """frugal: the weight of the penalty for finishing later than the random policy. Default: 4."""
    transfer_price: float | None = None
    """frugal: what transferring every input costs, as a share of the makespan. Default: 0.03."""
    episodes: int | None = None
    """frugal: the episodes in each epoch. Each is a subgraph that is simulated twice. Default:
    8."""
    episode_tasks: int | None = None
    """frugal: the most tasks in an episode. Default: 8000."""
    noise: float | None = None
    """frugal: the standard deviation of the noise in the network's weights. Default: 0.05."""
    load: str | None = None
    """dqn: whether a queue's load counts all its tasks (all), or leaves out the running one
    (waiting). Default: all."""
    alpha: float | None = None
    """dqn: the weight of transfer in the reward. Default: 0.01."""
    epoch_steps: int | None = None
    """dqn: the decisions in each epoch. Default: 5000."""
    hidden: list[str] | None = None
    """dqn: the sizes of the hidden layers. Default: 256,256,128."""
    batch: int | None = None
    """dqn: the transitions in each update. Default: 64."""
    discount: float | None = None
    """dqn: the discount factor γ. Default: 0.95."""
    memory: int | None = None
    """dqn: the transitions in the replay memory. Default: 10000."""
    target_period: int | None = None
    """dqn: the steps between copies to the target network. Default: 10."""
    epsilon_decay: float | None = None
    """dqn: the factor by which the exploration rate ε falls at each step. Default: 0.99998."""
    init: str | None = None
    """dqn: the initial weights, he or pytorch. The authors' code has pytorch. Default: he."""
    keep: str | None = None
    """dqn: the epoch to keep, best or last. The authors' code keeps the last. Default: best."""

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
    settings: Annotated[_Flags, Parameter(name="*", group=TUNING)] = _NONE_TYPED,
    page: ReportFlags = NO_REPORT,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Train a scheduler that needs few workers.

    Parameters
    ----------
    out
        The model file to write, like my.safetensors. It always holds the best model so far, even
        after Ctrl-C.
    agent
        The kind of scheduler: frugal, which is bide's own and is rewarded for using few workers, or
        dqn, which is the paper's. Default: frugal.
    resume
        Go on training the model in --out, with its settings and on the same graph.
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
