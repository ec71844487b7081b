"""Kernels that weigh a node's rows, tally them by bin, and scan the bins for the best cut.

Sums are whole numbers, in which a node's weight is about 2³⁰. So a row's weight and its distance
from the node's mean share one 64-bit word, and tallying a row is one addition. Only the search is
rounded so: leaves are worked out in floating point.
"""

import math

import numpy as np

from secondguess.learners.forest.workspace import (
    Node,
    Scratch,
    TreeTargets,
    i64,
    inner_kernel,
    take_flags,
    trailing_zeros,
)
from secondguess.runtime.arrays import Floats

_NODE_WEIGHT = 2.0**30
_WEIGHT_BITS = 2**32 - 1


@inner_kernel
def _amount(weight: float, deviations: float) -> int:
    """A row's weight in the low half, and above it the weighted distance from the node's mean."""
    return (int(weight * deviations) << 32) + int(weight) + 1


@inner_kernel
def weigh_classes(
    s: Scratch, start: int, n_rows: int, y: TreeTargets, bags: Floats, bag: int, counts: bool
) -> Node:
    """Gather a node's rows, numbering only the classes that it has: deep nodes have few."""
    n_classes, weight, squares = 0, 0.0, 0.0
    for i in range(n_rows):
        row = s.rows[start + i]
        declared, its_weight = y.labels[row], bags[bag + row]
        label = s.label_of[declared]
        if (label >= n_classes) | (s.classes[label] != declared):
            label = np.uint32(n_classes)
            s.label_of[declared], s.classes[label] = label, declared
            s.shares[label], s.whole[label] = 0.0, 0
            n_classes += 1
        s.labels[i], s.weights[i] = label, its_weight
        s.shares[label] += its_weight
        weight += its_weight
        squares += its_weight * its_weight
    impurity, scale = 1.0, _NODE_WEIGHT / weight
    for c in range(n_classes):
        s.shares[c] /= weight
        impurity -= s.shares[c] * s.shares[c]
    n_sums = n_classes if n_classes > 2 else 1
    if n_classes > 1 and not y.has_numbers:
        impurity = max(impurity, 1e-30)
        per_deviation = 1 / math.sqrt(s.shares[0] * s.shares[1])
        for i in range(n_rows):
            label, deviations = i64(s.labels[i]), 0.0
            if n_sums == 1:  # Two classes are searched as two numbers.
                label, deviations = 0, (label - s.shares[1]) * per_deviation
            amount = s.amounts[i] = _amount(s.weights[i] * scale, deviations)
            s.whole[label] += amount
    chance_gain = impurity * squares / weight
    return Node(start, n_rows, n_classes, n_sums, n_sums + counts, weight, impurity, chance_gain)


@inner_kernel
def weigh_numbers(
    s: Scratch, start: int, n_rows: int, y: TreeTargets, bags: Floats, bag: int, counts: bool
) -> Node:
    """Gather a node's rows, and put their mean in ``shares``."""
    first = y.numbers[s.rows[start]]  # Sums of distances from it lose no digits to a large mean.
    weight, squares, total, spread = 0.0, 0.0, 0.0, 0.0
    for i in range(n_rows):
        row = s.rows[start + i]
        distance, its_weight = y.numbers[row] - first, bags[bag + row]
        s.numbers[i], s.weights[i] = distance, its_weight
        weight += its_weight
        squares += its_weight * its_weight
        total += its_weight * distance
        spread += its_weight * distance * distance
    mean, scale = total / weight, _NODE_WEIGHT / weight
    variance = max(spread / weight - mean * mean, 1e-12 * spread / weight)
    s.shares[0], per_deviation, whole = first + mean, 1 / math.sqrt(variance), 0
    for i in range(n_rows if variance > 0 else 0):
        amount = _amount(s.weights[i] * scale, (s.numbers[i] - mean) * per_deviation)
        s.amounts[i] = amount
        whole += amount
    s.whole[0] = whole
    return Node(start, n_rows, 1, 1, 1 + counts, weight, variance, variance * squares / weight)


