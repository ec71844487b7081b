"""C4.5, forests and boosted trees.

In C4.5 a missing value sends a row down every branch, which ONNX's own trees cannot do.
So each row gets a mass in every node, a level at a time. The masses are multiplied and added in
the model's own order, because a vote or a ranking may rest on a tie between two classes.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from secondguess.learners.boosted_trees.encodings import Crossing
from secondguess.learners.boosted_trees.estimator import (
    BoostedTrees,
    BoostedTreesRegressor,
    Boosting,
)
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays
from secondguess.learners.forest.estimators import (
    Forest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from secondguess.learners.forest.trees import (
    COLUMN,
    LEFT,
    MISSING_LEFT,
    N_SHARES,
    N_SPLITS,
    N_SUBSETS,
    ROOT,
    RULE,
    Trees,
    leaf_votes,
)
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.learners.trees.tree import Tree
from secondguess.runtime.arrays import Indices
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.converters.linear import target_predictions
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.storage.onnx.trees import Nodes, leaf_values, searchsorted
from secondguess.table.schema import Schema


class _Branch(NamedTuple):
    """It takes the cells above ``low`` and up to ``high``, and a ``share`` of a missing one."""

    parent: int
    node: int
    low: float
    high: float
    share: float


@convert.register
def _c45(model: C45Classifier, rows: Rows) -> Tensor:
    tree, shares = model.tree_, model.tree_.shares(model.smoothing)
    if tree.column[0] < 0:
        return rows.repeat(shares[0])
    levels = _levels(tree, model.schema_)
    parents, nodes, lows, highs, of_missing = map(np.array, zip(*chain(*levels), strict=True))
    # The rows are on the last axis, so that taking a node copies one run of memory.
    cells = rows.cells.transpose(1, 0)[tree.column[parents]]
    is_taken = (cells > lows[:, None]) & (cells <= highs[:, None])
    factors = (
        is_taken.astype(np.float64) + ops.isnan(cells).astype(np.float64) * of_missing[:, None]
    )

    masses, start = [factors[: len(levels[0])]], len(levels[0])
    for above, level in pairwise(levels):
        places = {branch.node: place for place, branch in enumerate(above)}
        inherited = masses[-1][[places[branch.parent] for branch in level]]
        masses.append(inherited * factors[start : start + len(level)])
        start += len(level)

    ends = np.flatnonzero((tree.column[nodes] < 0) | (nodes == parents))
    turns = np.argsort([node for node, _, _ in tree.walk()])
    ends = ends[np.argsort(turns[nodes[ends]], kind="stable")]
    terms = ops.concatenate(masses, axis=0)[ends][:, None] * shares[nodes[ends], :, None]
    # Flatten keeps ONNX Runtime 1.22 from fusing this with a product, which fails for doubles.
    return apply("Flatten", ops.sum_in_order(terms, 0).transpose(1, 0))


def _levels(tree: Tree, schema: Schema) -> list[list[_Branch]]:
    levels, tests = [], [0]
    while tests:
        levels.append([branch for node in tests for branch in _branches(tree, schema, node)])
        tests = [x.node for x in levels[-1] if x.node != x.parent and tree.column[x.node] >= 0]
    return levels


def _branches(tree: Tree, schema: Schema, node: int) -> Iterator[_Branch]:
    """A run of values that no training row had leads back to the node, and ends there."""
    column, weight = schema[tree.column[node]], tree.class_weights[node].sum()
    edges: Sequence[float] = [-np.inf, tree.threshold[node], np.inf]
    if column.is_nominal:
        edges = range(-1, len(column.values))
    covered = 0
    for child in tree.children(node):
        if (branch := tree.branch[child]) > covered:
            yield _Branch(node, node, edges[covered], edges[branch], 0)
        share, covered = tree.class_weights[child].sum() / weight, branch + 1
        yield _Branch(node, child, edges[branch], edges[covered], share)
    if covered < len(edges) - 1:
        yield _Branch(node, node, edges[covered], edges[-1], 0)


@convert.register
def _forest_classifier(model: RandomForestClassifier, rows: Rows) -> Tensor:
    return ops.normalized(_sums(model, rows))


@convert.register
def _forest_regressor(model: RandomForestRegressor, rows: Rows) -> Tensor:
    sums = _sums(model, rows)
    if model.quantile_ is None:
        return sums / len(model.trees_.sizes) * model.levels_
    below = apply("CumSum", sums, 1)
    is_short = below < below[:, -1:] * model.quantile_
    return ops.take(model.levels_, is_short.astype(np.int64).sum(1, keepdims=True))


def _sums(model: Forest, rows: Rows) -> Tensor:
    """Of shape (rows, labels), added tree by tree as the forest does, so that ties fall alike."""
    trees, n_labels = model.trees_, model._n_labels
    nodes, starts = _nodes(trees, n_labels)
    # A leaf is a run of entries. Those of the pure leaves come first.
    is_last = np.append(np.ones(n_labels, bool), trees.classes < 0)
    labels = np.append(np.arange(n_labels), np.maximum(trees.classes, ~trees.classes))
    shares = leaf_votes(trees) if model.voting == "hard" else trees.shares
    shares = np.append(np.ones(n_labels), shares)
    cells, is_nominal = rows.cells, rows.schema.is_nominal
    cells = ops.where(is_nominal, _as_tested(ops.fill_missing(cells, -1) + 1), cells)
    if n_labels == 1:
        return leaf_values(cells, nodes, shares[starts]).sum(1, keepdims=True)

    lasts = np.flatnonzero(is_last)
    lengths = lasts[lasts.searchsorted(starts)] + 1 - starts
    runs = leaf_values(cells, nodes, np.column_stack([starts, lengths]).astype(np.int32))
    steps = np.arange(lengths.max())
    entries = ops.where(runs[:, :, 1:] > steps, runs[:, :, :1] + steps, -1).reshape_rows(-1)
    return apply(
        "ScatterElements",
        rows.repeat(np.zeros(n_labels)),
        ops.take(np.append(labels, 0).astype(np.int32), entries),
        ops.take(np.append(shares, 0), entries),
        axis=1,
        reduction="add",
    )


def _as_tested(bins: Any) -> Any:
    """Negative, since ONNX Runtime 1.22 is very slow to load chains of small positive numbers."""
    return -bins


def _nodes(trees: Trees, n_labels: int) -> tuple[Nodes, Indices]:
    """The nodes, and where each leaf's entries start.

    A nominal split becomes a chain of tests, one for each bin that it sends left.
    """
    sizes, splits = trees.sizes.astype(np.intp), trees.splits
    firsts, numbers = np.cumsum(sizes, axis=0) - sizes, np.arange(len(sizes))
    tree_of = numbers.repeat(sizes[:, N_SPLITS])
    is_nominal = splits[:, RULE] >= 0
    counts_at = firsts[tree_of, N_SUBSETS] + splits[:, RULE]
    lengths = np.ones(len(splits), np.intp)
    lengths[is_nominal] = trees.subsets[counts_at[is_nominal]]
    heads, split_of = np.cumsum(lengths) - lengths, np.arange(len(splits)).repeat(lengths)
    n_tests, steps = len(split_of), np.arange(len(split_of)) - heads[split_of]

    # Every link, the roots last, leads to the head of a chain or to a leaf of its own.
    links: Indices = np.append(splits[:, LEFT:], sizes[:, ROOT])
    link_trees, is_leaf = np.append(tree_of.repeat(2), numbers), links < 0
    targets = n_tests + np.cumsum(is_leaf) - 1
    targets[~is_leaf] = heads[(firsts[link_trees, N_SPLITS] + links)[~is_leaf]]
    leaves, leaf_trees = ~links[is_leaf], link_trees[is_leaf]
    starts = leaves + np.where(leaves < n_labels, 0, firsts[leaf_trees, N_SHARES])

    children = targets[: -len(sizes)].reshape(-1, 2)[split_of]
    goes_on = np.flatnonzero(steps + 1 < lengths[split_of])
    children[goes_on, 1] = goes_on + 1
    thresholds, in_chain = trees.thresholds[split_of], is_nominal[split_of]
    thresholds[in_chain] = _as_tested(trees.subsets[(counts_at[split_of] + 1 + steps)[in_chain]])
    after = 0, len(leaves)
    nodes = Nodes(
        roots=targets[-len(sizes) :],
        trees=np.append(tree_of[split_of], leaf_trees),
        columns=np.pad(splits[split_of, COLUMN], after),
        thresholds=np.pad(thresholds, after),
        children=np.vstack([children, targets[is_leaf, None].repeat(2, axis=1)]),
        missing_left=np.pad(splits[split_of, RULE] == MISSING_LEFT, after),
        tests_equality=np.pad(in_chain, after),
    )
    return nodes, np.pad(starts, (n_tests, 0))


@convert.register
def _boosted_classifier(model: BoostedTrees, rows: Rows) -> Tensor:
    scores = _scores(model, rows)
    # A lone score is that of the second class.
    return ops.softmax(scores * [0, 1] if scores.shape[1] == 1 else scores)


@convert.register
def _boosted_regressor(model: BoostedTreesRegressor, rows: Rows) -> Tensor:
    return target_predictions(model.scale_, _scores(model, rows))


def sum_of_scores(
    folds: Sequence[TreeArrays], matrix: Tensor, columns: Sequence[Indices] | None = None
) -> Tensor:
    """The sum of each one's ``scores``, on the whole matrix or on its own ``columns`` of it."""
    starts = np.cumsum([0, *(len(fold.links) for fold in folds)])[:-1]
    links = np.vstack(
        [x.links + at * np.array([0, 1, 1, 1]) for x, at in zip(folds, starts, strict=True)]
    )
    if columns is not None:
        links[:, 0] = np.concatenate(
            [at[x.links[:, 0]] for x, at in zip(folds, columns, strict=True)]
        )
    roots = np.concatenate([x.roots + at for x, at in zip(folds, starts, strict=True)])
    low, high = np.vstack([fold.bounds for fold in folds]).T
    nodes = Nodes(
        roots=roots,
        trees=roots.searchsorted(np.arange(len(links)), side="right") - 1,
        columns=links[:, 0],
        thresholds=high,
        children=links[:, 1:3],
        missing_left=links[:, 3] == links[:, 1],
        tests_equality=low == high,
    )
    return leaf_values(matrix, nodes, low).reshape_rows(-1, folds[0].n_scores).sum(1)


