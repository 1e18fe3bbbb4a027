"""Measure the machine's multiply-add rate and memory bandwidth, and how near the kernels come to them."""

from measuring import header, parser, row, timed  # isort: skip

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from sparsemc.arrays import aligned_zeros
from sparsemc.execution.resources import allowed_cores
from sparsemc.kernels.lanes import LANES, load, load_row, splat, store, width_of
from sparsemc.kernels.products import multiply, part_width
from sparsemc.kernels.ridge import solve
from sparsemc.solvers.regressions import STEPS

CORES, DEGREE, RANK = allowed_cores(), 100, 32
# In rows of RANK numbers: a table that stays in a core's own cache, and one that is far beyond any.
TABLES = {"In cache": 4000, "In main memory": 4_000_000}


@numba.njit(nogil=True)
def multiply_adds(numbers, width, rounds):
    """Eight chains, which is enough to hide each one's latency."""
    x = load_row(numbers, 0, 0, width)
    factor = splat(numbers[0, 0], x)
    for _ in range(rounds):
        x = x * factor + factor
    store(numbers, 0, 0, x)


@numba.njit(nogil=True)
def stream(table, out):
    first = second = splat(0, table)
    for i in range(len(table)):
        first, second = first + load(table, i, 0), second + load(table, i, 1)
    store(out, 0, 0, first + second)


def on_all_cores(work, repeats):
    """Return the seconds that each core takes for `work` while all do it."""
    work()
    with ThreadPoolExecutor(CORES) as pool:
        return timed(lambda: list(pool.map(lambda _: work(), range(CORES))), repeats)[0]


def filled(rows, width):
    array = aligned_zeros((rows, width), np.float32)
    array[:] = np.random.default_rng(0).random(array.shape, np.float32) - 0.5
    return array


def kernels(table, entries):
    """Return each kernel's call, and its multiply-adds for an entry. Each reads an entry and its row of the table."""
    rows, random = entries // DEGREE, np.random.default_rng(0)
    indptr, indices = np.arange(rows + 1) * DEGREE, random.integers(len(table), size=entries, dtype=np.uint32)
    data, start, terms = (
        random.random(entries, np.float32),
        filled(rows, RANK),
        np.ones((3, RANK), np.float32),
    )

    def product():
        multiply(0, rows, indptr, part_width(table), indices, data, table, np.empty(0), np.zeros_like(start))

    def regressions():
        block = width_of(table), indices, data, None, 0.0, table, None
        nothing, outputs = (
            (start[:0], start[:0], data[:0]),
            (np.zeros_like(start), start[:0], np.zeros((rows, 2))),
        )
        solve(0, rows, indptr, *block, terms, *nothing, 0.0, STEPS, 0.0, start, *outputs)

    return {"Product": (product, RANK), "Regressions": (regressions, (3 + 2 * STEPS) * RANK)}


def main():
    options = parser(__doc__, entries=10_000_000).parse_args()
    numbers, rounds = filled(1, 8 * LANES), 20_000_000
    rate = numbers.size * rounds / on_all_cores(lambda: multiply_adds(numbers, width_of(numbers), rounds), 3)
    large = filled(max(TABLES.values()), RANK)
    bandwidth = large.nbytes / on_all_cores(lambda: stream(large, filled(1, LANES)), 3)
    print(
        f"Each of {CORES} cores: {rate / 1e9:.0f} G multiply-adds a second, and {bandwidth / 1e9:.1f} GB/s."
    )
    header("Kernel", "Table", "An entry", "Of the multiply-add rate", "Of the bandwidth")
    for place, rows in TABLES.items():
        for name, (call, operations) in kernels(large[:rows], options.entries).items():
            seconds = on_all_cores(call, options.repeats) / options.entries
            from_memory = 8 + 4 * RANK * (rows == len(large))
            shares = operations / seconds / rate, from_memory / seconds / bandwidth
            row(name, place, f"{seconds * 1e9:.1f} ns", *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main()