@inner_kernel
def tally(s: Scratch, node: Node, keys: int, base: int, shift: int) -> None:
    """Add each row to the bin ``(key - base) >> shift``, or to bin 0 if its value is missing."""
    if node.width == 1:
        for i in range(node.n_rows):
            key = s.keys[keys + i]
            at = (key - base) >> shift & -(key != 0)
            s.histogram[at] += s.amounts[i]
            s.flags[at] = 1
        return
    label_bits = -(node.n_sums > 1)
    for i in range(node.n_rows):
        key = s.keys[keys + i]
        at = (key - base) >> shift & -(key != 0)
        s.histogram[at * node.width + (s.labels[i] & label_bits)] += s.amounts[i]
        s.flags[at] = 1
        if node.width > node.n_sums:
            s.histogram[at * node.width + node.n_sums] += 1


@inner_kernel
def list_as_met(s: Scratch, node: Node, keys: int) -> int:
    """List and count the bins that hold rows, at no cost for the empty ones."""
    n_filled = 0
    for i in range(node.n_rows):
        key = s.filled[n_filled] = s.keys[keys + i]
        n_filled += s.flags[key]
        s.flags[key] = 0
    return n_filled


@inner_kernel
def list_in_order(s: Scratch, last_bin: int) -> int:
    """List and count the bins that hold rows, passing over empty ones 64 at a time."""
    n_filled = 0
    for word in range((last_bin >> 6) + 1):
        bits = take_flags(s.flags, word << 6)
        while bits:
            s.filled[n_filled] = (word << 6) + trailing_zeros(bits)
            bits &= bits - 1
            n_filled += 1
    return n_filled


@inner_kernel
def take_sums(s: Scratch, node: Node, n_filled: int) -> None:
    """Move the listed bins' sums out of the histogram."""
    for c in range(node.width):
        for i in range(n_filled):
            at = s.filled[i] * node.width + c
            s.sums[i * node.width + c], s.histogram[at] = s.histogram[at], 0


@inner_kernel
def mean_in_bin(s: Scratch, node: Node, place: int, label: int) -> float:
    """A filled bin's mean number, or its share of one class."""
    at, weight = place * node.width, 0
    if node.n_sums == 1:
        return (s.sums[at] >> 32) / (s.sums[at] & _WEIGHT_BITS)
    for c in range(node.n_sums):
        weight += s.sums[at + c]
    return s.sums[at + label] / weight


@inner_kernel
def scan(s: Scratch, node: Node, first: int, last: int, min_leaf: int) -> tuple[float, int]:
    """Move filled bins left one by one. Gives the best gain, or minus infinity, and its last bin.

    The gain is Σ excess² × weight / (left weight × right weight), where an excess is a sum on the
    left less what the node's mean predicts.
    """
    weight, whole_squares, unit = 0, 0, node.weight
    if node.n_sums == 1:
        weight, unit = s.whole[0] & _WEIGHT_BITS, node.weight * node.impurity
    else:
        for c in range(node.n_sums):
            s.left[c] = 0
            weight += s.whole[c]
            whole_squares += s.whole[c] * s.whole[c]
    per_weight, mean = 1 / weight, (s.whole[0] >> 32) / weight
    best, best_at, amount, n_left = -math.inf, 0, 0, 0
    for i in range(first, last):
        at = i * node.width
        if node.n_sums == 1:
            amount += s.sums[at]
            left = amount & _WEIGHT_BITS
            excess = (amount >> 32) - mean * left
            excesses = excess * excess
        else:
            squares, products = 0, 0
            for c in range(node.n_sums):
                amount += s.sums[at + c]
                of_class = s.left[c] = s.left[c] + s.sums[at + c]
                squares += of_class * of_class
                products += of_class * s.whole[c]
            left, share = amount, amount * per_weight
            excesses = squares - share * (2.0 * products - share * whole_squares)
        gain = excesses / (left * (weight - left))
        if min_leaf > 1:
            n_left += s.sums[at + node.n_sums]
            if min(n_left, node.n_rows - n_left) < min_leaf:
                continue
        best_at = i if gain > best else best_at
        best = gain if gain > best else best
    return best * unit, best_at
