"""How much evidence rows give, if they come in groups."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.schema import Column
from secondguess.workflows.monitor.columns import Evidence

_MOST_CATEGORIES = 40
_CUTS = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99]
# A few groups can agree by luck. This is the chance that they differ more than is allowed for.
_LUCK = 0.005


@dataclass(frozen=True, eq=False)
class Groups:
    """Each new row's group. The reference keeps none, so its own are taken to be as large.

    ``old_ratio`` is how many rows the reference stands for, for each that the new rows stand for.
    """

    codes: Indices
    old_ratio: float

    def whole(self, rows: Evidence) -> Evidence:
        """As if the rows of a group were all alike."""
        sizes = np.bincount(self.codes)
        return self._worth(rows, sizes.sum() ** 2 / (sizes @ sizes))

    def of_column(self, rows: Evidence, column: Column, cells: Floats) -> Evidence:
        """By how far the groups differ in this column of the new rows: its design effect."""
        sizes, least = np.bincount(self.codes), self.whole(rows)
        marks = [x for x in _marks(column, cells) if 0 < x.mean() < 1]
        if not marks or (n_groups := np.count_nonzero(sizes)) < 2:
            return least
        sums = [np.bincount(self.codes, (x - x.mean()) / x.std()) for x in marks]
        effect = max(x @ x for x in sums) / len(cells) * n_groups / chdtri(n_groups - 1, 1 - _LUCK)
        return self._worth(rows, max(len(cells) / max(effect, 1), least.n_new))

    def _worth(self, rows: Evidence, n_new: float) -> Evidence:
        n_old = n_new * max(self.old_ratio, 1)
        return Evidence(min(rows.n_old, n_old), min(rows.n_new, n_new), rows.level)


def _marks(column: Column, cells: Floats) -> list[np.ndarray]:
    """Masks of the kinds of cell whose shares are compared."""
    is_missing = np.isnan(cells)
    if not len(present := cells[~is_missing]):
        return []
    if not column.is_nominal:
        return [is_missing, *(cells <= cut for cut in np.quantile(present, _CUTS))]
    values, counts = np.unique(present, return_counts=True)
    return [is_missing, *(cells == x for x in values[np.argsort(-counts)[:_MOST_CATEGORIES]])]
