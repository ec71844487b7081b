"""The targets and records that the growing kernels work with."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.runtime.arrays import Codes, Floats, Indices


class TreeTargets(NamedTuple):
    """What splits explain, and what leaves hold.

    Splits lower the squared error of the ``numbers`` or, without them, the Gini impurity of the
    ``labels``. A leaf holds each label's share or, if there is only one, the mean of the numbers.
    """

    labels: Codes
    n_labels: int
    numbers: Floats
    has_numbers: bool = True
    centre: float = 0.0  # What out-of-bag figures measure the numbers from.

    def as_vectors(self) -> tuple[Codes, Floats, int]:
        """What splits explain, as a vector a row: its one place, the amount there, and the length.

        A class is a one in its own place, so the Brier loss is a squared error.
        """
        if self.has_numbers:
            return np.zeros_like(self.labels), self.numbers - self.centre, 1
        return self.labels, np.ones(len(self.labels)), self.n_labels


def class_targets(classes: Codes, n_classes: int) -> TreeTargets:
    """Two classes are quicker to search as two numbers, whose variance is their Gini impurity."""
    return TreeTargets(classes, n_classes, (classes - 0.5) * np.sqrt(2), n_classes == 2)


Unsigned = NDArray[np.uint32]
Sums = NDArray[np.int64]
# In a histogram. For a numeric column, the first holds the missing values.
N_BINS = 64
# The half of an amount that is its weight.
WEIGHT_BITS = 2**32 - 1


class Growth(NamedTuple):
    """The options that shape a tree. Sizes count distinct rows, whatever their weights."""

    n_tries: int
    max_depth: int
    min_split: int
    min_leaf: int
    extra: bool


class Scratch(NamedTuple):
    """One thread's working memory. Sums and flags rest at zero."""

    random: NDArray[np.uint64]  # The generator's state.
    pending: Indices  # The stack of nodes still to grow.
    columns: Indices  # Those known to be constant in the node come first.
    # By column: where in ``rows`` the last node ends that filled too few of the column's bins.
    # Nodes are grown from left to right, so those that end no later are its descendants.
    narrow_until: Indices
    gains: Floats  # By column: its gain when it was last tried,
    lucks: Floats  # less this many times ``Node.chance_gain``.
    # In three parts. A node owns a stretch of one of the first two, and its children of the other.
    # The third is for a sample.
    rows: Unsigned
    amounts: Sums  # Beside ``rows``: what each adds to a histogram.
    ones: Sums  # In their place, to count rows.
    ranks: Unsigned  # By the node's rows: their ranks in a column, or at last their sides,
    weights: Floats  # their weights,
    numbers: Floats  # and their numbers, less the first.
    whole: Sums  # By the node's classes: their weights, and then the same in a sample.
    left: Sums  # Their weights left of a cut.
    histogram: Sums  # ``Node.width`` sums for each bin, and then for each category.
    counts: Sums  # Their rows, if leaves have a least size.
    cut_gains: Floats  # By bin.
    flags: NDArray[np.uint8]  # By category.
    categories: Unsigned  # Those that the node has in the column being tried,
    scores: Floats  # and what they are ordered by.
    subset: Unsigned  # The best nominal split's categories, those that go left first.
    by_label: Floats  # A leaf's sums of weights,
    classes: Indices  # the labels that it has,
    shares: Floats  # and their shares.


class Stretch(NamedTuple):
    """A node's part of ``Scratch.rows`` and ``Scratch.amounts``."""

    rows: Unsigned
    amounts: Sums
    n_rows: int


class Node(NamedTuple):
    """What a stretch adds up to."""

    width: int  # The sums in a bin: one for each class, or one in all for numbers or two classes.
    whole: Sums  # With more classes, each one's weight.
    weight: int  # The sum of the amounts' low halves.
    total: int  # That of their high halves or, with more classes, of the squares of ``whole``.
    unit: float  # Turns a gain in amounts into a true one.
    chance_gain: float  # What a split that ignores the target gains on average. Zero if pure.
    kurtosis: float  # About one in so many rows bears the impurity.


class Split(NamedTuple):
    column: int  # Or -1, for none.
    gain: float  # The fall in impurity times the weight, beyond what chance gives such a column.
    cut: int  # The last rank to go left, or how many categories do.
    n_categories: int  # Zero in a numeric column.
    threshold: float  # NaN for halfway between the two sides.
    rule: int  # Where missing numbers go, or zero if the node has none.
    span: int  # How many ranks the bins shared, if the cut is worth finding more exactly.
    last_bin: int  # Or, if the column's stored bins will do to part the rows, the last to go left.


def new_scratch(
    n_rows: int, n_columns: int, n_categories: int, n_labels: int, growth: Growth, seed: int
) -> Scratch:
    n_categories += 2  # For missing values, and because lists are written one place ahead.
    return Scratch(
        random=np.array([seed], dtype=np.uint64),
        pending=np.empty((n_rows, 6), dtype=np.intp),
        columns=np.arange(n_columns),
        narrow_until=np.empty(n_columns, dtype=np.intp),
        gains=np.empty(n_columns),
        lucks=np.empty(n_columns),
        rows=np.empty(3 * n_rows, dtype=np.uint32),
        amounts=np.empty(3 * n_rows, dtype=np.int64),
        ones=np.ones(n_rows if growth.min_leaf > 1 else 0, dtype=np.int64),
        ranks=np.empty(n_rows, dtype=np.uint32),
        weights=np.empty(n_rows),
        numbers=np.empty(n_rows),
        whole=np.empty(2 * n_labels, dtype=np.int64),
        left=np.empty(n_labels, dtype=np.int64),
        histogram=np.zeros((N_BINS + n_categories) * n_labels, dtype=np.int64),
        counts=np.zeros(N_BINS + n_categories, dtype=np.int64),
        cut_gains=np.empty(N_BINS),
        flags=np.zeros(n_categories, dtype=np.uint8),
        categories=np.empty(n_categories, dtype=np.uint32),
        scores=np.empty(n_categories),
        subset=np.empty(n_categories, dtype=np.uint32),
        by_label=np.zeros(n_labels),
        classes=np.empty(n_labels + 1, dtype=np.intp),
        shares=np.empty(n_labels),
    )
