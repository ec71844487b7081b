"""The boundary that every estimator and transformer shares: options checked, input encoded once."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import SHARED_RULES, Rule
from secondguess.table.encoding import encode_like, few_rows
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


class TableEstimator(BaseEstimator):
    """A scikit-learn estimator that takes categories, numbers and missing values."""

    # A rule for each option, beyond the shared ones.
    _rules: ClassVar[dict[str, Rule]] = {}

    schema_: Schema

    def _check_options(self) -> None:
        """Check this estimator's options and its members'. Extend it for options that interact."""
        rules = SHARED_RULES | self._rules
        for name, value in self.get_params(deep=False).items():
            if name in rules:
                rules[name].check(f"{type(self).__name__}'s {name}", value)
            for member in estimators_in(value):
                member._check_options()

    def _is_sound(self) -> bool:
        """Whether a loaded model's parts fit together. It may also raise if they do not.

        Kernels check no bounds, so extend it wherever one of them indexes by a fitted array.
        """
        return True

    def _keep_of_rows(self, profile: Any) -> None:
        """Forget what this option does not keep of the training rows, as an old file holds more."""

    def _remember_schema(self, schema: Schema) -> None:
        self.schema_ = schema
        self.n_features_in_ = len(schema)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names in training, if they had any."""
        if not self.schema_.named:
            raise AttributeError("The training table had no column names.")
        return np.array(self.schema_.names, dtype=object)

    def _encode(self, X: Any) -> Table:
        """New rows, still holding their unseen values."""
        if "schema_" not in vars(self):  # The full check is slow, beside encoding one row.
            check_is_fitted(self)
        rows = few_rows(X) or X
        name, used = type(self).__name__, self._used_positions()
        return encode_like(rows, self.schema_, name, used, **self._how_to_read)

    @property
    def _how_to_read(self) -> dict[str, Any]:
        """Options of ``encode_like``."""
        return {}

    def _used_positions(self) -> list[int]:
        """The columns that new rows must have."""
        return list(range(len(self.schema_)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags


def estimators_in(value: Any) -> Iterator[TableEstimator]:
    if isinstance(value, TableEstimator):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from estimators_in(item)


def fitted_parts(part: object, within: type = TableEstimator) -> Iterator[TableEstimator]:
    """A model, and every estimator of ours ``within`` estimators of this kind."""
    if isinstance(part, TableEstimator):
        yield part
    if isinstance(part, Schema | Column):
        return
    if isinstance(part, within) or (is_dataclass(part) and not isinstance(part, type)):
        part = list(vars(part).values())
    if isinstance(part, list | tuple):
        for inner in part:
            yield from fitted_parts(inner, within)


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


class UnfittedError(OptionError, NotFittedError):
    """Programs may catch it as either."""


def unfitted(model: object) -> UnfittedError:
    name = type(model).__name__
    return UnfittedError(f"The {name} is not a fitted classifier or regressor. Fit it first.")
