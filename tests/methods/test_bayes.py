import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import sparsemc as smc
from sparsemc.fitting.preprocessing import preprocessed
from sparsemc.fitting.spectral import Projector
from sparsemc.matrix.state import ColumnState
from sparsemc.methods import Bayes
from sparsemc.methods.bayes_solver import BayesSolver
from tests.nights import ratings
from tests.samples import dense, observe, plant, relative


def coverage(model, cells, truth):
    table = model.predict_table(*np.nonzero(cells)).to_pandas()
    return np.mean((table.low <= truth[cells]) & (truth[cells] <= table.high))


@pytest.mark.parametrize(
    ("name", "rmse", "ndcg"), [("movielens", 0.816, 0.245), ("movietweetings", 1.520, 0.120)]
)
def test_the_default_on_real_ratings(real_split, name, rmse, ndcg):
    train, test = real_split(name)
    model = smc.fit(smc.ingest(train, time=False))
    found = smc.evaluate(model, test)
    assert "auto chose bayes" in model.metrics["reason"]
    assert found.rmse <= rmse
    assert 0.88 <= found.coverage <= 0.93
    assert found.ndcg >= ndcg


def test_a_row_is_the_posterior_that_dense_algebra_gives():
    problem = plant(noise=0.3)
    model = smc.fit(problem.observed, Bayes(rank=4, widen=1))
    rule, scaling, seen = model.estimate.folding.ridge, model.estimate.folding.scaling, problem.mask[7]
    z, target = (
        rule.columns[seen].astype(float),
        ((problem.observed[7] - scaling.centre[:-1]) / scaling.scale[:-1])[seen],
    )
    weights = np.ones(seen.sum()) if rule.weighing.col_weights is None else rule.weighing.col_weights[seen]
    prior = (np.asarray(rule.prior.features(model.seen)) @ rule.prior.coefficients)[7, :5]
    hessian = z[:, :5].T * weights @ z[:, :5] + np.diag(
        weights @ rule.posterior_variance[seen, :5] + rule.terms[1, :5]
    )
    expected = np.linalg.solve(
        hessian, z[:, :5].T @ (weights * (target - z[:, 5])) + rule.terms[1, :5] * prior
    )
    assert relative(model.estimate.values.left[7], expected) < 1e-4


@pytest.mark.parametrize(
    ("problem", "most"),
    [
        ({"rows": 500, "cols": 400, "rank": 5, "density": 0.15}, 1e-4),
        ({"rows": 400, "cols": 400, "rank": 40, "density": 0.5}, 1e-4),
        ({"rows": 1500, "cols": 1500, "rank": 5, "density": 0.0135}, 0.045),
    ],
    ids=["noiseless", "rank 40", "barely enough entries"],
)
def test_planted_matrices_are_recovered(problem, most):
    problem = plant(**problem)
    assert problem.error(smc.fit(problem.observed)) < most


@pytest.mark.parametrize("seed", range(2))
def test_noiseless_lognormal_factors_are_recovered(seed):
    random = np.random.default_rng(seed)
    truth = random.lognormal(0, 1, (600, 4)) @ random.lognormal(0, 1, (4, 500))
    problem = observe(truth, random.random(truth.shape) < 0.15)
    assert np.sqrt(np.mean((dense(smc.fit(problem.observed)) - truth) ** 2)) < 1e-3 * truth.std()


def test_pure_noise_costs_nothing_and_is_covered():
    random = np.random.default_rng(0)
    noise = random.standard_normal((400, 300))
    problem = observe(noise, random.random(noise.shape) < 0.08)
    model = smc.fit(problem.observed)
    assert problem.error(model, ~problem.mask) < 1.01
    assert 0.88 < coverage(model, ~problem.mask, noise) < 0.93


@pytest.mark.parametrize("typo", [999, 1e12])
def test_one_typo_among_ratings_is_capped_and_reported(typo, caplog):
    problem = plant(300, 200, density=0.15, noise=0.3)
    ratings, truth = (np.clip(np.rint(3 + values), 1, 5) for values in (problem.observed, problem.truth))
    clean = relative(dense(smc.fit(ratings)), truth)
    ratings[tuple(np.argwhere(problem.mask)[100])] = typo
    model = smc.fit(ratings)
    assert relative(dense(model), truth) < 1.1 * clean
    assert dense(model).max() <= 5
    assert model.metrics["capped"] == 1
    assert "1 extreme values were capped" in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_columns_in_different_units(seed):
    table = load_breast_cancer().data
    problem = observe(table, np.random.default_rng(seed).random(table.shape) > 0.2)
    model, rows, cols = smc.fit(problem.observed), *np.nonzero(~problem.mask)
    errors = [
        np.where(problem.mask, 0, guess - table)
        for guess in (dense(model), np.nanmean(problem.observed, axis=0))
    ]
    assert np.all(np.linalg.norm(errors[0], axis=0) < 1.05 * np.linalg.norm(errors[1], axis=0))
    worst = smc.evaluate(
        model, pd.DataFrame({"row": rows, "col": cols, "value": table[rows, cols]})
    ).by_column[0]
    assert worst.rmse == pytest.approx(np.linalg.norm(errors[0][:, worst.col]) / np.sqrt(worst.entries))


