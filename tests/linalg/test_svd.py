import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group

import sparsemc as smc
from sparsemc.linalg.lanczos import Lanczos
from sparsemc.linalg.operator import LowRank, Operator
from tests.samples import plant, relative

pytestmark = pytest.mark.usefixtures("small_blocks")


def with_spectrum(values, rows, cols):
    u, v = (ortho_group.rvs(length, random_state=length)[:, : len(values)] for length in (rows, cols))
    return u * values @ v.T


def check(matrix, rank, tol=1e-4):
    found, exact = smc.svd(matrix, rank, tol=tol), np.linalg.svd(matrix, compute_uv=False)
    u, s, v, top = np.asarray(found.u, float), found.s, found.v, exact[0]
    assert found.converged
    assert np.all(np.abs(s - exact[:rank]) <= tol * exact[:rank] + 3e-7 * top)
    assert np.all(
        np.linalg.norm(matrix.T @ (matrix @ v) - v * s**2, axis=0) <= 1.5 * tol * s**2 + 1e-12 * top**2
    )
    assert np.abs(matrix @ v - u * s).max() <= 1e-5 * top
    assert max(np.abs(side.T @ side - np.eye(rank)).max() for side in (u, v)) < max(tol, 1e-7)
    return found


@settings(max_examples=25)
@given(
    st.integers(1, 60),
    st.integers(1, 60),
    st.floats(0, 1),
    st.sampled_from([0.05, 0.5, 1]),
    st.integers(0, 99),
)
def test_random_matrices_match_lapack(rows, cols, share, density, seed):
    random = np.random.default_rng(seed)
    matrix = random.standard_normal((rows, cols)) * (random.random((rows, cols)) < density)
    check(matrix, max(round(share * min(rows, cols)), 1))


@pytest.mark.parametrize(
    ("values", "rank"),
    [
        ([5, 3, 1], 2),
        ([5, 3, 1], 10),
        ([2] * 150, 40),
        ([5] * 40 + list(np.linspace(4, 1, 110)), 45),
        ([5] * 20 + [3] * 20, 24),
        (np.geomspace(1, 1e-12, 40), 40),
        ([1e4, *np.linspace(2, 1, 149)], 6),
        (np.linspace(1.01, 1, 150), 5),
        (np.linspace(2, 1, 150), 150),
    ],
    ids=[
        "5-3-1",
        "zeros",
        "flat",
        "40 copies",
        "two plateaus",
        "graded",
        "one giant",
        "clustered",
        "full rank",
    ],
)
@pytest.mark.parametrize("shape", [(200, 150), (150, 400)])
def test_hard_spectra(values, rank, shape):
    check(with_spectrum(np.array(values, float), *shape), rank)


@pytest.mark.parametrize(
    "matrix", [[[-3.0]], [[0.0]], np.zeros((40, 30)), np.eye(50), np.ones((1, 40)), np.ones((40, 1))]
)
def test_degenerate_matrices(matrix):
    check(np.array(matrix), min(np.shape(matrix)))


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_any_scale(unit):
    check(unit * plant().zero_filled, 5)


def test_light_columns_that_agree_are_not_missed_beside_heavy_ones():
    check(scipy.linalg.block_diag(np.diag(np.linspace(10, 9, 12)), np.full((4, 3000), 0.1)), 3)


def test_a_tight_tolerance_through_restarts():
    found = check(np.random.default_rng(0).standard_normal((500, 400)), 8, tol=1e-11)
    assert found.passes == len(found.history) + 1 > 10
    assert found.residuals.max() < 1e-11


def test_stopping_early_is_reported():
    found = smc.svd(np.random.default_rng(0).standard_normal((200, 150)), 40, max_iter=1)
    assert not found.converged
    assert np.allclose(found.v.T @ found.v, np.eye(40))


def test_ranks_out_of_range(caplog):
    assert len(smc.svd(np.eye(3), 10).s) == 3
    assert "lowered from 10 to 3" in caplog.text
    with pytest.raises(smc.InputError, match="from 1 to 3"):
        smc.svd(np.eye(3), 0)


def test_the_same_seed_gives_the_same_bits():
    data = plant().ingest()
    first, second = smc.svd(data, 5), smc.svd(data, 5)
    assert np.array_equal(first.u, second.u)
    assert np.array_equal(first.v, second.v)


def test_sparse_plus_low_rank():
    problem, random = plant(), np.random.default_rng(0)
    view, left, right = (
        problem.ingest().view,
        random.standard_normal((120, 2)),
        random.standard_normal((80, 2)),
    )
    matrix, block = problem.zero_filled + left @ right.T, random.standard_normal((80, 3))
    operator = Operator(view, LowRank(view.by_row(left), right, 100))
    assert relative(np.asarray(operator.times(block)), matrix @ block) < 1e-13
    assert (
        relative(np.asarray(operator.transposed_times(operator.times(block))), matrix.T @ matrix @ block)
        < 1e-13
    )
    assert Lanczos(operator, 6, 1e-9).solve().s == pytest.approx(np.linalg.svd(matrix)[1][:6], rel=1e-9)
