"""The random forest, for classes, means and quantiles."""

from typing import Any

import numpy as np

from secondguess.learners.forest.classifier import RandomForestClassifier
from secondguess.learners.forest.forest import Forest
from secondguess.learners.forest.regressor import RandomForestRegressor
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
from secondguess.runtime.arrays import Indices
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.storage.onnx.trees import Nodes, leaf_values


@convert.register
def _classifier(model: RandomForestClassifier, rows: Rows) -> Tensor:
    return ops.normalized(_sums(model, rows))


@convert.register
def _regressor(model: RandomForestRegressor, rows: Rows) -> Tensor:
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
