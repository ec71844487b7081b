"""The options ``groups``, ``time`` and ``gap``: which rows belong together, which came first, and
how long a label takes to be known.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import DataError, OptionError, counted, listing
from secondguess.table.encoding import encode
from secondguess.table.frames import series_array
from secondguess.table.preparing.dates import seconds_of
from secondguess.table.schema import Column, LabelIndex, find_columns
from secondguess.table.table import Table
from secondguess.table.temporal import SECONDS_IN

# Not "m", which may mean months.
_UNITS = {"w": "week", "d": "day", "h": "hour", "min": "minute", "s": "second"}
_AMOUNT = re.compile(r"(\d+\.?\d*|\.\d+) *([a-z]*)")


@dataclass(frozen=True, eq=False)
class SplitKeys:
    """Each row's group and time, and the names of the columns that they came from, if any did.

    ``clock`` spells the times. It is None where they are only the rows' order. ``gap`` is in the
    units of ``times``, and None if none was given. ``declined`` names the options that were False,
    which says that the rows have no such key.
    """

    groups: Codes | None = None
    times: Floats | None = None
    group_column: str | None = None
    time_column: str | None = None
    clock: Column | None = None
    gap: float | None = None
    declined: frozenset[str] = frozenset()

    @property
    def gap_text(self) -> str | None:
        """As the option takes it."""
        if self.gap is None:
            return None
        if self.clock is None or self.clock.kind != "date":
            return np.format_float_positional(self.gap, trim="-")
        unit = next((x for x in ("d", "h", "min") if not self.gap % SECONDS_IN[_UNITS[x]]), "s")
        return np.format_float_positional(self.gap / SECONDS_IN[_UNITS[unit]], trim="-") + unit

    def joined(self, other: "SplitKeys") -> "SplitKeys":
        """With the other's groups and times, where it has any."""
        keys = self
        if other.groups is not None:
            keys = replace(keys, groups=other.groups, group_column=other.group_column)
        if other.times is None:
            return keys
        return replace(keys, times=other.times, time_column=other.time_column, clock=other.clock)

    def of_rows(self, rows: Any = slice(None)) -> dict[str, Any]:
        """The fields that ``Examples`` of these rows take."""
        groups, times = (None if x is None else x[rows] for x in (self.groups, self.times))
        return {"groups": groups, "times": times, "gap": self.gap or 0.0}

    def features(self, table: Table, drop: Sequence[Any] = ()) -> Table:
        """Without the group column, which says nothing of a new group.

        The time column stays, for its trend and its seasons, unless it is one to ``drop``.
        """
        spare = [self.group_column, self.time_column if is_among(self.time_column, drop) else None]
        kept = [i for i, name in enumerate(table.schema.names) if name not in spare]
        if len(kept) == len(table.schema):
            return table
        if not kept:
            names = listing(table.schema.names)
            raise DataError(f"The table has no column to learn from besides {names}. Give more.")
        return table.select(kept)


def read_split_keys(table: Table, groups: Any, time: Any, gap: Any = None) -> SplitKeys:
    """``groups`` and ``time`` each name a column or hold a value a row. ``time=True`` is the rows'
    order.
    """
    check_split_options(time, gap)
    keys = SplitKeys()
    if time is True:
        keys = SplitKeys(times=np.arange(len(table), dtype=np.float64))
    elif is_given(time):
        key = key_column(table, time, "time")
        column = key.schema[0]
        clock = Column(column.name, "date") if column.is_nominal else column
        keys = SplitKeys(times=_times(key), time_column=_name(key, time), clock=clock)
    if is_given(groups):
        key = key_column(table, groups, "groups")
        # Rows whose group is unknown stay together, as they may be of one group.
        codes = np.unique(key.cells[:, 0], return_inverse=True)[1].astype(np.int32)
        keys = replace(keys, groups=codes, group_column=_name(key, groups))
    size = None if gap is None else _gap_in_units(gap, keys.clock)
    return replace(keys, gap=size, declined=declined_options(groups, time))


def declined_options(groups: Any, time: Any) -> frozenset[str]:
    return frozenset(name for name, key in [("groups", groups), ("time", time)] if key is False)


def is_given(key: Any) -> bool:
    return key is not None and key is not False


def check_split_options(time: Any, gap: Any) -> None:
    if gap is not None:
        _read_gap(gap)
        if not is_given(time):
            raise OptionError("gap (--gap) is a span of time, so it needs time (--time) too.")


def _read_gap(gap: Any) -> tuple[float, bool]:
    """Its size, and whether that is in seconds."""
    size, has_unit = np.nan, False
    if isinstance(gap, timedelta | np.timedelta64):
        with suppress(ValueError):  # Months and years have no fixed length.
            size, has_unit = pd.Timedelta(gap).total_seconds(), True
    elif isinstance(gap, Real) and not isinstance(gap, bool):
        size = float(gap)
    elif isinstance(gap, str) and (found := _AMOUNT.fullmatch(gap.strip().lower())):
        unit = _UNITS.get(found[2], found[2].removesuffix("s"))
        has_unit = bool(found[2])
        size = float(found[1]) * (SECONDS_IN.get(unit, np.nan) if has_unit else 1)
    if not 0 <= size < np.inf:
        raise OptionError(
            "gap (--gap) must be a span such as 90d, 2w, 12h or 30min, or a number in the units "
            f"of a numeric time column, not {gap!r}. Give months in days."
        )
    return size, has_unit


def _gap_in_units(gap: Any, clock: Column | None) -> float:
    size, has_unit = _read_gap(gap)
    if size and has_unit != (clock is not None and clock.kind == "date"):
        if not has_unit:
            raise OptionError(f"The times are dates, so gap (--gap) needs a unit, as in {size:g}d.")
        units = "rows" if clock is None else f"the units of {clock.name!r}"
        raise OptionError(f"The times are not dates, so give gap (--gap) as a number, in {units}.")
    return size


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
