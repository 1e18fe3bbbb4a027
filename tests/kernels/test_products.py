import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from sparsemc.kernels.panels import as_panels, zero_panels
from sparsemc.kernels.products import gram, masked_product, multiply, multiply_transposed
from tests.samples import REPOSITORY, relative


def csr(matrix):
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize("rank", [1, 16, 17, 50])
def test_products_match_scipy(dtype, tolerance, rank):
    random = np.random.default_rng(rank)
    matrix = scipy.sparse.random_array((70, 3000), density=0.5, rng=random, dtype=dtype).tolil()
    matrix[[0, 33, 69]] = 0
    matrix = matrix.tocsr()
    left, right = random.standard_normal((70, rank)), random.standard_normal((3000, rank))
    left_panels, right_panels = as_panels(left, dtype), as_panels(right, dtype)

    image = zero_panels(70, rank, dtype)
    multiply(*csr(matrix), right_panels, image)
    assert relative(image[:, :rank], matrix @ right) < tolerance

    sums = zero_panels(3000, rank, dtype), zero_panels(3000, rank, np.float64)
    multiply_transposed(*csr(matrix), left_panels, *sums)
    assert relative(sum(sums)[:, :rank], matrix.T @ left) < tolerance

    masked = np.empty(matrix.nnz, dtype)
    masked_product(*csr(matrix)[:2], left_panels, right_panels, masked)
    assert relative(masked, (left @ right.T)[matrix.nonzero()]) < tolerance

    sums = zero_panels(3000, rank, dtype), zero_panels(3000, rank, np.float64)
    gram(*csr(matrix), right_panels, left_panels.copy(), *sums)
    assert relative(sum(sums)[:, :rank], matrix.T @ (left + matrix @ right)) < tolerance


def test_a_column_of_millions_keeps_its_precision_in_float32():
    rows = 3_000_000
    block = (
        np.arange(0, 2 * rows + 1, 2),
        np.tile(np.uint32([0, 1]), rows),
        np.full(2 * rows, 0.1, np.float32),
    )
    sums = zero_panels(2, 1, np.float32), zero_panels(2, 1, np.float64)
    gram(*block, as_panels(np.ones((2, 1)), np.float32), zero_panels(0, 1, np.float32), *sums)
    assert sum(sums)[:, 0] == pytest.approx(0.02 * rows, rel=2e-5)


@pytest.mark.slow
def test_the_kernels_run_without_wide_vector_instructions(tmp_path):
    plain = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    script = (
        "import numpy as np; from tests.kernels.test_products import test_products_match_scipy as check;"
        "check(np.float32, 1e-6, 17)"
    )
    subprocess.run([sys.executable, "-c", script], env=plain, cwd=REPOSITORY, check=True)
