"""Scores of numeric answers against the truth. Every one counts rows by their weights."""

from functools import partial

import numpy as np

from secondguess.core.losses import Loss
from secondguess.core.metrics import Metric, Predictions
from secondguess.runtime.arrays import Floats


def numeric_predictions(truth: Floats, answers: Floats, weights: Floats) -> Predictions:
    return Predictions(truth, answers, answers[:, None], weights)


def mean_loss(loss: Loss, rows: Predictions) -> float:
    return float(np.average(loss.of_rows(rows.truth, rows.answers), weights=rows.weights))


def rmse(rows: Predictions) -> float:
    return float(np.sqrt(mean_loss(Loss(), rows)))


def mae(rows: Predictions) -> float:
    return mean_loss(Loss("absolute"), rows)


def r2(rows: Predictions) -> float:
    """The share of the target's variance that the answers explain; NaN if it has none."""
    if not np.ptp(rows.truth[rows.weights > 0]):
        return np.nan
    deviations = rows.truth - np.average(rows.truth, weights=rows.weights)
    return float(1 - mean_loss(Loss(), rows) / np.average(deviations**2, weights=rows.weights))


def mape(rows: Predictions) -> float:
    """The mean of each error as a share of its target; NaN if a target is 0."""
    if not rows.truth.all():
        return np.nan
    return float(np.average(np.abs(rows.answers / rows.truth - 1), weights=rows.weights))


def wape(rows: Predictions) -> float:
    """All errors as a share of all targets, which small targets cannot blow up."""
    size = np.average(np.abs(rows.truth), weights=rows.weights)
    return float(mae(rows) / size) if size else np.nan


def mean_error(rows: Predictions) -> float:
    """Above 0 if the answers are too high."""
    return float(np.average(rows.answers - rows.truth, weights=rows.weights))


def share_covered(rows: Predictions) -> float:
    """The share of targets that are no higher than their answers."""
    return float(np.average(rows.truth <= rows.answers, weights=rows.weights))


def constant_guess(loss: Loss, rows: Predictions) -> Predictions:
    """The rows, all answered by the one number that suits them best."""
    return always(loss.best_constant(rows.truth, rows.weights), rows.truth, rows.weights)


def always(answer: float, truth: Floats, weights: Floats) -> Predictions:
    return numeric_predictions(truth, np.full(len(truth), answer), weights)


error_metric = partial(Metric, sign=-1, bounds=(0, np.inf), basis="mean")

REGRESSION_METRICS = {
    metric.name: metric
    for metric in [
        error_metric("rmse", "RMSE", rmse, has_units=True),
        error_metric("mae", "MAE", mae, has_units=True),
        Metric("r2", "R²", r2, bounds=(-np.inf, 1), basis="mean"),
        error_metric("mape", "mean percentage error", mape, is_share=True),
        error_metric("wape", "total percentage error", wape, is_share=True),
    ]
}
# Neither is better for being higher or lower, so they are shown but never choose a model.
BIAS = Metric("bias", "bias", mean_error, bounds=(-np.inf, np.inf), basis="mean", has_units=True)
COVERED = Metric("covered", "share at or under the answer", share_covered, True, basis="mean")
