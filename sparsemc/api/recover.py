"""Recovering a matrix from general linear measurements."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.resources import serial_blas
from sparsemc.fitting.method import Settings, Tunable
from sparsemc.fitting.paths import Trials
from sparsemc.fitting.regularised import Regularised
from sparsemc.linalg.limits import usable_rank
from sparsemc.methods import asked_method
from sparsemc.methods.burer_monteiro import BurerMonteiro
from sparsemc.methods.hard_impute import HardImpute
from sparsemc.methods.nuclear import Nuclear
from sparsemc.options import takes
from sparsemc.solvers.general import General, as_linear_map
from sparsemc.solvers.iteration import converge, stop_metrics
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)

_HELD_SHARE, _FEWEST_HELD = 0.1, 5


@dataclass(frozen=True)
class Recovery:
    """The matrix is left·rightᵀ. `figures` are those of `fit`."""

    left: Array
    right: Array
    figures: Summary

    @property
    def matrix(self) -> Array:
        return np.asarray(self.left @ self.right.T)


@takes(Settings, Nuclear, HardImpute, BurerMonteiro)
def recover(
    measurements: Any,
    values: ArrayLike,
    method: Tunable | str = "nuclear",
    *,
    shape: tuple[int, int] | None = None,
    **options: Any,
) -> Recovery:
    """Recover a low-rank M from values = A(M).

    Args:
        measurements: A: a `GaussianEnsemble`, matrices stacked as count × rows × columns, or a SciPy
            `LinearOperator` on M's entries in row-major order, with M's `shape`.
        method: "nuclear", "hard-impute" or "burer-monteiro". Options left out are chosen on held-out measurements.
    """
    method, settings = asked_method(method, options), Settings.among(options)
    if not isinstance(method, Regularised) or method.centred:
        raise InputError("General measurements are for nuclear, hard-impute and burer-monteiro, uncentred.")
    (linear_map, shape), y = as_linear_map(measurements, shape), np.asarray(values)
    if y.shape != linear_map.shape[:1] or y.dtype.kind not in "biuf" or not np.isfinite(y).all():
        raise InputError(
            f"There must be {linear_map.shape[0]:,} finite real values, one for each measurement."
        )
    if method.rank is not None:
        method = method.with_options({"rank": usable_rank(method.rank, shape)})
    order = np.random.default_rng(settings.seed).permutation(len(y))
    unit = float(np.sqrt(np.mean(np.square(y, dtype=float)))) or 1.0
    cut = int(_HELD_SHARE * len(y))
    whole, train, held = (
        General(linear_map, shape, y / unit, used) for used in (order, order[cut:], order[:cut])
    )
    with serial_blas():
        if not method.is_stated:
            trials = Trials(train, held, settings)
            if cut < _FEWEST_HELD:
                log.warning("There are too few measurements to hold any out, so they are taken as exact.")
                trials = Trials(whole, whole, settings)
            method = method.chosen(trials, whole, unit, settings)
        setup = method.optimiser(whole, unit, settings, None)
        outcome = setup.finish(state := converge(setup.solver, settings.max_iter))
        x = (outcome.x * unit).balanced(outcome.rank)[0]
    if not state.stop:
        log.warning(
            "The recovery stopped after %d iterations, before it converged. Raise max_iter.", state.iteration
        )
    figures = Summary(method=method.name, rank=x.rank, **stop_metrics(state))
    return Recovery(
        np.asarray(x.left), x.right, Summary(figures, **outcome.metrics, options=method.options())
    )
