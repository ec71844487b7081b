"""The kernels that grow trees, in one file so that Numba's cache sees an edit to any of them.

A node tallies only the bins and classes that it has, so a search costs as much as its rows do.
"""

import math

import numpy as np
from numpy.typing import NDArray

from secondguess.learners.forest.binning import Binned
from secondguess.learners.forest.compiling import (
    i64,
    inner_kernel,
    outer_kernel,
    trailing_zeros,
    u64,
)
from secondguess.learners.forest.trees import (
    COLUMN,
    LEFT,
    MISSING_LEFT,
    MISSING_RIGHT,
    N_SHARES,
    N_SPLITS,
    N_SUBSETS,
    RIGHT,
    ROOT,
    RULE,
    Trees,
)
from secondguess.learners.forest.workspace import MAX_BINS, Growth, Node, Scratch, Split, Unsigned
from secondguess.runtime.arrays import Codes, Floats

# By chance alone, the best of n cuts in a fixed order gains about 1 + 0.7 ln(n) times as much as
# one cut. If the classes choose the order, it gains about n times as much.
_CHANCE_GAIN_OF_CUTS = 0.7
_BINS_A_CACHE_LINE = 16


@inner_kernel
def _uniform(state: NDArray[np.uint64]) -> float:
    """SplitMix64, as a number from 0 to below 1."""
    state[0] += u64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return i64(bits >> u64(11)) * 2.0**-53


@inner_kernel
def _gather_node(s: Scratch, start: int, n_rows: int, y: Codes, weights: Floats) -> Node:
    """Gather a node's rows, numbering only the classes that it has: deep nodes have few."""
    n_classes, weight, squares = 0, 0.0, 0.0
    for i in range(n_rows):
        row = s.rows[u64(start + i)]
        declared = u64(y[row])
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
    if n_classes == 2:
        for i in range(n_rows):
            s.residuals[i] = math.sqrt(2) * s.weights[i] * (s.labels[i] - s.shares[1])
    return Node(start, n_rows, n_classes, weight, impurity * squares / weight)


@inner_kernel
def _gather_numbers(s: Scratch, start: int, n_rows: int, y: Floats, weights: Floats) -> Node:
    """Numbers that differ are searched as two classes are."""
    first, total, weight, squares, varies = y[s.rows[start]], 0.0, 0.0, 0.0, False
    for i in range(n_rows):
        row = s.rows[u64(start + i)]
        s.weights[i], s.residuals[i] = weights[row], y[row] - first
        total += weights[row] * s.residuals[i]
        weight += weights[row]
        squares += weights[row] * weights[row]
        varies |= y[row] != first
    s.shares[0], impurity = first + total / weight, 0.0
    for i in range(n_rows):
        distance = s.residuals[i] - total / weight
        s.residuals[i] = s.weights[i] * distance
        impurity += s.residuals[i] * distance
    return Node(start, n_rows, 1 + varies, weight, impurity / weight * squares / weight)


@inner_kernel
def _is_sparse(node: Node, table: Binned) -> bool:
    """Whether the node's rows lie so far apart that the cache holds more of them by row."""
    return node.n_rows * _BINS_A_CACHE_LINE < len(table.by_row)


@inner_kernel
def _gather(s: Scratch, node: Node, bins: Unsigned) -> tuple[int, int, bool]:
    """Fetch a column's bins. Gives the lowest and highest with values, and if any is missing."""
    least, below_lowest, highest = np.uint32(2**32 - 1), np.uint32(2**32 - 1), np.uint32(0)
    for i in range(node.n_rows):
        key = bins[s.rows[u64(node.start + i)]]
        s.keys[i] = key
        least, highest = min(least, key), max(highest, key)
        below_lowest = min(below_lowest, np.uint32(key - 1))  # Missing wraps round to the top.
    return i64(below_lowest) + 1, i64(highest), least == 0


@inner_kernel
def _tally(s: Scratch, node: Node) -> int:
    """Fill the histogram from the keys, and list the bins that hold rows."""
    n_filled = 0
    for i in range(node.n_rows):
        key = s.keys[i]
        if node.n_classes == 2:
            s.histogram[u64(2 * key)] += s.weights[i]
            s.histogram[u64(2 * key + 1)] += s.residuals[i]
        else:
            s.histogram[u64(key * node.n_classes + s.labels[i])] += s.weights[i]
        count = s.counts[key]
        s.counts[key] = count + 1
        s.filled[u64(n_filled)] = key
        n_filled += count == 0
    return n_filled


