"""Boosted trees, with their target encodings. All the folds' trees are one operator."""

import math
from collections.abc import Sequence

import numpy as np

from secondguess.learners.boosted_trees.crossings import Crossing
from secondguess.learners.boosted_trees.estimator import (
    BoostedTrees,
    BoostedTreesRegressor,
    Boosting,
)
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays
from secondguess.runtime.arrays import Indices
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.converters.linear import target_answers
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.storage.onnx.trees import Nodes, leaf_values, searchsorted


@convert.register
def _classifier(model: BoostedTrees, rows: Rows) -> Tensor:
    scores = _scores(model, rows)
    # A lone score is that of the second class.
    return ops.softmax(scores * [0, 1] if scores.shape[1] == 1 else scores)


@convert.register
def _regressor(model: BoostedTreesRegressor, rows: Rows) -> Tensor:
    return target_answers(model.scale_, _scores(model, rows))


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
    for place, keys in enumerate(_keys(model.crossings_, rows)):
        encodings = [fold.leanings[place] for fold in folds]
        known = np.unique(np.concatenate([encoding.keys for encoding in encodings]))
        # No cell has the key -1, so it gives what any unknown cell gets.
        statistics = np.hstack([encoding.of(np.append(known, -1)) for encoding in encodings])
        places = apply("LabelEncoder", keys, keys_int64s=known, values_int64s=np.arange(len(known)))
        blocks.append(ops.take(statistics, places))
        added = width + np.arange(statistics.shape[1])
        columns, width = np.hstack([columns, added.reshape(len(folds), -1)]), added[-1] + 1
    trees = [fold.trees for fold in folds]
    return sum_of_scores(trees, ops.concatenate(blocks), list(columns)) / len(folds)


def _keys(crossings: list[Crossing], rows: Rows) -> list[Tensor]:
    """The twin of each one's ``keys``."""
    axes = list(dict.fromkeys(axis for crossing in crossings for axis in crossing.axes))
    if not axes:
        return []
    axes.sort(key=lambda axis: axis.edges is not None)
    codes = rows.codes([axis.column for axis in axes if axis.edges is None])
    if edges := [axis.edges for axis in axes if axis.edges is not None]:
        numbers = rows.cells[:, [axis.column for axis in axes[-len(edges) :]]]
        codes = ops.concatenate([codes, searchsorted(edges, numbers).astype(np.int64)])
    strides = np.zeros((len(axes), len(crossings)), np.int64)
    for place, crossing in enumerate(crossings):
        for at, axis in enumerate(crossing.axes):
            strides[axes.index(axis), place] += math.prod(x.size for x in crossing.axes[at + 1 :])
    keys = (codes + 1) @ strides
    return [keys[:, place] for place in range(len(crossings))]
