"""The bins, targets, records and primitives that the growing kernels work with."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.kernels import inner, kernel
from secondguess.runtime.parallel import in_threads
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# Inlined, and without reference counts, whose atomic updates would cost more than a small node.
inner_kernel = inner(forceinline=True, _nrt=False)
# Called from Python. It cannot allocate: every array comes from the caller.
outer_kernel = kernel(_nrt=False)
# In a kernel, int() leaves a narrow or unsigned number as it is. This is the type of any other int.
i64: Any = np.int64
# One processor instruction.
trailing_zeros: Any = numbers.trailing_zeros
# Kernels call such a function without its first argument, which type checkers cannot follow.
_intrinsic: Any = extending.intrinsic


@_intrinsic
def as_pointers(_: Any, record: Any) -> Any:
    """A tuple, named or not, with each C-ordered array replaced by a pointer to its first item.

    A pointer takes one index, has no length, and does not wrap negative indices round. It is one
    word where an array is seven or more, so kernels compile sooner.
    """
    if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in record):
        return None
    kinds = [types.CPointer(x.dtype) if isinstance(x, types.Array) else x for x in record]
    result = types.BaseTuple.from_types(kinds, getattr(record, "instance_class", None))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = [builder.extract_value(arguments[0], place) for place in range(len(record))]
        for place, kind in enumerate(record):
            if isinstance(kind, types.Array):
                fields[place] = context.make_array(kind)(context, builder, fields[place]).data
        return context.make_tuple(builder, result, fields)

    return result(record), generate


@_intrinsic
def take_flags(_: Any, flags: Any, first: Any) -> Any:
    """Clear 64 one-byte flags, and give them as the bits of a word: a few vector instructions."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        place = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), vector.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(place, align=1), vector(None))
        builder.store(vector(None), place, align=1)
        return builder.bitcast(are_set, ir.IntType(64))

    return types.int64(flags, types.int64), generate


# Below this many rows, a column is ranked in less time than a thread takes to start.
_ROWS_WORTH_THREADS = 5_000
# Bins of this size stay near the processor, however they are laid out.
_CACHE_BYTES = 2**22


class Binned(NamedTuple):
    """Bin 0 holds the missing values; every other value has its own bin, so nothing is lost."""

    bins: NDArray[np.uint32]  # (columns, rows)
    by_row: NDArray[np.uint32]  # The same as (rows, columns), or no rows if the table is small.
    is_nominal: NDArray[np.uint8]  # Numba cannot read a boolean through a pointer.
    # The number in bin b of a numeric column c is levels[level_starts[c] + b].
    levels: Floats
    level_starts: Indices
    last_bins: Indices  # By column.
    n_columns: int
    n_rows: int
    has_rows: bool  # In ``by_row``.


def bin_table(table: Table, n_jobs: int | None = None) -> Binned:
    """Replace numbers by their ranks, and nominal values by their positions, counting from 1."""
    is_nominal = table.schema.is_nominal
    bins = np.empty(table.cells.shape[::-1], dtype=np.uint32)

    def bin_column(position: int) -> Floats:
        if is_nominal[position]:
            bins[position] = table.codes(position) + 1
            return np.empty(0)
        # Cells are finite, so missing values can sort first as minus infinity.
        cells = np.append(np.fmax(table.cells[:, position], -np.inf), -np.inf)
        levels, ranks = np.unique(cells, return_inverse=True)
        bins[position] = ranks[:-1]
        return levels

    n_jobs = n_jobs if len(table) >= _ROWS_WORTH_THREADS else None
    levels = [np.empty(0), *in_threads(bin_column, range(len(bins)), n_jobs)]
    starts = np.cumsum([len(column) for column in levels], dtype=np.intp)
    by_row = bins.T[: len(table) if bins.nbytes > _CACHE_BYTES else 0].copy()
    return Binned(
        bins,
        by_row,
        is_nominal.view(np.uint8),
        np.concatenate(levels),
        starts,
        last_bins=bins.max(axis=1).astype(np.intp),
        n_columns=len(bins),
        n_rows=len(table),
        has_rows=len(by_row) > 0,
    )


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
# The most bins that a node tells apart in a numeric column.
MAX_BINS = 4096
# Passing over so many empty bins costs less than finding the range of those that are filled.
FEW_BINS = 1024