@inner_kernel
def _clear(s: Scratch, node: Node, n_filled: int) -> None:
    for i in range(n_filled):
        s.counts[s.filled[i]] = 0
    for c in range(node.n_classes):
        for i in range(n_filled):
            s.histogram[u64(s.filled[i] * node.n_classes + c)] = 0.0


@inner_kernel
def _order_by_bin(s: Scratch, n_filled: int) -> None:
    """Sort the filled bins through a two-level bit set, at no cost for the empty ones."""
    used_words = u64(0)
    for i in range(n_filled):
        key = u64(s.filled[i])
        s.words[key >> u64(6)] |= u64(1) << (key & u64(63))
        used_words |= u64(1) << (key >> u64(6))
    for i in range(n_filled):
        word = u64(trailing_zeros(used_words))
        bits = s.words[word]
        s.filled[i] = word * u64(64) + u64(trailing_zeros(bits))
        bits &= bits - u64(1)
        s.words[word] = bits
        used_words &= used_words - u64(bits == 0)


@inner_kernel
def _order_by_score(s: Scratch, n_filled: int) -> None:
    """Shell's sort: for the usual handful of values, it is an insertion sort."""
    step = 1
    while step < n_filled // 9:
        step = 3 * step + 1
    while step:
        for i in range(step, n_filled):
            key, score, j = s.filled[i], s.scores[i], i
            while j >= step and s.scores[u64(j - step)] > score:
                s.filled[u64(j)] = s.filled[u64(j - step)]
                s.scores[u64(j)] = s.scores[u64(j - step)]
                j -= step
            s.filled[u64(j)], s.scores[u64(j)] = key, score
        step //= 3


@inner_kernel
def _scan(s: Scratch, node: Node, first: int, last: int, min_leaf: int) -> tuple[float, int, int]:
    """Move filled bins left one by one. Gives the best Gini gain, its last bin, and its rows.

    The gain is Σ excess² × weight / (left weight × right weight); it is -1 if no cut is allowed.
    """
    best, best_at, best_rows = -1.0, 0, 0
    left, n_left, excess = 0.0, 0, 0.0
    if node.n_classes > 2:
        for c in range(node.n_classes):
            s.excess[c] = 0.0
    for i in range(first, last):
        key = s.filled[u64(i)]
        at = key * node.n_classes
        if node.n_classes == 2:
            left += s.histogram[u64(at)]
            excess += s.histogram[u64(at + 1)]
            squares = excess * excess
        else:
            squares = 0.0
            for c in range(node.n_classes):
                left += s.histogram[u64(at + c)]
            for c in range(node.n_classes):
                s.excess[c] += s.histogram[u64(at + c)]
                squares += (s.excess[c] - s.shares[c] * left) ** 2
        n_left += s.counts[key]
        gain = squares / (left * max(node.weight - left, 1e-12 * node.weight))
        if (gain > best) & (n_left >= min_leaf) & (node.n_rows - n_left >= min_leaf):
            best, best_at, best_rows = gain, i, n_left
    return (best * node.weight if best >= 0 else -1.0), best_at, best_rows


@inner_kernel
def _between(low: float, high: float, fraction: float) -> float:
    """A threshold that parts two numbers, however near or far apart they are."""
    threshold = low * (1 - fraction) + high * fraction
    return threshold if low <= threshold < high else low


