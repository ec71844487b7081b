"""Feature crosses: columns whose joint values explain what trees miss, like day and airport."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.table.table import Table

_BINS = 24
_MAX_COLUMNS = 4
# How many of the best crossings of each size are tried with one more column.
_BEAM = 4
# An effect must stand this many standard errors clear of chance.
_MIN_Z_SCORE = 5.0


@dataclass(frozen=True, eq=False)
class Axis:
    """A column as codes below ``size``, with 0 for missing. Numbers are cut at the ``edges``."""

    column: int
    size: int
    edges: Floats | None

    def codes(self, table: Table) -> Codes | Indices:
        if self.edges is None:
            return table.codes(self.column) + 1
        cells = table.cells[:, self.column]
        return np.where(np.isnan(cells), 0, np.searchsorted(self.edges, cells) + 1)


@dataclass(frozen=True, eq=False)
class Crossing:
    axes: tuple[Axis, ...]

    def keys(self, table: Table) -> Indices:
        """A number for each row, the same for rows of the same cell."""
        return _keys([axis.codes(table) for axis in self.axes], self.axes)


def axis_of(table: Table, column: int) -> Axis:
    if table.schema[column].is_nominal:
        return Axis(column, len(table.schema[column].values) + 1, None)
    cells = table.cells[:, column]
    known = cells[~np.isnan(cells)]
    levels = np.arange(1, _BINS) / _BINS
    edges = np.unique(np.quantile(known, levels, method="lower")) if len(known) else known
    return Axis(column, len(edges) + 2, edges)


def find_crossings(table: Table, axes: list[Axis], residuals: Floats, limit: int) -> list[Crossing]:
    """Greedily, the crossings that best explain held-out residuals of shape (rows, classes)."""
    codes = {axis: axis.codes(table) for axis in axes}
    cells: dict[tuple[Axis, ...], _Cells] = {}
    candidates = [*combinations(axes, 1), *combinations(axes, 2)]
    while candidates:
        level = {
            crossed: _Cells(_keys([codes[axis] for axis in crossed], crossed), residuals)
            for crossed in candidates
            if math.prod(axis.size for axis in crossed) < 2**62
        }
        best = sorted(level, key=lambda crossed: -level[crossed].z_score)[:_BEAM]
        cells |= {crossed: found for crossed, found in level.items() if found.gain > 0}
        candidates = list(
            dict.fromkeys(
                tuple(other for other in axes if other in crossed or other is axis)
                for crossed in best
                for axis in axes
                if axis not in crossed and len(crossed) == len(candidates[-1]) < _MAX_COLUMNS
            )
        )

    chosen: list[Crossing] = []
    while cells and len(chosen) < limit:
        crossed = max(cells, key=lambda crossed: cells[crossed].gain)
        chosen.append(Crossing(crossed))
        residuals = residuals - cells.pop(crossed).effect(residuals)
        cells = {crossed: found for crossed, found in cells.items() if found.weigh(residuals) > 0}
    return chosen


def _keys(codes: list[Codes | Indices], axes: tuple[Axis, ...]) -> Indices:
    return np.asarray(np.ravel_multi_index(codes, [axis.size for axis in axes]))


class _Cells:
    """Rows grouped by key, and how much of their residuals the rows of a group share."""

    def __init__(self, keys: Indices, residuals: Floats) -> None:
        self.places = pd.factorize(keys)[0].astype(np.int32)
        self.sizes = np.bincount(self.places)
        self.weigh(residuals)

    def weigh(self, residuals: Floats) -> float:
        """The squared error that knowing the cell should save, or 0 if it may be chance."""
        squares = np.square(residuals).sum(axis=1)
        own = np.bincount(self.places, squares)
        # Products of different rows in one cell, which average zero unless the cell has an effect.
        shared = ((np.square(self._sums(residuals)).sum(axis=1) - own) / self.sizes).sum()
        variance = 2 * ((own**2 - np.bincount(self.places, squares**2)) / self.sizes**2).sum()
        self.z_score = float(shared / np.sqrt(max(variance, 1e-12)))
        self.gain = 0.0
        if self.z_score > _MIN_Z_SCORE:
            others = self.sizes - 1
            signal = shared / others.sum()
            self.shrinkage = squares.mean() / signal
            self.gain = float(signal * self.sizes @ (others / (others + self.shrinkage)))
        return self.gain

    def effect(self, residuals: Floats) -> Floats:
        """Each row's residuals as predicted by the other rows of its cell."""
        others = self._sums(residuals)[self.places] - residuals
        return others / (self.sizes[self.places] - 1 + self.shrinkage)[:, None]

    def _sums(self, residuals: Floats) -> Floats:
        return np.column_stack([np.bincount(self.places, column) for column in residuals.T])
