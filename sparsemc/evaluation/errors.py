"""Errors of predicted values: overall, by how well sampled a row or column is, and by column."""

from statistics import NormalDist

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.model.factored import Cells
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.predictor import Predictor, predictors_of
from sparsemc.summaries import Summary

_DEGREE_BANDS = (0, 1, 5, 20, 100, 1000)
BAND_NAMES = ("0", "1-4", "5-19", "20-99", "100-999", "1000+")
_MOST_COLUMNS_LISTED = 200
_LEVELS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
# Each group has these sums for the model and then for the baseline, after its count and its fallbacks.
_SQUARES, _SIZES, _COVERED = range(3)


def degree_band(degrees: Array) -> Array:
    return np.searchsorted(_DEGREE_BANDS, degrees, "right") - 1


def value_errors(model: FittedModel, test: Matrix) -> Summary:
    bounds, col_degrees = test.view.bounds, model.col_degrees_in(test.shape[1])
    by_band, by_col, weighted = Total(len(BAND_NAMES), 8), Total(test.shape[1], 8), Total(3)
    predictors = predictors_of(model, bounds), predictors_of(model, bounds, of_baseline=True)
    run_pass(_add_errors, test.view, *predictors, col_degrees, by_band, by_col, weighted)
    has_intervals = model.estimate.variance is not None
    found = _figures(by_band.value.sum(axis=0), has_intervals)
    errors, baseline_errors, size = np.sqrt(weighted.value).tolist()
    found["weighted_error"], found["baseline_weighted_error"] = (
        e / size if size else None for e in (errors, baseline_errors)
    )
    col_bands = np.eye(len(BAND_NAMES))[degree_band(col_degrees)].T @ by_col.value
    for name, groups in (("by_row_degree", by_band.value), ("by_col_degree", col_bands)):
        bands = zip(BAND_NAMES, groups, strict=True)
        found[name] = [
            Summary(degree=band, **_figures(sums, has_intervals)) for band, sums in bands if sums[0]
        ]
    if has_intervals:
        shares = added(run_pass(_count_covered, test.view, predictors[0])) / found.entries
        found["calibration"] = [
            Summary(level=a, coverage=b) for a, b in zip(_LEVELS, shares.tolist(), strict=True)
        ]
    scaling = model.baseline.folding.scaling
    if scaling and np.ptp(scaling.scale):
        # A pooled error would hide the columns with small units, so the worst come first.
        sums, tested = by_col.value, np.flatnonzero(by_col.value[:, 0])
        worst = tested[np.argsort(-sums[tested, 2] / np.maximum(sums[tested, 5], 1e-200), kind="stable")]
        listed = zip(test.col_ids.take(worst[:_MOST_COLUMNS_LISTED]).to_pylist(), worst, strict=False)
        found["by_column"] = [Summary(col=col, **_figures(sums[j], has_intervals)) for col, j in listed]
        scales = scaling.scale[np.minimum(tested, model.shape[1])]
        for prefix, squares in (("", sums[tested, 2]), ("baseline_", sums[tested, 5])):
            found[f"{prefix}standardised_rmse"] = float(np.sqrt(np.sum(squares / scales**2) / found.entries))
    return found


def _count_covered(block: Block, model: Predictor) -> Array:
    cells = Cells.of(block)
    value, _, deviation = model.unclipped(cells)
    halves = (NormalDist().inv_cdf((1 + level) / 2) * np.asarray(deviation) for level in _LEVELS)
    ends = ((model.clipped(cells, value - half), model.clipped(cells, value + half)) for half in halves)
    return np.array([np.count_nonzero((low <= block.data) & (block.data <= high)) for low, high in ends])


def _figures(sums: Array, has_intervals: bool) -> Summary:
    found = Summary(entries=int(sums[0]), unknown=int(sums[1]))
    for prefix, means in (("", sums[2:5] / sums[0]), ("baseline_", sums[5:] / sums[0])):
        found[f"{prefix}rmse"], found[f"{prefix}mae"] = float(np.sqrt(means[_SQUARES])), float(means[_SIZES])
        found[f"{prefix}coverage"] = float(means[_COVERED]) if has_intervals else None
    return found


def _add_errors(
    block: Block,
    model: Predictor,
    baseline: Predictor,
    col_degrees: Array,
    by_band: Array,
    by_col: Array,
    weighted: Array,
) -> None:
    cells, truth = Cells.of(block), block.data.astype(np.float64)
    row_degrees = block.per_entry(model.row_degrees)
    predictions = [model.predict(cells), baseline.predict(cells)]
    terms = [np.ones(len(truth)), (row_degrees == 0) | (col_degrees[block.indices] == 0)]
    # W is the product of the degrees, up to a factor that cancels.
    weights = row_degrees * (col_degrees[block.indices] / col_degrees.sum())
    for at, found in enumerate(predictions):
        errors = found["value"] - truth
        is_covered = (found.get("low", np.inf) <= truth) & (truth <= found.get("high", 0))
        terms += [errors**2, np.abs(errors), is_covered]
        weighted[at] += np.sum((weights * errors) ** 2)
    weighted[2] += np.sum((weights * truth) ** 2)
    for groups, sums in ((degree_band(row_degrees), by_band), (block.indices, by_col)):
        sums += np.column_stack([np.bincount(groups, term, len(sums)) for term in terms])
