"""Tonight's fit: whether it is tuned afresh, whether it starts warm, and the candidate that it gives."""

import dataclasses
from dataclasses import dataclass

from sparsemc.execution.progress import stage
from sparsemc.fitting import driver
from sparsemc.fitting.checkpoints import Checkpoints
from sparsemc.fitting.method import Settings, Tunable
from sparsemc.fitting.recipe import Recipe
from sparsemc.matrix.matrix import Matrix, open_snapshot
from sparsemc.methods.auto import recipe_for
from sparsemc.model.fitted import FittedModel
from sparsemc.model.reshaping import grown
from sparsemc.nights.choosing import Features
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Choices, Growth, Run
from sparsemc.nights.model_gate import HoldOut
from sparsemc.serving.drifting import with_drift
from sparsemc.store.locations import Location

# Rank 0 means that no structure was found yet, and leaves no factors to keep comparable.
_GROWTH_TO_RETUNE_RANK_0 = 1.25


@dataclass(frozen=True)
class Candidate:
    """`model` was fitted on the training side of `split`."""

    model: FittedModel
    split: HoldOut
    seed: int

    def having_seen(self, data: Matrix) -> FittedModel:
        """Return the model to publish, for which the held-out entries count as seen."""
        (rows, cols), seen, estimate = data.degrees, self.model.history_of(data), self.model.estimate
        estimate = with_drift(estimate, estimate.drift, seen) if estimate.drift else estimate
        degrees = {"row_degrees": data.view.by_row(rows), "col_degrees": cols}
        return dataclasses.replace(self.model, seen=seen, estimate=estimate, **degrees)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Refit:
    """`last` is the current run, and `current` its model. `growth` is as it will be after tonight."""

    data: Matrix
    recipe: Recipe
    last: Run | None
    current: FittedModel | None
    warm_start: driver.WarmStart | None
    growth: Growth
    has_new_options: bool
    has_same_window: bool

    @staticmethod
    def of(home: Home, method: Tunable, choices: Choices, features: Features, retune: bool) -> "Refit":
        assert home.snapshot is not None
        data, last = open_snapshot(home.store, home.snapshot).with_features(*features), home.ledger.current
        recipe = recipe_for(method, data)
        lines = sum(segment.lines for segment in data.snapshot.segments if not segment.retired)
        if last is None:
            return Refit(data, recipe, None, None, None, Growth(lines, 0, lines), retune, False)
        current, old = home.model(last), last.growth
        new = sum(part.lines for part in home.ledger.pending)
        has_new_options = retune or last.choices.fitting != choices.fitting
        has_new_options |= last.choices.feature_names != choices.feature_names
        is_empty = 0 in (current.rank, (current.ranking or current).rank)
        most_growth = _GROWTH_TO_RETUNE_RANK_0 if is_empty else recipe.method.growth_to_retune
        growth, new_share = Growth(lines, 0, lines), 1.0
        if not has_new_options and lines < most_growth * old.at_tuning:
            recipe = recipe.as_tuned(current.options)
            growth = Growth(lines, 0, old.at_tuning)
            # A warm start from a small past keeps too few dimensions.
            if old.since_cold + new < old.at_cold:
                growth = Growth(old.at_cold, old.since_cold + new, old.at_tuning)
                new_share = min(new / lines, 0.99)
        # A window that was asked for may well cost accuracy, and so may one that has let much of the data go.
        has_lost_entries = choices.window is not None and data.entries <= 0.9 * last.figures["entries"]
        has_same_window = last.choices.window == choices.window and not has_lost_entries
        warm_start = driver.WarmStart(grown(current, data), new_share)
        return Refit(data, recipe, last, current, warm_start, growth, has_new_options, has_same_window)

    @property
    def starts_warm(self) -> bool:
        return bool(self.warm_start and self.warm_start.new_share < 1 and self.recipe.method.starts_warm)

    @property
    def rival(self) -> FittedModel | None:
        """The current model in the data's shape, if it is fair to compare with."""
        return self.warm_start.model if self.warm_start and self.has_same_window else None

    def candidate(self, settings: Settings, folder: Location) -> Candidate:
        with stage("Holding entries out"):
            split = HoldOut.of(self.data, self.last.held_share if self.last else 1)
            checkpoints = Checkpoints.of_job(folder, split.train, self.recipe, settings, afresh=True)
        model = driver.fit(self.recipe, split.train, settings, checkpoints, self.warm_start)
        return Candidate(model, split, settings.seed)
