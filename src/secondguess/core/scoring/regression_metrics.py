"""Weighted scores of numeric predictions, and printing numbers in the target's units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.metrics import Metric, Predictions
from secondguess.runtime.arrays import Floats

_DIGITS, _DIGITS_IN_FILES, _DIGITS_OF_SPREAD, _DIGITS_IN_FLOAT = 4, 10, 6, 15


def quantity_text(number: float) -> str:
    """To four digits, or to the unit if it is larger: 0.01234, 12.35 and 123,457."""
    if not number or not math.isfinite(number):
        return f"{number:z.0f}"
    power = math.floor(math.log10(abs(float(f"{number:.{_DIGITS}g}"))))
    if not -6 <= power < 15:
        return f"{number:.{_DIGITS - 1}e}"
    return f"{number:,.{max(_DIGITS - 1 - power, 0)}f}"


def rounded(numbers: Floats, spread: float = 100.0) -> Floats:
    """To ten digits, or as many more as show a small part of the target's ``spread``.

    The last digits of a float depend on how BLAS groups the rows of a batch.
    """
    powers = np.floor(np.log10(np.abs(numbers), out=np.zeros(len(numbers)), where=numbers != 0))
    needed = _DIGITS_OF_SPREAD - math.floor(math.log10(spread)) if 0 < spread < math.inf else 0
    decimals = np.maximum(_DIGITS_IN_FILES - 1 - powers, needed)
    scales = 10.0 ** np.clip(decimals, 0, 300)
    return np.where(
        decimals + powers < _DIGITS_IN_FLOAT, np.rint(numbers * scales) / scales, numbers
    )


def numeric_predictions(truth: Floats, predicted: Floats, weights: Floats) -> Predictions:
    return Predictions(truth, predicted, predicted[:, None], weights)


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
    return loss.of_rows(rows.truth, rows.predicted), 1.0


def _errors(rows: Predictions) -> tuple[Floats, float]:
    return rows.predicted - rows.truth, 1.0


def _squares_and_deviations(rows: Predictions) -> tuple[Floats, Floats]:
    # From one of the targets, so that those that never vary leave exactly 0.
    steps = rows.truth - rows.truth[rows.weights.argmax()]
    return (rows.predicted - rows.truth) ** 2, (
        steps - np.average(steps, weights=rows.weights)
    ) ** 2


def _explained(unexplained: float) -> float:
    return 1 - unexplained


def _relative_errors(rows: Predictions) -> tuple[Floats, float]:
    return np.abs(rows.predicted / np.where(rows.truth == 0, np.nan, rows.truth) - 1), 1.0


def _errors_and_sizes(rows: Predictions) -> tuple[Floats, Floats]:
    return np.abs(rows.predicted - rows.truth), np.abs(rows.truth)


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
    return float(np.average(rows.truth <= rows.predicted, weights=rows.weights))


def constant_guess(loss: Loss, rows: Predictions) -> Predictions:
    """The rows, all predicted by the one number, or rate, that suits them best."""
    return always(best_guess(loss, rows), rows)


def best_guess(loss: Loss, rows: Predictions) -> float:
    if rows.exposures is None:
        return loss.best_constant(rows.truth, rows.weights)
    return float(rows.weights @ rows.truth / (rows.sizes.sum() or 1))


def always(guess: float, rows: Predictions) -> Predictions:
    predicted = guess * (np.ones(len(rows.truth)) if rows.exposures is None else rows.exposures)
    return replace(rows, predicted=predicted, probabilities=predicted[:, None])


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
