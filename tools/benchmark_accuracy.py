"""Measure the methods with no options on public ratings. Every tenth line is held out."""

import argparse
import tempfile
from pathlib import Path

from measuring import header, row  # isort: skip

import numpy as np
import pandas as pd

import sparsemc as smc

NAMES = ["user", "item", "rating", "time"]


def figures(log):
    train, test = log[log.index % 10 != 9], log[9::10]
    rated, bare = smc.ingest(train, time=False), smc.ingest(train, value=False, time=False)
    auto = smc.evaluate(smc.fit(rated), test)
    found = {"RMSE, biases alone": auto.baseline_rmse}
    found |= {
        f"RMSE, `{name}`": smc.evaluate(smc.fit(rated, name), test).rmse for name in ("debiased", "als")
    }
    found |= {"RMSE, default": auto.rmse, "Share inside the 90% intervals": auto.coverage}
    found |= {"nDCG@10, popularity": auto.baseline_ndcg, "nDCG@10, default, from the ratings": auto.ndcg}
    for name, label in (("implicit-als", "`implicit-als`"), ("auto", "default")):
        found[f"nDCG@10, {label}, `--no-value`"] = smc.evaluate(smc.fit(bare, name), test).ndcg
    log = log.sort_values("time", kind="stable")
    past, latest = log[:-2500], log[-2500:]
    last_week = past[past.time > past.time.max() - 7 * 86400].item.value_counts().index
    found["nDCG@10 on the last 2,500, last week's popularity"] = popular_ndcg(last_week, past, latest)
    found["nDCG@10 on the last 2,500, default with times"] = smc.evaluate(smc.fit(past), latest).ndcg
    return found


def popular_ndcg(popular, past, latest):
    seen, discounts, gains = past.groupby("user").item.agg(set), 1 / np.log2(np.arange(2, 12)), []
    for user, items in latest[latest.user.isin(seen.index)].groupby("user").item.agg(set).items():
        hits = [item in items for item in popular if item not in seen[user]][:10]
        gains.append(discounts[: len(hits)] @ hits / discounts[: len(items)].sum())
    return np.mean(gains)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder that holds the sets: see datasets/README.md")
    folder = options.parse_args().data
    lens = figures(pd.read_csv(folder / "ml-latest-small/ratings.csv", header=0, names=NAMES))
    tweets = figures(
        pd.read_csv(folder / "movietweetings-100k/ratings.dat", sep="::", engine="python", names=NAMES)
    )
    header("", "ml-latest-small", "MovieTweetings 100K")
    for name in lens:
        row(name, f"{lens[name]:.3f}", f"{tweets[name]:.3f}")
    past, latest = smc.split(
        folder / "online-retail/sales.csv.gz",
        0.05,
        by="time",
        on_bad_lines="skip",
        bad_lines=tempfile.mkdtemp(),
    )
    found = smc.evaluate(smc.fit(past), latest)
    header("nDCG@10 on new items", "Popularity", "Recent popularity", "Default")
    row("Online Retail", *(f"{found[name]:.3f}" for name in ("baseline_ndcg", "recent_ndcg", "ndcg")))


if __name__ == "__main__":
    main()
