"""The form in which a user holds a table, and encoded rows put back into that form."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, pandas_dtype
from scipy import sparse

from secondguess.table.encoding import as_pandas
from secondguess.table.schema import Column
from secondguess.table.table import Table

_MISSING = {"None": None, "<NA>": pd.NA, "NaT": pd.NaT}
# Among objects, those that are encoded as numbers or dates. The keys are ``infer_dtype``'s.
_OBJECTS = {
    "integer": lambda x: int(x) if x.is_integer() else x,
    "integer-na": lambda x: int(x) if x.is_integer() else x,
    "decimal": lambda x: Decimal(repr(x)),
    "date": lambda x: x.date(),
    "time": lambda x: (pd.Timestamp(0) + pd.Timedelta(seconds=x)).time(),
    "timedelta": lambda x: pd.Timedelta(seconds=x),
}
# Types of Polars and Arrow that do not come back from pandas by themselves.
_NATIVE = ("Boolean", "Categorical", "Date", "Enum", "String")


@dataclass(frozen=True)
class ColumnType:
    """``dtype`` is by its name in pandas, and ``native`` by that in narwhals.

    A column of objects has their kind as ``cells``, and spells a ``missing`` one in its own way.
    """

    label: Hashable
    dtype: str
    is_ordered: bool = False
    cells: str = ""
    missing: str = ""
    native: str = ""

    @classmethod
    def of(cls, label: Hashable, series: pd.Series) -> Self:
        if series.dtype != object:
            return cls(label, str(series.dtype), bool(getattr(series.dtype, "ordered", False)))
        missing = next(map(str, series[series.isna()]), "")
        return cls(label, "object", cells=infer_dtype(series), missing=missing)

    def restore(self, column: Column, decoded: pd.Series) -> Any:
        """Cells that the type cannot hold, as a gap among integers, stay as they were decoded."""
        if self.dtype == "category":
            return pd.Categorical(decoded, list(column.values) or None, self.is_ordered)
        if self.dtype == "object":
            cells, is_there = decoded.to_numpy(object, copy=True), decoded.notna().to_numpy()
            if not column.is_nominal and self.cells in _OBJECTS:
                cells[is_there] = list(map(_OBJECTS[self.cells], cells[is_there]))
            cells[~is_there] = _MISSING.get(self.missing, np.nan)
            return pd.Series(cells, dtype=object)
        with suppress(TypeError, ValueError, NotImplementedError):  # Or there is no such type.
            dtype: Any = pandas_dtype(self.dtype)
            if isinstance(dtype, pd.PeriodDtype):
                return decoded.dt.to_period(dtype.freq)
            if dtype.kind == "m":
                return pd.to_timedelta(decoded, unit="s").astype(dtype)
            if not isinstance(dtype, np.dtype) or dtype.kind in "fM":
                return decoded.astype(dtype)
            if dtype.kind in "iub" and ((cast := decoded.astype(dtype)) == decoded).all():
                return cast
        return decoded


@dataclass(frozen=True)
class Layout:
    """``container`` is pandas, polars, pyarrow, array, sparse or records."""

    container: str
    columns: tuple[ColumnType, ...]

    @classmethod
    def of(cls, X: Any) -> Self:
        frame, container = plain_frame(X), "array"
        columns = [ColumnType.of(label, series) for label, series in frame.items()]
        if isinstance(X, pd.DataFrame):
            container = "pandas"
        elif sparse.issparse(X):
            container = "sparse"
        elif is_records(X):
            container = "records"
        elif nw.dependencies.is_into_dataframe(X):
            native = nw.from_native(X, eager_only=True)
            container, kinds = str(native.implementation), native.schema.dtypes()
            pairs = zip(columns, kinds, strict=True)
            columns = [replace(column, native=type(kind).__name__) for column, kind in pairs]
        return cls(container, tuple(columns))

    def with_gaps_of(self, other: "Layout") -> Self:
        """A column that had no missing cell takes their spelling from other rows."""
        pairs = zip(self.columns, other.columns, strict=True)
        columns = (replace(own, missing=own.missing or new.missing) for own, new in pairs)
        return replace(self, columns=tuple(columns))

    def restore(self, table: Table) -> Any:
        """The rows as the user would have held them."""
        decoded = (series for _, series in table.to_frame().items())
        parts = zip(self.columns, table.schema, decoded, strict=True)
        frame = pd.DataFrame(dict(enumerate(kind.restore(*part) for kind, *part in parts)))
        frame.columns = pd.Index([column.label for column in self.columns])
        match self.container:
            case "pandas":
                return frame
            case "array":
                return frame.to_numpy()
            case "sparse":
                return sparse.csr_matrix(frame.to_numpy())
            case "records":
                return frame.to_dict("records")
        native = nw.from_arrow(pa.table(frame), backend=self.container)  # type: ignore[arg-type]
        casts = [
            nw.col(str(kind.label)).cast(
                nw.Enum(column.values) if kind.native == "Enum" else getattr(nw, kind.native)
            )
            for kind, column in zip(self.columns, table.schema, strict=True)
            if kind.native in _NATIVE
        ]
        return native.with_columns(*casts).to_native()


def is_records(X: Any) -> bool:
    return isinstance(X, list) and bool(X) and isinstance(X[0], dict)


def plain_frame(X: Any) -> pd.DataFrame:
    """In pandas, with no cell or type changed."""
    if sparse.issparse(X):
        return as_pandas(X).astype(X.dtype)
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return pd.DataFrame(X, dtype=object if X.dtype.kind in "OUS" else None)
    return as_pandas(X)
