"""Combining members' probabilities: each is calibrated, they are averaged, and so is the mean."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from secondguess.runtime.arrays import Codes, Floats, Mask

# How firmly the weights are drawn towards equal. The pull is fixed and the evidence grows with the
# rows, so it matters on small tables alone.
_PULL_TO_EQUAL = 4.0
# Large enough that the weights' sum is as good as one.
_PULL_OF_SUM = 100.0
_MIXTURE_FLOOR = 1e-4
_NEWTON_STEPS = 25


@dataclass(frozen=True, eq=False)
class Evidence:
    """The true class and the weight of each row on which members are judged."""

    y: Codes
    weights: Floats

    def take(self, rows: Mask) -> "Evidence":
        return Evidence(self.y[rows], self.weights[rows])


@dataclass(frozen=True)
class Sharpening:
    """Raises probabilities to a power: above 1 makes them bolder. ``floor`` lifts the zeros."""

    floor: float
    power: float

    def apply(self, probabilities: Floats) -> Floats:
        lifted = probabilities + self.floor
        raised = (lifted / lifted.max(axis=1, keepdims=True)) ** self.power
        return raised / raised.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Floats
    sharpening: Sharpening

    def apply(self, of_members: Floats) -> Floats:
        """From calibrated probabilities of shape (members, rows, classes)."""
        return self.sharpening.apply(np.einsum("m,mrc->rc", self.weights, of_members))


def fit_sharpening(
    probabilities: Floats, evidence: Evidence, floor: float, doubt: float = 1.0
) -> Sharpening:
    """The power of least log loss, by Newton's method, under a Gamma prior whose mode is 1."""
    logs, weights = np.log(probabilities + floor), evidence.weights
    of_truth, power = weights @ logs[np.arange(len(logs)), evidence.y], 1.0
    for _ in range(_NEWTON_STEPS):
        terms = Sharpening(floor, power).apply(probabilities) * logs
        means = terms.sum(axis=1)
        slope = weights @ means - of_truth + doubt * (1 - 1 / power)
        curvature = weights @ ((terms * logs).sum(axis=1) - means**2) + doubt / power**2
        step = slope / curvature
        power = float(np.clip(power - step, power / 2, power * 2))
        if abs(step) < 1e-3 * power:
            break
    return Sharpening(floor, power)


def fit_weights(of_members: Floats, evidence: Evidence) -> Floats:
    """The members' shares in the mean of least squared error.

    On small tables that gave better answers than the least log loss, which a few rows can sway.
    """
    n_members, n_rows, _ = of_members.shape
    roots = np.sqrt(evidence.weights)
    flat = (of_members * roots[:, None]).reshape(n_members, -1)
    gram = flat @ flat.T + _PULL_TO_EQUAL * np.eye(n_members)
    moments = of_members[:, np.arange(n_rows), evidence.y] @ evidence.weights
    moments += _PULL_TO_EQUAL / n_members
    root = linalg.cholesky(gram + _PULL_OF_SUM)
    aim = linalg.solve_triangular(root, moments + _PULL_OF_SUM, trans="T")
    weights = optimize.nnls(root, aim)[0]
    return weights / weights.sum()


def fit_mixture(of_members: Floats, evidence: Evidence) -> Mixture:
    """A mean of calibrated members is too timid, so it is sharpened again."""
    weights = fit_weights(of_members, evidence)
    mean = np.einsum("m,mrc->rc", weights, of_members)
    return Mixture(weights, fit_sharpening(mean, evidence, _MIXTURE_FLOOR, doubt=3.0))
