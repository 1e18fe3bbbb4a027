"""Take a planted log from Parquet to a fitted model and top-10 lists within a memory limit, and check the answer."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from measuring import header, in_fresh_process, parser, planted_file, row, timed

CHECKED_ROWS, CHECKED_CELLS = 10_000, 1_000_000


def shape(entries):
    return {"rows": entries // 200, "cols": 100_000, "entries": entries, "rank": 10, "noise": 0.5}


def square(entries):
    return {"rows": entries // 15, "cols": entries // 15, "entries": entries, "rank": 2, "noise": 0.3}


def shuffled(log):
    import numpy as np
    import pyarrow.parquet as pq

    path, table = log.with_name(f"shuffled-{log.name}"), pq.read_table(log)
    pq.write_table(table.take(np.random.default_rng(0).permutation(len(table))), path)
    return path


def command(checkout, *arguments):
    """Return the seconds, peak megabytes and result of a command, run from the source in a folder."""
    line = [sys.executable, "-m", "sparsemc", *map(str, arguments), "--json", "--quiet"]

    def run():
        with subprocess.Popen(line, cwd=checkout, stdout=subprocess.PIPE) as process:
            return process.stdout.read(), os.wait4(process.pid, 0)

    seconds, (printed, (_, status, usage)) = timed(run)
    if status:
        raise SystemExit(f"{line} failed.")
    return seconds, usage.ru_maxrss * 1024 / 1e6, json.loads(printed)


def error(model, planted, memory):
    """Return the RMS error against the planted matrix, whose entries have variance 1, on cells drawn evenly."""
    import numpy as np

    import sparsemc as smc
    from sparsemc.evaluation.planted import Planted

    truth, random = Planted(**planted), np.random.default_rng(0)
    rows = random.choice(random.choice(truth.rows, CHECKED_ROWS), CHECKED_CELLS)
    cols = random.choice(truth.cols, CHECKED_CELLS)
    with smc.runtime(memory=memory):
        predicted = smc.load(model).predict(rows, cols)
    return float(
        np.sqrt(np.mean((predicted - np.einsum("ek,ek->e", truth.left[rows], truth.right[cols])) ** 2))
    )


def whole_job(name, checkout, log, planted, options):
    """Return the seconds that it took."""
    store, model, top = (log.with_suffix(suffix) for suffix in (".job.zarr", ".model", ".top.parquet"))
    fitting = ["--method", options.method, *(["--rank", options.rank] if options.rank else [])]
    steps = [("ingest", log, "--store", store), ("fit", store, "--model", model, *fitting)]
    steps.append(
        ("recommend", model, "--out", top, "--overwrite", *["--for", 0, "--for", 1] * options.square)
    )
    for folder in (store, model):
        shutil.rmtree(folder, ignore_errors=True)
    total = 0
    for step in steps:
        seconds, peak, found = command(checkout, *step, "--memory", options.memory)
        notes = [f"{key} {found[key]}" for key in ("method", "rank", "iterations") if key in found]
        if found.get("method", "ranking") != "ranking":
            notes.append(f"error {in_fresh_process(error, model, planted, options.memory)[0]:.4f}")
        row(name, step[0], f"{seconds:,.0f} s", f"{peak:,.0f} MB", ", ".join(notes))
        total += seconds
    for folder in (store, model):
        shutil.rmtree(folder)
    return total


def main():
    options = parser(__doc__, entries=100_000_000)
    options.add_argument("--memory", default="1GB")
    options.add_argument("--method", default="auto")
    options.add_argument("--rank", type=int)
    options.add_argument(
        "--square", action="store_true", help="15 entries to each row and column, and two lists"
    )
    options.add_argument("--shuffled", action="store_true", help="put the lines in random order first")
    options.add_argument("--against", type=Path, help="a checkout of another version, to do the same job")
    options = options.parse_args()
    planted = (square if options.square else shape)(options.entries)
    # In another process, because a child's peak memory starts from its parent's.
    log = in_fresh_process(_planted_file, options.data.resolve(), planted)[0]
    log = in_fresh_process(shuffled, log)[0] if options.shuffled else log
    header("Version", "Step", "Time", "Peak memory", "Result")
    ours = whole_job("This", Path(__file__).parents[1], log, planted, options)
    if options.against:
        theirs = whole_job("The other", options.against, log, planted, options)
        row("Ratio", "", f"{theirs / ours:.2f}×", "", "")


def _planted_file(folder, planted):
    return planted_file(folder, **planted)


if __name__ == "__main__":
    main()
