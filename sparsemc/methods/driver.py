"""The one loop that runs every method."""

import dataclasses
import logging
from typing import Any

import numpy as np

from sparsemc.errors import InputError, SparsemcError
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import serial_blas
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.linalg.svd import usable_rank
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods import METHODS
from sparsemc.methods.biases import biases
from sparsemc.methods.method import Method, Settings
from sparsemc.model.model import Model

log = logging.getLogger(__name__)


def fit(
    data: Any,
    method: Method | str = "auto",
    *,
    max_iter: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Model:
    """Fit a model.

    Args:
        data: A matrix, a store, or anything that `ingest` takes.
        method: One of `sparsemc.methods`, or its name.
        max_iter, tol: When to stop. Each method has its own defaults.
        options: Options of the method, such as `rank`.
    """
    method, settings = as_method(method, options), Settings(seed, tol, max_iter)
    return run(method, as_matrix(data), settings)


def as_method(method: Method | str, options: dict[str, Any]) -> Method:
    if isinstance(method, str):
        if method not in METHODS:
            raise InputError(f"--method must be one of {', '.join(METHODS)}, not {method!r}.")
        method = METHODS[method]()
    given = {name: option for name, option in options.items() if option is not None}
    for name in given.keys() - _option_names(type(method)):
        takers = " or ".join(other for other, kind in METHODS.items() if name in _option_names(kind))
        remedy = f" It belongs to --method {takers}." if takers else ""
        raise InputError(f"The method {method.name} has no option --{name.replace('_', '-')}.{remedy}")
    return dataclasses.replace(method, **given)


def _option_names(kind: type[Method]) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)}


def run(method: Method, data: Matrix, settings: Settings, purpose: str = "") -> Model:
    if method.rank is not None:
        method = dataclasses.replace(method, rank=usable_rank(method.rank, data.shape))
    with serial_blas():
        method = method.tuned(data, settings)
        with stage(f"Fitting {method.name} {purpose}".strip()) as update:
            solver = method.solver(data, settings)
            state = solver.start()
            while not state.done and state.iteration < (settings.max_iter or solver.max_iter):
                state = solver.step(state)
                if np.isnan(state.change):
                    raise SparsemcError(
                        f"The fit of {method.name} broke down at iteration {state.iteration}."
                    )
                update(None, f"iteration {state.iteration}, change {state.change:.1e}")
            estimate = solver.finish(state)
        baseline = biases(data).estimate(data)
    if not state.done:
        log.warning(
            "The fit stopped after %d iterations, before it converged. Raise --max-iter.", state.iteration
        )
    row_degrees, col_degrees = data.degrees
    return Model(
        data.row_ids,
        data.col_ids,
        data.kind,
        data.view,
        data.view.by_row(row_degrees),
        col_degrees,
        baseline,
        estimate,
        method.name,
        method.options() | {"seed": settings.seed},
        {"iterations": state.iteration, "converged": bool(state.done), "resumed_from": None},
    )
