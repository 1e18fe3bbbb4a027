"""A folder of daily logs, and a home that they go to."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import zarr

import sparsemc as smc
from tests.samples import cells

QUICK = {"method": "bayes", "rank": 3, "widen": 1.0}
PLAIN = {"method": "ranking", "rank": 1, "popularity": 0.03}
DAY, START = 86400, 1_700_006_400


def days(first, stop):
    """Return 300 events for each of these days, among 100 users and 40 items. A day is the same in every call."""
    logs = []
    for day in range(first, stop):
        random = np.random.default_rng(day)
        user, time = random.integers(100, size=300), np.sort(random.choice(DAY - 20, 300, replace=False)) + 10
        item = np.where(
            random.random(300) < 0.8,
            user % 4 * 10 + random.integers(10, size=300),
            random.integers(40, size=300),
        )
        logs.append(
            pd.DataFrame(
                {
                    "user": [f"u{k}" for k in user],
                    "item": [f"i{k}" for k in item],
                    "time": START + DAY * day + time,
                }
            )
        )
    return pd.concat(logs, ignore_index=True)


def swapped(log):
    return log.assign(user=log.item, item=log.user)


def lines_in(*logs):
    """Count the logs' lines as `held_lines` does."""
    log = pd.concat(logs)
    others = (log[name] if name in log else [None] * len(log) for name in ("time", "plays"))
    return Counter(zip(log.user, log.item, *others, strict=True))


def ratings(rows=400, cols=120, seed=0):
    """Return ratings from 1 to 5 in random order. Rows tend to have the columns that they like."""
    random = np.random.default_rng(seed)
    liking = random.standard_normal((rows, 2)) @ random.standard_normal((2, cols)) + random.normal(
        0, 0.7, cols
    )
    user, item = np.nonzero(random.random(liking.shape) < 0.8 / (1 + np.exp(-2 * liking)))
    rating = np.clip(np.rint(2.5 + 0.7 * liking[user, item] + random.normal(0, 0.3, len(user))), 1, 5)
    log = pd.DataFrame({"user": [f"u{k}" for k in user], "item": [f"i{k}" for k in item], "rating": rating})
    return log.sample(frac=1, random_state=seed).reset_index(drop=True)


class Site:
    def __init__(self, folder):
        self.logs, self.home = Path(folder) / "logs", Path(folder) / "home"
        self.logs.mkdir(exist_ok=True)

    def write(self, name, content):
        (self.logs / name).write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return self.logs / name

    def append(self, name, text):
        with (self.logs / name).open("a") as file:
            file.write(text)

    def night(self, **options):
        return smc.nightly(self.logs, self.home, **options)

    def cells(self):
        return cells(smc.open(self.home / "store"))

    def top(self):
        """Find the lists as the docs tell other programs to."""
        return pd.read_parquet(self.home / json.loads((self.home / "current.json").read_text())["top"])


def held_lines(home):
    """Count a home's lines as (user, item, time, value), as plain Zarr shows them."""
    data, found = smc.open(home / "store"), Counter()
    for segment in (segment for segment in data.snapshot.segments if segment.lines and not segment.retired):
        arrays = {
            name: zarr.open_array(home / "store/segments" / segment.name / name, mode="r")[:]
            for name in {"row", "col", "time", "value"} & {*segment.array_names}
        }
        ids = data.row_ids.take(arrays["row"]).to_pylist(), data.col_ids.take(arrays["col"]).to_pylist()
        others = (
            arrays[name].tolist() if name in arrays else [None] * segment.lines for name in ("time", "value")
        )
        found.update(zip(*ids, *others, strict=True))
    return found


def files_with(home, text):
    """Return the files under a folder that have some text in their name, their bytes or what those decode to."""

    def content(path):
        if path.suffix == ".parquet":
            return pd.read_parquet(path).to_csv().encode()
        if path.name == "zarr.json" and path.parent.name == "bytes":
            return zarr.open_array(path.parent, mode="r")[:].tobytes()
        return path.read_bytes()

    files = (path for path in home.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in content(path) or text in str(path.relative_to(home))]
