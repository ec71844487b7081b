"""A C4.5 tree as plain arrays, how rows pass down it, and the sorted table that it grows from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, within
from secondguess.runtime.kernels import inner, kernel
from secondguess.table.examples import Examples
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


# A row as it reaches a node. Its weight shrinks each time that it is shared among branches.
ROW = np.dtype([("index", np.uint32), ("y", np.uint32), ("weight", np.float64)], align=True)


class Ranked(NamedTuple):
    """Columns, each of shape (rows,), stacked.

    ``codes`` holds a category's position or a number's rank among its column's distinct values,
    and -1 for a missing value. ``values[column, rank]`` is the number again. ``n_codes`` counts a
    column's categories or distinct numbers.
    """

    codes: Codes
    values: Floats
    n_codes: Codes
    is_nominal: Mask
    n_classes: int


class Sorted(NamedTuple):
    """The known cells of every numeric column, in ascending order, as ``rank << 32 | row``.

    entries:  [ column 0 ....... | column 2 .... | column 3 ...... ]
    starts:     0                  1, 2            3                 4    (column 1 is nominal)
    """

    entries: Indices
    starts: Indices


def rank_table(examples: Examples) -> tuple[Ranked, Sorted]:
    schema = examples.table.schema
    is_nominal, n_codes = schema.is_nominal, schema.n_values
    values = examples.table.cells.T.copy()
    codes = np.empty(values.shape, dtype=np.int32)
    orders = np.argsort(values[~is_nominal], axis=1)
    entries = np.empty(orders.size, dtype=np.intp)
    starts = np.zeros(len(schema) + 1, dtype=np.intp)
    ranked = Ranked(codes, values, n_codes, is_nominal, examples.n_classes)
    _rank(ranked, np.ascontiguousarray(orders), entries, starts, np.empty(len(examples)))
    return ranked, Sorted(entries, starts)


def root_rows(examples: Examples) -> np.ndarray:
    rows = np.empty(len(examples), dtype=ROW)
    rows["index"], rows["y"], rows["weight"] = np.arange(len(rows)), examples.y, examples.weights
    return rows


@kernel
def _rank(
    ranked: Ranked, orders: Indices, entries: Indices, starts: Indices, cells: Floats
) -> None:
    codes, values = ranked.codes, ranked.values
    n_numeric = n_entries = 0
    for column in range(len(codes)):
        is_nominal = ranked.is_nominal[column]
        for row in range(len(cells)):
            cell = cells[row] = values[column, row]
            codes[column, row] = int(cell) if is_nominal and cell == cell else -1
        if not is_nominal:
            rank = -1
            for i in range(len(cells)):
                row = orders[n_numeric, i]
                if cells[row] != cells[row]:  # Missing values sort last.
                    break
                if rank < 0 or cells[row] > values[column, rank]:
                    rank += 1
                    values[column, rank] = cells[row]
                codes[column, row] = rank
                entries[n_entries] = rank << 32 | row
                n_entries += 1
            ranked.n_codes[column] = rank + 1
            n_numeric += 1
        starts[column + 1] = n_entries
