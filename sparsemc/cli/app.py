"""The application. Only the commands that are asked for get their flags, so `--help` is quick."""

from collections.abc import Collection
from typing import Literal

from cyclopts import App

import sparsemc as smc
from sparsemc.cli.commands import COMMANDS


def application(wanted: Collection[str]) -> App:
    app = App(
        name="sparsemc",
        help="Matrix completion for data too big for memory.",
        version=smc.__version__,
        help_format="plaintext",
        result_action="return_none",
        suppress_keyboard_interrupt=False,
    )
    for place, command in enumerate(COMMANDS):
        function = command.as_function() if command.name in wanted else lambda: None
        app.command(function, name=command.name, help=command.summary, sort_key=place)
    app.command(completion, sort_key=len(COMMANDS))
    return app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that completes commands and options in a shell.

    Args:
        shell: For example, in ~/.bashrc: source <(sparsemc completion bash)
    """
    print(application([command.name for command in COMMANDS]).generate_completion(shell=shell))
