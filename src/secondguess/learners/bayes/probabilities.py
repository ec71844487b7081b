"""Arithmetic that the Bayes learners share."""

import numpy as np

from secondguess.runtime.arrays import Codes, Floats
from secondguess.table.examples import Examples

# Far coarser than the rounding in a sum of logarithms, and far finer than any real difference.
LOG_GRID = 2.0**-34


def count_by_class(codes: Codes, size: int, examples: Examples) -> Floats:
    """The weight of each code from 0 to ``size - 1`` in each class, of shape (size, classes)."""
    cells = codes.astype(np.intp) * examples.n_classes + examples.y
    counts = np.bincount(cells, examples.weights, size * examples.n_classes)
    return counts.astype(np.float64, copy=False).reshape(size, examples.n_classes)


def smoothed(counts: Floats, alpha: float) -> Floats:
    """Shares along the first axis, after adding ``alpha`` to every count."""
    return (counts + alpha) / (counts.sum(axis=0) + alpha * len(counts))


def probabilities(log_scores: Floats) -> Floats:
    """Normalise rows of log scores. Equal products stay equal, whatever their factors' order."""
    by_class = log_scores.T.copy()
    shares = np.exp(np.rint((by_class - by_class.max(axis=0)) / LOG_GRID) * LOG_GRID)
    return (shares / shares.sum(axis=0)).T.copy()
