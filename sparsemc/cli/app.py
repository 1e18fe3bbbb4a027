"""The application that the commands join. They import the library only as they run, so `--help` is quick."""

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
