"""Learning the blend's weights by Fisher scoring.

A candidate's score is s = (offset + Σ weight·term)·exp(Σ power·log scale), with the weights of its question's length.
It is chosen with odds exp(sharpness·asinh s): a power of s where that is large, and defined where it is negative.
That likelihood is smooth where nDCG is not, and has much less noise.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import on_threads

Found = TypeVar("Found")

# Gaussian priors: of a weight about its usual one, of the step between lengths, of a power, and of the sharpness.
_WEIGHT_PRECISION, _STEP_PRECISION, _POWER_PRECISION, _SHARPNESS_PRECISION = 0.05, 1.5, 40.0, 1.0
_USUAL_SHARPNESS = 2.0
_MOST_STEPS, _MOST_HALVINGS, _TOL = 20, 12, 5e-4
_CHUNK = 256


@dataclass(frozen=True)
class Likelihood:
    """Its parameters are the weights, length by length, then the powers, and then the sharpness.

    Attributes:
        terms, log_scales: Questions × candidates × each.
        chosen: How much each candidate was wanted. `is_real` is false for padding.
        length_shares: Questions × lengths.
    """

    terms: Array
    log_scales: Array
    offsets: Array
    chosen: Array
    is_real: Array
    length_shares: Array
    usual_weights: Array

    @functools.cached_property
    def usual(self) -> Array:
        weights = np.tile(self.usual_weights, self.length_shares.shape[1])
        return np.concatenate([weights, np.zeros(self.log_scales.shape[2]), [_USUAL_SHARPNESS]])

    def split(self, parameters: Array) -> tuple[Array, Array]:
        """Return the weights, as lengths × terms, and the powers."""
        count = self.length_shares.shape[1] * self.terms.shape[2]
        return parameters[:count].reshape(-1, self.terms.shape[2]), parameters[count:-1]

    def marking(self, terms: list[bool], scales: list[bool]) -> Array:
        """Return the mask of the parameters of the terms and scales that these masks mark."""
        return np.concatenate([np.tile(terms, self.length_shares.shape[1]), scales, [False]]).astype(bool)

    def scores(self, parameters: Array, rows: slice = slice(None)) -> Array:
        return self._scaled(parameters, rows)[0]

    def losses(self, parameters: Array) -> Array:
        """Return each question's negative log-likelihood."""
        return np.concatenate(self._in_chunks(self._losses, parameters))

    def maximised(self, parameters: Array, is_free: Array) -> tuple[Array, Array]:
        """Return the best parameters, with the others as they are, and the information matrix near there."""
        cost = self._cost(parameters)
        for _ in range(_MOST_STEPS):
            gradient, information = self._derivatives(parameters)
            step = np.zeros(len(parameters))
            step[is_free] = -np.linalg.solve(information[np.ix_(is_free, is_free)], gradient[is_free])
            before = cost
            # Far from the best, a whole step may take the sharpness below 0.
            longest = min(1.0, parameters[-1] / max(-2 * step[-1], 1e-300))
            for length in longest * 0.5 ** np.arange(_MOST_HALVINGS):
                if (tried := self._cost(parameters + length * step)) < cost:
                    parameters, cost = parameters + length * step, tried
                    break
            if before - cost <= _TOL * cost * length:
                break
        return parameters, information

    @functools.cached_property
    def _precision(self) -> Array:
        lengths, terms = self.length_shares.shape[1], self.terms.shape[2]
        steps = np.diff(np.eye(lengths), axis=0)
        precision = np.diag(np.full(len(self.usual), _POWER_PRECISION))
        of_one_term = _WEIGHT_PRECISION * np.eye(lengths) + _STEP_PRECISION * steps.T @ steps
        precision[: lengths * terms, : lengths * terms] = np.kron(of_one_term, np.eye(terms))
        precision[-1, -1] = _SHARPNESS_PRECISION
        return precision

    def _in_chunks(self, work: Callable[[Array, slice], Found], parameters: Array) -> list[Found]:
        chunks = [slice(at, at + _CHUNK) for at in range(0, max(len(self.terms), 1), _CHUNK)]
        return on_threads(functools.partial(work, parameters), chunks, current_runtime().threads)

    def _losses(self, parameters: Array, rows: slice) -> Array:
        # A step that is far too long overflows, and is then halved.
        with np.errstate(over="ignore", invalid="ignore"):
            log_chances = self._log_chances(self.scores(parameters, rows), parameters[-1], self.is_real[rows])
            return np.asarray(-np.sum(self.chosen[rows] * log_chances, axis=1, dtype=float))

    def _cost(self, parameters: Array) -> float:
        away = parameters - self.usual
        return float(self.losses(parameters).sum() + away @ self._precision @ away / 2)

    def _scaled(self, parameters: Array, rows: slice) -> tuple[Array, Array]:
        weights, powers = self.split(parameters.astype(np.float32))
        own = (self.length_shares[rows] @ weights).astype(np.float32)
        scales = np.exp(self.log_scales[rows] @ powers)
        return (self.offsets[rows] + (self.terms[rows] @ own[..., None])[..., 0]) * scales, scales

    @staticmethod
    def _log_chances(scores: Array, sharpness: float, is_real: Array) -> Array:
        logits = np.where(is_real, np.float32(sharpness) * np.arcsinh(scores), np.float32(-1e4))
        logits -= logits.max(axis=1, keepdims=True)
        return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))

    def _derivatives(self, parameters: Array) -> tuple[Array, Array]:
        """All the parameters are first taken to vary by length. Those that do not are then summed over the lengths."""
        chunks = self._in_chunks(self._by_question, parameters)
        gradients, informations = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
        shares, (count, own), terms = self.length_shares, gradients.shape, self.terms.shape[2]
        lengths = shares.shape[1]
        pairs = (shares[:, :, None] * shares[:, None, :]).reshape(count, -1)
        information = (pairs.T @ informations.reshape(count, -1)).reshape(lengths, lengths, own, own)
        information = information.transpose(0, 2, 1, 3).reshape(lengths * own, -1)
        length, at = np.divmod(np.arange(lengths * own), own)
        tying = np.eye(len(parameters))[np.where(at < terms, length, lengths - 1) * terms + at]
        gradient = (shares.T @ gradients).ravel() @ tying + self._precision @ (parameters - self.usual)
        return gradient, tying.T @ information @ tying + self._precision

    def _by_question(self, parameters: Array, rows: slice) -> tuple[Array, Array]:
        (scores, scales), chosen = self._scaled(parameters, rows), self.chosen[rows]
        chances = np.exp(self._log_chances(scores, parameters[-1], self.is_real[rows]))
        slopes = np.float32(parameters[-1]) / np.sqrt(1 + scores**2)
        jacobian = np.concatenate(
            [
                self.terms[rows] * (slopes * scales)[..., None],
                self.log_scales[rows] * (slopes * scores)[..., None],
                np.arcsinh(scores)[..., None],
            ],
            axis=2,
        )
        jacobian -= chances[:, None, :] @ jacobian
        gradients = -(chosen[:, None, :] @ jacobian)[:, 0]
        jacobian *= np.sqrt(chances * chosen.sum(axis=1, keepdims=True))[..., None]
        return gradients, jacobian.transpose(0, 2, 1) @ jacobian
