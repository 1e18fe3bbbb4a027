"""The gate's first step: is each new file like the data that the current model knows?

It comes before any fit, because a model trained on a spoiled file predicts that file well.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.infer.placeholders import count_levels, placeholder_advice
from sparsemc.matrix.ids import Ids
from sparsemc.model.fitted import FittedModel
from sparsemc.nights.samples import Sample
from sparsemc.serving.predicting import predict_positions

FEWEST_ENTRIES = 1000
# A test is made only where an honest file would pass it by this many standard errors.
_POWER = 7
_FEWEST_KNOWN = 100
_ENOUGH_FOR_SIGNAL = 30_000


@dataclass(frozen=True)
class Objections:
    """Why each suspect part is. Some parts may have been too small for more than a check of their ids and scale."""

    reasons: dict[str, str]
    swapped: set[str]
    has_small_files: bool


@dataclass(frozen=True)
class _Scored:
    """Entries, with what the model makes of them. Values and predictions are in standard deviations.

    `crossed` is with the two ids swapped, and `mismatched` with the column of another entry of the same file.
    `known` is by (row, column) and then by (as what it is given as, as the other).
    """

    rows: Array
    cols: Array
    values: Array
    predicted: Array
    crossed: Array
    mismatched: Array
    off_scale: Array
    known: Array

    def only(self, which: Array) -> "_Scored":
        return _Scored(*(getattr(self, field.name)[which] for field in dataclasses.fields(self)))


def _scored(model: FittedModel, samples: list[Sample], ids: tuple[Ids, Ids]) -> _Scored:
    sample, random = Sample.joined(samples), np.random.default_rng(0)
    rows, cols, values = sample.rows, sample.cols, sample.values
    as_col = _positions_in(model.col_ids, ids[0], rows)
    as_row = _positions_in(model.row_ids, ids[1], cols)
    has_row, has_col = (
        np.append(np.asarray(degrees) > 0, False) for degrees in (model.row_degrees, model.col_degrees)
    )
    sides = (has_row, rows), (has_col, as_col), (has_col, cols), (has_row, as_row)
    known = np.column_stack([has[np.minimum(at, len(has) - 1)] for has, at in sides]).reshape(-1, 2, 2)
    of_values, off_scale = model.kind == "values", np.zeros(len(rows), bool)

    def predict(own_rows: Array, own_cols: Array) -> Array:
        found = predict_positions(model, own_rows, own_cols)
        if not of_values:
            return found["value"]
        usual = predict_positions(model, own_rows, own_cols, of_baseline=True)["value"]
        return usual if model.estimate.ranks else np.where(found["basis"] == 0, found["value"], usual)

    if of_values:
        predicted = crossed = mismatched = predict(rows, cols)
    else:
        # In one call, since a row's scores are worked out for all its columns at once.
        shuffled = np.concatenate([random.permutation(own.cols) for own in samples])
        pairs = np.concatenate([rows, as_row, rows]), np.concatenate([cols, as_col, shuffled])
        predicted, crossed, mismatched = np.split(predict(*pairs), 3)
    if link := model.estimate.link:
        off_scale = ~link.are_signs(values)
        values = np.where(values > (link.threshold or 0), 1.0, -1.0)
        predicted = 2 * link.chance(predicted) - 1
    elif of_values and (scaling := model.baseline.folding.scaling):
        slots = np.minimum(cols, model.shape[1])
        low, high, centre, scale = scaling.table[slots].T
        off_scale = np.abs(values - centre) > 6 * scale
        if model.baseline.limits is not None:
            least, most = model.baseline.limits[slots].T
            off_scale = np.where(
                np.isfinite(most), np.abs(values - values.clip(least, most)) > (most - least) / 2, off_scale
            )
        # A new column may be in units of its own.
        off_scale &= known[:, 1, 0] | (not np.ptp(scaling.scale))
        values, predicted = ((side.clip(low, high) - centre) / scale for side in (values, predicted))
        values = np.where(known[:, 1, 0] | (not np.ptp(scaling.scale)), values, predicted)
    return _Scored(rows, cols, values, predicted, crossed, mismatched, off_scale, known)


def _positions_in(known: Ids, own: Ids, positions: Array) -> Array:
    distinct, places = np.unique(positions, return_inverse=True)
    return np.asarray(known.positions(own.text.take(distinct))[places])


def signal(model: FittedModel, held: Sample) -> float:
    """Measure on held-out entries what `objections` then expects of a new file."""
    if len(held.rows) < _FEWEST_KNOWN:
        return float(model.kind == "values")
    step = len(held.rows) // _ENOUGH_FOR_SIGNAL + 1
    scored = _scored(
        model,
        [Sample(held.rows[::step], held.cols[::step], held.values[::step])],
        (model.row_ids, model.col_ids),
    )
    return float(np.clip(_slope(scored) if model.kind == "values" else _lift(scored).mean(), 0, 1))


def objections(
    model: FittedModel, usual: float, samples: dict[str, Sample], ids: tuple[Ids, Ids]
) -> Objections:
    scored = _scored(model, list(samples.values()), ids)
    owners = np.repeat(np.arange(len(samples)), [len(sample.rows) for sample in samples.values()])
    unrelated = _unrelated_values if model.kind == "values" else _unrelated_ids
    reasons, swapped, small = {}, set(), dict[str, Array]()
    for name, own in zip(
        samples, np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1), strict=True
    ):
        part = scored.only(own)
        if reason := _swapped(part):
            swapped.add(name)
        if model.kind == "values":
            reason = reason or _placeholders(samples[name], model) or _wrong_scale(part, model)
        if reason := reason or unrelated(part, usual):
            reasons[name] = reason
        elif len(own) < FEWEST_ENTRIES:
            small[name] = own
    # Small files may have enough entries between them.
    together = np.concatenate([np.empty(0, int), *small.values()])
    if len(together) < FEWEST_ENTRIES:
        return Objections(reasons, swapped, bool(small))
    if reason := unrelated(scored.only(together), usual):
        reasons |= dict.fromkeys(
            small, f"Taken with the night's other small files: {reason[0].lower()}{reason[1:]}"
        )
    return Objections(reasons, swapped, False)


def _swapped(part: _Scored) -> str | None:
    firsts = (np.unique(ids, return_index=True)[1] for ids in (part.rows, part.cols))
    as_given, as_other = np.concatenate([part.known[first, side] for side, first in enumerate(firsts)]).T
    wrong, right = np.count_nonzero(as_other & ~as_given), np.count_nonzero(as_given & ~as_other)
    # New ids that merely happen to be the other side's come on one side only.
    both_sides = part.known[:, :, 1].mean(axis=0).min() > 0.02 or wrong > 200
    if (
        wrong >= 3 * right + 10
        and as_other.mean() > 0.4
        and both_sides
        and part.known[:, :, 0].all(axis=1).mean() < 0.9
    ):
        return (
            f"Its two id columns seem to be swapped: {wrong:,} ids are known only as the other side's, "
            f"and {right:,} only as their own."
        )
    either_way = part.known.all(axis=(1, 2))
    better = np.sign(part.crossed - part.predicted)[either_way]
    if either_way.mean() > 0.5 and better.mean() > 0.2 and better.sum() > _POWER * math.sqrt(len(better)):
        return (
            f"Its two id columns seem to be swapped: {np.mean(better > 0):.0%} of its entries are "
            "likelier the other way round."
        )
    return None


def _placeholders(sample: Sample, model: FittedModel) -> str | None:
    """A value within the range that the model was fitted on has been taken for a value before."""
    limits = model.baseline.limits
    if (
        limits is not None
        and limits[:, 0].min() <= sample.values.min()
        and sample.values.max() <= limits[:, 1].max() < np.inf
    ):
        return None
    advice = placeholder_advice(count_levels(sample.values))
    return advice and f"{advice[0].upper()}{advice[1:]} If it is a value, give this file to --accept."


def _wrong_scale(part: _Scored, model: FittedModel) -> str | None:
    if model.col_degrees.sum() < _FEWEST_KNOWN:
        return None
    # One far value in a tiny file is an error only where the scale has ends.
    enough = part.off_scale.sum() >= (1 if model.baseline.limits is not None else 3)
    if enough and part.off_scale.mean() > 0.2:
        return f"Its values seem to be on another scale: {part.off_scale.mean():.0%} are far outside the usual range."
    shift = float(np.mean(part.values - part.predicted))
    # A few rows may all be harsh.
    if abs(shift) > 1.5 and len(np.unique(part.rows)) >= 20:
        side = "above" if shift > 0 else "below"
        return (
            f"Its values seem to be on another scale: their mean is {abs(shift):.1f} standard deviations "
            f"{side} what is expected."
        )
    return None


def _slope(part: _Scored) -> float:
    centred = part.predicted - part.predicted.mean()
    return float(centred @ part.values / max(centred @ centred, 1e-30))


def _unrelated_values(part: _Scored, usual: float) -> str | None:
    """z is √n times the correlation of the values with their predictions."""
    count, spread = len(part.values), float(part.values.std())
    per_slope = math.sqrt(count) * float(part.predicted.std()) / max(spread, 0.5)
    z, expected = _slope(part) * per_slope, min(usual * per_slope, math.sqrt(count))
    if expected >= _POWER and count >= 3 * _FEWEST_KNOWN and z < max(min(0.4 * expected, 6), 0.15 * expected):
        return (
            f"Its values do not follow the current model's predictions (z = {z:.1f}, where about {expected:.0f} is "
            "expected). They may be shuffled or reversed, or its id columns swapped."
        )
    return None


def _lift(part: _Scored) -> Array:
    """Return whether each entry scores above the same row with another entry's column."""
    return np.asarray(np.sign(part.predicted - part.mismatched))


def _unrelated_ids(part: _Scored, usual: float) -> str | None:
    known = part.known[:, :, 0].all(axis=1)
    lift = _lift(part)[known]
    powerful = (
        usual * math.sqrt(len(lift)) >= 2 * _POWER and len(np.unique(part.rows[known])) >= _FEWEST_KNOWN
    )
    if powerful and known.mean() > 0.5 and lift.mean() < 0.15 * usual:
        return (
            f"Its rows and columns seem to be paired at random: the current model prefers the true pair in "
            f"{(1 + lift.mean()) / 2:.0%} of trials, where about {(1 + usual) / 2:.0%} is expected."
        )
    return None
