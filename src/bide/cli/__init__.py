"""The command line. Nothing else in bide prints.

A command is a function that parses its arguments, calls a study and prints a view. Cyclopts
derives its flags, and their help, from the function's signature and docstring.

`commands`, and each package of commands below this one, list their commands with the text that
opens their help. A command's module is imported only when it runs, so that `bide --help` loads
neither Polars nor Numba.
"""

from inspect import cleandoc

from cyclopts import App, Group, Parameter

from bide.cli import commands, dag, slurm, tasks
from bide.cli.help_page import OTHER, Command, Formatter
from bide.common.version import __version__

app = App(
    name="bide",
    help=cleandoc(commands.HELP),
    help_epilogue="To save a command's tables too, add --tables FILE.tex or --tables FILE.md.",
    help_format="plaintext",
    help_formatter=Formatter(),
    group_parameters=Group.create_default_parameters("Options"),
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)


def _register(
    parent: App, words: str, listed: dict[str, Command], group: Group | None = None
) -> App:
    """Add commands to `parent`. `words` are those that are typed before their names."""
    package = ".".join([__name__, *words.split()[1:]])
    for place, (name, command) in enumerate(listed.items()):
        parent.command(
            f"{package}.{command.target}",
            name=name,
            help=cleandoc(command.help),
            usage=" ".join(filter(None, [words, name, command.usage, "[OPTIONS]"])),
            group=group,
            sort_key=place,
        )
    return parent


_SITE, _LOG, _RESEARCH, _GRAPHS = (
    Group(title, sort_key=place)
    for place, title in enumerate(
        ("For a Slurm site", "For any job log", "For research", "For Spark and task graphs")
    )
)
_register(app, "bide", commands.FOR_A_SITE, _SITE)
_register(app, "bide", commands.FOR_A_LOG, _LOG)
_register(app, "bide", commands.FOR_RESEARCH, _RESEARCH)
for _name, _package, _group in (
    ("slurm", slurm, _SITE),
    ("dag", dag, _GRAPHS),
    ("tasks", tasks, _GRAPHS),
):
    _parent = App(
        name=_name,
        help=cleandoc(_package.HELP),
        group=_group,
        group_parameters=app.group_parameters,
        sort_key=len(commands.FOR_A_SITE),
    )
    app.command(_register(_parent, f"bide {_name}", _package.COMMANDS))
for _flag in (*app.help_flags, *app.version_flags):
    app[_flag].group = OTHER
