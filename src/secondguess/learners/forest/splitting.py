"""Kernels that find a node's best split."""

import math

import numpy as np

from secondguess.learners.forest.histograms import (
    list_as_met,
    list_in_order,
    mean_in_bin,
    scan,
    take_sums,
    tally,
)
from secondguess.learners.forest.trees import MISSING_LEFT, MISSING_RIGHT
from secondguess.learners.forest.workspace import (
    FEW_BINS,
    MAX_BINS,
    Binned,
    Growth,
    Node,
    Scratch,
    Split,
    Unsigned,
    i64,
    inner_kernel,
)

# By chance alone, the best of n cuts in a fixed order gains about 1 + 0.7 ln(n) times as much as
# one cut. If the target chooses the order, it gains about n times as much.
_CHANCE_GAIN_OF_CUTS = 0.7
_BINS_A_CACHE_LINE = 16
_LAST_KEY = 2**32 - 1


@inner_kernel
def _uniform(s: Scratch) -> float:
    """SplitMix64, as a number from 0 to below 1."""
    bits = s.random[0] = s.random[0] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return i64(bits >> np.uint64(11)) * 2.0**-53


@inner_kernel
def between(low: float, high: float, fraction: float) -> float:
    """A threshold that parts two numbers, however near or far apart they are."""
    threshold = low * (1 - fraction) + high * fraction
    return threshold if low <= threshold < high else low


@inner_kernel
def _is_constant(s: Scratch, node: Node, bins: Unsigned, first: int, stride: int) -> bool:
    key = bins[first + stride * s.rows[node.start]]
    for i in range(1, node.n_rows):  # noqa: SIM110  (Numba has no generators.)
        if bins[first + stride * s.rows[node.start + i]] != key:
            return False
    return True


@inner_kernel
def _gather(
    s: Scratch, node: Node, bins: Unsigned, first: int, stride: int, keys: int
) -> tuple[int, int]:
    """Fetch a column's bins. Gives the lowest and highest with values, or zeros."""
    below_lowest, highest = _LAST_KEY, 0
    for i in range(node.n_rows):
        key = s.keys[keys + i] = i64(bins[first + stride * s.rows[node.start + i]])
        highest = key if key > highest else highest
        key = (key - 1) & _LAST_KEY  # Missing wraps round to the top.
        below_lowest = key if key < below_lowest else below_lowest
    return (below_lowest + 1) & _LAST_KEY, highest


@inner_kernel
def _gather_and_tally(
    s: Scratch, node: Node, bins: Unsigned, first: int, stride: int, keys: int
) -> None:
    """The usual case in one pass: no rows to count, and too few bins to be worth merging."""
    if node.width == 1:
        for i in range(node.n_rows):
            key = s.keys[keys + i] = bins[first + stride * s.rows[node.start + i]]
            s.histogram[key] += s.amounts[i]
            s.flags[key] = 1
    else:
        for i in range(node.n_rows):
            key = s.keys[keys + i] = bins[first + stride * s.rows[node.start + i]]
            s.histogram[key * node.width + s.labels[i]] += s.amounts[i]
            s.flags[key] = 1


@inner_kernel
def _random_cut(
    s: Scratch, table: Binned, column: int, lowest: int, highest: int
) -> tuple[int, float]:
    """The last bin to go left, and the threshold."""
    first = table.level_starts[column]
    threshold = between(table.levels[first + lowest], table.levels[first + highest], _uniform(s))
    while highest - lowest > 1:
        middle = (lowest + highest) >> 1
        is_left = table.levels[first + middle] <= threshold
        lowest, highest = (middle, highest) if is_left else (lowest, middle)
    return lowest, threshold


@inner_kernel
def _order_categories(s: Scratch, node: Node, n_filled: int, at_random: bool) -> int:
    """Tally the filled bins again by their scores, which sorts them at a fixed cost a bin.

    A score is random, or a category's mean, or its share of one class. Gives the last new bin.
    """
    label = s.labels[int(_uniform(s) * node.n_rows)] if node.n_sums > 1 else 0
    low, high = math.inf, -math.inf
    for i in range(n_filled):
        score = s.scores[i] = _uniform(s) if at_random else mean_in_bin(s, node, i, label)
        low, high = min(low, score), max(high, score)
    last_bin = min(64 * n_filled, FEW_BINS) - 1
    scale = last_bin / (high - low)
    for i in range(n_filled):
        at = int((s.scores[i] - low) * scale) if high > low else min(i, last_bin)
        s.categories[i], s.scores[i], s.flags[at] = s.filled[i], at, 1
        for c in range(node.width):
            s.histogram[at * node.width + c] += s.sums[i * node.width + c]
    return last_bin


