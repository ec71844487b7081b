"""Our models' interface on another library's fitted model, or on columns of its predictions."""

from typing import Any, TypeVar

import numpy as np
import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.members import member_name
from secondguess.core.estimators.outside import outside_predictions
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.external.boosters import LIBRARIES, Booster
from secondguess.external.layout import Layout
from secondguess.runtime.arrays import Codes, Floats
from secondguess.table.examples import Examples
from secondguess.table.preparing.steps import present_labels
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table

Model = TypeVar("Model", bound=TableModel)
# Enough to outlast the rounding of the probabilities that a rectifier is shown.
MARGIN = 1e-5


def fitted_to(model: Model, schema: Schema, target: Column) -> Model:
    """Fit a model that learns nothing but its columns and its classes, so any rows will do."""
    y = np.arange(len(target.values), dtype=np.int32) if target.is_nominal else np.zeros(1)
    rows = Table(schema, np.full((len(y), len(schema)), np.nan))
    return model._fit_encoded(Examples(rows, target, y, np.ones(len(y))))


def prediction_first(probabilities: Floats, predictions: Codes) -> Floats:
    """Raise each predicted class just above the others, where a threshold or a cost chose it."""
    behind = np.flatnonzero(probabilities.argmax(axis=1) != predictions)
    raised = probabilities.copy()
    raised[behind, predictions[behind]] = raised[behind].max(axis=1) + MARGIN
    raised[behind] /= raised[behind].sum(axis=1, keepdims=True)
    return raised


class OutsideModel(TableModel):
    """Gives a fitted ``estimator`` each table in the user's own ``layout``."""

    _keeps_unseen_values = True
    _saw_training = False

    estimator: Any
    layout: Layout

    def _fit(self, examples: Examples) -> None:
        pass

    def _contents(self) -> Any:
        """Its schema and layout are only those of the rows at hand."""
        return self.estimator

    def _predict_given(self, X: Any, n_rows: int) -> tuple[Any, Floats]:
        """As ``_predict_with_outputs``, for rows in the user's own layout."""
        raise NotImplementedError

    def _predict_with_outputs(self, table: Table) -> tuple[Any, Floats]:
        if not len(table):
            return super()._predict_with_outputs(table)
        return self._predict_given(self.layout.restore(table), len(table))

    @property
    def _name(self) -> str:
        if isinstance(self.estimator, Booster):
            return f"a model of {LIBRARIES[self.estimator.library]}"
        return member_name(self.estimator)

    def _describe(self) -> str:
        is_booster = isinstance(self.estimator, Booster)
        return f"This is {self._name}." if is_booster else repr(self.estimator)


class OutsideClassifier(OutsideModel, TableClassifier):
    """Its classes are in the estimator's order. ``decides`` is False for a bare booster."""

    def __init__(self, estimator: Any, layout: Layout, decides: bool = True) -> None:
        self.estimator = estimator
        self.layout = layout
        self.decides = decides

    @property
    def _decides(self) -> bool:
        return self.decides

    @property
    def _has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def _has_own_predictions(self) -> bool:
        return not isinstance(self.estimator, Booster)

    def _proba(self, table: Table) -> Floats:
        X = self.layout.restore(table)
        return outside_predictions(self.estimator, X, len(table), "probabilities")

    def _own_predictions(self, table: Table, outputs: Floats) -> Codes:
        return self._predict_with_outputs(table)[0]  # type: ignore[no-any-return]

    def _predict_given(self, X: Any, n_rows: int) -> tuple[Codes, Floats]:
        outputs = outside_predictions(self.estimator, X, n_rows, "probabilities")
        codes = self._decide(outputs)
        if self._has_own_predictions:
            own = outside_predictions(self.estimator, X, n_rows, "classes")
            codes = np.where(own < 0, codes, own)
        return codes, outputs if self._has_probabilities else np.eye(outputs.shape[1])[codes]


