"""Sending rows down trees.

Rows go down together: each split partitions the rows that reach it, without branches, so a split
is read once however many rows it meets.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.arrays import Floats, Indices, Mask
from secondguess.ensembles.forest.trees import (
    COLUMN,
    GAPS_LEFT,
    LEFT,
    N_SHARES,
    N_SPLITS,
    N_SUBSETS,
    RIGHT,
    ROOT,
    RULE,
    Trees,
)
from secondguess.kernels import kernel
from secondguess.table.table import Table

_inner = kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
_u = np.uint64  # An unsigned index needs no test for wrapping round.


class _Descent(NamedTuple):
    """Rows on their way down a tree."""

    cells: Floats  # (columns, rows)
    rows: NDArray[np.uint32]  # Each node owns a stretch.
    spare: NDArray[np.uint32]
    pending: Indices  # The stack of nodes still to visit.
    listed: Mask  # By bin: whether the current nominal split lists it.


def _descent(table: Table) -> _Descent:
    return _Descent(
        cells=np.ascontiguousarray(table.cells.T),
        rows=np.empty(len(table), dtype=np.uint32),
        spare=np.empty(len(table), dtype=np.uint32),
        pending=np.empty((len(table) + 1, 4), dtype=np.intp),
        listed=np.zeros(table.schema.n_values.max(initial=0) + 1, dtype=bool),
    )


def sum_leaves(
    trees: Trees, table: Table, n_classes: int, votes: bool, bags: Floats | None = None
) -> Floats:
    """For each row, the sum of its leaves' probabilities or votes, of shape (rows, classes).

    With ``bags``, of shape (trees, rows), a row meets only the trees in which it had no weight.
    """
    sums = np.zeros((len(table), n_classes))
    _sum_leaves(trees, _descent(table), np.empty((0, 0)) if bags is None else bags, votes, sums)
    return sums


@_inner
def _partition(
    d: _Descent, start: int, end: int, trees: Trees, split: int, first_subset: int
) -> int:
    """Put the rows that go left first, and give the place where the others start."""
    cells, rule = d.cells[trees.splits[split, COLUMN]], trees.splits[split, RULE]
    middle = start
    if rule < 0:
        threshold, gaps_left = trees.thresholds[split], rule == GAPS_LEFT
        for i in range(start, end):
            row = d.rows[_u(i)]
            d.rows[_u(middle)] = d.spare[_u(i - middle)] = row
            middle += (cells[row] <= threshold) | (gaps_left & (cells[row] != cells[row]))
    else:
        at = first_subset + rule + 1
        for i in range(at, at + trees.subsets[at - 1]):
            d.listed[_u(trees.subsets[_u(i)])] = True
        for i in range(start, end):
            row = d.rows[_u(i)]
            d.rows[_u(middle)] = d.spare[_u(i - middle)] = row
            middle += d.listed[_u(int(cells[row] if cells[row] > -1.0 else -1.0) + 1)]
        for i in range(at, at + trees.subsets[at - 1]):
            d.listed[_u(trees.subsets[_u(i)])] = False
    for i in range(middle, end):
        d.rows[_u(i)] = d.spare[_u(i - middle)]
    return middle


@_inner
def _add_mixed_leaf(
    rows: NDArray[np.uint32], trees: Trees, first: int, votes: bool, sums: Floats
) -> None:
    """Add a leaf's shares, or its one vote, which classes that tie share equally."""
    last, largest, n_largest = first, 0.0, 0
    while trees.classes[last] >= 0:
        last += 1
    if votes:
        for at in range(first, last + 1):
            if trees.shares[at] > largest:
                largest, n_largest = trees.shares[at], 0
            n_largest += trees.shares[at] == largest
    for at in range(first, last + 1):
        label = trees.classes[at] if at < last else ~trees.classes[at]
        share = (trees.shares[at] == largest) / n_largest if votes else trees.shares[at]
        for i in range(len(rows)):
            sums[rows[i], _u(label)] += share


@kernel(_nrt=False)
def _sum_leaves(trees: Trees, d: _Descent, bags: Floats, votes: bool, sums: Floats) -> None:
    n_rows, n_classes = sums.shape
    first_split, first_subset, first_share = 0, 0, 0
    for tree in range(len(trees.sizes)):
        link, start, end, n_pending = np.int64(trees.sizes[tree, ROOT]), 0, 0, 0
        for row in range(n_rows):
            d.rows[_u(end)] = row
            end += len(bags) == 0 or bags[tree, row] == 0
        while True:
            if link >= 0:
                split = first_split + link
                middle = _partition(d, start, end, trees, split, first_subset)
                top = d.pending[n_pending]
                top[0], top[1] = trees.splits[split, RIGHT], end
                n_pending += start < middle < end
                link = np.int64(trees.splits[split, LEFT if middle > start else RIGHT])
                end = middle if middle > start else end
                continue
            if ~link < n_classes:
                for i in range(start, end):
                    sums[d.rows[_u(i)], _u(~link)] += 1.0
            else:
                first = first_share + ~link - n_classes
                _add_mixed_leaf(d.rows[start:end], trees, first, votes, sums)
            if not n_pending:
                break
            n_pending -= 1
            link, start, end = d.pending[n_pending, 0], end, d.pending[n_pending, 1]
        first_split += trees.sizes[tree, N_SPLITS]
        first_subset += trees.sizes[tree, N_SUBSETS]
        first_share += trees.sizes[tree, N_SHARES]
