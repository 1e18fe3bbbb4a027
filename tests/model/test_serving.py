import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsemc as smc
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.matrix.block import Block
from sparsemc.serving.top_k import Query, TopKIndex
from tests.samples import dense, plant, rules_of

PROBLEM = plant(noise=0.1)


@pytest.fixture
def model(small_blocks):
    return smc.fit(PROBLEM.observed, "als", rank=3, penalty=1)


@given(st.integers(1, 300), st.integers(1, 700), st.integers(0, 5), st.integers(1, 30), st.integers(0, 99))
def test_selection_is_exact_and_breaks_ties_by_position(rows, cols, rank, top, seed):
    random = np.random.default_rng(seed)
    # Small whole numbers, so that float32 is exact and ties abound.
    left, right = (
        random.integers(-2, 3, (rows, rank)),
        random.integers(-1, 2, (cols, rank)) * 2.0 ** random.integers(4, size=(cols, 1)),
    )
    offset, seen = (
        random.choice([0.0, 0, 0, -8, 8], cols),
        random.random((rows, cols)) < random.random((rows, 1)),
    )
    skip = Block(np.append(0, seen.sum(axis=1).cumsum()), np.nonzero(seen)[1].astype(np.uint32), np.empty(0))
    _, found = TopKIndex.of(
        right, offset, np.ones(cols, bool), logits=np.empty((cols, 0), np.float32)[:, :0]
    ).best(Query(left, rules_of(skip)), top)
    order = np.argsort(np.where(seen, np.inf, -(left @ right.T + offset)), axis=1, kind="stable")
    expected = np.where(np.take_along_axis(seen, order, axis=1), NO_COLUMN, order)
    assert np.array_equal(found, np.pad(expected, ((0, 0), (0, top)), constant_values=NO_COLUMN)[:, :top])


def test_lists_are_the_best_unseen_predictions_in_any_waves(model, monkeypatch):
    monkeypatch.setattr("sparsemc.serving.batches.lines_at_once", lambda: 70)
    scores, lists = np.where(PROBLEM.mask, -np.inf, dense(model)), model.recommend(top=5).to_pandas()
    assert np.array_equal(lists.col.to_numpy().reshape(120, 5), np.argsort(-scores)[:, :5])
    assert np.allclose(lists.score, scores[lists.row, lists.col], atol=1e-5)
    assert lists["rank"].tolist() == [1, 2, 3, 4, 5] * 120


def test_ratings_are_ranked_by_score_times_the_chance_of_liking(small_blocks):
    rows, cols = np.nonzero(PROBLEM.mask)
    model = smc.fit(pd.DataFrame({"row": rows, "col": cols, "value": PROBLEM.observed[rows, cols]}), rank=3)
    top, everything = model.recommend(top=3).to_pandas(), model.recommend(top=80).to_pandas()
    assert top.equals(everything[everything["rank"] <= 3].reset_index(drop=True))
    assert PROBLEM.truth[top.row, top.col].mean() > 0.5
    by_value = model.recommend(top=3, by="value").to_pandas()
    assert np.allclose(by_value.score, model.predict(by_value.row, by_value.col), atol=1e-5)


def test_short_lists_have_no_filler(model):
    unseen, seen = np.flatnonzero(~PROBLEM.mask[4]), np.flatnonzero(PROBLEM.mask[4])
    assert model.recommend([4], allow=[unseen[0], unseen[1], seen[0]], deny=[unseen[1]])[
        "col"
    ].to_pylist() == [unseen[0]]
    assert len(model.recommend([4], 10**9, include_seen=True)) == 80
    assert len(model.recommend([4], allow=[])) == 0


def test_an_unknown_row_gets_the_popular_columns(model):
    lists = model.recommend(["new", "7", "new"], top=2).to_pydict()
    assert (lists["row"][::2], lists["basis"][::2]) == (
        ["new", "7", "new"],
        ["popularity", "model", "popularity"],
    )
    assert lists["col"][:2] == np.argsort(-PROBLEM.mask.sum(axis=0), kind="stable")[:2].tolist()


def test_similar_columns_go_by_the_cosine_of_exported_factors(model, tmp_path):
    smc.export(model, tmp_path)
    factors = np.stack(pd.read_parquet(tmp_path / "cols.parquet").factors)
    cosines = factors @ factors[9] / np.linalg.norm(factors, axis=1) / np.linalg.norm(factors[9])
    cosines[9] = np.inf
    cosines *= np.sqrt(model.col_degrees / (model.col_degrees + 2))
    found = model.similar(9, top=4).to_pandas()
    assert found.col.tolist() == np.argsort(-cosines)[1:5].tolist()
    assert np.allclose(found.score, cosines[found.col], atol=1e-5)
    with pytest.raises(smc.InputError, match="no entries in the column 'nothing'"):
        model.similar("nothing")


def test_exported_factors_give_the_predictions(small_blocks, tmp_path):
    model = smc.fit(PROBLEM.observed * np.arange(1, 81), rank=3)
    smc.export(model, tmp_path)
    rows, cols = (pd.read_parquet(tmp_path / f"{side}.parquet") for side in ("rows", "cols"))
    rebuilt = (
        np.stack(rows.factors) @ np.stack(cols.factors).T
        + np.outer(rows.bias, cols.bias_scale)
        + cols.offset.to_numpy()
    )
    assert np.allclose(rebuilt, dense(model), atol=1e-3)


def test_missing_cells_are_all_predicted(model, monkeypatch):
    monkeypatch.setattr("sparsemc.serving.batches.lines_at_once", lambda: 900)
    table = smc.predict(model, missing=True).to_pandas()
    assert np.array_equal(table[["row", "col"]], np.argwhere(~PROBLEM.mask))
    assert np.array_equal(table.value, dense(model)[~PROBLEM.mask])


def test_ndcg_recall_and_weighted_error_match_their_definitions(model):
    rows, cols = np.nonzero(~PROBLEM.mask & (plant(density=0.1, seed=5).mask))
    truth = PROBLEM.truth[rows, cols]
    found = smc.evaluate(model, pd.DataFrame({"row": rows, "col": cols, "value": truth}))
    lists, discounts = (
        model.recommend().to_pandas().groupby("row").col.agg(list),
        1 / np.log2(np.arange(2, 12)),
    )
    liked = {row: cols[(rows == row) & (truth > 0)] for row in set(rows[truth > 0])}
    hits = {row: (np.isin(lists[row], own), len(own)) for row, own in liked.items()}
    assert found.ndcg == pytest.approx(
        np.mean([hit @ discounts / discounts[:count].sum() for hit, count in hits.values()])
    )
    assert found.recall == pytest.approx(np.mean([hit.sum() / count for hit, count in hits.values()]))
    w = PROBLEM.mask.sum(axis=1)[rows] * PROBLEM.mask.sum(axis=0)[cols]
    assert found.weighted_error == pytest.approx(
        np.linalg.norm(w * (model.predict(rows, cols) - truth)) / np.linalg.norm(w * truth)
    )
    for bands in (found.by_row_degree, found.by_col_degree):
        assert sum(band.entries * band.rmse**2 for band in bands) == pytest.approx(len(rows) * found.rmse**2)
