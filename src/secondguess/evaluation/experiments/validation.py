"""From a user's choice of validation to its folds, and the words for them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from secondguess.core.folds import Fold, grouped_folds, stratified_folds, time_folds
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.runtime.options import NONE, Rule, whole
from secondguess.runtime.parallel import spawn_seeds
from secondguess.table.examples import Examples

MAX_REPEATS = 1000
_ROWS_FOR_R2 = 10
_SAME_IN_EVERY_REPEAT = (
    "Folds in time order, or from a splitter, would be the same in every repeat. "
    "Leave out the repeats."
)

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
    usual_folds: int = 10

    def __post_init__(self) -> None:
        (whole(2) | _SPLITTER | NONE).check("cv", self.cv)
        whole(1, MAX_REPEATS).check("n_repeats", self.n_repeats)
        whole(0).check("random_state", self.seed)
        if self.n_repeats > 1 and self.is_given:
            raise OptionError(_SAME_IN_EVERY_REPEAT)

    def inner(self, usual_folds: int) -> "Validation":
        """A single round of our own folds, for a fold's training rows."""
        return replace(self, cv=None, n_repeats=1, usual_folds=usual_folds)

    def folds(self, examples: Examples) -> list[Fold]:
        """They follow the examples' groups or times."""
        if examples.times is not None and self.is_given:
            raise OptionError("Folds in time order take no splitter. Choose one.")
        if examples.times is not None and self.n_repeats > 1:
            raise OptionError(_SAME_IN_EVERY_REPEAT)
        if self.is_given:
            return self._given_folds(examples)
        n_folds = self.cv or max(2, min(self.usual_folds, self._most_folds(examples)))
        if examples.times is not None:
            return time_folds(examples.times, n_folds)
        folds = []
        for seed in spawn_seeds(self.seed, self.n_repeats):
            if examples.groups is None:
                folds += stratified_folds(examples.strata, n_folds, seed)
            else:
                folds += grouped_folds(examples.strata, examples.groups, n_folds, seed)
        return folds

    def describe(self, folds: list[Fold], examples: Examples, has_copies: bool) -> str:
        n_folds = len(folds) // self.n_repeats
        if self.is_given:
            source = type(self.cv).__name__ if hasattr(self.cv, "split") else "the given list"
            return f"{counted(n_folds, 'fold')} from {source}"
        if examples.times is not None:
            return f"{n_folds} folds in time order, each trained on all earlier rows"
        kept = "copies together and count them once" if has_copies else "each group whole"
        kind = "stratified folds" if examples.groups is None else f"folds that keep {kept}"
        repeats = f", repeated {self.n_repeats} times" if self.n_repeats > 1 else ""
        return f"{n_folds} {kind}{repeats}, with seed {self.seed}"

    @property
    def is_given(self) -> bool:
        return self.cv is not None and not isinstance(self.cv, Integral)

    def _most_folds(self, examples: Examples) -> int:
        """Beyond this, some fold would be empty or have a single class, or too few rows for R²."""
        limits = [len(examples) // _ROWS_FOR_R2]
        if not examples.is_numeric:
            limits = [np.sort(np.bincount(examples.y, minlength=2))[-2]]
        if examples.groups is not None:
            limits.append(len(np.unique(examples.groups)))
        if examples.times is not None:
            limits.append(len(np.unique(examples.times)) - 1)
        return int(min(limits))

    def _given_folds(self, examples: Examples) -> list[Fold]:
        rows = np.arange(len(examples))
        pairs = self.cv
        try:
            if hasattr(self.cv, "split"):
                pairs = self.cv.split(examples.table.cells, examples.strata, examples.groups)
            folds = [Fold(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
        except (IndexError, TypeError, ValueError) as error:
            raise DataError(f"cv cannot split {counted(len(rows), 'row')}: {error}") from error
        if not folds or not all(part.size and part.ndim == 1 for fold in folds for part in fold):
            raise DataError("cv must give at least one fold, each with training and test rows.")
        return folds
