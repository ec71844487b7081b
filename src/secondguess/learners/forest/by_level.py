"""``add_leaves`` in NumPy, so that a few thousand rows get their answers with no compiling."""

from typing import Any

import numpy as np

from secondguess.learners.forest.trees import (
    LEFT,
    MISSING_LEFT,
    N_SHARES,
    N_SPLITS,
    N_SUBSETS,
    RIGHT,
    ROOT,
    Trees,
    leaf_votes,
)
from secondguess.runtime.arrays import Floats, Indices


def seconds_by_level(trees: Trees, descent: Any, bags: Floats, votes: bool, out: Floats) -> float:
    return 1e-3 + 6e-7 * len(trees.sizes) * len(out) + 5e-8 * len(trees.splits)


def add_leaves_by_level(trees: Trees, descent: Any, bags: Floats, votes: bool, out: Floats) -> None:
    """Each sum gets its terms in the order of the trees, as it does in the kernel."""
    tree, row = np.nonzero(bags == 0 if len(bags) else np.ones((len(trees.sizes), len(out))))
    firsts = np.cumsum(trees.sizes, axis=0) - trees.sizes
    leaves = ~_leaves_reached(trees, firsts, descent.cells, tree, row)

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
