"""The ``groups`` and ``time`` options: which rows belong together, and which came first."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.table.encoding import encode
from secondguess.table.frames import series_array
from secondguess.table.labels import LabelIndex
from secondguess.table.preparing.dates import seconds_of
from secondguess.table.schema import Column, find_columns
from secondguess.table.table import Table


@dataclass(frozen=True, eq=False)
class SplitKeys:
    """Each row's group or time, and the names of the columns that they came from, if any did.

    ``clock`` spells the times. It is None where they are only the rows' order.
    """

    groups: Codes | None = None
    times: Floats | None = None
    group_column: str | None = None
    time_column: str | None = None
    clock: Column | None = None

    def features(self, table: Table, drop: Sequence[Any] = ()) -> Table:
        """Without the group column, which says nothing of a new group.

        The time column stays, for its trend and its seasons, unless it is one to ``drop``.
        """
        name = self.time_column if is_among(self.time_column, drop) else self.group_column
        if name is None:
            return table
        if len(table.schema) == 1:
            raise DataError(f"The table has no column to learn from besides {name!r}. Give more.")
        return table.select([i for i, other in enumerate(table.schema.names) if other != name])


def read_split_keys(table: Table, groups: Any, time: Any) -> SplitKeys:
    """Each option names a column or holds a value a row. ``time=True`` is the rows' order."""
    check_split_options(groups, time)
    if groups is not None:
        key = key_column(table, groups, "groups")
        # Rows whose group is unknown stay together, as they may be of one group.
        codes = np.unique(key.cells[:, 0], return_inverse=True)[1].astype(np.int32)
        return SplitKeys(groups=codes, group_column=_name(key, groups))
    if time is None or time is False:
        return SplitKeys()
    if time is True:
        return SplitKeys(times=np.arange(len(table), dtype=np.float64))
    key = key_column(table, time, "time")
    column = key.schema[0]
    clock = Column(column.name, "date") if column.is_nominal else column
    return SplitKeys(times=_times(key), time_column=_name(key, time), clock=clock)


def check_split_options(groups: Any, time: Any) -> None:
    if groups is not None and time is not None and time is not False:
        raise OptionError(
            "Folds cannot go by both groups and time order. Choose one: time, if the model will "
            "meet the same groups later; or groups, if it will meet new ones."
        )


def key_column(table: Table, key: Any, option: str) -> Table:
    """A table of the one column that the option names or holds."""
    if is_name(key):
        return table.select(find_columns([key], table.schema.names))
    values = series_array(key) if nw.dependencies.is_into_series(key) else key
    check_key_length(values, len(table), option)
    return encode(pd.DataFrame({option: values}))


def check_key_length(values: Any, n_rows: int, option: str) -> None:
    if np.shape(values) != (n_rows,):
        raise DataError(
            f"{option} must name a column, or hold a value for each of "
            f"{counted(n_rows, 'row')}; it has shape {np.shape(values)}."
        )


def is_name(key: Any) -> bool:
    """Whether an option names a column, as a string or an integer does, or holds values."""
    return isinstance(key, str | Integral) and not isinstance(key, bool)


def is_among(key: Any, names: Sequence[Any]) -> bool:
    """Whether an option names one of these columns."""
    return is_name(key) and LabelIndex(names).find(key) >= 0


def _name(key: Table, option: Any) -> str | None:
    return key.schema[0].name if is_name(option) else None


def _times(key: Table) -> Floats:
    column, cells = key.schema[0], key.cells[:, 0]
    if n_missing := np.isnan(cells).sum():
        raise DataError(
            f"The time column {column.name!r} has {counted(n_missing, 'missing value')}. "
            "Fill them, or remove those rows."
        )
    times = seconds_of(column, cells)
    if np.isnan(times).any():
        raise DataError(
            f"The time column {column.name!r} holds {column.spell(cells[np.isnan(times)][0])!r}, "
            "which has no order. Give numbers, or dates written as 2024-12-31."
        )
    return times