def test_a_survey_is_clipped_column_by_column():
    problem = plant(400, 10, rank=2, density=0.8, noise=0.3)
    survey = np.column_stack(
        [np.clip(np.rint(3 + 2 * problem.observed[:, :9]), 1, 5), 5e4 + 1e4 * problem.observed[:, 9]]
    )
    filled = dense(smc.fit(survey, "bayes"))
    assert (filled[:, :9].min(), filled[:, :9].max()) == (1, 5)
    assert relative(filled[:, 9] - 5e4, 1e4 * problem.truth[:, 9]) < 0.5


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("pattern", ["two components", "near a band", "far from a band"])
def test_intervals_hold_where_the_pattern_determines_little(pattern, noise):
    i, j = np.indices((400, 400))
    mask, cells = {
        "two components": ((i // 200 == j // 200) & plant(400, 400).mask, i // 200 != j // 200),
        "near a band": (abs(i - j) < 20, (abs(i - j) >= 20) & (abs(i - j) < 70)),
        "far from a band": (abs(i - j) < 20, abs(i - j) > 150),
    }[pattern]
    truth = plant(400, 400).truth
    model = smc.fit(observe(truth, mask, noise).observed, Bayes(rank=8), max_iter=40)
    assert coverage(model, cells, observe(truth, cells, noise).observed) > 0.85
    if pattern != "near a band":
        assert set(model.predict_table(*np.nonzero(cells))["basis"].to_pylist()) == {"col"}


def test_a_newcomer_is_not_extrapolated_from_rows_that_all_have_many_entries():
    model = smc.fit(ratings()[:14000], "bayes", rank=3)
    known = np.array([model.predict(row, model.col_ids) for row in model.row_ids.to_list()])
    assert np.abs(model.predict("new", model.col_ids) - known.mean(axis=0)).mean() < 0.1
    assert np.abs(model.predict(model.row_ids, "new") - known.mean(axis=1)).mean() < 0.1


def tall_with_large_columns(rows=6000, cols=60):
    """Rank 2, where three columns' values are four times the size of the others'."""
    random = np.random.default_rng(0)
    right = random.standard_normal((cols, 2))
    right[:3] *= 4
    truth = random.standard_normal((rows, 2)) @ right.T
    return observe(truth, random.random(truth.shape) < 0.25, noise=0.3)


@pytest.mark.parametrize("is_wide", [False, True])
def test_the_start_does_not_settle_on_single_large_columns(is_wide):
    observed = tall_with_large_columns(cols=200).observed
    prepared = preprocessed(smc.ingest(observed.T if is_wide else observed))

    def largest_share(projector):
        svd = projector.lanczos(8, 1e-3, 0).solve(300)
        return (np.asarray(svd.u if is_wide else svd.v)[:, 2:8] ** 2).max()

    assert largest_share(Projector.smoothed(prepared, 1.0, True)) > 0.8
    assert largest_share(Projector.whitened(prepared, True)) < 0.5


def test_a_noisy_column_takes_no_dimension_for_itself():
    problem = plant(rows=4000, cols=60, rank=3, density=0.4, noise=0.2)
    problem.observed[:, :6] += 1.5 * np.random.default_rng(5).standard_normal((4000, 6))
    spare, told = (problem.error(smc.fit(problem.observed, Bayes(rank=rank))) for rank in (14, 3))
    assert spare < min(1.1 * told, 0.12)


def test_a_start_from_some_rows_is_as_accurate_in_fewer_sweeps(small_blocks, monkeypatch):
    problem = plant(3000, 300, rank=6, density=0.1, noise=0.2, skew=1.0)
    data, method = problem.ingest(), Bayes(rank=10, widen=1)
    from_all = smc.fit(data, method)
    monkeypatch.setattr("sparsemc.methods.bayes_solver._SAMPLE_ENTRIES", 10_000)
    monkeypatch.setattr("sparsemc.methods.bayes_solver._SAMPLE_PER_COLUMN", 1)
    from_some = smc.fit(data, method)
    assert 2 * from_some.iterations < from_all.iterations
    assert problem.error(from_some) < 1.03 * problem.error(from_all)


def test_a_fit_notices_a_memorised_column_and_mends_it(monkeypatch):
    """Only a huge fit comes to this by itself, so a finished one is given a dimension for its first column."""
    problem, checked, repairs = tall_with_large_columns(), BayesSolver._checked, []

    def memorising(solver, state):
        if not repairs:
            columns, variances = np.asarray(state.columns), np.asarray(state.posterior_variance)
            columns[:, 5] = columns[0, :6] = variances[:, 5] = 0
            columns[0, 5] = 10
            state.row_variance[5] = 1
            state = dataclasses.replace(
                state, columns=ColumnState.of(columns), posterior_variance=ColumnState.of(variances)
            )
            rows = solver._rule(state).improve(solver._data.view, state.left, solver._features.rows, steps=8)
            state = dataclasses.replace(state, left=rows.means)
        state = checked(solver, state)
        repairs.append(state.repairs)
        return state

    monkeypatch.setattr(BayesSolver, "_checked", memorising)
    model = smc.fit(problem.observed, Bayes(rank=6, widen=1))
    assert repairs == [1, 1]
    assert problem.error(model, np.s_[:, 0]) < 0.1
    assert "overfit_columns" not in model.metrics
