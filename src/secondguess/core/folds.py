"""Ways to cut rows into folds: stratified, by group, and in time order."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from secondguess.core.crossfit import deal_folds
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError, counted

_MAX_BUNDLES = 500


class Fold(NamedTuple):
    train: Indices
    test: Indices


def stratified_folds(y: Codes, n_folds: int, seed: int) -> list[Fold]:
    _require(len(y), "row", n_folds, needed=n_folds)
    return _hold_out_each(deal_folds(y, n_folds, seed))


def grouped_folds(y: Codes, groups: Codes, n_folds: int, seed: int) -> list[Fold]:
    """Folds that keep each group whole, and the classes as even as that allows."""
    _, group_of = np.unique(groups, return_inverse=True)
    n_groups, class_sizes = group_of.max() + 1, np.bincount(y)
    _require(n_groups, "group", n_folds, needed=n_folds)

    # The splitter places groups in order of size, so every repeat would get the same folds, and
    # it is slow on many. So groups are first bundled at random, keeping rare classes apart.
    rarest = pd.Series(class_sizes[y]).groupby(group_of).idxmin().to_numpy()
    n_bundles = max(min(3 * n_groups // 4, _MAX_BUNDLES), n_folds)
    bundles = deal_folds(y[rarest], n_bundles, seed)[group_of]
    if n_bundles > n_folds and class_sizes.max() >= n_folds:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of rare classes.
            # Not shuffle=True, which in scikit-learn 1.6 loses the stratification.
            folds = [Fold(*rows) for rows in StratifiedGroupKFold(n_folds).split(y, y, bundles)]
        if all(len(fold.test) for fold in folds):
            return folds
    return _hold_out_each(bundles % n_folds)


def time_folds(times: Floats, n_folds: int) -> list[Fold]:
    """Cut time into ``n_folds + 1`` spans, and test each but the first on all before it.

    Rows of the same moment stay in one span.
    """
    _, moment_of, sizes = np.unique(times, return_inverse=True, return_counts=True)
    _require(len(sizes), "distinct time", n_folds, needed=n_folds + 1)
    rows_before = np.cumsum(sizes) - sizes
    starts = [0]
    for left in range(n_folds, 0, -1):
        done = rows_before[starts[-1]]
        even = np.searchsorted(rows_before, done + (len(times) - done) / (left + 1))
        starts.append(min(int(even), len(sizes) - left))
    span_of = np.searchsorted(starts, moment_of, side="right") - 1
    return [
        Fold(np.flatnonzero(span_of < span), np.flatnonzero(span_of == span))
        for span in range(1, n_folds + 1)
    ]


def _hold_out_each(fold_of: Codes) -> list[Fold]:
    return [
        Fold(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
        for fold in np.unique(fold_of)
    ]


def _require(count: int, noun: str, n_folds: int, needed: int) -> None:
    if count < needed:
        remedy = "Use fewer folds" if count > needed - n_folds + 1 else "Give more"
        raise DataError(f"{counted(count, noun)} cannot make {n_folds} folds. {remedy}.")
