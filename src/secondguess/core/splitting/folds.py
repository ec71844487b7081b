"""Folds that are stratified, keep groups whole, or go forward in time.

Every split that a model makes of its own training rows comes from ``inner_folds``.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import DataError, counted
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.table.examples import Examples


def effective_rows(weights: Floats | Indices) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))


_MAX_BUNDLES = 500
# Groups of at most this share of the rows even out when dealt like cards.
_SMALL_GROUP = 0.01
# With groups and time, a period tests one in this many of the groups that it shares with the past.
_TURNS = 3


class Fold(NamedTuple):
    train: Indices
    test: Indices


@dataclass(frozen=True, eq=False)
class Folds:
    """A cross-validation. ``fold_of`` is the fold that tests each row, or -1 if none does.

    A fold trains on all the other rows or, if the folds go ``forward`` in time, on the rows of
    lower numbers only. The earliest rows are then never tested: see ``tested``. ``barred``, of
    shape (rows, folds), marks any further rows that a fold must not learn from.
    """

    fold_of: Codes
    forward: bool = False
    barred: Mask | None = field(default=None, kw_only=True)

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
        if self.barred is not None and number < self.barred.shape[1]:
            train &= ~self.barred[:, number]
        return Fold(np.flatnonzero(train), np.flatnonzero(self.fold_of == number))

    def take(self, rows: Indices | Mask) -> "Folds":
        barred = None if self.barred is None else self.barred[rows]
        return replace(self, fold_of=self.fold_of[rows], barred=barred)

    def final_rows(self) -> Indices:
        """The rows for a last fit, which holds none out: those of a fold after the last."""
        last = int(self.fold_of.max()) if self.barred is None else self.barred.shape[1] - 1
        return self.fold(last + 1).train

    def single(self, position: int = 0) -> "Folds":
        """Just one of the folds. In time, always the latest."""
        numbers = self.numbers()
        number = numbers[-1 if self.forward else position % len(numbers)]
        barred = None if self.barred is None else self.barred[:, [number]]
        return Folds((self.fold_of == number).astype(np.int32) - 1, barred=barred)

    def holdout(self, position: int = 0) -> Mask:
        """The rows that ``single`` tests."""
        return self.single(position).tested

    def second_stage(self) -> "Folds":
        """Folds of the ``tested`` rows alone, for what learns from out-of-fold predictions.

        Going forward, the first fold then has nothing to learn from, so it is not tested.
        """
        folds = self.take(self.tested)
        return folds._learnable() if self.forward else folds

    def _learnable(self) -> "Folds":
        """Without the folds that have no rows to learn from, and numbered from 0."""
        kept = [number for number in self.numbers() if len(self.fold(number).train)]
        numbers = np.full(self.fold_of.max() + 2, -1, np.int32)
        numbers[kept] = np.arange(len(kept))
        if self.barred is None:
            return replace(self, fold_of=numbers[self.fold_of])
        barred = self.barred | (self.fold_of[:, None] >= np.arange(self.barred.shape[1]))
        return replace(self, fold_of=numbers[self.fold_of], barred=barred[:, kept])


def inner_folds(examples: Examples, n_folds: int, random_state: Seed) -> Folds:
    """Folds that look only forward in time, keep each group on one side, or both; or else are
    stratified.

    There are fewer if the times, groups or rows are too few. Rows that are all of one time or
    one group cannot be kept apart, and are dealt as if they had none.
    """
    if examples.times is not None and examples.times.min() < examples.times.max():
        return _forward_folds(examples, n_folds, random_state)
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


def time_folds(examples: Examples, n_folds: int, seed: int = 0) -> list[Fold]:
    """Cut time into ``n_folds + 1`` spans, and test each but the first on all before it."""
    if examples.gap:
        _require(count_periods(examples), "testable period", n_folds, needed=n_folds)
    _require(count_periods(examples) + 1, "distinct time", n_folds, needed=n_folds + 1)
    return list(_forward_folds(examples, n_folds, seed))


def count_periods(examples: Examples) -> int:
    """How many distinct times could be tested: those by which some row's target is known."""
    assert examples.times is not None
    moments = np.unique(examples.times)
    return int(np.count_nonzero(is_known_by(moments[0], examples.gap, moments)))


