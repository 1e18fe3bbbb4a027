"""Count what decides how a fit scales: work and memory by thread, serial time, the client's traffic, and stripes."""

from measuring import header, in_fresh_process, parser, planted_store, row, timed  # isort: skip

import contextlib
import functools
import time
from pathlib import Path
from unittest import mock

import cloudpickle
import numpy as np
import scipy.sparse

import sparsemc as smc
from sparsemc.execution import cluster
from sparsemc.execution.resources import serial_blas
from sparsemc.fitting.method import Settings
from sparsemc.matrix import columns, passes, tiles
from sparsemc.methods import ALS, Bayes

METHODS = {"als": ALS(rank=32, penalty=12), "bayes": Bayes(rank=30, widen=1)}


def store(options, cols, entries=None):
    entries = entries or options.entries
    return planted_store(options.data, rows=entries // 100, cols=cols, entries=entries, rank=10, noise=0.5)


def a_sweep(data, method):
    """Return a call that takes the fourth sweep of a fit, with the copies and caches that the first three left."""
    solver = method.setup(data, Settings()).solver
    state = solver.start()
    for _ in range(3):
        state = solver.step(state)
    return functools.partial(solver.step, state)


def cpu_seconds_of_fit(path, method, count):
    smc.fit(np.eye(40), method, max_iter=1)
    with smc.runtime(threads=count):
        before = time.process_time()
        model = smc.fit(path, method, max_iter=15, tol=0)
        return time.process_time() - before, model.predict(0, range(1000)).tobytes()


def by_threads(options):
    header("Columns", "Method", "CPU time, 2 and 16 threads", "Ratio", "Memory", "Ratio", "Same bits")
    for cols in (27_000, 384_000):
        for name, method in METHODS.items():
            runs = [
                in_fresh_process(cpu_seconds_of_fit, store(options, cols), method, count) for count in (2, 16)
            ]
            ((few, bits), small), ((many, other_bits), large) = runs
            times = f"{few:.1f} s, {many:.1f} s", f"{many / few:.2f}"
            row(
                f"{cols:,}",
                name,
                *times,
                f"{small:.0f} MB, {large:.0f} MB",
                f"{large / small:.2f}",
                bits == other_bits,
            )


def serial_shares(sweep):
    """Run it on one thread. Return the share of the time outside any queue, and that of the longest chain of work."""
    levels = [{"shared": 0.0, "longest": 0.0}]

    def share_out(work, items):
        results, chains, started = [], [0.0], time.perf_counter()
        for item in items:
            levels.append({"shared": 0.0, "longest": 0.0})
            seconds, result = timed(functools.partial(work, item))
            inner = levels.pop()
            results.append(result)
            chains.append(seconds - inner["shared"] + inner["longest"])
        levels[-1]["shared"] += time.perf_counter() - started
        levels[-1]["longest"] += max(chains)
        return results

    with contextlib.ExitStack() as stack:
        for module in (passes, tiles, columns):
            stack.enter_context(mock.patch.object(module, "share_out", share_out))
        seconds, _ = timed(sweep)
    outside = seconds - levels[0]["shared"]
    return outside / seconds, (outside + levels[0]["longest"]) / seconds


def serial_time(options):
    header("Entries", "Columns", "Method", "Serial", "Longest chain")
    for entries, cols in ((options.entries, 27_000), (options.entries, 384_000), (50_000_000, 20_000)):
        for name, method in METHODS.items():
            with smc.runtime(threads=1), serial_blas():
                sweep = a_sweep(smc.open(store(options, cols, entries)), method)
                shares = min(serial_shares(sweep) for _ in range(options.repeats))
            row(f"{entries:,}", f"{cols:,}", name, *(f"{share:.1%}" for share in shares))


def traffic_of(work):
    """Return the bytes of the tasks and results that `work` makes, and those that this process reads and writes."""
    messages, run = [], cluster.ClusterExecutor.run

    def counted(executor, tasks):
        results = run(executor, tasks)
        messages.extend(len(cloudpickle.dumps(message)) for message in (*tasks.values(), *results))
        return results

    def file_bytes():
        return sum(int(line.split()[1]) for line in Path("/proc/self/io").read_text().splitlines()[:2])

    with mock.patch.object(cluster.ClusterExecutor, "run", counted):
        before = file_bytes()
        work()
        return sum(messages), file_bytes() - before


def client_traffic(options):
    header("Columns", "Method", "A sweep's messages", "And files")
    stores = {cols: store(options, cols) for cols in (27_000, 384_000, 1_500_000)}
    with smc.runtime(workers=8, threads=1, scratch=options.data), serial_blas():
        for cols, path in stores.items():
            for name, method in METHODS.items():
                sizes = traffic_of(a_sweep(smc.open(path), method))
                row(f"{cols:,}", name, *(f"{size / 1e6:.2f} MB" for size in sizes))


def in_stripes(count, unjoined):
    def cut(view, row_bytes):
        return tiles.stripes_of(view.costs, count)

    return mock.patch.multiple(columns, _stripes=cut, _LIGHT=0 if unjoined else columns._LIGHT)


def by_stripes(options):
    header("Entries", "Columns", "Method", "One stripe", "2", "4", "16")
    for entries, cols in ((options.entries, 27_000), (options.entries, 384_000), (50_000_000, 20_000)):
        for name, method in METHODS.items():
            times = []
            for count in (1, 2, 4, 16):
                with in_stripes(count, options.unjoined), smc.runtime(), serial_blas():
                    times.append(
                        timed(a_sweep(smc.open(store(options, cols, entries)), method), options.repeats)[0]
                    )
            ratios = (f"{seconds / times[0]:.2f}×" for seconds in times[1:])
            row(f"{entries:,}", f"{cols:,}", name, f"{times[0]:.2f} s", *ratios)


def odd_shapes(options):
    """Each has the same number of entries, in cells drawn evenly."""
    entries, random = options.entries, np.random.default_rng(0)

    def pattern(rows, cols, count=entries):
        return random.integers(rows, size=count), random.integers(cols, size=count)

    tenth, rest = entries // 10, pattern(entries // 10, 27_000, entries - entries // 10)
    shapes = {
        "The usual, rank 32": (pattern(entries // 100, 27_000), 32),
        "Rank 4": (pattern(entries // 100, 27_000), 4),
        "Rank 128": (pattern(entries // 100, 27_000), 128),
        "10,000 rows, 1M columns": (pattern(10_000, 1_000_000), 32),
        "A column with a tenth of the entries": (
            np.hstack([rest, [np.arange(tenth), np.zeros(tenth, int)]]),
            32,
        ),
        "Rows of one entry": ((np.arange(entries), random.integers(27_000, size=entries)), 32),
    }
    header("Shape", "An als sweep, for each entry", "Cores busy")
    for name, (cells, rank) in shapes.items():
        matrix = scipy.sparse.coo_array((random.standard_normal(entries, np.float32), tuple(cells))).tocsr()
        with smc.runtime(), serial_blas():
            sweep = a_sweep(smc.ingest(matrix), ALS(rank=rank, penalty=12))
            before = time.process_time()
            seconds, _ = timed(sweep)
            row(
                name,
                f"{seconds / matrix.nnz * 1e9:.0f} ns",
                f"{(time.process_time() - before) / seconds:.2f}",
            )


PARTS = {part.__name__: part for part in (by_threads, serial_time, client_traffic, by_stripes, odd_shapes)}


def main():
    options = parser(__doc__, entries=11_000_000)
    options.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    options.add_argument("--unjoined", action="store_true", help="keep the stripes of light columns apart")
    options = options.parse_args()
    for name in options.parts:
        PARTS[name](options)


if __name__ == "__main__":
    main()
