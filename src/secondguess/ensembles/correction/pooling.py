"""Pooling candidates by a weighted sum of their log probabilities."""

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from secondguess.runtime.arrays import Floats, Mask
from secondguess.table.examples import Examples

_FLOOR = 1e-4
# Draws the weights towards their prior. It does not grow with the rows, so few rows feel it most.
_PRIOR_STRENGTH = 10.0


def floored_log(probabilities: Floats) -> Floats:
    return np.log(probabilities + _FLOOR)


def mean_log_loss(probabilities: Floats, examples: Examples, among: Mask) -> float:
    of_truth = probabilities[among, examples.y[among]]
    return float(-np.average(floored_log(of_truth), weights=examples.weights[among]))


def pooled(weights: Floats, logs: Floats) -> Floats:
    """From log probabilities of shape (candidates, rows, classes)."""
    return softmax(np.einsum("m,mrc->rc", weights, logs), axis=1)


def fit_pool_weights(logs: Floats, examples: Examples, prior: Floats) -> Floats:
    """No weight is negative. Their sum is free, so it serves as a temperature."""
    rows, row_weights = np.arange(len(examples)), examples.weights / examples.weights.mean()
    of_truth = logs[:, rows, examples.y] @ row_weights

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        mixed, away = log_softmax(np.tensordot(weights, logs, 1), axis=1), weights - prior
        loss = _PRIOR_STRENGTH * away @ away / 2 - row_weights @ mixed[rows, examples.y]
        expected = np.tensordot(logs, np.exp(mixed) * row_weights[:, None], 2)
        return loss, expected - of_truth + _PRIOR_STRENGTH * away

    bounds = [(0, None)] * len(prior)
    return optimize.minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
