"""Sending rows down trees.

Rows go down together: each split partitions the rows that reach it, without branches, so a split
is read once however many rows it meets.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.learners.forest.compiling import i64, inner_kernel, outer_kernel, u64
from secondguess.learners.forest.trees import (
    COLUMN,
    LEFT,
    MISSING_LEFT,
    N_SHARES,
    N_SPLITS,
    N_SUBSETS,
    RIGHT,
    ROOT,
    RULE,
    Trees,
)
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.table.schema import Schema
from secondguess.table.table import Table


class Descent(NamedTuple):
    """Rows on their way down a tree."""

    cells: Floats  # (columns, rows)
    rows: NDArray[np.uint32]  # Each node owns a stretch.
    spare: NDArray[np.uint32]
    pending: Indices  # The stack of nodes still to visit.
    listed: Mask  # By bin: whether the current nominal split lists it.


class Trial(NamedTuple):
    """How trees do on their out-of-bag rows, had nodes below each of some sizes been leaves."""

    min_splits: Indices  # The sizes, largest first.
    stride: int  # The sums follow every such row.
    sums: Floats  # (followed rows, sizes, classes): the trees' probabilities,
    squares: Floats  # (followed rows, sizes): and each tree's Σ probability².
    credits: Floats  # By column: what its splits added to the probability of the true class.


def by_column(table: Table) -> Floats:
    """The cells in the shape (columns, rows), which descents can share."""
    return np.ascontiguousarray(table.cells.T)


def new_descent(cells: Floats, schema: Schema) -> Descent:
    n_rows = cells.shape[1]
    return Descent(
        cells,
        rows=np.empty(n_rows, dtype=np.uint32),
        spare=np.empty(n_rows, dtype=np.uint32),
        pending=np.empty((n_rows + 1, 4), dtype=np.intp),
        listed=np.zeros(schema.n_values.max(initial=0) + 1, dtype=bool),
    )


@inner_kernel
def _partition(
    d: Descent, start: int, end: int, trees: Trees, split: int, first_subset: int
) -> int:
    """Put the rows that go left first, and give the place where the others start."""
    cells, rule = d.cells[trees.splits[split, COLUMN]], trees.splits[split, RULE]
    middle = start
    if rule < 0:
        threshold, missing_left = trees.thresholds[split], rule == MISSING_LEFT
        for i in range(start, end):
            row = d.rows[u64(i)]
            d.rows[u64(middle)] = d.spare[u64(i - middle)] = row
            middle += (cells[row] <= threshold) | (missing_left & (cells[row] != cells[row]))
    else:
        at = first_subset + rule + 1
        for i in range(at, at + trees.subsets[at - 1]):
            d.listed[u64(trees.subsets[u64(i)])] = True
        for i in range(start, end):
            row = d.rows[u64(i)]
            d.rows[u64(middle)] = d.spare[u64(i - middle)] = row
            middle += d.listed[u64(int(cells[row] if cells[row] > -1.0 else -1.0) + 1)]
        for i in range(at, at + trees.subsets[at - 1]):
            d.listed[u64(trees.subsets[u64(i)])] = False
    for i in range(middle, end):
        d.rows[u64(i)] = d.spare[u64(i - middle)]
    return middle


@inner_kernel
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
            sums[rows[i], u64(label)] += share


@outer_kernel
def add_leaves(trees: Trees, d: Descent, bags: Floats, votes: bool, sums: Floats) -> None:
    """Add each row's leaves, as probabilities or as votes, to ``sums``: (rows, classes).

    ``bags`` is empty, or (trees, rows): then a row meets only the trees where it had no weight.
    """
    n_rows, n_classes = sums.shape
    first_split, first_subset, first_share = 0, 0, 0
    for tree in range(len(trees.sizes)):
        link, start, end, n_pending = i64(trees.sizes[tree, ROOT]), 0, 0, 0
        for row in range(n_rows):
            d.rows[u64(end)] = row
            end += len(bags) == 0 or bags[tree, row] == 0
        while True:
            if link >= 0:
                split = first_split + link
                middle = _partition(d, start, end, trees, split, first_subset)
                top = d.pending[n_pending]
                top[0], top[1] = trees.splits[split, RIGHT], end
                n_pending += start < middle < end
                link = i64(trees.splits[split, LEFT if middle > start else RIGHT])
                end = middle if middle > start else end
                continue
            if ~link < n_classes:
                for i in range(start, end):
                    sums[d.rows[u64(i)], u64(~link)] += 1.0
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


@inner_kernel
def _weigh_node(
    rows: NDArray[np.uint32], y: Codes, amounts: Floats, bag: Floats, shares: Floats
) -> int:
    """Find the class shares of a node's in-bag rows, and count those rows."""
    weight, n_in_bag = 0.0, 0
    for c in range(len(shares)):
        shares[c] = 0.0
    for i in range(len(rows)):
        shares[u64(y[rows[i]])] += bag[rows[i]] * amounts[rows[i]]
        weight += bag[rows[i]]
        n_in_bag += bag[rows[i]] > 0
    for c in range(len(shares)):
        shares[c] /= weight
    return n_in_bag


@inner_kernel
def _add_as_leaf(rows: NDArray[np.uint32], shares: Floats, out: Trial, size: int) -> None:
    square = 0.0
    for c in range(len(shares)):
        square += shares[c] * shares[c]
    for i in range(len(rows)):
        slot, skipped = divmod(rows[i], np.uint32(out.stride))
        if not skipped:
            out.squares[slot, size] += square
            for c in range(len(shares)):
                out.sums[slot, size, c] += shares[c]


@outer_kernel
def try_trees(
    trees: Trees,
    d: Descent,
    y: Codes,
    amounts: Floats,
    weights: Floats,
    bags: Floats,
    shares: Floats,
    out: Trial,
) -> None:
    """Send down all the training rows: in-bag ones give each node its shares; the rest judge."""
    first_split, first_subset = 0, 0
    for tree in range(len(trees.sizes)):
        bag, link = bags[tree], i64(trees.sizes[tree, ROOT])
        for row in range(len(y)):
            d.rows[row] = row
        start, end, size, parent_column, n_pending = 0, len(y), 0, -1, 0
        while True:
            n_in_bag = _weigh_node(d.rows[start:end], y, amounts, bag, shares)
            n_out, credit = 0, 0.0
            for i in range(start, end):
                judge = d.spare[u64(n_out)] = d.rows[u64(i)]
                n_out += bag[judge] == 0
            for i in range(n_out):
                credit += weights[d.spare[i]] * amounts[d.spare[i]] * shares[u64(y[d.spare[i]])]
            if parent_column >= 0:
                out.credits[parent_column] += credit
            while size < len(out.min_splits) and (link < 0 or n_in_bag < out.min_splits[size]):
                _add_as_leaf(d.spare[:n_out], shares, out, size)
                size += 1
            if size < len(out.min_splits) and n_out:
                split, top = first_split + link, d.pending[n_pending]
                parent_column = i64(trees.splits[split, COLUMN])
                out.credits[parent_column] -= credit
                top[0], top[1], top[2] = trees.splits[split, RIGHT], end, size
                top[3], n_pending = parent_column, n_pending + 1
                end = _partition(d, start, end, trees, split, first_subset)
                link = i64(trees.splits[split, LEFT])
            elif n_pending:
                n_pending -= 1
                top = d.pending[n_pending]
                link, start, end, size, parent_column = top[0], end, top[1], top[2], top[3]
            else:
                break
        first_split += trees.sizes[tree, N_SPLITS]
        first_subset += trees.sizes[tree, N_SUBSETS]
