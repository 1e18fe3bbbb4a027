"""Take a planted log from Parquet to a fitted model and top-10 lists within a memory limit."""

import contextlib
import io
import json
import shutil

from measuring import header, in_fresh_process, parser, planted_file, row, timed


def shape(entries):
    return {"rows": entries // 200, "cols": 100_000, "entries": entries, "rank": 10, "noise": 0.5}


def shuffled(log):
    import numpy as np
    import pyarrow.parquet as pq

    path, table = log.with_name(f"shuffled-{log.name}"), pq.read_table(log)
    pq.write_table(table.take(np.random.default_rng(0).permutation(len(table))), path)
    return path


def command(*arguments):
    from sparsemc.cli.main import run

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        seconds, status = timed(lambda: run([*map(str, arguments), "--json"]))
    if status:
        raise SystemExit(status)
    return seconds, json.loads(printed.getvalue())


def main():
    options = parser(__doc__, entries=100_000_000)
    options.add_argument("--memory", default="1GB")
    options.add_argument("--methods", nargs="*", default=["auto", "debiased"])
    options.add_argument("--shuffled", action="store_true", help="put the lines in random order first")
    options = options.parse_args()
    log, limit = planted_file(options.data, **shape(options.entries)), ("--memory", options.memory)
    log = in_fresh_process(shuffled, log)[0] if options.shuffled else log
    store, model, top = (log.with_suffix(suffix) for suffix in (".zarr", ".model", ".top.parquet"))
    shutil.rmtree(store, ignore_errors=True)

    def step(name, *arguments, planned=None):
        (seconds, found), peak = in_fresh_process(command, *arguments, *limit)
        plan = f"{planned['memory_peak'] / 1e6:,.0f} MB" if planned else ""
        notes = ", ".join(f"{key} {found[key]}" for key in ("method", "rank", "iterations") if key in found)
        row(name, f"{seconds:,.0f} s", f"{peak:,.0f} MB", plan, notes)

    header("Step", "Time", "Peak memory", "Planned", "Result")
    step("ingest", "ingest", log, "--store", store)
    step("diagnose", "diagnose", store)
    for method in options.methods:
        fit = "fit", store, "--model", model, "--method", method, "--overwrite"
        step(f"fit {method}", *fit, planned=in_fresh_process(command, *fit, "--plan", *limit)[0][1])
        if method == "auto":
            step("recommend", "recommend", model, "--out", top, "--overwrite")


if __name__ == "__main__":
    main()
