"""Fayyad and Irani's cuts: split by class entropy, for as long as a split pays for itself."""

import math

import numpy as np
from scipy.special import xlogy

from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.kernels import inner, kernel


def mdl_cuts(values: Floats, y: Codes, weights: Floats, n_classes: int) -> Floats:
    """The cuts for ascending values, given each one's class and weight."""
    cuts = []
    intervals = [(0, len(values))]
    while intervals:
        start, stop = intervals.pop()
        rows = slice(start, stop)
        sides = np.zeros((4, n_classes))
        split = start + _best_split(values[rows], y[rows], weights[rows], sides)
        if split == start:
            continue
        left = np.bincount(y[start:split], weights[start:split], n_classes)
        right = np.bincount(y[split:stop], weights[split:stop], n_classes)
        if _pays(np.array([left + right, left, right]), stop - start):
            below, above = values[split - 1], values[split]
            middle = below / 2 + above / 2
            cuts.append(middle if below <= middle < above else below)
            intervals += [(start, split), (split, stop)]
    return np.sort(np.array(cuts, dtype=np.float64))


def _pays(counts: Floats, n_rows: int) -> bool:
    """The test of description length, on the class counts of an interval and of its two parts."""
    totals = counts.sum(axis=1)
    shares = counts / totals[:, None]
    entropy = -xlogy(shares, shares).sum(axis=1) / math.log(2)
    present = (counts > 0).sum(axis=1)
    saved = totals[0] * entropy[0] - totals[1:] @ entropy[1:]
    # Whole weights stand for repeated rows.
    cost = math.log2(max(n_rows, totals[0]) - 1) + math.log2(3 ** int(present[0]) - 2)
    cost += present[1:] @ entropy[1:] - present[0] * entropy[0]
    return bool(saved > max(cost, 0))


@kernel
def _best_split(values: Floats, y: Codes, weights: Floats, sides: Floats) -> int:
    """How many rows go left in the split of least entropy (the first on ties), or 0 if none can.

    ``sides`` is zeroed scratch: by class, the total, the weight on the left, the weight on the
    left when the last entry was computed, and n·log n summed over both sides.
    """
    total = 0.0
    for row in range(len(y)):
        sides[0, y[row]] += weights[row]
        total += weights[row]
    for label in range(sides.shape[1]):
        sides[3, label] = _n_log_n(sides[0, label])
    best, least, left = 0, np.inf, 0.0
    for row in range(len(y) - 1):
        sides[1, y[row]] += weights[row]
        left += weights[row]
        if values[row] == values[row + 1]:
            continue
        entropy = _n_log_n(left) + _n_log_n(total - left)
        for label in range(sides.shape[1]):
            count = sides[1, label]
            if count != sides[2, label]:
                sides[2, label] = count
                sides[3, label] = _n_log_n(count) + _n_log_n(sides[0, label] - count)
            entropy -= sides[3, label]
        # The margin keeps rounding from choosing between equally good splits.
        if entropy < least - 1e-13 * total:
            best, least = row + 1, entropy
    return best


@inner
def _n_log_n(count: float) -> float:
    return count * math.log(count) if count > 0 else 0.0
