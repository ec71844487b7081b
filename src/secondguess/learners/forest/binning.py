"""Cells as small whole numbers, found once and shared by all the trees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import in_threads
from secondguess.table.table import Table

# Below this many rows, a column is ranked in less time than a thread takes to start.
_ROWS_WORTH_THREADS = 5_000
# Bins of this size stay near the processor, however they are laid out.
_CACHE_BYTES = 2**22


class Binned(NamedTuple):
    """Bin 0 holds the missing values; every other value has its own bin, so nothing is lost."""

    bins: NDArray[np.uint32]  # (columns, rows)
    by_row: NDArray[np.uint32]  # The same as (rows, columns), or no rows if the table is small.
    is_nominal: NDArray[np.uint8]  # Numba cannot read a boolean through a pointer.
    # The number in bin b of a numeric column c is levels[level_starts[c] + b].
    levels: Floats
    level_starts: Indices
    last_bins: Indices  # By column.
    n_columns: int
    n_rows: int
    has_rows: bool  # In ``by_row``.


def bin_table(table: Table, n_jobs: int | None = None) -> Binned:
    """Replace numbers by their ranks, and nominal values by their positions, counting from 1."""
    is_nominal = table.schema.is_nominal
    bins = np.empty(table.cells.shape[::-1], dtype=np.uint32)

    def bin_column(position: int) -> Floats:
        if is_nominal[position]:
            bins[position] = table.codes(position) + 1
            return np.empty(0)
        # Cells are finite, so missing values can sort first as minus infinity.
        cells = np.append(np.fmax(table.cells[:, position], -np.inf), -np.inf)
        levels, ranks = np.unique(cells, return_inverse=True)
        bins[position] = ranks[:-1]
        return levels

    n_jobs = n_jobs if len(table) >= _ROWS_WORTH_THREADS else None
    levels = [np.empty(0), *in_threads(bin_column, range(len(bins)), n_jobs)]
    starts = np.cumsum([len(column) for column in levels], dtype=np.intp)
    by_row = bins.T[: len(table) if bins.nbytes > _CACHE_BYTES else 0].copy()
    return Binned(
        bins,
        by_row,
        is_nominal.view(np.uint8),
        np.concatenate(levels),
        starts,
        last_bins=bins.max(axis=1).astype(np.intp),
        n_columns=len(bins),
        n_rows=len(table),
        has_rows=len(by_row) > 0,
    )
