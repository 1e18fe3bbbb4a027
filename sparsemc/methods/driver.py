"""The one loop that runs every method."""

import dataclasses
import logging
from typing import Any

from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import serial_blas
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.linalg.svd import usable_rank
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods import METHODS
from sparsemc.methods.biases import baseline
from sparsemc.methods.conditioning import conditioned
from sparsemc.methods.loop import converge
from sparsemc.methods.method import Method, Settings, State
from sparsemc.model.estimate import Estimate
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
    metrics: dict[str, Any] = {}
    if reason := method.reason(data):
        log.info("%s", reason)
        metrics["reason"] = reason
    with serial_blas():
        tuned, state, estimate = _solve(method, data, settings, purpose)
        options, ranking = tuned.options() | {"seed": settings.seed}, None
        if companion := method.companion(data):
            companion, _, ranking = _solve(companion, data, Settings(settings.seed), purpose)
            options[companion.name] = companion.options()
        usual = baseline(data)
    if not state.done:
        log.warning(
            "The fit stopped after %d iterations, before it converged. Raise --max-iter.", state.iteration
        )
    metrics |= {"iterations": state.iteration, "converged": bool(state.done), "resumed_from": None}
    if capped := conditioned(data).capped * (estimate.folding.scaling is conditioned(data).scaling):
        log.warning("%s extreme values were capped for fitting. Check the input for errors.", f"{capped:,}")
        metrics["capped"] = capped
    degrees = data.view.by_row(data.degrees[0]), data.degrees[1]
    return Model(
        data.row_ids,
        data.col_ids,
        data.kind,
        data.view,
        *degrees,
        usual,
        estimate,
        tuned.name,
        options,
        metrics,
        ranking,
    )


def _solve(method: Method, data: Matrix, settings: Settings, purpose: str) -> tuple[Method, State, Estimate]:
    method = method.tuned(data, settings)
    with stage(f"Fitting {method.name} {purpose}".strip()) as update:
        solver = method.solver(data, settings)
        state = converge(solver, settings.max_iter, update)
        return method, state, solver.finish(state)
