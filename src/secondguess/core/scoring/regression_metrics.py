"""Scores of numeric predictions against the truth. Every one counts rows by their weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.runtime.arrays import Floats


def numeric_predictions(truth: Floats, answers: Floats, weights: Floats) -> Predictions:
    return Predictions(truth, answers, answers[:, None], weights)


@dataclass(frozen=True)
class Ratio:
    """A score that is a function of one weighted sum over another; NaN if that is 0.

    ``terms`` gives what each row adds to the two sums. Intervals are worked out from those.
    """

    terms: Callable[[Predictions], tuple[Floats, Floats | float]]
    finish: Callable[[Any], Any] = float

    def __call__(self, rows: Predictions) -> float:
        above, below = (np.sum(rows.weights * term) for term in self.terms(rows))
        return float(self.finish(above / below)) if below else np.nan


def mean_loss(loss: Loss) -> Ratio:
    return Ratio(partial(_losses, loss))


def _losses(loss: Loss, rows: Predictions) -> tuple[Floats, float]:
    return loss.of_rows(rows.truth, rows.answers), 1.0


def _errors(rows: Predictions) -> tuple[Floats, float]:
    return rows.answers - rows.truth, 1.0


def _squares_and_deviations(rows: Predictions) -> tuple[Floats, Floats]:
    # From one of the targets, so that those that never vary leave exactly 0.
    steps = rows.truth - rows.truth[rows.weights.argmax()]
    return (rows.answers - rows.truth) ** 2, (steps - np.average(steps, weights=rows.weights)) ** 2


def _explained(unexplained: float) -> float:
    return 1 - unexplained


def _relative_errors(rows: Predictions) -> tuple[Floats, float]:
    return np.abs(rows.answers / np.where(rows.truth == 0, np.nan, rows.truth) - 1), 1.0


def _errors_and_sizes(rows: Predictions) -> tuple[Floats, Floats]:
    return np.abs(rows.answers - rows.truth), np.abs(rows.truth)


rmse = Ratio(partial(_losses, Loss()), np.sqrt)
mae = mean_loss(Loss("absolute"))
r2 = Ratio(_squares_and_deviations, _explained)
# The mean of each error as a share of its target, which a target of 0 leaves undefined.
mape = Ratio(_relative_errors)
# All errors as a share of all targets, which small targets cannot blow up.
wape = Ratio(_errors_and_sizes)
# Above 0 if the predictions are too high.
mean_error = Ratio(_errors)


def share_covered(rows: Predictions) -> float:
    """The share of targets that are no higher than their predictions."""
    return float(np.average(rows.truth <= rows.answers, weights=rows.weights))


def constant_guess(loss: Loss, rows: Predictions) -> Predictions:
    """The rows, all predicted by the one number that suits them best."""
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
        error_metric("mape", "MAPE", mape, is_share=True),
        error_metric("wape", "WAPE", wape, is_share=True),
    ]
}
# Neither is better for being higher or lower, so they are shown but never choose a model.
BIAS = Metric("bias", "bias", mean_error, bounds=(-np.inf, np.inf), basis="mean", has_units=True)
COVERED = Metric("covered", "share at or under the prediction", share_covered, True, basis="mean")
