"""Interventional TreeSHAP for a C4.5 tree, which shares a missing value among its branches.

The part of a row that reaches a leaf is a product with a factor for each column on the path. If
the row's factors are a, and a background row's are b, column j's Shapley value in that product is

    (a_j - b_j) ∫₀¹ ∏_{k ≠ j} (t a_k + (1 - t) b_k) dt

which Gauss-Legendre quadrature gives exactly.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from secondguess.learners.trees.tree import Tree
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.kernels import kernel


def add_c45_effects(
    tree: Tree, smoothing: float, cells: Floats, background: Floats, sources: Indices, out: Floats
) -> None:
    """As ``add_tree_effects``, for the tree's probabilities."""
    for factors, shares in _endings(tree, smoothing, np.vstack([cells, background]), sources):
        ours, theirs = np.split(np.column_stack(list(factors.values())), [len(cells)])
        points, weights = _quadrature(len(factors))
        _add_leaf(ours, theirs, np.array(list(factors)), shares, points, weights, out)


def _endings(
    tree: Tree, smoothing: float, cells: Floats, sources: Indices
) -> Iterator[tuple[dict[int, Floats], Floats]]:
    """Each place below the root where rows can end: their factors by column, and its shares."""
    totals = tree.class_weights.sum(axis=1)
    pending: list[tuple[int, dict[int, Floats], Floats]] = []
    if tree.column[0] >= 0:
        pending.append((0, {}, tree.class_weights[0] / totals[0]))
    while pending:
        node, factors, shares = pending.pop()
        if tree.column[node] < 0:
            yield factors, shares
            continue
        source, tested = sources[tree.column[node]], cells[:, tree.column[node]]
        is_missing, threshold = np.isnan(tested), tree.threshold[node]
        branches = tested if np.isnan(threshold) else tested > threshold
        so_far, stops = factors.get(source, 1.0), ~is_missing
        for child in tree.children(node):
            is_taken = branches == tree.branch[child]
            stops &= ~is_taken
            parts = so_far * np.where(is_missing, totals[child] / totals[node], is_taken)
            if parts.any():
                counts = tree.class_weights[child] + smoothing * shares
                below = counts / (totals[child] + smoothing)
                pending.append((child, factors | {source: parts}, below))
        if stops.any():  # No training row here had their value.
            yield factors | {source: so_far * stops}, shares


@cache
def _quadrature(n_factors: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.legendre.leggauss((n_factors + 1) // 2)
    return (points + 1) / 2, weights / 2


@kernel
def _add_leaf(
    ours: Floats,
    theirs: Floats,
    columns: Indices,
    shares: Floats,
    points: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    mixed, credits = np.empty(len(columns)), np.empty(len(columns))
    for row in range(len(ours)):
        credits[:] = 0
        for other in range(len(theirs)):
            for point in range(len(points)):
                t, product = points[point], weights[point] / len(theirs)
                for j in range(len(columns)):
                    mixed[j] = t * ours[row, j] + (1 - t) * theirs[other, j]
                    product *= mixed[j]
                    if not product:
                        break
                if not product:  # No mix of these two rows gets here.
                    break
                for j in range(len(columns)):
                    credits[j] += (ours[row, j] - theirs[other, j]) * product / mixed[j]
        for j in range(len(columns)):
            for output in range(len(shares)):
                out[row, columns[j], output] += credits[j] * shares[output]