@inner_kernel
def _split_numeric(
    s: Scratch, node: Node, levels: Floats, lowest: int, highest: int, growth: Growth
) -> Split:
    """The best cut, or a random one, with missing values on whichever side suits them."""
    shift, cut, threshold = 0, highest, math.inf
    if growth.extra and lowest < highest:
        threshold = _between(levels[lowest], levels[highest], _uniform(s.random))
        cut, above = lowest, highest
        while above - cut > 1:
            middle = (cut + above) >> 1
            cut, above = (middle, above) if levels[u64(middle)] <= threshold else (cut, middle)
        for i in range(node.n_rows):
            s.keys[i] = (s.keys[i] > 0) + (s.keys[i] > cut)
    else:
        # Neighbouring bins merge in a node that spans very many, and part again deeper down.
        while (highest - lowest) >> shift >= MAX_BINS - 1:
            shift += 1
        for i in range(node.n_rows):
            s.keys[i] = ((s.keys[i] - lowest) >> shift) + 1 if s.keys[i] else 0
    n_filled = _tally(s, node)
    _order_by_bin(s, n_filled)
    has_missing = s.filled[0] == 0
    gain, at, n_left, missing_left = -1.0, 0, 0, False
    for first in range(1 + has_missing):  # Missing values on the left, then on the right.
        found = _scan(s, node, first, n_filled - 1 + first, growth.min_leaf)
        if found[0] > gain:
            gain, at, n_left = found
            missing_left = first == 0 if has_missing else 2 * n_left >= node.n_rows
    if at == n_filled - 1 or s.filled[at] == 0:  # Missing values against all the others.
        cut, threshold, missing_left = highest, math.inf, False
    elif not growth.extra:
        cut = lowest + (i64(s.filled[at]) << shift) - 1
        above = lowest + (i64(s.filled[at + 1] - 1) << shift)
        threshold = _between(levels[cut], levels[above], 0.5)
    _clear(s, node, n_filled)
    if gain < 0:
        return Split(-math.inf, 0, 0.0, False)
    gain -= node.chance_gain * (1 + _CHANCE_GAIN_OF_CUTS * math.log(n_filled - 1))
    return Split(gain, cut, threshold, missing_left)


@inner_kernel
def _split_nominal(s: Scratch, node: Node, to_beat: float, growth: Growth) -> Split:
    """The best cut of the values, ordered at random or by one class's share. Missing is a value."""
    n_filled = _tally(s, node)
    pivot = 1 if node.n_classes == 2 else s.labels[int(_uniform(s.random) * node.n_rows)]
    for i in range(n_filled):
        at, weight = s.filled[i] * node.n_classes, 0.0
        for c in range(1 if node.n_classes == 2 else node.n_classes):
            weight += s.histogram[u64(at + c)]
        s.scores[i] = _uniform(s.random) if growth.extra else s.histogram[u64(at + pivot)] / weight
    _order_by_score(s, n_filled)
    gain, at, n_left = _scan(s, node, 0, n_filled - 1, growth.min_leaf)
    _clear(s, node, n_filled)
    if gain < 0:
        return Split(-math.inf, 0, 0.0, False)
    chance_factor = (
        1 + _CHANCE_GAIN_OF_CUTS * math.log(n_filled - 1) if growth.extra else n_filled - 1
    )
    gain -= node.chance_gain * chance_factor
    # The smaller side is listed, so that values which the node never saw join the larger.
    first, last = (0, at + 1) if 2 * n_left <= node.n_rows else (at + 1, n_filled)
    if gain > to_beat:
        for i in range(first, last):
            s.subset[i - first] = s.filled[i]
    return Split(gain, last - first, 0.0, False)


@inner_kernel
def _choose(
    s: Scratch, node: Node, table: Binned, n_constant: int, growth: Growth
) -> tuple[int, Split, int]:
    """The best of some random columns (or -1), its split, and how many are known to be constant."""
    best_column, best = -1, Split(-math.inf, 0, 0.0, False)
    untried_end, n_tried = len(s.columns), 0
    while n_constant < untried_end and (n_tried < growth.n_tries or best_column < 0):
        drawn = n_constant + int(_uniform(s.random) * (untried_end - n_constant))
        column = s.columns[drawn]
        if _is_sparse(node, table):
            lowest, highest, has_missing = _gather(s, node, table.by_row[:, column])
        else:
            lowest, highest, has_missing = _gather(s, node, table.bins[column])
        if highest == 0 or (lowest == highest and not has_missing):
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


