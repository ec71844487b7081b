"""Whether a difference between two models is more than chance."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr

from secondguess.core.folds import Fold

SIGNIFICANCE_LEVEL = 0.05
# Differences that vary by less than this are taken to be all the same.
_NO_SPREAD = 1e-9


def corrected_t_test(differences: ArrayLike, overlap: float) -> float:
    """The two-sided p-value of the corrected resampled t-test on paired differences.

    Folds share training rows, so their scores vary less than independent ones would. ``overlap``
    makes up for that; at 0 this is the plain paired t-test. Differences that are NaN are skipped.
    """
    known = np.asarray(differences, dtype=np.float64)
    known = known[~np.isnan(known)]
    if len(known) < 2:
        return np.nan
    mean, spread = known.mean(), known.std(ddof=1)
    if spread <= _NO_SPREAD:
        return float(abs(mean) <= _NO_SPREAD)
    t = mean / (spread * np.sqrt(1 / len(known) + overlap))
    return float(2 * stdtr(len(known) - 1, -abs(t)))


def fold_overlap(folds: list[Fold]) -> float:
    """The test's correction: test rows for each training row."""
    return sum(len(fold.test) for fold in folds) / sum(len(fold.train) for fold in folds)


def verdict(gain: float, p_value: float) -> int:
    """1 if significantly better, -1 if significantly worse, and otherwise 0."""
    return int(np.sign(gain)) if p_value <= SIGNIFICANCE_LEVEL else 0
