"""Measure the methods with no options on public ratings. Every tenth line is held out."""

import argparse
from pathlib import Path

from measuring import header, row  # isort: skip

import pandas as pd

import sparsemc as smc

NAMES = ["user", "item", "rating", "time"]


def figures(log):
    train, test = log[log.index % 10 != 9], log[9::10]
    rated = smc.ingest(train, time=False)
    auto = smc.evaluate(smc.fit(rated), test)
    found = {"RMSE, biases alone": auto.baseline_rmse}
    found |= {
        f"RMSE, `{name}`": smc.evaluate(smc.fit(rated, name), test).rmse for name in ("debiased", "als")
    }
    found |= {"RMSE, default": auto.rmse, "Share inside the 90% intervals": auto.coverage}
    found |= {"nDCG@10, popularity": auto.baseline_ndcg, "nDCG@10, default, from the ratings": auto.ndcg}
    return found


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


if __name__ == "__main__":
    main()
