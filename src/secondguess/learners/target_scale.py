"""The scale on which a numeric target is learned, and the loss of scores on that scale."""

from dataclasses import dataclass

import numpy as np

from secondguess.core.scoring.losses import USUAL_POWER, Loss, deviance
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples

_SKEWNESS = 1.0
# No prediction is further from the target's mean than e to this power, as a factor.
MAX_LOG = 20.0


@dataclass(frozen=True)
class TargetScale:
    """A prediction is ``centre + unit * score``, or ``unit * exp(score)`` if the scale ``is_log``.

    A constant target has a unit of 0.
    """

    centre: float
    unit: float
    is_log: bool

    def scaled(self, y: Floats) -> Floats:
        return (y - self.centre) / (self.unit or 1)

    def scores(self, y: Floats) -> Floats:
        """The inverse of ``predictions``."""
        return np.log(self.scaled(y)) if self.is_log else self.scaled(y)

    def predictions(self, scores: Floats) -> Floats:
        return self.centre + self.unit * (_exp(scores) if self.is_log else scores)


def fit_target_scale(examples: Examples, is_log: bool) -> TargetScale:
    y, shares = examples.y, examples.weights / examples.weights.sum()
    mean = float(shares @ y) if np.ptp(y) else float(y[0])
    if is_log and y.min() >= 0 and mean > 0 and np.ptp(y):
        return TargetScale(0.0, mean, True)
    # Dividing first keeps the squares from overflowing.
    reach = float(np.abs(y - mean).max()) or 1.0
    deviation = reach * float(np.sqrt(shares @ np.square((y - mean) / reach)))
    return TargetScale(mean, deviation, False)


def scale_for(examples: Examples, loss: Loss, log_scale: bool) -> TargetScale:
    """A deviance is always on the log scale. A quantile can be only if no target is zero."""
    can_be_log = loss.quantile is None or examples.y.min() > 0
    return fit_target_scale(examples, loss.power is not None or (log_scale and can_be_log))


def is_skewed(examples: Examples) -> bool:
    """Whether the target is never negative and has a long upper tail, as prices and counts do."""
    standard = fit_target_scale(examples, False).scaled(examples.y)
    skewness = np.average(standard**3, weights=examples.weights)
    return bool(examples.y.min() >= 0 and skewness > _SKEWNESS)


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
            means = _exp(outputs)
            slopes = (means - y) * means ** (1 - self.power)
        return (slopes * (self.weights[rows, None] / len(rows))).astype(outputs.dtype)

    def total(self, outputs: Floats, rows: Indices) -> float:
        y, scores, power = self.y[rows], outputs[:, 0], self.power
        if self.quantile is not None:
            losses = Loss("quantile", self.quantile).of_rows(y, scores)
        elif power is None:
            losses = np.square(y - scores) / 2
        else:
            losses = deviance(y, _exp(scores), power) / 2
        return float(self.weights[rows] @ losses)


def _exp(scores: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(scores, -MAX_LOG, MAX_LOG))
