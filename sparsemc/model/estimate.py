"""What a method finds."""

import functools
from dataclasses import dataclass, field
from typing import Any

from sparsemc.arrays import Array
from sparsemc.matrix.state import ColumnState
from sparsemc.model.blend import Blend
from sparsemc.model.copula import Copula
from sparsemc.model.drift import Drift
from sparsemc.model.factored import Factored
from sparsemc.model.scaling import Scaling
from sparsemc.model.value_map import ValueMap
from sparsemc.solvers.losses import Link, LossRule
from sparsemc.solvers.row_rules import LinearRule, RidgeRule


@dataclass(frozen=True)
class Folding:
    """A new row's values go through any `value_map`, `scaling` or `transform`, and then through one rule.

    Its factors are then multiplied by any `rotation`, which has lined the model up with an earlier one.
    """

    scaling: Scaling | None = None
    transform: str | None = None
    linear: LinearRule | None = None
    ridge: RidgeRule | None = None
    by_loss: LossRule | None = None
    rotation: Array | None = None
    value_map: ValueMap | None = None
    copula: Copula | None = None


@dataclass(frozen=True)
class Reach:
    """A cell is beyond what the pattern determines if its `closeness` is under `least`."""

    closeness: Factored
    least: float


@dataclass(frozen=True)
class Estimate:
    """The first `rank` columns of the factors are the low-rank part. Any other is the row's bias, or is for popularity.

    Attributes:
        ranks: Its values only order a row's columns.
        own_fallback: It has its own values for unknown rows and columns. Otherwise the baseline's are used.
        limits: The lowest and highest value of each column slot, where values are clipped.
        variance: Of a new observation.
        link: Its values are latent, and this gives the chance of a sign.
        directions: The right singular vectors that it was made from, for a later fit to start at.
        metrics: What its solver has to report, such as a duality gap.
        blend: How the rows' factors follow from their histories, and what those add to the `values`.
        correction: Is added to the `values`, and is 0 but in the columns that features carry.
        drift: What a cell's time adds. `latest` is the same for the latest time, as factors.
    """

    rank: int
    values: Factored
    folding: Folding
    ranks: bool = False
    own_fallback: bool = False
    limits: Array | None = None
    variance: Factored | None = None
    reach: Reach | None = None
    link: Link | None = None
    directions: ColumnState | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    blend: Blend | None = None
    correction: Factored | None = None
    drift: Drift | None = None
    latest: Factored | None = None

    column_fields = ("limits",)

    @functools.cached_property
    def corrected(self) -> Factored:
        return self.values.plus(self.correction) if self.correction else self.values

    @functools.cached_property
    def current(self) -> Factored:
        return self.corrected.plus(self.latest) if self.latest else self.corrected

    @property
    def has_intervals(self) -> bool:
        return bool(self.variance or self.folding.copula)

    @property
    def personal_width(self) -> int:
        """How many of the factors tell rows' tastes apart. A blend may have some for features, after the `rank`."""
        return self.values.right.shape[1] - self.blend.impersonal if self.blend else self.rank
