"""Replay the public sets in time order, as a first half and then 20 nights, some of them spoiled first."""

import argparse
import tempfile
from pathlib import Path

from measuring import header, row  # isort: skip

import numpy as np
import pandas as pd

import sparsemc as smc

NAMES = ["user", "item", "rating", "timestamp"]
NIGHTS = 20


def spoiled(night, plain):
    random = np.random.default_rng(0)
    yield "swapped", night.assign(user=night.item, item=night.user)
    if not plain:
        yield "0 to 100", night.assign(rating=night.rating * 100 / night.rating.max())
        yield "shuffled", night.assign(rating=random.permutation(night.rating))


def is_published(night, path, home):
    night.to_csv(path, index=False)
    try:
        return smc.nightly(path, home).published
    except smc.RefusedError as refusal:
        print(f"  {path.name}: {refusal.result['reasons']}" if "day" in path.name else "", end="")
        return False


def replay(name, log, plain, folder, every):
    test, log = log[9::10], log.drop(log.index[9::10]).sort_values("timestamp", kind="stable")
    log = log.drop(columns="rating") if plain else log
    cuts, home = np.linspace(len(log) // 2, len(log), NIGHTS + 1).astype(int), folder / "home"
    assert is_published(log[: cuts[0]], folder / "first.csv", home)
    honest, caught = 0, []
    for k in range(NIGHTS):
        night = log[cuts[k] : cuts[k + 1]]
        for kind, bad in spoiled(night, plain) if k % every == 0 else ():
            caught.append(not is_published(bad, folder / f"{kind}-{k}.csv", home))
            if not caught[-1]:
                print(f"  missed: {kind} on night {k}")
                smc.rollback(home)
        honest += is_published(night, folder / f"day-{k}.csv", home)
    churn = np.median(
        [run.churn for run in smc.history(home).runs if run.status == "published" and "churn" in run]
    )
    metric = "ndcg" if plain else "rmse"
    last, scratch = (smc.evaluate(model, test)[metric] for model in (home, smc.fit(log)))
    figures = f"{metric} {last:.4f} / {scratch:.4f} ({last / scratch - 1:+.2%})"
    row(
        name + ", no values" * plain,
        f"{honest} of {NIGHTS}",
        f"{sum(caught)} of {len(caught)}",
        figures,
        f"{churn:.0%}",
    )


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="a folder with ml-latest-small/ and movietweetings-100k/")
    options.add_argument("--spoil-every", type=int, default=1)
    options = options.parse_args()
    logs = {
        "ml-latest-small": pd.read_csv(options.data / "ml-latest-small/ratings.csv", names=NAMES, header=0),
        "MovieTweetings": pd.read_csv(
            options.data / "movietweetings-100k/ratings.dat",
            sep="::",
            names=NAMES,
            engine="python",
            dtype={"item": str},
        ),
    }
    header(
        "Set",
        "Honest nights published",
        "Spoiled nights refused",
        "Last model / from scratch",
        "Median churn",
    )
    for plain in (False, True):
        for name, log in logs.items():
            with tempfile.TemporaryDirectory() as folder:
                replay(name, log, plain, Path(folder), options.spoil_every)


if __name__ == "__main__":
    main()
