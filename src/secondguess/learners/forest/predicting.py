"""Sending rows down trees: in a kernel, or in NumPy for jobs too small to compile for.

Rows go down together: each split partitions the rows that reach it, without branches, so a split
is read once however many rows it meets.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.learners.forest.primitives import (
    as_pointers,
    i64,
    inner_kernel,
    outer_kernel,
)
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
    leaf_votes,
)
from secondguess.learners.forest.workspace import Unsigned
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.kernels import hot_loop
from secondguess.table.schema import Schema
from secondguess.table.table import Table

_ROWS_IN_CACHE = 64


def seconds_by_level(trees: Trees, descent: Any, bags: Floats, votes: bool, out: Floats) -> float:
    return 1e-3 + 6e-7 * len(trees.sizes) * len(out) + 5e-8 * len(trees.splits)


def add_leaves_by_level(trees: Trees, descent: Any, bags: Floats, votes: bool, out: Floats) -> None:
    """Each sum gets its terms in the order of the trees, as it does in the kernel."""
    tree, row = np.nonzero(bags == 0 if len(bags) else np.ones((len(trees.sizes), len(out))))
    firsts = np.cumsum(trees.sizes, axis=0) - trees.sizes
    leaves = ~_leaves_reached(trees, firsts, descent.cells.T, tree, row)

    # A leaf of one class is taken as a mixed leaf that stands before all the others.
    width = out.shape[1]
    classes: Indices = np.append(~np.arange(width), trees.classes)
    shares = np.append(np.ones(width), leaf_votes(trees) if votes else trees.shares)
    starts = np.where(leaves < width, leaves, leaves + firsts[tree, N_SHARES])
    lasts = np.flatnonzero(classes < 0)
    lengths = lasts[np.cumsum(classes < 0)[starts] - (classes[starts] < 0)] + 1 - starts
    places = _ranges(starts, lengths)
    labels = np.maximum(classes, ~classes)[places]
    np.add.at(out.reshape(-1), np.repeat(row * width, lengths) + labels, shares[places])


def _leaves_reached(
    trees: Trees, firsts: Indices, cells: Floats, tree: Indices, row: Indices
) -> Indices:
    """Each pair of a tree and a row takes a step down at once, until all stand at leaves."""
    columns, rules = trees.splits.T[:2].astype(np.intp)
    # A nominal split and one of the bins that it lists, as one number.
    nominal = np.flatnonzero(rules >= 0)
    heads = rules[nominal] + np.repeat(firsts[:, N_SUBSETS], trees.sizes[:, N_SPLITS])[nominal]
    counts, n_bins = trees.subsets[heads], int(trees.subsets.max(initial=0)) + 2
    listed = np.repeat(nominal * n_bins, counts) + trees.subsets[_ranges(heads + 1, counts)]

    links, first_split = trees.sizes[tree, ROOT].astype(np.intp), firsts[tree, N_SPLITS]
    moving = np.flatnonzero(links >= 0)
    while len(moving):
        split = first_split[moving] + links[moving]
        cell, rule = cells[columns[split], row[moving]], rules[split]
        goes_left = np.where(np.isnan(cell), rule == MISSING_LEFT, cell <= trees.thresholds[split])
        by_bin = np.flatnonzero(rule >= 0)
        bins = np.minimum(np.fmax(cell[by_bin], -1) + 1, n_bins - 1).astype(np.intp)
        goes_left[by_bin] = np.isin(split[by_bin] * n_bins + bins, listed)
        links[moving] = reached = trees.splits[split, np.where(goes_left, LEFT, RIGHT)]
        moving = moving[reached >= 0]
    return links


def _ranges(starts: Indices, lengths: Any) -> Indices:
    """The numbers from each start, as many as its length, end to end."""
    return np.repeat(starts + lengths - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


class Descent(NamedTuple):
    """Rows on their way down a tree."""

    cells: Floats  # (rows, columns)
    n_values: Codes  # By column.
    n_rows: int
    n_columns: int
    # The cells in half the room, as (columns, rows): zero if missing, a category's bin, or a number
    # rounded to its ``_key``. Then one more place, which is set once the others are.
    keys: Unsigned
    rows: Unsigned  # In two halves: a node owns a stretch of one, its children the other.
    pending: Indices  # The stack of nodes still to visit.
    listed: NDArray[np.uint8]  # By bin: whether the current nominal split lists it.


def new_descent(table: Table, schema: Schema) -> Descent:
    (n_rows, n_columns), n_values = table.cells.shape, schema.n_values
    keys = np.empty(table.cells.size + 1, dtype=np.uint32)
    keys[-1] = 0
    return Descent(
        table.cells,
        n_values,
        n_rows,
        n_columns,
        keys,
        rows=np.empty(2 * n_rows, dtype=np.uint32),
        pending=np.empty((n_rows + 1, 7), dtype=np.intp),
        listed=np.zeros(n_values.max(initial=0) + 1, dtype=np.uint8),
    )


@inner_kernel
def _key(number: float) -> int:
    """Above zero, and in the order of the numbers, though near ones can tie."""
    bits = i64(np.float32(np.float32(number) + np.float32(0)).view(np.int32))  # -0 becomes 0.
    return (bits ^ (bits >> 63 | 2**31)) & (2**32 - 1)


@hot_loop
def fill_keys(d: Descent) -> None:
    if d.keys[d.n_rows * d.n_columns]:
        return
    for first in range(0, d.n_rows, _ROWS_IN_CACHE):
        for column in range(d.n_columns):
            is_nominal = d.n_values[column] > 0
            for row in range(first, min(first + _ROWS_IN_CACHE, d.n_rows)):
                cell = d.cells[row * d.n_columns + column]
                key = i64(cell if cell > -1.0 else -1.0) + 1 if is_nominal else _key(cell)
                d.keys[column * d.n_rows + row] = key * (cell == cell)
    d.keys[d.n_rows * d.n_columns] = 1


@inner_kernel
def partition(
    d: Descent, start: int, count: int, trees: Trees, split: int, first_subset: int
) -> tuple[int, int]:
    """Copy a stretch to the other half, left rows first. Gives its start, and their count."""
    to = start + d.n_rows if start < d.n_rows else start - d.n_rows
    column, rule = trees.splits[4 * split + COLUMN], trees.splits[4 * split + RULE]
    first, left, last = column * d.n_rows, to, count - 1
    # A row is written at both ends. The end where it does not belong is overwritten later.
    if rule < 0:
        threshold = trees.thresholds[split]
        cut, lowest = _key(threshold), i64(rule != MISSING_LEFT)
        for i in range(count):
            row = d.rows[left] = d.rows[last + left - i] = d.rows[start + i]
            key = i64(d.keys[first + row])
            if key == cut:
                left += d.cells[row * d.n_columns + column] <= threshold
            else:  # Below ``lowest``, missing values wrap round to the top.
                left += i64(np.uint64(key - lowest) < np.uint64(cut - lowest))
    else:
        at = first_subset + rule + 1
        for i in range(trees.subsets[at - 1]):
            d.listed[trees.subsets[at + i]] = 1
        for i in range(count):
            row = d.rows[left] = d.rows[last + left - i] = d.rows[start + i]
            left += d.listed[d.keys[first + row]]
        for i in range(trees.subsets[at - 1]):
            d.listed[trees.subsets[at + i]] = 0
    return to, left - to


@inner_kernel
def _add_mixed_leaf(
    d: Descent,
    start: int,
    count: int,
    trees: Trees,
    first: int,
    votes: bool,
    sums: Floats,
    width: int,
) -> None:
    """Add a leaf's shares, or its one vote, which classes that tie share equally."""
    at, largest, n_largest, is_last = first, 0.0, 0, not votes
    while not is_last:
        if trees.shares[at] > largest:
            largest, n_largest = trees.shares[at], 0
        n_largest += trees.shares[at] == largest
        at, is_last = at + 1, trees.classes[at] < 0
    at, is_last = first, False
    while not is_last:
        is_last = trees.classes[at] < 0
        label = ~trees.classes[at] if is_last else trees.classes[at]
        share = (trees.shares[at] == largest) / n_largest if votes else trees.shares[at]
        for i in range(count):
            sums[d.rows[start + i] * width + label] += share
        at += 1


