"""Audited models and given predictions as assorters. Their own answer always ranks first."""

from typing import Any

import numpy as np

from secondguess.core.estimators.adapter import Adapter
from secondguess.core.estimators.classifier import TableClassifier
from secondguess.runtime.arrays import Codes, Floats
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.table import Table

# Enough to outlast the rounding of the probabilities that a rectifier is shown.
ANSWER_MARGIN = 1e-5


def answer_first(probabilities: Floats, answers: Codes) -> Floats:
    """Raise each answer just above the other classes, where a threshold or a cost chose it."""
    behind = np.flatnonzero(probabilities.argmax(axis=1) != answers)
    raised = probabilities.copy()
    raised[behind, answers[behind]] = raised[behind].max(axis=1) + ANSWER_MARGIN
    raised[behind] /= raised[behind].sum(axis=1, keepdims=True)
    return raised


def ask(model: Any, X: Any) -> tuple[Codes, Floats | None]:
    """A fitted model's answers, and any probabilities, by position in its ``classes_``."""
    probabilities: Any
    if isinstance(model, TableClassifier):  # Once is enough: it decides from its probabilities.
        declared = model._outputs_encoded(table := model._encode(X))
        labels = model._labels(model._own_predictions(table, declared))
        probabilities = model._for_user(declared)
    else:
        labels = np.ravel(model.predict(X))
        probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    classes = Column("class", "nominal", tuple(np.asarray(model.classes_).tolist()))
    answers = classes.codes_of(labels.tolist())
    return answers, None if probabilities is None else np.asarray(probabilities, np.float64)


class AsAnswered(Adapter):
    """A frozen model, whose predicted class ranks first even if it is not the most probable."""

    def _ask(self, X: Any) -> Floats:
        model: Any = self.estimator_
        answers, probabilities = ask(model, X)
        if probabilities is None:
            return np.eye(len(model.classes_))[answers]
        return answer_first(probabilities / probabilities.sum(axis=1, keepdims=True), answers)


class GivenAnswers(TableClassifier):
    """Predictions made elsewhere, which stand in columns of the table.

    ``predicted`` is the position of a column of classes. ``probabilities`` has the position of
    each class's column, or -1; whatever those leave goes to the class at ``remainder``.
    """

    _keeps_unseen_values = True

    def __init__(
        self,
        predicted: int | None = None,
        probabilities: tuple[int, ...] = (),
        remainder: int | None = None,
    ) -> None:
        self.predicted = predicted
        self.probabilities = probabilities
        self.remainder = remainder

    def _fit(self, examples: Examples) -> None:
        self.seen_classes_ = np.ones_like(self.seen_classes_)

    def _proba(self, table: Table) -> Floats:
        """A row that has no prediction gets even probabilities."""
        given = np.nan_to_num(self.given_probabilities(table, self.target_)).clip(0)
        answers = self.given_answers(table, self.target_)
        if not self.probabilities:
            given[answers >= 0, answers[answers >= 0]] = 1
        given[~given.any(axis=1)] = 1
        given /= given.sum(axis=1, keepdims=True)
        return answer_first(given, np.where(answers < 0, given.argmax(axis=1), answers))

    def _describe(self) -> str:
        names = [self.schema_[p].name for p in self.positions]
        return f"Predictions made elsewhere, in {', '.join(names)}."

    @property
    def positions(self) -> list[int]:
        return [p for p in (self.predicted, *self.probabilities) if p is not None and p >= 0]

    def given_answers(self, table: Table, target: Column) -> Codes:
        """-1 for a missing value, for a label that is no class, and if there is no such column."""
        if self.predicted is None:
            return np.full(len(table), -1, np.int32)
        labels, rows = column_labels(table, self.predicted)
        return np.append(target.codes_of(labels), np.int32(-1))[rows]

    def given_probabilities(self, table: Table, target: Column) -> Floats:
        given = np.zeros((len(table), len(target.values)))
        for code, position in enumerate(self.probabilities):
            if position >= 0:
                given[:, code] = table.cells[:, position]
        if self.remainder is not None:
            given[:, self.remainder] = (1 - given.sum(axis=1)).clip(0)
        return given


def column_labels(table: Table, position: int) -> tuple[list[Any], Codes]:
    """The labels in a categorical or numeric column, and each row's position among them, or -1."""
    column, cells = table.schema[position], table.cells[:, position]
    distinct = np.unique(cells[~np.isnan(cells)])
    rows = np.where(np.isnan(cells), -1, np.searchsorted(distinct, cells)).astype(np.int32)
    if column.is_nominal:
        return [column.values[int(code)] for code in distinct], rows
    return [int(x) if x.is_integer() else x for x in distinct.tolist()], rows
