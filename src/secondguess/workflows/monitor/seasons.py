"""Finding the reference rows of the same time of year as the new ones."""

import numpy as np

from secondguess.runtime.arrays import Floats, Mask
from secondguess.workflows.monitor.rows import Rows

_DAY, _YEAR = 86_400, 365.25
_LEAST_ROWS = 150
# In days: how far the season is widened, if that is needed to find enough rows.
_WIDEST = 15
_LARGEST_SHARE = 0.8


def same_season(old: Rows, new: Rows, time: str | None) -> Mask | None:
    """None unless ``time`` holds dates, and a part of the reference has the new rows' season."""
    schema = old.features.schema
    if time not in schema.names or schema[at := schema.names.index(time)].kind != "date":
        return None
    before, after = (rows.features.cells[:, at] / _DAY for rows in (old, new))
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
