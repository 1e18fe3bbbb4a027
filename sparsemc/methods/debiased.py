"""The de-biased projection of Foucart, Needell, Plan and Wootters."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.conditioning import conditioned
from sparsemc.methods.method import Method, Settings, Solver
from sparsemc.methods.spectral import FORMULA_TOL, Projector, Shrinkage, SpectralSolver, reciprocal
from sparsemc.methods.spectrum_choice import Spectrum, best_rank, best_shrinkage
from sparsemc.methods.tuning import CHANCE, tuning_split
from sparsemc.pattern.weights import Weights, best_weights, given_weights

# The first is safest: the others divide by smaller weights, so they must win clearly.
_SMOOTHINGS = (1.0, 0.1, 0.01)
_CLEAR_GAIN = 0.01


@dataclass(frozen=True, kw_only=True)
class Debiased(Method):
    """Remove the biases, project W^(−½)∘Y, shrink its spectrum, and multiply by W^(−½).

    Attributes:
        literal: Solve the paper's equation (3) instead: project Y as it is, and divide by W.
        weights: Two positive vectors whose outer product is W. By default W comes from the smoothed
            degrees, or if `literal` is the best rank-1 approximation of the pattern.
        smoothing: The share of the mean degree that is added to each degree.
        threshold: "hard" keeps the singular values, and "soft" lowers them by the first one dropped.
        gain: A factor on the whole low-rank part.
    """

    name = "debiased"
    usual_passes = 80

    literal: bool = False
    weights: Weights | tuple[ArrayLike, ArrayLike] | None = dataclasses.field(default=None, repr=False)
    smoothing: float | None = None
    threshold: Literal["hard", "soft"] | None = None
    gain: float | None = None

    def __post_init__(self) -> None:
        self._require("smoothing", 0)
        self._require("gain", 0)
        self._require_among("threshold", "hard", "soft")
        if self.literal and (self.smoothing, self.threshold, self.gain) != (None, None, None):
            raise InputError(
                "--literal is equation (3) exactly, so it takes no smoothing, threshold or gain."
            )

    @property
    def number_bytes(self) -> int:
        return 8 if self.literal else 4

    def tuned(self, data: Matrix, settings: Settings) -> Method:
        if self.literal:
            rank = self.rank or best_rank(lambda train: self._literal(train, data), data, settings.seed)
            return dataclasses.replace(self, rank=rank)
        if None not in (self.rank, self.smoothing, self.threshold, self.gain):
            return self
        smoothings = (
            _SMOOTHINGS if self.smoothing is None and self.weights is None else (self.smoothing or 0.0,)
        )
        if split := tuning_split(conditioned(data).data, settings.seed):
            smoothing, best = self._search(data, *split, smoothings, settings.seed)
        else:
            # With nothing to judge by: the paper's estimate if a rank is given, and else the biases alone.
            smoothing = smoothings[-1]
            best = Shrinkage(
                self.rank or 0, self.threshold == "soft", 1.0 if self.gain is None else self.gain
            )
        threshold: Literal["hard", "soft"] = "soft" if best.soft else "hard"
        return dataclasses.replace(
            self, rank=best.rank, smoothing=smoothing, threshold=threshold, gain=best.gain
        )

    def solver(self, data: Matrix, settings: Settings) -> Solver:
        if self.literal:
            return SpectralSolver(self._literal(data, data), Shrinkage(self.rank or 1), settings, FORMULA_TOL)
        shrinkage = Shrinkage(self.rank or 0, self.threshold == "soft", self.gain or 0.0)
        return SpectralSolver(
            self._centred(conditioned(data).data, data, self.smoothing or 0.0), shrinkage, settings, 1e-4
        )

    def _search(
        self, data: Matrix, train: Matrix, held: Matrix, smoothings: tuple[float, ...], seed: int
    ) -> tuple[float, Shrinkage]:
        trials: list[tuple[float, float, Shrinkage]] = []
        with stage("Choosing the rank") as update:
            for smoothing in smoothings:
                update(len(trials) / len(smoothings), f"smoothing {smoothing:g}")
                projector = self._centred(train, data, smoothing)
                error, best = best_shrinkage(projector, held, seed, self.rank, self._candidates)
                margin = max(_CLEAR_GAIN, CHANCE / held.entries) if trials else 0
                trials.append((error * (1 + margin), smoothing, best))
        _, smoothing, best = min(trials, key=lambda trial: trial[0])
        return smoothing, best

    def _candidates(self, spectrum: Spectrum, rank: int) -> Iterator[Shrinkage]:
        if rank == 1 and self.rank is None:
            yield Shrinkage(0)
        for soft in (False, True) if self.threshold is None else (self.threshold == "soft",):
            yield Shrinkage(rank, soft, spectrum.best_gain(rank, soft) if self.gain is None else self.gain)

    def _literal(self, train: Matrix, whole: Matrix) -> Projector:
        # Holding entries out could cut the pattern in two, so W is the whole pattern's, thinned.
        weights = best_weights(whole) if self.weights is None else given_weights(self.weights, whole)
        share = train.entries / whole.entries
        gains = reciprocal(share * weights.rows), reciprocal(weights.cols)
        return Projector.of_values(train, *gains, _mass(weights, whole), 0.0)

    def _centred(self, train: Matrix, whole: Matrix, smoothing: float) -> Projector:
        """`train` is some of the entries of `whole`, conditioned."""
        prepared = dataclasses.replace(conditioned(whole), data=train)
        if self.weights is None:
            return Projector.smoothed(prepared, smoothing)
        given = given_weights(self.weights, whole)
        thinned = Weights(given.rows * train.entries / whole.entries, given.cols)
        return Projector.debiasing(prepared, thinned, _mass(given, whole), 0.0)


def _mass(weights: Weights, data: Matrix) -> Array:
    """Return what each column adds to a new row's weight. For the best W, this gives old rows their own."""
    return np.asarray(weights.cols * weights.rows.sum() / (weights.cols @ data.degrees[1]))
