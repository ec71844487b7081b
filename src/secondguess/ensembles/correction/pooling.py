"""Pooling candidates by a weighted sum of their log probabilities, or a mean of their numbers."""

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from secondguess.core.losses import Loss
from secondguess.runtime.arrays import Floats
from secondguess.table.examples import Examples

_FLOOR = 1e-4
# Draws the weights towards their prior. It does not grow with the rows, so few rows feel it most.
_PRIOR_STRENGTH = 10.0


def floored_log(probabilities: Floats) -> Floats:
    return np.log(probabilities + _FLOOR)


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


def log_mean_loss(loss: Loss, losses: Floats, weights: Floats) -> float:
    """A row's negative log-likelihood under the likeliest spread of errors, less a constant."""
    mean = max(float(np.average(losses, weights=weights)), np.finfo(float).tiny)
    return float(np.log(mean)) / (2 if loss.quantile is None else 1)


def fit_mean_weights(loss: Loss, numbers: Floats, examples: Examples, prior: Floats) -> Floats:
    """From numbers of shape (candidates, rows). The weights add up to 1, and none is negative."""

    def penalised(weights: Floats) -> float:
        losses, away = loss.of_rows(examples.y, weights @ numbers), weights - prior
        penalty = _PRIOR_STRENGTH * float(away @ away) / 2 / len(examples)
        return log_mean_loss(loss, losses, examples.weights) + penalty

    whole = optimize.LinearConstraint(np.ones(len(prior)), 1, 1)
    found = optimize.minimize(
        penalised, prior, method="SLSQP", bounds=[(0, 1)] * len(prior), constraints=whole
    )
    # The search may stall at a corner of the loss, or beside a candidate that is exact.
    weights = min([found.x.clip(0), *np.eye(len(prior))], key=lambda x: penalised(x / x.sum()))
    return weights / weights.sum()
