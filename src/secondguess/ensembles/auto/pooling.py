"""Combining members' probabilities: each is calibrated, and then their logs are weighted."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from secondguess.arrays import Codes, Floats

# Spread over the classes before taking logs, so that no member can veto one.
_DOUBT = 0.004
# How firmly the weights are drawn towards each other, and their sum towards one. The pull is
# fixed and the evidence grows with the rows, so small tables get nearly equal weights.
_PULL_TOGETHER = 40.0
_PULL_OF_SUM = 3.0
_STEPS = 25


@dataclass(frozen=True, eq=False)
class Evidence:
    """The true class and the weight of each row on which members are judged."""

    y: Codes
    weights: Floats

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(self.y[rows], self.weights[rows])

    def slopes(self, logs: Floats, factors: Floats) -> tuple[Floats, Floats]:
        """The log loss's gradient and Hessian, by the factors of (members, rows, classes) logs."""
        probabilities = pool(logs, factors)
        expected = np.einsum("mrc,rc->mr", logs, probabilities)
        gradient = (expected - logs[:, np.arange(len(self.y)), self.y]) @ self.weights
        flat = logs.reshape(len(logs), -1)
        spread = (flat * (probabilities * self.weights[:, None]).ravel()) @ flat.T
        return gradient, spread - (expected * self.weights) @ expected.T


def pool(logs: Floats, weights: Floats) -> Floats:
    """Probabilities from logs of shape (members, rows, classes)."""
    scores = np.einsum("m,mrc->rc", weights, logs)
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def calibrated_logs(logs: Floats, sharpness: float) -> Floats:
    return np.log(pool(logs[None], np.array([sharpness])) + _DOUBT / logs.shape[1])


def fit_sharpness(logs: Floats, evidence: Evidence) -> float:
    """The factor of one member's logs that fits best, under a Gamma(2, 1) prior."""
    sharpness = 1.0
    for _ in range(_STEPS):
        gradient, hessian = evidence.slopes(logs[None], np.array([sharpness]))
        step = (gradient[0] + 1 - 1 / sharpness) / (hessian[0, 0] + sharpness**-2)
        sharpness = float(np.clip(sharpness - step, sharpness / 2, sharpness * 2))
        if abs(step) < 1e-3 * sharpness:
            break
    return sharpness


def fit_weights(logs: Floats, evidence: Evidence, start: Floats | None = None) -> Floats:
    """The members' weights, none negative, by Newton's method."""
    equal = np.full(len(logs), 1 / len(logs))
    pull = _PULL_TOGETHER * (np.eye(len(logs)) - equal) + _PULL_OF_SUM
    weights = equal if start is None else start
    for _ in range(_STEPS):
        gradient, hessian = evidence.slopes(logs, weights)
        gradient, hessian = gradient + pull @ (weights - equal), hessian + pull
        root = linalg.cholesky(hessian)
        aim = linalg.solve_triangular(root, hessian @ weights - gradient, trans="T")
        step = optimize.nnls(root, aim)[0] - weights
        length = np.abs(step).max()
        # Far from the best, a whole step can overshoot.
        weights = weights + step * 0.3 / max(length, 0.3)
        if length < 2e-3:
            break
    return weights
