"""A user's table as a pandas frame, whatever holds its rows."""

from typing import Any

import narwhals as nw
import pandas as pd

from secondguess.table.encoding import encode
from secondguess.table.frames import series_array


def as_pandas(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if nw.dependencies.is_into_dataframe(X):
        columns = nw.from_native(X, eager_only=True).iter_columns()
        return pd.DataFrame({column.name: _exact_array(column) for column in columns}, copy=False)
    return encode(X).to_frame()


def _exact_array(column: Any) -> Any:
    """A missing value would make floats of whole numbers, and change a long identifier."""
    if column.dtype.is_integer() and column.null_count():
        return (
            pd.Series(column.fill_null(0).to_numpy())
            .convert_dtypes()
            .mask(column.is_null().to_numpy())
            .array
        )
    return series_array(column)
