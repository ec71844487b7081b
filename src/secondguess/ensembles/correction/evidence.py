"""What held-out rows say of a correction, beside the old model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from secondguess.core.crossfit import DEFAULT_FOLDS
from secondguess.core.metrics import Predictions
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples

# Folds share training rows, so their mean varies more than that of independent rows.
_FOLD_INFLATION = DEFAULT_FOLDS / (DEFAULT_FOLDS - 1)
_TIME_SPANS = 20


@dataclass(frozen=True)
class Gain:
    """A mean fall in loss, with its standard error and the ends of its 95% interval."""

    mean: float
    standard_error: float
    low: float
    high: float

    def exceeds(self, standard_errors: float) -> bool:
        return self.mean > standard_errors * self.standard_error


def paired_gain(falls: Floats, examples: Examples) -> Gain:
    """From each row's fall in loss. The rows of a group, or of a span of time, count as one."""
    shares = examples.weights / examples.weights.sum()
    mean = float(shares @ falls)
    parts = shares * (falls - mean)
    clusters = examples.groups
    if examples.times is not None:
        clusters = stats.rankdata(examples.times, "min") * _TIME_SPANS // (len(examples) + 1)
    if clusters is not None and np.ptp(clusters) > 0:
        parts = np.bincount(np.unique(clusters, return_inverse=True)[1], parts)
    freedom = max(len(parts) - 1, 1)
    error = float(np.sqrt(_FOLD_INFLATION * (parts @ parts) * len(parts) / freedom))
    reach = float(stats.t.ppf(0.975, freedom)) * error
    return Gain(mean, error, mean - reach, mean + reach)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Predictions for the ``rows`` that were held out from both the candidates and their weights.

    ``examples`` are those rows, with the prepared columns. ``before`` is the old model, ``after``
    the pool, and ``alternatives`` each candidate alone. ``tripling`` fits again, to measure the
    fall in loss from a third of the rows to all of them.
    """

    rows: Indices
    examples: Examples
    before: Predictions
    after: Predictions
    alternatives: dict[str, Predictions]
    tripling: Callable[[], Gain | None]
