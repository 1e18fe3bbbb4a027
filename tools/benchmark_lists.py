"""Measure the default lists on public logs, with no option but the kind of split. With --peers, beside tuned peers."""

import argparse
import functools
import itertools
import logging
import re
from dataclasses import dataclass
from pathlib import Path

from measuring import header, in_fresh_process, row, timed  # isort: skip

import numpy as np
import pandas as pd
import scipy.sparse as sp

import sparsemc as smc

NAMES = ["user", "item", "rating", "time"]
RETAIL_CUT = pd.Timestamp("2011-11-25")
SMALLEST_BASKET = 5
# EASE inverts a dense columns × columns matrix.
MOST_EASE_COLUMNS = 12_000


@dataclass(frozen=True)
class Task:
    """With `given`, lists are for those visitors' entries. With `repeats`, what was seen may be listed and found."""

    train: pd.DataFrame
    test: pd.DataFrame
    split: str | None = None
    top: int = 10
    given: pd.DataFrame | None = None
    repeats: bool = False


def every_tenth(log):
    log = log[["user", "item"]]
    return Task(log[log.index % 10 != 9], log[9::10])


def last_entries(log):
    log = log.drop(columns="rating").sort_values("time", kind="stable")
    is_last = ~log.duplicated("user", keep="last") & log.duplicated("user")
    return Task(log[~is_last], log[is_last], "last")


def latest_lines(log):
    log = log.drop(columns="rating").sort_values("time", kind="stable")
    return Task(log[: -len(log) * 3 // 100], log[-len(log) * 3 // 100 :])


def gowalla(folder, share=1.0):
    train, test = (pd.read_parquet(folder / f"gowalla/{side}.parquet") for side in ("train", "test"))
    return Task(train.sample(frac=share, random_state=0) if share < 1 else train, test, top=20)


def retail(folder, given=0, repeats=False):
    names = {"CustomerID": "user", "StockCode": "item", "Quantity": "quantity", "InvoiceDate": "time"}
    log = pd.read_csv(folder / "online-retail/sales.csv.gz", parse_dates=["InvoiceDate"]).rename(
        columns=names
    )
    log = log[log.user.notna() & (log.quantity > 0)]
    train, later = log[log.time < RETAIL_CUT][list(names.values())], log[log.time >= RETAIL_CUT]
    if not given:
        return Task(train, later[["user", "item"]], repeats=repeats)
    baskets = later.assign(user=later.InvoiceNo.astype(int))[["user", "item"]].drop_duplicates()
    baskets = baskets[baskets.item.isin(train.item)].sample(frac=1, random_state=0)
    baskets = baskets[baskets.groupby("user").item.transform("size") >= SMALLEST_BASKET]
    is_given = baskets.groupby("user").cumcount() < given
    return Task(train, baskets[~is_given], given=baskets[is_given])


def lens(folder):
    return pd.read_csv(folder / "ml-latest-small/ratings.csv", header=0, names=NAMES)


def tweets(folder):
    return pd.read_csv(folder / "movietweetings-100k/ratings.dat", sep="::", engine="python", names=NAMES)


TASKS = {
    "Gowalla, at 20": gowalla,
    "Gowalla, a quarter of its entries, at 20": lambda folder: gowalla(folder, 0.25),
    "ml-latest-small, every tenth line": lambda folder: every_tenth(lens(folder)),
    "ml-latest-small, the last 3%": lambda folder: latest_lines(lens(folder)),
    "MovieTweetings, every tenth line": lambda folder: every_tenth(tweets(folder)),
    "MovieTweetings, each user's last": lambda folder: last_entries(tweets(folder)),
    "MovieTweetings, the last 3%": lambda folder: latest_lines(tweets(folder)),
    "Online Retail, new items": retail,
    "Online Retail, a basket from 1 item": lambda folder: retail(folder, given=1),
    "Online Retail, a basket from 3 items": lambda folder: retail(folder, given=3),
    "Online Retail, with repeats": lambda folder: retail(folder, repeats=True),
}


def histories(task):
    return task.train if task.given is None else task.given


def judged(task, lists):
    """Return the mean nDCG, its standard error and the mean recall. It shares no code with `evaluate`."""
    seen, listed = (frame.groupby("user").item.agg(list) for frame in (histories(task), lists))
    discounts, gains = 1 / np.log2(np.arange(task.top) + 2), []
    for user, items in task.test[task.test.user.isin(seen.index)].groupby("user").item.agg(set).items():
        if wanted := items if task.repeats else items - set(seen[user]):
            hits = np.array([item in wanted for item in listed[user]])
            gains.append(
                (hits @ discounts[: len(hits)] / discounts[: len(wanted)].sum(), hits.sum() / len(wanted))
            )
    ndcg, recall = np.array(gains).T
    return ndcg.mean(), ndcg.std(ddof=1) / len(ndcg) ** 0.5, recall.mean()


def ours(task):
    model = smc.fit(task.train, **({"split": task.split} if task.split else {}))
    model = model if task.given is None else model.fold_in(task.given)
    lists = model.recommend(top=task.top, include_seen=task.repeats).to_pandas()
    return lists.rename(columns={"row": "user", "col": "item"})


def lists_by(task, fit):
    """`fit` takes the training pattern, and returns the function from some rows' patterns to their scores."""
    items = pd.Index(task.train.item.unique())

    def pattern(log):
        log = log[log.item.isin(items)].drop_duplicates(["user", "item"])
        rows, users = pd.factorize(log.user)
        ones = np.ones(len(log), np.float32)
        return sp.csr_matrix((ones, (rows, items.get_indexer(log.item))), (len(users), len(items))), users

    score, best = fit(pattern(task.train)[0]), []
    asked, users = pattern(histories(task)[histories(task).user.isin(task.test.user)])
    for start in range(0, len(users), 500):
        scores = np.array(score(rows := asked[start : start + 500]), np.float32)
        if not task.repeats:
            scores[rows.nonzero()] = -np.inf
        top = np.argpartition(-scores, task.top, axis=1)[:, : task.top]
        best.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1))
    return pd.DataFrame({"user": users.repeat(task.top), "item": items[np.concatenate(best).ravel()]})


