"""The entry point: run a command, and turn any failure into a message and an exit status."""

import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from sparsemc.advice import naming_flags
from sparsemc.cli.app import application
from sparsemc.cli.display import say
from sparsemc.cli.signals import stopping_on_signals
from sparsemc.errors import InputError, SparsemcError


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with stopping_on_signals():
        status = run(sys.argv[1:])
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
