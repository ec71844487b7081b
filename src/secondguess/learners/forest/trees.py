"""How fitted trees are stored: a few flat arrays, one tree after another."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices, within
from secondguess.table.schema import Schema

# The fields of a split.
COLUMN, RULE, LEFT, RIGHT = range(4)
# A numeric split's rule. A nominal split's rule is its place in ``subsets``.
MISSING_LEFT, MISSING_RIGHT = -1, -2
# The fields of a tree's row in ``sizes``.
ROOT, N_SPLITS, N_SUBSETS, N_SHARES = range(4)


class Trees(NamedTuple):
    """Places count from the start of a tree's own stretch of each array.

    A root or a child is a link. With K classes::

        link >= 0         the split at that place
        ~link < K         a leaf of the one class ~link, which takes no room
        ~link >= K        a mixed leaf, whose classes and shares start at ~link - K

    A numeric split sends ``cell <= threshold`` left. A nominal split sends the bins in its subset
    left, and all others right.
    """

    sizes: Codes  # (trees, 4)
    splits: Codes  # (splits, 4)
    thresholds: Floats  # (splits,)
    subsets: Codes  # For each nominal split, a count and then that many bins.
    classes: Codes  # For each mixed leaf, its classes; the last one is written ~class.
    shares: Floats  # Beside ``classes``.


def allocate_trees(n_trees: int, n_rows: int) -> Trees:
    """Arrays that the largest possible trees would fit. Pages never written cost nothing."""
    most = n_trees * n_rows
    return Trees(
        sizes=np.zeros((n_trees, 4), dtype=np.int32),
        splits=np.empty((most, 4), dtype=np.int32),
        thresholds=np.empty(most),
        # A subset comes from the smaller child, where a row can be at most log₂(rows) times.
        subsets=np.empty(most * (n_rows.bit_length() + 1), dtype=np.int32),
        classes=np.empty(most, dtype=np.int32),
        shares=np.empty(most),
    )


def leaf_votes(trees: Trees) -> Floats:
    """In place of ``shares``: a mixed leaf gives one vote, which classes that tie share."""
    is_last = trees.classes < 0
    leaves: Indices = np.cumsum(is_last) - is_last
    largest = np.zeros(is_last.sum())
    np.maximum.at(largest, leaves, trees.shares)
    wins = trees.shares == largest[leaves]
    return wins / np.bincount(leaves, wins)[leaves]


def in_runs(trees: Trees, length: int) -> Iterator[Trees]:
    """Views of so many trees at a time, without any spare room."""
    firsts = np.arange(0, len(trees.sizes), length)
    ends = np.cumsum(np.add.reduceat(trees.sizes, firsts, dtype=np.intp), axis=0).tolist()
    for first, (start, end) in zip(firsts, pairwise([[0] * 4, *ends]), strict=True):
        _, splits, subsets, shares = map(slice, start, end)
        yield Trees(
            trees.sizes[first : first + length],
            trees.splits[splits],
            trees.thresholds[splits],
            trees.subsets[subsets],
            trees.classes[shares],
            trees.shares[shares],
        )


def join_trees(batches: Sequence[Trees]) -> Trees:
    return Trees(*map(np.concatenate, zip(*batches, strict=True)))


def are_sound(trees: Trees, schema: Schema, n_classes: int) -> bool:
    """Whether every path ends, and stays within the arrays, the columns and the classes."""
    n_splits, n_subsets, n_shares = trees.sizes[:, N_SPLITS:].sum(axis=0)
    shapes = [(n_splits, 4), (n_splits,), (n_subsets,), (n_shares,), (n_shares,)]
    return (
        [part.shape for part in trees[1:]] == shapes
        and all(part.dtype == np.int32 for part in (trees.sizes, trees.splits, trees.subsets))
        and trees.sizes.shape[1] == 4
        and all(part.flags.c_contiguous for part in trees)
        and within(trees.sizes[:, N_SPLITS:], 0, np.inf)
        and within(trees.splits[:, COLUMN], 0, len(schema))
        and within(trees.subsets, 0, schema.n_values.max(initial=0) + 1)
        and within(trees.classes, -n_classes, n_classes)
        and within(trees.classes[-1:], -n_classes, 0)
        and len(trees.sizes) > 0
        and all(_links_hold(run, schema, n_classes) for run in in_runs(trees, 32))
    )


def _links_hold(trees: Trees, schema: Schema, n_classes: int) -> bool:
    sizes = trees.sizes.astype(np.intp)
    firsts = np.cumsum(sizes, axis=0) - sizes
    tree_of = np.repeat(np.arange(len(sizes)), sizes[:, N_SPLITS])
    places = np.arange(len(tree_of)) - firsts[tree_of, N_SPLITS]
    lowest = -n_classes - sizes[:, N_SHARES]
    for links in trees.splits[:, LEFT], trees.splits[:, RIGHT]:
        points_back = (links >= 0) & (links <= places)
        if points_back.any() or not within(links, lowest[tree_of], sizes[tree_of, N_SPLITS]):
            return False
    nominal = trees.splits[:, RULE] >= 0
    counts_at = firsts[tree_of[nominal], N_SUBSETS] + trees.splits[nominal, RULE]
    return (
        within(sizes[:, ROOT], lowest, sizes[:, N_SPLITS])
        and within(counts_at + trees.subsets[counts_at], 0, len(trees.subsets))
        and bool(schema.n_values[trees.splits[nominal, COLUMN]].all())
    )
