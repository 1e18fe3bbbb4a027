"""How far a model is from a known matrix, over every cell, in the norm of the paper's theorems."""

from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.matrix.ids import Ids
from sparsemc.model.fitted import FittedModel
from sparsemc.pattern.weights import Weights
from sparsemc.serving.predicting import dense_parts
from sparsemc.summaries import Summary


class _Given:
    """A matrix that is dense, or a pair of factors, with its rows and columns put in the model's order."""

    def __init__(self, given: Any, model: FittedModel, name: str, by_id: bool) -> None:
        pair = tuple(given) if isinstance(given, tuple | Weights) else ()
        self._factors = [np.asarray(side, float).reshape(len(side), -1) for side in pair]
        self._dense = None if pair else np.asarray(given, float)
        shape = tuple(map(len, self._factors)) if self._dense is None else self._dense.shape
        if len(shape) != 2 or len({side.shape[1] for side in self._factors}) > 1:
            raise InputError(f"`{name}` must be a matrix, or a tuple (L, R) of the factors of L·Rᵀ.")
        sides = zip((model.row_ids, model.col_ids), shape, strict=True)
        self._rows, self._cols = (_places(ids, length, by_id) for ids, length in sides)
        if self._rows is None or self._cols is None:
            raise InputError(
                "`{}` is {:,} × {:,}, and the model {:,} × {:,}.".format(name, *shape, *model.shape)
            )

    def at(self, rows: slice) -> Array:
        assert self._rows is not None
        if self._dense is None:
            return np.asarray(self._factors[0][self._rows[rows]] @ self._factors[1][self._cols].T)
        return np.asarray(self._dense[self._rows[rows]][:, self._cols])


def _places(ids: Ids, length: int, by_id: bool) -> Array | None:
    """Whole-number ids that fit are positions."""
    if by_id and ids.type != "string" and (numbers := np.asarray(ids)).min() >= 0 and numbers.max() < length:
        return numbers
    return np.arange(length) if length == len(ids) else None


def errors_against(model: FittedModel, truth: Any, weights: Any) -> Summary:
    if model.estimate.ranks:
        raise InputError(f"The method {model.method} ranks columns, and has no values to compare.")
    matrix, sums = _Given(truth, model, "truth", by_id=True), np.zeros(3)
    weighing = None if weights is None else _Given(weights, model, "weights", by_id=False)
    for rows, predicted in dense_parts(model):
        true, w = matrix.at(rows), weighing.at(rows) if weighing else 1
        sums += [
            np.sum((w * (predicted - true)) ** 2),
            np.sum((w * true) ** 2),
            np.sum((predicted - true) ** 2),
        ]
    if not np.isfinite(sums).all():
        raise InputError("`truth` and `weights` must be finite in every cell.")
    error, size, plain = np.sqrt(sums).tolist()
    cells = model.shape[0] * model.shape[1]
    return Summary(
        error=error, weighted_error=error / size if size else None, rmse=plain / cells**0.5, entries=cells
    )
