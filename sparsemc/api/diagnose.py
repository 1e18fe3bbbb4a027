"""Measuring a pattern, and what the theorems make of it."""

import logging
import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from sparsemc.api.inputs import INPUT_OPTIONS, as_matrix
from sparsemc.api.model import Model, as_model
from sparsemc.errors import InputError
from sparsemc.evaluation.spectrum import sample_sizes, spectrum
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import serial_blas
from sparsemc.linalg.limits import Seed, usable_rank
from sparsemc.matrix.matrix import Matrix
from sparsemc.options import NO_FLAG, takes
from sparsemc.pattern.diagnosis import Diagnosis, diagnosis, max_norm_bounds
from sparsemc.pattern.weights import Weights, best_weights, given_weights, smoothed_weights
from sparsemc.store.locations import Address

log = logging.getLogger(__name__)


@takes(Seed, *INPUT_OPTIONS)
def diagnose(
    data: Any,
    *,
    model: Model | Address | None = None,
    weights: Annotated[tuple[ArrayLike, ArrayLike] | None, NO_FLAG] = None,
    rank: int | None = None,
    noise: float = 0.0,
    largest: float | None = None,
    max_norm: bool = False,
    alpha: float | None = None,
    **options: Any,
) -> Diagnosis:
    """Measure the pattern: its degrees and components, ν, λ, the bound of Theorem 2.1, and the entries needed.

    Args:
        data: A store, or anything that `ingest` takes. In an array of booleans, True is observed.
        model: A model of these data, whose coherence μ and rank are then used.
        weights: Two positive vectors whose outer product is W. By default, the best rank-1 W.
        rank: The rank r that the bounds assume. By default the model's, or 1.
        noise: The noise's standard deviation σ that they assume.
        largest: The largest entry γ that they assume. By default, the largest observed.
        max_norm: Also give λ̃, Remark 5's parameter, and the bounds of Theorems 2.3 and 2.4.
        alpha: The bound on ‖M‖max that those assume. By default √r·γ.
    """
    seed = Seed.among(options).seed
    if not 0 <= noise < 1e100 or not all(size is None or 0 < size < 1e100 for size in (largest, alpha)):
        raise InputError("--noise must be 0 or more, and --largest and --alpha above 0.")
    fitted = None if model is None else spectrum(as_model(model).estimate)
    if isinstance(data, np.ndarray) and data.dtype == bool:
        data = np.ma.masked_array(data, ~np.ma.filled(data, False))
    matrix = as_matrix(data, options)
    rank = usable_rank(max(fitted.effective_rank if fitted else 1, 1) if rank is None else rank, matrix.shape)
    given = None if weights is None else given_weights(weights, matrix)
    found = diagnosis(matrix, seed, given, rank, noise, largest)
    found["coherence"] = fitted.coherence if fitted else None
    found["entries_needed"] = sample_sizes(matrix.shape, rank, found.coherence)
    if max_norm:
        with stage("Bounding the dual max norms"), serial_blas():
            alpha = alpha or math.sqrt(rank) * found.bound_assumes.largest
            found |= max_norm_bounds(matrix, given or _positive_weights(matrix), alpha, noise, seed)
    if not found.bound_informative:
        log.warning("Theorem 2.1's bound says nothing about these data: judge a fit by its held-out error.")
    return found


def _positive_weights(data: Matrix) -> Weights:
    try:
        return best_weights(data)
    except InputError:
        log.warning(
            "The best rank-1 W vanishes on part of the pattern, so the max-norm figures are for W from the degrees."
        )
        return smoothed_weights(data, 0)
