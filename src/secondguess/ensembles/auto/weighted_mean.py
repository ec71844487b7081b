"""Combining members' answers for a number: calibrate each, and take their weighted mean."""

from dataclasses import dataclass, replace

import numpy as np

from secondguess.core.scoring.losses import Loss
from secondguess.ensembles.auto.mixture import least_non_negative
from secondguess.runtime.arrays import Floats

# How firmly the weights are drawn towards equal, in units of one row's mean loss.
_EQUAL_WEIGHTS_PENALTY = 10.0
_REWEIGHTINGS = 12
# As a share of the usual error, or count: a smaller one gains a row no more weight.
_SMALLEST = 0.05


@dataclass(frozen=True)
class Adjustment:
    """Multiplies and shifts answers, and keeps them within bounds."""

    low: float
    high: float
    factor: float = 1.0
    shift: float = 0.0

    def apply(self, answers: Floats) -> Floats:
        return np.clip(self.factor * answers + self.shift, self.low, self.high)

    def fitted(self, answers: Floats, y: Floats, weights: Floats, loss: Loss) -> "Adjustment":
        """With the factor or shift that takes away the bias of these answers."""
        answers = self.apply(answers)
        if loss.quantile is None and self.low >= 0 and (total := weights @ answers) > 0:
            return replace(self, factor=float(weights @ y / total))
        return replace(self, shift=loss.best_constant(y - answers, weights))


@dataclass(frozen=True, eq=False)
class WeightedMean:
    weights: Floats
    adjustment: Adjustment

    def apply(self, of_members: Floats) -> Floats:
        """From calibrated answers of shape (members, rows, 1)."""
        return self.adjustment.apply(np.einsum("m,mrc->rc", self.weights, of_members))


def fit_shares(of_members: Floats, y: Floats, weights: Floats, loss: Loss) -> Floats:
    """The shares of least loss, for answers of shape (members, rows), by reweighted squares."""
    errors = of_members - y
    errors /= np.abs(errors).max() or 1
    shares = np.full(len(errors), 1 / len(errors))
    if loss.name == "squared":
        return _least_squares(errors, weights)
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(shares @ (of_members if loss.quantile is None else errors))
        sizes += _SMALLEST * sizes.mean() or 1
        # Hunter and Lange's bound on a quantile's loss. A count's variance is its mean.
        offsets = 0 if loss.quantile is None else (2 * loss.quantile - 1) * sizes
        shares = _least_squares(errors - offsets, weights / sizes)
    return shares


def _least_squares(errors: Floats, weights: Floats) -> Floats:
    gram = errors * weights @ errors.T
    gram /= gram.diagonal().min() / len(weights) + 1e-12 * gram.max() or 1
    gram += _EQUAL_WEIGHTS_PENALTY * np.eye(len(gram))
    # Shares that sum to one and have the least squares are a multiple of this solution.
    shares = least_non_negative(gram, np.ones(len(gram)))
    return shares / shares.sum()
