"""Scores of numeric answers against the truth. Every one counts rows by their weights."""

import numpy as np

from secondguess.core.losses import Loss
from secondguess.core.metrics import Metric, Predictions
from secondguess.runtime.arrays import Floats

_UNBOUNDED = (0, np.inf)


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


REGRESSION_METRICS = {
    metric.name: metric
    for metric in [
        Metric("rmse", "RMSE", rmse, sign=-1, bounds=_UNBOUNDED, basis="mean"),
        Metric("mae", "MAE", mae, sign=-1, bounds=_UNBOUNDED, basis="mean"),
        Metric("r2", "R²", r2, bounds=(-np.inf, 1), basis="mean"),
        Metric(
            "mape", "mean percentage error", mape, True, sign=-1, bounds=_UNBOUNDED, basis="mean"
        ),
        Metric(
            "wape", "total percentage error", wape, True, sign=-1, bounds=_UNBOUNDED, basis="mean"
        ),
    ]
}
