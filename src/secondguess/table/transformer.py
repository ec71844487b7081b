"""The base of the public transformers, each of which turns one Table into another."""

from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from secondguess.runtime.errors import DataError
from secondguess.table.estimator import TableEstimator
from secondguess.table.schema import Schema
from secondguess.table.table import Table


class TableTransformer(TransformerMixin, TableEstimator):
    """Subclasses write ``fit``, which ends with ``_fitted_on``, and ``_transform``."""

    output_schema_: Schema

    def transform(self, X: Any) -> Any:
        """Transform rows. A frame gives a frame of the same library; anything else, an array."""
        table = self._transform(self._encode(X))
        if isinstance(X, pd.DataFrame):
            frame = table.to_frame().set_axis(X.index)
            return frame if table.schema.named else frame.set_axis(range(frame.shape[1]), axis=1)
        if nw.dependencies.is_into_dataframe(X):
            return _as_native(table, nw.get_native_namespace(nw.from_native(X)))
        return self._as_array(table)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the transformed columns."""
        check_is_fitted(self)
        renamed = {}
        if input_features is None and self.schema_.labelled:  # As scikit-learn has it.
            input_features = [f"x{position}" for position in range(len(self.schema_))]
        if input_features is not None:
            if len(input_features) != len(self.schema_):
                raise DataError("input_features should have length equal to the number of columns.")
            renamed = dict(zip(self.schema_.names, input_features, strict=True))
        return np.array([renamed.get(name, name) for name in self.output_schema_.names], object)

    def _fitted_on(self, table: Table) -> Self:
        self._remember_schema(table.schema)
        self.output_schema_ = self._transform(table.take(slice(0))).schema
        return self

    def _transform(self, table: Table) -> Table:
        """Transform a Table that may hold unseen values."""
        raise NotImplementedError

    def _as_array(self, table: Table) -> np.ndarray:
        if all(column.kind == "numeric" for column in table.schema):
            return table.cells
        return table.to_frame().to_numpy(dtype=object)


def _as_native(table: Table, backend: Any) -> Any:
    frame = nw.from_native(table.to_frame().set_axis(table.schema.names, axis=1), eager_only=True)
    native = nw.from_arrow(frame, backend=backend)
    if not native.implementation.is_polars():
        return native.to_native()
    # Only an Enum keeps the order of declared values, and the ones that no row has.
    enums = [
        nw.col(column.name).cast(nw.String).cast(nw.Enum(column.values))
        for column in table.schema
        if column.declared and column.values and all(isinstance(x, str) for x in column.values)
    ]
    return (native.with_columns(enums) if enums else native).to_native()
