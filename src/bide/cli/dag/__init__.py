"""The commands for DAG jobs."""

from bide.cli.help_page import Command

HELP = """Size a Spark pool, or compare schedulers for jobs with stages.

    These commands replay jobs whose stages form a directed acyclic graph (DAG), such as Spark
    queries, on a shared pool of cores. They judge by job completion time (JCT), which runs from a
    job's arrival to its end. To try them without files, give 'synthetic' as the workload.
    """

COMMANDS = {
    "describe": Command(
        "commands:describe",
        "WORKLOAD",
        """What is in these Spark logs or DAG jobs?

        It shows the jobs' stages, tasks and work. For Spark logs it also shows idle cores and
        skewed stages.

        For example:
          bide dag describe spark-events/
          bide dag describe synthetic --report jobs.html
        """,
    ),
    "size": Command(
        "commands:size",
        "WORKLOAD --target TIME",
        """What is the smallest Spark pool that meets a target time?

        It replays the jobs on pools of many sizes under each scheduler that Spark has, and gives
        the smallest pool that meets the target, with its core-hours and its Spark settings.

        For example:
          bide dag size spark-events/ --target p99=10m --price 0.05 --out conf/
          bide dag size synthetic --target 60s --jobs 48
        """,
    ),
    "compare": Command(
        "commands:compare",
        "WORKLOAD",
        """Which scheduler finishes these jobs soonest?

        It replays the same arrivals under several policies, and compares each with the first by
        job completion time (JCT). 'bide dag policies' explains the policies.

        For example:
          bide dag compare spark-events/ --executors 16,32
          bide dag compare synthetic -p fair -p sjf-cp --arrivals bursty --jobs 48
        """,
    ),
    "train": Command(
        "commands:train",
        "WORKLOAD --out MODEL",
        """Train a scheduler that knows when a job should wait.

        The model learns which job goes first, how many executors it gets, and when to leave
        executors idle. It trains on other arrivals than those that compare judges it on. Spark
        itself cannot run it.

        For example:
          bide dag train synthetic --arrivals bursty --out my.safetensors
          bide dag compare synthetic --arrivals bursty -p fair -p my.safetensors
        """,
    ),
    "policies": Command(
        "commands:policies",
        "",
        """Which policies and options can I name?

        For example:
          bide dag policies
        """,
    ),
}
