import functools
import pickle

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.fitting.features.design import Design
from sparsemc.fitting.features.regression import learn
from sparsemc.matrix.state import ColumnState
from tests.samples import SHARED, kinds, own_taste, relative, tastes

USERS, ITEMS, HIDDEN = 300, 600, 60


@functools.cache
def planted():
    """An id's factors follow from its features, but for a tenth. The last ids of each side have no entries."""
    random = np.random.default_rng(0)
    users, items = (
        kinds([f"u{k}" for k in range(USERS)], 6, "age"),
        kinds([f"i{k}" for k in range(ITEMS)], 12, "brand"),
    )
    items["size"] = random.normal(size=ITEMS)
    left = random.normal(size=(6, 3))[np.arange(USERS) % 6] + 0.3 * random.normal(size=(USERS, 3))
    right = random.normal(size=(12, 3))[np.arange(ITEMS) % 12] + 0.3 * random.normal(size=(ITEMS, 3))
    truth = left @ right.T + items["size"].to_numpy()
    rows, cols = np.nonzero(random.random((USERS - HIDDEN, ITEMS - HIDDEN)) < 0.03)
    values = truth[rows, cols] + 0.3 * random.normal(size=len(rows))
    return (
        pd.DataFrame({"user": users.id[rows].array, "item": items.id[cols].array, "value": values}),
        users,
        items,
        truth,
    )


def predicted(model):
    _, users, items, truth = planted()
    table = model.predict_table(users.id.repeat(ITEMS), list(items.id) * USERS).to_pandas()
    return (table[name].to_numpy().reshape(truth.shape) for name in ("value", "basis"))


@functools.cache
def informed():
    log, users, items, _ = planted()
    return smc.fit(log, "bayes", row_features=users, col_features=items)


def test_features_help_thin_ids_and_carry_new_ones():
    log, _, _, truth = planted()
    (values, bases), (plain, _) = predicted(informed()), predicted(smc.fit(log, "bayes"))
    old, new = slice(-HIDDEN), slice(-HIDDEN, None)
    assert informed().options["informed"] == "both"
    assert relative(values[old, old], truth[old, old]) < 0.7 * relative(plain[old, old], truth[old, old])
    for cells in ((old, new), (new, old), (new, new)):
        assert relative(values[cells], truth[cells]) < 0.5
        assert set(bases[cells].ravel()) == {"features"}
    assert np.mean(bases[old, old] == "model") > 0.99


def test_lists_by_value_and_a_saved_model_agree_with_predictions(tmp_path):
    informed().save(tmp_path / "model")
    smc.verify(tmp_path / "model")
    for model in (smc.load(tmp_path / "model"), pickle.loads(pickle.dumps(informed()))):
        lists = model.recommend(["u0", f"u{USERS - 1}"], top=50, show="kind").to_pandas()
        assert np.allclose(lists.score, informed().predict(lists.row, lists.col), atol=1e-4)
        assert set(lists.basis[:50]) == {"model", "features"}
        assert set(lists.basis[50:]) == {"features"}


def test_features_that_say_nothing_are_dropped():
    log, _, items, _ = planted()
    junk = items[["id", "noise"]].assign(text=[f"word{k * k % 37} and {k * 7 % 11}" for k in range(ITEMS)])
    model, plain = smc.fit(log, "bayes", col_features=junk), smc.fit(log, "bayes")
    assert np.allclose(model.predict(log.user, log.item), plain.predict(log.user, log.item), atol=1e-5)
    listed = smc.fit(tastes(), col_features=kinds(sorted(set(tastes().item)), 3, "kind"))
    assert listed.recommend() == smc.fit(tastes()).recommend()


def test_the_regression_is_least_squares_where_the_data_are_plenty():
    model = informed()
    design = Design.of(model.col_features, model.col_ids, ColumnState.blank(model.shape[1], 0))
    items, random = planted()[2].set_index("id").loc[model.col_ids.to_list()], np.random.default_rng(1)
    terms = np.column_stack([pd.get_dummies(items.kind), items["size"]]).astype(float)
    targets = terms @ random.normal(size=(13, 2)) + 0.1 * random.normal(size=(len(terms), 2))
    learned = learn(design, np.arange(len(terms)), targets, np.ones(len(terms)))
    assert (
        relative(np.asarray(design.times(learned.coefficients)), terms @ np.linalg.lstsq(terms, targets)[0])
        < 0.02
    )
    assert {"kind", "size"} <= set(learned.features)


