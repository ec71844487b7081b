"""Pooling candidates by a weighted sum of their log probabilities, or a mean of their numbers."""

import numpy as np
from scipy import optimize
from scipy.special import softmax

from secondguess.core.losses import Loss
from secondguess.ensembles.auto.mixture import PRIOR_STRENGTH, Labels, fit_powers
from secondguess.runtime.arrays import Floats
from secondguess.table.examples import Examples

PROBABILITY_FLOOR = 1e-4


def floored_log(probabilities: Floats) -> Floats:
    return np.log(probabilities + PROBABILITY_FLOOR)


def pooled(weights: Floats, logs: Floats) -> Floats:
    """From log probabilities of shape (candidates, rows, classes)."""
    return softmax(np.einsum("m,mrc->rc", weights, logs), axis=1)


def fit_pool_weights(logs: Floats, examples: Examples, prior: Floats) -> Floats:
    """No weight is negative. Their sum is free, so it serves as a temperature."""
    return fit_powers(logs, Labels(examples.y, examples.weights / examples.weights.mean()), prior)


def log_mean_loss(loss: Loss, losses: Floats, weights: Floats) -> float:
    """A row's negative log-likelihood under the likeliest spread of errors, less a constant."""
    mean = max(float(np.average(losses, weights=weights)), np.finfo(float).tiny)
    return float(np.log(mean)) / (2 if loss.quantile is None else 1)


def fit_mean_weights(loss: Loss, numbers: Floats, examples: Examples, prior: Floats) -> Floats:
    """From numbers of shape (candidates, rows). The weights add up to 1, and none is negative."""

    def penalised(weights: Floats) -> float:
        losses, away = loss.of_rows(examples.y, weights @ numbers), weights - prior
        penalty = PRIOR_STRENGTH * float(away @ away) / 2 / len(examples)
        return log_mean_loss(loss, losses, examples.weights) + penalty

    whole = optimize.LinearConstraint(np.ones(len(prior)), 1, 1)
    found = optimize.minimize(
        penalised, prior, method="SLSQP", bounds=[(0, 1)] * len(prior), constraints=whole
    )
    # The search may stall at a corner of the loss, or beside a candidate that is exact.
    weights = min([found.x.clip(0), *np.eye(len(prior))], key=lambda x: penalised(x / x.sum()))
    return weights / weights.sum()
