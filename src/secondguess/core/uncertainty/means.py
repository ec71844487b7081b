"""A weighted mean, with a standard error that allows for groups."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from secondguess.core.splitting.folds import effective_rows
from secondguess.runtime.arrays import Codes, Floats


class Mean(NamedTuple):
    """``freedom`` is the degrees of freedom of the standard error."""

    mean: float
    standard_error: float
    freedom: int

    @classmethod
    def of(cls, values: Floats, weights: Floats, groups: Codes | None) -> "Mean":
        mean = float(np.average(values, weights=weights))
        parts = weights * (values - mean)
        if groups is not None:
            parts = np.bincount(np.unique(groups, return_inverse=True)[1], parts).astype(np.float64)
        if len(parts) < 2:
            return cls(mean, np.inf, 1)
        error = np.sqrt(parts @ parts * len(parts) / (len(parts) - 1)) / weights.sum()
        n_units = min(len(parts), round(effective_rows(weights)))
        return cls(mean, float(error), max(n_units - 1, 1))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        reach = float(stats.t.ppf((1 + level) / 2, self.freedom)) * self.standard_error
        return self.mean - reach, self.mean + reach

    def exceeds(self, standard_errors: float) -> bool:
        return self.mean > standard_errors * self.standard_error
