"""Eckart–Young truncation, and hard and soft thresholding, of any operator."""

import dataclasses
import math
from typing import Any

import numpy as np

from sparsemc.errors import InputError
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.linalg.lanczos import BLOCK, SVD
from sparsemc.linalg.limits import LARGEST_RANK
from sparsemc.linalg.svd import is_linear_operator, svd


def truncate(operator: Any, rank: int, *, tol: float = 1e-7, seed: int = 0) -> SVD:
    """Return the nearest matrix of this rank. `operator` is anything that `svd` takes."""
    return svd(operator, rank, tol=tol, seed=seed)


def hard_threshold(operator: Any, level: float, *, tol: float = 1e-7, seed: int = 0) -> SVD:
    """Keep the singular values above `level`. That minimises ½‖Y − X‖² + ½·level²·rank(X)."""
    if not 0 < level < math.inf:
        raise InputError(f"The level must be a number above 0, not {level}.")
    operator = operator if is_linear_operator(operator) else as_matrix(operator)
    most = min(operator.shape)
    found = svd(operator, min(BLOCK, most), tol=tol, seed=seed)
    while found.s[-1] > level and len(found.s) < most:
        if len(found.s) == LARGEST_RANK:
            raise InputError(
                f"Over {LARGEST_RANK:,} singular values are above {level:g}, which is the limit. Raise the level."
            )
        found = svd(operator, min(2 * len(found.s), most, LARGEST_RANK), tol=tol, seed=seed)
    rank = int(np.count_nonzero(found.s > level))
    u = found.u.mapped(np.matmul, rank, np.eye(len(found.s), rank))
    return dataclasses.replace(
        found, u=u, s=found.s[:rank], v=found.v[:, :rank], residuals=found.residuals[:rank]
    )


def soft_threshold(operator: Any, level: float, *, tol: float = 1e-7, seed: int = 0) -> SVD:
    """Lower the singular values by `level`, and keep those above zero. That minimises ½‖Y − X‖² + level·‖X‖∗."""
    found = hard_threshold(operator, level, tol=tol, seed=seed)
    return dataclasses.replace(found, s=found.s - level)
