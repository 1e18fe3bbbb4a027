"""The entry point: run a command, and turn any failure into a message and an exit status."""

import os
import signal
import sys
from collections.abc import Collection, Sequence
from typing import Literal

from cyclopts import App, CycloptsError

import sparsemc as smc
from sparsemc.advice import naming_flags
from sparsemc.cli import start_up
from sparsemc.cli.commands import COMMANDS
from sparsemc.cli.signals import stopping_on_signals
from sparsemc.errors import InputError, SparsemcError
from sparsemc.execution.progress_lines import say


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    start_up.before_imports()
    with stopping_on_signals():
        status = run(sys.argv[1:])
    start_up.spare_the_last_collections()
    sys.exit(status)


@naming_flags()
def run(arguments: Sequence[str]) -> int:
    try:
        application(arguments[:1])(list(arguments), exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        return _failed(f"{error} See --help.", InputError.exit_status)
    except SparsemcError as error:
        return _failed(str(error), error.exit_status)
    except BrokenPipeError:
        # Or Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _failed(
            f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.", 1
        )
    except MemoryError:
        return _failed("Out of memory. Give a --memory that this machine has free.", 1)
    except KeyboardInterrupt:
        return _failed("Interrupted.", 128 + signal.SIGINT)
    return 0


def _failed(message: str, status: int) -> int:
    say(f"Error: {message}")
    return status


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
