"""The pool's task when the target is a class: its learners, calibration and mixing."""

from typing import ClassVar

import numpy as np

from secondguess.core.folds import Folds
from secondguess.ensembles.auto.mixture import (
    Labels,
    LogMixture,
    Mixture,
    Temperature,
    fit_log_mixture,
    fit_mixture,
    fit_temperature,
)
from secondguess.ensembles.auto.roster import ROSTER
from secondguess.learners.bayes.aode import AODEClassifier
from secondguess.learners.bayes.matrix import MatrixNaiveBayes
from secondguess.learners.bayes.tan import TANClassifier
from secondguess.learners.boosted_trees.classifier import BoostedTrees
from secondguess.learners.boosted_trees.target_encoding import class_residuals
from secondguess.learners.discriminant import Discriminant
from secondguess.learners.forest.classifier import RandomForestClassifier
from secondguess.learners.laplace import LaplaceRidge
from secondguess.learners.logistic import LogisticClassifier
from secondguess.learners.neural.mlp import MLPClassifier
from secondguess.learners.neural.tabular.classifier import TabularNetwork
from secondguess.learners.svm.classifier import SVMClassifier
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.deadline import current_deadline
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples

# Above this, members are pooled in log odds. That lowered the log loss by 0.2% on ten mid-sized
# tables, and raised it by up to 5% on six of under 1,000 rows, where a few rows sway the weights.
_FEW_ROWS = 1500
# A few weights need no more probabilities than this, nor a hurried fit more than the second.
_MAX_CELLS, _MAX_CELLS_IN_A_HURRY, _MIN_ROWS = 1_000_000, 100_000, 1000


class ClassTask:
    """Meets ``Task``. Every class of the examples has rows."""

    roster = ROSTER
    learners: ClassVar = {
        "boosting": BoostedTrees,
        "network": TabularNetwork,
        "mlp": MLPClassifier,
        "forest": RandomForestClassifier,
        "aode": AODEClassifier,
        "tan": TANClassifier,
        "nb": MatrixNaiveBayes,
        "laplace": LaplaceRidge,
        "discriminant": Discriminant,
        "logistic": LogisticClassifier,
        "svm": SVMClassifier,
    }

    def __init__(self, examples: Examples, folds: Folds) -> None:
        self._tested = folds.tested
        self._labels = Labels(examples.y, examples.weights / examples.weights.mean())
        cells = _MAX_CELLS_IN_A_HURRY if current_deadline().is_limited else _MAX_CELLS
        self._is_used = _learnable(examples, folds)
        order = random_generator(0).permutation(np.flatnonzero(self._is_used))
        self._is_used[order[max(cells // examples.n_classes, _MIN_ROWS) :]] = False

    def calibrate(self, answers: Floats, rows: Indices, is_coarse: bool) -> Temperature:
        rows = rows[self._is_used[rows]]
        floor = 0.01 / answers.shape[1] if is_coarse else 1e-12
        return fit_temperature(answers[rows], self._labels.take(rows), floor)

    def mix(self, of_members: list[Floats], rows: Indices) -> Mixture | LogMixture:
        rows = rows[self._is_used[rows]]
        fit = fit_log_mixture if len(self._tested) > _FEW_ROWS else fit_mixture
        return fit(np.stack([answers[rows] for answers in of_members]), self._labels.take(rows))

    def loss(self, of_members: list[Floats], rows: Indices) -> float:
        rows = rows[self._is_used[rows]]
        pooled = self.mix(of_members, rows).apply(np.stack([x[rows] for x in of_members]))
        of_truth = pooled[np.arange(len(rows)), self._labels.y[rows]]
        return -float(self._labels.weights[rows] @ np.log(of_truth + 1e-6))

    def score(self, answers: Floats) -> float:
        right = answers.argmax(axis=1) == self._labels.y
        return float(np.average(right, weights=self._labels.weights * self._tested))

    def residuals(self, examples: Examples, answers: Floats) -> Floats:
        return class_residuals(examples, answers)


def _learnable(examples: Examples, folds: Folds) -> Mask:
    """The tested rows whose class their fold had rows to learn."""
    is_learnable = np.zeros(len(examples), bool)
    for train, test in folds:
        seen = np.bincount(examples.y[train], minlength=examples.n_classes) > 0
        is_learnable[test] = seen[examples.y[test]]
    return is_learnable
