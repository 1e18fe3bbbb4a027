"""Time how a night takes in and counts 1M new events, on a short history and on a long one, and check its count.

The night is stopped before its fit. Merging the new lines into the blocks is given apart.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path
from unittest import mock

from measuring import header, in_fresh_process, row, timed  # isort: skip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sparsemc as smc

DAY, START, WINDOW = 86400, 1_700_006_400, 7
# For each way to export: the columns beside the ids, and how many earlier days a night's file has again.
EXPORTS = {
    "A file a day": (["time"], 0),
    "The last seven days, under a new name": (["time"], WINDOW - 1),
    "The last seven days, rewritten": (["time"], WINDOW - 1),
    "The last seven days, with event ids": (["event_id"], WINDOW - 1),
    "A file a day, without times": ([], 0),
}


class BeforeTheFitError(Exception):
    pass


def day(number, lines, columns):
    random = np.random.default_rng(number)
    table = {
        "user": random.integers(lines, size=lines),
        "item": random.zipf(1.2, lines) % 50_000 + 10**9,
        "time": START + DAY * number + np.sort(random.integers(DAY, size=lines)),
        "event_id": number * lines + np.arange(lines),
    }
    return pa.table(table).select(["user", "item", *columns])


def write(path, days, lines, columns):
    with pq.ParquetWriter(path, day(0, 1, columns).schema) as file:
        for number in days:
            file.write_table(day(number, lines, columns))


def night(folder, memory):
    """Return the seconds of a night without its fit, and those of them that went to the blocks."""
    from sparsemc.nights import contents

    sorting, sort_log = [0], contents.sort_log

    def timed_sort(*arguments):
        sorting[0], blocks = timed(lambda: sort_log(*arguments))
        return blocks

    with (
        mock.patch.object(contents, "sort_log", timed_sort),
        mock.patch("sparsemc.nights.night.chosen_features", side_effect=BeforeTheFitError),
        smc.runtime(memory=memory),
    ):
        started = time.perf_counter()
        with contextlib.suppress(BeforeTheFitError):
            smc.nightly(folder / "logs", folder / "home", method="als")
        seconds = time.perf_counter() - started
    return seconds - sorting[0], sorting[0]


def measure(folder, export, history, lines, memory):
    (columns, overlap), logs = EXPORTS[export], folder / "logs"
    logs.mkdir()
    for number in range(history - WINDOW):
        write(logs / f"day-{number}.parquet", [number], lines, columns)
    write(logs / "last.parquet", range(history - WINDOW, history), lines, columns)
    (first, _), _ = in_fresh_process(night, folder, memory)
    name = "last.parquet" if "rewritten" in export else "new.parquet"
    write(logs / name, range(history - overlap, history + 1), lines, columns)
    (counting, merging), peak = in_fresh_process(night, folder, memory)
    held = sum(one.lines for one in smc.open(folder / "home/store").snapshot.segments if not one.retired)
    assert held == (history + 1) * lines, held
    row(
        export,
        f"{history * lines:,}",
        f"{first:.1f} s",
        f"{counting:.1f} s",
        f"{merging:.1f} s",
        f"{peak:,.0f} MB",
    )


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--lines", type=lambda text: int(float(text)), default=1_000_000, help="in a day")
    options.add_argument("--days", type=int, nargs="+", default=[10, 100])
    options.add_argument("--memory", default="1GB")
    options = options.parse_args()
    header("Export", "History", "First night", "Next night", "Its merge", "Its peak memory")
    for export in EXPORTS:
        for history in options.days:
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), export, history, options.lines, options.memory)


if __name__ == "__main__":
    main()
