"""Ways to cut rows into folds: stratified, by group, and in time order.

Every split that a model makes of its own training rows comes from ``inner_folds``.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import DataError, counted
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.table.examples import Examples

_MAX_BUNDLES = 500
# Groups of at most this share of the rows even out when dealt like cards.
_SMALL_GROUP = 0.01


class Fold(NamedTuple):
    train: Indices
    test: Indices


@dataclass(frozen=True, eq=False)
class Folds:
    """A cross-validation. ``fold_of`` is the fold that tests each row, or -1 if none does.

    A fold trains on all the other rows or, if the folds go ``forward`` in time, on the rows of
    lower numbers only. The earliest rows are then never tested: see ``tested``.
    """

    fold_of: Codes
    forward: bool = False

    @classmethod
    def none(cls, n_rows: int) -> "Folds":
        """No folds: nothing is held out."""
        return cls(np.full(n_rows, -1, np.int32))

    def __len__(self) -> int:
        return len(self.numbers())

    def __iter__(self) -> Iterator[Fold]:
        return map(self.fold, self.numbers())

    @property
    def tested(self) -> Mask:
        return self.fold_of >= 0

    def numbers(self, among: Mask | None = None) -> list[int]:
        """The folds that test any of these rows, in order."""
        fold_of = self.fold_of if among is None else self.fold_of[among]
        return np.flatnonzero(np.bincount(fold_of + 1)[1:]).tolist()

    def fold(self, number: int) -> Fold:
        """``train`` is empty only for a fold that holds every row, as of a table of one."""
        train = self.fold_of < number if self.forward else self.fold_of != number
        return Fold(np.flatnonzero(train), np.flatnonzero(self.fold_of == number))

    def final_rows(self) -> Indices:
        """The rows for a last fit, which holds none out: those of a fold after the last."""
        return self.fold(int(self.fold_of.max()) + 1).train

    def holdout(self, position: int = 0) -> Mask:
        """One fold's rows, to test a fit on all the others. In time, always the latest."""
        numbers = self.numbers()
        return self.fold_of == numbers[-1 if self.forward else position % len(numbers)]

    def second_stage(self) -> "Folds":
        """Folds of the ``tested`` rows alone, for what learns from out-of-fold answers.

        Going forward, the first fold then has nothing to learn from, so it is not tested.
        """
        fold_of = self.fold_of[self.tested]
        return Folds(fold_of - 1 if self.forward else fold_of, self.forward)


def inner_folds(examples: Examples, n_folds: int, random_state: Seed) -> Folds:
    """Folds that look only forward in time, or keep each group whole, or else are stratified.

    There are fewer if the times, groups or rows are too few. Rows that are all of one time or
    one group cannot be kept apart, and are dealt as if they had none.
    """
    if examples.times is not None and examples.times.min() < examples.times.max():
        return Folds(_cut_time(examples.times, n_folds), forward=True)
    if examples.groups is not None and np.ptp(examples.groups) > 0:
        return Folds(_deal_groups(examples.strata, examples.groups, n_folds, random_state))
    return Folds(deal_folds(examples.strata, n_folds, random_state))


def stratified_folds(y: Codes, n_folds: int, seed: int) -> list[Fold]:
    _require(len(y), "row", n_folds, needed=n_folds)
    return list(Folds(deal_folds(y, n_folds, seed)))


def grouped_folds(y: Codes, groups: Codes, n_folds: int, seed: int) -> list[Fold]:
    """Folds that keep each group whole, and the classes as even as that allows."""
    _require(len(np.unique(groups)), "group", n_folds, needed=n_folds)
    return list(Folds(_deal_groups(y, groups, n_folds, seed)))


def time_folds(times: Floats, n_folds: int) -> list[Fold]:
    """Cut time into ``n_folds + 1`` spans, and test each but the first on all before it."""
    _require(len(np.unique(times)), "distinct time", n_folds, needed=n_folds + 1)
    return list(Folds(_cut_time(times, n_folds), forward=True))


def deal_folds(y: Codes, n_folds: int, random_state: Seed) -> Codes:
    """Each row's fold, stratified. Unlike scikit-learn's, it takes classes of a single row."""
    shuffled = random_generator(random_state).permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    folds = np.empty(len(y), dtype=np.int32)
    folds[by_class] = np.arange(len(y)) % n_folds
    return folds


def _deal_groups(y: Codes, groups: Codes, n_folds: int, seed: Seed) -> Codes:
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    class_sizes = np.bincount(y)
    # Groups are dealt by their rarest class, which spreads that class over the folds.
    rarity = np.argsort(np.argsort(class_sizes, kind="stable")).astype(np.int32)
    rarest = np.full(len(sizes), len(class_sizes), np.int32)
    np.minimum.at(rarest, group_of, rarity[y])
    if len(sizes) <= n_folds or sizes.max() <= _SMALL_GROUP * len(y):
        return deal_folds(rarest, n_folds, seed)[group_of]

    # The splitter places groups in order of size, so every repeat would get the same folds, and
    # it is slow on many. So groups are first bundled at random.
    n_bundles = max(min(3 * len(sizes) // 4, _MAX_BUNDLES), n_folds)
    bundles = deal_folds(rarest, n_bundles, seed)[group_of]
    if n_bundles > n_folds and class_sizes.max() >= n_folds:
        fold_of = np.empty(len(y), np.int32)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of rare classes.
            # Not shuffle=True, which in scikit-learn 1.6 loses the stratification.
            for number, (_, test) in enumerate(StratifiedGroupKFold(n_folds).split(y, y, bundles)):
                fold_of[test] = number
        if np.bincount(fold_of, minlength=n_folds).all():
            return fold_of
    return bundles % n_folds


def _cut_time(times: Floats, n_folds: int) -> Codes:
    """Each row's span, from -1, of about equal sizes. Rows of one moment stay in one span."""
    _, moment_of, sizes = np.unique(times, return_inverse=True, return_counts=True)
    rows_before = np.cumsum(sizes) - sizes
    starts = [0]
    for left in range(min(n_folds, len(sizes) - 1), 0, -1):
        done = rows_before[starts[-1]]
        even = np.searchsorted(rows_before, done + (len(times) - done) / (left + 1))
        starts.append(min(int(even), len(sizes) - left))
    return (np.searchsorted(starts, moment_of, side="right") - 2).astype(np.int32)


def _require(count: int, noun: str, n_folds: int, needed: int) -> None:
    if count < needed:
        remedy = "Use fewer folds" if count > needed - n_folds + 1 else "Give more"
        raise DataError(f"{counted(count, noun)} cannot make {n_folds} folds. {remedy}.")
