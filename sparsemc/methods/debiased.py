"""The de-biased projection of Foucart, Needell, Plan and Wootters."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import first_unbeaten
from sparsemc.fitting.method import Settings
from sparsemc.fitting.preprocessing import preprocessed
from sparsemc.fitting.search import tuning_split
from sparsemc.fitting.spectral import FORMULA_TOL, Projector, Shrinkage, reciprocal, spectral_setup
from sparsemc.fitting.spectrum_choice import (
    SMOOTHINGS,
    WORTH_LESS_SMOOTHING,
    Debiasing,
    Spectrum,
    best_rank,
    best_shrinkage,
)
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.estimate import Estimate
from sparsemc.options import option
from sparsemc.pattern.weights import Weights, best_weights, given_weights
from sparsemc.solvers.iteration import Setup


@dataclass(frozen=True, kw_only=True)
class Debiased(Debiasing):
    """Remove the biases, project W^(−½)∘Y, shrink its spectrum, and multiply by W^(−½)."""

    name = "debiased"
    usual_passes = 80

    literal: bool = option(
        False, "Solve the paper's equation (3) exactly: project Y as it is, and divide by W."
    )
    threshold: Literal["hard", "soft"] | None = option(
        None, "hard keeps the singular values, and soft lowers them by the first one dropped."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.literal and (self.smoothing, self.threshold, self.gain) != (None, None, None):
            raise InputError(
                "`--literal` is equation (3) exactly, so it takes no smoothing, threshold or gain."
            )

    @property
    def number_bytes(self) -> int:  # type: ignore[override]
        return 8 if self.literal else 4

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if self.literal:
            rank = self.rank or best_rank(lambda train: self._literal(train, data), data, settings)
            return dataclasses.replace(self, rank=rank)
        if None not in (self.rank, self.smoothing, self.threshold, self.gain):
            return self
        is_open = self.smoothing is None and self.weights is None
        smoothings = SMOOTHINGS if is_open else (self.smoothing or 0.0,)
        if split := tuning_split(preprocessed(data).data, settings):
            smoothing, best = self._search(data, *split, smoothings, settings)
        else:
            # With nothing to judge by: the paper's estimate if a rank is given, and else the biases alone.
            smoothing = smoothings[-1]
            gain = 1.0 if self.gain is None else self.gain
            best = Shrinkage(self.rank or 0, self.threshold == "soft", gain)
        threshold: Literal["hard", "soft"] = "soft" if best.soft else "hard"
        return dataclasses.replace(
            self, rank=best.rank, smoothing=smoothing, threshold=threshold, gain=best.gain
        )

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        if self.literal:
            return spectral_setup(self._literal(data, data), Shrinkage(self.rank or 1), settings, FORMULA_TOL)
        shrinkage = Shrinkage(self.rank or 0, self.threshold == "soft", self.gain or 0.0)
        projector = self._centred(preprocessed(data).data, data, self.smoothing or 0.0)
        return spectral_setup(projector, shrinkage, settings, 1e-4)

    def _search(
        self, data: Matrix, train: Matrix, held: Matrix, smoothings: tuple[float, ...], settings: Settings
    ) -> tuple[float, Shrinkage]:
        trials: list[tuple[Array, tuple[float, Shrinkage]]] = []
        with stage("Choosing the rank") as update:
            for smoothing in smoothings:
                update(len(trials) / len(smoothings), f"smoothing {smoothing:g}")
                projector = self._centred(train, data, smoothing)
                losses, best = best_shrinkage(projector, held, settings, self.rank, self._candidates)
                trials.append((losses, (smoothing, best)))
        return first_unbeaten(trials, WORTH_LESS_SMOOTHING)[1]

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
        """`train` is some of the entries of `whole`, preprocessed."""
        prepared = dataclasses.replace(preprocessed(whole), data=train)
        if self.weights is None:
            return Projector.smoothed(prepared, smoothing)
        given = given_weights(self.weights, whole)
        thinned = Weights(given.rows * train.entries / whole.entries, given.cols)
        return Projector.debiasing(prepared, thinned, _mass(given, whole), 0.0)


def _mass(weights: Weights, data: Matrix) -> Array:
    """Return what each column adds to a new row's weight. For the best W, this gives old rows their own."""
    return np.asarray(weights.cols * weights.rows.sum() / (weights.cols @ data.degrees[1]))
