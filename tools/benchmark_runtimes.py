"""Time a sweep of `bayes` cached and streamed, on threads and on Dask."""

from measuring import header, in_fresh_process, parser, planted_store, row, timed  # isort: skip

from benchmark_scale import shape


def sweep_seconds(store, runtime, streamed, repeats):
    import sparsemc as smc
    from sparsemc.execution.memory import reserving
    from sparsemc.execution.resources import serial_blas
    from sparsemc.fitting.method import Settings

    # With all the memory reserved, no block is cached and all row-side state goes to disk.
    reserved = 10**15 if streamed else 10**9
    with smc.runtime(memory="10GB", scratch=store.parent, **runtime), reserving(reserved), serial_blas():
        solver = smc.methods.Bayes(rank=30, widen=1).setup(smc.open(store), Settings()).solver
        state = solver.step(solver.start())
        return timed(lambda: solver.step(state), repeats)[0]


def main():
    options = parser(__doc__, entries=100_000_000)
    options.add_argument("--streamed-only", action="store_true")
    options = options.parse_args()
    store = planted_store(options.data, **shape(options.entries))
    header("Runtime", "A sweep", "For each entry", "Against the first")
    runs, first = [("Two threads, streamed", {"threads": 2}, True)], None
    if not options.streamed_only:
        runs = [("Two threads", {"threads": 2}, False), *runs]
        runs += [
            ("One thread", {"threads": 1}, False),
            ("Two Dask workers", {"workers": 2, "threads": 1}, False),
        ]
    for name, runtime, streamed in runs:
        seconds = in_fresh_process(sweep_seconds, store, runtime, streamed, options.repeats)[0]
        first = first or seconds
        row(name, f"{seconds:.2f} s", f"{seconds / options.entries * 1e9:.0f} ns", f"{seconds / first:.2f}×")


if __name__ == "__main__":
    main()