def popularity(task):
    """Of the latest twentieth of the lines, where there are times. With repeats, each row's own counts."""
    if task.repeats:
        counts = task.train.value_counts(["user", "item"]).reset_index()
        return counts.groupby("user").head(task.top)
    log = task.train
    recent = log[log.time >= log.time.quantile(0.95)] if "time" in log else log
    counts = recent.item.value_counts().reindex(log.item.unique(), fill_value=0).to_numpy()
    return lists_by(task, lambda _: lambda rows: np.tile(counts, (rows.shape[0], 1)))


def implicit_als(factors, regularization, alpha, pattern):
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(factors, regularization, alpha, random_state=0)
    model.fit(pattern, show_progress=False)
    return lambda rows: model.recalculate_user(np.arange(rows.shape[0]), rows) @ model.item_factors.T


def ease(ridge, pattern):
    from scipy.linalg import inv

    gram = (pattern.T @ pattern).toarray()
    gram[np.diag_indices_from(gram)] += ridge
    weights = inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
    weights /= -np.diag(weights)
    np.fill_diagonal(weights, 0)
    return lambda rows: rows @ weights


def tuned(task, fits):
    """The best of some fits, on a tenth of the training lines, or on their latest twentieth."""
    log = task.train.sort_values("time", kind="stable") if "time" in task.train else task.train
    is_held = np.arange(len(log)) >= 0.95 * len(log) if "time" in log else np.arange(len(log)) % 10 == 4
    inner = Task(log[~is_held], log[is_held], top=task.top, repeats=task.repeats)
    return lists_by(task, max(fits, key=lambda fit: judged(inner, lists_by(inner, fit))[0]))


def tuned_implicit(task):
    grid = itertools.product((32, 128), ((10, 2), (100, 10), (30, 30)))
    return tuned(task, [functools.partial(implicit_als, factors, *others) for factors, others in grid])


def tuned_ease(task):
    if task.train.item.nunique() > MOST_EASE_COLUMNS:
        return None
    return tuned(task, [functools.partial(ease, ridge) for ridge in (50, 200, 800)])


def measure(folder, name, recommender):
    logging.disable(logging.WARNING)
    task = TASKS[name](folder)
    seconds, lists = timed(lambda: recommender(task))
    return None if lists is None else (*judged(task, lists), seconds)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder that holds the sets: see datasets/README.md")
    options.add_argument("--peers", action="store_true")
    options.add_argument("--only", default="", help="a regular expression for the names of the tasks to run")
    options = options.parse_args()
    recommenders = {"Popularity": popularity, "sparsemc": ours}
    recommenders |= {"`implicit`": tuned_implicit, "EASE": tuned_ease} if options.peers else {}
    header("nDCG ± its error (recall), time, memory", *recommenders)
    for name in (name for name in TASKS if re.search(options.only, name)):
        cells = []
        for recommender in recommenders.values():
            found, megabytes = in_fresh_process(measure, options.data, name, recommender)
            text = (
                "{:.4f} ± {:.3f} ({:.4f}), {:.0f} s, ".format(*found) + f"{megabytes:,.0f} MB"
                if found
                else ""
            )
            cells.append(text)
        row(name, *cells)


if __name__ == "__main__":
    main()
