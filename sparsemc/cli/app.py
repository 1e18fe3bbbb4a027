"""The application that the commands join. They import the library only as they run, so `--help` is quick."""

from typing import Literal

from cyclopts import App

import sparsemc as smc

app = App(
    name="sparsemc",
    help="Matrix completion for data too big for memory.",
    version=smc.__version__,
    help_format="plaintext",
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)


@app.command(sort_key=30)
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that completes commands and options in a shell.

    Args:
        shell: For example, in ~/.bashrc: source <(sparsemc completion bash)
    """
    print(app.generate_completion(shell=shell))
