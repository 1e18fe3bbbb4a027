import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import sparsemc as smc
from sparsemc.pattern.weights import best_weights
from tests.samples import dense, observe, plant, relative, truncate

pytestmark = pytest.mark.usefixtures("small_blocks")


@settings(max_examples=20)
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([0.03, 0.1, 0.6, 1]), st.integers(0, 99))
def test_figures_match_dense_oracles(rows, cols, density, seed):
    mask = np.random.default_rng(seed).random((rows, cols)) < density
    mask[0, 0] = True
    found, s = smc.diagnose(np.where(mask, 0.0, np.nan)), np.linalg.svd(mask.astype(float))[1]
    graph = scipy.sparse.block_array(
        [[None, scipy.sparse.csr_array(mask)], [scipy.sparse.csr_array(mask.T), None]]
    )
    empty = (~mask.any(axis=0)).sum() + (~mask.any(axis=1)).sum()
    assert found.components == connected_components(graph)[0] - empty
    assert found.nu == pytest.approx(np.sqrt(max(mask.sum(axis=0).max(), mask.sum(axis=1).max())))
    assert [found.sigma1, found.lambda_] == pytest.approx([s[0], s[1:2].sum()], rel=1e-4, abs=1e-6)


def test_lambda_for_any_positive_weights():
    problem, random = plant(skew=0.8), np.random.default_rng(1)
    rows, cols = random.uniform(0.3, 1, 120), random.uniform(0.3, 1, 80)
    expected = np.linalg.norm(problem.mask - np.outer(rows, cols), 2)
    assert smc.diagnose(problem.observed, weights=(rows, cols))["lambda"] == pytest.approx(expected, rel=1e-4)
    assert smc.diagnose(np.ones((9, 7)), weights=(np.ones(9), np.ones(7)))["lambda"] < 1e-6
    for bad in ((-rows, cols), (rows, cols[1:])):
        with pytest.raises(smc.InputError, match="weights must be"):
            smc.diagnose(problem.observed, weights=bad)


def test_tiny_entries_of_the_best_w_are_right_too():
    mask = np.zeros((48, 48))
    mask[:40, :40] = 1
    for k in range(40, 48):
        mask[k, k - 1 : k + 1] = 1
    weights, power = best_weights(smc.ingest(np.where(mask, 1.0, np.nan))), np.ones(48)
    for _ in range(200):
        power = mask.T @ (mask @ power)
        power /= np.linalg.norm(power)
    assert power.min() < 1e-20
    assert np.allclose(np.outer(weights.rows, weights.cols) / np.outer(mask @ power, power), 1, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_of_theorem_2_1_holds(seed):
    random = np.random.default_rng(seed)
    truth = np.outer(random.choice([-1.0, 1.0], 300), random.choice([-1.0, 1.0], 200))
    problem = observe(truth, plant(300, 200, density=0.6, skew=0.3, seed=seed).mask, 0.1)
    data, largest = problem.ingest(), np.abs(problem.truth).max()
    found, w = smc.diagnose(data, noise=0.1, largest=largest), truncate(problem.mask.astype(float), 1)
    error = np.linalg.norm(
        w * (dense(smc.fit(data, smc.methods.Debiased(rank=1, literal=True))) - problem.truth)
    )
    noise_term = 4 * np.sqrt(2) * found.nu * 0.1 * np.sqrt(np.log(500))
    assert found.bound == pytest.approx(2 * np.sqrt(2) * found.lambda_ * largest + noise_term)
    assert relative(np.outer(found.weights.rows, found.weights.cols), w) < 1e-3
    assert found.bound_informative
    # An estimate of zeros would break the bound.
    assert error < found.bound < np.linalg.norm(w * truth)


def test_uniform_sampling_has_normalised_figures_near_one(caplog):
    found = smc.diagnose(plant(400, 400, density=0.1).observed, rank=20)
    assert 1 < found.lambda_normalised < np.sqrt(2)
    assert 0.7 < found.nu_normalised < 1
    assert "as even as a random one" in found.meaning
    assert "bound says nothing" in caplog.text


def test_movietweetings_training_set_has_392_components(real_split):
    assert smc.diagnose(real_split("movietweetings")[0]).components == 392


def test_the_bound_says_that_it_assumes_no_noise():
    full = np.outer(np.arange(1.0, 31), np.ones(20)) + np.random.default_rng(0).normal(0, 1, (30, 20))
    assert "without noise" in smc.diagnose(full).meaning
    assert "under 0%" not in smc.diagnose(full).meaning
    assert "with noise 0.1" in smc.diagnose(full, noise=0.1).meaning


def test_in_a_mask_true_is_observed():
    mask = np.random.default_rng(0).random((30, 20)) < 0.3
    assert smc.diagnose(mask).entries == mask.sum()
    assert smc.diagnose(mask).lambda_ == pytest.approx(smc.diagnose(np.where(mask, 1, np.nan)).lambda_)
