"""From a user's choice of validation to its folds, and the words for them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from secondguess.core.folds import Fold, grouped_folds, stratified_folds, time_folds
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.runtime.options import NONE, Rule, whole
from secondguess.runtime.parallel import spawn_seeds
from secondguess.table.examples import Examples

MAX_REPEATS = 1000

_SPLITTER = Rule(
    "a scikit-learn splitter or a list of (train, test) rows",
    lambda cv: (
        not isinstance(cv, str | type) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    ),
)


@dataclass(frozen=True, eq=False)
class Validation:
    """How rows are held out. With no ``cv``, there are ``usual_folds`` if the rows allow them."""

    cv: Any = None
    n_repeats: int = 1
    seed: int = 0
    groups: Codes | None = None
    times: Floats | None = None
    usual_folds: int = 10

    def __post_init__(self) -> None:
        (whole(2) | _SPLITTER | NONE).check("cv", self.cv)
        whole(1, MAX_REPEATS).check("n_repeats", self.n_repeats)
        whole(0).check("random_state", self.seed)
        if self.times is not None and (self.groups is not None or self._is_given):
            raise OptionError("Folds in time order take neither groups nor a splitter. Choose one.")
        if self.n_repeats > 1 and (self.times is not None or self._is_given):
            raise OptionError(
                "Folds in time order, or from a splitter, would be the same in every repeat. "
                "Leave out the repeats."
            )

    def within(self, rows: Indices, usual_folds: int) -> "Validation":
        """The same kind of validation, once over, for some of the rows."""
        groups = None if self.groups is None else self.groups[rows]
        times = None if self.times is None else self.times[rows]
        return replace(
            self, cv=None, n_repeats=1, groups=groups, times=times, usual_folds=usual_folds
        )

    def folds(self, examples: Examples) -> list[Fold]:
        if self._is_given:
            return self._given_folds(examples)
        n_folds = self.cv or max(2, min(self.usual_folds, self._most_folds(examples.y)))
        if self.times is not None:
            return time_folds(self.times, n_folds)
        folds = []
        for seed in spawn_seeds(self.seed, self.n_repeats):
            if self.groups is None:
                folds += stratified_folds(examples.y, n_folds, seed)
            else:
                folds += grouped_folds(examples.y, self.groups, n_folds, seed)
        return folds

    def describe(self, folds: list[Fold]) -> str:
        n_folds = len(folds) // self.n_repeats
        if self._is_given:
            source = type(self.cv).__name__ if hasattr(self.cv, "split") else "the given list"
            return f"{counted(n_folds, 'fold')} from {source}"
        if self.times is not None:
            return f"{n_folds} folds in time order, each trained on all earlier rows"
        kind = "stratified folds" if self.groups is None else "folds that keep each group whole"
        repeats = f", repeated {self.n_repeats} times" if self.n_repeats > 1 else ""
        return f"{n_folds} {kind}{repeats}, with seed {self.seed}"

    @property
    def _is_given(self) -> bool:
        return self.cv is not None and not isinstance(self.cv, Integral)

    def _most_folds(self, y: Codes) -> int:
        """Beyond this, some fold would be empty or have a single class."""
        limits = [np.sort(np.bincount(y, minlength=2))[-2]]
        if self.groups is not None:
            limits.append(len(np.unique(self.groups)))
        if self.times is not None:
            limits.append(len(np.unique(self.times)) - 1)
        return int(min(limits))

    def _given_folds(self, examples: Examples) -> list[Fold]:
        rows = np.arange(len(examples))
        pairs = self.cv
        try:
            if hasattr(self.cv, "split"):
                pairs = self.cv.split(examples.table.cells, examples.y, self.groups)
            folds = [Fold(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
        except (IndexError, TypeError, ValueError) as error:
            raise DataError(f"cv cannot split {counted(len(rows), 'row')}: {error}") from error
        if not folds or not all(part.size and part.ndim == 1 for fold in folds for part in fold):
            raise DataError("cv must give at least one fold, each with training and test rows.")
        return folds
