"""The kernel that judges every node of a tree by the rows that the tree did not see."""

from typing import NamedTuple

from secondguess.learners.forest.compiling import as_pointers, i64, inner_kernel, outer_kernel
from secondguess.learners.forest.predicting import Descent, partition
from secondguess.learners.forest.trees import COLUMN, LEFT, N_SPLITS, N_SUBSETS, RIGHT, ROOT, Trees
from secondguess.runtime.arrays import Codes, Floats, Indices


class Trial(NamedTuple):
    """How trees do on their out-of-bag rows, had nodes below each of some sizes been leaves.

    With no sizes, it credits the columns instead.
    """

    places: Codes  # The rows' targets: see ``TreeTargets.as_vectors``.
    amounts: Floats
    width: int
    weights: Floats
    bags: Floats  # Each row's weight in each tree: (trees, rows).
    stride: int  # Every such row is followed.
    min_splits: Indices  # The sizes, largest first.
    mean: Floats  # Room for a node's answer.
    sums: Floats  # (followed rows, sizes, width + 1): answers, then their squared lengths.
    credits: Floats  # By column: what its splits added to the product of answer and target.


@inner_kernel
def _find_mean(d: Descent, start: int, count: int, t: Trial, bag: int) -> None:
    """The answer of a node with these in-bag rows, followed by its squared length."""
    weight, square = 0.0, 0.0
    for c in range(t.width):
        t.mean[c] = 0.0
    for i in range(count):
        row = d.rows[start + i]
        t.mean[t.places[row]] += t.bags[bag + row] * t.amounts[row]
        weight += t.bags[bag + row]
    for c in range(t.width):
        t.mean[c] /= weight
        square += t.mean[c] * t.mean[c]
    t.mean[t.width] = square


@outer_kernel
def try_trees(forest: Trees, descent: Descent, trial: Trial) -> None:
    """Send down the training rows: in-bag ones give each node its answer, and the rest judge."""
    trees, d, t = as_pointers(forest), as_pointers(descent), as_pointers(trial)
    first_split, first_subset, n_sizes = 0, 0, len(trial.min_splits)
    for tree in range(len(forest.sizes)):
        bag, link, n_in, n_out = tree * d.n_rows, i64(trees.sizes[4 * tree + ROOT]), 0, 0
        for row in range(d.n_rows):
            d.rows[n_in] = row
            n_in += t.bags[bag + row] > 0
        for row in range(0, d.n_rows, t.stride):
            d.rows[n_in + n_out] = row
            n_out += t.bags[bag + row] == 0
        inside, outside, size, column, top = 0, n_in, 0, -1, 0
        while True:
            credit, n_passed = 0.0, size
            while size < n_sizes and (link < 0 or n_in < t.min_splits[size]):
                size += 1
            if size > n_passed or not n_sizes:
                _find_mean(d, inside, n_in, t, bag)
                for i in range(n_out):
                    row = d.rows[outside + i]
                    credit += t.weights[row] * t.amounts[row] * t.mean[t.places[row]]
                    at = row // t.stride * n_sizes
                    for passed in range(n_passed, size):
                        for c in range(t.width + 1):
                            t.sums[(at + passed) * (t.width + 1) + c] += t.mean[c]
            if column >= 0:
                t.credits[column] += credit
            if link >= 0 and n_out and (size < n_sizes or not n_sizes):
                split = first_split + link
                column = i64(trees.splits[4 * split + COLUMN])
                t.credits[column] -= credit
                inside, n_left = partition(d, inside, n_in, trees, split, first_subset)
                d.pending[top], d.pending[top + 1], n_in = inside + n_left, n_in - n_left, n_left
                outside, n_left = partition(d, outside, n_out, trees, split, first_subset)
                d.pending[top + 2], d.pending[top + 3], n_out = (
                    outside + n_left,
                    n_out - n_left,
                    n_left,
                )
                d.pending[top + 4], d.pending[top + 5], d.pending[top + 6] = split, size, column
                link, top = i64(trees.splits[4 * split + LEFT]), top + 7
            elif top:
                top -= 7
                inside, n_in = d.pending[top], d.pending[top + 1]
                outside, n_out = d.pending[top + 2], d.pending[top + 3]
                link = i64(trees.splits[4 * d.pending[top + 4] + RIGHT])
                size, column = d.pending[top + 5], d.pending[top + 6]
            else:
                break
        first_split += trees.sizes[4 * tree + N_SPLITS]
        first_subset += trees.sizes[4 * tree + N_SUBSETS]
