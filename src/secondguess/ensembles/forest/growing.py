"""The kernels that grow trees. They allocate nothing: every array comes from the caller."""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from secondguess.arrays import Codes, Floats, Indices
from secondguess.ensembles.forest.binning import Binned
from secondguess.ensembles.forest.trees import (
    COLUMN,
    GAPS_LEFT,
    GAPS_RIGHT,
    LEFT,
    N_SHARES,
    N_SPLITS,
    N_SUBSETS,
    RIGHT,
    ROOT,
    RULE,
    Trees,
)
from secondguess.kernels import kernel

Unsigned = NDArray[np.uint32]
# The most bins that a node tells apart in a numeric column: 64 words of 64 bits.
MAX_BINS = 4096

# Without reference counts, whose atomic updates would cost more than a small node's search.
_inner = kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
_u = np.uint64  # An unsigned index needs no test for wrapping round.


class Growth(NamedTuple):
    """The options that shape a tree."""

    n_tries: int
    max_depth: int
    min_split: int
    min_leaf: int
    extra: bool
    t: tuple


class Scratch(NamedTuple):
    """One thread's working memory. ``histogram``, ``counts`` and ``words`` rest at zero."""

    random: NDArray[np.uint64]  # The generator's state.
    pending: Indices  # The stack of nodes still to grow.
    columns: Indices  # Those known to be constant in the node come first.
    rows: Unsigned  # The tree's rows; each node owns a stretch.
    keys: Unsigned  # By the node's rows: bins in the column being tried,
    labels: Unsigned  # positions in ``classes``,
    weights: Floats  # and weights.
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
    start: int
    n_rows: int
    n_classes: int
    weight: float
    chance_gain: float  # What a split that ignores the classes gains on average.


class Split(NamedTuple):
    gain: float
    cut: int  # The last numeric bin to go left, or the size of the subset.
    threshold: float
    gaps_left: bool


@_inner
def _uniform(state: NDArray[np.uint64]) -> float:
    """SplitMix64, as a number from 0 to below 1."""
    state[0] += _u(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> _u(30))) * _u(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> _u(27))) * _u(0x94D049BB133111EB)
    return np.int64(bits >> _u(11)) * 2.0**-53


@_inner
def _survey(s: Scratch, start: int, n_rows: int, y: Codes, weights: Floats) -> Node:
    """Gather a node's rows, numbering only the classes that it has: deep nodes have few."""
    n_classes, weight, squares = 0, 0.0, 0.0
    for i in range(n_rows):
        row = s.rows[_u(start + i)]
        declared = _u(y[row])
        label = s.label_of[declared]
        if label >= n_classes or s.classes[label] != declared:
            label = np.uint32(n_classes)
            s.label_of[declared], s.classes[label], s.shares[label] = label, declared, 0.0
            n_classes += 1
        s.labels[i], s.weights[i] = label, weights[row]
        s.shares[label] += weights[row]
        weight += weights[row]
        squares += weights[row] * weights[row]
    impurity = 1.0
    for c in range(n_classes):
        s.shares[c] /= weight
        impurity -= s.shares[c] * s.shares[c]
    return Node(start, n_rows, n_classes, weight, impurity * squares / weight)


@_inner
def _gather(s: Scratch, node: Node, bins: Unsigned) -> tuple[int, int, bool]:
    """Fetch a column's bins. Gives the lowest and highest that hold values, and if any is a gap."""
    least, below_lowest, highest = np.uint32(2**32 - 1), np.uint32(2**32 - 1), np.uint32(0)
    for i in range(node.n_rows):
        key = bins[s.rows[_u(node.start + i)]]
        s.keys[i] = key
        least, highest = min(least, key), max(highest, key)
        below_lowest = min(below_lowest, np.uint32(key - 1))  # A gap wraps round to the top.
    return np.int64(below_lowest) + 1, np.int64(highest), least == 0


@_inner
def _tally(s: Scratch, node: Node) -> int:
    """Fill the histogram from the keys, and list the bins that hold rows."""
    n_filled = 0
    for i in range(node.n_rows):
        key = s.keys[i]
        s.histogram[_u(key * node.n_classes + s.labels[i])] += s.weights[i]
        count = s.counts[key]
        s.counts[key] = count + 1
        s.filled[_u(n_filled)] = key
        n_filled += count == 0
    return n_filled


