"""The new rows' periods, and the reference rows of their time of year."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.formats.json_lines import SERVED_AT
from secondguess.io.reading import read_table
from secondguess.io.served import LogFields
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.errors import DataError, counted, notice, without_notices
from secondguess.table.encoding import encode
from secondguess.table.preparing.dates import seconds_of
from secondguess.table.schema import Column, Kind, LabelIndex
from secondguess.table.temporal import DAY, as_moments, utc_offsets
from secondguess.workflows.monitor.columns import range_text
from secondguess.workflows.monitor.features import Rows
from secondguess.workflows.monitor.sampling import DrawnRows

MOST_PERIODS = 24
_EVEN_PERIODS = 10
# A period needs about this many rows to show anything.
_USUAL_ROWS = 100
_FREQUENCIES = ("h", "D", "W", "M", "Q", "Y")


def periods_of(sample: DrawnRows, column: Any, date_order: Any) -> dict[str, Indices]:
    """Each period's name and rows, by a column or else by the rows' order."""
    if column is None:
        return cut_periods(Column("row"), sample.positions.astype(float) + 1)
    return cut_periods(*_times_in(sample, column, date_order))


def times_of(sample: DrawnRows, column: Any, date_order: Any) -> tuple[Column, Floats] | None:
    """By that column if the rows have it, or else by when they were served."""
    names = list(sample.frame)
    at = LabelIndex(names).find(column) if column is not None else -1
    column = names[at] if at >= 0 else LogFields.among(names).columns.get(SERVED_AT)
    with suppress(DataError), without_notices():
        return None if column is None else _times_in(sample, column, date_order)
    return None


def _times_in(sample: DrawnRows, column: Any, date_order: Any) -> tuple[Column, Floats]:
    cells = sample.X[column] if column in sample.X else sample.frame[column]
    return _read_times(cells, date_order or sample.conventions.date_orders.get(column))


def _read_times(cells: pd.Series, date_order: Any) -> tuple[Column, Floats]:
    """From dates or numbers, or from their text, which is read as a file's would be."""
    if cells.dtype.kind not in "iufM":
        text = cells.to_csv(index=True, header=["time"], index_label="row", sep="\t")
        parsed = read_table(io.BytesIO(text.encode()), separator="\t", date_order=date_order)[
            "time"
        ]
        cells = parsed.rename(cells.name)
    table = encode(cells.to_frame(str(cells.name)))
    column = table.schema[0]
    times = seconds_of(column, table.cells[:, 0])
    if np.isnan(times).all():
        raise DataError(
            f"The time column {column.name!r} holds neither dates nor numbers. Choose another."
        )
    if n_missing := np.isnan(times).sum():
        notice(f"{counted(n_missing, 'row')} with no {column.name!r} count in no period.")
    kind: Kind = "numeric" if column.kind == "numeric" else "date"
    return Column(column.name, kind, time_zone=column.time_zone), times


def cut_periods(clock: Column, times: Floats) -> dict[str, Indices]:
    """Each period's name and rows, from the earliest: calendar periods, or else ranges."""
    rows = np.flatnonzero(~np.isnan(times))
    times, most = times[rows], int(np.clip(len(rows) // _USUAL_ROWS, 2, MOST_PERIODS))
    if clock.kind == "date":
        moments = pd.DatetimeIndex(as_moments(times + utc_offsets(times, clock.time_zone), None))
        for frequency in _FREQUENCIES:
            codes, periods = pd.factorize(moments.to_period(frequency), sort=True)
            if len(periods) <= most and (frequency != "h" or (times % DAY).any()):
                return {str(period): rows[codes == code] for code, period in enumerate(periods)}
    edges = np.unique(times)
    if len(edges) > most:
        shares = np.linspace(0, 1, min(most, _EVEN_PERIODS), endpoint=False)
        edges = np.unique(np.quantile(times, shares, method="higher"))
    codes = np.searchsorted(edges, times, "right") - 1
    parts = (codes == code for code in range(len(edges)))
    return {range_text(clock, times[part]): rows[part] for part in parts}


_YEAR = 365.25
_LEAST_ROWS = 150
# In days: how far the season is widened, if that is needed to find enough rows.
_WIDEST = 15
_LARGEST_SHARE = 0.8


def same_season(old: Rows, new: Rows, time: str | None) -> Mask | None:
    """None unless ``time`` holds dates, and a part of the reference has the new rows' season."""
    schema = old.features.schema
    if time not in schema.names or schema[at := schema.names.index(time)].kind != "date":
        return None
    before, after = (rows.features.cells[:, at] / DAY for rows in (old, new))
    after = after[~np.isnan(after)]
    if not len(after) or np.count_nonzero(~np.isnan(before)) < 2 * _LEAST_ROWS:
        return None
    # The days just before the new rows are of their season too, but show nothing that recurs.
    before = np.where(before < after.min() - 2 * _WIDEST, before, np.nan)
    if np.isnan(before).all() or _days_apart(after, before[~np.isnan(before)]).max() > _WIDEST:
        return None
    apart = np.nan_to_num(_days_apart(before, after), nan=np.inf)
    reach = max(np.sort(apart)[_LEAST_ROWS - 1], 1)
    rows = apart <= reach
    return rows if reach <= _WIDEST and rows.mean() <= _LARGEST_SHARE else None


def _days_apart(days: Floats, others: Floats) -> Floats:
    """From each day to the nearest of the others, in any year."""
    marks = np.unique(others % _YEAR)
    marks = np.concatenate([marks[-1:] - _YEAR, marks, marks[:1] + _YEAR])
    after = np.searchsorted(marks, days % _YEAR).clip(1, len(marks) - 1)
    return np.minimum(days % _YEAR - marks[after - 1], marks[after] - days % _YEAR)
