"""Time and weigh the default lists on generated logs of growing size, with and without a bot that took every column."""

import logging

from measuring import header, in_fresh_process, parser, row, timed  # isort: skip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sparsemc as smc
from sparsemc.execution.progress import timing

ENTRIES_PER_COLUMN, COLUMNS_PER_TASTE, CHUNK_ROWS = 1000, 200, 50_000
START, YEAR = 1_700_000_000, 31_536_000


def chunk(random, first_row, cols):
    """Each row has two tastes. A quarter of its entries are popular columns, and a quarter follow the one before."""
    lengths = random.lognormal(3.4, 1, CHUNK_ROWS).astype(int) + 1
    rows = np.repeat(np.arange(CHUNK_ROWS), lengths)
    tastes = (cols // COLUMNS_PER_TASTE * random.random((CHUNK_ROWS, 2)) ** 2).astype(int)
    within, kind = COLUMNS_PER_TASTE * random.random(len(rows)) ** 2, random.random(len(rows))
    items = tastes[rows, random.integers(2, size=len(rows))] * COLUMNS_PER_TASTE + within.astype(int)
    items = np.where(kind < 0.25, (cols * random.random(len(rows)) ** 6).astype(int), items)
    items = np.where(kind > 0.75, (np.roll(items, 1) + 1) % cols, items)
    places = np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    times = START + (YEAR * (places + random.random(len(rows))) / lengths[rows]).astype(int)
    return pa.table({"user": first_row + rows, "item": items, "time": times})


def write_log(path, entries):
    random, cols, lines = np.random.default_rng(0), entries // ENTRIES_PER_COLUMN, 0
    with pq.ParquetWriter(path, chunk(random, 0, cols).schema) as writer:
        for first_row in range(0, entries, CHUNK_ROWS):
            writer.write_table(table := chunk(random, first_row, cols)[: entries - lines])
            if (lines := lines + len(table)) == entries:
                break
    times = START + random.integers(YEAR, size=cols)
    pq.write_table(
        pa.table({"user": np.full(cols, -1), "item": np.arange(cols), "time": times}), bot_of(path)
    )


def bot_of(path):
    return path.with_suffix(".bot.parquet")


def job(files, folder, memory):
    """The lists are judged on the last entries of rows that are drawn afresh."""
    logging.disable(logging.WARNING)
    with smc.runtime(memory=memory, scratch=folder), timing() as stages:
        reading, data = timed(lambda: smc.ingest(files))
        fitting, model = timed(lambda: smc.fit(data))
        listing, _ = timed(lambda: smc.recommend(model, folder / "top", overwrite=True))
        later = chunk(np.random.default_rng(1), 0, data.shape[1]).to_pandas().query("user < 3000")
        is_last = ~later.duplicated("user", keep="last") & later.duplicated("user")
        found = smc.evaluate(model.fold_in(later[~is_last]), later[is_last])
    tuning = stages["Tuning ranking"]
    times = [f"{seconds:.0f} s" for seconds in (reading, tuning, fitting - tuning, listing)]
    return [*times, f"{found.ndcg:.3f} ({found.baseline_ndcg:.3f})"]


def main():
    options = parser(__doc__, entries=100_000_000)
    options.add_argument("--memory", default="2GB")
    options.add_argument("--only", choices=["small", "large"])
    options = options.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    header("Lines", "Ingest", "Tuning", "Fit", "All lists", "nDCG of new rows (popularity)", "Peak memory")
    sizes = {"small": options.entries // 10, "large": options.entries}
    for entries in [sizes[options.only]] if options.only else sizes.values():
        if not bot_of(path := options.data / f"events-{entries}.parquet").exists():
            write_log(path, entries)
        for name, files in (("", [path]), (", and a bot", [path, bot_of(path)])):
            cells, megabytes = in_fresh_process(job, files, options.data, options.memory)
            row(f"{entries:,}{name}", *cells, f"{megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
