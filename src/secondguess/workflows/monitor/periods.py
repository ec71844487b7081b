"""Cutting the new rows into periods."""

import io
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.reading import read_table
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.table.encoding import encode
from secondguess.table.preparing.dates import seconds_of
from secondguess.table.schema import Column
from secondguess.workflows.monitor.columns import range_text
from secondguess.workflows.monitor.sampling import Sample

MOST_PERIODS = 24
_EVEN_PERIODS = 10
# A period needs about this many rows to show anything.
_USUAL_ROWS = 100
_FREQUENCIES = ("h", "D", "W", "M", "Q", "Y")


def periods_of(sample: Sample, column: Any, date_order: Any) -> dict[str, Indices]:
    """Each period's name and rows, by a column or else by the rows' order."""
    if column is None:
        return cut_periods(Column("row"), sample.positions.astype(float) + 1)
    cells = sample.X[column] if column in sample.X else sample.frame[column]
    return cut_periods(
        *_read_times(cells, date_order or sample.conventions.date_orders.get(column))
    )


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
    return Column(column.name, "numeric" if column.kind == "numeric" else "date"), times


def cut_periods(clock: Column, times: Floats) -> dict[str, Indices]:
    """Each period's name and rows, from the earliest: calendar periods, or else ranges."""
    rows = np.flatnonzero(~np.isnan(times))
    times, most = times[rows], int(np.clip(len(rows) // _USUAL_ROWS, 2, MOST_PERIODS))
    if clock.kind == "date":
        moments = pd.to_datetime(times.round(), unit="s")
        for frequency in _FREQUENCIES:
            codes, periods = pd.factorize(moments.to_period(frequency), sort=True)
            if len(periods) <= most and (frequency != "h" or (times % 86_400).any()):
                return {str(period): rows[codes == code] for code, period in enumerate(periods)}
    edges = np.unique(times)
    if len(edges) > most:
        shares = np.linspace(0, 1, min(most, _EVEN_PERIODS), endpoint=False)
        edges = np.unique(np.quantile(times, shares, method="higher"))
    codes = np.searchsorted(edges, times, "right") - 1
    parts = (codes == code for code in range(len(edges)))
    return {range_text(clock, times[part]): rows[part] for part in parts}
