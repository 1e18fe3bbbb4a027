"""What a fitted value costs against an observation, and the rule that folds rows in under such a loss."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.linalg.block_products import block_times, sampled_product, solve_regressions
from sparsemc.matrix.block import Block

_NEWTON_STEPS = 15


@dataclass(frozen=True)
class Squares:
    """½·weight·(fitted − value)². Here and in `Link`, a block may have a `weight` beside each entry."""

    usual_curvature = 1.0

    def costs(self, block: Block, fitted: Array) -> Array:
        residuals = fitted - block.data
        return np.asarray(weighted(block, residuals) * residuals / 2)

    def gradients(self, block: Block, fitted: Array) -> Array:
        return weighted(block, fitted - block.data)

    def hessian_diagonal(self, block: Block, fitted: Array) -> Array:
        return weighted(block, np.ones(len(fitted)))


@dataclass(frozen=True)
class Link:
    """A sign is +1 with the chance f(fitted/noise), and costs −log of its own chance.

    A value above `threshold` is +1. Without one, values must be 0 and 1, or ±1.
    """

    name: Literal["logit", "probit"]
    noise: float = 1.0
    threshold: float | None = None

    @property
    def usual_curvature(self) -> float:
        return (1 / 4 if self.name == "logit" else 2 / math.pi) / self.noise**2

    def are_signs(self, values: Array) -> Array:
        return np.isin(values, (-1, 0, 1)) | (self.threshold is not None)

    def signed(self, block: Block) -> Block:
        if not self.are_signs(block.data).all():
            raise InputError(
                "onebit takes 0 and 1, ±1, or true and false. For other values, fit with a --threshold."
            )
        return block.with_data(
            np.where(block.data > np.float64(self.threshold or 0), np.float32(1), np.float32(-1))
        )

    def chance(self, fitted: Array) -> Array:
        return np.asarray(
            (scipy.special.expit if self.name == "logit" else scipy.special.ndtr)(fitted / self.noise)
        )

    def costs(self, block: Block, fitted: Array) -> Array:
        log_chance = _log_expit if self.name == "logit" else scipy.special.log_ndtr
        return weighted(block, -log_chance(self._margins(block, fitted)))

    def gradients(self, block: Block, fitted: Array) -> Array:
        return weighted(block, -block.data * self._hazards(self._margins(block, fitted)) / self.noise)

    def hessian_diagonal(self, block: Block, fitted: Array) -> Array:
        """With a floor, which keeps Newton's steps short far out in the tails."""
        hazards = self._hazards(margins := self._margins(block, fitted))
        exact = hazards * (1 - hazards if self.name == "logit" else margins + hazards) / self.noise**2
        return weighted(block, np.maximum(exact, self.usual_curvature / 20))

    def _margins(self, block: Block, fitted: Array) -> Array:
        precision = fitted.dtype if self.name == "logit" else np.float64
        return np.asarray(np.multiply(block.data, fitted, dtype=precision) / self.noise)

    def _hazards(self, margins: Array) -> Array:
        """Return f′/f, in forms that neither overflow nor cancel."""
        return np.asarray(
            1 / (1 + np.exp(np.minimum(margins, 80)))
            if self.name == "logit"
            else math.sqrt(2 / math.pi) / scipy.special.erfcx(-margins / math.sqrt(2))
        )


def _log_expit(margins: Array) -> Array:
    """Several times as fast as SciPy's, which is not vectorised."""
    return np.asarray(np.minimum(margins, 0) - np.log1p(np.exp(-np.abs(margins))))


def weighted(block: Block, terms: Array) -> Array:
    return np.asarray(terms * block.beside["weight"]) if "weight" in block.beside else terms


@dataclass(frozen=True)
class Decay:
    """A line that is k whole periods before `now` weighs 1/(1 + k·kappa). One of unknown time is current.

    `kappa` None is infinite.
    """

    period: float
    kappa: float | None
    now: float

    def ages(self, lines: Block) -> Array:
        return np.asarray(np.floor(np.nan_to_num((self.now - lines.times) / self.period).clip(0) + 1e-9))

    def weighed(self, lines: Block) -> Block:
        ages = self.ages(lines)
        weights = ages == 0 if self.kappa is None else 1 / (1 + ages * self.kappa)
        return Block(*lines.csr, {"weight": weights.astype(np.float32)}).where(weights > 0)


@dataclass(frozen=True)
class LossRule:
    """A row's bias, if it has a `bias_ridge`, and then its factors, each minimise the loss plus a ridge."""

    columns: Array
    offset: Array
    ridge: Array
    bias_ridge: float | None = None
    link: Link | None = None
    decay: Decay | None = None

    column_fields = ("columns", "offset")

    def factors(self, block: Block) -> Array:
        block = self.link.signed(block) if self.link else self.decay.weighed(block) if self.decay else block
        base, bias = self.offset[block.indices], np.empty((block.rows, 0))
        if self.bias_ridge is not None:
            bias = self._minimised(block, base, np.ones((len(self.columns), 1)), np.array([self.bias_ridge]))
            base = base + block.per_entry(bias[:, 0])
        return np.hstack([self._minimised(block, base, self.columns, self.ridge), bias])

    def _minimised(self, block: Block, base: Array, columns: Array, ridge: Array) -> Array:
        x, loss = np.zeros((block.rows, len(ridge))), self.link or Squares()
        for _ in range(_NEWTON_STEPS if self.link else 1):
            fitted = base + sampled_product(block, x, columns)
            gradient = block_times(block, columns, loss.gradients(block, fitted)) + ridge * x
            x -= solve_regressions(block, loss.hessian_diagonal(block, fitted), columns, ridge, gradient)
        return x
