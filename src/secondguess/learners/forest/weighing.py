"""Kernels that weigh a node's rows: in whole numbers for the search, and exactly for a leaf.

A row's amount is one 64-bit word, so that tallying it is one addition. The low half is its weight.
The high half is

- with numbers, its weighted distance from the node's mean, which each node works out afresh;
- with two classes, its weight again if it is of the second, and otherwise zero;
- with more, its class, among those that the node has: deep nodes have few.
"""

import math

from secondguess.learners.forest.primitives import i64, inner_kernel
from secondguess.learners.forest.workspace import (
    WEIGHT_BITS,
    Node,
    Scratch,
    Stretch,
    Sums,
    TreeTargets,
)
from secondguess.runtime.arrays import Floats
from secondguess.runtime.kernels import hot_loop

# About what the weights add up to: in a tree for classes, and in each node for numbers.
_WHOLE_WEIGHT = 2.0**30


@inner_kernel
def _class_amount(weight: int, label: int, n_classes: int) -> int:
    return (label * (weight if n_classes == 2 else 1) << 32) + weight


@inner_kernel
def plant(s: Scratch, y: TreeTargets, bag: Floats, n_rows: int) -> tuple[int, float]:
    """Put a tree's rows in its root. Gives their count, and the weight that a one stands for."""
    n_drawn, weight = 0, 0.0
    for row in range(n_rows):
        s.rows[n_drawn] = row
        n_drawn += bag[row] > 0
        weight += bag[row]
    scale = _WHOLE_WEIGHT / weight
    for i in range(n_drawn):
        row = s.rows[i]
        s.amounts[i] = _class_amount(i64(bag[row] * scale) + 1, i64(y.labels[row]), y.n_labels)
    return n_drawn, 1 / scale


@hot_loop
def add_up(stretch: Stretch, width: int, whole: Sums) -> tuple[int, int, int]:
    """Fill ``whole``. Gives a node's ``weight`` and ``total``, and the sum of squared weights."""
    weight, total, squares = 0, 0, 0
    for i in range(stretch.n_rows):
        its_weight = stretch.amounts[i] & WEIGHT_BITS
        weight += its_weight
        total += stretch.amounts[i] >> 32
        squares += its_weight * its_weight
    if width > 1:
        total = 0
        for c in range(width):
            whole[c] = 0
        for i in range(stretch.n_rows):
            whole[stretch.amounts[i] >> 32] += stretch.amounts[i] & WEIGHT_BITS
        for c in range(width):
            total += whole[c] * whole[c]
    return weight, total, squares


@inner_kernel
def _drop_absent_classes(s: Scratch, stretch: Stretch, n_before: int) -> int:
    """Number the classes that have weight in ``whole`` from zero, and count them."""
    n_classes = 0
    for c in range(n_before):
        s.left[c], s.whole[n_classes] = n_classes, s.whole[c]
        n_classes += s.whole[c] > 0
    for i in range(stretch.n_rows if 1 < n_classes < n_before else 0):
        amount = stretch.amounts[i]
        stretch.amounts[i] = _class_amount(amount & WEIGHT_BITS, s.left[amount >> 32], n_classes)
    return n_classes


@inner_kernel
def weigh_classes(s: Scratch, stretch: Stretch, width: int, unit: float) -> Node:
    """``width`` is the parent's."""
    weight, total, squares = add_up(stretch, width, s.whole)
    if width == 1:
        mixed_pairs = 2 * total * (weight - total)
    else:
        mixed_pairs, width = weight * weight - total, _drop_absent_classes(s, stretch, width)
        if width <= 2:
            width, total = 1, s.whole[1]
    impurity = mixed_pairs / (weight * weight)
    chance_gain = impurity * squares / weight * unit
    unit *= weight if width > 1 else 2 * weight  # The impurity is twice the variance of a class.
    return Node(width, s.whole, weight, total, unit, chance_gain, 1 / impurity)


@inner_kernel
def weigh_numbers(s: Scratch, stretch: Stretch, y: TreeTargets, bag: Floats) -> Node:
    first = y.numbers[stretch.rows[0]]  # Sums of distances from it lose no digits to a large mean.
    weight, squares, total, spread = 0.0, 0.0, 0.0, 0.0
    for i in range(stretch.n_rows):
        row = stretch.rows[i]
        distance, its_weight = y.numbers[row] - first, bag[row]
        s.numbers[i], s.weights[i] = distance, its_weight
        weight += its_weight
        squares += its_weight * its_weight
        total += its_weight * distance
        spread += its_weight * distance * distance
    mean, scale = total / weight, _WHOLE_WEIGHT / weight
    variance = max(spread / weight - mean * mean, 1e-12 * spread / weight)
    per_deviation, whole, fourths = 1 / math.sqrt(variance), 0, 0.0
    for i in range(stretch.n_rows if variance > 0 else 0):
        its_weight, deviations = s.weights[i] * scale, (s.numbers[i] - mean) * per_deviation
        stretch.amounts[i] = (i64(its_weight * deviations) << 32) + i64(its_weight) + 1
        whole += stretch.amounts[i]
        fourths += its_weight * deviations**4
    unit, chance_gain = weight * variance, variance * (squares / weight)
    kurtosis = fourths / _WHOLE_WEIGHT
    return Node(1, s.whole, whole & WEIGHT_BITS, whole >> 32, unit, chance_gain, kurtosis)


@inner_kernel
def weigh_leaf(s: Scratch, stretch: Stretch, y: TreeTargets, bag: Floats) -> int:
    """List and count a leaf's ``classes``, with their ``shares``; or for one label, the mean."""
    n_classes, weight, total = 0, 0.0, 0.0
    if y.has_numbers and y.n_labels == 1:
        first = y.numbers[stretch.rows[0]]
        for i in range(stretch.n_rows):
            row = stretch.rows[i]
            weight += bag[row]
            total += bag[row] * (y.numbers[row] - first)
        s.classes[0], s.shares[0] = 0, first + total / weight
        return 1
    for i in range(stretch.n_rows):
        row = stretch.rows[i]
        label = s.classes[n_classes] = i64(y.labels[row])
        n_classes += s.by_label[label] == 0
        s.by_label[label] += bag[row]
        weight += bag[row]
    for c in range(n_classes):
        s.shares[c], s.by_label[s.classes[c]] = s.by_label[s.classes[c]] / weight, 0.0
    return n_classes
