"""The blend's parts against dense NumPy, and its learning against SciPy."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import sparsemc as smc
from sparsemc.fitting.blend import neighbours, together
from sparsemc.fitting.blend.followers import followers
from sparsemc.fitting.blend.likelihood import Likelihood
from sparsemc.matrix.block import Block
from sparsemc.model.histories import Histories, oldest_first
from tests.samples import DAY, START, dense, own_taste, plant, relative, shop, shop_model, tastes


def as_dense(part):
    cols, weights = np.asarray(part.cols), np.asarray(part.weights)
    table = np.zeros((len(cols), len(cols)))
    np.add.at(table, (np.arange(len(cols))[:, None], cols), weights)
    return table


def test_neighbours_with_room_for_all_are_ease(cut_up, always_threads, monkeypatch):
    cut_up(1 << 30)
    monkeypatch.setattr(neighbours, "_STEPS", 30)
    mask = plant(300, 40, density=0.4, skew=0.3).mask
    found = as_dense(neighbours.neighbours(smc.ingest(np.where(mask, 1.0, np.nan)), 40, ["all"], True))
    weights = (mask.sum(axis=1) + 1.0) ** -0.4
    gram = mask.T * (weights * mask.sum() / (weights @ mask.sum(axis=1))) @ mask
    precision = np.linalg.inv(gram + np.diag(1.2 * np.diag(gram) + 60))
    assert gram.all()
    assert relative(found, np.maximum(-precision / np.diag(precision), 0)) < 1e-4


def test_sampled_counts_are_unbiased(monkeypatch):
    monkeypatch.setattr(together, "_MOST_ROWS", 1000)
    mask = plant(4000, 30, density=0.5, skew=0.1).mask
    data, window = smc.ingest(np.where(mask, 1.0, np.nan)), together.Window(np.ones(6), is_ordered=False)
    cols, weights = together.together(data.view, data.degrees, np.ones(4000), window, np.ones(30), 30)
    expected = mask.T * np.minimum(6 / np.maximum(mask.sum(axis=1), 1), 1) @ mask * (1 - np.eye(30))
    found = as_dense(dataclasses.make_dataclass("Part", ["cols", "weights"])(cols, weights))
    assert found.sum() == pytest.approx(expected.sum(), rel=0.01)
    assert 0.01 < relative(found, expected) < 0.1


def test_followers_count_what_comes_soon_after(small_blocks):
    log = tastes(users=40)
    data, expected = smc.ingest(log), np.zeros((80, 80))
    for _, own in log.sort_values("time").groupby("user"):
        cols = [data.col_ids.to_list().index(item) for item in own.item]
        for first, later in zip(*np.triu_indices(len(cols), 1), strict=True):
            expected[cols[first], cols[later]] += np.exp(-(later - first - 1) / 6)
    degrees = data.degrees[1]
    assert (
        relative(as_dense(followers(data, 30)), expected / np.outer(degrees + 20, (degrees + 5) ** 0.1))
        < 1e-6
    )


def test_recent_weights_go_by_the_liked_entries_that_are_later():
    times = np.array([5, 9, 9, np.nan, 10, 7.0])
    block = Block(
        np.array([0, 5, 5, 6]),
        np.arange(6, dtype=np.uint32),
        np.array([1, 3, 1, 1, -1, 2.0]),
        {"time": times},
    )
    first = np.exp(-np.array([2, 0, 0, 3, np.inf]) / 8)
    assert np.allclose(Histories.of(block, "binary").weights("recent"), [*(4 * first / first.sum()), 1])


def test_baskets_share_no_order():
    """A common order would let followers predict held-out baskets, and no real one."""
    times = np.repeat(START + 60.0 * np.arange(2000), 3)
    block = Block(
        3 * np.arange(2001), np.tile(np.arange(3, dtype=np.uint32), 2000), np.ones(6000), {"time": times}
    )
    _, counts = np.unique(block.indices[oldest_first(block)].reshape(-1, 3), axis=0, return_counts=True)
    assert np.allclose(counts, np.full(6, 2000 / 6), rtol=0.2)


def test_fisher_scoring_reaches_the_optimum(monkeypatch):
    monkeypatch.setattr("sparsemc.fitting.blend.likelihood._TOL", 1e-8)
    monkeypatch.setattr("sparsemc.fitting.blend.likelihood._MOST_STEPS", 100)
    random = np.random.default_rng(0)
    terms, logs = random.exponential(size=(300, 12, 2)), random.normal(size=(300, 12, 1))
    odds = (terms @ [3, 0.5] * np.exp(0.4 * logs[..., 0])) ** 2
    chosen = np.array([random.multinomial(2, own / own.sum()) for own in odds], float)
    shares = random.dirichlet([1, 1], 300)
    likelihood = Likelihood(
        terms, logs, np.zeros((300, 12)), chosen, np.ones((300, 12), bool), shares, np.ones(2)
    )
    found, _ = likelihood.maximised(likelihood.usual, np.ones(6, bool))
    best = minimize(likelihood._cost, likelihood.usual, method="Powell", options={"ftol": 1e-8})
    assert likelihood._cost(found) <= best.fun + 0.01
    assert found[0] > 2 * found[1]


def test_parts_that_earn_nothing_are_dropped():
    mask = plant(1500, 200, density=0.05, skew=1.0).mask
    model = smc.fit(pd.DataFrame(np.argwhere(mask), columns=["user", "item"]))
    assert (model.rank, list(model.options["blend"]["terms"])) == (0, ["popularity"])
    assert not model.estimate.blend.link_gains.size


def test_what_comes_next_is_learned():
    random = np.random.default_rng(0)
    steps = np.cumsum(random.choice([1, 1, 1, 37], (600, 8)), axis=1) + random.integers(150, size=(600, 1))
    times = START + DAY * (np.arange(8) + random.uniform(0, 100, (600, 1)))
    log = pd.DataFrame(
        {"user": np.repeat(np.arange(600), 8), "item": steps.ravel() % 150, "time": times.ravel()}
    )
    train, test = smc.split(log, by="last")
    ordered, plain = (smc.fit(train, split=split) for split in ("last", "random"))
    assert smc.evaluate(ordered, test, top=1).ndcg > 0.65 > 0.4 > smc.evaluate(plain, test, top=1).ndcg
    assert ordered.recommend(given=[90, 20], top=1)["col"].to_pylist() == [21]
    assert ordered.recommend(given=[20, 90], top=1)["col"].to_pylist() == [91]


def test_fashion_and_thin_last_days_do_not_erase_taste():
    random = np.random.default_rng(0)
    users, days = (
        random.integers(400, size=6000),
        np.append(random.uniform(0, 90, 5900), random.uniform(90, 100, 100)),
    )
    items = [
        f"g{user % 4}_{int(day / 2 + random.normal(0, 1.5))}" for user, day in zip(users, days, strict=True)
    ]
    log = pd.DataFrame({"user": [f"u{user}" for user in users], "item": items, "time": START + DAY * days})
    assert own_taste(smc.fit(log).recommend(top=5)) > 0.95


def test_a_models_options_give_the_same_model_on_dask(client, tmp_path, small_blocks):
    with smc.runtime(client=client, scratch=tmp_path):
        again = smc.fit(shop(), "ranking", **shop_model().options)
        assert again.recommend(["c0007"])["col"] == shop_model().recommend(["c0007"])["col"]
        assert smc.fit(shop()).options["blend"]["terms"].keys() == again.options["blend"]["terms"].keys()


def test_links_are_narrower_and_from_fewer_rows_where_memory_is_short(small_blocks, monkeypatch):
    monkeypatch.setattr(together, "_room", lambda: 12_000)
    model = smc.fit(tastes(), "ranking", blend={"terms": {"neighbours": [1] * 4, "popularity": [1e-6] * 4}})
    assert model.estimate.blend.links.cols.shape == (80, 12)
    assert together.link_sample(smc.ingest(tastes())).entries <= 1500
    assert own_taste(model.recommend(top=3)) == 1


def test_a_bot_changes_few_lists():
    log = tastes()[["user", "item"]]
    bot = pd.DataFrame({"user": "bot", "item": log.item.unique()})
    model = smc.fit(pd.concat([log, bot]))
    assert own_taste(model.recommend(log.user.unique(), top=5)) > 0.99
    assert np.isfinite(dense(model)).all()


def test_a_models_options_give_the_same_model_without_times():
    log = tastes().drop(columns="time")
    model = smc.fit(log)
    assert smc.fit(log, "ranking", **model.options).recommend() == model.recommend()
