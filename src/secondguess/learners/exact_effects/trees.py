"""Exact Shapley values of trees: the binary ones of forests and boosting, and C4.5's.

Where the row and a background row part ways, the walk follows each, and notes whose cell that
column then has. A leaf is reached by just the coalitions that hold all the row's columns and none
of the other's, and such a game has Shapley values in closed form. Background rows that have made
the same choices go down together, as the bits of one mask.

The part of a row that reaches a leaf is a product with a factor for each column on the path. If
the row's factors are a, and a background row's are b, column j's Shapley value in that product is

    (a_j - b_j) ∫₀¹ ∏_{k ≠ j} (t a_k + (1 - t) b_k) dt

which Gauss-Legendre quadrature gives exactly.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from secondguess.learners.forest.trees import (
    COLUMN,
    LEFT,
    MISSING_LEFT,
    RIGHT,
    ROOT,
    RULE,
    Trees,
    in_runs,
)
from secondguess.learners.trees.tree import Tree
from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.kernels import inner, kernel

_BITS = 64
# Whose cell a column has.
_OPEN, _ROW, _BACKGROUND = 0, 1, 2


def add_tree_effects(
    trees: Trees, cells: Floats, background: Floats, sources: Indices, out: Floats
) -> None:
    """Add the Shapley values of the trees' sum to ``out``, of shape (rows, columns, outputs).

    ``sources`` gives the column of ``out`` that each column of the cells stands for.
    """
    for tree in in_runs(trees, 1):
        for rows in batch_slices(len(background), _BITS):
            _add_tree(tree, cells, background[rows], sources, 1 / len(background), out)


@inner(inline="always")
def _goes_left(tree: Trees, split: int, cell: float) -> bool:
    rule = tree.splits[split, RULE]
    if rule < 0:
        return cell <= tree.thresholds[split] or (rule == MISSING_LEFT and cell != cell)
    wanted, is_listed = int(cell) + 1 if cell == cell else 0, False
    for at in range(rule + 1, rule + 1 + tree.subsets[rule]):
        is_listed |= tree.subsets[at] == wanted
    return is_listed


@inner
def _count_bits(mask: np.uint64) -> int:
    count = 0
    while mask:
        mask &= mask - np.uint64(1)
        count += 1
    return count


@inner
def _left_masks(tree: Trees, background: Floats) -> NDArray[np.uint64]:
    """For each split, a bit for each background row that it sends left."""
    masks = np.zeros(len(tree.splits), np.uint64)
    for split in range(len(masks)):
        for row in range(len(background)):
            is_left = _goes_left(tree, split, background[row, tree.splits[split, COLUMN]])
            masks[split] |= np.uint64(is_left) << np.uint64(row)
    return masks


@kernel
def _add_tree(
    tree: Trees, cells: Floats, background: Floats, sources: Indices, scale: float, out: Floats
) -> None:
    n_columns, n_outputs = out.shape[1:]
    left_masks, size = _left_masks(tree, background), 2 * len(tree.splits) + 1
    # A stack of visits: the link, how many columns were settled before it, and the one it settles.
    visits, masks = np.empty((size, 4), np.intp), np.empty(size, np.uint64)
    owners, settled = np.zeros(n_columns, np.intp), np.empty(n_columns, np.intp)
    # After each settled column: how many are the row's, r; and r! b! / (r + b)!.
    n_of_row, weights = np.zeros(n_columns + 1, np.intp), np.full(n_columns + 1, scale)
    depth = 0
    for row in range(len(cells)):
        visits[0, 0], visits[0, 1], visits[0, 3] = tree.sizes[0, ROOT], 0, _OPEN
        masks[0], height = ~np.uint64(0) >> np.uint64(_BITS - len(background)), 1
        while height:
            height -= 1
            link, mask, owner = visits[height, 0], masks[height], visits[height, 3]
            while depth > visits[height, 1]:
                depth -= 1
                owners[settled[depth]] = _OPEN
            if owner != _OPEN:
                settled[depth], owners[visits[height, 2]] = visits[height, 2], owner
                n_alike = n_of_row[depth] if owner == _ROW else depth - n_of_row[depth]
                weights[depth + 1] = weights[depth] * (n_alike + 1) / (depth + 1)
                n_of_row[depth + 1] = n_of_row[depth] + (owner == _ROW)
                depth += 1

            while link >= 0 and mask:
                column = tree.splits[link, COLUMN]
                source, is_left = sources[column], _goes_left(tree, link, cells[row, column])
                taken = tree.splits[link, LEFT if is_left else RIGHT]
                other = tree.splits[link, RIGHT if is_left else LEFT]
                parting = mask & (~left_masks[link] if is_left else left_masks[link])
                link = taken
                if not parting or owners[source] == _ROW:
                    continue
                is_open = owners[source] == _OPEN
                for side in range(1 + is_open):
                    visits[height, 0], masks[height] = taken if side else other, parting
                    visits[height, 1], visits[height, 2] = depth, source
                    visits[height, 3] = _ROW if side else _BACKGROUND if is_open else _OPEN
                    height += 1
                mask ^= parting

            if not mask or not depth:
                continue
            weight = weights[depth] * _count_bits(mask)
            gain, loss = weight / n_of_row[depth], -weight / (depth - n_of_row[depth])
            at, is_last = ~link - n_outputs, False
            while not is_last:
                output, amount = (~link, 1.0) if at < 0 else (tree.classes[at], tree.shares[at])
                is_last = at < 0 or output < 0
                output = ~output if output < 0 else output
                for source in settled[:depth]:
                    out[row, source, output] += amount * (gain if owners[source] == _ROW else loss)
                at += 1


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
