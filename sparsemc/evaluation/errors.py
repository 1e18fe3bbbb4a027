"""Errors of predicted values: overall, by how well sampled a row or column is, and by column."""

from statistics import NormalDist

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass, summed
from sparsemc.matrix.times import with_any_times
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
    predictors = predictors_of(model, bounds), predictors_of(model, bounds, of_baseline=True)
    view = with_any_times(test) if model.estimate.drift else test.view
    terms = view.derive(_terms, *predictors, col_degrees)
    found_by_block = run_pass(_sums, terms, test.view, model.row_degrees.extended(bounds), col_degrees)
    (row_bands, col_bands), weighted = (added(parts) for parts in zip(*found_by_block, strict=True))
    has_intervals = model.estimate.has_intervals
    found = _figures(row_bands.sum(axis=0), has_intervals)
    errors, baseline_errors, size = np.sqrt(weighted).tolist()
    found["weighted_error"], found["baseline_weighted_error"] = (
        e / size if size else None for e in (errors, baseline_errors)
    )
    for name, groups in (("by_row_degree", row_bands), ("by_col_degree", col_bands)):
        bands = zip(BAND_NAMES, groups, strict=True)
        found[name] = [
            Summary(degree=band, **_figures(sums, has_intervals)) for band, sums in bands if sums[0]
        ]
    if has_intervals:
        shares = summed(_count_covered, view, predictors[0]) / found.entries
        found["calibration"] = [
            Summary(level=a, coverage=b) for a, b in zip(_LEVELS, shares.tolist(), strict=True)
        ]
    scaling = model.baseline.folding.scaling
    if scaling and np.ptp(scaling.scale):
        # A pooled error would hide the columns with small units, so the worst come first.
        sums = np.column_stack([column_sums(terms.derive(_term, at)) for at in range(row_bands.shape[1])])
        tested = np.flatnonzero(sums[:, 0])
        worst = tested[np.argsort(-sums[tested, 2] / np.maximum(sums[tested, 5], 1e-200), kind="stable")]
        listed = zip(test.col_ids.take(worst[:_MOST_COLUMNS_LISTED]).to_pylist(), worst, strict=False)
        found["by_column"] = [Summary(col=col, **_figures(sums[j], has_intervals)) for col, j in listed]
        scales = scaling.scale[np.minimum(tested, model.shape[1])]
        for prefix, squares in (("", sums[tested, 2]), ("baseline_", sums[tested, 5])):
            found[f"{prefix}standardised_rmse"] = float(np.sqrt(np.sum(squares / scales**2) / found.entries))
    return found


def _count_covered(block: Block, model: Predictor) -> Array:
    halves = [NormalDist().inv_cdf((1 + level) / 2) for level in _LEVELS]
    lows, highs = np.split(model.quantiles(Cells.of(block), [*(-half for half in halves), *halves]), 2)
    return np.asarray(np.count_nonzero((lows <= block.data) & (block.data <= highs), axis=1))


def _figures(sums: Array, has_intervals: bool) -> Summary:
    found = Summary(entries=int(sums[0]), unknown=int(sums[1]))
    for prefix, means in (("", sums[2:5] / sums[0]), ("baseline_", sums[5:] / sums[0])):
        found[f"{prefix}rmse"], found[f"{prefix}mae"] = float(np.sqrt(means[_SQUARES])), float(means[_SIZES])
        found[f"{prefix}coverage"] = float(means[_COVERED]) if has_intervals else None
    return found


def _terms(block: Block, model: Predictor, baseline: Predictor, col_degrees: Array) -> Block:
    """Return the block with a row of terms in place of each value."""
    cells, truth = Cells.of(block), block.data.astype(np.float64)
    terms = [
        np.ones(len(truth)),
        (block.per_entry(model.row_degrees) == 0) | (col_degrees[block.indices] == 0),
    ]
    for found in (model.predict(cells), baseline.predict(cells)):
        errors = found["value"] - truth
        is_covered = (found.get("low", np.inf) <= truth) & (truth <= found.get("high", 0))
        terms += [errors**2, np.abs(errors), is_covered]
    return Block(block.indptr, block.indices, np.array(terms).T)


def _term(terms: Block, at: int) -> Block:
    return terms.with_data(np.ascontiguousarray(terms.data[:, at]))


def _sums(terms: Block, truth: Block, row_degrees: Array, col_degrees: Array) -> tuple[Array, Array]:
    """Return the terms' sums by the row's band and by the column's, and the weighted squares of errors and values."""
    degrees = terms.per_entry(row_degrees), col_degrees[terms.indices]
    bands = map(degree_band, degrees)
    by_band = [[np.bincount(side, term, len(BAND_NAMES)) for term in terms.data.T] for side in bands]
    # W is the product of the degrees, up to a factor that cancels.
    weights = degrees[0] * (degrees[1] / col_degrees.sum())
    squares = terms.data[:, 2], terms.data[:, 5], np.square(truth.data, dtype=np.float64)
    return np.array(by_band).swapaxes(1, 2), np.array(squares) @ weights**2
