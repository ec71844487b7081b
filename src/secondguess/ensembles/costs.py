"""Predicting the class of least expected cost."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.members import new_member
from secondguess.core.scoring.costs import MATRIX, cost_matrix
from secondguess.core.scoring.objective import Objective
from secondguess.learners.logistic import LogisticClassifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.options import CLASSIFIER, NONE, Rule
from secondguess.table.examples import Examples
from secondguess.table.table import Table


class CostSensitiveClassifier(TableClassifier):
    """Predicts the class whose expected cost is least. Its probabilities are its member's.

    Parameters
    ----------
    estimator : classifier, optional
        Ours or scikit-learn's, with probabilities worth believing. By default, logistic regression.
    costs : matrix or dict, optional
        ``costs[true class][prediction]``. A matrix is in the sorted order of ``classes_``. A dict,
        as in ``{"bad": {"good": 5}}``, names the classes; any other mistake costs 1.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.

    Attributes
    ----------
    estimator_
        The fitted member.
    costs_ : DataFrame
        The whole matrix, labelled.
    """

    _keeps_unseen_values = True
    _rules: ClassVar[dict[str, Rule]] = {"estimator": CLASSIFIER | NONE, "costs": MATRIX | NONE}

    def __init__(
        self, estimator: Any = None, costs: Any = None, *, class_weight: ClassWeight = None
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.class_weight = class_weight

    @property
    def costs_(self) -> pd.DataFrame:
        """The cost of each prediction (a column) for each true class (a row)."""
        order = self._class_order()
        return pd.DataFrame(
            self.declared_costs_[np.ix_(order, order)],
            pd.Index(self.classes_, name="true class"),
            pd.Index(self.classes_, name="prediction"),
        )

    def _fit(self, examples: Examples) -> None:
        self.declared_costs_ = 1 - np.eye(examples.n_classes)
        if self.costs is not None:
            self.declared_costs_ = cost_matrix(self.costs, self.target_, self.seen_classes_)
        model = LogisticClassifier() if self.estimator is None else self.estimator
        self.estimator_ = new_member(model)._fit_encoded(examples)
        self.seen_classes_ |= self.estimator_.seen_classes_

    def _proba(self, table: Table) -> Floats:
        return self.estimator_._outputs_encoded(table)

    def _default_objective(self) -> Objective:
        return Objective(matrix=tuple(map(tuple, self.declared_costs_.tolist())))

    def _describe(self) -> str:
        return (
            "The class of least expected cost, under these costs:\n"
            f"{self.costs_.to_string(float_format='{:g}'.format)}\n\n"
            f"The probabilities come from:\n{self.estimator_.describe()}"
        )
