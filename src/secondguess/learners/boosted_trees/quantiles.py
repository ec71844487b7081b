"""Boosting for a quantile under monotone constraints.

LightGBM refuses them for its own quantile loss, whose leaves it sets again after a tree is grown.
Here a leaf is a Newton step, which it keeps in bounds as it does any other.
"""

from dataclasses import replace

import numpy as np

from secondguess.core.scoring.losses import Loss
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays
from secondguess.runtime.arrays import Floats


class QuantileSteps:
    """The derivatives for scores that are added to ``start``, the best constant."""

    def __init__(self, y: Floats, weights: Floats, level: float) -> None:
        self._loss, self._level = Loss("quantile", level), level
        self.start = self._loss.best_constant(y, weights)
        self._y, self._weights = y - self.start, weights / weights.mean()

    def __call__(self, scores: Floats) -> tuple[Floats, Floats]:
        """The curvature is the residuals' density at zero, if they are asymmetric Laplace."""
        level, y = self._level, self._y
        spread = np.average(self._loss.of_rows(y, scores), weights=self._weights)
        slopes = np.where(scores == y, 0, (scores > y) - level)
        return self._weights * slopes * spread / (level * (1 - level)), self._weights

    def with_start(self, trees: TreeArrays) -> TreeArrays:
        """Added to the first tree's leaves."""
        nodes, bounds = np.arange(len(trees.links)), trees.bounds.copy()
        is_first = trees.roots.searchsorted(nodes, "right") == 1
        bounds[is_first & (trees.links[:, 1] == nodes), 0] += self.start
        return replace(trees, bounds=bounds)
