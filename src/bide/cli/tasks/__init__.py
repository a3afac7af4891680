"""The commands of `bide tasks`."""

from bide.cli.help_page import Command

HELP = """Find how few workers a task graph needs, and run it.

    These commands take one graph of tasks, in which a task's weight is its run time. One
    dispatcher hands the tasks to identical workers. They judge by makespan, which is the time until
    the last task ends. To try them without a file, give 'synthetic' as the graph.
    """

COMMANDS = {
    "describe": Command(
        "commands:describe",
        "GRAPH",
        """What is in this graph, and how parallel is it?

        For example:
          bide tasks describe graph.dot
        """,
    ),
    "plan": Command(
        "commands:plan",
        "GRAPH",
        """How few workers finish nearly as soon as all of them?

        It simulates the graph on more and more workers, and chooses the fewest that come close to
        the shortest makespan. The answer depends on --dispatch-cost, so give yours if you know it.

        For example:
          bide tasks plan synthetic --out plan.csv
          bide tasks plan graph.dot --dispatch-cost 5ms --within 0.05
        """,
    ),
    "compare": Command(
        "commands:compare",
        "GRAPH",
        """Which way of assigning tasks to workers is fastest?

        It simulates the graph under several policies, and compares each with the first by
        makespan. 'bide tasks policies' explains the policies.

        For example:
          bide tasks compare synthetic
          bide tasks compare graph.dot -p random -p affinity,cap=7 --workers 8,40
        """,
    ),
    "run": Command(
        "commands:run",
        "GRAPH",
        """How long does a plan or a policy take on real threads?

        This runs a stand-in for your tasks: each multiplies an m×n matrix by an n×m one. To run
        your own functions, use bide.tasks from Python.

        For example:
          bide tasks run synthetic --plan plan.csv
          bide tasks run synthetic -p eft --workers 2 --record timed.dot
        """,
    ),
    "train": Command(
        "train:command",
        "GRAPH --out MODEL",
        """Train a scheduler that needs few workers.

        The model file can then be given wherever a policy can. Judge it on a graph that it was not
        trained on. The synthetic graph for training is never one that the other commands use.

        For example:
          bide tasks train synthetic --out my.safetensors
          bide tasks compare synthetic -p random -p my.safetensors
        """,
    ),
    "policies": Command(
        "commands:policies",
        "",
        """Which policies and options can I name?

        For example:
          bide tasks policies
        """,
    ),
}
