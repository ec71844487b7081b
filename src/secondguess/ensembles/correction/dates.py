"""Keeping a correction from extrapolating dates, and its rules from citing them."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.table import Table

# A date moves with time from this rank correlation. One of birth does not.
_LEAST_CORRELATION = 0.5
# Not the first and last dates, which may each be one row's.
_LEVELS = [0.05, 0.95]


@dataclass(frozen=True, eq=False)
class DateLimits:
    """The columns at these ``positions`` are held between their ``lows`` and ``highs``.

    Those are equal for a column that moves with time, so that nothing is learned from it. The
    parts of a date that recur, such as its weekday, are other columns.
    """

    positions: Indices
    lows: Floats
    highs: Floats

    def apply(self, table: Table) -> Table:
        cells = table.cells.copy()
        cells[:, self.positions] = cells[:, self.positions].clip(self.lows, self.highs)
        return Table(table.schema, cells)

    def among(self, names: list[str], others: list[str]) -> "DateLimits":
        """For a table with the ``others`` as its columns, where this one has the ``names``."""
        kept = [x for x, at in enumerate(self.positions) if names[at] in others]
        positions = np.array([others.index(names[at]) for at in self.positions[kept]], np.intp)
        return DateLimits(positions, self.lows[kept], self.highs[kept])

    def blanked(self, table: Table) -> Table:
        return DateLimits(self.positions, self.lows * 0, self.highs * 0).apply(table)


def date_limits(table: Table, times: Floats | None) -> DateLimits | None:
    """For the dates among these prepared columns, and any number that only rises with time."""
    limits = {}
    for at, column in enumerate(table.schema):
        is_present = ~np.isnan(table.cells[:, at])
        cells, is_date = table.cells[is_present, at], column.kind == "date"
        if column.is_nominal or not len(cells) or not np.ptp(cells):
            continue
        if times is not None and _moves_with(cells, times[is_present], is_date):
            limits[at] = np.zeros(2)
        elif is_date:
            limits[at] = np.quantile(cells, _LEVELS)
    if not limits:
        return None
    lows, highs = np.transpose(list(limits.values())).copy()
    return DateLimits(np.array(list(limits)), lows, highs)


def _moves_with(cells: Floats, times: Floats, is_date: bool) -> bool:
    if not np.ptp(times):
        return False
    correlation = np.corrcoef(rankdata(cells), rankdata(times))[0, 1]
    only_rises = (np.diff(cells[np.lexsort((cells, times))]) >= 0).all()
    return bool(correlation > _LEAST_CORRELATION and (is_date or only_rises))
