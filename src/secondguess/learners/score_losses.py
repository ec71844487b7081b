"""The losses of a learner's raw scores, with their gradients, for classes and for a number."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import log_softmax

from secondguess.core.scoring.losses import USUAL_POWER, Loss, deviance
from secondguess.learners.target_scale import TargetScale, bounded_exp
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.table.examples import Examples


class FoldLoss(Protocol):
    """Holds the targets and weights of all rows. Outputs have shape (rows, outputs)."""

    def baseline(self, rows: Indices) -> Floats:
        """The best constant outputs."""

    def gradient(self, outputs: np.ndarray, rows: Indices) -> np.ndarray:
        """Of the rows' mean loss, in the outputs' precision."""

    def total(self, outputs: Floats, rows: Indices) -> float: ...


@dataclass(frozen=True, eq=False)
class LogLoss:
    """Of the outputs' softmax. Unlike the MLP's loss, it needs no compiling."""

    y: Codes
    weights: Floats
    n_classes: int

    @classmethod
    def of(cls, examples: Examples) -> "LogLoss":
        return cls(examples.y, examples.weights / examples.weights.mean(), examples.n_classes)

    def baseline(self, rows: Indices) -> Floats:
        totals = np.bincount(self.y[rows], self.weights[rows], self.n_classes)
        return np.log(totals / totals.sum() + 1e-4)

    def gradient(self, outputs: np.ndarray, rows: Indices) -> np.ndarray:
        # Anything smaller would lead to subnormal gradients.
        shares = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        shares[np.arange(len(rows)), self.y[rows]] -= 1
        shares *= (self.weights[rows, None] / len(rows)).astype(shares.dtype)
        return shares

    def total(self, outputs: Floats, rows: Indices) -> float:
        of_truth = log_softmax(outputs, axis=1)[np.arange(len(rows)), self.y[rows]]
        return -float(self.weights[rows] @ of_truth)


@dataclass(frozen=True, eq=False)
class ScoreLoss:
    """The loss of a learner's scores, of shape (rows, 1), for targets ``y`` that are scaled.

    A mean on the log scale is learned by Tweedie's deviance, whose best score is the logarithm of
    the mean. The mean of the logarithms would give predictions that are too low. A quantile is the
    same on any scale.
    """

    y: Floats
    weights: Floats
    quantile: float | None
    power: float | None

    @classmethod
    def of(cls, examples: Examples, loss: Loss, scale: TargetScale) -> "ScoreLoss":
        y, weights = examples.y, examples.weights / examples.weights.mean()
        if loss.quantile is not None or not scale.is_log:
            return cls(scale.scores(y), weights, loss.quantile, None)
        return cls(scale.scaled(y), weights, None, loss.power or USUAL_POWER)

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        """The ``total``, while ``outputs`` becomes the ``gradient``."""
        total = self.total(outputs.astype(np.float64), rows)
        outputs[...] = self.gradient(outputs, rows)
        return total

    def baseline(self, rows: Indices) -> Floats:
        loss = Loss() if self.quantile is None else Loss("quantile", self.quantile)
        best = np.array([loss.best_constant(self.y[rows], self.weights[rows])])
        return best if self.power is None else np.log(best + 1e-4)

    def gradient(self, outputs: np.ndarray, rows: Indices) -> np.ndarray:
        y = self.y[rows, None]
        if self.quantile is not None:
            slopes = (outputs > y) - self.quantile
        elif self.power is None:
            slopes = outputs - y
        else:
            means = bounded_exp(outputs)
            slopes = (means - y) * means ** (1 - self.power)
        return (slopes * (self.weights[rows, None] / len(rows))).astype(outputs.dtype)

    def total(self, outputs: Floats, rows: Indices) -> float:
        y, scores, power = self.y[rows], outputs[:, 0], self.power
        if self.quantile is not None:
            losses = Loss("quantile", self.quantile).of_rows(y, scores)
        elif power is None:
            losses = np.square(y - scores) / 2
        else:
            losses = deviance(y, bounded_exp(scores), power) / 2
        return float(self.weights[rows] @ losses)
