"""Columns that give the target away, as one recorded after the outcome does."""

from dataclasses import dataclass

import numpy as np

from secondguess.core.folds import deal_folds
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples

# One column must remove this much of the errors that guessing makes.
_SUSPICIOUS = 0.95
_FOLDS = 5
_MIN_ROWS = 30
_MAX_ROWS = 20_000
_MAX_CELLS = 2_000_000


@dataclass(frozen=True)
class Leak:
    """``accuracy`` is the mean over the classes, on held-out rows."""

    column: str
    accuracy: float

    def __str__(self) -> str:
        return (
            f"{self.column!r} alone gives the class of {self.accuracy:.1%} of rows. If it is known "
            "only after the outcome, leave it out with --drop."
        )


def find_leaks(examples: Examples) -> list[Leak]:
    """Classes count equally, so that a rare one is not found by always answering the other."""
    n_rows = min(_MAX_ROWS, max(_MAX_CELLS // len(examples.table.schema), 500))
    examples = examples.take(random_generator(0).permutation(len(examples))[:n_rows])
    sizes = np.bincount(examples.y)
    examples = examples.take(sizes[examples.y] >= _FOLDS)
    n_classes = np.count_nonzero(sizes >= _FOLDS)
    if n_classes < 2 or len(examples) < _MIN_ROWS:
        return []
    y, folds = examples.y, deal_folds(examples.y, _FOLDS, 0)
    weights = 1 / (n_classes * sizes[y])
    leaks = []
    for column, cells in zip(examples.table.schema, examples.table.cells.T, strict=True):
        answers = np.empty_like(y)
        for held in (folds == fold for fold in range(_FOLDS)):
            rule = (cells[~held], y[~held], weights[~held])
            answers[held] = _look_up(*rule, cells[held], ordered=not column.is_nominal)
        accuracy = float(weights @ (answers == y))
        if 1 - accuracy <= (1 - _SUSPICIOUS) * (1 - 1 / n_classes):
            leaks.append(Leak(column.name, accuracy))
    return sorted(leaks, key=lambda leak: -leak.accuracy)


def _look_up(cells: Floats, y: Codes, weights: Floats, asked: Floats, ordered: bool) -> Codes:
    """The heaviest class of each asked value. For a new number, that of the next known one."""
    values, places = np.unique(cells, return_inverse=True)
    totals = np.zeros((len(values), y.max() + 1))
    np.add.at(totals, (places, y), weights)
    found = np.minimum(np.searchsorted(values, asked), len(values) - 1)
    answers = totals.argmax(axis=1).astype(np.int32)[found]
    if not ordered:
        is_known = (values[found] == asked) | (np.isnan(values[found]) & np.isnan(asked))
        # A value too rare to recur most likely goes with the other rare ones.
        answers[~is_known] = totals[np.argsort(np.bincount(places))[:20]].sum(axis=0).argmax()
    return answers
