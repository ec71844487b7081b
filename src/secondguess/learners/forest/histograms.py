"""Kernels that tally a node's rows by bin, and scan the bins for the best cut.

A histogram has 64 bins, so the ``filled`` ones are the bits of a word, and empty ones cost nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from secondguess.learners.forest.primitives import after, i64, inner_kernel, trailing_zeros
from secondguess.learners.forest.ranking import Ranks, Steps, bin_of, rank_of
from secondguess.learners.forest.workspace import (
    N_BINS,
    WEIGHT_BITS,
    Node,
    Scratch,
    Stretch,
    Sums,
    Unsigned,
)
from secondguess.runtime.arrays import Floats
from secondguess.runtime.kernels import hot_loop

_LAST_RANK = 2**32 - 1
# Near a sharp cut, the gain falls by more than so many gains by chance.
_SHARP_LUCK = 4.0


class Histogram(NamedTuple):
    """What a scan needs of ``Scratch``."""

    sums: Sums
    counts: Sums
    left: Sums
    gains: Floats


@inner_kernel
def _add(sums: Sums, width: int, at: int, amount: int) -> None:
    if width == 1:
        sums[at] += amount
    else:
        sums[at * width + (amount >> 32)] += amount & WEIGHT_BITS


@hot_loop
def tally_ranks(sums: Sums, width: int, stretch: Stretch, ranks: Ranks) -> int:
    """For ranks that are bins already. Gives the bins that are filled."""
    filled = 0
    for i in range(stretch.n_rows):
        at = i64(ranks.first[ranks.stride * stretch.rows[i]])
        _add(sums, width, at, stretch.amounts[i])
        filled |= 1 << at
    return filled


@hot_loop
def gather(stretch: Stretch, ranks: Ranks, gathered: Unsigned) -> tuple[int, int]:
    """Fetch a column's ranks. Gives the lowest and highest of those with values, or zeros."""
    below_lowest, highest = _LAST_RANK, 0
    for i in range(stretch.n_rows):
        rank = gathered[i] = rank_of(ranks, stretch.rows[i])
        highest = max(highest, rank)
        below_lowest = min(below_lowest, (rank - 1) & _LAST_RANK)  # Missing wraps round to the top.
    return (below_lowest + 1) & _LAST_RANK, highest


@hot_loop
def gather_within(stretch: Stretch, ranks: Ranks, low: int, high: int, gathered: Unsigned) -> None:
    """Fetch a column's ranks, with those of values clipped to a range."""
    for i in range(stretch.n_rows):
        gathered[i] = rank_of(ranks, stretch.rows[i])
    for i in range(stretch.n_rows):  # Apart, this is vectorised, and has no branches.
        gathered[i] = min(max(gathered[i], low), high) & -(gathered[i] != 0)


@hot_loop
def tally_steps(sums: Sums, width: int, stretch: Stretch, gathered: Unsigned, steps: Steps) -> int:
    """Gives the bins that are filled."""
    filled = 0
    for i in range(stretch.n_rows):
        at = i64(bin_of(steps, gathered[i]))
        _add(sums, width, at, stretch.amounts[i])
        filled |= 1 << at
    return filled


@hot_loop
def _tally_as_met(
    sums: Sums, width: int, stretch: Stretch, ranks: Ranks, flags: Unsigned, met: Unsigned
) -> int:
    n_met = 0
    for i in range(stretch.n_rows):
        rank = met[n_met] = rank_of(ranks, stretch.rows[i])
        _add(sums, width, rank, stretch.amounts[i])
        n_met += flags[rank] ^ 1
        flags[rank] = 1
    for i in range(n_met):
        flags[met[i]] = 0
    return n_met


@inner_kernel
def tally_categories(
    s: Scratch, sums: Sums, width: int, stretch: Stretch, ranks: Ranks, last_rank: int
) -> int:
    """Tally categories behind the bins. Lists and counts those that the node has."""
    sums, n_categories = after(sums, N_BINS * width), 0
    if last_rank >= N_BINS:
        return _tally_as_met(sums, width, stretch, ranks, s.flags, s.categories)
    filled = tally_ranks(sums, width, stretch, ranks)
    while filled:
        s.categories[n_categories] = trailing_zeros(filled)
        filled &= filled - 1
        n_categories += 1
    return n_categories


@inner_kernel
def excess_in_bin(s: Scratch, node: Node, at: int, label: int) -> float:
    """How far a bin's mean number, or its share of one class, lies above the node's."""
    if node.width == 1:
        amount = s.histogram[at]
        return (amount >> 32) / (amount & WEIGHT_BITS) - node.total / node.weight
    weight = 0
    for c in range(node.width):
        weight += s.histogram[at * node.width + c]
    return s.histogram[at * node.width + label] / weight - node.whole[label] / node.weight


@inner_kernel
def move_bin(s: Scratch, node: Node, at: int, to: int) -> None:
    """Moving a bin to itself empties it."""
    for c in range(node.width):
        s.histogram[to * node.width + c] += s.histogram[at * node.width + c]
        s.histogram[at * node.width + c] = 0
    s.counts[to] += s.counts[at]
    s.counts[at] = 0


@hot_loop
def scan(
    h: Histogram, node: Node, n_rows: int, filled: int, min_leaf: int, clears: bool
) -> tuple[float, int]:
    """Move filled bins left one by one. Gives the best gain, or minus infinity, and its last bin.

    The gain is Σ excess² × weight / (left weight × right weight), where an excess is a sum on the
    left less what the node's mean predicts. A histogram's last scan ``clears`` it.
    """
    for c in range(node.width):
        h.left[c] = 0
    per_weight, kept = 1 / node.weight, clears - 1
    mean, best, amount, n_left = node.total * per_weight, -1, 0, 0
    while True:
        at = trailing_zeros(filled)
        if node.width == 1:
            amount += h.sums[at]
            h.sums[at] &= kept
            left = amount & WEIGHT_BITS
            excess = (amount >> 32) - mean * left
            excesses = excess * excess
        else:
            squares, products = 0, 0
            for c in range(node.width):
                in_bin = h.sums[at * node.width + c]
                h.sums[at * node.width + c] = in_bin & kept
                amount += in_bin
                of_class = h.left[c] = h.left[c] + in_bin
                squares += of_class * of_class
                products += of_class * node.whole[c]
            left, share = amount, amount * per_weight
            excesses = abs(squares - share * (2.0 * products - share * node.total))
        if min_leaf > 1:
            n_left += h.counts[at]
            h.counts[at] &= kept
        filled &= filled - 1
        if not filled:
            h.gains[at] = 0.0
            break
        gain = h.gains[at] = excesses / (left * (node.weight - left))
        if min_leaf == 1 or min(n_left, n_rows - n_left) >= min_leaf:
            # Gains are in the order of their bits. The last six take the bin, to save a branch.
            bits = np.float64(gain).view(np.int64)
            best = max(best, (bits | N_BINS - 1) - at)
    gain = np.int64(best).view(np.float64) * node.unit if best >= 0 else -math.inf
    return gain, ~best & N_BINS - 1


@inner_kernel
def is_sharp(h: Histogram, node: Node, filled: int, at: int, share: float) -> bool:
    """Whether the last scan's gain fell clearly, and by such a share, two bins away from a cut."""
    before = h.gains[at - 2] if filled << 2 >> at & 1 else 0.0
    behind = h.gains[at + 2] if at < N_BINS - 2 and filled >> 2 >> at & 1 else 0.0
    fall = h.gains[at] - max(before, behind)
    return fall > share * h.gains[at] and fall * node.unit > _SHARP_LUCK * node.chance_gain
