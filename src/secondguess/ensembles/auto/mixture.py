"""Combining members' probabilities: calibrate each, average them, and calibrate the mean."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask

# How firmly the weights are drawn towards equal. The penalty does not grow with the rows, so it
# matters only on small tables.
_EQUAL_WEIGHTS_PENALTY = 4.0
# Large enough that the weights' sum is as good as one.
_SUM_PENALTY = 100.0
_MIXTURE_FLOOR = 1e-4
_NEWTON_STEPS = 25


@dataclass(frozen=True, eq=False)
class Labels:
    """The true class and the weight of each row on which members are scored."""

    y: Codes
    weights: Floats

    def take(self, rows: Indices | Mask) -> "Labels":
        return Labels(self.y[rows], self.weights[rows])


@dataclass(frozen=True)
class Temperature:
    """Temperature scaling: adds ``floor``, then raises to ``power``, the inverse temperature."""

    floor: float
    power: float

    def apply(self, probabilities: Floats) -> Floats:
        lifted = probabilities + self.floor
        raised = (lifted / lifted.max(axis=1, keepdims=True)) ** self.power
        return raised / raised.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Floats
    sharpening: Temperature

    def apply(self, of_members: Floats) -> Floats:
        """From calibrated probabilities of shape (members, rows, classes)."""
        return self.sharpening.apply(np.einsum("m,mrc->rc", self.weights, of_members))


def fit_temperature(
    probabilities: Floats, labels: Labels, floor: float, prior_strength: float = 1.0
) -> Temperature:
    """The power of least log loss, by Newton's method, under a Gamma prior whose mode is 1."""
    logs, weights = np.log(probabilities + floor), labels.weights
    of_truth, power = weights @ logs[np.arange(len(logs)), labels.y], 1.0
    for _ in range(_NEWTON_STEPS):
        terms = Temperature(floor, power).apply(probabilities) * logs
        means = terms.sum(axis=1)
        slope = weights @ means - of_truth + prior_strength * (1 - 1 / power)
        curvature = weights @ ((terms * logs).sum(axis=1) - means**2) + prior_strength / power**2
        step = slope / curvature
        power = float(np.clip(power - step, power / 2, power * 2))
        if abs(step) < 1e-3 * power:
            break
    return Temperature(floor, power)


def fit_weights(of_members: Floats, labels: Labels) -> Floats:
    """The members' shares in the mean of least squared error.

    On small tables that gave better answers than the least log loss, which a few rows can sway.
    """
    n_members, n_rows, _ = of_members.shape
    roots = np.sqrt(labels.weights)
    flat = (of_members * roots[:, None]).reshape(n_members, -1)
    gram = flat @ flat.T + _EQUAL_WEIGHTS_PENALTY * np.eye(n_members)
    moments = of_members[:, np.arange(n_rows), labels.y] @ labels.weights
    moments += _EQUAL_WEIGHTS_PENALTY / n_members
    root = linalg.cholesky(gram + _SUM_PENALTY)
    aim = linalg.solve_triangular(root, moments + _SUM_PENALTY, trans="T")
    weights = optimize.nnls(root, aim)[0]
    return weights / weights.sum()


def fit_mixture(of_members: Floats, labels: Labels) -> Mixture:
    """A mean of calibrated members is underconfident, so it is calibrated again."""
    weights = fit_weights(of_members, labels)
    mean = np.einsum("m,mrc->rc", weights, of_members)
    return Mixture(weights, fit_temperature(mean, labels, _MIXTURE_FLOOR, prior_strength=3.0))
