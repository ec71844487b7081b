"""Counts of two columns' values by class, and the conditional probabilities that they give.

All pairs share one array. A pair's cell for values a and b and class c is numbered
``(a * size of the second column + b) * classes + c``. A small pair stores every cell; a large one
stores those that occur, with their numbers as sorted keys, so no pair outgrows the table's rows::

    counts  | pair 0, whole | pair 1, occurring | pair 2, whole |     cut by starts
    keys    |               | pair 1's numbers  |               |     cut by key_starts
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from secondguess.runtime.arrays import Codes, Floats, Indices, within
from secondguess.runtime.kernels import inner, kernel
from secondguess.table.examples import Examples

# How many cells may be held at once (128 MB).
CELL_BUDGET = 2**24


class ValueCounts(NamedTuple):
    """The weight of each value by class, of shape (all columns' codes, classes).

    Column j has ``sizes[j]`` codes from row ``starts[j]``; the last is for missing values. Only
    the first ``n_known[j]`` are evidence, which includes that one if missing counts as a value.
    """

    counts: Floats
    starts: Indices
    sizes: Indices
    n_known: Indices

    def known(self, column: int) -> Floats:
        return self.counts[self.starts[column] : self.starts[column] + self.n_known[column]]


class PairCounts(NamedTuple):
    """``columns`` has shape (pairs, 2), with the lower position first, and is sorted."""

    columns: Indices
    counts: Floats
    starts: Indices
    keys: Indices
    key_starts: Indices

    def fits(self, sizes: Indices, n_classes: int) -> bool:
        """Whether every cell that these columns and classes can need lies within the arrays."""
        n_keys, lengths = np.diff(self.key_starts), np.diff(self.starts)
        whole = whole_lengths(self.columns, sizes, n_classes)
        return (
            within(self.columns, 0, len(sizes))
            and self.columns.shape == (len(n_keys), 2)
            and bool((self.columns[:, 0] < self.columns[:, 1]).all())
            and within(self.key_starts, 0, len(self.keys) + 1)
            and within(self.starts, 0, len(self.counts) + 1)
            and within(n_keys, 0, np.inf)
            and np.array_equal(lengths, np.where(n_keys > 0, n_keys, whole))
        )


def whole_lengths(columns: Indices, sizes: Indices, n_classes: int) -> Indices:
    return sizes[columns[:, 0]] * sizes[columns[:, 1]] * n_classes


def largest_whole(n_occurring: Any) -> Any:
    """Up to this many cells, a pair stored whole is hardly larger than one with keys."""
    return 2 * n_occurring + 4096


def stored_cells(columns: Indices, sizes: Indices, examples: Examples) -> Indices:
    """At most how many cells each pair will take."""
    cells = whole_lengths(columns, sizes, examples.n_classes)
    return np.where(cells <= largest_whole(len(examples)), cells, 2 * len(examples))


def count_pairs(columns: Indices, codes: Codes, sizes: Indices, examples: Examples) -> PairCounts:
    """Count the given pairs of columns in ``codes``, which has shape (columns, rows)."""
    n_classes, columns = examples.n_classes, columns[np.lexsort(columns.T[::-1])]
    lengths = whole_lengths(columns, sizes, n_classes)
    is_whole = lengths <= largest_whole(len(examples))
    keys, sparse_counts = [np.empty(0, np.intp)], {}
    for pair in np.flatnonzero(~is_whole):
        first, second = columns[pair]
        cells = (codes[first].astype(np.intp) * sizes[second] + codes[second]) * n_classes
        occurring, places = np.unique(cells + examples.y, return_inverse=True)
        keys.append(occurring)
        sparse_counts[pair] = np.bincount(places, examples.weights)
        lengths[pair] = len(occurring)
    starts = np.append(0, np.cumsum(lengths))
    key_starts = np.append(0, np.cumsum(lengths * ~is_whole))
    counts = np.zeros(starts[-1])
    for pair, part in sparse_counts.items():
        counts[starts[pair] : starts[pair + 1]] = part
    pairs = PairCounts(
        np.ascontiguousarray(columns), counts, starts, np.concatenate(keys), key_starts
    )
    _count_whole(pairs, codes, sizes, examples.y, examples.weights, n_classes)
    return pairs


@kernel
def _count_whole(
    pairs: PairCounts, codes: Codes, sizes: Indices, y: Codes, weights: Floats, n_classes: int
) -> None:
    counts = pairs.counts
    for pair in range(len(pairs.columns)):
        if pairs.key_starts[pair] == pairs.key_starts[pair + 1]:
            first, second = pairs.columns[pair, 0], pairs.columns[pair, 1]
            start, size = pairs.starts[pair], sizes[second]
            for row in range(len(y)):
                cell = (codes[first, row] * size + codes[second, row]) * n_classes + y[row]
                counts[np.uintp(start + cell)] += weights[row]


def _add_by_edge(
    all_scores: Floats,
    codes: Codes,
    edges: Indices,
    values: ValueCounts,
    pairs: PairCounts,
    shares: Floats,
    alpha: float,
    backoff: float,
    *_: np.ndarray,
) -> None:
    for parent, child, pair, model in edges.tolist():
        scores = all_scores[model]
        size, n_known = values.sizes[child], values.n_known[child]
        combinations, of_row = np.unique(codes[parent] * size + codes[child], return_inverse=True)
        a, b = np.divmod(combinations, size)
        # Each combination, and its parent's value with the child missing.
        children = np.array([b, np.full_like(b, size - 1)])
        cells = a * size + children if parent < child else children * values.sizes[parent] + a
        together, alone = counts_at(pairs, pair, cells, scores.shape[1])
        share, total = shares[values.starts[child] + b], values.counts[values.starts[parent] + a]
        if n_known < size:
            total = np.maximum(total - alone, 0.0)
        if backoff > 0:
            given = (together + backoff * share) / (total + backoff)
        else:
            given = (together + alpha) / (total + alpha * n_known)
        share = np.where(a[:, None] < values.n_known[parent], given, share)
        # This is the C library's logarithm, as the kernel's is. NumPy's can round differently.
        scores += xlogy(1.0, np.where(b[:, None] < n_known, share, 1.0))[of_row]


def counts_at(pairs: PairCounts, pair: int, cells: Indices, n_classes: int) -> Floats:
    wanted = cells[..., None] * n_classes + np.arange(n_classes)
    counts = pairs.counts[pairs.starts[pair] :]
    keys = pairs.keys[pairs.key_starts[pair] : pairs.key_starts[pair + 1]]
    if not len(keys):
        return counts[wanted]
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, counts[places], 0.0)


@kernel(
    twin=_add_by_edge,
    python_seconds=lambda scores, codes, edges, *_: len(edges) * (8e-5 + 2e-8 * scores[0].size),
)
def add_log_conditionals(
    all_scores: Floats,
    codes: Codes,
    edges: Indices,
    values: ValueCounts,
    pairs: PairCounts,
    shares: Floats,
    alpha: float,
    backoff: float,
    memo: Floats,
    held: Indices,
) -> None:
    """Add log P(child | parent, class) for each of ``edges``: (parent, child, pair, model).

    ``all_scores`` has shape (models, rows, classes).
    ``shares`` is P(value | class), laid out as ``values.counts``. A missing child adds nothing,
    and a missing parent leaves the child's share. ``memo`` caches the logarithms for the
    combinations of values named in ``held``, and has one spare row.
    """
    n_classes, spare = all_scores.shape[2], len(held)
    for edge in range(len(edges)):
        parent, child, pair = edges[edge, 0], edges[edge, 1], edges[edge, 2]
        scores = all_scores[edges[edge, 3]]
        parent_size, size = values.sizes[parent], values.sizes[child]
        n_known = values.n_known[child]
        parent_stride, child_stride = (size, 1) if parent < child else (1, parent_size)
        n_cells = parent_size * size
        # Few combinations are all worked out first, which leaves a bare loop over the rows.
        are_few = n_cells <= min(spare, len(scores) // 2)
        for used in range(min(spare, n_cells)):
            held[used] = -1
        for i in range(n_cells if are_few else len(scores)):
            a, b = (i // size, i % size) if are_few else (codes[parent, i], codes[child, i])
            cell = a * parent_stride + b * child_stride
            slot = np.uintp(cell if cell < spare else cell % spare)
            if held[slot] != cell:
                held[slot] = cell
                _read(pairs, pair, cell, memo, np.intp(slot))
                _read(pairs, pair, a * parent_stride + (size - 1) * child_stride, memo, spare)
                for label in range(n_classes):
                    share = shares[values.starts[child] + b, label]
                    total = values.counts[values.starts[parent] + a, label]
                    if n_known < size:
                        total = max(total - memo[spare, label], 0.0)
                    if b >= n_known:
                        share = 1.0
                    elif a < values.n_known[parent] and backoff > 0:
                        share = (memo[slot, label] + backoff * share) / (total + backoff)
                    elif a < values.n_known[parent]:
                        share = (memo[slot, label] + alpha) / (total + alpha * n_known)
                    memo[slot, label] = math.log(share)
            if not are_few:
                for label in range(n_classes):
                    scores[i, label] += memo[slot, label]
        if are_few:
            first, second = min(parent, child), max(parent, child)
            _look_up(scores, codes[first], codes[second], values.sizes[second], memo)


@inner
def _look_up(scores: Floats, first: Codes, second: Codes, size: int, memo: Floats) -> None:
    if scores.shape[1] == 2:  # A loop over two classes costs more than their sums.
        totals, logs = scores.view(np.complex128).ravel(), memo.view(np.complex128).ravel()
        for row in range(len(totals)):
            totals[row] += logs[np.uintp(first[row] * size + second[row])]
        return
    for row in range(len(scores)):
        slot = np.uintp(first[row] * size + second[row])
        for label in range(scores.shape[1]):
            scores[row, label] += memo[slot, label]


@inner(inline="always")
def _read(pairs: PairCounts, pair: int, cell: int, out: Floats, slot: int) -> None:
    """Copy one combination's counts by class to ``out[slot]``."""
    n_classes, start = out.shape[1], pairs.starts[pair]
    key = cell * n_classes
    first, stop = pairs.key_starts[pair], pairs.key_starts[pair + 1]
    low, high = first, stop
    while low < high:
        middle = (low + high) // 2
        if pairs.keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    for label in range(n_classes):
        if first == stop:
            out[slot, label] = pairs.counts[start + key + label]
        elif low < stop and pairs.keys[low] == key + label:
            out[slot, label] = pairs.counts[start + low - first]
            low += 1
        else:
            out[slot, label] = 0.0
