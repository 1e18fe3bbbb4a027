"""The one way in to a fit: plan the memory, tune, solve, and put the model together."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsemc.advice import worded
from sparsemc.evaluation.splits import require_times
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import serial_blas
from sparsemc.fitting.biases import baseline
from sparsemc.fitting.checkpoints import Checkpoints
from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.plan import planned
from sparsemc.fitting.preprocessing import preprocessed
from sparsemc.fitting.recipe import Recipe
from sparsemc.fitting.starts import aligned
from sparsemc.fitting.trend import recent_degrees
from sparsemc.ingestion.build.history import seen_types
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.times import warn_of_stray_times
from sparsemc.model.estimate import Estimate
from sparsemc.model.fitted import FittedModel
from sparsemc.pattern.diagonal import avoids_itself
from sparsemc.solvers.iteration import State, converge, share_done, stop_metrics

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WarmStart:
    """An earlier model in the data's shape, with which the new factors are lined up.

    The solvers start from it, unless the `new_share` of the entries is 1.
    """

    model: FittedModel
    new_share: float


def fit(
    recipe: Recipe,
    data: Matrix,
    settings: Settings,
    checkpoints: Checkpoints,
    warm_start: WarmStart | None = None,
    purpose: str = "",
) -> FittedModel:
    """`purpose` is shown with the progress, as in "to validate"."""
    earlier = warm_start.model if warm_start else None
    with planned(recipe, data) as plan, serial_blas():
        if recipe.method.split in ("time", "last"):
            require_times(data)
        settings = dataclasses.replace(
            settings, most_rank=plan.most_rank, split=recipe.method.split or "random"
        )
        seen = seen_types(recipe.method.seen, data)
        run = _Run(recipe, data, checkpoints, warm_start, purpose)
        method = run.tune(recipe.method, recipe.tuned_options, settings)
        estimate, metrics = run.solve(method, settings, earlier.estimate if earlier else None)
        options, ranking = method.options() | {"seed": settings.seed}, None
        history_rule = method.history_rule(data)
        if recipe.ranking:
            tuned = recipe.tuned_options and recipe.tuned_options.get(recipe.ranking.name)
            ranker = run.tune(recipe.ranking, tuned, settings.for_trial())
            ranking, _ = run.solve(ranker, settings.for_trial(), earlier.ranking if earlier else None)
            options[ranker.name] = ranker.options()
            has_times = history_rule.has_times or ranker.history_rule(data).has_times
            history_rule = dataclasses.replace(ranker.history_rule(data), has_times=has_times)
        history_rule = dataclasses.replace(history_rule, seen_types=seen)
        with stage("Fitting the baseline"):
            usual = method.own_baseline(data) or baseline(data)
        model = FittedModel(
            row_ids=data.row_ids,
            col_ids=data.col_ids,
            kind=data.kind,
            seen=history_rule.history(data),
            row_degrees=data.view.by_row(data.degrees[0]),
            col_degrees=data.degrees[1],
            baseline=usual,
            estimate=estimate,
            method=method.name,
            options=options,
            metrics=metrics | _remarks(recipe, data, estimate),
            ranking=ranking,
            repeat_rule=None if data.snapshot.repeat_rule == "error" else data.snapshot.repeat_rule,
            event_weights=data.snapshot.event_weights,
            recent_degrees=recent_degrees(data.liked) if estimate.ranks or ranking else None,
            history_rule=history_rule,
            excludes_self=avoids_itself(data),
            row_features=data.row_features,
            col_features=data.col_features,
        )
    _warn(model.metrics)
    if not purpose and (model.recent_degrees is not None or method.needs_times):
        warn_of_stray_times(data)
    return model


@dataclass(frozen=True)
class _Run:
    recipe: Recipe
    data: Matrix
    checkpoints: Checkpoints
    warm_start: WarmStart | None
    purpose: str

    def tune(self, asked: Method, tuned_options: dict[str, Any] | None, settings: Settings) -> Method:
        checkpoints = self.checkpoints.part(asked.name)
        if (options := checkpoints.recall("tuned")) is not None:
            return asked.with_options(options)
        if tuned_options and asked.still_suits(tuned_options, self.data):
            tuned = asked.with_options(tuned_options)
        else:
            tuned = asked.tuned(self.data, settings)
        checkpoints.keep("tuned", tuned.options())
        return tuned

    def solve(
        self, method: Method, settings: Settings, earlier: Estimate | None
    ) -> tuple[Estimate, dict[str, Any]]:
        if self.warm_start and self.warm_start.new_share < 1:
            settings = dataclasses.replace(settings, warm_start=earlier, new_share=self.warm_start.new_share)
        checkpoints, changes = self.checkpoints.part(method.name), list[float]()
        with stage(f"Fitting {method.name} {self.purpose}".strip()) as update:
            setup = method.setup(self.data, settings)
            resumed: Any = checkpoints.state(setup.solver.state_type)
            if resumed:
                log.info("Resuming %s from iteration %d.", method.name, resumed.iteration)

            def after_step(state: State) -> None:
                checkpoints.offer(state)
                changes.append(float(np.clip(state.change, -1e300, 1e300)))
                update(share_done(state), f"iteration {state.iteration}, change {state.change:.1e}")

            state = converge(setup.solver, settings.max_iter, resumed, after_step)
            update(None, f"{state.iteration} iteration" + "s" * (state.iteration != 1))
            estimate = setup.finish(state)
        metrics = stop_metrics(state) | {"resumed_from": resumed and resumed.iteration, "changes": changes}
        if self.warm_start and earlier:
            estimate = aligned(estimate, earlier, self.warm_start.model.col_degrees)
        return estimate, metrics | estimate.metrics


def _remarks(recipe: Recipe, data: Matrix, estimate: Estimate) -> dict[str, Any]:
    remarks: dict[str, Any] = {"reason": recipe.reason} if recipe.reason else {}
    values = preprocessed(data)
    if values.capped and estimate.folding.scaling is values.scaling:
        remarks["capped"] = values.capped
    return remarks


def _warn(metrics: dict[str, Any]) -> None:
    if metrics["stop"] == "max_iter" and not metrics.get("violation"):
        advice = worded("Raise --max-iter.")
        log.warning(
            "The fit stopped after %d iterations, before it converged. %s", metrics["iterations"], advice
        )
    if overfit := metrics.get("overfit_columns"):
        log.warning(
            "%s columns were fitted far better than they were predicted, so they get their biases alone.",
            f"{overfit:,}",
        )
    if capped := metrics.get("capped"):
        log.warning("%s extreme values were capped for fitting. Check the input for errors.", f"{capped:,}")
