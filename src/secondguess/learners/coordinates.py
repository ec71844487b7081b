"""Standardised and rank-transformed numbers, for distances that resist skew and outliers."""

from dataclasses import dataclass, replace

import numpy as np

from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.derived import derived
from secondguess.table.scaling import Scaling, fit_scaling
from secondguess.table.summaries import smoothed_values
from secondguess.table.table import Table

# No number lies further from the mean than this many deviations.
MAX_DEVIATIONS = 4.0
_LEVELS = np.linspace(0, 1, 65)
# Gives a uniform rank a deviation of one.
RANK_SPAN = np.sqrt(12)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Two views of each numeric column. ``knots`` has shape (numeric columns, levels)."""

    numeric: Indices
    scaling: Scaling
    knots: Floats

    def standard(self, table: Table) -> Table:
        """With numbers standardised, and outliers drawn in smoothly."""
        return self._with_numbers(table, self._standard(table))

    def ranked(self, table: Table) -> Table:
        """With numbers as ranks among the training rows, centred on zero."""
        numbers = self._standard(table)
        for cells, (distinct, levels) in zip(numbers.T, self._levels, strict=True):
            cells[:] = np.where(np.isnan(cells), np.nan, np.interp(cells, distinct, levels))
        return self._with_numbers(table, (numbers - 0.5) * RANK_SPAN)

    @derived()
    def _levels(self) -> list[tuple[Floats, Floats]]:
        """Each column's distinct knots. One that is repeated gets the middle of its levels."""
        found = (np.unique(x, return_index=True, return_counts=True) for x in self.knots)
        last = self.knots.shape[1] - 1
        return [(distinct, (first + (counts - 1) / 2) / last) for distinct, first, counts in found]

    def _standard(self, table: Table) -> Floats:
        scores = self.scaling.apply(table.cells.take(self.numeric, axis=1))
        return scores / np.hypot(1, scores / MAX_DEVIATIONS)

    def _with_numbers(self, table: Table, numbers: Floats) -> Table:
        cells = table.cells.copy()
        cells[:, self.numeric] = numbers
        return Table(table.schema, cells)


def fit_coordinates(table: Table, weights: Floats) -> Coordinates:
    numeric = np.flatnonzero(~table.schema.is_nominal)
    scaling = fit_scaling(table.cells[:, numeric], weights, "standard")
    unranked = Coordinates(numeric, scaling, np.empty(0))
    known = (cells[~np.isnan(cells)] for cells in unranked._standard(table).T)
    # Of a small table, plain quantiles would be the whole column.
    smoothed = (smoothed_values(cells) if len(cells) else np.zeros(1) for cells in known)
    knots = [np.quantile(cells, _LEVELS, method="nearest") for cells in smoothed]
    return replace(unranked, knots=np.reshape(knots, (len(numeric), len(_LEVELS))))
