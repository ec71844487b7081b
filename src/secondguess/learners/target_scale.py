"""The scale on which a numeric target is learned."""

from dataclasses import dataclass

import numpy as np

from secondguess.core.scoring.losses import Loss
from secondguess.runtime.arrays import Floats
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
        return self.centre + self.unit * (bounded_exp(scores) if self.is_log else scores)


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


def bounded_exp(scores: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(scores, -MAX_LOG, MAX_LOG))
