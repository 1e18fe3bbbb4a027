import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsemc as smc
from sparsemc.matrix.block import Block
from sparsemc.solvers.losses import Link
from tests.samples import dense, plant, relative, truncate


@given(st.sampled_from(["logit", "probit"]), st.floats(-1e4, 1e4))
def test_a_link_is_stable_far_into_its_tails(name, fitted):
    link, block, step = (
        Link(name),
        Block(np.array([0, 1]), np.zeros(1, np.uint32), np.ones(1)),
        1e-5 * (1 + abs(fitted)),
    )
    low, high = (link.costs(block, np.array([fitted + side * step]))[0] for side in (-1, 1))
    assert link.gradients(block, np.array([fitted]))[0] == pytest.approx(
        (high - low) / (2 * step), rel=1e-4, abs=1e-9
    )
    assert 0 < link.hessian_diagonal(block, np.array([fitted]))[0] < 1.01


def test_every_spelling_of_signs_gives_one_model(cli, tmp_path):
    problem, tables = plant(40, 30, 1, 0.6, 0.3), []
    for yes, no, options in (
        ("1", "0", ()),
        ("1", "-1", ()),
        ("TRUE", "false", ()),
        ("5", "3", ("--threshold", 3)),
    ):
        lines = (
            f"u{i},i{j},{yes if problem.observed[i, j] > 0 else no}\n" for i, j in np.argwhere(problem.mask)
        )
        (tmp_path / "votes.csv").write_text("".join(lines))
        job = (
            "fit",
            "votes.csv",
            "--model",
            "m",
            "--overwrite",
            "--method",
            "onebit",
            "--radius",
            60,
            "--alpha",
            9,
        )
        assert cli(*job, *options).status == 0
        tables.append(smc.predict("m", "votes.csv").to_pandas())
    assert all(table.equals(tables[0]) for table in tables)
    assert "fit with a --threshold" in cli(*job).err
    table, truth = tables[0], problem.observed[problem.mask] > 0
    assert np.allclose(table.probability, 1 / (1 + np.exp(-table.value)))
    found = cli("evaluate", "m", "votes.csv", "--json").json
    assert found["accuracy"] == pytest.approx(np.mean((table.value > 0) == truth))
    assert found["log_loss"] == pytest.approx(
        -np.log(np.where(truth, table.probability, 1 - table.probability)).mean()
    )


def test_onebit_beats_biases_on_real_ratings(real_split):
    train, test = real_split("movielens")
    found = smc.evaluate(smc.fit(train, "onebit", threshold=3.5016), test)
    assert found.log_loss < 0.99 * found.baseline_log_loss
    assert found.accuracy > found.baseline_accuracy > 0.7


def test_onebit_is_within_its_error_bound():
    truth = np.outer(*np.random.default_rng(0).uniform(-1, 1, (2, 100)))
    signs = np.sign(truth + 0.5 * np.random.default_rng(1).standard_normal(truth.shape))
    model = smc.fit(signs, "onebit", link="probit", noise=0.5, alpha=1, radius=np.linalg.norm(truth))
    assert np.mean((dense(model) - truth) ** 2) < min(model.metrics["error_bound"], 0.2 * np.mean(truth**2))


def drifting(periods=8, density=0.25, seed=0):
    random = np.random.default_rng(seed)
    left, right, lines = random.standard_normal((100, 2)), random.standard_normal((60, 2)), []
    for period in range(1, periods + 1):
        right = right + 0.25 * random.standard_normal(right.shape)
        truth = left @ right.T
        row, col = np.nonzero(random.random(truth.shape) < density)
        value = truth[row, col] + random.standard_normal(len(row))
        lines.append(pd.DataFrame({"row": row, "col": col, "value": value, "time": period}))
    return truth, pd.concat(lines)


def test_dynamic_weighs_every_repeat(small_blocks):
    _, log = drifting(3, density=1)
    expected = truncate(np.average(log.value.to_numpy().reshape(3, 100, 60), 0, [1 / 5, 1 / 3, 1]), 2)
    model = smc.fit(log, "dynamic", rank=2, kappa=2, alpha=100)
    assert relative(dense(model), expected) < 1e-3
    assert relative(model.fold_in(log[log.row == 0]).predict(0, range(60)), expected[0]) < 1e-3


def test_dynamic_learns_kappa_and_beats_both_baselines():
    truth, log = drifting()
    learned, *baselines = (
        smc.fit(log, "dynamic", rank=2, alpha=30, kappa=kappa) for kappa in (None, 0, np.inf)
    )
    assert 0 < learned.options["kappa"] < np.inf
    assert all(relative(dense(learned), truth) < 0.85 * relative(dense(other), truth) for other in baselines)


def test_the_entry_bound_of_dynamic_binds_unobserved_cells():
    _, log = drifting(1, density=0.5)
    model = smc.fit(log, "dynamic", rank=2, kappa=0, alpha=2)
    values, free = model.estimate.values, dense(smc.fit(log, "dynamic", rank=2, kappa=0, alpha=100))
    assert np.abs(np.asarray(values.left) @ np.asarray(values.right).T).max() < 2.01 < 4 < np.abs(free).max()
    shrunken = free * 2 / np.abs(free).max()
    assert model.metrics["objective"] < 0.8 * np.sum((shrunken[log.row, log.col] - log.value) ** 2) / 2


def test_dynamic_needs_times():
    with pytest.raises(smc.InputError, match="needs times"):
        smc.fit(plant().observed, "dynamic")


def test_dynamic_follows_drift_under_nightly(site):
    truth, log = drifting()
    for period in (5, 6, 7, 8):
        log[log.time == period if period > 5 else log.time <= 5].to_parquet(site.logs / f"{period}.parquet")
        assert site.night(method="dynamic", rank=2, kappa=1, alpha=30).published
    assert relative(dense(smc.load(site.home)), truth) < 0.3


def test_biases_beyond_the_bound_end_the_fit_with_a_violation_and_no_gap():
    signs = np.where(np.random.default_rng(0).random((30, 20)) < 0.9, 1.0, -1.0)
    model = smc.fit(signs, "onebit", alpha=0.5, radius=0.0, centred=True, link="probit")
    assert model.iterations < 200
    assert model.metrics["violation"] > 0.5
    assert (model.metrics["gap"], model.metrics["error_bound"]) == (None, None)
    assert dense(model).max() == pytest.approx(0.5)


def test_a_single_time_leaves_the_period_open():
    log = pd.DataFrame({"row": [1, 2], "col": 1, "value": [1.0, 2.0], "time": 1_700_000_000})
    assert "period" not in smc.fit(log, "dynamic", rank=1, kappa=1, alpha=4).options
