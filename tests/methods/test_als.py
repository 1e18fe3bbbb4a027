import numpy as np
import pytest

import sparsemc as smc
from sparsemc.methods import ALS, ImplicitALS
from tests.samples import dense, plant, relative

pytestmark = pytest.mark.usefixtures("small_blocks")


def dense_als(target, weights, rank, row_penalty, col_penalty):
    def solve(other, target, weights, penalty):
        hessians = np.einsum("ij,jk,jl->ikl", weights, other, other, optimize=True) + penalty[
            :, None, None
        ] * np.eye(rank)
        return np.linalg.solve(hessians, ((weights * target) @ other)[..., None])[..., 0]

    right = np.random.default_rng(0).standard_normal((target.shape[1], rank))
    for _ in range(400):
        left = solve(right, target, weights, row_penalty)
        right = solve(left, target.T, weights.T, col_penalty)
    return left @ right.T


def penalties(mask, penalty, per_entry):
    return (penalty * mask.sum(axis=axis) ** per_entry for axis in (1, 0))


@pytest.mark.parametrize(("penalty", "per_entry"), [(2.0, False), (0.05, True)])
def test_als_solves_its_formula(penalty, per_entry):
    problem = plant(noise=0.2, skew=0.5)
    model = smc.fit(
        5 * problem.observed, ALS(rank=3, penalty=penalty, per_entry=per_entry), tol=0, max_iter=60
    )
    expected = dense_als(
        5 * problem.zero_filled, problem.mask * 1.0, 3, *penalties(problem.mask, penalty, per_entry)
    )
    assert relative(dense(model), expected) < 1e-4


@pytest.mark.parametrize(("penalty", "per_entry"), [(5.0, False), (0.1, True)])
def test_implicit_als_solves_its_formula(penalty, per_entry):
    counts = np.floor(np.maximum(2 * plant().truth, 0)) + np.eye(120, 80) + np.eye(120, 80, -40)
    method = ImplicitALS(rank=4, penalty=penalty, alpha=2, per_entry=per_entry)
    model = smc.fit(np.where(counts, counts, np.nan), method, tol=0, max_iter=150)
    expected = dense_als(counts > 0, 1 + 2 * counts, 4, *penalties(counts > 0, penalty, per_entry))
    assert relative(dense(model), expected) < 1e-3


def test_no_penalty_recovers_a_planted_matrix_and_survives_rows_with_too_few_entries():
    problem = plant()
    assert problem.error(smc.fit(problem.observed, ALS(rank=3, penalty=0))) < 1e-4
    assert np.isfinite(dense(smc.fit(plant(density=0.03).observed, ALS(rank=20, penalty=0)))).all()


def test_a_huge_penalty_shrinks_the_factors_to_zero():
    assert np.abs(dense(smc.fit(plant().observed, ALS(rank=3, penalty=1e6), tol=0, max_iter=50))).max() < 1e-9


def test_left_to_itself_it_centres_and_finds_the_structure():
    problem = plant(300, 200, density=0.2, noise=0.3)
    model = smc.fit(problem.observed + 100, "als")
    assert model.options["centred"]
    assert relative(dense(model) - 100, problem.truth) < 0.2
    assert smc.fit(plant(300, 200, noise=1000).observed, "als").rank == 0