def _scores(model: Boosting, rows: Rows) -> Tensor:
    """The trees read the cells, and then for each crossing every fold's statistics."""
    folds, blocks, width = model.models_, [rows.cells], len(rows.schema)
    columns = np.tile(np.arange(width), (len(folds), 1))
    keys = crossing_keys(model.crossings_, rows) if model.crossings_ else rows.cells
    for place in range(len(model.crossings_)):
        encodings = [fold.leanings[place] for fold in folds]
        known = np.unique(np.concatenate([encoding.keys for encoding in encodings]))
        # No cell has the key -1, so it gives what any unknown cell gets.
        statistics = np.hstack([encoding.of(np.append(known, -1)) for encoding in encodings])
        blocks.append(ops.take(statistics, places_among(known, keys[:, place])))
        added = width + np.arange(statistics.shape[1])
        columns, width = np.hstack([columns, added.reshape(len(folds), -1)]), added[-1] + 1
    trees = [fold.trees for fold in folds]
    return sum_of_scores(trees, ops.concatenate(blocks), list(columns)) / len(folds)


def crossing_keys(crossings: list[Crossing], rows: Rows) -> Tensor:
    """The twin of each one's ``keys``, side by side."""
    axes = list(dict.fromkeys(axis for crossing in crossings for axis in crossing.axes))
    axes.sort(key=lambda axis: axis.edges is not None)
    codes = rows.codes([axis.column for axis in axes if axis.edges is None])
    if edges := [axis.edges for axis in axes if axis.edges is not None]:
        numbers = rows.cells[:, [axis.column for axis in axes[-len(edges) :]]]
        codes = ops.concatenate([codes, searchsorted(edges, numbers).astype(np.int64)])
    return (codes + 1) @ np.column_stack([crossing.strides(axes) for crossing in crossings])


def places_among(known: Indices, keys: Tensor) -> Tensor:
    """Each key's position, or -1 if it is not known."""
    return apply("LabelEncoder", keys, keys_int64s=known, values_int64s=np.arange(len(known)))
