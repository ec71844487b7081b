"""Ways to cut rows into folds: stratified, by group, and in time order."""

from typing import NamedTuple

import numpy as np

from secondguess.core.crossfit import deal_folds
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError, counted
from secondguess.runtime.parallel import random_generator


class Fold(NamedTuple):
    train: Indices
    test: Indices


def stratified_folds(y: Codes, n_folds: int, seed: int) -> list[Fold]:
    _require(len(y), "row", n_folds, needed=n_folds)
    return _hold_out_each(deal_folds(y, n_folds, seed))


def grouped_folds(y: Codes, groups: Codes, n_folds: int, seed: int) -> list[Fold]:
    """Folds that keep each group whole, and the classes as even as that allows."""
    _, group_of = np.unique(groups, return_inverse=True)
    _, class_of = np.unique(y, return_inverse=True)
    counts = np.zeros((group_of.max() + 1, class_of.max() + 1))
    np.add.at(counts, (group_of, class_of), 1)
    _require(len(counts), "group", n_folds, needed=n_folds)

    # Large groups go first, so that small ones can even out the folds. Sizes are compared by
    # powers of two, which leaves each repeat room to differ.
    shuffled = random_generator(seed).permutation(len(counts))
    order = shuffled[np.argsort(-np.log2(counts.sum(axis=1)[shuffled]).astype(int), kind="stable")]
    shares = counts / counts.sum(axis=0)
    held = np.zeros((n_folds, counts.shape[1]))
    fold_of = np.empty(len(counts), dtype=np.int32)
    for turn, group in enumerate(order):
        fold_of[group] = turn if turn < n_folds else np.argmin(held @ shares[group])
        held[fold_of[group]] += shares[group]
    return _hold_out_each(fold_of[group_of])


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
