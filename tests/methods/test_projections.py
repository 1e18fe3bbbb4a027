import numpy as np
import pytest

import sparsemc as smc
from sparsemc.methods import Debiased, Projection
from tests.samples import dense, plant, relative, truncate

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize("rank", [1, 3, 20])
def test_literal_is_equation_3(rank):
    problem = plant(noise=0.3, skew=0.8)
    expected = truncate(problem.zero_filled, rank) / truncate(problem.mask.astype(float), 1)
    assert relative(dense(smc.fit(problem.observed, Debiased(rank=rank, literal=True))), expected) < 1e-5


def test_literal_takes_any_positive_weights():
    problem, rows, cols = plant(), np.linspace(0.5, 1, 120), np.linspace(1, 0.3, 80)
    model = smc.fit(problem.observed, Debiased(rank=3, literal=True, weights=(rows, cols)))
    assert relative(dense(model), truncate(problem.zero_filled, 3) / np.outer(rows, cols)) < 1e-5


def test_literal_refuses_separate_components():
    with pytest.raises(smc.InputError, match="3 separate components"):
        smc.fit(np.where(np.eye(3), 1.0, np.nan), Debiased(rank=1, literal=True))


@pytest.mark.parametrize("trim", [False, True])
def test_projection_is_equation_2_rescaled(trim):
    problem = plant(density=0.2, skew=1)
    rows, cols = (
        degrees > 2 * degrees.mean() for degrees in (problem.mask.sum(axis=1), problem.mask.sum(axis=0))
    )
    kept = problem.zero_filled * ~(trim & (rows[:, None] | cols))
    model = smc.fit(problem.observed, Projection(rank=3, trim=trim))
    assert cols.any()
    assert problem.mask.any(axis=0).all()
    assert relative(dense(model), truncate(kept, 3) / problem.mask.mean()) < 1e-5


def test_the_safe_default_follows_its_recipe():
    problem = plant(cols=150, noise=0.3, skew=0.8)
    data = smc.ingest(problem.observed + 100 + np.arange(150))
    baseline = dense(smc.fit(data, Debiased(rank=1, smoothing=1, threshold="hard", gain=0)))
    rows, cols = problem.mask.sum(axis=1), problem.mask.sum(axis=0)
    root = np.sqrt(np.outer(rows + 0.5 * rows.mean(), cols + 0.5 * cols.mean()) / rows.sum())
    u, s, vt = np.linalg.svd(np.nan_to_num(problem.observed + 100 + np.arange(150) - baseline) / root)
    model = smc.fit(data, Debiased(rank=3, smoothing=0.5, threshold="soft", gain=1.5))
    assert relative(dense(model) - baseline, 1.5 * (u[:, :3] * (s[:3] - s[3]) @ vt[:3]) / root) < 1e-3


@pytest.mark.parametrize(
    "method", [Projection(), Debiased(literal=True), Debiased(threshold="hard")], ids=repr
)
def test_the_planted_rank_is_found(method):
    assert smc.fit(plant(400, 300, rank=4, density=0.5).observed, method).rank == 4


@pytest.mark.parametrize("skew", [0, 0.9])
def test_the_default_is_near_literal_on_planted_data(skew):
    problem = plant(1000, 1000, density=0.15, skew=skew)
    data = problem.ingest()
    literal = problem.error(smc.fit(data, Debiased(rank=3, literal=True)))
    assert problem.error(smc.fit(data, Debiased())) < 1.15 * literal
    assert literal < problem.error(smc.fit(data, Projection(rank=3)))


def test_noise_gets_no_factors():
    assert smc.fit(plant(300, 200, noise=1000).observed, Debiased()).rank == 0


@pytest.mark.parametrize(("name", "most"), [("movielens", 0.852), ("movietweetings", 1.545)])
def test_real_ratings(real_split, name, most):
    train, test = real_split(name)
    assert smc.evaluate(smc.fit(train, Debiased()), test).rmse <= most


def test_a_tuned_max_norm_bound_is_as_good_as_the_best_stated_one():
    """A loose bound has many minimisers, so a trial says little unless it finds the one that the fit will."""
    random = np.random.default_rng(1)
    truth = np.outer(*random.standard_normal((2, 500)))
    noisy = truth + 1.5 * random.standard_normal(truth.shape)
    data = smc.ingest(np.where(random.random(truth.shape) < 0.05, noisy, np.nan))
    tuned, *stated = (
        relative(dense(smc.fit(data, "maxnorm", rank=1, centred=False, max_iter=75, alpha=alpha)), truth)
        for alpha in (None, 3, 5)
    )
    assert tuned < 1.05 * min(stated)