class OutsideRegressor(OutsideModel, TableRegressor):
    """``output`` picks one of several quantiles. With no ``objective_``, its loss is unknown."""

    def __init__(self, estimator: Any, layout: Layout, output: int | None = None) -> None:
        self.estimator = estimator
        self.layout = layout
        self.output = output

    @property
    def _knows_loss(self) -> bool:
        return self.objective_ is not None

    def _estimate(self, table: Table) -> Floats:
        return self._predict_given(self.layout.restore(table), len(table))[0]

    def _predict_given(self, X: Any, n_rows: int) -> tuple[Floats, Floats]:
        numbers = outside_predictions(self.estimator, X, n_rows, "numbers", self.output)
        return numbers, numbers[:, None]


class GivenModel(TableModel):
    """Predictions made elsewhere, which stand in columns of the table."""

    _keeps_unseen_values = True
    _saw_training = False

    @property
    def _name(self) -> str:
        names = (self.schema_[at].name for at in self._prediction_columns)
        return f"the predictions in {', '.join(names)}"

    def _describe(self) -> str:
        return f"It gives {self._name}, which were made elsewhere."


class GivenClasses(GivenModel, TableClassifier):
    """``predicted`` is the position of a column of classes. ``probabilities`` has the position of
    each class's column, or -1; whatever those leave goes to the class at ``remainder``.
    """

    def __init__(
        self,
        predicted: int | None = None,
        probabilities: tuple[int, ...] = (),
        remainder: int | None = None,
    ) -> None:
        self.predicted = predicted
        self.probabilities = probabilities
        self.remainder = remainder

    @property
    def _prediction_columns(self) -> list[int]:
        return [at for at in (self.predicted, *self.probabilities) if at is not None and at >= 0]

    @property
    def _decides(self) -> bool:
        return self.predicted is not None

    @property
    def _has_probabilities(self) -> bool:
        return bool(self.probabilities)

    def _fit(self, examples: Examples) -> None:
        self.seen_classes_ = np.ones_like(self.seen_classes_)

    def _proba(self, table: Table) -> Floats:
        """The predicted class ranks first, as a rectifier needs."""
        predictions, probabilities = self._predict_with_outputs(table)
        return prediction_first(probabilities, predictions)

    def _predict_with_outputs(self, table: Table) -> tuple[Codes, Floats]:
        """A row that has no prediction gets even probabilities."""
        given = np.nan_to_num(self._given_probabilities(table)).clip(0)
        codes = np.full(len(table), -1, np.int32)
        if self.predicted is not None:
            labels, rows = column_labels(table, self.predicted)
            codes = np.append(self.target_.codes_of(labels), np.int32(-1))[rows]
        if not self.probabilities:
            given[codes >= 0, codes[codes >= 0]] = 1
        given[is_blank := ~given.any(axis=1)] = 1
        sums = given.sum(axis=1, keepdims=True)
        # Dividing by a sum that is 1 but for its last bit would break ties between rows.
        given /= np.where(np.abs(sums - 1) < 1e-6, 1, sums)
        codes = np.where(codes < 0, given.argmax(axis=1), codes).astype(np.int32)
        given[is_blank] = prediction_first(given[is_blank], codes[is_blank])
        return codes, given

    def _given_probabilities(self, table: Table) -> Floats:
        given = np.zeros((len(table), len(self.target_.values)))
        for code, position in enumerate(self.probabilities):
            if position >= 0:
                given[:, code] = table.cells[:, position]
        if self.remainder is not None:
            given[:, self.remainder] = (1 - given.sum(axis=1)).clip(0)
        return given


class GivenNumbers(GivenModel, TableRegressor):
    """They are in the column at ``predicted``. A row that has none gets the mean of the target."""

    def __init__(self, predicted: int) -> None:
        self.predicted = predicted

    @property
    def _prediction_columns(self) -> list[int]:
        return [self.predicted]

    def _fit(self, examples: Examples) -> None:
        self.mean_ = float(np.average(examples.y, weights=examples.weights))

    def _estimate(self, table: Table) -> Floats:
        return np.nan_to_num(table.cells[:, self.predicted], nan=self.mean_)


def column_labels(table: Table, position: int) -> tuple[list[Any], Codes]:
    """The labels in a categorical or numeric column, and each row's position among them, or -1."""
    column, cells = table.schema[position], table.cells[:, position]
    if column.is_nominal:
        return present_labels(column, cells)
    rows, distinct = pd.factorize(cells, sort=True)
    return [int(x) if x.is_integer() else x for x in distinct.tolist()], rows.astype(np.int32)
