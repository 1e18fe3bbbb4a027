"""Hide a seventh of ml-latest-small's films, and predict and list them from their titles and genres."""

import argparse
import itertools
import logging
from pathlib import Path

from measuring import header, row, timed  # isort: skip

import numpy as np
import pandas as pd
import scipy.sparse as sp
from benchmark_lists import Task, judged, lens
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge

import sparsemc as smc


def designs(films):
    """Return the genres and the year, and those with the titles' words too."""
    year = films.title.str.extract(r"\((\d{4})\)\s*$")[0].astype(float)
    few = np.column_stack([films.genres.str.get_dummies("|"), ((year - year.mean()) / year.std()).fillna(0)])
    return sp.csr_matrix(few), sp.hstack(
        [few, CountVectorizer(min_df=2, binary=True).fit_transform(films.title)], "csr"
    )


def ridge_values(train, terms, shared, own):
    """One regression for all users, and one for each on what that leaves. Return users × films."""
    users = train.groupby("user").rating
    biases = (users.sum() - users.size() * train.rating.mean()) / (users.size() + 5)
    common = Ridge(shared).fit(terms[train.film], train.rating - biases[train.user].to_numpy()).predict(terms)
    return np.stack(
        [
            common + Ridge(own).fit(terms[lines.film], lines.rating - common[lines.film]).predict(terms)
            for _, lines in train.groupby("user")
        ]
    )


def ridge_lists(train, terms, ridge):
    """Each user's pattern, regressed on the features."""
    known, pattern = np.unique(train.film), pattern_of(train, terms.shape[0]).toarray()
    return Ridge(ridge, solver="cholesky").fit(terms[known].toarray(), pattern[:, known].T).predict(terms).T


def pattern_of(train, films, values=1.0):
    return sp.coo_matrix(
        (np.ones(len(train)) * values, (train.user - 1, train.film)), (train.user.max(), films)
    )


def cmfrec_values(train, terms, ridge, weight):
    from cmfrec import CMF

    model = CMF(k=30, lambda_=ridge, w_item=weight, random_state=0, verbose=False)
    model.fit(pattern_of(train, terms.shape[0], train.rating), I=terms.toarray())
    return model.A_ @ model.B_.T + model.user_bias_[:, None] + model.item_bias_ + model.glob_mean_


def cmfrec_lists(train, terms, ridge, weight):
    from cmfrec import CMF_implicit

    model = CMF_implicit(k=30, lambda_=ridge, w_item=weight, random_state=0, verbose=False)
    known = np.isin(np.arange(terms.shape[0]), train.film)
    # A film without entries is new, and not one that everybody passed over.
    model = model.fit(pattern_of(train, terms.shape[0]).tocsc()[:, known].tocoo(), I=terms[known].toarray())
    return model.A_ @ np.stack([model.item_factors_cold(I=one) for one in terms.toarray()]).T


def hidden_films(log, films, seed, peers):
    hidden = np.sort(np.random.default_rng(seed).permutation(len(films))[: len(films) // 7])
    train, test = log[~log.film.isin(hidden)], log[log.film.isin(hidden)]
    task, ids = Task(train, test), films.movieId.to_numpy()[hidden]

    def rmse(values):
        return np.sqrt(np.mean((values.clip(0.5, 5) - test.rating) ** 2))

    def ndcg(scores):
        best = ids[np.argsort(-scores[:, hidden], axis=1)[:, :10]]
        return judged(
            task, pd.DataFrame({"user": np.arange(1, len(best) + 1).repeat(10), "item": best.ravel()})
        )[0]

    def listed(model):
        lists = model.recommend(allow=ids).to_pandas().rename(columns={"row": "user", "col": "item"})
        return judged(task, lists)[0]

    seconds, model = timed(lambda: smc.fit(train[["user", "item", "rating"]], col_features=films))
    bare = smc.fit(train[["user", "item"]], col_features=films)
    figures = rmse(model.predict(test.user, test.item)), listed(model), listed(bare)
    row(seed, "sparsemc", *(f"{figure:.4f}" for figure in figures), f"{seconds:.0f} s")
    few, many = designs(films)
    grids = {
        "Ridge regression": (
            (ridge_values, itertools.product((few, many), (30, 300), (30, 100))),
            (ridge_lists, itertools.product((few, many), (10, 100, 1000))),
        ),
        "cmfrec": (
            (cmfrec_values, itertools.product([few], (10, 30), (1, 10, 100))),
            (cmfrec_lists, itertools.product([few], (1, 10), (1, 10, 100))),
        ),
    }
    for name, ((of_values, value_grid), (of_lists, list_grid)) in grids.items() if peers else ():
        error = min(rmse(of_values(train, *one)[test.user - 1, test.film]) for one in value_grid)
        row(
            seed, name, f"{error:.4f}", "", f"{max(ndcg(of_lists(train, *one)) for one in list_grid):.4f}", ""
        )


def usual_split(log, films):
    train, test = log[log.index % 10 != 9], log[9::10]
    for name, features in (("Without features", None), ("With features", films)):
        rated, bare = (
            smc.evaluate(smc.fit(train[columns], col_features=features), test[columns])
            for columns in (["user", "item", "rating"], ["user", "item"])
        )
        row(name, f"{rated.rmse:.4f}", f"{rated.ndcg:.4f}", f"{bare.ndcg:.4f}")


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder that holds the sets: see datasets/README.md")
    options.add_argument("--peers", action="store_true", help="each gets its best setting on the test itself")
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = options.parse_args()
    logging.disable(logging.WARNING)
    log, films = lens(options.data), pd.read_csv(options.data / "ml-latest-small/movies.csv")
    log["film"] = pd.Index(films.movieId).get_indexer(log.item)
    header("Draw", "", "RMSE", "nDCG, from ratings", "nDCG, from the pattern", "Fit")
    for seed in options.seeds:
        hidden_films(log, films, seed, options.peers)
    header("Every tenth line", "RMSE", "nDCG, from ratings", "nDCG, from the pattern")
    usual_split(log, films)


if __name__ == "__main__":
    main()