@_inner
def _clear(s: Scratch, node: Node, n_filled: int) -> None:
    for i in range(n_filled):
        s.counts[s.filled[i]] = 0
    for c in range(node.n_classes):
        for i in range(n_filled):
            s.histogram[_u(s.filled[i] * node.n_classes + c)] = 0.0


@_inner
def _order_by_bin(s: Scratch, n_filled: int) -> None:
    """Sort the filled bins through a two-level bit set, at no cost for the empty ones."""
    used_words = _u(0)
    for i in range(n_filled):
        key = _u(s.filled[i])
        s.words[key >> _u(6)] |= _u(1) << (key & _u(63))
        used_words |= _u(1) << (key >> _u(6))
    for i in range(n_filled):
        word = _u(trailing_zeros(used_words))
        bits = s.words[word]
        s.filled[i] = word * _u(64) + _u(trailing_zeros(bits))
        bits &= bits - _u(1)
        s.words[word] = bits
        used_words &= used_words - _u(bits == 0)


@_inner
def _order_by_score(s: Scratch, n_filled: int) -> None:
    """Shell's sort: for the usual handful of values, it is an insertion sort."""
    step = 1
    while step < n_filled // 9:
        step = 3 * step + 1
    while step:
        for i in range(step, n_filled):
            key, score, j = s.filled[i], s.scores[i], i
            while j >= step and s.scores[_u(j - step)] > score:
                s.filled[_u(j)], s.scores[_u(j)] = s.filled[_u(j - step)], s.scores[_u(j - step)]
                j -= step
            s.filled[_u(j)], s.scores[_u(j)] = key, score
        step //= 3


@_inner
def _scan(s: Scratch, node: Node, first: int, last: int, min_leaf: int) -> tuple[float, int, int]:
    """Move filled bins left one by one. Gives the best Gini gain, its last bin, and its rows.

    The gain is Σ excess² × weight / (left weight × right weight); it is -1 if no cut is allowed.
    """
    best, best_at, best_rows = -1.0, 0, 0
    left, n_left, excess = 0.0, 0, 0.0
    share = s.shares[0]
    if node.n_classes > 2:
        for c in range(node.n_classes):
            s.excess[c] = 0.0
    for i in range(first, last):
        key = s.filled[_u(i)]
        at = key * node.n_classes
        if node.n_classes == 2:
            weight = s.histogram[_u(at)] + s.histogram[_u(at + 1)]
            left += weight
            excess += s.histogram[_u(at)] - share * weight
            squares = 2 * excess * excess
        else:
            squares = 0.0
            for c in range(node.n_classes):
                left += s.histogram[_u(at + c)]
            for c in range(node.n_classes):
                s.excess[c] += s.histogram[_u(at + c)]
                squares += (s.excess[c] - s.shares[c] * left) ** 2
        n_left += s.counts[key]
        gain = squares / (left * max(node.weight - left, 1e-12 * node.weight))
        if (gain > best) & (n_left >= min_leaf) & (node.n_rows - n_left >= min_leaf):
            best, best_at, best_rows = gain, i, n_left
    return (best * node.weight if best >= 0 else -1.0), best_at, best_rows


@_inner
def _between(low: float, high: float, fraction: float) -> float:
    """A threshold that parts two numbers, however near or far apart they are."""
    threshold = low * (1 - fraction) + high * fraction
    return threshold if low <= threshold < high else low


