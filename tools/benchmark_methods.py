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
    "onebit": "--radius 12000 --alpha 6",
    "dynamic": "--rank 5 --kappa 0.1 --alpha 6",
}
LISTS_ONLY = "ranking", "implicit-als"
NEEDS = {"onebit": "--threshold 0", "implicit-als": "--no-value"}


def timed_store(file, store, held_out):
    import numpy as np
    import pyarrow.parquet as pq

    import sparsemc as smc

    table, random = pq.read_table(file), np.random.default_rng(0)
    table = table.append_column("time", [random.integers(1, 6, len(table))])
    is_held = random.random(len(table)) < 0.01
    shutil.rmtree(store, ignore_errors=True)
    smc.ingest(table.filter(~is_held), store)
    pq.write_table(table.filter(is_held), held_out)
    return [name for name in smc.methods.METHODS if name != "copula"]


def against_the_mean(model, held_out):
    """Return the RMSE, or the share of wrong signs, over that of a constant."""
    import numpy as np
    import pyarrow.parquet as pq

    import sparsemc as smc

    table, model = pq.read_table(held_out), smc.load(model)
    values, found = table["value"].to_numpy(), model.predict(table["row"], table["col"])
    if model.method == "onebit":
        return np.mean((found > 0) != (values > 0)) / min(np.mean(values > 0), np.mean(values <= 0))
    return np.sqrt(np.mean((found - values) ** 2)) / values.std()


def main():
    options = parser(__doc__, entries=2_100_000)
    options.add_argument("--memory", default="1GB")
    options.add_argument("--methods", nargs="+")
    options.add_argument("--stated", help="other options for those methods, such as '--rank 1 --alpha 2'")
    options.add_argument(
        "--tuned", action="store_true", help="give no options to those that state a problem either"
    )
    options = options.parse_args()
    file = planted_file(options.data, rows=10_000, cols=10_000, entries=options.entries, rank=5, noise=0.5)
    store, model, held_out = (file.with_suffix(suffix) for suffix in (".zarr", ".model", ".held.parquet"))
    names = in_fresh_process(timed_store, file, store, held_out)[0]
    header("Method", "Options", "Time", "Over `nuclear`'s", "Peak memory", "Error over the mean's", "Result")
    unit = None
    for name in dict.fromkeys(["nuclear", *(options.methods or names)]):
        stated = STATED.get(name, "") if name == "nuclear" or not options.tuned else ""
        stated = options.stated if options.stated and name != "nuclear" else stated
        given = f"{NEEDS.get(name, '')} {stated}".split()
        flags = "--model", model, "--method", name, *given, "--overwrite", "--memory", options.memory
        seconds, peak, found = command(None, "fit", store, *flags)
        unit = unit or seconds
        error = "" if name in LISTS_ONLY else f"{in_fresh_process(against_the_mean, model, held_out)[0]:.2f}"
        keys = "rank", "iterations", "converged", "relative_gap", "violation"
        result = ", ".join(f"{key} {found[key]:.4g}" for key in keys if found.get(key) is not None)
        row(
            name,
            " ".join(given),
            f"{seconds:.0f} s",
            f"{seconds / unit:.1f}×",
            f"{peak:,.0f} MB",
            error,
            result,
        )


if __name__ == "__main__":
    main()
