"""A model's predictions for the cells of one block of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, combined
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.model.blend import Spreader
from sparsemc.model.copula import Copula
from sparsemc.model.drift import Drift, residuals_of
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Cells, FactoredBlock
from sparsemc.model.fitted import FittedModel
from sparsemc.model.value_map import ValueMap
from sparsemc.serving.kept import per_model
from sparsemc.solvers.losses import Link

# What a prediction rests on: 2 × (its row is unknown) + (its column is unknown), or else features.
BASES = ("model", "row", "col", "global", "features")
# The half-width of a normal distribution's central 90%, in standard deviations.
NINETY_PERCENT = 1.6448536269514722


@dataclass(frozen=True)
class Predictor:
    row_degrees: Array
    col_slots: Array
    values: FactoredBlock
    variance: FactoredBlock | None
    limits: Array | None
    closeness: FactoredBlock | None
    least_closeness: float
    baseline: "Predictor | None"
    own_fallback: bool
    link: Link | None
    spreader: Spreader | None
    history: Block | None
    carried_rows: Array | None
    carried_cols: Array | None
    value_map: ValueMap | None
    copula: Copula | None
    drift: Drift | None
    caps: Array | None

    @staticmethod
    def of(
        estimate: Estimate,
        bounds: Array,
        row_degrees: Blockwise,
        col_slots: Array,
        baseline: Blockwise | None,
        history: View | None = None,
        carried: tuple[RowState | None, Array | None] = (None, None),
    ) -> Blockwise:
        reach, folding = estimate.reach, estimate.folding
        return combined(
            Predictor,
            row_degrees,
            col_slots,
            estimate.corrected.by_block(bounds),
            estimate.variance and estimate.variance.by_block(bounds),
            estimate.limits,
            reach and reach.closeness.by_block(bounds),
            reach.least if reach else 0.0,
            baseline,
            estimate.own_fallback,
            estimate.link,
            estimate.blend and estimate.blend.spreader(),
            history if estimate.blend or folding.copula or estimate.drift else None,
            *carried,
            folding.value_map,
            folding.copula,
            estimate.drift,
            folding.scaling.table if estimate.drift and folding.scaling else None,
        )

    def predict(self, cells: Cells, with_interval: bool = True) -> dict[str, Array]:
        """Return `value` and `basis`, with `probability` where there is a link, and `low` and `high` if it can."""
        value, basis, deviation = self.unclipped(cells)
        mean = self.value_map.mean(value, deviation) if self.value_map and deviation is not None else value
        found = {"value": self.clipped(cells, mean), "basis": basis}
        if self.link:
            found["probability"] = self.link.chance(found["value"])
        if with_interval and (deviation is not None or self.copula):
            low, high = self._quantiles(cells, value, deviation, (-NINETY_PERCENT, NINETY_PERCENT))
            # The mean of a very skewed value may lie above nearly all of it.
            found["low"], found["high"] = np.minimum(low, found["value"]), np.maximum(high, found["value"])
        return found

    def quantiles(self, cells: Cells, levels: Sequence[float]) -> Array:
        """Return levels × cells. The `levels` are in standard deviations."""
        value, _, deviation = self.unclipped(cells)
        return self._quantiles(cells, value, deviation, levels)

    def _quantiles(
        self, cells: Cells, value: Array, deviation: Array | None, levels: Sequence[float]
    ) -> Array:
        if self.copula and self.history and self.baseline:
            found = self.copula.quantiles_at(self.history, self._slots(cells), levels)
            return (
                np.where(np.isnan(found), self.baseline.quantiles(cells, levels), found)
                if np.isnan(found).any()
                else found
            )
        assert deviation is not None
        latent = value + np.multiply.outer(levels, deviation)
        return self.clipped(cells, self.value_map.to_values(latent) if self.value_map else latent)

    def clipped(self, cells: Cells, values: Array) -> Array:
        if self.limits is None:
            return values
        return np.asarray(np.clip(values, *self.limits[self.col_slots.take(cells.cols, mode="clip")].T))

    def unclipped(self, cells: Cells) -> tuple[Array, Array, Array | None]:
        """Return the values, their bases, and the standard deviations of new observations, before any map back."""
        slots = self._slots(cells)
        row_known = cells.per_cell(self.row_degrees) > 0
        row_carried = np.False_ if self.carried_rows is None else cells.per_cell(self.carried_rows)
        is_carried = row_carried | (False if self.carried_cols is None else self.carried_cols[slots.cols])
        value = self.values.at(slots, row_known | row_carried)
        if self.spreader and self.history:
            value += self.spreader.at(self.history, slots)
        basis = (2 * ~row_known + (slots.cols == len(self.col_slots) - 1)).astype(np.int8)
        basis[is_carried] = BASES.index("features")
        falls_back = np.zeros(len(basis), bool) if self.own_fallback else (basis > 0) & ~is_carried
        closeness = (
            np.where(basis == 0, self.closeness.at(slots, row_known), 1) if self.closeness else np.ones(1)
        )
        if (beyond := closeness < self.least_closeness).any():
            basis[beyond], falls_back[beyond], row_known[beyond] = BASES.index("col"), True, False
        deviation = np.sqrt(self.variance.at(slots, row_known)) if self.variance else None
        if self.baseline and (falls_back.any() or self.closeness):
            value = np.where(falls_back, self.baseline.predict(cells)["value"], value)
            if deviation is not None and (wide := self.baseline.unclipped(cells)[2]) is not None:
                # Factors drift along a thin pattern, so doubt grows with the distance between row and column.
                drifted = np.hypot(deviation, wide * np.sqrt(np.clip(2 * (1 - closeness**2), 0, 1)))
                deviation = np.where(falls_back, np.maximum(wide, deviation), drifted)
        if self.drift and self.history and self.caps is not None and deviation is not None:
            residuals = residuals_of(
                self.history, slots, self.values, self.drift.trend, self.value_map, self.caps
            )
            added, factors, variances = self.drift.at(residuals, slots)
            value, deviation = value + added, np.sqrt(factors * deviation**2 + variances)
        return value, basis, deviation

    def _slots(self, cells: Cells) -> Cells:
        return Cells(cells.rows, cells.indptr, self.col_slots.take(cells.cols, mode="clip"), cells.times)


def predictors_of(model: FittedModel, bounds: Array, *, of_baseline: bool = False) -> Blockwise:
    """Return a `Predictor` for each block, in rows that may run past the model's own."""
    shared = bounds, model.row_degrees.extended(bounds), model.col_slots
    baseline = Predictor.of(model.baseline, *shared, None)
    if of_baseline:
        return baseline
    rows, cols = model.carried_rows, model.carried_cols
    carried = rows and rows.extended(bounds), None if cols is None else np.append(cols, False)
    return Predictor.of(model.estimate, *shared, baseline, model.seen.extended(bounds), carried)


@per_model
def kept_predictors(model: FittedModel, of_baseline: bool) -> Blockwise:
    return predictors_of(model, model.bounds_with_unknown, of_baseline=of_baseline)
