import multiprocessing
import signal
import sys
import time
import weakref

import pytest

from sparsemc.cli import main


class Temporary:
    pass


def command(number, seconds, tidied):
    def run(arguments):
        try:
            weakref.finalize(Temporary(), signal.raise_signal, number)
            time.sleep(seconds)
        except KeyboardInterrupt:
            return 130
        finally:
            tidied.touch()
        return 0

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdout = sys.__stdout__
    main.run = run
    main.main()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("number", "seconds"), [(signal.SIGTERM, 0), (signal.SIGTERM, 60), (signal.SIGINT, 60)]
)
def test_a_signal_inside_a_finalizer_ends_the_command(number, seconds, tmp_path):
    process = multiprocessing.get_context("fork").Process(
        target=command, args=(number, seconds, tmp_path / "tidied")
    )
    process.start()
    process.join(20)
    process.kill()
    assert process.exitcode == 128 + number
    assert (tmp_path / "tidied").exists()
