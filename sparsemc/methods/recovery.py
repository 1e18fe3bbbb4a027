"""Recovering a matrix from general linear measurements."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.resources import serial_blas
from sparsemc.figures import Figures
from sparsemc.linalg.limits import usable_rank
from sparsemc.methods.driver import as_method
from sparsemc.methods.loop import converge
from sparsemc.methods.method import Method, Settings
from sparsemc.methods.paths import Trials
from sparsemc.methods.regularised import Regularised
from sparsemc.optimisation.general import General, as_linear_map

log = logging.getLogger(__name__)

_HELD_SHARE, _FEWEST_HELD = 0.1, 5


@dataclass(frozen=True)
class Recovery:
    """The matrix is left·rightᵀ. `figures` are those of `fit`."""

    left: Array
    right: Array
    figures: Figures

    @property
    def matrix(self) -> Array:
        return np.asarray(self.left @ self.right.T)


def recover(
    measurements: Any,
    values: ArrayLike,
    method: Method | str = "nuclear",
    *,
    shape: tuple[int, int] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Recovery:
    """Recover a low-rank M from values = A(M).

    Args:
        measurements: A: a `GaussianEnsemble`, matrices stacked as count × rows × columns, or a SciPy
            `LinearOperator` on M's entries in row-major order, with M's `shape`.
        method: "nuclear", "hard-impute" or "burer-monteiro". Options left out are chosen on held-out measurements.
    """
    method, settings = as_method(method, options), Settings(seed, tol, max_iter)
    if not isinstance(method, Regularised) or method.centred:
        raise InputError("General measurements are for nuclear, hard-impute and burer-monteiro, uncentred.")
    (linear_map, shape), y = as_linear_map(measurements, shape), np.asarray(values)
    if y.shape != linear_map.shape[:1] or y.dtype.kind not in "biuf" or not np.isfinite(y).all():
        raise InputError(
            f"There must be {linear_map.shape[0]:,} finite real values, one for each measurement."
        )
    if method.rank is not None:
        method = method.with_options({"rank": usable_rank(method.rank, shape)})
    order, unit = (
        np.random.default_rng(seed).permutation(len(y)),
        float(np.sqrt(np.mean(np.square(y, dtype=float)))) or 1.0,
    )
    cut = int(_HELD_SHARE * len(y))
    whole, train, held = (
        General(linear_map, shape, y / unit, used) for used in (order, order[cut:], order[:cut])
    )
    with serial_blas():
        if not method.is_stated:
            trials = Trials(train, held, cut, settings)
            if cut < _FEWEST_HELD:
                log.warning("There are too few measurements to hold any out, so they are taken as exact.")
                trials = Trials(whole, whole, len(y), settings)
            method = method.chosen(trials, whole, unit)
        optimiser = method.optimiser(whole, unit, settings, None)
        outcome = optimiser.outcome(state := converge(optimiser.steps, max_iter))
        x = (outcome.x * unit).balanced(outcome.rank)[0]
    if not state.done:
        log.warning(
            "The recovery stopped after %d iterations, before it converged. Raise max_iter.", state.iteration
        )
    figures = Figures(method=method.name, rank=x.rank, iterations=state.iteration, converged=bool(state.done))
    return Recovery(
        np.asarray(x.left), x.right, Figures(figures, **outcome.figures, options=method.options())
    )
