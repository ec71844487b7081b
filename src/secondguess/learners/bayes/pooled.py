"""AODE and TAN as ``auto`` pools them, with counts from which no row can be read."""

import numpy as np

from secondguess.learners.bayes.aode import AODEClassifier
from secondguess.learners.bayes.one_dependence import OneDependenceClassifier
from secondguess.learners.bayes.tan import TANClassifier
from secondguess.runtime.arrays import Codes
from secondguess.table.examples import Examples
from secondguess.table.summaries import FEWEST_ROWS, with_rare_classes_padded


class _CommonValues(OneDependenceClassifier):
    """If one row of a class has a value, that value's pairs spell out the rest of the row.

    So a value that is rare in a class is counted as the class's commonest. To blank its pairs would
    not do, since they follow from the other counts by subtraction.
    """

    def _fit(self, examples: Examples) -> None:
        super()._fit(with_rare_classes_padded(examples))

    def _codes_to_count(self, codes: Codes, examples: Examples) -> Codes:
        codes, y, n_classes = (
            super()._codes_to_count(codes, examples),
            examples.y,
            examples.n_classes,
        )
        for column, size in zip(codes, self._sizes(self.schema_), strict=True):
            counts = np.bincount(column * n_classes + y, minlength=size * n_classes)
            counts = counts.reshape(size, n_classes)
            is_rare = counts[column, y] < FEWEST_ROWS
            column[is_rare] = counts.argmax(axis=0)[y[is_rare]]
        return codes


class PooledAODE(_CommonValues, AODEClassifier):
    pass


class PooledTAN(_CommonValues, TANClassifier):
    pass
