"""How heavy the tails of numeric errors are, and how far that widens the RMSE's interval.

A few huge errors can make most of the squared error, and a small sample often has none of them.
No resampling sees that. But the largest values that it does have fall off slowly, which Hill's
index measures. Two tails count: that of the target, as far as the model fails to follow it, and
that of the errors. The constants are set so that intervals hold: see benchmarks/honest_errors.py.
"""

import numpy as np
from scipy.special import ndtri

from secondguess.core.scoring.metrics import Predictions
from secondguess.runtime.arrays import Floats, Indices

_MIN_ROWS, _USUAL_ROWS = 20, 200
# Hill's index of the top tenth of a normal distribution.
_NORMAL_INDEX = 0.21
# For the target and the errors: how far the index may pass a normal one's, and what more adds.
_TARGET_SLACK, _TARGET_SLOPE = 0.03, 12.0
_ERROR_SLACK, _ERROR_SLOPE = 0.11, 6.0
# An index this far beyond a normal one, and beyond chance, may be that of an infinite variance.
_HEAVY, _CHANCE = 0.13, 0.35
# The most that a tail adds if it is not clearly heavy.
_MOST_REACH = 0.75
_BANDS, _ROWS_A_BAND = 5, 40


def tail_reach(rows: Predictions) -> float:
    """As a share of the sample's RMSE: 0 for light tails, and infinite if there is no bound."""
    rows = rows.take(rows.weights > 0)
    errors, n_rows = np.abs(rows.predicted - rows.truth), len(rows.truth)
    if n_rows < _MIN_ROWS or not 0 < errors.max() < np.inf:
        return 0.0
    weights, rarity = rows.weights / rows.weights.sum(), min(1, _USUAL_ROWS / n_rows)
    median = np.quantile(rows.truth, 0.5, weights=weights, method="inverted_cdf")
    deviations = np.abs(rows.truth - median)
    top, excess = _excess_index(deviations, weights)
    missed = _size(errors[top], weights[top]) / (_size(deviations[top], weights[top]) or 1)
    reach = _TARGET_SLOPE * min(missed, 1) * (excess - _TARGET_SLACK) * np.sqrt(rarity)
    of_target = _bounded(reach, excess, n_rows)
    views = errors, _for_their_size(errors, rows.predicted, weights)
    excess = min(_excess_index(view, weights)[1] for view in views)
    reach = _ERROR_SLOPE * (excess - _ERROR_SLACK) * rarity**0.25
    return max(of_target, _bounded(reach, excess, n_rows))


def error_tail(rows: Predictions) -> float:
    """How far Hill's index of numeric errors is above that of a normal distribution."""
    if not rows.is_numeric or len(rows.truth) < _MIN_ROWS:
        return 0.0
    return _excess_index(
        np.abs(rows.predicted - rows.truth), np.ones(len(rows.truth)) / len(rows.truth)
    )[1]


def _tail_rows(n_rows: int) -> float:
    return min(max(n_rows / 10, 8), 2 * n_rows**0.5)


def _excess_index(values: Floats, weights: Floats) -> tuple[Indices, float]:
    """The largest values, and how far their Hill index is above that of a normal distribution."""
    share = _tail_rows(len(values)) / len(values)
    order = np.argsort(-values, kind="stable")
    n_top = max(int(np.searchsorted(np.cumsum(weights[order]), share)), 1)
    top, edge = order[:n_top], values[order[n_top]]
    # Ratings and small counts take a few steps, which say nothing of a tail.
    if not edge or len(np.unique(values[top])) <= n_top / 3:
        return top, 0.0
    normal = ndtri(share / 2 * np.linspace(0.01, 0.99, 50)) / ndtri(share / 2)
    index = np.average(np.log(values[top] / edge), weights=weights[top])
    return top, float(index - max(np.log(normal).mean(), _NORMAL_INDEX))


def _bounded(reach: float, excess: float, n_rows: int) -> float:
    if reach > 1 and excess > _HEAVY + _CHANCE / np.sqrt(_tail_rows(n_rows)):
        return np.inf
    return float(np.clip(reach, 0, _MOST_REACH))


def _size(values: Floats, weights: Floats) -> float:
    return float(np.sqrt(weights @ values**2))


def _for_their_size(errors: Floats, predictions: Floats, weights: Floats) -> Floats:
    """Errors that only grow with the prediction hold no surprise, so each is put on its scale."""
    n_bands = np.clip(len(errors) // _ROWS_A_BAND, 1, _BANDS)
    band = np.argsort(np.argsort(predictions, kind="stable")) * n_bands // len(errors)
    scales = np.bincount(band, weights * errors) / np.bincount(band, weights)
    return errors / np.where(scales > 0, scales, 1)[band]
