"""Adding the counts of pairs, and moving them to a layout with more values or classes."""

from collections.abc import Iterable

import numpy as np

from secondguess.learners.bayes.pairs import PairCounts, largest_whole, whole_lengths
from secondguess.runtime.arrays import Codes, Floats, Indices


def add_pairs(first: PairCounts, second: PairCounts, sizes: Indices, n_classes: int) -> PairCounts:
    """The sum of two counts of the same pairs."""
    if not len(first.keys) and not len(second.keys):
        return first._replace(counts=first.counts + second.counts)
    entries: Iterable[np.ndarray] = map(np.append, _entries(first), _entries(second))
    return _gathered(first.columns, whole_lengths(first.columns, sizes, n_classes), *entries)


def move_pairs(
    pairs: PairCounts, codes: list[Codes], sizes: Indices, classes: Codes, n_classes: int
) -> PairCounts:
    """``codes[j]`` gives each old code's new one among ``sizes[j]``; ``classes`` does likewise."""
    old_sizes = np.array([len(of_column) for of_column in codes])
    starts, stacked = np.cumsum(old_sizes) - old_sizes, np.concatenate(codes).astype(np.intp)
    pair, cell, weight = _entries(pairs)
    first, second = pairs.columns[pair].T
    combination, label = np.divmod(cell, len(classes))
    a, b = np.divmod(combination, old_sizes[second])
    combination = stacked[starts[first] + a] * sizes[second] + stacked[starts[second] + b]
    lengths = whole_lengths(pairs.columns, sizes, n_classes)
    return _gathered(pairs.columns, lengths, pair, combination * n_classes + classes[label], weight)


def _entries(pairs: PairCounts) -> tuple[Indices, Indices, Floats]:
    """The pair, the cell's number and the count, for every count above zero."""
    places = np.flatnonzero(pairs.counts)
    pair = np.searchsorted(pairs.starts, places, side="right") - 1
    cell = places - pairs.starts[pair]
    keyed = np.diff(pairs.key_starts)[pair] > 0
    cell[keyed] = pairs.keys[pairs.key_starts[pair[keyed]] + cell[keyed]]
    return pair, cell, pairs.counts[places]


def _gathered(
    columns: Indices, lengths: Indices, pair: Indices, cell: Indices, weight: Floats
) -> PairCounts:
    """From entries, of which several may name one cell. ``lengths`` are the whole pairs'."""
    offsets = np.append(0, np.cumsum(lengths))
    numbers = offsets[pair] + cell
    order = np.argsort(numbers, kind="stable")  # Quick on runs that are already sorted.
    firsts = np.flatnonzero(np.diff(numbers[order], prepend=-1))
    pair, cell = pair[order[firsts]], cell[order[firsts]]
    weight = np.add.reduceat(weight[order], firsts)
    n_occurring = np.bincount(pair, minlength=len(columns))
    is_whole = lengths <= largest_whole(n_occurring)
    starts = np.append(0, np.cumsum(np.where(is_whole, lengths, n_occurring)))
    ranks = np.arange(len(pair)) - (np.cumsum(n_occurring) - n_occurring)[pair]
    counts = np.zeros(starts[-1])
    counts[starts[pair] + np.where(is_whole[pair], cell, ranks)] = weight
    key_starts = np.append(0, np.cumsum(n_occurring * ~is_whole))
    return PairCounts(columns, counts, starts, cell[~is_whole[pair]], key_starts)
