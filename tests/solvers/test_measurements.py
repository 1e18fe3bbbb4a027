import numpy as np
import pytest
import scipy.fft
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import sparsemc as smc
from tests.samples import dense, plant, relative, truncate

TRUTH = plant(14, 10, 2).truth
ENOUGH = smc.GaussianEnsemble(3 * 2 * (14 + 10 - 2) + 1, (14, 10))


@pytest.mark.parametrize("method", ["nuclear", "hard-impute", "burer-monteiro"])
def test_gaussian_measurements_give_the_matrix_back_untuned(method):
    assert relative(smc.recover(ENOUGH, ENOUGH.measure(TRUTH), method).matrix, TRUTH) < 1e-3


def test_too_few_measurements_do_not():
    few = smc.GaussianEnsemble(40, (14, 10))
    assert relative(smc.recover(few, few.measure(TRUTH)).matrix, TRUTH) > 0.3


def test_an_operator_needs_only_its_two_products():
    kept = np.random.default_rng(0).permutation(140)[:110]
    forward = lambda x: scipy.fft.dct(x.ravel(), norm="ortho")[kept]  # noqa: E731
    back = lambda y: scipy.fft.idct(np.bincount(kept, y, 140), norm="ortho")  # noqa: E731
    found = smc.recover(
        LinearOperator((110, 140), forward, back), forward(TRUTH), "hard-impute", shape=(14, 10), rank=2
    )
    assert relative(found.matrix, TRUTH) < 1e-4


@pytest.mark.parametrize(("method", "options"), [("nuclear", {}), ("burer-monteiro", {"rank": 6})])
def test_entries_are_one_kind_of_measurement(method, options):
    problem = plant(14, 10, 2, 0.7, 0.2)
    stack = np.eye(140).reshape(140, 14, 10)[problem.mask.ravel()]
    found = smc.recover(stack, problem.observed[problem.mask], method, penalty=1, **options)
    assert relative(found.matrix, dense(smc.fit(problem.observed, method, penalty=1, **options))) < 2e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ENOUGH, [1.0]), "one for each"),
        ((aslinearoperator(np.eye(4)), np.ones(4)), "needs a shape"),
        ((np.ones((3, 4)), np.ones(3)), "stacked"),
        ((ENOUGH, np.ones(133), "bayes"), "are for nuclear"),
    ],
)
def test_bad_measurements_are_refused(arguments, message):
    with pytest.raises(smc.InputError, match=message):
        smc.recover(*arguments)


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(smc.InputError, match="coefficients"):
        smc.GaussianEnsemble(10**5, (500, 500))
    with pytest.raises(smc.InputError, match="at most 4,000,000 cells"):
        smc.recover(LinearOperator((1, 9 * 10**6), np.sum, dtype=float), [1.0], shape=(3000, 3000))


@settings(max_examples=15)
@given(st.integers(1, 40), st.integers(1, 40), st.floats(0.05, 1.2), st.booleans())
def test_thresholding_agrees_with_a_dense_svd(rows, cols, share, as_operator):
    matrix = np.random.default_rng(rows * cols).standard_normal((rows, cols))
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    operator, level = aslinearoperator(matrix) if as_operator else matrix, (share + 1e-4) * s[0]
    for found, kept in (
        (smc.hard_threshold(operator, level), s * (s > level)),
        (smc.soft_threshold(operator, level), np.maximum(s - level, 0)),
        (smc.truncate(operator, 1), s * (s == s[0])),
    ):
        assert np.allclose(np.asarray(found.u) * found.s @ found.v.T, u * kept @ vt, atol=1e-4)


def test_hard_impute_on_a_full_matrix_is_eckart_and_young():
    matrix = plant(30, 20, 20).truth
    s = np.linalg.svd(matrix, compute_uv=False)
    for options in ({"rank": 4}, {"penalty": s[3] * s[4] / 2}):
        assert relative(dense(smc.fit(matrix, "hard-impute", **options)), truncate(matrix, 4)) < 1e-3


def test_hard_impute_completes_a_noiseless_matrix(small_blocks):
    problem = plant(skew=0.3)
    assert problem.error(smc.fit(problem.observed, "hard-impute", rank=3)) < 1e-4


@pytest.mark.parametrize(("side", "count", "scale"), [(5, 40, 1), (8, 60, 1e5)])
@pytest.mark.parametrize("method", ["nuclear", "burer-monteiro"])
def test_recovery_from_few_measurements_or_large_ones(method, side, count, scale):
    truth = np.outer(*np.random.default_rng(0).standard_normal((2, side)))
    matrices = scale * smc.GaussianEnsemble(count, truth.shape).matrices
    found = smc.recover(matrices, np.tensordot(matrices, truth, 2), method)
    assert np.linalg.norm(found.matrix - truth) < 1e-2 * np.linalg.norm(truth)
