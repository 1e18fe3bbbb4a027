"""The dual of the max norm, ‖A‖* = max ⟨A, U·Vᵀ⟩ over factors whose rows have length 1, with a certificate."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from sparsemc.arrays import Array
from sparsemc.linalg.lanczos import BLOCK
from sparsemc.linalg.low_rank import LowRank
from sparsemc.linalg.operator import Operator
from sparsemc.linalg.orthogonal import unit_rows
from sparsemc.matrix.passes import run_pass

SWEEPS = 25
_RELAXATION = 1.7
_FAILURE_CHANCE = 1e-6


@dataclass(frozen=True)
class Ascent:
    """Any factors give a `lower` bound on the norm."""

    factors: LowRank
    lower: float


def ascend(operator: Operator, start: LowRank, sweeps: int = SWEEPS) -> Ascent:
    """Point each row of one factor along its gradient and a little beyond, and then each of the other."""
    left, right = start.left, unit_rows(start.right)
    for _ in range(sweeps):
        left = left.mapped(_relaxed, start.rank, operator.times(right))
        gradient = np.asarray(operator.transposed_times(left))
        right = _relaxed(right, gradient)
    return Ascent(LowRank(left, right), float(np.linalg.norm(gradient, axis=1).sum()))


def _relaxed(old: Array, gradient: Array) -> Array:
    return unit_rows(_RELAXATION * unit_rows(gradient) - (_RELAXATION - 1) * unit_rows(old))


def upper_bound(operator: Operator, near: LowRank, tol: float, seed: int) -> float:
    """For any positive p and q, ‖A‖* ≤ √(Σp·Σq)·‖diag(p)^(−½)·A·diag(q)^(−½)‖. Near the maximum, these are tight."""
    rows = np.concatenate(run_pass(_lengths, operator.times(near.right)))
    sides = (
        side + 0.1 * tol * side.mean() + 1e-100
        for side in (rows, _lengths(np.asarray(operator.transposed_times(near.left))))
    )
    return spectral_bound(operator.rescaled(*(np.sqrt(side.sum() / side) for side in sides)), tol / 2, seed)


def _lengths(block: Array) -> Array:
    return np.asarray(np.linalg.norm(block, axis=1))


def spectral_bound(operator: Operator, slack: float, seed: int) -> float:
    """Return a bound on ‖A‖ that fails once in a million, in exact arithmetic.

    After k Lanczos steps from a random vector, σ₁² is underestimated by more than `slack` with a chance under
    1.648·√n·exp(−(2k − 1)·√slack) (Kuczyński and Woźniakowski, 1992). The largest of a block of runs is taken.
    """
    cols = operator.shape[1]
    steps = math.ceil(
        math.log(1.648 * math.sqrt(cols) / _FAILURE_CHANCE ** (1 / BLOCK)) / (2 * math.sqrt(slack)) + 0.5
    )
    vectors, before = (
        unit_rows(np.random.default_rng(seed).standard_normal((BLOCK, cols))).T,
        np.zeros((cols, BLOCK)),
    )
    diagonal, beside = [], [np.zeros(BLOCK)]
    for _ in range(min(steps, 2 * cols)):
        image = np.asarray(operator.gram(vectors, np.float64)) - beside[-1] * before
        diagonal.append(np.sum(image * vectors, axis=0))
        image -= diagonal[-1] * vectors
        lengths = np.linalg.norm(image, axis=0)
        beside.append(np.where(lengths > 1e-12 * np.abs(diagonal).max(), lengths, 0))
        before, vectors = vectors, image / np.where(beside[-1] > 0, lengths, np.inf)
    runs = zip(np.transpose(diagonal), np.transpose(beside)[:, 1:-1], strict=True)
    return math.sqrt(max(0, *(scipy.linalg.eigvalsh_tridiagonal(*run)[-1] for run in runs)) / (1 - slack))


def bracket(operator: Operator, tol: float, seed: int, rounds: int = 8) -> tuple[float, float]:
    """Return bounds on ‖A‖* that are within `tol` of each other, unless the rounds run out."""
    (rows, cols), upper = operator.shape, math.inf
    # Beyond √(2·(rows + columns)) no local maximum is lost, and far less serves in practice.
    rank = min(math.isqrt(2 * (rows + cols)) + 1, 48)
    found = Ascent(LowRank.random(operator.sparse.bounds, cols, rank, 1, (seed,)), 0)
    for number in range(rounds):
        found = ascend(operator, found.factors, 2 * SWEEPS)
        upper = min(upper, upper_bound(operator, found.factors, tol, seed + number))
        if upper - found.lower <= tol * upper:
            break
    return min(found.lower, upper), upper
