"""Time a night with 1% new entries against starting from scratch."""

import json
import shutil
from pathlib import Path

from measuring import header, in_fresh_process, parser, planted_file, row  # isort: skip

from benchmark_scale import shape

ASIDE = ("Recommending", "Evaluating", "Describing the model", "Measuring the pattern")


def cut(log, folder):
    """Write a random 99% of the lines as past.parquet, and the others as night.parquet."""
    import numpy as np
    import pyarrow.parquet as pq

    file, random = pq.ParquetFile(log), np.random.default_rng(0)
    past, night = (
        pq.ParquetWriter(folder / f"{name}.parquet", file.schema_arrow) for name in ("past", "night")
    )
    with past, night:
        for batch in file.iter_batches(1 << 20):
            new = random.random(len(batch)) < 0.01
            past.write(batch.filter(~new))
            night.write(batch.filter(new))


def night(files, home):
    """Return the seconds of all but the lists and the report's figures, and the summary."""
    import sparsemc as smc

    summary = json.loads(Path(smc.nightly(files, home).report).with_name("summary.json").read_text())
    return summary["seconds"] - sum(summary["stages"].get(title, 0) for title in ASIDE), summary


def main():
    options = parser(__doc__, entries=100_000_000).parse_args()
    folder = options.data / "nightly"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    in_fresh_process(cut, planted_file(options.data, **shape(options.entries)), folder)
    files = [folder / "past.parquet", folder / "night.parquet"]
    header("Night", "Ingest, gate and fit", "In all", "Held-out RMSE", "Ratio")
    first = None
    for name, count in (("From scratch, on 99%", 1), ("1% new", 2)):
        seconds, summary = in_fresh_process(night, files[:count], folder / "home")[0]
        first, rmse = first or seconds, summary["validation"]["rmse"]
        row(name, f"{seconds:.1f} s", f"{summary['seconds']:.1f} s", f"{rmse:.4f}", f"{seconds / first:.2f}")


if __name__ == "__main__":
    main()
