"""The pool's linear model of text, which is made of the scores that the preparer gives."""

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.ensembles.auto.mixture import Labels, fit_powers
from secondguess.runtime.arrays import Floats, softmax
from secondguess.runtime.errors import counted
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.table import Table
from secondguess.table.text.scores import score_columns

# A few weights need no more scores than this.
_MOST_CELLS, _FEWEST_ROWS = 200_000, 1000


class TextLinear(TableClassifier):
    """Adds each text's scores to the classes' log odds, with one weight for all its classes.

    Unless it ``adds_shares``, it then predicts as if all classes were equally common.
    """

    _honours_monotone = True  # It reads no column that can be constrained.

    def __init__(self, *, adds_shares: bool = True) -> None:
        self.adds_shares = adds_shares

    def _fit(self, examples: Examples) -> None:
        self.columns_ = score_columns(examples.table.schema, examples.target)
        totals = examples.class_totals / examples.weights.mean()
        self.log_shares_ = np.log((totals + 0.5) / (totals + 0.5).sum())
        size = max(_MOST_CELLS // examples.n_classes, _FEWEST_ROWS)
        sample = examples.take(random_generator(0).permutation(len(examples))[:size])
        labels = Labels(sample.y, sample.weights / sample.weights.mean())
        usual = np.append(1, np.full(len(self.columns_), 1 / max(len(self.columns_), 1)))
        self.powers_ = fit_powers(self._terms(sample.table), labels, usual)
        self.powers_[0] *= self.adds_shares

    def _terms(self, table: Table) -> Floats:
        """Of shape (1 + linear models, rows, classes)."""
        scores = np.where(self.columns_ < 0, 0, np.nan_to_num(table.cells[:, self.columns_]))
        shares = np.broadcast_to(self.log_shares_, (1, len(table), len(self.log_shares_)))
        return np.concatenate([shares, scores.swapaxes(0, 1)])

    def _proba(self, table: Table) -> Floats:
        return softmax(np.einsum("m,mrc->rc", self.powers_, self._terms(table)))

    def _describe(self) -> str:
        return f"The weighted sum of {counted(len(self.columns_), 'linear model')} of text."
