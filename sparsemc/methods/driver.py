"""Running any method: plan, tune, solve, and put the model together."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsemc.errors import InputError
from sparsemc.execution.memory import reserving
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import serial_blas
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.ingestion.reading import split_options
from sparsemc.linalg.limits import usable_rank
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.times import warn_of_stray_times
from sparsemc.methods import METHODS
from sparsemc.methods.biases import baseline
from sparsemc.methods.checkpoints import Checkpoints
from sparsemc.methods.conditioning import conditioned
from sparsemc.methods.loop import converge
from sparsemc.methods.method import Method, Settings, State
from sparsemc.methods.plan import Size, make_plan, reading_for
from sparsemc.methods.trend import recent_degrees
from sparsemc.model.alignment import aligned
from sparsemc.model.estimate import Estimate
from sparsemc.model.model import Model
from sparsemc.store.files import TEMPORARY_PREFIX, members, remove
from sparsemc.store.locations import Address, Location, locate

log = logging.getLogger(__name__)


def fit(
    data: Any,
    method: Method | str = "auto",
    *,
    max_iter: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    checkpoint: Address | None = None,
    **options: Any,
) -> Model:
    """Fit a model.

    Args:
        data: A matrix, a store, or anything that `ingest` takes.
        method: One of `sparsemc.methods`, or its name.
        max_iter, tol: When to stop. Each method has its own defaults.
        checkpoint: A folder in which an interrupted fit of the same stored data finds its progress again.
        options: Options of the method, such as `rank`, and of `ingest`.
    """
    reading, method_options = split_options(options)
    method, settings = as_method(method, method_options), Settings(seed, tol, max_iter)
    with reading_for(method):
        matrix = as_matrix(data, **reading)
    if checkpoint is None:
        return run(method, matrix, settings, Checkpoints())
    folder = locate(checkpoint).absolute() / f"{TEMPORARY_PREFIX}checkpoints"
    model = run(method, matrix, settings, checkpoints_of(folder, matrix, method, settings))
    remove(folder)
    return model


def checkpoints_of(folder: Location, data: Matrix, *job: Any, afresh: bool = False) -> Checkpoints:
    """Return the checkpoints of a job on these very entries, of which the degrees tell a split from the whole.

    If an interrupted job had other data, that is an error, unless this one may start `afresh`.
    """
    entries = fingerprint(data.snapshot, data.degrees, data.timed is None, data.period)
    if not afresh and any(not old.name.startswith(entries) for old in members(folder)):
        remove(folder)
        raise InputError(
            "The data have changed since the interrupted run, so it cannot be resumed, and its progress is "
            "discarded. Run this again to start afresh."
        )
    return Checkpoints.of_job(folder, f"{entries}-{fingerprint(*job)}")


@contextlib.contextmanager
def planned(method: Method, data: Matrix, earlier: "Earlier | None" = None) -> Iterator[Method]:
    """Refuse a fit that would not fit in memory, or else keep its working space free and yield the method to run."""
    if method.rank is not None:
        method = dataclasses.replace(method, rank=usable_rank(method.rank, data.shape))
    kept_rank = None
    if earlier and not earlier.retune:
        old = earlier.model
        if (own := _named(method, old.method, old.options).working_rank) is not None:
            kept_rank = max(own, (old.ranking or old).rank, 1)
    with reserving(make_plan(Size.of(data), method, kept_rank).reservation):
        yield method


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


@dataclasses.dataclass(frozen=True)
class Earlier:
    """A model in the data's shape, with which the new factors are lined up.

    Unless `retune`, its options are kept. If `new_share` is below 1, so is its solution, as a start.
    """

    model: Model
    retune: bool
    new_share: float


def run(
    method: Method,
    data: Matrix,
    settings: Settings,
    checkpoints: Checkpoints,
    purpose: str = "",
    earlier: Earlier | None = None,
) -> Model:
    def solved(method: Method, settings: Settings, beside: bool) -> tuple[Method, dict[str, Any], Estimate]:
        own, old = checkpoints.part("companion" if beside else "main"), earlier and earlier.model
        if not (earlier and old and (before := old.ranking if beside else old.estimate)):
            return _solve(_tuned(method, data, settings, own), data, settings, own, purpose)
        if earlier.retune:
            method = _tuned(method, data, settings, own)
        else:
            method = (
                method.with_options(old.options[method.name])
                if beside
                else _named(method, old.method, old.options)
            )
            if earlier.new_share < 1:
                settings = dataclasses.replace(settings, earlier=before, new_share=earlier.new_share)
        method, metrics, estimate = _solve(method, data, settings, own, purpose)
        return method, metrics, aligned(estimate, before, old.col_degrees)

    with planned(method, data, earlier) as method, serial_blas():
        if reason := method.reason(data):
            log.info("%s", reason)
        tuned, metrics, estimate = solved(method, settings, beside=False)
        options, ranking = tuned.options() | {"seed": settings.seed}, None
        if companion := method.companion(data):
            companion, _, ranking = solved(companion, Settings(settings.seed), beside=True)
            options[companion.name] = companion.options()
        usual, degrees = (
            tuned.own_baseline(data) or baseline(data),
            (data.view.by_row(data.degrees[0]), data.degrees[1]),
        )
        recent = recent_degrees(data.liked) if estimate.ranks or ranking else None
    if not purpose and (recent is not None or method.needs_times):
        warn_of_stray_times(data)
    if not metrics["converged"] and not metrics.get("violation"):
        log.warning(
            "The fit stopped after %d iterations, before it converged. Raise --max-iter.",
            metrics["iterations"],
        )
    if overfit := metrics.get("overfit_columns"):
        log.warning(
            "%s columns were fitted far better than they were predicted, so they get their biases alone.",
            f"{overfit:,}",
        )
    if reason:
        metrics["reason"] = reason
    if capped := conditioned(data).capped * (estimate.folding.scaling is conditioned(data).scaling):
        log.warning("%s extreme values were capped for fitting. Check the input for errors.", f"{capped:,}")
        metrics["capped"] = capped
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
        None if data.snapshot.repeat_rule == "error" else data.snapshot.repeat_rule,
        data.snapshot.event_weights,
        recent,
    )


def _tuned(method: Method, data: Matrix, settings: Settings, checkpoints: Checkpoints) -> Method:
    def tune() -> tuple[str, dict[str, Any]]:
        tuned = method.tuned(data, settings)
        return tuned.name, tuned.options()

    return _named(method, *checkpoints.remember("tuned", tune))


def _named(asked: Method, name: str, options: dict[str, Any]) -> Method:
    """The method asked for may have options that JSON cannot hold."""
    return (asked if asked.name == name else METHODS[name]()).with_options(options)


def _solve(
    method: Method, data: Matrix, settings: Settings, checkpoints: Checkpoints, purpose: str
) -> tuple[Method, dict[str, Any], Estimate]:
    with stage(f"Fitting {method.name} {purpose}".strip()) as update:
        solver, changes = method.solver(data, settings), list[float]()
        resumed: Any = checkpoints.state(solver.state_type)
        metrics = {"resumed_from": resumed and resumed.iteration}
        if resumed:
            log.info("Resuming %s from iteration %d.", method.name, resumed.iteration)

        def after_step(state: State) -> None:
            checkpoints.offer(state)
            changes.append(float(np.clip(state.change, -1e300, 1e300)))
            update(None, f"iteration {state.iteration}, change {state.change:.1e}")

        state = converge(solver, settings.max_iter, resumed, after_step)
        metrics = {
            "iterations": state.iteration,
            "converged": bool(state.done),
            **metrics,
            "changes": changes,
        }
        estimate = solver.finish(state)
        return method, metrics | estimate.figures, estimate
