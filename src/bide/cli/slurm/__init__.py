"""The commands of `bide slurm`."""

from bide.cli.help_page import Command

HELP = """Export a live Slurm, forecast its starts, or steer its queue.

    Run these where Slurm's own commands work. Only 'steer --apply' and 'undo' change anything.
    """

COMMANDS = {
    "export": Command(
        "queries:export_command",
        "--out PATH",
        """Save this cluster's settings and jobs for bide to study.

        It only reads, with scontrol, sacctmgr, sshare and sacct, and needs no privileges unless
        PrivateData is set. The folder that it writes can be given wherever a log can.

        For example:
          bide slurm export --out site/
          bide slurm export --since 30d --out jobs.txt.gz
        """,
    ),
    "forecast": Command(
        "queries:forecast_command",
        "",
        """When will a waiting job, or a new one, start?

        It gives a likely start and, if the recent history supports one, a range that should hold
        80% of the time. It only reads, and needs no privileges unless PrivateData is set. The
        forecast does not beat naive answers on every cluster, so test it with --backtest.

        For example:
          bide slurm forecast --user ann
          bide slurm forecast --cpus 64 --time 4h
          bide slurm forecast --backtest site/
        """,
    ),
    "steer": Command(
        "steering:steer_command",
        "POLICY",
        """Reorder the waiting jobs as a policy would.

        It sets each job's SiteFactor, which Slurm adds to its priority. Without --apply it only
        shows the changes. With --apply it must run as a Slurm operator, and it keeps a journal so
        that 'bide slurm undo' can put everything back. 'bide advise' says which policy to use.

        For example:
          bide slurm steer general,bound=auto,starve=1d
          bide slurm steer general,bound=auto,starve=1d --every 60s --apply
        """,
    ),
    "undo": Command(
        "steering:undo_command",
        "",
        """Put back every value that steer changed.

        It reads the journal that steer kept, so it also works after a crash. Stop steer first, and
        run this as the same Slurm operator.

        For example:
          bide slurm undo
        """,
    ),
}
