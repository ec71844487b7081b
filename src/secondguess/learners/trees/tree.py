"""A fitted tree as plain arrays, and how rows pass down it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices, within
from secondguess.runtime.kernels import inner, kernel
from secondguess.table.schema import Schema
from secondguess.table.table import Table


class Tree(NamedTuple):
    """Arrays with an item for each node. The root is node 0, and parents precede their children.

    A node tests its ``column`` (-1 at a leaf), against its ``threshold`` (NaN for a nominal
    column). Its children lie together, in the order of their ``branch``: the position of a nominal
    value, or 0 for "at most" and 1 for "above". A branch that no training row took has no node.
    """

    column: Codes
    threshold: Floats
    branch: Codes
    first_child: Codes
    n_children: Codes
    class_weights: Floats  # (nodes, declared classes)

    def fits(self, schema: Schema, n_classes: int) -> bool:
        """Whether this is a tree over these columns and classes, which no row can fall out of."""
        n_nodes, tests = len(self.column), np.flatnonzero(self.column >= 0)
        tests = tests[np.argsort(self.first_child[tests])]
        first, n_children = self.first_child[tests], self.n_children[tests]
        return (
            all(array.shape == (n_nodes,) for array in self[:-1])
            and self.class_weights.shape == (n_nodes, n_classes)
            and within(self.column, -1, len(schema))
            and within(self.n_children, 0, n_nodes)
            and np.array_equal(self.n_children > 0, self.column >= 0)
            and bool((first > tests).all())
            # Each node but the root is a child once.
            and np.array_equal(np.append(first, n_nodes), np.append(1, first + n_children))
            and np.array_equal(
                np.isnan(self.threshold[tests]), schema.is_nominal[self.column[tests]]
            )
        )

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def walk(self) -> Iterator[tuple[int, int, int]]:
        """Each node with its parent (-1 for the root) and its depth, in reading order."""
        pending = [(0, -1, 0)]
        while pending:
            node, parent, depth = pending.pop()
            yield node, parent, depth
            pending += [(child, node, depth + 1) for child in reversed(self.children(node))]

    def shares(self, smoothing: float = 0.0) -> Floats:
        """Each node's class shares.

        With ``smoothing``, each node counts that much more weight, divided as its parent's shares.
        """
        shares = self.class_weights.copy()
        _smooth(self, self.class_weights.sum(axis=1), float(smoothing), shares)
        return shares

    def probabilities(self, table: Table, smoothing: float = 0.0) -> Floats:
        """Class shares of shape (rows, classes). At a missing value, branches mix by weight."""
        out = np.zeros((len(table), self.class_weights.shape[1]))
        weights = self.class_weights.sum(axis=1)
        stack, masses = np.empty(len(weights), dtype=np.intp), np.empty(len(weights))
        _mix_leaves(self, weights, self.shares(smoothing), table.cells, stack, masses, out)
        return out

    def nodes_reached(self, table: Table) -> Indices:
        """The leaf of each row, which at a missing value takes the heaviest branch.

        A row stops at an inner node if no training row there had its value.
        """
        out = np.empty(len(table), dtype=np.intp)
        _descend(self, self.class_weights.sum(axis=1), table.cells, out)
        return out


@inner(inline="always")
def _child(tree: Tree, node: int, cell: float) -> int:
    """The child that a known cell leads to, or -1."""
    low = tree.first_child[node]
    high = low + tree.n_children[node] - 1
    threshold = tree.threshold[node]
    branch = int(cell > threshold) if threshold == threshold else int(cell)
    if low + branch <= high and tree.branch[low + branch] == branch:
        return low + branch
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tree.branch[middle] < branch else (low, middle)
    return low if low == high and tree.branch[low] == branch else -1


@kernel(python_seconds=lambda tree, *_: 2e-6 * tree.class_weights.size)
def _smooth(tree: Tree, weights: Floats, smoothing: float, shares: Floats) -> None:
    for y in range(shares.shape[1]):
        shares[0, y] /= weights[0]
    for node in range(len(weights)):
        for child in range(tree.first_child[node], tree.first_child[node] + tree.n_children[node]):
            for y in range(shares.shape[1]):
                count = shares[child, y] + smoothing * shares[node, y]
                shares[child, y] = count / (weights[child] + smoothing)


def _seconds_down(tree: Tree, cells: Floats) -> float:
    """In Python. A row with missing values goes down several branches."""
    n_nodes, n_classes = tree.class_weights.shape
    n_incomplete = np.isnan(cells).any(axis=1).sum()
    return (4e-6 * n_nodes.bit_length() + 5e-7 * n_classes) * (
        len(cells) + n_incomplete * n_nodes / 20
    )


@kernel(python_seconds=lambda tree, weights, shares, cells, *_: _seconds_down(tree, cells))
def _mix_leaves(
    tree: Tree,
    weights: Floats,
    shares: Floats,
    cells: Floats,
    stack: Indices,
    masses: Floats,
    out: Floats,
) -> None:
    for row in range(len(cells)):
        stack[0], masses[0], height = 0, 1.0, 1
        while height:
            height -= 1
            node, mass = stack[height], masses[height]
            while tree.column[node] >= 0:
                cell = cells[row, tree.column[node]]
                if cell == cell:
                    child = _child(tree, node, cell)
                    if child < 0:
                        break
                    node = child
                    continue
                first = tree.first_child[node]
                for child in range(first + tree.n_children[node] - 1, first, -1):
                    stack[height], masses[height] = child, mass * (weights[child] / weights[node])
                    height += 1
                node, mass = first, mass * (weights[first] / weights[node])
            for y in range(out.shape[1]):
                out[row, y] += mass * shares[node, y]


@kernel(python_seconds=lambda tree, weights, cells, out: _seconds_down(tree, cells))
def _descend(tree: Tree, weights: Floats, cells: Floats, out: Indices) -> None:
    for row in range(len(cells)):
        node = child = 0
        while child >= 0:
            node = child
            if tree.column[node] < 0:
                break
            cell = cells[row, tree.column[node]]
            if cell == cell:
                child = _child(tree, node, cell)
                continue
            child = first = tree.first_child[node]
            for other in range(first + 1, first + tree.n_children[node]):
                child = other if weights[other] > weights[child] else child
        out[row] = node
