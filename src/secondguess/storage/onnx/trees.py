"""Binary trees as one operator, which compares in doubles and says which leaves a row reaches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.graph import require_room
from secondguess.storage.onnx.tensor import Tensor, apply

_MODES = np.array([b"BRANCH_LEQ", b"BRANCH_EQ", b"LEAF"], object)
_BYTES_A_NODE = 50


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes of any number of trees, in any order. ``trees`` says which each belongs to.

    A row goes to the first of a node's two ``children`` if its cell is at most the threshold or,
    where the node ``tests_equality``, equals it. Nodes may share that child. A leaf is its own.
    """

    roots: Indices
    trees: Indices
    columns: Indices
    thresholds: Floats
    children: Indices
    missing_left: Mask
    tests_equality: Mask


def leaf_values(cells: Tensor, nodes: Nodes, values: np.ndarray) -> Tensor:
    """Of shape (rows, trees): from a value for each node, that of the leaf which a row reaches.

    The operator adds up in single precision, so it gives only each leaf's number within its tree.
    """
    require_room(_BYTES_A_NODE * len(nodes.trees))
    places, n_trees = np.arange(len(nodes.trees)), len(nodes.roots)
    # It wants one tree after another, each with its root first.
    order = np.lexsort((places != nodes.roots[nodes.trees], nodes.trees))
    trees, is_leaf = nodes.trees[order], nodes.children[order, 0] == order
    ids = np.empty_like(places)
    ids[order] = places - trees.searchsorted(trees)
    children = np.where(is_leaf[:, None], 0, ids[nodes.children[order]])
    leaves, leaf_trees = order[is_leaf], trees[is_leaf]
    first_leaves = leaf_trees.searchsorted(np.arange(n_trees))
    reached = apply(
        "TreeEnsembleRegressor",
        cells,
        n_targets=n_trees,
        nodes_treeids=trees,
        nodes_nodeids=ids[order],
        nodes_modes=_MODES[np.where(is_leaf, 2, nodes.tests_equality[order])],
        nodes_featureids=np.where(is_leaf, 0, nodes.columns[order]),
        nodes_values_as_tensor=np.where(is_leaf, 0.0, nodes.thresholds[order]),
        nodes_missing_value_tracks_true=(nodes.missing_left[order] & ~is_leaf).astype(int),
        nodes_truenodeids=children[:, 0],
        nodes_falsenodeids=children[:, 1],
        target_treeids=leaf_trees,
        target_nodeids=ids[leaves],
        target_ids=leaf_trees,
        target_weights=np.arange(len(leaves), dtype=float) - first_leaves[leaf_trees],
    )
    return ops.take(values[leaves], reached.astype(np.int64) + first_leaves)


def searchsorted(edges: Sequence[Floats], cells: Tensor, missing: float = -1) -> Tensor:
    """For each cell, how many of its column's sorted edges are below it, as a double.

    Each column's search is a tree, so one operator serves them all.
    """
    # Each node's column, its threshold or else its value, and its children.
    found: list[tuple[int, float, int, int]] = []

    def add(column: int, number: float, *children: int) -> int:
        left, right = children or (len(found), len(found))
        found.append((column, number, left, right))
        return len(found) - 1

    def search(column: int, low: int, high: int) -> int:
        if low == high:
            return add(column, low)
        middle = (low + high) // 2
        left, right = search(column, low, middle), search(column, middle + 1, high)
        return add(column, edges[column][middle], left, right)

    # Only a missing cell fails the first test.
    roots = [
        add(x, np.inf, search(x, 0, len(edges[x])), add(x, missing)) for x in range(len(edges))
    ]
    columns, numbers, *children = map(np.array, zip(*found, strict=True))
    never = np.zeros(len(found), bool)
    nodes = Nodes(
        np.array(roots), columns, columns, numbers, np.column_stack(children), never, never
    )
    return leaf_values(cells, nodes, numbers)
