"""C4.5. A missing value sends a row down every branch, which ONNX's own trees cannot do.

So each row gets a mass in every node, a level at a time. The masses are multiplied and added in
the model's own order, because a vote or a ranking may rest on a tie between two classes.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from secondguess.learners.trees.c45 import C45Classifier
from secondguess.learners.trees.tree import Tree
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor, apply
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
