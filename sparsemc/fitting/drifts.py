"""Learning what time adds to values: the trend before a fit, and the rest from what the fit leaves."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.biases import biases
from sparsemc.fitting.chance import WORTH_THE_COST, clearly_beats, in_folds
from sparsemc.fitting.preprocessing import preprocessed
from sparsemc.fitting.trend import now_in
from sparsemc.kernels.smoothing import REACH
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass, summed
from sparsemc.matrix.times import sampled_times
from sparsemc.matrix.view import View
from sparsemc.model.drift import Drift, Trend, residuals_of
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Cells, FactoredBlock

_MOST_BINS, _BIN_ENTRIES = 64, 100
# The future that a trend is followed into, as shares of the log's span.
_FUTURE = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5])
_SIZES = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0)
_WINDOWS, _SHORTEST_SHARE = 4, 1e-7
# A slope is shrunken as by so many more entries over the whole span.
_SLOPE_ENTRIES = 5.0
# The noise has a knot for so many held-out entries. Bends and doubts are held back as by so many more.
_MOST_NOISE_KNOTS, _KNOT_ENTRIES, _STIFFNESS, _DOUBT_RIDGE = 9, 300, 500.0, 30.0

# The share of the normal deviance that noise which varies in time must save.
_WORTH_NOISE = 0.01

FLAT = Trend(np.zeros(1), np.zeros(1), np.zeros(1))


def learned_trend(timed: View, data: Matrix) -> Trend:
    """Smooth the values' means by time, and then again without their rows' and columns' biases."""
    times = sampled_times(data)
    bins = int(np.clip(data.entries // _BIN_ENTRIES, 2, _MOST_BINS))
    edges = np.unique(np.quantile(times, np.arange(1, bins) / bins))
    first = _smoothed(summed(_binned, timed, edges))
    prepared = preprocessed(data.with_values(timed.derive(first.removed)))
    found, unit = biases(prepared.data), prepared.unit
    return _smoothed(
        summed(
            _binned,
            timed.rescaled(row_shift=unit * found.rows, col_shift=unit * found.cols, dtype=np.float64),
            edges,
        )
    )


def _binned(block: Block, edges: Array) -> Array:
    is_known = ~np.isnan(block.times)
    times, values = block.times[is_known], block.data[is_known].astype(np.float64)
    bins = np.searchsorted(edges, times, "right")
    return np.array([np.bincount(bins, terms, len(edges) + 1) for terms in (None, times, values, values**2)])


def _smoothed(sums: Array) -> Trend:
    """A Gaussian process of a line, a random walk and each bin's own noise, whose sizes are the likeliest."""
    counts, times, means, squares = sums[:, sums[0] > 0]
    times, means = times / counts, means / counts
    if len(times) < 2:
        return FLAT
    centre, span = counts @ means / counts.sum(), np.ptp(times)
    size = float(np.sqrt(max(squares.sum() / counts.sum() - centre**2, 0))) or 1.0
    knots, y = np.append(times, times[-1] + span * _FUTURE), (means - centre) / size
    x, own = (knots - times[0]) / span, slice(len(times))
    within = max(1 - counts @ y**2 / counts.sum(), 1e-6) / counts

    def covariances(line: float, walk: float, noise: float) -> tuple[Array, Array]:
        prior = 1 + line * np.outer(x - 0.5, x - 0.5) + walk * np.minimum.outer(x, x)
        return prior, prior[own, own] + np.diag(within + noise / 100)

    def deviance(sizes: tuple[float, ...]) -> float:
        observed = covariances(*sizes)[1]
        return float(y @ np.linalg.solve(observed, y) + np.linalg.slogdet(observed)[1])

    prior, observed = covariances(*min(itertools.product(_SIZES, repeat=3), key=deviance))
    smoother = np.linalg.solve(observed, prior[own]).T
    variances = (np.diag(prior) - np.sum(smoother * prior[:, own], axis=1)).clip(0)
    return Trend(knots, size * smoother @ y, size**2 * variances)


def drift_of(
    static: Estimate, latent: View, data: Matrix, trend: Trend, chosen: dict[str, Any] | None = None
) -> Drift:
    """`latent` has the values in the estimate's units, with their times. Without `chosen` options it has no gains."""
    times, now = sampled_times(data), now_in(data)
    span = float(np.ptp(times))
    ridge = _SLOPE_ENTRIES * span**2 / 12
    residuals = latent.derive(_residuals, static.values.by_block(latent.bounds), trend, _caps(static))
    scales = np.array(chosen["scales"]) if chosen else _scales(latent, span)
    gains = np.array(chosen["gains"]) if chosen else np.zeros(len(scales) + 2)
    factors = np.array(chosen["noise"] if chosen else [1.0])
    knots = np.quantile(times, np.linspace(0, 1, len(factors)))
    if len(factors) > 1 and knots[-1] > knots[-2]:
        # Noise that was rising goes on so.
        rise = (
            max(factors[-1] - factors[-2], 0)
            * span
            * _FUTURE[-1]
            / max(knots[-1] - knots[-2], span / len(knots))
        )
        knots, factors = (
            np.append(knots, knots[-1] + span * _FUTURE[-1]),
            np.append(factors, factors[-1] + rise),
        )
    doubt_gains = np.array(chosen["doubts"]) if chosen else np.zeros(len(scales))
    return Drift(
        now, trend, _column_lines(residuals, now, ridge), scales, ridge, gains, knots, factors, doubt_gains
    )


def _caps(static: Estimate) -> Array:
    assert static.folding.scaling is not None
    return static.folding.scaling.table


def _residuals(latent: Block, static: FactoredBlock, trend: Trend, caps: Array) -> Block:
    return residuals_of(latent, Cells.of(latent), static, trend, None, caps)


def _scales(timed: View, span: float) -> Array:
    """From a few of the usual gaps between a row's entries, up to an eighth of the span."""
    gaps = np.concatenate(run_pass(_gaps, timed.of_blocks([0])))
    shortest = 3 * float(np.quantile(gaps, 0.25)) if len(gaps) else span
    return np.geomspace(np.clip(shortest, _SHORTEST_SHARE * span, span / 64), span / 8, _WINDOWS)


def _gaps(block: Block) -> Array:
    rows = block.per_entry(np.arange(block.rows))
    gaps = np.diff(block.times[np.lexsort((block.times, rows))])
    return np.asarray(gaps[(np.diff(rows) == 0) & (gaps > 0)])


def _column_lines(residuals: View, now: float, ridge: float) -> Array:
    known = residuals.derive(_timed_only, filters=True)
    counts, ages, squares, sums, products = (
        column_sums(known.derive(_moment, now, *powers))
        for powers in ((0, 0), (1, 0), (2, 0), (0, 1), (1, 1))
    )
    centres = ages / np.maximum(counts, 1)
    spreads = (squares - centres * ages).clip(0)
    # The span of times that are evenly spread with this variance.
    reach = (1 + 2 * REACH) * np.sqrt(3 * spreads / np.maximum(counts, 1))
    lines = [
        now + centres,
        (products - centres * sums) / (spreads + ridge),
        now + centres - reach,
        now + centres + reach,
    ]
    return np.vstack([np.column_stack(lines), np.zeros(4)])


def _timed_only(block: Block) -> Block:
    return block.where(~np.isnan(block.times))


def _moment(block: Block, now: float, of_time: int, of_value: int) -> Block:
    return Block(
        block.indptr,
        block.indices,
        (block.times - now) ** of_time * block.data.astype(np.float64) ** of_value,
    )


@dataclass(frozen=True)
class TimedErrors:
    """What the factors and the trend leave of the held-out entries, and the terms that might explain it.

    The training entries' squared residuals, in variances, are too small, but many more: they show the noise's course.
    """

    errors: Array
    variances: Array
    times: Array
    terms: Array
    doubts: Array
    train_squares: Array
    train_times: Array

    @staticmethod
    def of(static: Estimate, drift: Drift, train: View, held: View, known: Matrix) -> "TimedErrors":
        assert static.variance is not None
        sides = (side.by_block(train.bounds) for side in (static.values, static.variance))
        found = run_pass(_timed_errors, held, train, *sides, drift, _caps(static), known.degrees[1] > 0)
        return TimedErrors(*map(np.concatenate, zip(*found, strict=True)))

    def chosen(self, drift: Drift, data: Matrix) -> tuple[dict[str, Any], Array, bool]:
        """Return the options, the errors that are left in standard deviations, and whether they differ from none."""
        halves = np.arange(len(self.errors)) % 2 == 0
        left = self.errors.copy()
        for half in (halves, ~halves):
            left[half] -= self.terms[half] @ self._gains(~half)
        explains = clearly_beats(in_folds(left**2), in_folds(self.errors**2), WORTH_THE_COST)
        left, gains = (left, self._gains(slice(None))) if explains else (self.errors, drift.gains)
        squares = left**2 / self.variances
        factors, doubts, fitted = self._noise(_capped(squares), sampled_times(data), explains)
        flat = np.full(len(squares), squares.mean() + 1e-300)
        varies = clearly_beats(
            in_folds(np.log(fitted / flat) + squares / fitted), in_folds(squares / flat), _WORTH_NOISE
        )
        if not (explains or varies):
            factors, doubts, fitted = np.ones(1), 0 * doubts, np.ones(len(squares))
        options = {"scales": drift.scales, "gains": gains, "noise": factors, "doubts": doubts}
        return (
            {name: one.tolist() for name, one in options.items()},
            np.sqrt(squares / fitted),
            explains or varies,
        )

    def _gains(self, rows: Array | slice) -> Array:
        terms, noise = self.terms[rows], float(np.mean(self.errors**2))
        return np.asarray(
            np.linalg.solve(
                terms.T @ terms + (4 * noise + 1e-300) * np.eye(terms.shape[1]), terms.T @ self.errors[rows]
            )
        )

    def _noise(self, squares: Array, all_times: Array, explains: bool) -> tuple[Array, Array, Array]:
        """Regress the squared errors on time, and on how little the row says of that time."""
        count = int(np.clip(len(squares) // _KNOT_ENTRIES, 2, _MOST_NOISE_KNOTS))
        knots = np.quantile(all_times, np.linspace(0, 1, count))
        times, doubts, targets = self.times, self.doubts, squares
        # What time explains is still in the training residuals, and would pass for noise.
        if not explains:
            of_train = _capped(self.train_squares)
            times = np.append(times, self.train_times)
            doubts = np.zeros((len(times), doubts.shape[1]))
            targets = np.append(squares, of_train * squares.mean() / (of_train.mean() or 1))
        terms = np.column_stack([*(np.interp(times, knots, one) for one in np.eye(count)), doubts])
        each = np.eye(terms.shape[1])
        bends, of_doubts = np.diff(each[:count], 2, axis=0), each[count:]
        ridge = _STIFFNESS * bends.T @ bends + _DOUBT_RIDGE * of_doubts.T @ of_doubts + 1e-6 * each
        found = np.linalg.solve(terms.T @ terms + ridge, terms.T @ targets)
        return found[:count], found[count:], (terms[: len(squares)] @ found).clip(0.05)


def _capped(squares: Array) -> Array:
    return np.asarray(squares.clip(0, 25 * squares.mean()))


def _timed_errors(
    held: Block,
    train: Block,
    static: FactoredBlock,
    variance: FactoredBlock,
    drift: Drift,
    caps: Array,
    is_known: Array,
) -> tuple[Array, ...]:
    held = held.where(held.per_entry(train.degrees > 0) & is_known[held.indices] & ~np.isnan(held.times))
    cells, everywhere = Cells.of(held), np.ones(len(held.indices), bool)
    residuals = _residuals(train, static, drift.trend, caps)
    terms, doubts = drift.terms(residuals, cells)
    is_timed = ~np.isnan(train.times)
    train_squares = residuals.data**2 / variance.at(Cells.of(train), np.ones(len(is_timed), bool))
    return (
        _residuals(held, static, drift.trend, caps).data,
        variance.at(cells, everywhere),
        held.times,
        terms,
        doubts,
        train_squares[is_timed],
        train.times[is_timed],
    )
