"""Running a command line in a process of its own, which meets a fault at its n-th write."""

import errno
import itertools
import multiprocessing
import os
import signal
import sys
from pathlib import Path

_MOST_WRITES = 3000
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "sparsemc.cli.main",
        "sparsemc.api.complete",
        "sparsemc.api.nightly",
        "sparsemc.report.charts",
    ]
)


def _run(folder, arguments, fault, at):
    import sparsemc.fitting.checkpoints
    import sparsemc.ingestion.build.segments
    import sparsemc.report.charts
    from sparsemc.cli.main import run

    os.chdir(folder)
    # A job started in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    sparsemc.fitting.checkpoints.LEAST_SECONDS = 0
    sparsemc.ingestion.build.segments.SEGMENT_LINES = 1
    sparsemc.report.charts._chart = lambda caption, *drawing: {"caption": caption, "url": ""}
    writes = itertools.count(1)

    def faulty(write):
        def call(path, *others):
            if "zarr.json" in str(path) or write is not write_bytes:
                step = next(writes)
                if fault == "full disk" and step >= at:
                    raise OSError(errno.ENOSPC, "No space left on device", path)
                if step == at:
                    os.kill(os.getpid(), {"kill": signal.SIGKILL, "ctrl-c": signal.SIGINT}[fault])
            return write(path, *others)

        return call

    # Every array and group is finished by the first of these, and every other file by one of the others.
    write_bytes, os.fsync = Path.write_bytes, lambda descriptor: None
    Path.write_bytes, os.replace, os.link = map(faulty, (write_bytes, os.replace, os.link))
    sys.exit(run([str(argument) for argument in arguments]))


def run_with_fault(folder, arguments, fault, at):
    """Return the exit status, which is 0 if the command needed fewer writes."""
    assert at < _MOST_WRITES, "The command fails whatever the fault."
    process = _context.Process(target=_run, args=(folder, arguments, fault, at))
    process.start()
    process.join()
    return process.exitcode
