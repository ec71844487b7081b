"""Naive Bayes, and its form in matrix products for tables of many columns."""

from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.learners.bayes.counting import CountingClassifier, moved
from secondguess.learners.bayes.gaussian import Gaussians, add_gaussians, fit_gaussians
from secondguess.learners.bayes.probabilities import count_by_class, probabilities, smoothed
from secondguess.learners.descriptions import class_shares, shortened
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, number
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, Schema
from secondguess.table.summaries import with_rare_classes_padded
from secondguess.table.table import Table


class NaiveBayesClassifier(CountingClassifier):
    """Naive Bayes: within a class, columns are taken to be independent.

    Categories are counted, numbers are normal within each class, and missing values are skipped.

    Parameters
    ----------
    alpha : float
        Added to the count of every class, and of every value in each class.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    """

    _rules: ClassVar[dict[str, Rule]] = {"alpha": number(above=0)}

    # For each column: counts of shape (values, classes) if nominal, and otherwise moments.
    columns_: list[Any]

    def __init__(self, *, alpha: float = 1.0, class_weight: ClassWeight = None) -> None:
        self.alpha = alpha
        self.class_weight = class_weight

    def _fit(self, examples: Examples) -> None:
        self.class_totals_ = examples.class_totals
        self.columns_ = [None] * len(self.schema_)
        self._count(examples)

    def _count(self, examples: Examples) -> None:
        columns = zip(self.schema_, examples.table.cells.T.copy(), self.columns_, strict=True)
        self.columns_ = [
            count_by_class(np.fmax(cells + 1, 0), len(column.values) + 1, examples)[1:]
            if column.is_nominal
            else fit_gaussians(cells, examples, like=before)
            for column, cells, before in columns
        ]

    def _add(self, other: Self) -> None:
        self.columns_ = [
            add_gaussians(ours, theirs) if isinstance(ours, Gaussians) else ours + theirs
            for ours, theirs in zip(self.columns_, other.columns_, strict=True)
        ]

    def _move_counts(self, schema: Schema, classes: Codes, n_classes: int) -> None:
        def move(old: Column, new: Column, learned: Any) -> Floats | Gaussians:
            if isinstance(learned, Gaussians):
                moments = learned.totals, learned.means, learned.squares
                return Gaussians(learned.step, *(moved(m, [classes], [n_classes]) for m in moments))
            return moved(learned, [new.codes_of(old.values), classes], [len(new.values), n_classes])

        self.columns_ = list(map(move, self.schema_, schema, self.columns_))

    def _proba(self, table: Table) -> Floats:
        return probabilities(self._log_likelihoods(table, list(range(len(self.columns_)))))

    def _log_likelihoods(self, table: Table, positions: list[int]) -> Floats:
        """Of each class together with the values in these columns."""
        scores = np.tile(np.log(smoothed(self.class_totals_, self.alpha)), (len(table), 1))
        for position in positions:
            if isinstance(learned := self.columns_[position], Gaussians):
                scores += learned.log_likelihoods(table.cells[:, position])
            else:
                # A missing value reads the last row.
                logs = np.zeros((len(learned) + 1, scores.shape[1]))
                logs[:-1] = np.log(smoothed(learned, self.alpha))
                scores += logs.take(table.codes(position), axis=0)
        return scores

    def _describe(self) -> str:
        lines = [
            f"Naive Bayes on {counted(len(self.schema_), 'column')}.",
            class_shares(self.target_, self.class_totals_),
        ]
        for column, learned in zip(self.schema_, self.columns_, strict=True):
            summaries = [
                f"  {self.target_.values[label]}: {self._summary(column, learned, label)}"
                for label in np.flatnonzero(self.class_totals_).tolist()
            ]
            lines += ["", column.name, *shortened(summaries)]
        return "\n".join(lines)

    def _summary(self, column: Column, learned: Floats | Gaussians, label: int) -> str:
        if isinstance(learned, Gaussians):
            if not learned.totals[label]:
                return "always missing"
            spread = learned.deviations[label] * learned.step
            width = f"{spread / 86400:.3g} days" if column.kind == "date" else f"{spread:.3g}"
            return f"{column.spell(learned.means[label] * learned.step)} ± {width}"
        if not learned[:, label].any():
            return "always missing"
        shares = smoothed(learned[:, label], self.alpha)
        commonest = np.argsort(-shares, kind="stable")[:5]
        listed = ", ".join(f"{column.values[code]} {shares[code]:.0%}" for code in commonest)
        return listed + (", ..." if len(shares) > len(commonest) else "")


# With a deviation of this many steps, a step's probability is as good as the density there.
_FINE = 5.0
# In deviations. Further out, the squares would lose the difference between the classes.
_FARTHEST = 1e4


class MatrixNaiveBayes(NaiveBayesClassifier):
    """Finely measured numbers get the normal density, whose logarithm is a quadratic."""

    def _fit(self, examples: Examples) -> None:
        super()._fit(with_rare_classes_padded(examples))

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
