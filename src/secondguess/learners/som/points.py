"""Rows as points, and the unit nearest to each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.parallel import in_threads
from secondguess.table.design import Design
from secondguess.table.table import Table

# A missing cell counts this much of a known one: just enough to place a row with nothing else.
MISSING_WEIGHT = 1e-3
# Distances are taken for this many pairs of a row and a unit at once, which fits a cache.
PAIRS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Points:
    """``cells`` is imputed. ``trust`` is each cell's weight, or None if none was missing."""

    cells: Floats
    trust: Floats | None

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Indices | slice) -> "Points":
        return Points(self.cells[rows], None if self.trust is None else self.trust[rows])

    def terms(self, dtype: Any = np.float64) -> np.ndarray:
        """``[ trust × cells | trust ]``, with one column of ones for the trust if there is none.

        Their sums give a unit's mean, and their product with ``unit_terms`` gives distances.
        """
        if self.trust is None:
            return np.column_stack([self.cells, np.ones(len(self))]).astype(dtype, copy=False)
        return np.hstack([self.trust * self.cells, self.trust], dtype=dtype)

    def distances(self, others: Floats) -> Floats:
        """From each row to its own counterpart."""
        squares = (self.cells - others) ** 2
        return np.sqrt((squares if self.trust is None else squares * self.trust).sum(axis=1))


def as_points(design: Design, table: Table) -> Points:
    """Two rows that differ in a category are √2 apart, as standardised numbers usually are."""
    with np.errstate(over="ignore"):
        cells = design.dense(table).clip(-1e15, 1e15)
    cells *= _stretches(design)
    missing = np.isnan(table.cells)[:, design.sources]
    return Points(cells, np.where(missing, MISSING_WEIGHT, 1.0) if missing.any() else None)


def as_cells(design: Design, units: Floats, position: int) -> Floats:
    """The way back, for one column: each unit's number, or the code of its likeliest category."""
    if position in design.numeric:
        at = design.numeric.tolist().index(position)
        spread = np.nan_to_num(design.scaling.spread[at], posinf=0)
        return design.scaling.centre[at] + spread * units[..., at]
    slots = design.slots[design.nominal.tolist().index(position)][:-1]
    shares = np.where(slots >= 0, (units / _stretches(design))[..., slots], 0)
    if np.count_nonzero(slots >= 0) == 1:  # Two categories share one indicator.
        shares[..., np.argmax(slots < 0)] = 1 - shares.sum(axis=-1)
    return shares.argmax(axis=-1).astype(np.float64)


def _stretches(design: Design) -> Floats:
    """√2 for a column of two categories, which has one indicator where others have one each."""
    is_lone = np.bincount(design.sources)[design.sources] == 1
    is_lone[: len(design.numeric)] = False
    return np.where(is_lone, np.sqrt(2), 1.0)


def unit_terms(units: Floats, like: np.ndarray) -> np.ndarray:
    """With rows' terms, these give squared distances, less a part that all units share."""
    squares = units**2
    if like.shape[1] == units.shape[1] + 1:
        squares = squares.sum(axis=1, keepdims=True)
    return np.vstack([-2 * units.T, squares.T], dtype=like.dtype)


def nearest_units(terms: np.ndarray, units: Floats, n_jobs: int | None = None) -> Indices:
    theirs, size = unit_terms(units, terms), PAIRS_AT_ONCE // len(units)
    if len(terms) <= size:
        return (terms @ theirs).argmin(axis=1)
    chunks = (terms[rows] for rows in batch_slices(len(terms), size))
    return np.concatenate(list(in_threads(lambda x: (x @ theirs).argmin(axis=1), chunks, n_jobs)))
