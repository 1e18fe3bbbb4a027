"""A stored matrix as a SciPy `LinearOperator`."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sparsemc.arrays import Array
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.linalg.operator import Operator


def linear_operator(data: Any, **reading: Any) -> Any:
    """Return the matrix with zeros in its blanks. Each product is one pass, in float64."""
    matrix = as_matrix(data, **reading)
    operator = Operator(matrix.view)

    def times(dense: Array) -> Array:
        if np.iscomplexobj(dense):
            return times(dense.real) + 1j * times(dense.imag)
        return np.asarray(operator.times(np.asarray(dense, np.float64).reshape(len(dense), -1)))

    def transposed_times(dense: Array) -> Array:
        if np.iscomplexobj(dense):
            return transposed_times(dense.real) + 1j * transposed_times(dense.imag)
        return operator.transposed_times(
            matrix.view.by_row(np.asarray(dense, np.float64).reshape(len(dense), -1))
        )

    return LinearOperator(matrix.shape, times, transposed_times, times, np.float64, transposed_times)