@_inner
def _split_numeric(
    s: Scratch, node: Node, levels: Floats, lowest: int, highest: int, growth: Growth
) -> Split:
    """The best cut, or a random one, with the gaps on whichever side suits them."""
    shift, cut, threshold = 0, highest, math.inf
    extra = growth.extra or node.n_rows < growth.t[7] or (growth.t[8] > 0 and _uniform(s.random) < growth.t[8])
    if extra and lowest < highest:
        threshold = _between(levels[lowest], levels[highest], _uniform(s.random))
        cut, above = lowest, highest
        while above - cut > 1:
            middle = (cut + above) >> 1
            cut, above = (middle, above) if levels[_u(middle)] <= threshold else (cut, middle)
        for i in range(node.n_rows):
            s.keys[i] = (s.keys[i] > 0) + (s.keys[i] > cut)
        n_filled = _tally(s, node)
    else:
        # Neighbouring bins merge in a node that spans very many, and part again deeper down.
        while (highest - lowest) >> shift >= MAX_BINS - 1:
            shift += 1
        for i in range(node.n_rows):
            s.keys[i] = ((s.keys[i] - lowest) >> shift) + 1 if s.keys[i] else 0
        n_filled = _tally(s, node)
    _order_by_bin(s, n_filled)
    has_gaps = s.filled[0] == 0
    gain, at, n_left, gaps_left = -1.0, 0, 0, False
    for first in range(1 + has_gaps):
        found = _scan(s, node, first, n_filled - 1 + first, growth.min_leaf)
        if found[0] > gain:
            gain, at, n_left = found
            gaps_left = first == 0 if has_gaps else 2 * n_left >= node.n_rows
    if at == n_filled - 1 or s.filled[at] == 0:
        cut, threshold, gaps_left = highest, math.inf, False
    elif not extra:
        cut = lowest + (np.int64(s.filled[at]) << shift) - 1
        above = lowest + (np.int64(s.filled[at + 1] - 1) << shift)
        threshold = _between(levels[cut], levels[above], _uniform(s.random) if growth.t[0] else 0.5)
    _clear(s, node, n_filled)
    if gain < 0:
        return Split(-math.inf, 0, 0.0, False)
    return Split(gain - node.chance_gain * (1 + growth.t[1] * math.log(n_filled - 1)), cut, threshold, gaps_left)


@_inner
def _split_nominal(s: Scratch, node: Node, to_beat: float, growth: Growth) -> Split:
    """The best cut of the values, ordered by their share of one class. A gap is a value."""
    n_filled = _tally(s, node)
    pivot = s.labels[int(_uniform(s.random) * node.n_rows)]
    rnd = growth.extra or growth.t[4] == 1
    for i in range(n_filled):
        at, weight = s.filled[i] * node.n_classes, 0.0
        for c in range(node.n_classes):
            weight += s.histogram[_u(at + c)]
        s.scores[i] = _uniform(s.random) if rnd else (s.histogram[_u(at + pivot)] - s.shares[pivot] * weight) / (weight + growth.t[3])
    _order_by_score(s, n_filled)
    gain, at, n_left = _scan(s, node, 0, 1 if growth.t[4] == 2 else n_filled - 1, growth.min_leaf)
    _clear(s, node, n_filled)
    if gain < 0:
        return Split(-math.inf, 0, 0.0, False)
    gain -= node.chance_gain * (1 + (0.7 * math.log(n_filled - 1) if rnd else growth.t[2] * (n_filled - 2)))
    # The smaller side is listed, so that values which the node never saw join the larger.
    first, last = (0, at + 1) if 2 * n_left <= node.n_rows else (at + 1, n_filled)
    if gain > to_beat:
        for i in range(first, last):
            s.subset[i - first] = s.filled[i]
    return Split(gain, last - first, 0.0, False)


@_inner
def _choose(
    s: Scratch, node: Node, table: Binned, n_constant: int, growth: Growth
) -> tuple[int, Split, int]:
    """The best of some random columns (or -1), its split, and how many are known to be constant."""
    best_column, best = -1, Split(-math.inf, 0, 0.0, False)
    untried_end, n_tried = len(s.columns), 0
    if growth.t[5]:
        n_tried = int(growth.t[5] * growth.n_tries * n_constant / len(s.columns) + _uniform(s.random))
    while n_constant < untried_end and (n_tried < growth.n_tries or best_column < 0):
        drawn = n_constant + int(_uniform(s.random) * (untried_end - n_constant))
        column = s.columns[drawn]
        lowest, highest, has_gaps = _gather(s, node, table.bins[column])
        if highest == 0 or (lowest == highest and not has_gaps):
            s.columns[drawn], s.columns[n_constant] = s.columns[n_constant], column
            n_constant += 1
            continue
        untried_end -= 1
        s.columns[drawn], s.columns[untried_end] = s.columns[untried_end], column
        n_tried += 1
        if table.is_nominal[column]:
            split = _split_nominal(s, node, best.gain, growth)
        else:
            levels = table.levels[table.level_starts[column] :]
            split = _split_numeric(s, node, levels, lowest, highest, growth)
        if split.gain > best.gain:
            best_column, best = column, split
    return best_column, best, n_constant


