"""What the benchmarks share: their data, a clock, and a fresh process to weigh."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# These slow BLAS where they are set, and would flatter us against peers that lean on it.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)


def parser(description, entries):
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--data", type=Path, default=Path("out/benchmarks"), help="where generated data are kept"
    )
    options.add_argument("--entries", type=lambda text: int(float(text)), default=entries)
    options.add_argument("--repeats", type=int, default=3)
    return options


def planted_file(folder, **options):
    """Return a planted log in Parquet, generating it the first time."""
    import sparsemc as smc

    path = folder / ("-".join(f"{name}{option}" for name, option in options.items()) + ".parquet")
    if not path.exists():
        smc.synth(path, **options)
    return path


def planted_store(folder, **options):
    import sparsemc as smc

    file = planted_file(folder, **options)
    if not file.with_suffix(".zarr").exists():
        smc.ingest(file, file.with_suffix(".zarr"))
    return file.with_suffix(".zarr")


def timed(work, repeats=1):
    """Return the least time that `work` took, and its last result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def in_turns(works, repeats):
    """Return each work's least time. They take turns, so that a busy spell does not fall on one alone."""
    rounds = [[timed(work)[0] for work in works] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def peak_megabytes():
    """Return this process's peak resident memory. `getrusage` would count its parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _weighed(function, arguments):
    return function(*arguments), peak_megabytes()


def in_fresh_process(function, *arguments):
    """Return the function's result, and the peak megabytes of the process that ran it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_weighed, function, arguments).result()


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))
