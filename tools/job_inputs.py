"""The generated files on which whole jobs are timed. Each is made once, and has a few lines held out beside it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from benchmark_lists_scale import CHUNK_ROWS, chunk
from pyarrow import csv

from sparsemc.evaluation.planted import Planted

JUDGED_ROWS, HELD_RATINGS = 20_000, 100_000


def held_out(path):
    return path.with_suffix(".held.parquet")


def made(folder, write, lines, suffix=".csv"):
    path = folder / f"{write.__name__}-{lines}{suffix}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(path, lines)
    return path


def _with_text_ids(table):
    for place, name in enumerate(("user", "item")):
        spelled = pc.binary_join_element_wise(f"{name}_", table[name].cast("string"), "")
        table = table.set_column(place, name, spelled)
    return table


def _write_csv(path, table):
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def _event_table(lines):
    """A log in time order, with 50 lines for each user and 400 for each of up to 50,000 items."""
    random, tables = np.random.default_rng(lines), []
    while sum(map(len, tables)) < lines:
        tables.append(chunk(random, CHUNK_ROWS * len(tables), min(max(lines // 400, 1000), 50_000)))
    return pa.concat_tables(tables)[:lines]


def events(path, lines):
    """Some users' last lines are held out."""
    table = _event_table(lines)
    users = table["user"].to_numpy()
    is_last = np.append(users[1:] != users[:-1], True) & np.append(False, users[1:] == users[:-1])
    is_held = is_last & (users < JUDGED_ROWS)
    pq.write_table(_with_text_ids(table.filter(is_held)), held_out(path))
    _write_csv(path, _with_text_ids(table.filter(~is_held).sort_by("time")))


def ratings(path, lines):
    shape = {"rows": lines // 100, "cols": max(lines // 500, 500), "entries": lines}
    table = pa.concat_tables(Planted(**shape, rank=10, noise=0.8, levels=5, seed=lines).tables())
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    table = _with_text_ids(shuffled.rename_columns(["user", "item", "rating"]))
    held = min(HELD_RATINGS, lines // 20)
    pq.write_table(table[:held], held_out(path))
    _write_csv(path, table[held:])


def small_files(path, lines):
    """The lines of `ratings`, in files of 200."""
    table = csv.read_csv(made(path.parent, ratings, lines))
    path.mkdir()
    for start in range(0, len(table), 200):
        _write_csv(path / f"{start:09}.csv", table[start : start + 200])


def _write_nights(path, table, is_new):
    path.mkdir()
    pq.write_table(table.filter(~is_new), path / "past.parquet")
    pq.write_table(table.filter(is_new), path / "tonight.parquet")


def nights_of_events(path, lines):
    table = _event_table(lines)
    _write_nights(path, table, table["time"].to_numpy() > np.quantile(table["time"], 0.99))


def nights_of_ratings(path, lines):
    shape = {"rows": lines // 200, "cols": min(lines // 200, 100_000), "entries": lines}
    table = pa.concat_tables(Planted(**shape, rank=10, noise=0.5).tables())
    _write_nights(path, table, np.random.default_rng(0).random(len(table)) < 0.01)


def table(path, cells):
    """Twenty skewed columns that share three factors, with a fifth of the cells blank."""
    random = np.random.default_rng(cells)
    signal = random.normal(size=(cells // 20, 3)) @ random.normal(size=(3, 20))
    values = np.exp((signal + random.normal(size=signal.shape)) / 3).round(4)
    columns = {f"x{k}": pa.array(own, mask=random.random(len(own)) < 0.2) for k, own in enumerate(values.T)}
    _write_csv(path, pa.table(columns))
