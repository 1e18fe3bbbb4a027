import functools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import sparsemc as smc
from sparsemc.kernels.smoothing import smooth_rows
from sparsemc.model.value_map import ValueMap
from tests.samples import DAY, START


def planted(seed, rows=1000, cols=300, count=44_000):
    """Return distinct cells of a matrix of rank 3 whose entries have a variance of 1."""
    random = np.random.default_rng(seed)
    user, item = np.divmod(random.choice(rows * cols, count, replace=False), cols)
    left, right = random.standard_normal((rows, 3)), random.standard_normal((cols, 3))
    return random, pd.DataFrame(
        {"user": user, "item": item, "value": np.sum(left[user] * right[item], 1) / 3**0.5}
    )


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("seed", range(3))
def test_spend_is_predicted_better_than_by_its_mean_and_above_zero(seed):
    random, log = planted(seed)
    log["value"] = np.exp(3 + log.value + 0.5 * random.standard_normal(len(log)))
    train, test = log[:40_000], log[40_000:]
    model = smc.fit(train, "bayes")
    found = model.predict_table(test.user, test.item).to_pandas()
    assert model.options["power"] == 0
    assert rmse(found.value - test.value.array) < 0.95 * rmse(train.value.mean() - test.value)
    assert found.low.min() > 0
    assert found.value.sum() == pytest.approx(test.value.sum(), rel=0.1)
    assert np.median((found.high - found.value) / (found.value - found.low)) > 1.3
    assert 0.87 < smc.evaluate(model, test).coverage < 0.93
    folded = model.fold_in(train[train.user < 50])
    assert np.allclose(folded.predict(range(50), 7), model.predict(range(50), 7), rtol=0.05)


def test_counts_with_many_zeros_are_never_negative():
    random, log = planted(0)
    log["value"] = random.poisson(np.exp(log.value.clip(-4, 4) - 0.5))
    train, test = log[:40_000], log[40_000:]
    found = smc.fit(train, "bayes").predict_table(test.user, test.item).to_pandas()
    assert found.low.min() >= 0
    assert found.value.mean() == pytest.approx(test.value.mean(), rel=0.1)
    assert rmse(found.value - test.value.array) < 0.85 * test.value.std()


def test_values_that_are_even_are_not_mapped():
    random, log = planted(0, 300, 100, 9000)
    log["value"] += 10 + 0.3 * random.standard_normal(len(log))
    assert "power" not in smc.fit(log, "bayes").options
    with pytest.raises(smc.InputError, match="0 or more"):
        smc.fit(log.assign(value=log.value - 10), "bayes", power=0.5)


@pytest.mark.parametrize("power", [0, 0.5])
def test_a_mapped_mean_is_the_integral(power):
    value_map = ValueMap(power, 20.0, 0.01, 0.0, 1e9)
    exact = integrate.quad(lambda z: value_map.to_values(np.array(1.5 + 0.4 * z)) * stats.norm.pdf(z), -9, 9)[
        0
    ]
    assert value_map.mean(np.array([1.5]), np.array([0.4])) == pytest.approx(exact, rel=1e-3)


def test_smoothing_is_a_weighted_mean_and_a_line():
    random, scales = np.random.default_rng(0), np.array([0.05, 0.5])
    times, misses, asked = (
        np.sort(random.random(30)),
        random.normal(size=30),
        np.array([-0.1, 0.3, 0.31, 1.05]),
    )
    means, doubts = smooth_rows(
        np.array([0, 0, 30]), times, misses, np.array([0, 0, 4]), asked, scales, 2.0, 0.0
    )
    weights = np.exp(-np.abs(asked[:, None] - times) / scales[:, None, None])
    assert np.allclose(means[:, :2].T, weights @ misses / (weights.sum(axis=2) + 2))
    assert np.allclose(doubts.T, 2 / (weights.sum(axis=2) + 2))
    assert np.allclose(means[:, 2], np.polyfit(times, misses, 1)[0] * (asked - times.mean()))


@functools.cache
def drifting(kind):
    random, log = planted(1)
    share = np.sort(random.random(len(log)))
    drifts = {
        "all": lambda: 3.5 * share,
        "columns": lambda: 3.5 * random.normal(size=300)[log.item] * (share - 0.5),
        "rows": lambda: 3.5 * random.normal(size=1000)[log.user] * (share - 0.5),
        "noise": lambda: share * random.normal(size=len(log)),
        "none": lambda: 0,
    }
    value = log.value + drifts[kind]() + 0.4 * random.standard_normal(len(log))
    return log.assign(value=value, time=START + (share * 300 * DAY).astype(int))


@pytest.mark.parametrize("kind", ["all", "columns", "rows", "noise", "none"])
def test_intervals_hold_for_the_latest_tenth(kind):
    train, test = drifting(kind)[:39_600], drifting(kind)[39_600:]
    model = smc.fit(train, "bayes")
    found = smc.evaluate(model, test)
    assert 0.87 <= found.coverage <= 0.93
    assert ("drift" in model.options) == (kind != "none")
    assert (
        found.rmse
        < (1.01 if kind in ("noise", "none") else 0.7)
        * smc.evaluate(smc.fit(train, "bayes", time=False), test).rmse
    )


def test_a_pair_is_predicted_at_its_time_and_otherwise_at_the_latest(tmp_path):
    log = drifting("all")
    smc.fit(log, "bayes").save(tmp_path / "model")
    model, pairs = smc.load(tmp_path / "model"), log[:200]
    early, latest = model.predict(pairs.user, pairs.item, pairs.time), model.predict(pairs.user, pairs.item)
    assert np.mean(latest - early) == pytest.approx(3.5, abs=0.15)
    assert np.allclose(model.predict(pairs.user, pairs.item, pd.to_datetime(pairs.time, unit="s")), early)
    assert np.allclose(smc.predict(model, pairs)["value"], early)
    assert np.allclose(smc.predict(model, pairs[["user", "item"]])["value"], latest)
    lists = model.recommend([0, 1]).to_pandas()
    assert np.allclose(lists.score, model.predict(lists.row, lists.col), atol=1e-4)
    folded = model.fold_in(log[log.user < 30])
    assert np.allclose(folded.predict(range(30), 5), model.predict(range(30), 5), atol=0.05)


def test_a_rows_day_has_a_bias_of_its_own():
    random, log = planted(2)
    day = random.integers(4, size=len(log))
    moods, days = random.normal(size=(1000, 4)), random.integers(300, size=(1000, 4))
    log["value"] += moods[log.user, day] + 0.4 * random.standard_normal(len(log))
    log["time"] = START + days[log.user, day] * DAY + random.integers(3600, size=len(log))
    timed, plain = (
        smc.evaluate(smc.fit(log[:40_000], "bayes", time=time), log[40_000:]) for time in (None, False)
    )
    assert timed.rmse < 0.7 * plain.rmse
    assert 0.87 <= timed.coverage <= 0.93


def test_drifting_nights_are_published(site):
    log = drifting("all")
    for number, part in enumerate((log[:30_000], log[30_000:32_000])):
        site.write(f"{number}.csv", part)
        assert site.night(method="bayes").published
    assert smc.evaluate(site.home, log[32_000:34_000]).rmse < 0.6