@_inner
def _partition(s: Scratch, node: Node, bins: Unsigned, split: Split, is_nominal: bool) -> int:
    """Put the left child's rows first, without branches and in order, and count them."""
    n_listed = split.cut if is_nominal else 0
    for i in range(n_listed):
        s.counts[s.subset[i]] = 1
    n_left = 0
    for i in range(node.n_rows):
        row = s.rows[_u(node.start + i)]
        key = bins[row]
        if is_nominal:
            goes_left = s.counts[key] != 0
        else:
            goes_left = (key <= split.cut) & ((key != 0) | split.gaps_left)
        s.rows[_u(node.start + n_left)] = s.keys[_u(i - n_left)] = row
        n_left += goes_left
    for i in range(node.n_rows - n_left):
        s.rows[_u(node.start + n_left + i)] = s.keys[i]
    for i in range(n_listed):
        s.counts[s.subset[i]] = 0
    return n_left


@kernel(_nrt=False)
def grow_trees(
    table: Binned, y: Codes, bags: Floats, growth: Growth, s: Scratch, out: Trees, gains: Floats
) -> None:
    """Grow a tree for each row of weights in ``bags``, and add up each column's gains."""
    n_splits, n_subsets, n_shares = 0, 0, 0
    for tree in range(len(bags)):
        weights, size = bags[tree], out.sizes[tree]
        n_rows = 0
        for row in range(len(weights)):
            s.rows[_u(n_rows)] = row
            n_rows += weights[row] > 0
        start, depth, n_constant, parent, side, n_pending = 0, 0, 0, -1, LEFT, 0
        while True:
            node = _survey(s, start, n_rows, y, weights)
            column, split = -1, Split(0.0, 0, 0.0, False)
            if node.n_classes > 1 and n_rows >= growth.min_split and depth < growth.max_depth:
                column, split, n_constant = _choose(s, node, table, n_constant, growth)
            if column >= 0:
                link = np.int64(size[N_SPLITS])
            elif node.n_classes == 1:
                link = ~np.int64(s.classes[0])
            else:
                link = ~(len(s.classes) + size[N_SHARES])
                for c in range(node.n_classes):
                    out.classes[n_shares], out.shares[n_shares] = s.classes[c], s.shares[c]
                    n_shares += 1
                out.classes[n_shares - 1] = ~out.classes[n_shares - 1]
                size[N_SHARES] += node.n_classes
            if parent < 0:
                size[ROOT] = link
            else:
                out.splits[parent, side] = link
            if column < 0:
                if not n_pending:
                    break
                n_pending -= 1
                top = s.pending[n_pending]
                start, n_rows, depth, n_constant, parent = top[0], top[1], top[2], top[3], top[4]
                side = RIGHT
                continue
            gains[column] += split.gain
            out.splits[n_splits, COLUMN], out.thresholds[n_splits] = column, split.threshold
            out.splits[n_splits, RULE] = GAPS_LEFT if split.gaps_left else GAPS_RIGHT
            if table.is_nominal[column]:
                out.splits[n_splits, RULE], out.subsets[n_subsets] = size[N_SUBSETS], split.cut
                for i in range(split.cut):
                    out.subsets[n_subsets + 1 + i] = s.subset[i]
                n_subsets += split.cut + 1
                size[N_SUBSETS] += split.cut + 1
            n_left = _partition(s, node, table.bins[column], split, table.is_nominal[column])
            top = s.pending[n_pending]
            top[0], top[1], top[2] = start + n_left, n_rows - n_left, depth + 1
            top[3], top[4] = n_constant, n_splits
            n_pending += 1
            n_rows, depth, parent, side = n_left, depth + 1, n_splits, LEFT
            n_splits += 1
            size[N_SPLITS] += 1
