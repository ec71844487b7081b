"""Answering the class of least expected cost."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from secondguess.core.class_weights import ClassWeight
from secondguess.core.classifier import TableClassifier
from secondguess.core.members import new_member
from secondguess.learners.logistic import LogisticClassifier
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import OptionError, listing
from secondguess.runtime.options import CLASSIFIER, NONE, Rule, list_of, number
from secondguess.table.columns import sorted_labels
from secondguess.table.examples import Examples
from secondguess.table.table import Table


def _is_square(costs: Any) -> bool:
    costs = costs.tolist() if isinstance(costs, np.ndarray) else costs
    rows = list_of(list_of(number(), 2), 2)
    return rows.accepts(costs) and all(len(row) == len(costs) for row in costs)


def _is_labelled(costs: Any) -> bool:
    return isinstance(costs, Mapping) and all(
        isinstance(row, Mapping) and all(map(number().accepts, row.values()))
        for row in costs.values()
    )


_COSTS = (
    Rule("a square matrix of numbers (a row for each true class)", _is_square)
    | Rule("a dict as in {true class: {answer: cost}}", _is_labelled)
    | NONE
)


class CostSensitiveClassifier(TableClassifier):
    """Answers the class whose expected cost is least. Its probabilities are its member's.

    Parameters
    ----------
    estimator : classifier, optional
        Ours or scikit-learn's, with probabilities worth believing. By default, logistic regression.
    costs : matrix or dict, optional
        ``costs[true class][answer]``. A matrix is in the sorted order of ``classes_``. A dict, as
        in ``{"bad": {"good": 5}}``, names the classes; any other mistake costs 1.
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
    _rules: ClassVar[dict[str, Rule]] = {"estimator": CLASSIFIER | NONE, "costs": _COSTS}

    def __init__(
        self, estimator: Any = None, costs: Any = None, *, class_weight: ClassWeight = None
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.class_weight = class_weight

    @property
    def costs_(self) -> pd.DataFrame:
        """The cost of each answer (a column) for each true class (a row)."""
        order = self._class_order()
        return pd.DataFrame(
            self.declared_costs_[np.ix_(order, order)],
            pd.Index(self.classes_, name="true class"),
            pd.Index(self.classes_, name="answer"),
        )

    def _fit(self, examples: Examples) -> None:
        self.declared_costs_ = 1 - np.eye(examples.n_classes)
        if isinstance(self.costs, Mapping):
            self._place_labelled(self.costs)
        elif self.costs is not None:
            self._place_matrix(self.costs)
        model = LogisticClassifier() if self.estimator is None else self.estimator
        self.estimator_ = new_member(model)._fit_encoded(examples)
        self.seen_classes_ |= self.estimator_.seen_classes_

    def _place_labelled(self, costs: Mapping[Any, Mapping[Any, float]]) -> None:
        for truth, row in costs.items():
            labels = [truth, *row]
            codes = self.target_.codes_of(labels)
            if (codes < 0).any():
                raise OptionError(
                    f"costs names {labels[codes.argmin()]!r}, but the classes are "
                    f"{listing(self.target_.values)}."
                )
            self.declared_costs_[codes[0], codes[1:]] = list(row.values())

    def _place_matrix(self, costs: Any) -> None:
        order = self._class_order()
        if len(costs) == len(self.target_.values):  # A fold may lack a class.
            order = self.target_.codes_of(sorted_labels(list(self.target_.values))).astype(np.intp)
        if len(costs) != len(order):
            raise OptionError(
                f"costs must be a {len(order)} by {len(order)} matrix, for the classes "
                f"{listing(self.classes_.tolist())} in that order, but has {len(costs)} rows."
            )
        self.declared_costs_[np.ix_(order, order)] = costs

    def _proba(self, table: Table) -> Floats:
        return self.estimator_._proba_encoded(table)

    def _decide(self, probabilities: Floats) -> Codes:
        # Not a matrix product, which BLAS rounds differently for a row alone and in a batch.
        expected = np.einsum("rt,ta->ra", probabilities, self.declared_costs_)
        return np.where(self.seen_classes_, expected, np.inf).argmin(axis=1).astype(np.int32)

    def _describe(self) -> str:
        return (
            "The class of least expected cost, under these costs:\n"
            f"{self.costs_.to_string(float_format='{:g}'.format)}\n\n"
            f"The probabilities come from:\n{self.estimator_.describe()}"
        )