@outer_kernel(twin=add_leaves_by_level, python_seconds=seconds_by_level)
def add_leaves(forest: Trees, descent: Descent, bags: Floats, votes: bool, out: Floats) -> None:
    """Add each row's leaves, as probabilities or as votes, to ``out``: (rows, labels).

    ``bags`` is empty, or (trees, rows): then a row meets only the trees where it had no weight.
    """
    trees, d, (weights, sums) = as_pointers(forest), as_pointers(descent), as_pointers((bags, out))
    first_split, first_subset, first_share, width = 0, 0, 0, out.shape[1]
    fill_keys(d)
    for tree in range(len(forest.sizes)):
        link, start, count, top = i64(trees.sizes[4 * tree + ROOT]), 0, 0, 0
        for row in range(d.n_rows):
            d.rows[count] = row
            count += len(bags) == 0 or weights[tree * d.n_rows + row] == 0
        while True:
            while link >= 0:
                split = first_split + link
                start, n_left = partition(d, start, count, trees, split, first_subset)
                d.pending[top] = trees.splits[4 * split + RIGHT]
                d.pending[top + 1], d.pending[top + 2] = start + n_left, count - n_left
                top += 3 * ((n_left > 0) & (n_left < count))
                link = i64(trees.splits[4 * split + (LEFT if n_left else RIGHT)])
                count = n_left or count
            if ~link < width:
                for i in range(count):
                    sums[d.rows[start + i] * width + ~link] += 1.0
            else:
                first = first_share + ~link - width
                _add_mixed_leaf(d, start, count, trees, first, votes, sums, width)
            if not top:
                break
            top -= 3
            link, start, count = d.pending[top], d.pending[top + 1], d.pending[top + 2]
        first_split += trees.sizes[4 * tree + N_SPLITS]
        first_subset += trees.sizes[4 * tree + N_SUBSETS]
        first_share += trees.sizes[4 * tree + N_SHARES]
