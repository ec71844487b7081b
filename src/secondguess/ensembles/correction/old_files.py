"""The forms that the old model has in corrected models' files of 0.1.0 and 0.2.0."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.estimators.adapter import Adapter
from secondguess.core.model import TableModel
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.external.boosters import Booster
from secondguess.external.layout import ColumnType, Layout
from secondguess.external.models import (
    OutsideClassifier,
    OutsideRegressor,
    fitted_to,
    prediction_first,
)
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


def upgraded_old_model(fields: dict[str, Any]) -> OldModel:
    """From the fields of a corrected model of 0.2.0."""
    schema = fields.get("schema_") or Schema(tuple(map(Column, fields["columns"])))
    old = fields["earlier"]
    if isinstance(old, _Columns):
        return OldModel(old.given, tuple(range(len(schema))))
    positions, target = tuple(old.columns.tolist()), fields["target"]
    if isinstance(old, _Estimator) and isinstance(old.model, TableModel):
        return OldModel(old.model, positions)
    schema = replace(schema, columns=tuple(schema[at] for at in positions))
    estimator, layout = old.parts(schema)
    if not target.is_nominal:
        return OldModel(fitted_to(OutsideRegressor(estimator, layout), schema, target), positions)
    is_booster = isinstance(old, _Booster)
    classes = target.values[: estimator.n_classes] if is_booster else estimator.classes_
    target = replace(target, values=tuple(np.asarray(classes, object).tolist()))
    model = OutsideClassifier(estimator, layout, not is_booster)
    return OldModel(fitted_to(model, schema, target), positions)


@dataclass(frozen=True, eq=False)
class _Columns:
    given: TableModel


@dataclass(frozen=True, eq=False)
class _Estimator:
    model: Any
    columns: Indices
    takes_frame: bool
    integers: tuple[int, ...] = ()

    def parts(self, schema: Schema) -> tuple[Any, Layout]:
        types = (
            ColumnType(label, "int64" if at in self.integers else "")
            for at, label in enumerate(schema.labels)
        )
        return self.model, Layout("pandas" if self.takes_frame else "array", tuple(types))


@dataclass(frozen=True, eq=False)
class _Booster:
    library: str
    text: str
    columns: Indices

    def parts(self, schema: Schema) -> tuple[Any, Layout]:
        def dtype(column: Column) -> str:
            is_flag = not column.declared and all(isinstance(x, bool) for x in column.values)
            return "category" if column.is_nominal and not is_flag else "float64"

        types = tuple(map(ColumnType, schema.labels, map(dtype, schema)))
        return Booster(self.library, self.text, stops_early=True), Layout("pandas", types)


class _AuditedModel(Adapter):
    """The assorter of a corrected model of 0.1.0, in which the predicted class ranks first."""

    def _proba(self, table: Table) -> Floats:
        given, own = super()._proba(table), self._predicted_classes(table)
        own = np.where(own < 0, given.argmax(axis=1), own)
        has_probabilities = hasattr(self.estimator_, "predict_proba")
        return prediction_first(given, own) if has_probabilities else np.eye(given.shape[1])[own]
