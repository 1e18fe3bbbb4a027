"""Measure the methods with no options on public ratings. Every tenth line is held out."""

import argparse
from pathlib import Path

from measuring import header, row, timed  # isort: skip

import numpy as np
import pandas as pd
import scipy.sparse as sp

import sparsemc as smc

NAMES = ["user", "item", "rating", "time"]


def gibbs_sampler(train, test):
    """myFM at rank 16 with 200 draws. Its features are the ids, the day, and who rated what."""
    from myfm import MyFMRegressor, RelationBlock

    log = pd.concat([train, test])
    users, items, days = (pd.factorize(ids)[0] for ids in (log.user, log.item, log.time // 86_400))
    own = slice(len(train)), slice(len(train), None)
    rated = sp.csr_matrix(
        (np.ones(len(train)), (users[own[0]], items[own[0]])), (users.max() + 1, items.max() + 1)
    )
    sides = [
        sp.hstack([sp.eye(side.shape[0]), sp.diags(np.maximum(side.getnnz(axis=1), 1) ** -0.5) @ side], "csr")
        for side in (rated, rated.T.tocsr())
    ]
    by_day = sp.csr_matrix((np.ones(len(log)), (np.arange(len(log)), days)))
    blocks = [[RelationBlock(users[part], sides[0]), RelationBlock(items[part], sides[1])] for part in own]
    groups = [by_day.shape[1], *rated.shape, *rated.shape[::-1]]
    model = MyFMRegressor(rank=16, random_seed=0)
    model.fit(by_day[own[0]], train.rating.to_numpy(), blocks[0], n_iter=200, group_shapes=groups)
    predicted = model.predict(by_day[own[1]], blocks[1]).clip(train.rating.min(), train.rating.max())
    return np.sqrt(np.mean((predicted - test.rating.to_numpy()) ** 2))


def figures(log, with_peer):
    train, test = log[log.index % 10 != 9], log[9::10]
    seconds, default = timed(lambda: smc.evaluate(smc.fit(train, split="random"), test))
    alone, _ = timed(lambda: smc.fit(train, "bayes").predict(test.user, test.item, test.time))
    untimed = smc.ingest(train, time=False)
    found = {"RMSE, biases alone": f"{default.baseline_rmse:.3f}"}
    for name in ("debiased", "als", "bayes"):
        found[f"RMSE, `{name}` without the times"] = f"{smc.evaluate(smc.fit(untimed, name), test).rmse:.3f}"
    found["RMSE, default"] = f"{default.rmse:.3f}"
    found["Inside its 90% intervals"] = f"{default.coverage:.1%}"
    found["nDCG at 10, popularity / default"] = f"{default.baseline_ndcg:.3f} / {default.ndcg:.3f}"
    found["Time, `bayes` / default with its lists"] = f"{alone:.1f} / {seconds:.1f} s"
    if with_peer:
        theirs, error = timed(lambda: gibbs_sampler(train, test))
        found["myFM"] = f"{error:.3f}, {theirs:.0f} s"
    return found


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder that holds the sets: see datasets/README.md")
    options.add_argument("--peers", action="store_true", help="run myFM too")
    options = options.parse_args()
    logs = (
        pd.read_csv(options.data / "ml-latest-small/ratings.csv", header=0, names=NAMES),
        pd.read_csv(options.data / "movietweetings-100k/ratings.dat", sep="::", engine="python", names=NAMES),
    )
    smc.evaluate(smc.fit(logs[0][:20_000]), logs[0][:100])  # so that no time is of loading the kernels
    lens, tweets = (figures(log, options.peers) for log in logs)
    header("", "ml-latest-small", "MovieTweetings 100K")
    for name in lens:
        row(name, lens[name], tweets[name])


if __name__ == "__main__":
    main()
