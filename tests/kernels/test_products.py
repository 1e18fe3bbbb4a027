import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from sparsemc.kernels.panels import as_panels, zero_panels
from sparsemc.kernels.products import masked_product, multiply, paired_products, part_width
from tests.samples import REPOSITORY, relative


def csr(matrix):
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize("rank", [1, 16, 17, 40, 70])
def test_products_match_scipy(dtype, tolerance, rank):
    random = np.random.default_rng(rank)
    matrix = scipy.sparse.random_array((70, 3000), density=0.5, rng=random, dtype=dtype).tolil()
    matrix[[0, 33, 69]] = 0
    matrix = matrix.tocsr()
    left, right = random.standard_normal((70, rank)), random.standard_normal((3000, rank))
    left_panels, right_panels = as_panels(left, dtype), as_panels(right, dtype)

    image, scales = as_panels(left.copy(), dtype), random.random(70)
    indptr, indices, data = csr(matrix)
    multiply(0, 70, indptr, part_width(image), indices, data, right_panels, scales, image)
    assert relative(image[:, :rank], left + scales[:, None] * (matrix @ right)) < tolerance

    image = zero_panels(70, rank, dtype)
    multiply(0, 70, indptr, part_width(image), indices, None, right_panels, scales[:0], image)
    assert relative(image[:, :rank], (matrix != 0) @ right) < tolerance

    masked, expected = np.empty(matrix.nnz, dtype), (left @ right.T)[matrix.nonzero()]
    masked_product(*csr(matrix)[:2], left_panels, right_panels, masked)
    assert relative(masked, expected) < tolerance

    paired = np.empty(matrix.nnz)
    paired_products(
        np.arange(matrix.nnz), *matrix.nonzero(), 0, left.astype(dtype), right.astype(dtype), paired
    )
    assert relative(paired, expected) < tolerance


def test_a_row_of_millions_keeps_its_precision_in_float32():
    entries, product = 3_000_000, zero_panels(1, 1, np.float32)
    row = (
        np.array([0, entries]),
        part_width(product),
        np.zeros(entries, np.uint32),
        np.full(entries, 0.1, np.float32),
    )
    multiply(0, 1, *row, as_panels(np.full((1, 1), 0.2), np.float32), np.empty(0), product)
    assert product[0, 0] == pytest.approx(0.02 * entries, rel=2e-5)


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
