"""Intervals for the scores of numeric answers, by the bootstrap-t.

A few large errors make up much of such a score. A sample that lacks them looks both better and
surer than it is, which plain resampling cannot see. Scaling each draw by its own spread can.
"""

import numpy as np

from secondguess.core.metrics import Predictions
from secondguess.core.regression_metrics import Ratio
from secondguess.runtime.arrays import Codes, Floats

# More rows or groups than this are bundled at random, which keeps every error in the sums.
_MOST_UNITS = 1000
_DRAWS = 1000
# With fewer rows or groups, draws repeat themselves too much to show the spread.
MIN_UNITS = 20
# The least variance that a draw is taken to have, as a share of that of all rows.
_LEAST_VARIANCE = 1e-3


class Resampling:
    """The same draws of rows, or of whole ``groups``, for any score."""

    def __init__(self, rows: Predictions, groups: Codes | None, rng: np.random.Generator) -> None:
        unit_of = np.arange(len(rows.truth)) if groups is None else np.unique_inverse(groups)[1]
        n_units = min(n_distinct := int(unit_of.max()) + 1, _MOST_UNITS)
        self._rows, self._unit_of = rows, (rng.permutation(n_distinct) % n_units)[unit_of]
        self._counts = rng.multinomial(n_units, np.full(n_units, 1 / n_units), _DRAWS) * 1.0

    def interval(self, ratio: Ratio, tail: float, variance_factor: float) -> Floats:
        """The low and high ends, each of which the true score passes with a chance of ``tail``."""
        terms = ratio.terms(self._rows)
        above, below = (
            np.bincount(self._unit_of, self._rows.weights * x).astype(float) for x in terms
        )
        if not below.any() or np.isnan(above).any():
            return np.full(2, np.nan)
        score = above.sum() / below.sum()
        parts = above - score * below
        error = np.sqrt(np.square(parts).sum()) / below.sum()
        steps = np.zeros(2)
        if error:
            steps = np.quantile(self._t_values(parts, below), [tail, 1 - tail])
        reach = -steps * error * np.sqrt(variance_factor)
        if (above < 0).any():
            return np.sort(score + reach)
        ends = np.maximum(score + reach, 0)
        return np.sort([ratio.finish(end) for end in ends])

    def _t_values(self, parts: Floats, below: Floats) -> Floats:
        """How far each draw's ratio is from that of all rows, in its own standard errors."""
        sums = np.einsum(
            "du,su->sd", self._counts, [parts, below, parts**2, parts * below, below**2]
        )
        sums = sums[:, sums[1] > 0]
        shifts = sums[0] / sums[1]
        squares = sums[2] - 2 * shifts * sums[3] + shifts**2 * sums[4]
        # A draw of rows that are all alike has no spread of its own.
        return sums[0] / np.sqrt(np.maximum(squares, _LEAST_VARIANCE * np.square(parts).sum()))
