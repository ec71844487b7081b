"""The records that the growing kernels work with."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples

Unsigned = NDArray[np.uint32]
# The most bins that a node tells apart in a numeric column: 64 words of 64 bits.
MAX_BINS = 4096


class Growth(NamedTuple):
    """The options that shape a tree. Sizes count distinct rows, whatever their weights."""

    n_tries: int
    max_depth: int
    min_split: int
    min_leaf: int
    extra: bool


class Scratch(NamedTuple):
    """One thread's working memory. ``histogram``, ``counts`` and ``words`` rest at zero."""

    random: NDArray[np.uint64]  # The generator's state.
    pending: Indices  # The stack of nodes still to grow.
    columns: Indices  # Those known to be constant in the node come first.
    rows: Unsigned  # The tree's rows; each node owns a stretch.
    keys: Unsigned  # By the node's rows: bins in the column being tried,
    labels: Unsigned  # positions in ``classes``,
    weights: Floats  # weights,
    residuals: Floats  # and weighted distances from the mean.
    classes: Unsigned  # The classes that the node has,
    label_of: Unsigned  # each one's position there,
    shares: Floats  # its share of the node's weight,
    excess: Floats  # and its weight on the left, less what that share predicts.
    histogram: Floats  # Weights by bin and label.
    counts: Unsigned  # Rows by bin.
    filled: Unsigned  # The bins that hold rows.
    scores: Floats  # What nominal bins are ordered by.
    words: NDArray[np.uint64]  # A bit a numeric bin.
    subset: Unsigned  # The best nominal split's left bins.


class Node(NamedTuple):
    """A stretch of ``Scratch.rows``."""

    start: int
    n_rows: int
    n_classes: int
    weight: float
    chance_gain: float  # What a split that ignores the classes gains on average.


class Split(NamedTuple):
    gain: float  # In Gini impurity, beyond what chance gives such a column.
    cut: int  # The last numeric bin to go left, or the size of the subset.
    threshold: float
    missing_left: bool


def new_scratch(examples: Examples, n_classes: int, seed: int) -> Scratch:
    schema, n_rows = examples.table.schema, len(examples)
    n_bins = max(min(n_rows, MAX_BINS), schema.n_values.max(initial=0)) + 2
    return Scratch(
        random=np.array([seed], dtype=np.uint64),
        pending=np.empty((n_rows, 4), dtype=np.intp),
        columns=np.arange(len(schema)),
        rows=np.empty(n_rows, dtype=np.uint32),
        keys=np.empty(n_rows, dtype=np.uint32),
        labels=np.empty(n_rows, dtype=np.uint32),
        weights=np.empty(n_rows),
        residuals=np.empty(n_rows),
        classes=np.zeros(n_classes, dtype=np.uint32),
        label_of=np.zeros(n_classes, dtype=np.uint32),
        shares=np.empty(n_classes),
        excess=np.empty(n_classes),
        histogram=np.zeros(n_bins * max(n_classes, 2)),
        counts=np.zeros(n_bins, dtype=np.uint32),
        filled=np.empty(n_bins, dtype=np.uint32),
        scores=np.empty(n_bins),
        words=np.zeros(MAX_BINS // 64, dtype=np.uint64),
        subset=np.empty(n_bins, dtype=np.uint32),
    )
