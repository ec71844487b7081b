"""Naive Bayes that answers by matrix products, for the pool's tables of many rows or classes."""

import numpy as np

from secondguess.learners.bayes.gaussian import Gaussians
from secondguess.learners.bayes.naive import NaiveBayesClassifier
from secondguess.runtime.arrays import Floats
from secondguess.table.table import Table

# With a deviation of this many steps, a step's probability is as good as the density there.
_FINE = 5.0
# In deviations. Further out, the squares would lose the difference between the classes.
_FARTHEST = 1e4


class MatrixNaiveBayes(NaiveBayesClassifier):
    """Finely measured numbers get the normal density, whose logarithm is a quadratic."""

    def _log_likelihoods(self, table: Table, positions: list[int]) -> Floats:
        fine, seen = self._fine(positions), self.class_totals_ > 0
        scores = super()._log_likelihoods(table, sorted(set(positions) - set(fine)))
        if not fine:
            return scores
        steps, centres, reach, coefficients = self._quadratics(fine)
        with np.errstate(over="ignore"):
            cells = np.clip(np.rint(table.cells[:, fine] / steps) - centres, -reach, reach)
        known, cells = ~np.isnan(cells), np.nan_to_num(cells)
        scores[:, seen] += np.hstack([known, cells, cells**2]) @ coefficients
        scores[:, ~seen] = -np.inf
        return scores

    def _fine(self, positions: list[int]) -> list[int]:
        seen, columns = self.class_totals_ > 0, self.columns_
        return [
            position
            for position in positions
            if isinstance(columns[position], Gaussians)
            and columns[position].deviations[seen].min() >= _FINE
        ]

    def _quadratics(self, fine: list[int]) -> tuple[Floats, Floats, Floats, Floats]:
        """Each column's step, centre and reach; and the seen classes' coefficients of 1, x, x²."""
        seen, columns = self.class_totals_ > 0, self.columns_
        steps = np.array([columns[position].step for position in fine])
        means = np.array([columns[position].means[seen] for position in fine])
        deviations = np.array([columns[position].deviations[seen] for position in fine])
        # Counting whole steps widens the density by the variance of a step.
        deviations = np.sqrt(deviations**2 + 1 / 12)
        centres, reach = means.mean(axis=1), _FARTHEST * deviations.max(axis=1)
        means, precisions = means - centres[:, None], deviations**-2.0
        constants = -np.log(deviations) - means**2 * precisions / 2
        return steps, centres, reach, np.vstack([constants, means * precisions, -precisions / 2])
