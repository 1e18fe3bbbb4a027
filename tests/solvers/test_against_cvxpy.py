"""Each convex method reaches the objective that CVXPY does, worked out here from its dense predictions."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import log_expit, log_ndtr

import sparsemc as smc
from tests.samples import dense, plant

pytestmark = pytest.mark.usefixtures("small_blocks")


def nuclear_norm(matrix):
    return np.linalg.svd(matrix, compute_uv=False).sum()


def least(objective, *rules):
    return cp.Problem(cp.Minimize(objective), rules).solve(solver="CLARABEL")


def misfit(problem, matrix):
    return np.sum((problem.mask * (matrix - problem.zero_filled)) ** 2) / 2


def squares(problem, x):
    return cp.sum_squares(cp.multiply(problem.mask, x - problem.zero_filled)) / 2


@pytest.mark.parametrize(("skew", "penalty"), [(0, 0.05), (0.7, 1.0), (0, 50.0)])
def test_penalised_nuclear_and_burer_monteiro(skew, penalty):
    problem, x = plant(22, 15, 2, 0.6, 0.3, skew), cp.Variable((22, 15))
    best = least(squares(problem, x) + penalty * cp.normNuc(x))
    for name, options in (("nuclear", {}), ("burer-monteiro", {"rank": 14})):
        model = smc.fit(problem.observed, name, penalty=penalty, **options)
        reached = misfit(problem, dense(model)) + penalty * nuclear_norm(dense(model))
        assert reached == pytest.approx(best, rel=1e-4)
        assert model.metrics["objective"] == pytest.approx(reached, rel=1e-4)
        assert 0.97 * best <= model.metrics["lower_bound"] <= best * (1 + 1e-5)
    assert model.metrics["certified"]


def test_too_low_a_rank_is_not_certified():
    found = smc.fit(plant(22, 15, 4, 0.6).observed, "burer-monteiro", penalty=0.5, rank=2).metrics
    assert (found["converged"], found["certified"], found["gradient_norm"] > 0.6) == (True, False, True)


@pytest.mark.parametrize("radius", [5.0, 30.0])
def test_constrained_nuclear(radius):
    problem, x = plant(22, 15, 2, 0.6, 0.3, 0.5), cp.Variable((22, 15))
    best = least(squares(problem, x), cp.normNuc(x) <= radius)
    model = smc.fit(problem.observed, "nuclear", radius=radius)
    assert misfit(problem, dense(model)) == pytest.approx(best, rel=1e-3)
    assert nuclear_norm(dense(model)) <= radius * (1 + 1e-5)
    assert model.metrics["lower_bound"] <= best * (1 + 1e-5)


@pytest.mark.parametrize(("alpha", "rank"), [(0.8, 2), (3.0, 1)])
def test_onebit_with_a_bound_on_every_cell(alpha, rank):
    problem, x = plant(18, 14, 2, 0.6, 0.5), cp.Variable((18, 14))
    signs, radius = np.sign(problem.zero_filled), alpha * np.sqrt(rank * 18 * 14)
    best = least(
        cp.sum(cp.logistic(-cp.multiply(signs, x))[problem.mask]), cp.normNuc(x) <= radius, cp.abs(x) <= alpha
    )
    model = smc.fit(np.sign(problem.observed), "onebit", alpha=alpha, rank=rank)
    values = model.estimate.values
    unclipped = np.asarray(values.left) @ values.right[:-1].T
    assert -log_expit(signs * dense(model))[problem.mask].sum() == pytest.approx(best, rel=1e-3)
    assert nuclear_norm(unclipped) <= radius * (1 + 1e-5)
    assert model.metrics["violation"] == pytest.approx(max(np.abs(unclipped).max() - alpha, 0), abs=1e-5)
    assert (model.metrics["violation"] <= 1e-3 * alpha, np.abs(dense(model)).max() <= alpha) == (True, True)
    assert 0.95 * best <= model.metrics["lower_bound"] <= best * (1 + 1e-5)


def test_probit_meets_its_optimality_condition():
    """CVXPY has no exact probit, so the tangent's least value in the ball is checked densely."""
    problem = plant(30, 20, 2, 0.6, 0.5)
    model = smc.fit(np.sign(problem.observed), "onebit", link="probit", noise=0.5, alpha=20, radius=15)
    signs, x = np.sign(problem.zero_filled), dense(model)
    costs = [-log_ndtr(signs * (x + step) / 0.5) * problem.mask for step in (0, 1e-6)]
    gradient = (costs[1] - costs[0]) / 1e-6
    assert np.sum(gradient * x) + 15 * np.linalg.norm(gradient, 2) < 1e-3 * costs[0].sum()


def dual_max_norm(error, *rules):
    p, q = cp.Variable(error.shape[0]), cp.Variable(error.shape[1])
    return least(
        (cp.sum(p) + cp.sum(q)) / 2, cp.bmat([[cp.diag(p), error], [error.T, cp.diag(q)]]) >> 0, *rules
    )


def best_weights(mask):
    u, s, vt = np.linalg.svd(mask.astype(float))
    return s[0] * np.outer(u[:, 0], vt[0])


@pytest.mark.parametrize(
    ("name", "alpha"),
    [("maxnorm", 0.5), ("maxnorm", 1.5), ("maxnorm-projection", 0.3), ("maxnorm-projection", 1.0)],
)
def test_the_max_norm_pair_brackets_the_optimum(name, alpha):
    problem, gram = plant(16, 12, 2, 0.6, 0.5, 0.4), cp.Variable((28, 28), PSD=True)
    where = problem.mask if name == "maxnorm" else np.ones((16, 12))
    best = dual_max_norm(problem.zero_filled - cp.multiply(where, gram[:16, 16:]), cp.diag(gram) <= alpha)
    model = smc.fit(problem.observed, name, alpha=alpha)
    lower, upper = model.metrics["lower_bound"], model.metrics["objective"]
    assert 0.99 * best <= lower <= best <= upper <= 1.01 * best
    x = dense(model) * (1 if name == "maxnorm" else best_weights(problem.mask))
    assert dual_max_norm(problem.zero_filled - where * x) <= upper * (1 + 1e-4)
    assert least(cp.max(cp.diag(gram)), gram[:16, 16:] == x) <= alpha * (1 + 1e-4)


def test_diagnose_brackets_the_max_norm_parameters():
    problem = plant(16, 12, density=0.6, skew=0.4)
    found, weights = smc.diagnose(problem.observed, max_norm=True), best_weights(problem.mask)
    exact = (
        dual_max_norm(1 - problem.mask / weights),
        dual_max_norm(problem.mask - weights) / np.sqrt(16 * 12),
    )
    for bounds, value in zip((found.lambda_tilde, found.lambda_max), exact, strict=True):
        assert 0.99 * value <= bounds.lower <= value * (1 + 1e-6) <= bounds.upper <= 1.01 * value
    assert found.lambda_max.lower <= found["lambda"]
