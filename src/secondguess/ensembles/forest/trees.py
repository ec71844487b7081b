"""How fitted trees are stored: a few flat arrays, one tree after another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from secondguess.arrays import Codes, Floats

# The fields of a split.
COLUMN, RULE, LEFT, RIGHT = range(4)
# A numeric split's rule. A nominal split's rule is its place in ``subsets``.
GAPS_LEFT, GAPS_RIGHT = -1, -2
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


def room_for(n_trees: int, n_rows: int) -> Trees:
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


def first_trees(trees: Trees, count: int) -> Trees:
    """A view of the first trees, without any spare room."""
    used = trees.sizes[:count].sum(axis=0)
    return Trees(
        trees.sizes[:count],
        trees.splits[: used[N_SPLITS]],
        trees.thresholds[: used[N_SPLITS]],
        trees.subsets[: used[N_SUBSETS]],
        trees.classes[: used[N_SHARES]],
        trees.shares[: used[N_SHARES]],
    )


def join_trees(batches: Sequence[Trees]) -> Trees:
    return Trees(*map(np.concatenate, zip(*batches, strict=True)))
