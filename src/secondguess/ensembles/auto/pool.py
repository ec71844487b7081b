"""A cross-fitted pool of diverse classifiers: AutoClassifier's assorter."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from secondguess.core.splitting.crossfit import CrossFittingClassifier
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto.candidates import hidden_scores
from secondguess.ensembles.auto.members import FittedPool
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
from secondguess.ensembles.auto.selection import Selection
from secondguess.ensembles.auto.text import TextLinear
from secondguess.learners.bayes.aode import AODEClassifier
from secondguess.learners.bayes.naive import MatrixNaiveBayes
from secondguess.learners.bayes.one_dependence import OneDependenceClassifier
from secondguess.learners.bayes.tan import TANClassifier
from secondguess.learners.boosted_trees.encodings import class_residuals
from secondguess.learners.boosted_trees.estimator import BoostedTrees
from secondguess.learners.crosses import Crosses
from secondguess.learners.discriminant import Discriminant
from secondguess.learners.forest.estimators import RandomForestClassifier
from secondguess.learners.laplace import LaplaceRidge
from secondguess.learners.logistic import LogisticClassifier
from secondguess.learners.neural.mlp import MLPClassifier
from secondguess.learners.neural.tabular.estimator import TabularNetwork
from secondguess.learners.svm.classifier import CentredSVM
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.deadline import current_deadline
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.summaries import FEWEST_ROWS, with_rare_classes_padded
from secondguess.table.table import Table


class _CommonValues(OneDependenceClassifier):
    """AODE and TAN as they are pooled, with counts from which no row can be read.

    If one row of a class has a value, that value's pairs spell out the rest of the row. So a value
    that is rare in a class is counted as the class's commonest. To blank its pairs would not do,
    since they follow from the other counts by subtraction.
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


# Above this, members are pooled in log odds. That lowered the log loss by 0.2% on ten mid-sized
# tables, and raised it by up to 5% on six of under 1,000 rows, where a few rows sway the weights.
_FEW_ROWS = 1500
# Above this, a mean has the weights of least log loss. On phishing they lower it by 2.5%.
_VERY_FEW_ROWS = 750
# A few weights need no more probabilities than this, nor a hurried fit more than the second.
_MAX_CELLS, _MAX_CELLS_IN_A_HURRY, _MIN_ROWS = 1_000_000, 100_000, 1000


class ClassTask:
    """Meets ``Task``. Every class of the examples has rows."""

    roster = ROSTER
    learners: ClassVar = {
        "text": TextLinear,
        "boosting": BoostedTrees,
        "network": TabularNetwork,
        "mlp": MLPClassifier,
        "crosses": Crosses,
        "forest": RandomForestClassifier,
        "aode": PooledAODE,
        "tan": PooledTAN,
        "nb": MatrixNaiveBayes,
        "laplace": LaplaceRidge,
        "discriminant": Discriminant,
        "logistic": LogisticClassifier,
        "svm": CentredSVM,
    }

    def __init__(self, examples: Examples, folds: Folds) -> None:
        self._tested = folds.tested
        # Members that see different columns each bring evidence of their own, which adds up.
        self._adds_log_odds = len(examples) > _FEW_ROWS or bool(hidden_scores(examples, None))
        self._labels = Labels(examples.y, examples.weights / examples.weights.mean())
        cells = _MAX_CELLS_IN_A_HURRY if current_deadline().is_limited else _MAX_CELLS
        self._is_used = _learnable(examples, folds)
        order = random_generator(0).permutation(np.flatnonzero(self._is_used))
        self._is_used[order[max(cells // examples.n_classes, _MIN_ROWS) :]] = False

    def calibrate(self, predicted: Floats, rows: Indices, is_coarse: bool) -> Temperature:
        rows = rows[self._is_used[rows]]
        floor = 0.01 / predicted.shape[1] if is_coarse else 1e-12
        return fit_temperature(predicted[rows], self._labels.take(rows), floor)

    def mix(self, of_members: list[Floats], rows: Indices) -> Mixture | LogMixture:
        rows = rows[self._is_used[rows]]
        stacked, labels = np.stack([x[rows] for x in of_members]), self._labels.take(rows)
        if self._adds_log_odds:
            return fit_log_mixture(stacked, labels)
        return fit_mixture(stacked, labels, by_log_loss=len(self._tested) > _VERY_FEW_ROWS)

    def loss(self, of_members: list[Floats], rows: Indices) -> float:
        rows = rows[self._is_used[rows]]
        pooled = self.mix(of_members, rows).apply(np.stack([x[rows] for x in of_members]))
        of_truth = pooled[np.arange(len(rows)), self._labels.y[rows]]
        return -float(self._labels.weights[rows] @ np.log(of_truth + 1e-6))

    def score(self, predicted: Floats) -> float:
        right = predicted.argmax(axis=1) == self._labels.y
        return float(np.average(right, weights=self._labels.weights * self._tested))

    def residuals(self, examples: Examples, predicted: Floats) -> Floats:
        return class_residuals(examples, predicted)


def _learnable(examples: Examples, folds: Folds) -> Mask:
    """The tested rows whose class their fold had rows to learn."""
    is_learnable = np.zeros(len(examples), bool)
    for train, test in folds:
        seen = np.bincount(examples.y[train], minlength=examples.n_classes) > 0
        is_learnable[test] = seen[examples.y[test]]
    return is_learnable


class Pool(FittedPool, CrossFittingClassifier):
    """Weighs each member by how it does on rows that it did not see, by the current deadline."""

    _upgrades: ClassVar = [
        Upgrade(
            "roster", add={"effort": "normal", "members": None, "pairs_": []}, remove=["time_limit"]
        )
    ]

    def __init__(
        self,
        *,
        effort: str = "normal",
        members: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.effort = effort
        self.members = members
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.present_ = np.unique(examples.y)
        if len(self.present_) == 1:
            self.members_, self.pairs_, self.left_out_ = [], [], {}
            return self._declared(np.ones((len(examples), 1)))
        examples = self._among_present(examples)
        options = self.get_params(deep=False)
        selected = Selection(ClassTask(examples, folds), examples, folds, **options).run()
        self.members_, self.mixture_, self.pairs_, self.left_out_, held_out = selected
        return self._declared(held_out)

    def _proba(self, table: Table) -> Floats:
        if not self.members_:
            return self._declared(np.ones((len(table), 1)))
        return self._declared(self._pooled(table))

    def _among_present(self, examples: Examples) -> Examples:
        """Without the classes that are only declared, which would cost every member time."""
        values = tuple(examples.target.values[code] for code in self.present_)
        target, y = replace(examples.target, values=values), self.present_.searchsorted(examples.y)
        return examples.with_target(target, y)

    def _declared(self, of_present: Floats) -> Floats:
        if len(self.present_) == len(self.target_.values):
            return of_present
        probabilities = np.zeros((len(of_present), len(self.target_.values)))
        probabilities[:, self.present_] = of_present
        return probabilities

    def _describe(self) -> str:
        if not self.members_:
            return "There was one class, so the pool has no members."
        return self._describe_members(self.schema_.names)
