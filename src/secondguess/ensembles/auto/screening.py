"""A rectifier that is fitted only where the pool leaves it something to find."""

from dataclasses import replace

import numpy as np

from secondguess.core.folds import Folds
from secondguess.ensembles.rectifier.account import Account
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.ensembles.rectifier.guard import tally
from secondguess.ensembles.rectifier.rank_labels import RankLabels, rank_order
from secondguess.learners.boosted_trees.crossings import axis_of
from secondguess.runtime.arrays import Floats
from secondguess.runtime.deadline import current_deadline
from secondguess.table.examples import Examples

# Many parts of the table are looked at, so one must stand further out than the guard asks.
_STANDARD_ERRORS = 3.5
# About what C4.5 takes for a cell, over all its folds.
_SECONDS_A_CELL = 5e-6


class ScreenedRectifier(AssorterRectifierClassifier):
    """Spares the time to fit, and on a first run to compile, a tree that the guard would refuse."""

    def _fit_rectifier(self, examples: Examples, folds: Folds, assorted: Floats) -> Floats:
        cells = examples.table.cells.size + assorted.size
        if current_deadline().left > _SECONDS_A_CELL * cells and has_weak_spot(examples, assorted):
            return super()._fit_rectifier(examples, folds, assorted)
        self.rectifier_, self.blend_ = None, 0.0
        self.labels_ = RankLabels(*np.empty((2, 0), np.int32))
        self.account_ = Account("", tally(examples, assorted, assorted), out_of_fold=True)
        return assorted

    def _verdict(self) -> str:
        if self.account_.rectifier:
            return super()._verdict()
        return "The model is its assorter alone: a rectifier needs a weak spot in it, and time."


def has_weak_spot(examples: Examples, assorted: Floats) -> bool:
    """Whether the second guess clearly beats the first for some value or range of a column.

    That is asked of all the rows there, and of the closest quarter of the calls.
    """
    if assorted.shape[1] < 2:
        return False
    order = rank_order(assorted)[:, :2]
    gains = examples.weights * ((examples.y[:, None] == order) @ [-1.0, 1.0])
    margins = np.take_along_axis(assorted, order, axis=1) @ [1.0, -1.0]
    close = gains * (margins <= np.quantile(margins, 0.25))
    first = replace(examples.target, name="first guess")
    table = examples.table.with_columns([first], order[:, 0])
    for column in range(len(table.schema)):
        codes = axis_of(table, column).codes(table)
        for each in (gains, close):
            errors = np.sqrt(np.bincount(codes, each**2))
            if (np.bincount(codes, each) > _STANDARD_ERRORS * errors).any():
                return True
    return False
