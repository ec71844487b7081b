"""Binary trees as one TreeEnsemble operator, which compares and adds in doubles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.storage.onnx.graph import require_room
from secondguess.storage.onnx.tensor import Tensor, apply

# The operator's codes for ``cell <= threshold`` and ``cell == threshold``.
_AT_MOST, _EQUAL = 0, 4
_BYTES_A_SPLIT = 42


@dataclass(frozen=True, eq=False)
class Splits:
    """The splits of any number of trees. A child or a root is a split's place, or ``~leaf``.

    A row goes to the first of a split's two ``children`` if its cell is at most the threshold, or,
    where the split ``tests_equality``, if it equals it.
    """

    roots: Indices
    columns: Indices
    thresholds: Floats
    children: Indices
    missing_left: Mask
    tests_equality: Mask


def sum_of_leaves(
    cells: Tensor, splits: Splits, values: Floats, targets: Indices, n_targets: int
) -> Tensor:
    """Of shape (rows, n_targets). Each leaf that a row reaches adds its value to its target."""
    require_room(_BYTES_A_SPLIT * len(splits.columns))
    # The operator has no tree that is only a leaf, so such a tree gets a split that leads to it.
    roots, lone = splits.roots.copy(), splits.roots < 0
    children = np.vstack([splits.children, roots[lone, None].repeat(2, axis=1)])
    roots[lone] = len(splits.columns) + np.arange(lone.sum())

    def padded(of_splits: np.ndarray, dtype: type) -> np.ndarray:
        return np.pad(of_splits.astype(dtype), (0, lone.sum()))

    places = np.where(children < 0, ~children, children)
    return apply(
        "TreeEnsemble",
        cells,
        n_targets=n_targets,
        tree_roots=roots.tolist(),
        nodes_featureids=padded(splits.columns, int).tolist(),
        nodes_splits=padded(splits.thresholds, np.float64),
        nodes_modes=padded(np.where(splits.tests_equality, _EQUAL, _AT_MOST), np.uint8),
        nodes_missing_value_tracks_true=padded(splits.missing_left, int).tolist(),
        nodes_truenodeids=places[:, 0].tolist(),
        nodes_trueleafs=(children[:, 0] < 0).astype(int).tolist(),
        nodes_falsenodeids=places[:, 1].tolist(),
        nodes_falseleafs=(children[:, 1] < 0).astype(int).tolist(),
        leaf_targetids=targets.tolist(),
        leaf_weights=values.astype(np.float64),
    )


def searchsorted(edges: Sequence[Floats], cells: Tensor, missing: float = -1) -> Tensor:
    """For each cell, how many of its column's sorted edges are below it, as a double.

    Each column's search is a tree, so one operator serves them all.
    """
    splits: list[tuple[int, float, int, int]] = []
    leaves: list[tuple[int, float]] = []

    def leaf(column: int, value: float) -> int:
        leaves.append((column, value))
        return -len(leaves)

    def search(column: int, low: int, high: int) -> int:
        if low == high:
            return leaf(column, low)
        middle = (low + high) // 2
        left, right = search(column, low, middle), search(column, middle + 1, high)
        splits.append((column, edges[column][middle], left, right))
        return len(splits) - 1

    roots = []
    for column, of_column in enumerate(edges):
        # Only a missing cell fails the first test.
        splits.append((column, np.inf, search(column, 0, len(of_column)), leaf(column, missing)))
        roots.append(len(splits) - 1)
    columns, thresholds, *children = map(np.array, zip(*splits, strict=True))
    targets, values = map(np.array, zip(*leaves, strict=True))
    never = np.zeros(len(splits), bool)
    trees = Splits(np.array(roots), columns, thresholds, np.column_stack(children), never, never)
    return sum_of_leaves(cells, trees, values, targets, len(edges))
