"""Lists from a blend: exact, for visitors, with repeats, and as they are exported."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsemc as smc
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.kernels.spreading import Sparse
from sparsemc.matrix.block import Block
from sparsemc.model.reshaping import without
from sparsemc.serving.top_k import Query, TopKIndex
from tests.samples import own_taste, rules_of, shop, shop_model, tastes


def block_of(mask, values):
    return Block(np.append(0, mask.sum(axis=1).cumsum()), np.nonzero(mask)[1].astype(np.uint32), values[mask])


def all_scores(model, rows):
    cols = model.col_ids.to_list()
    return pd.DataFrame(
        model.predict(np.repeat(rows, len(cols)), cols * len(rows)).reshape(len(rows), -1), rows, cols
    )


def listed(table):
    return table.to_pandas().groupby("row", sort=False).col.agg(list).to_dict()


@given(st.integers(1, 40), st.integers(1, 600), st.integers(0, 20), st.integers(1, 30), st.integers(0, 99))
def test_selection_with_a_sparse_part_is_exact(rows, cols, rank, top, seed):
    random = np.random.default_rng(seed)
    left, right = random.integers(-2, 3, (rows, rank)), random.integers(-1, 2, (cols, rank)) * 2.0
    seen, linked = random.random((2, rows, cols)) < random.random((2, rows, 1))
    sparse, offered = (
        linked * random.integers(-9, 10, (rows, cols)).astype(np.float32),
        random.random(cols) < 0.9,
    )
    index = TopKIndex.of(right, np.zeros(cols), offered)
    # Each linked cell is an entry that adds to its own column, and has no links.
    cells, table = block_of(linked, sparse), np.zeros((cols, 1), np.float32)
    shares = np.zeros((len(cells.data), 0), np.float32)
    added = Sparse(
        cells.indptr, cells.indices, shares, cells.data, np.zeros(1, int), table.view(np.int32), table
    )
    _, found = index.best(Query(left, rules_of(block_of(seen, sparse)), added), top)
    order = np.argsort(np.where(seen | ~offered, np.inf, -(left @ right.T + sparse)), axis=1, kind="stable")
    expected = np.where(np.take_along_axis(seen | ~offered, order, axis=1), NO_COLUMN, order)
    assert np.array_equal(found, np.pad(expected, ((0, 0), (0, top)), constant_values=NO_COLUMN)[:, :top])


@pytest.mark.parametrize("offer", [{}, {"include_seen": True}, {"only_seen": True}])
def test_lists_are_the_best_predictions_on_offer(offer, monkeypatch):
    model, rows = shop_model(), sorted(set(shop().customer))[:60]
    assert model.estimate.blend.link_gains.any()
    assert model.estimate.blend.repeats
    monkeypatch.setattr("sparsemc.serving.scorer._RUN_ENTRIES", 50)
    monkeypatch.setattr("sparsemc.serving.top_k._LAYOUT_BYTES", 1 << 30)
    scores, had = all_scores(model, rows), shop().groupby("customer")["product"].agg(set)
    for row, own in model.recommend(rows, top=5, **offer).to_pandas().groupby("row"):
        is_seen = scores.columns.isin(had[row])
        best = scores.loc[row, is_seen if "only_seen" in offer else ~is_seen | bool(offer)].nlargest(5)
        assert np.allclose(own.score, best[: len(own)], rtol=1e-4)
        assert np.allclose(own.score, scores.loc[row, own.col], rtol=1e-4)


def test_the_shop_beats_popularity_on_new_products_and_on_repeats():
    train, test = smc.split(shop(), at="2024-06-10")
    model = smc.fit(train)
    for found in (smc.evaluate(model, test), smc.evaluate(model, test, include_seen=True)):
        assert found.ndcg > 3 * max(found.baseline_ndcg, found.recent_ndcg)


def test_one_item_moves_a_list():
    lists = {
        item: set(listed(shop_model().recommend(given=[item], top=5))["visitor"])
        for item in ("Nordic tent", "Rustic whisk")
    }
    assert not lists["Nordic tent"] & lists["Rustic whisk"]


def test_given_ids_are_a_history_and_are_added_to_a_rows(caplog):
    model, log, ids = shop_model(), shop(), ["Nordic tent", "Rustic whisk"]
    times = log.time.max() + pd.to_timedelta([1, 2], "s")
    new = pd.DataFrame({"customer": "c0007", "product": ids, "event": "view", "time": times})
    both = model.fold_in(pd.concat([log[log.customer == "c0007"], new])).recommend()
    for found in (model.recommend(["c0007"], given=ids), model.fold_in(new, append=True).recommend()):
        assert found["col"] == both["col"] != model.recommend(["c0007"])["col"]
        assert np.allclose(found["score"], both["score"], rtol=1e-4)
    undated = new.assign(time=[times[0] + pd.Timedelta(days=9), pd.NaT])
    assert model.fold_in(undated, append=True).recommend()["col"] == both["col"]
    assert model.recommend(given=[*ids, "nothing"])["col"] == model.fold_in(new).recommend()["col"]
    assert "such as 'nothing'" in caplog.text
    assert set(model.recommend(given=["nothing"])["basis"].to_pylist()) == {"popularity"}


def test_ratings_can_be_appended_and_ids_given(small_blocks, tmp_path):
    log = tastes().assign(rating=lambda log: 1 + log.time % 5).drop(columns="time")
    smc.fit(log, rank=2).save(tmp_path / "model")
    model = smc.load(tmp_path / "model")
    new = pd.DataFrame(
        {"user": ["u199", "new", "u0"], "item": ["g0_1", "g1_1", log.item[0]], "rating": [5, 4, 2]}
    )
    whole = model.fold_in(pd.concat([log[log.user.isin(new.user)], new]))
    assert np.allclose(
        model.fold_in(new, append=True).predict(new.user, "g2_2"), whole.predict(new.user, "g2_2")
    )
    assert {col[:2] for col in model.recommend(given=["g2_3"], top=5)["col"].to_pylist()} == {"g2"}
    with pytest.raises(smc.InputError, match="needs values"):
        smc.fit(log, "als", rank=2, penalty=1).recommend(given=["g2_3"])


@pytest.mark.parametrize(
    ("name", "liked", "other", "method"),
    [
        ("clicks", 1, 0, None),
        ("clicks", 1, 0, smc.methods.ImplicitALS(rank=4, penalty=5, alpha=1)),
        ("rating", 1, -1, "ranking"),
        ("rating", 1, -1, None),
        ("event", "purchase", "dislike", None),
    ],
)
def test_what_is_0_or_less_is_seen_and_no_sign_of_liking(name, liked, other, method):
    log = pd.concat([tastes().assign(**{name: liked}), tastes(1).assign(**{name: other})]).drop(
        columns="time"
    )
    model = smc.fit(log, method)
    assert own_taste(model.recommend(top=5)) == 1
    assert (
        model.recommend(top=80)
        .to_pandas()
        .merge(log, left_on=["row", "col"], right_on=["user", "item"])
        .empty
    )
    grumbler = model.fold_in(log[(log.user == "u0") & (log[name] == other)]).recommend(top=80).to_pandas()
    assert (set(grumbler.basis), len(grumbler)) == ({"popularity"}, 70)


def test_only_the_types_named_take_a_column_off_a_list(cli, tmp_path):
    shop().to_csv("shop.csv", index=False)
    assert cli("fit", "shop.csv", "--model", "model", "--seen", "Purchase,return").status == 0
    lists = smc.recommend("model", top=300).to_pandas()
    bought = shop()[shop().event == "purchase"].drop_duplicates(["customer", "product"])
    assert len(lists) == 300 * shop().customer.nunique() - len(bought)
    assert lists.merge(bought, left_on=["row", "col"], right_on=["customer", "product"]).empty
    assert "these data have cart, purchase" in cli("fit", "shop.csv", "--model", "other", "--seen", "buy").err


def follows(shift):
    random = np.random.default_rng(0)
    pairs = [
        (u, u // 20 * 20 + (u + k) % 20)
        for u in range(200)
        for k in random.choice(np.arange(shift, 20), 9, False)
    ]
    return pd.DataFrame(pairs, columns=["user", "item"])


def test_nobody_is_offered_to_themselves_unless_ids_merely_overlap():
    log = follows(1)
    model = smc.fit(log[log.user != 7])
    lists = model.recommend(range(200), top=200).to_pandas()
    assert not (lists.row == lists.col).any()
    assert len(lists) == 199 * 190 + 199
    lists = smc.fit(follows(0)).recommend().to_pandas()
    assert (lists.row == lists.col).sum() > 50


def test_lists_from_signs_beat_popularity():
    log = tastes().assign(liked=lambda log: (log.time % 5 > 0).astype(int)).drop(columns="time")
    train, test = smc.split(log, kind="values")
    found = smc.evaluate(smc.fit(train, "onebit", rank=1, alpha=2, max_iter=5), test)
    assert found.ndcg > 3 * found.baseline_ndcg


@pytest.mark.parametrize("has_ratings", [False, True])
def test_what_is_exported_reproduces_the_lists(tmp_path, has_ratings):
    rated = shop().assign(rating=lambda log: 1 + log["product"].str.len() % 5).drop(columns="event")
    model = smc.fit(rated, rank=2) if has_ratings else shop_model()
    smc.export(model, tmp_path, ranking=True)
    rows, cols, history, links = (
        pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("rows", "cols", "history", "links")
    )
    scores = pd.DataFrame(
        np.stack(rows.factors) @ np.stack(cols.factors).T + cols.offset.to_numpy(), rows.row, cols.col
    )
    paths = history.merge(links, on="col")
    paths["score"] = np.stack(paths.shares)[np.arange(len(paths)), paths.section - 1] * paths.weight
    scores += paths.pivot_table("score", "row", "to", "sum").reindex_like(scores).fillna(0)
    if has_ratings:
        scores *= np.where(scores > 0, 1 / (1 + np.exp(-np.stack(rows.liking) @ np.stack(cols.liking).T)), 1)
    scores = scores.mask(history.pivot_table("is_seen", "row", "col").reindex_like(scores) == 1, -np.inf)
    lists = model.recommend().to_pandas().query("basis == 'model'")
    expected = -np.sort(-scores.loc[lists.row.unique()], axis=1)[:, :10]
    assert np.allclose(lists.score, expected.ravel(), rtol=1e-3)


def test_a_blend_survives_saving_pickling_and_forgetting(tmp_path):
    model, rows = shop_model(), sorted(set(shop().customer))[:50]
    model.save(tmp_path / "model")
    for copy in (smc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.recommend(include_seen=True).equals(model.recommend(include_seen=True))
    is_gone = np.arange(300) % 50 == 3
    touched = shop()[shop()["product"].isin(np.asarray(model.col_ids)[is_gone])].customer
    rows = [row for row in rows if row not in set(touched)]
    smaller = without(model, np.zeros(model.shape[0], bool), is_gone)
    assert np.allclose(all_scores(smaller, rows), all_scores(model, rows).loc[:, ~is_gone], rtol=1e-5)


def test_nights_keep_the_blend_and_its_options(tmp_path):
    (tmp_path / "in").mkdir()
    is_late = shop().time >= "2024-06-25"
    shop()[~is_late].to_csv(tmp_path / "in/1.csv", index=False)
    smc.nightly(tmp_path / "in", tmp_path / "home", split="last", seen=["purchase"])
    first = smc.load(tmp_path / "home")
    shop()[is_late].to_csv(tmp_path / "in/2.csv", index=False)
    assert smc.nightly(tmp_path / "in", tmp_path / "home").start == "warm"
    second = smc.load(tmp_path / "home")
    assert second.options == first.options
    assert (second.options["split"], second.history_rule.seen_types) == ("last", ["purchase"])


def test_the_most_repeated_come_first_without_times():
    log = tastes().drop(columns="time").assign(plays=np.tile([40, 1, 1, 1, 1, 2, 1, 1, 9, 1], 200))
    lists = listed(smc.fit(log).recommend(top=1, only_seen=True))
    assert (
        np.mean([lists[user] == [item] for user, item in zip(log.user[::10], log.item[::10], strict=True)])
        > 0.9
    )
