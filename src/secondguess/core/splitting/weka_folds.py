"""Weka's cross-validation folds, row for row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, counted
from secondguess.runtime.options import whole
from secondguess.table.examples import encode_target


class WekaKFold(BaseCrossValidator):
    """Stratified folds that equal Weka's for the same seed, down to the order of training rows.

    Parameters
    ----------
    n_splits : int
        The number of folds.
    random_state : int
        Weka's seed: 1 in the Explorer, and the run's number in the Experimenter.
    """

    def __init__(self, n_splits: int = 10, *, random_state: int = 1) -> None:
        whole(2).check("n_splits", n_splits)
        whole(0).check("random_state", random_state)
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        """Give the training rows and the test rows of each fold."""
        classes = encode_target(y)[1].tolist()
        if len(classes) < self.n_splits:
            raise DataError(
                f"{counted(len(classes), 'row')} cannot make {self.n_splits} folds. Use fewer."
            )
        random = _JavaRandom(int(self.random_state))
        rows = _group_classes(random.shuffled(list(range(len(classes)))), classes)
        folds = [rows[fold :: self.n_splits] for fold in range(self.n_splits)]
        for test in folds:
            train = [row for fold in folds if fold is not test for row in fold]
            yield np.array(random.shuffled(train)), np.array(test)


class _JavaRandom:
    """The linear congruential generator that the Java platform specifies."""

    _MULTIPLIER = 0x5DEECE66D

    def __init__(self, seed: int) -> None:
        self._state = (seed ^ self._MULTIPLIER) % 2**48

    def below(self, bound: int) -> int:
        while True:
            self._state = (self._state * self._MULTIPLIER + 11) % 2**48
            bits = self._state >> 17
            if bound & (bound - 1) == 0:
                return (bound * bits) >> 31
            if bits - bits % bound + bound - 1 < 2**31:
                return bits % bound

    def shuffled(self, rows: list[int]) -> list[int]:
        for last in range(len(rows) - 1, 0, -1):
            other = self.below(last + 1)
            rows[last], rows[other] = rows[other], rows[last]
        return rows


def _group_classes(rows: list[int], classes: list[int]) -> list[int]:
    """Bring the rows of each class together by swapping, which is not a stable sort."""
    grouped = 0
    while grouped < len(rows):
        wanted = classes[rows[grouped]]
        for position in range(grouped, len(rows)):
            if classes[rows[position]] == wanted:
                rows[grouped], rows[position] = rows[position], rows[grouped]
                grouped += 1
    return rows