def check_gap(examples: Examples) -> None:
    if examples.gap and not count_periods(examples):
        raise DataError(
            "The gap is longer than the time from the first row to the last, so no row could be "
            "scored by labels that were known by then. Give a longer history, or a shorter gap."
        )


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


def is_known_by(times: Any, gap: float, by: Any) -> Mask:
    """Whether the target of a row of this time is known by that one."""
    return (times < by) & (times + gap * (1 - 1e-9) <= by)  # 0.1 + 0.2 is over 0.3.


def _forward_folds(examples: Examples, n_folds: int, seed: Seed) -> Folds:
    times, groups = examples.times, examples.groups
    assert times is not None
    # A fold's own training rows may span less than the gap. Half of their span is then kept.
    gap = examples.gap if count_periods(examples) else np.ptp(times) / 2
    period_of = _cut_time(times, gap, n_folds)
    has_groups = groups is not None and np.ptp(groups) > 0
    if not gap and not has_groups:
        return Folds(period_of, forward=True)
    starts = np.array([times[period_of == x].min() for x in range(period_of.max() + 1)])
    folds = Folds(period_of, forward=True, barred=~is_known_by(times[:, None], gap, starts))
    if groups is None or not has_groups:
        return folds
    apart = _with_groups_apart(folds, np.unique_inverse(groups)[1], seed)
    return apart if len(apart) else folds


def _with_groups_apart(folds: Folds, groups: Indices, seed: Seed) -> Folds:
    """No fold learns from a group that it tests. Where that would leave it too little, as when
    every group is in every period, the groups take turns to be tested.
    """
    assert folds.barred is not None
    fold_of, barred = folds.fold_of.copy(), folds.barred.copy()
    ranks = random_generator(seed).permutation(groups.max() + 1)
    for number, (train, test) in enumerate(folds):
        shared = np.intersect1d(groups[train], groups[test])
        if np.isin(groups[train], shared).mean() > 1 / _TURNS:
            shared = shared[np.argsort(ranks[shared])]
            waiting = np.delete(shared, np.s_[number % min(_TURNS, len(shared)) :: _TURNS])
            fold_of[test[np.isin(groups[test], waiting)]] = -1
        barred[:, number] |= np.isin(groups, groups[fold_of == number])
    return Folds(fold_of, forward=True, barred=barred)._learnable()


def _cut_time(times: Floats, gap: float, n_folds: int) -> Codes:
    """Each row's period, or -1 before the first. The periods are of about the size of what the
    first can learn from. Rows of one moment stay in one period.
    """
    moments, moment_of, sizes = np.unique(times, return_inverse=True, return_counts=True)
    rows_before = np.cumsum(sizes) - sizes
    n_folds = min(n_folds, int(is_known_by(moments[0], gap, moments).sum()))
    n_usable = len(times) if not gap else sizes[is_known_by(moments, gap, moments[-1])].sum()
    learned = moments[np.searchsorted(rows_before, n_usable / (n_folds + 1)) - 1]
    starts = [min(int((~is_known_by(learned, gap, moments)).sum()), len(sizes) - n_folds)]
    for left in range(n_folds - 1, 0, -1):
        done = rows_before[starts[-1]]
        even = np.searchsorted(rows_before, done + (len(times) - done) / (left + 1))
        starts.append(min(int(even), len(sizes) - left))
    return (np.searchsorted(starts, moment_of, side="right") - 1).astype(np.int32)


def _require(count: int, noun: str, n_folds: int, needed: int) -> None:
    if count < needed:
        remedy = "Use fewer folds" if count > needed - n_folds + 1 else "Give more"
        raise DataError(f"{counted(count, noun)} cannot make {n_folds} folds. {remedy}.")


def design_effect(residuals: Floats, groups: Codes | None) -> float:
    """How many rows tell as much as one independent row would (Rao and Scott)."""
    if groups is None or not residuals.any():
        return 1.0
    return max(
        1.0, float(np.square(np.bincount(groups, residuals)).sum() / (residuals @ residuals))
    )
