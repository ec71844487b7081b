"""Imputing missing values with each column's mean or mode."""

from typing import Any, Self

import numpy as np

from secondguess.runtime.arrays import Floats
from secondguess.table.encoding import encode
from secondguess.table.estimator import TableTransformer
from secondguess.table.examples import encode_weights
from secondguess.table.table import Table


def typical_cells(table: Table, weights: Floats) -> Floats:
    """Each column's weighted mean, or its mode (the first declared on ties); 0 if it is empty."""
    typical = np.zeros(len(table.schema))
    for position, column in enumerate(table.schema):
        cells = table.cells[:, position]
        known = ~np.isnan(cells)
        cells, counts = cells[known], weights[known]
        if column.is_nominal and not column.values:
            typical[position] = np.nan
        elif column.is_nominal:
            typical[position] = np.bincount(cells.astype(np.intp), counts, minlength=1).argmax()
        elif counts.any():
            typical[position] = _mean(cells, counts)
    return typical


def _mean(numbers: Floats, weights: Floats) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        # Summed in row order, as Weka does: a mean that lands on a bin's edge must not move.
        mean = np.cumsum(numbers * weights)[-1] / weights.sum()
        if not np.isfinite(mean):
            mean = np.clip(
                2 * (numbers / 2 @ (weights / weights.sum())), min(numbers), max(numbers)
            )
    return mean


def fill_missing(table: Table, fills: Floats) -> Table:
    return Table(table.schema, np.where(np.isnan(table.cells), fills, table.cells))


class MeanModeImputer(TableTransformer):
    """Fill missing values with a numeric column's mean, or a categorical column's mode.

    A category that was not seen in training counts as missing.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's weighted mean or mode. ``y`` is ignored."""
        table = encode(X)
        self.fills_ = typical_cells(table, encode_weights(sample_weight, len(table)))
        return self._fitted_on(table)

    def _transform(self, table: Table) -> Table:
        return fill_missing(table.conform(self.schema_), self.fills_)