class Growth(NamedTuple):
    """The options that shape a tree. Sizes count distinct rows, whatever their weights."""

    n_tries: int
    max_depth: int
    min_split: int
    min_leaf: int
    extra: bool


class Scratch(NamedTuple):
    """One thread's working memory. ``histogram`` and ``flags`` rest at zero."""

    random: NDArray[np.uint64]  # The generator's state.
    pending: Indices  # The stack of nodes still to grow.
    columns: Indices  # Those known to be constant in the node come first.
    rows: Unsigned  # In two halves. A node owns a stretch of one, and its children of the other.
    keys: Unsigned  # By the node's rows, in two halves: bins in the best column and in the next,
    weights: Floats  # weights,
    numbers: Floats  # numbers, less the first,
    labels: Unsigned  # positions in ``classes``,
    amounts: NDArray[np.int64]  # and what each adds to the histogram.
    classes: Unsigned  # The classes that the node has,
    label_of: Unsigned  # each one's position there,
    shares: Floats  # its share of the node's weight,
    whole: NDArray[np.int64]  # its amount,
    left: NDArray[np.int64]  # and its amount left of a cut.
    histogram: NDArray[np.int64]  # ``Node.width`` sums a bin.
    flags: NDArray[np.uint8]  # Whether a bin holds rows.
    filled: Unsigned  # The bins that do,
    sums: NDArray[np.int64]  # and their part of the histogram.
    categories: Unsigned  # The node's nominal bins in the column being tried,
    scores: Floats  # and what they are ordered by.
    subset: Unsigned  # The best nominal split's bins, those that go left first.


class Node(NamedTuple):
    """A stretch of ``Scratch.rows``."""

    start: int
    n_rows: int
    n_classes: int
    n_sums: int  # In a bin: one for each class, or one in all for numbers or two classes.
    width: int  # And one more, the count of rows, if leaves have a least size.
    weight: float
    impurity: float  # Gini's, or the variance.
    chance_gain: float  # What a split that ignores the target gains on average.


class Split(NamedTuple):
    gain: float  # The fall in impurity times the weight, beyond what chance gives such a column.
    cut: int  # The last numeric bin to go left, or how many categories do.
    n_categories: int  # Zero in a numeric column.
    threshold: float  # NaN for halfway between the two sides.
    rule: int  # Where missing numbers go, or zero if the node has none.


def new_scratch(examples: Examples, n_classes: int, seed: int) -> Scratch:
    schema, n_rows = examples.table.schema, len(examples)
    n_bins = max(min(max(n_rows, FEW_BINS), MAX_BINS), schema.n_values.max(initial=0)) + 66
    return Scratch(
        random=np.array([seed], dtype=np.uint64),
        pending=np.empty((n_rows, 5), dtype=np.intp),
        columns=np.arange(len(schema)),
        rows=np.empty(2 * n_rows, dtype=np.uint32),
        keys=np.empty(2 * n_rows, dtype=np.uint32),
        weights=np.empty(n_rows),
        numbers=np.empty(n_rows),
        labels=np.empty(n_rows, dtype=np.uint32),
        amounts=np.empty(n_rows, dtype=np.int64),
        classes=np.zeros(n_classes, dtype=np.uint32),
        label_of=np.zeros(n_classes, dtype=np.uint32),
        shares=np.empty(n_classes),
        whole=np.empty(n_classes, dtype=np.int64),
        left=np.empty(n_classes, dtype=np.int64),
        histogram=np.zeros(n_bins * (n_classes + 1), dtype=np.int64),
        flags=np.zeros(n_bins, dtype=np.uint8),
        filled=np.empty(n_bins, dtype=np.uint32),
        sums=np.empty(n_bins * (n_classes + 1), dtype=np.int64),
        categories=np.empty(n_bins, dtype=np.uint32),
        scores=np.empty(n_bins),
        subset=np.empty(n_bins, dtype=np.uint32),
    )