@inner_kernel
def _partition(s: Scratch, node: Node, bins: Unsigned, split: Split, is_nominal: bool) -> int:
    """Put the left child's rows first, without branches and in order, and count them."""
    n_listed = split.cut if is_nominal else 0
    for i in range(n_listed):
        s.counts[s.subset[i]] = 1
    n_left = 0
    for i in range(node.n_rows):
        row = s.rows[u64(node.start + i)]
        key = bins[row]
        if is_nominal:
            goes_left = s.counts[key] != 0
        else:
            goes_left = (key <= split.cut) & ((key != 0) | split.missing_left)
        s.rows[u64(node.start + n_left)] = s.keys[u64(i - n_left)] = row
        n_left += goes_left
    for i in range(node.n_rows - n_left):
        s.rows[u64(node.start + n_left + i)] = s.keys[i]
    for i in range(n_listed):
        s.counts[s.subset[i]] = 0
    return n_left


@inner_kernel
def _write_leaf(s: Scratch, node: Node, out: Trees, size: Codes, first: int) -> int:
    """Give a leaf's link. A mixed one's shares follow the tree's others, from ``first``."""
    if node.n_classes == 1 and s.shares[0] == 1:
        return ~i64(s.classes[0])
    place = i64(size[N_SHARES])
    for c in range(node.n_classes):
        out.classes[first + place + c], out.shares[first + place + c] = s.classes[c], s.shares[c]
    size[N_SHARES] += node.n_classes
    out.classes[first + size[N_SHARES] - 1] ^= -1
    return ~(len(s.classes) + place)


@inner_kernel
def _write_subset(s: Scratch, count: int, out: Trees, size: Codes, first: int) -> int:
    """Give a nominal split's rule. Its bins follow the tree's others, from ``first``."""
    place = i64(size[N_SUBSETS])
    out.subsets[first + place] = count
    for i in range(count):
        out.subsets[first + place + 1 + i] = s.subset[i]
    size[N_SUBSETS] += count + 1
    return place


@outer_kernel
def grow_trees(
    table: Binned,
    y: Codes,
    numbers: Floats | None,
    bags: Floats,
    growth: Growth,
    s: Scratch,
    out: Trees,
    gains: Floats,
) -> None:
    """Grow a tree for each row of weights in ``bags``, and add up each column's gains."""
    n_splits, first_subset, first_share = 0, 0, 0
    for tree in range(len(bags)):
        weights, size, n_rows = bags[tree], out.sizes[tree], 0
        for row in range(len(weights)):
            s.rows[u64(n_rows)] = row
            n_rows += weights[row] > 0
        start, depth, n_constant, parent, side, n_pending = 0, 0, 0, -1, LEFT, 0
        while True:
            if numbers is None:
                node = _gather_node(s, start, n_rows, y, weights)
            else:
                node = _gather_numbers(s, start, n_rows, numbers, weights)
            column, split = -1, Split(0.0, 0, 0.0, False)
            if node.n_classes > 1 and n_rows >= growth.min_split and depth < growth.max_depth:
                column, split, n_constant = _choose(s, node, table, n_constant, growth)
            if numbers is not None and column < 0:
                node = Node(start, n_rows, 1, 0.0, 0.0)
                if len(s.classes) > 1:
                    node = _gather_node(s, start, n_rows, y, weights)
            link = size[N_SPLITS] if column >= 0 else _write_leaf(s, node, out, size, first_share)
            if parent < 0:
                size[ROOT] = link
            else:
                out.splits[parent, side] = link
            if column >= 0:
                rule = MISSING_LEFT if split.missing_left else MISSING_RIGHT
                if table.is_nominal[column]:
                    rule = _write_subset(s, split.cut, out, size, first_subset)
                out.splits[n_splits, COLUMN], out.splits[n_splits, RULE] = column, rule
                out.thresholds[n_splits] = split.threshold
                gains[column] += split.gain
                bins = table.by_row[:, column] if _is_sparse(node, table) else table.bins[column]
                n_left = _partition(s, node, bins, split, table.is_nominal[column])
                top = s.pending[n_pending]
                top[0], top[1], top[2], top[3] = n_rows - n_left, depth + 1, n_constant, n_splits
                n_rows, depth, parent, side = n_left, depth + 1, n_splits, LEFT
                n_pending, n_splits = n_pending + 1, n_splits + 1
                size[N_SPLITS] += 1
            elif n_pending:
                start, side, n_pending = start + n_rows, RIGHT, n_pending - 1
                top = s.pending[n_pending]
                n_rows, depth, n_constant, parent = top[0], top[1], top[2], top[3]
            else:
                break
        first_subset, first_share = first_subset + size[N_SUBSETS], first_share + size[N_SHARES]