@pytest.mark.parametrize("method", ["auto", "implicit-als"])
def test_new_columns_and_rows_are_listed_by_their_kind(method):
    items = kinds([f"g{k % 4}_{k // 4}" for k in range(96)], 4, "taste")
    users = kinds([f"u{k}" for k in range(220)], 4, "age")
    model, new = smc.fit(tastes(), method, col_features=items, row_features=users), list(items.id[80:])
    lists = model.recommend(list(users.id[:200]), top=14)
    assert own_taste(lists) > 0.98
    assert set(lists.to_pandas().query("col in @new").basis) == {"features"}
    assert own_taste(model.recommend(top=3, allow=new)) > 0.98
    assert own_taste(model.recommend(list(users.id[200:]))) > 0.98


def test_a_visitor_may_have_taken_a_new_column():
    model = smc.fit(tastes(), col_features=kinds([f"g{k % 4}_{k // 4}" for k in range(96)], 4, "taste"))
    assert {col[:2] for col in model.recommend(given=["g2_22"], top=5)["col"].to_pylist()} == {"g2"}


def test_a_dead_catalogue_does_not_crowd_the_lists():
    model = smc.fit(tastes(), col_features=kinds([f"g{k % 4}_{k // 4}" for k in range(4000)], 4, "taste"))
    assert set(model.recommend(top=5)["basis"].to_pylist()) == {"model"}


def test_features_make_lists_where_each_column_has_few_entries():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(1500), 6)
    log = pd.DataFrame({"user": users, "item": users % 30 + 30 * random.integers(150, size=len(users))})
    log = pd.DataFrame({"user": "u" + log.user.astype(str), "item": "i" + log.item.astype(str)})

    def share_of_own_kind(**features):
        lists = smc.fit(log, **features).recommend().to_pandas()
        return np.mean(lists.row.str[1:].astype(int) % 30 == lists.col.str[1:].astype(int) % 30)

    assert share_of_own_kind(col_features=kinds([f"i{k}" for k in range(4500)], 30, "topic")) > 0.95


def test_a_rows_features_help_where_its_history_is_short():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(3000), random.integers(1, 5, 3000))
    is_own = random.random(len(users)) < 0.6
    taste = np.where(is_own, users % 4, random.integers(4, size=len(users)))
    items = [f"g{g}_{i}" for g, i in zip(taste, random.integers(20, size=len(users)), strict=True)]
    log = pd.DataFrame({"user": [f"u{u}" for u in users], "item": items})
    model = smc.fit(log, row_features=kinds([f"u{k}" for k in range(3000)], 4, "country"))
    assert own_taste(model.recommend(top=5)) > 0.9 > own_taste(smc.fit(log).recommend(top=5))


def test_the_same_on_dask_and_in_small_slices(client, cut_up, tmp_path):
    log, users, items, _ = planted()
    options = {
        "rank": 4,
        "widen": 1,
        "informed": "both",
        "row_features": users,
        "col_features": items,
        "max_iter": 4,
    }
    whole, _ = predicted(smc.fit(log, "bayes", **options))
    with smc.runtime(client=client, scratch=tmp_path):
        model = smc.fit(log, "bayes", **options)
        assert relative(next(predicted(model)), whole) < 0.02
        assert len(model.recommend("u0", where="kind=brand1", max_per="noise=1", explain=1)) == 5


def test_hidden_films_are_predicted_better_than_by_their_genres_alone(real_split):
    real_split("movielens")
    log, films = (pd.read_csv(SHARED / f"ml-latest-small/{name}.csv") for name in ("ratings", "movies"))
    is_hidden = log.movieId % 7 == 0
    train, test = log[~is_hidden], log[is_hidden]
    model = smc.fit(train, "bayes", rank=8, col_features=films)
    genres = films.set_index("movieId").genres.str.get_dummies("|")
    usual = train.groupby("userId").rating.mean()
    effects = np.linalg.lstsq(genres.loc[train.movieId], train.rating - usual[train.userId].to_numpy())[0]
    by_genres = usual[test.userId].to_numpy() + genres.loc[test.movieId].to_numpy() @ effects
    errors = [
        np.sqrt(np.mean((one - test.rating) ** 2))
        for one in (model.predict(test.userId, test.movieId), by_genres)
    ]
    assert errors[0] < 0.97 * errors[1]
