import numpy as np
import pytest

from sparsemc.matrix.state import ColumnState
from sparsemc.solvers.alternating import FactorLayout
from sparsemc.solvers.regressions import Regressions, Weighing
from tests.samples import plant, relative

WIDTH, RIDGE, NOISE = 8, 0.7, 0.3


@pytest.mark.parametrize("room", [1 << 30, 2000])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_either_side_is_the_posterior_that_dense_algebra_gives(cut_up, always_threads, room, side, weighted):
    problem, random = plant(noise=0.5, skew=0.5), np.random.default_rng(0)
    view = problem.ingest().view
    cut_up(room)
    as_own, as_other = (view.by_row, ColumnState.of)[:: 1 - 2 * side]
    col_weights = random.uniform(0.3, 3, 80).astype(np.float32) if weighted else np.ones(80)
    weights, values = (m.T if side else m for m in (problem.mask * col_weights, problem.zero_filled))
    start, features = random.standard_normal((2, len(values), WIDTH), np.float32)
    z, z_variance = random.random((2, values.shape[1], WIDTH), np.float32) - np.float32([[[0.5]], [[0]]])
    coefficients = random.standard_normal((WIDTH, WIDTH), np.float32)

    regressions = Regressions(
        view,
        as_other(z),
        FactorLayout(WIDTH, biased=False).terms(side, RIDGE),
        Weighing(ColumnState.of(col_weights) if weighted else None),
        as_other(z_variance),
        NOISE,
        as_own(features),
        coefficients,
    )
    solved = regressions.improve(regressions.improve(as_own(start), steps=12).means, steps=12)

    doubts = weights @ z_variance
    hessians = np.einsum("ij,jk,jl->ikl", weights, z, z) + (doubts + RIDGE)[:, None] * np.eye(WIDTH)
    pulls = (weights * values) @ z + RIDGE * features @ coefficients
    variances = NOISE / np.diagonal(hessians, axis1=1, axis2=2)
    assert relative(np.asarray(solved.means), np.linalg.solve(hessians, pulls[..., None])[..., 0]) < 1e-4
    assert relative(solved.variances[:, :WIDTH], variances) < 1e-5
    means = np.asarray(solved.means, float)
    errors = (values - means @ z.T) ** 2 + means**2 @ z_variance.T + variances @ (z**2 + z_variance).T
    assert solved.loss == pytest.approx(np.sum(weights * errors), rel=1e-5)
    assert np.array_equal(solved.tallies[:, 1], np.count_nonzero(weights, axis=1))
