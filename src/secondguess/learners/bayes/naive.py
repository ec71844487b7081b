"""Naive Bayes, with a normal distribution for each column of numbers, and its form in matrices."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_ndtr, ndtr

from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.learners.bayes.counting import (
    CountingClassifier,
    count_by_class,
    moved,
    probabilities,
    smoothed,
)
from secondguess.learners.descriptions import class_shares, shortened
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, number
from secondguess.table.design import is_constant
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, Schema
from secondguess.table.summaries import with_rare_classes_padded
from secondguess.table.table import Table
from secondguess.table.temporal import DAY

# No single column can rule a class out by more than this.
MASS_FLOOR = 1e-75
# Below this in every class, the floor would start to hide which class is the nearest.
FAR_MASS = MASS_FLOOR**0.5
# In standard deviations. Beyond this from every class the prediction is held, or a chance
# difference in spread would in the end give both tails to one class.
MAX_DEVIATIONS = 13


@dataclass(frozen=True, eq=False)
class Gaussians:
    """By class: the known weight, the mean and the summed squared deviations.

    Values are counted in whole ``step``s, which is the mean distance between distinct values.
    """

    step: float
    totals: Floats
    means: Floats
    squares: Floats

    @property
    def deviations(self) -> Floats:
        variances = self.squares / np.where(self.totals > 0, self.totals, 1)
        return np.maximum(np.sqrt(variances), 1 / 6)

    def log_likelihoods(self, cells: Floats) -> Floats:
        """Of shape (rows, classes), with 0 for a missing value."""
        with np.errstate(over="ignore"):
            steps = np.rint(cells / self.step)
        low, high = np.fmin.reduce(steps), np.fmax.reduce(steps)
        if not (abs(low) < 2**52 and high - low < len(steps) / 2):
            return self._at(steps)
        # Few distinct steps, so each is computed once. A missing value reads the last entry.
        table = self._at(np.append(np.arange(low, high + 1), np.nan))
        return table.take(np.fmax(steps - low, -1).astype(np.intp), axis=0)

    def _at(self, steps: Floats) -> Floats:
        # Mirrored into the lower tail, where the subtraction does not cancel.
        below, deviations = -np.abs(steps[:, None] - self.means), self.deviations
        with np.errstate(over="ignore"):
            mass = ndtr((below + 0.5) / deviations) - ndtr((below - 0.5) / deviations)
        mass[np.isnan(steps)] = 1
        logs = np.log(np.maximum(mass, MASS_FLOOR))
        if self.totals.any() and (far := mass.max(axis=1) < FAR_MASS).any():
            logs[far] = self._far_out(steps[far])
        return logs

    def _far_out(self, steps: Floats) -> Floats:
        """Log likelihoods relative to the likeliest class's, for values unlikely in them all."""
        deviations, seen = self.deviations, self.totals > 0
        reach = MAX_DEVIATIONS * deviations + 0.5
        steps = np.clip(steps, (self.means - reach)[seen].min(), (self.means + reach)[seen].max())
        below = -np.abs(steps[:, None] - self.means)
        upper, lower = log_ndtr((below + 0.5) / deviations), log_ndtr((below - 0.5) / deviations)
        logs = upper + np.log(-np.expm1(np.minimum(lower - upper, -1e-12)))
        logs[:, ~seen] = -np.inf
        return np.maximum(logs - logs.max(axis=1, keepdims=True), np.log(FAR_MASS))


def add_gaussians(first: Gaussians, second: Gaussians) -> Gaussians:
    """The moments of both together, in the finer of their steps."""
    fine, coarse = sorted([first, second], key=lambda part: (not part.totals.any(), part.step))
    if not coarse.totals.any():
        return fine
    ratio, totals = coarse.step / fine.step, fine.totals + coarse.totals
    shift = coarse.means * ratio - fine.means
    share = coarse.totals / np.where(totals > 0, totals, 1)
    squares = fine.squares + coarse.squares * ratio**2 + shift**2 * fine.totals * share
    return Gaussians(fine.step, totals, fine.means + shift * share, squares)


def fit_gaussians(cells: Floats, examples: Examples, like: Gaussians | None = None) -> Gaussians:
    """In the steps of ``like``, if that has seen a value."""
    known = ~np.isnan(cells)
    y, weights = examples.y, examples.weights
    if not known.all():
        cells, y, weights = cells[known], y[known], weights[known]
    step = like.step if like and like.totals.any() else _precision(cells)
    steps, y = np.rint(cells / step), y.astype(np.intp)
    totals = np.bincount(y, weights, examples.n_classes).astype(np.float64)
    means = np.bincount(y, weights * steps, len(totals)) / np.where(totals > 0, totals, 1)
    squares = np.bincount(y, weights * (steps - means[y]) ** 2, len(totals)).astype(np.float64)
    return Gaussians(step, totals, means, squares)


def _precision(cells: Floats) -> float:
    steps = np.diff(np.sort(cells) / 2)  # Halved so that their sum cannot overflow.
    steps = steps[steps > 0]
    if len(steps) and not is_constant(cells):
        # Summed in order, as Weka does: a value halfway between two steps must not move.
        return min(float(np.cumsum(steps)[-1]) / len(steps) * 2, np.finfo(float).max)
    return float(np.abs(cells).max(initial=0)) / 100 or 0.01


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
            width = f"{spread / DAY:.3g} days" if column.kind == "date" else f"{spread:.3g}"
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
