"""Boosted trees as a classifier."""

from typing import Any, ClassVar

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.folds import Folds
from secondguess.learners.boosted_trees.estimator import Boosting
from secondguess.learners.boosted_trees.target_encoding import class_residuals
from secondguess.runtime.arrays import Floats, softmax
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# A lone score is that of the second class.
_TWO_CLASSES = np.array([0.0, 1.0])


class BoostedTrees(Boosting, TableClassifier):
    """Each round grows a tree for each class, or one for two classes."""

    _upgrades: ClassVar = [
        Upgrade("roster", add={"extra_trees": False, "find_crossings": True}, remove=["time_limit"])
    ]

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        tested = folds.tested

        def log_loss(probabilities: Floats) -> float:
            of_truth = probabilities[tested, examples.y[tested]]
            return -float(np.average(np.log(of_truth + 1e-4), weights=examples.weights[tested]))

        return self._grow(examples, folds, log_loss)

    def _objective_settings(self, examples: Examples) -> dict[str, Any]:
        if examples.n_classes > 2:
            return {"objective": "multiclass", "num_class": examples.n_classes}
        return {"objective": "binary"}

    def _residuals(self, examples: Examples, outputs: Floats) -> Floats:
        return class_residuals(examples, outputs)

    def _proba(self, table: Table) -> Floats:
        mean = self._scores(table)
        return softmax(mean * _TWO_CLASSES if mean.shape[1] == 1 else mean)
