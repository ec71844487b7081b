"""Logistic regression."""

from typing import ClassVar

import numpy as np
from scipy.special import softmax

from secondguess.core.class_weights import ClassWeight
from secondguess.core.classifier import TableClassifier
from secondguess.learners.descriptions import strongest_terms
from secondguess.learners.softmax import fit_softmax
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, number, one_of, whole
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples
from secondguess.table.table import Table


class LogisticClassifier(TableClassifier):
    """Multinomial logistic regression with a ridge penalty.

    Numbers are standardised and categorical columns are one-hot coded.

    Parameters
    ----------
    C : float
        The inverse of the penalty's strength, as in scikit-learn.
    standardize : {"numbers", "all"}
        With "all", one-hot columns are standardised too, so rare values are penalised less.
    missing : {"value", "fill"}
        Missing values get a term of their own, or become the mean or the commonest value.
    tol : float
        Fitting stops when no gradient of the mean loss, in whitened coordinates, is larger.
    max_iter : int
        Fitting stops after this many steps at the latest.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "C": number(above=0),
        "standardize": one_of("numbers", "all"),
        "missing": one_of("value", "fill"),
        "tol": number(above=0),
        "max_iter": whole(1),
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        standardize: str = "numbers",
        missing: str = "value",
        tol: float = 1e-5,
        max_iter: int = 1000,
        class_weight: ClassWeight = None,
    ) -> None:
        self.C = C
        self.standardize = standardize
        self.missing = missing
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight

    def _fit(self, examples: Examples) -> None:
        weights = examples.weights
        self.design_ = fit_design(examples.table, weights, mark_missing=self.missing == "value")
        matrix = self.design_.matrix(examples.table)
        ridge = np.full(self.design_.width, 1 / self.C)
        if self.standardize == "all":
            # Dividing a column by its deviation is multiplying its penalty by its variance.
            hot = slice(len(self.design_.numeric), None)
            shares = (matrix.T @ weights / weights.sum())[hot]
            ridge[hot] *= np.maximum(shares * (1 - shares), 0)
        self.present_, y = np.unique(examples.y, return_inverse=True)
        self.slopes_, self.intercepts_, self.n_iter_ = fit_softmax(
            matrix, y, weights, ridge, self.tol, self.max_iter
        )

    def _proba(self, table: Table) -> Floats:
        probabilities = np.zeros((len(table), len(self.target_.values)))
        scores = self.design_.matrix(table) @ self.slopes_.T + self.intercepts_
        probabilities[:, self.present_] = softmax(scores, axis=1)
        return probabilities

    def _describe(self) -> str:
        names = [self.target_.values[label] for label in self.present_]
        lines = [
            f"Logistic regression on {counted(self.design_.width, 'term')} from "
            f"{counted(len(self.schema_), 'column')}. A number's weight is for one standard "
            "deviation above its mean."
        ]
        if self.n_iter_ >= self.max_iter:
            lines.append("Fitting stopped before it converged. Raise max_iter, or lower C.")
        for position in range(len(names) == 2, len(names)):
            score = f"Log odds of {names[1]} against {names[0]}" if len(names) == 2 else None
            lines += [
                "",
                f"{score or f'Score of {names[position]}'}: {self.intercepts_[position]:.3f}",
                *strongest_terms(self.design_.names, self.slopes_[position]),
            ]
        return "\n".join(lines)
