import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.methods import Ranking
from tests.samples import dense, plant, relative


@pytest.mark.parametrize("threshold", ["hard", "soft"])
def test_scores_follow_the_recipe(small_blocks, threshold):
    mask = plant(skew=0.8).mask
    options = {"power": 0.25, "damping": 0.1, "popularity": 0.3, "threshold": threshold}
    model = smc.fit(np.where(mask, 7.0, np.nan), Ranking(rank=5, transform="binary", **options), tol=1e-8)
    rows, cols = (degrees + degrees.mean() for degrees in (mask.sum(axis=1), mask.sum(axis=0)))
    _, s, vt = np.linalg.svd(mask / np.outer(rows**0.5, cols**0.25))
    kept = (s[:5] ** 2 - (threshold == "soft") * s[5] ** 2) / (s[:5] ** 2 + 0.1 * s[0] ** 2)
    expected = (mask / cols**0.25) @ vt[:5].T * kept @ vt[:5] * cols**0.25 + 0.3 * mask.mean(axis=0)
    assert relative(dense(model), expected) < 1e-5


@pytest.mark.parametrize(("name", "least"), [("movielens", 0.280), ("movietweetings", 0.128)])
def test_the_default_on_real_logs(real_split, name, least):
    train, test = real_split(name)
    model = smc.fit(smc.ingest(train, value=False, time=False))
    assert model.method == "ranking"
    assert smc.evaluate(model, test).ndcg >= least


def test_raw_counts_do_not_spoil_the_lists(real_split):
    train, test = real_split("movielens")
    log = pd.read_csv(train).iloc[:, :2]
    model = smc.fit(log.assign(plays=np.random.default_rng(0).zipf(1.5, len(log))))
    assert (model.kind, model.options["transform"]) == ("counts", "binary")
    assert smc.evaluate(model, test).ndcg >= 0.28


@pytest.mark.parametrize("values", [True, False])
@pytest.mark.slow
def test_tastes_that_move(real_split, values):
    parts = (
        pd.read_csv(file, sep="::", engine="python", names=["user", "item", "rating", "time"])
        for file in real_split("movietweetings")
    )
    log = pd.concat(parts).sort_values("time")
    past, latest = log[:-2500], log[-2500:]
    last_week = past[past.time > past.time.max() - 7 * 86400].item.value_counts().index
    seen, gains, discounts = past.groupby("user").item.agg(set), [], 1 / np.log2(np.arange(2, 12))
    for user, items in latest[latest.user.isin(seen.index)].groupby("user").item.agg(set).items():
        offered = [item for item in last_week[:300] if item not in seen[user]][:10]
        gains.append(discounts @ [item in items for item in offered] / discounts[: len(items)].sum())
    model = smc.fit(past if values else past.drop(columns="rating"))
    assert smc.evaluate(model, latest).ndcg > np.mean(gains)


@pytest.mark.parametrize("method", ["ranking", "implicit-als"])
def test_a_log_without_structure_does_as_well_as_popularity(method):
    train, test = smc.split(plant(800, 300, density=0.04, skew=1.2).observed, value=False)
    found = smc.evaluate(smc.fit(train, method), test)
    assert found.ndcg >= 0.98 * found.baseline_ndcg


def test_a_half_life_needs_times():
    with pytest.raises(smc.InputError, match="needs times"):
        smc.fit(np.eye(3), Ranking(half_life=60))
