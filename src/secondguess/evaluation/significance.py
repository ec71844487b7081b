"""Whether a difference between two models is more than chance."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import chdtrc, stdtr

from secondguess.core.splitting.folds import Fold
from secondguess.runtime.arrays import Floats

SIGNIFICANCE_LEVEL = 0.05
# Differences that vary by less than this are taken to be all the same.
_NO_SPREAD = 1e-9
# Beyond this many differences, the normal approximation is as good as exact.
_MOST_EXACT = 500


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


def friedman_test(ranks: Floats) -> tuple[float, float]:
    """Chi-squared and its p-value, from ranks of shape (tables, models), allowing for ties.

    SciPy's own refuses two models, and has no answer if every table is a tie.
    """
    n_models = ranks.shape[1]
    centred = ranks - (n_models + 1) / 2
    if not centred.any():
        return 0.0, 1.0
    statistic = (n_models - 1) * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum()
    return float(statistic), float(chdtrc(n_models - 1, statistic))


def wilcoxon_test(differences: Floats) -> float:
    """The exact two-sided p-value of the signed-rank test. Differences of zero are left out."""
    nonzero = differences[differences != 0]
    if len(nonzero) > _MOST_EXACT:
        return float(stats.wilcoxon(nonzero).pvalue)
    # SciPy's exact method takes no ties. Doubled, tied ranks are whole numbers too.
    ranks = np.rint(2 * stats.rankdata(np.abs(nonzero))).astype(np.intp)
    chances = np.ones(1)
    for rank in ranks:  # Of each sum of ranks, if every sign is a toss of a coin.
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    lesser = min(ranks[nonzero > 0].sum(), ranks[nonzero < 0].sum())
    return float(min(1, 2 * chances[: lesser + 1].sum()))


def holm(p_values: ArrayLike) -> Floats:
    """Raise p-values so that the chance of any false finding among them stays at the level."""
    raw = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(adjusted, 1)
