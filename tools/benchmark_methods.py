"""Run every method at the size of the paper's experiments, 10,000² and 2.1%, within a memory limit."""

import shutil

from measuring import header, in_fresh_process, parser, planted_file, row  # isort: skip

from benchmark_scale import command

# Beside the defaults, which tune, each problem as it is stated.
STATED = {
    "nuclear": "--penalty 25",
    "hard-impute": "--rank 5",
    "burer-monteiro": "--rank 8 --penalty 25",
    "maxnorm-projection": "--alpha 0.03",
    "maxnorm": "--alpha 1.5",
    "onebit": "--rank 1 --alpha 2",
    "dynamic": "--rank 5 --kappa 0.1 --alpha 6",
}
NEEDS = {"onebit": "--threshold 0", "implicit-als": "--no-value"}


def timed_store(file, store):
    import numpy as np
    import pyarrow.parquet as pq

    import sparsemc as smc

    table = pq.read_table(file)
    shutil.rmtree(store, ignore_errors=True)
    smc.ingest(table.append_column("time", [np.random.default_rng(0).integers(1, 6, len(table))]), store)
    return list(smc.methods.METHODS)


def main():
    options = parser(__doc__, entries=2_100_000)
    options.add_argument("--memory", default="1GB")
    options.add_argument("--methods", nargs="+")
    options.add_argument(
        "--tuned", action="store_true", help="give no options to those that state a problem either"
    )
    options = options.parse_args()
    file = planted_file(options.data, rows=10_000, cols=10_000, entries=options.entries, rank=5, noise=0.5)
    store, model = file.with_suffix(".zarr"), file.with_suffix(".model")
    names = in_fresh_process(timed_store, file, store)[0]
    header("Method", "Options", "Time", "Peak memory", "Result")
    for name in options.methods or names:
        given = f"{NEEDS.get(name, '')} {'' if options.tuned else STATED.get(name, '')}".split()
        job = (
            "fit",
            store,
            "--model",
            model,
            "--method",
            name,
            *given,
            "--overwrite",
            "--quiet",
            "--memory",
            options.memory,
        )
        (seconds, found), peak = in_fresh_process(command, *job)
        keys = "rank", "iterations", "converged", "relative_gap", "violation"
        result = ", ".join(f"{key} {found[key]:.4g}" for key in keys if found.get(key) is not None)
        row(name, " ".join(given), f"{seconds:.0f} s", f"{peak:,.0f} MB", result)


if __name__ == "__main__":
    main()
