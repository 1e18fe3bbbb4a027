"""A scikit-learn imputer. It needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np

from sparsemc.api.fit import fit
from sparsemc.api.impute import filled, warn_of_empty_columns
from sparsemc.fitting.method import Tunable
from sparsemc.model.reshaping import columns_only

try:
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise ImportError("Imputer needs scikit-learn. Install sparsemc with its sklearn extra.") from None

_INPUT: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill each NaN from a model of the training table. A row is folded in from its own values alone.

    Args:
        method: One of `sparsemc.methods`, or its name.
        rank: By default, chosen on held-out entries.
        seed: Seeds every random choice.
    """

    def __init__(self, method: Tunable | str = "auto", rank: int | None = None, seed: int | None = 0) -> None:
        self.method, self.rank, self.seed = method, rank, seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns' side from a table. `y` is not used."""
        self.model_ = columns_only(
            fit(validate_data(self, X, **_INPUT), self.method, rank=self.rank, seed=self.seed)
        )
        warn_of_empty_columns(self.get_feature_names_out()[self.model_.col_degrees == 0])
        return self

    def transform(self, X: Any) -> Any:
        """Return a table of the same columns with its blanks filled."""
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, copy=True, force_writeable=True, **_INPUT)
        if len(gappy := values[rows := np.isnan(values).any(axis=1)]):
            # With no values at all there is nothing to fold in, and every row is unknown.
            model = self.model_ if np.isnan(gappy).all() else self.model_.fold_in(gappy)
            values[rows] = filled(model, gappy, np.arange(len(gappy)))[0]
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.transformer_tags.preserves_dtype = True, ["float64", "float32"]
        return tags