@inner_kernel
def _keep_subset(s: Scratch, n_categories: int, last_left: int) -> int:
    """Put the categories in ``subset``, and count those that go left."""
    n_left = 0
    for i in range(n_categories):
        s.subset[n_left] = s.subset[n_categories - 1 - i + n_left] = s.categories[i]
        n_left += s.scores[i] <= last_left
    return n_left


@inner_kernel
def best_split(
    s: Scratch, node: Node, table: Binned, n_constant: int, growth: Growth
) -> tuple[int, Split, int, int]:
    """The best of some random columns (or -1), its split, where its ``keys`` start, and how many
    columns are known to be constant.
    """
    best_column, best, keys = -1, Split(-math.inf, 0, 0, 0.0, 0), 0
    untried_end = table.n_columns
    while n_constant < untried_end and (
        table.n_columns - untried_end < growth.n_tries or best_column < 0
    ):
        drawn = n_constant + int(_uniform(s) * (untried_end - n_constant))
        column = s.columns[drawn]
        bins, first, stride = table.bins, column * table.n_rows, 1
        if table.has_rows and node.n_rows * _BINS_A_CACHE_LINE < table.n_rows:
            # The rows lie so far apart that the cache holds more of them by row.
            bins, first, stride = table.by_row, column, table.n_columns
        is_nominal, highest = table.is_nominal[column], table.last_bins[column]
        base, shift, threshold, n_categories = 0, 0, math.nan, 0
        if highest <= 2 and _is_constant(s, node, bins, first, stride):
            s.columns[drawn], s.columns[n_constant] = s.columns[n_constant], column
            n_constant += 1
            continue
        if growth.min_leaf == 1 and highest < FEW_BINS and (is_nominal or not growth.extra):
            _gather_and_tally(s, node, bins, first, stride, keys)
        else:
            lowest, highest = _gather(s, node, bins, first, stride, keys)
            if not is_nominal:
                if growth.extra and lowest < highest:
                    cut, threshold = _random_cut(s, table, column, lowest, highest)
                    base, shift = cut + 1 - 2**33, 32  # Bin 1 up to the cut, and bin 2 above it.
                else:
                    most = min(max(2 * node.n_rows, 254), MAX_BINS)
                    while (highest - lowest) >> shift > most:
                        shift += 1
                    base = lowest - (1 << shift)
            tally(s, node, keys, base, shift)
        last_bin = (highest - base) >> shift
        while True:  # Categories go round a second time, in their new order.
            if last_bin > MAX_BINS + 1:
                n_filled = list_as_met(s, node, keys)
            else:
                n_filled = list_in_order(s, last_bin)
            take_sums(s, node, n_filled)
            if n_categories or not is_nominal or n_filled == 1:
                break
            n_categories = n_filled
            last_bin = _order_categories(s, node, n_filled, growth.extra)
        if n_filled == 1:
            s.columns[drawn], s.columns[n_constant] = s.columns[n_constant], column
            n_constant += 1
            continue
        untried_end -= 1
        s.columns[drawn], s.columns[untried_end] = s.columns[untried_end], column

        has_missing = s.filled[0] == 0 and not is_nominal
        gain, at, rule = -math.inf, 0, 0
        for first in range(1 + has_missing):  # Missing values on the left, then on the right.
            found, found_at = scan(s, node, first, n_filled - 1 + first, growth.min_leaf)
            if found > gain:
                gain, at = found, found_at
                rule = has_missing * (MISSING_RIGHT if first else MISSING_LEFT)
        if gain - node.chance_gain <= best.gain:
            continue
        if is_nominal and not growth.extra:
            gain -= node.chance_gain * (n_categories - 1)
        else:
            gain -= node.chance_gain * (1 + _CHANCE_GAIN_OF_CUTS * math.log(n_filled - 1))
        if gain > best.gain:
            cut = base + ((s.filled[at] + 1) << shift) - 1
            if is_nominal:
                cut = _keep_subset(s, n_categories, cut)
            elif at == n_filled - 1 or s.filled[at] == 0:  # Missing values against all the others.
                cut, threshold, rule = highest, math.inf, MISSING_RIGHT
            best_column, best = column, Split(gain, cut, n_categories, threshold, rule)
            keys = table.n_rows - keys
    return best_column, best, table.n_rows - keys, n_constant
