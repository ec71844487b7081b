"""The table as the growing kernels read it: each cell's rank in its column, and ranks' bins."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from secondguess.learners.forest.primitives import after, four_bytes, i64, inner_kernel
from secondguess.learners.forest.workspace import N_BINS
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import in_threads
from secondguess.table.table import Table

# Below this many rows, a column is ranked in less time than a thread takes to start.
_ROWS_WORTH_THREADS = 5_000
# Ranks of this size stay near the processor, however they are laid out.
_CACHE_BYTES = 2**19
# A node with less than one row in so many finds more of its ranks in the cache by row.
_SPARSE = 64
# Hashing ranks a column sooner than sorting does, if so many of its cells mostly repeat.
_PROBED_CELLS = 1024

_ONE = 2**32  # In fixed point.
# A range of too many ranks is cut into equal steps, and those are merged into bins that are narrow
# at the ends. With equal bins, useless columns could not split off just a few rows, and would halve
# nodes instead. The first 64 steps are for short ranges, and are bins themselves.
_N_STEPS = 4096
_MERGED = np.arccos(1 - (2 * np.arange(_N_STEPS) + 1) / _N_STEPS) / np.pi * (N_BINS - 1) + 1
_BIN_OF_STEP = np.append(np.arange(N_BINS), _MERGED).astype(np.uint8)
_LAST_STEP_OF_BIN = N_BINS - 1 + np.searchsorted(_MERGED, np.arange(N_BINS) + 1)


class Steps(NamedTuple):
    """How a range of ranks is shared among the bins."""

    scale: int
    offset: int
    are_merged: bool


@inner_kernel
def bin_of(steps: Steps, rank: Any) -> Any:
    return _BIN_OF_STEP[np.uint64((rank * steps.scale + steps.offset) >> 32 & 0 - (rank != 0))]


@inner_kernel
def last_rank_in_bin(steps: Steps, at: int) -> int:
    step = _LAST_STEP_OF_BIN[at] if steps.are_merged else at
    return ((step + 1) * _ONE - 1 - steps.offset) // steps.scale


@inner_kernel
def steps_between(lowest: int, highest: int, equal: bool) -> Steps:
    """A bin for each rank if there is room. Or else bins are ``equal``, or narrow at the ends."""
    if highest - lowest < N_BINS - 1:
        return Steps(_ONE, (1 - lowest) * _ONE, False)
    if equal:
        scale = i64((N_BINS - 2) * _ONE / (highest - lowest))
        return Steps(scale, _ONE - lowest * scale, False)
    scale = i64((_N_STEPS - 1) * _ONE / (highest - lowest))
    return Steps(scale, N_BINS * _ONE - lowest * scale, True)


@inner_kernel
def steps_around(cut: int) -> Steps:
    """Bin 1 up to the cut, and bin 2 above it."""
    return Steps(1, 2 * _ONE - 1 - cut, False)


class Binned(NamedTuple):
    """Rank 0 is for missing values; every other value has its own rank, so nothing is lost.

    A numeric column of many values is stored a second time, as its bins over its whole range.
    """

    ranks: NDArray[np.uint8]  # Of one, two or four bytes each.
    # For each column's ranks and then its bins, as stored by column and then by row: the first byte
    # and the stride. In a small table, both layouts are the first.
    places: Indices
    is_nominal: NDArray[np.uint8]  # Numba cannot read a boolean through a pointer.
    # The number of rank r in a numeric column c is levels[level_starts[c] + r].
    levels: Floats
    level_starts: Indices
    last_ranks: Indices  # By column.
    most_categories: int
    n_columns: int
    n_rows: int


def bin_table(table: Table, n_jobs: int | None = None) -> Binned:
    """Replace numbers by their ranks, and nominal values by their positions, counting from 1."""
    is_nominal = table.schema.is_nominal

    def rank_column(position: int) -> tuple[Floats, int, list[NDArray[Any]]]:
        ranks: Any
        if is_nominal[position]:
            levels, ranks = np.empty(0), table.codes(position) + 1
        else:
            levels, ranks = _ranked(table.cells[:, position])
        last = int(ranks.max())
        stored = [ranks.astype(np.min_scalar_type(last))]
        if last >= N_BINS and not is_nominal[position]:
            stored.append(bin_of(steps_between(1, last, False), np.arange(last + 1))[ranks])
        return levels, last, stored

    n_jobs = n_jobs if len(table) >= _ROWS_WORTH_THREADS else None
    ranked = list(in_threads(rank_column, range(len(is_nominal)), n_jobs))
    levels = [np.empty(0), *(levels for levels, _, _ in ranked)]
    ranks, places = _packed([array for *_, stored in ranked for array in stored], len(table))
    starts = np.cumsum([0, *(len(stored) for *_, stored in ranked)])
    return Binned(
        ranks,
        places[np.column_stack([starts[:-1], starts[1:] - 1])],
        is_nominal.view(np.uint8),
        np.concatenate(levels),
        level_starts=np.cumsum([len(column) for column in levels], dtype=np.intp),
        last_ranks=np.array([last for _, last, _ in ranked], dtype=np.intp),
        most_categories=int(table.schema.n_values.max(initial=0)),
        n_columns=len(ranked),
        n_rows=len(table),
    )


def _ranked(cells: Floats) -> tuple[Floats, Indices]:
    """The number of each rank, and each cell's rank."""
    # Cells are finite, so missing values can sort first as minus infinity.
    cells = np.append(np.fmax(cells, -np.inf), -np.inf)
    probed = cells[:: len(cells) // _PROBED_CELLS + 1]
    if 2 * len(np.unique(probed)) < len(probed):
        ranks, levels = pd.factorize(cells, sort=True)
    else:
        levels, ranks = np.unique(cells, return_inverse=True)
    return levels, ranks[:-1]


def _packed(arrays: list[NDArray[Any]], n_rows: int) -> tuple[NDArray[np.uint8], Indices]:
    """The arrays' bytes, and each one's ``places``. By row, those of each size lie together."""
    sizes = np.array([array.itemsize for array in arrays], dtype=np.intp)
    by_column = np.column_stack([(np.cumsum(sizes) - sizes) * n_rows, sizes])
    by_row, parts, end = by_column.copy(), list(arrays), n_rows * sizes.sum()
    for size in np.unique(sizes) if end > _CACHE_BYTES else []:
        alike = np.flatnonzero(sizes == size)
        by_row[alike, 0], by_row[alike, 1] = end + size * np.arange(len(alike)), size * len(alike)
        parts.append(np.array([arrays[at] for at in alike]).T.ravel())
        end += parts[-1].nbytes
    spare = np.zeros(3, np.uint8)  # Each rank is read as four bytes.
    ranks = np.concatenate([*(part.view(np.uint8) for part in parts), spare])
    return ranks, np.hstack([by_column, by_row])


class Ranks(NamedTuple):
    """Where one column's ranks are."""

    first: NDArray[np.uint8]
    stride: int
    bits: int


@inner_kernel
def ranks_in(table: Binned, column: int, as_bins: bool, n_rows: int) -> Ranks:
    """In the layout that suits a node of so many rows."""
    by_column = 8 * column + 4 * as_bins
    at, size = by_column + 2 * (n_rows * _SPARSE < table.n_rows), table.places[by_column + 1]
    return Ranks(after(table.ranks, table.places[at]), table.places[at + 1], (1 << 8 * size) - 1)


@inner_kernel
def rank_of(ranks: Ranks, row: int) -> int:
    """The processors that Numba supports put the low byte first."""
    return four_bytes(ranks.first, ranks.stride * row) & ranks.bits
