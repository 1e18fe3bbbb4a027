"""A matrix's entries as a problem for the solvers, and the way back to an estimate."""

import dataclasses
import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsemc.fitting.biases import fitted_offsets
from sparsemc.fitting.preprocessing import Preprocessed
from sparsemc.linalg.low_rank import LowRank, side_by_side
from sparsemc.matrix.block import Block
from sparsemc.matrix.state import ColumnState
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.solvers.iteration import Setup
from sparsemc.solvers.losses import Decay, Link, LossRule, Squares
from sparsemc.solvers.measurements import Entries, Measurements
from sparsemc.solvers.proximal import ProximalState, Regulariser

log = logging.getLogger(__name__)

# Below this, a change of the objective is lost in float32's rounding.
_FLOAT32_TOL = 1e-6


@dataclass(frozen=True)
class Solution:
    """A solution, in the solver's units, and its metrics, in the user's.

    Attributes:
        ridge: That of a new row's regression on the balanced factors. None leaves it to the noise that remains.
        rank: What to truncate or pad the solution to.
        bound: What to clip predictions to.
    """

    x: LowRank
    ridge: float | None
    metrics: dict[str, Any] = field(default_factory=dict)
    rank: int | None = None
    bound: float | None = None


@dataclass(frozen=True)
class Problem:
    """`prepared` is None where the values are signs."""

    entries: Entries
    prepared: Preprocessed | None = None
    decay: Decay | None = None

    @staticmethod
    def of(
        view: View,
        loss: Squares | Link,
        centred: bool | None,
        prepared: Preprocessed | None,
        decay: Decay | None = None,
    ) -> "Problem":
        return Problem(Entries(view, loss, fitted_offsets(view, loss) if centred else None), prepared, decay)

    @property
    def unit(self) -> float:
        return self.prepared.unit if self.prepared else 1.0

    def precise_to(self, tol: float | None) -> "Problem":
        dtype = np.float64 if tol and tol < _FLOAT32_TOL else np.float32
        return dataclasses.replace(self, entries=dataclasses.replace(self.entries, dtype=dtype))

    def linear(self, view: View | None = None, dtype: Any = None) -> Entries:
        """Return these entries, or others, with the offsets taken out of their values."""
        dtype = dtype or self.entries.dtype
        entries = dataclasses.replace(self.entries, observed=view or self.entries.observed, dtype=dtype)
        return Entries(entries.observed.derive(_less, entries.forward(entries.zero())), dtype=dtype)

    def start_from(self, estimate: Estimate | None) -> LowRank | None:
        if not (estimate and estimate.rank and (not self.prepared or self.prepared.if_compatible(estimate))):
            return None
        values, rank = estimate.values, estimate.rank
        scale = self.prepared.scaling.scale[:-1, None] if self.prepared else 1
        return LowRank(values.left.first(rank), values.right[:-1, :rank] / scale)

    def setup(self, solving: Setup[Solution]) -> Setup[Estimate]:
        return Setup(solving.solver, lambda state: self.estimate(solving.finish(state)))

    def estimate(self, outcome: Solution) -> Estimate:
        entries, offsets, (x, s) = self.entries, self.entries.offsets, outcome.x.balanced(outcome.rank)
        link = entries.loss if isinstance(entries.loss, Link) else None
        values = Factored.product(x.left, ColumnState.of(x.right))
        if offsets:
            left = x.left.mapped(side_by_side, x.rank + 1, offsets.rows)
            values = Factored.with_biases(left, ColumnState.of(x.right), offsets.cols)
        if outcome.ridge is None:
            noise = 2 * entries.cost(entries.forward(x)) / entries.hessian_diagonal[0].sum()
            ridge = (noise + 1e-6) * len(x.left) / np.maximum(s, 1e-30)
        else:
            ridge = np.full(x.rank, outcome.ridge + 1e-9)
        bias_ridge = offsets.row_ridge if offsets else None
        rule = LossRule(x.right, values.offset, ridge, bias_ridge, link, self.decay)
        estimate = Estimate(x.rank, values, Folding(by_loss=rule), link=link, metrics=outcome.metrics)
        estimate = self.prepared.restore(estimate) if self.prepared else estimate
        if outcome.bound is None:
            return estimate
        unlimited = np.tile([-np.inf, np.inf], (len(values.offset), 1))
        limits = unlimited if estimate.limits is None else estimate.limits
        return dataclasses.replace(estimate, limits=limits.clip(-outcome.bound, outcome.bound))


def _less(block: Block, offsets: Block) -> Block:
    return block.with_data(block.data - offsets.data)


def gap_metrics(objective: float, lower: float, unit: float) -> dict[str, Any]:
    """`unit` turns the objective into the user's units."""
    gap = max(objective - lower, 0)
    return {
        "objective": float(objective * unit),
        "lower_bound": float(min(lower, objective) * unit),
        "gap": float(gap * unit),
        "relative_gap": float(gap / objective) if objective > 0 else 0.0,
    }


def warn_if_capped(state: ProximalState, wanted: Regulariser, measured: Measurements) -> None:
    if len(state.s) == wanted.most_rank < min(measured.shape):
        log.warning(
            "The solution has reached rank %d, the most that the plan allows, so it may not be the optimum.",
            len(state.s),
        )
