"""The form of the roster's rows. The rows themselves are in ``roster.py``."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Shape:
    """``width`` counts the columns after one-hot coding. ``outputs`` are the classes, or 1."""

    rows: int
    columns: int
    width: int
    outputs: int

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def scores(self) -> int:
        """The trees in a round of boosting."""
        return self.outputs if self.outputs > 2 else 1


@dataclass(frozen=True)
class Effort:
    """``folds`` bound the number of each member's folds. ``length`` scales its training."""

    name: str
    folds: tuple[int, float]
    length: float


Options = Callable[[Shape, Effort], dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One candidate. Whatever it makes is fitted by ``fit_with_held_out``, as any model can be."""

    # Its name in the ``members`` option, in descriptions, and among a task's learners.
    key: str
    name: str
    learner: str
    # Where it is tried by default, and where it must first prove itself on one fold.
    efforts: Collection[str] = ("normal", "best")
    suits: Callable[[Shape, Effort], bool] = lambda shape, effort: True
    on_trial: Callable[[Shape], bool] = lambda shape: False
    # The learner's options, and those that differ in the fit on all rows.
    options: Options = lambda shape, effort: {}
    final_options: Options = lambda shape, effort: {}
    # Its folds, as a multiple of those that are given.
    fold_factor: Callable[[Shape], float] = lambda shape: 1.0
    # Seconds to fit once, and to answer as many rows. Without them, small fits are timed.
    seconds: Callable[[Shape], tuple[float, float]] | None = None
    # Under a time limit: the most that it may take of what is left; whether it may make do with
    # fewer folds and rows; and whether it goes first, so that there is always an answer.
    time_share: float = 1.0
    may_sample: bool = False
    is_fallback: bool = False
    # Whether it also gets the differences and ratios of columns, and whether it answers by votes.
    takes_pairs: bool = False
    is_coarse: bool = False
