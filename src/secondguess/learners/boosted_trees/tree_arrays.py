"""LightGBM's trees as plain arrays, so that a fitted model needs no LightGBM to answer."""

from dataclasses import dataclass

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, within
from secondguess.runtime.kernels import kernel

_ROWS_AT_ONCE = 128
# Bits of LightGBM's ``decision_type``.
_NOMINAL, _MISSING_LEFT, _HAS_MISSING = 1, 2, 8


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """A row goes left if its cell is within the node's ``bounds``, and a missing one by ``links``.

    ``links`` has shape (nodes, 4): the column, then the child for left, right and missing. A leaf
    is its own child, and holds its score as its lower bound. Tree i adds to score i % n_scores.
    """

    links: Codes
    bounds: Floats
    roots: Codes
    n_columns: int
    n_scores: int

    def scores(self, matrix: Floats) -> Floats:
        if matrix.shape[1] != self.n_columns:
            raise ValueError(f"The trees need {self.n_columns} columns, not {matrix.shape[1]}.")
        matrix = np.require(matrix, np.float64, ["C", "W"])
        return _sum_leaves(matrix, self.links, self.bounds, self.roots, self.n_scores)

    def _is_sound(self) -> bool:
        nodes = np.arange(len(self.links))
        return (
            self.links.shape == (len(nodes), 4)
            and self.bounds.shape == (len(nodes), 2)
            and 0 < self.n_scores <= len(self.roots)
            and within(self.roots, 0, len(nodes))
            and within(self.links[:, 0], 0, self.n_columns)
            and within(self.links[:, 1:] - nodes[:, None], 0, (len(nodes) - nodes)[:, None])
        )


def read_trees(text: str, units: Floats, n_scores: int) -> TreeArrays:
    """From LightGBM's text format, for trees grown on columns divided by ``units``.

    Each nominal split must be of one value against the rest.
    """
    links, bounds, roots = [], [], [0]
    for block in text.partition("end of trees")[0].split("\nTree=")[1:]:
        fields = dict(line.split("=") for line in block.splitlines() if "=" in line)
        tree_links, tree_bounds = _read_tree(fields, units)
        tree_links[:, 1:] += roots[-1]
        links.append(tree_links)
        bounds.append(tree_bounds)
        roots.append(roots[-1] + len(tree_links))
    starts = np.array(roots[:-1], np.int32)
    return TreeArrays(np.vstack(links), np.vstack(bounds), starts, len(units), n_scores)


def _read_tree(fields: dict[str, str], units: Floats) -> tuple[Codes, Floats]:
    """The splits come first, and then the leaves."""

    def numbers(name: str, dtype: type = np.int32) -> np.ndarray:
        return np.array(fields.get(name, "").split(), dtype)

    leaves, kinds = numbers("leaf_value", float), numbers("decision_type")
    n_splits = len(kinds)
    links = np.repeat(np.arange(n_splits + len(leaves), dtype=np.int32)[:, None], 4, axis=1)
    bounds = np.full((len(links), 2), -np.inf)
    links[n_splits:, 0], bounds[n_splits:, 0] = 0, leaves

    sides = np.column_stack([numbers("left_child"), numbers("right_child")])
    sides = np.where(sides < 0, n_splits + ~sides, sides)
    columns, thresholds = numbers("split_feature"), numbers("threshold", float)
    # Where training had no missing values, LightGBM takes one for a zero.
    missing_left = np.where(kinds & _HAS_MISSING, kinds & _MISSING_LEFT > 0, thresholds >= 0)
    with np.errstate(over="ignore"):  # Splitting off missing values takes a threshold of 1e300.
        bounds[:n_splits, 1] = thresholds * units[columns]
    if (nominal := np.flatnonzero(kinds & _NOMINAL)).size:
        # A set of values is a run of 32-bit words, of which the last holds the one bit.
        ends, words = numbers("cat_boundaries"), numbers("cat_threshold", float)
        values = 32 * (np.diff(ends) - 1) + np.log2(words[ends[1:] - 1])
        bounds[nominal] = values[thresholds[nominal].astype(np.intp), None]
        missing_left[nominal] = False
    links[:n_splits] = np.column_stack([columns, sides, np.where(missing_left, *sides.T)])
    return links, bounds


@kernel
def _sum_leaves(
    matrix: Floats, links: Codes, bounds: Floats, roots: Codes, n_scores: int
) -> Floats:
    """Rows step down a tree side by side, so that the processor overlaps their reads."""
    scores = np.zeros((len(matrix), n_scores))
    nodes, moving = np.empty(_ROWS_AT_ONCE, np.uint32), np.empty(_ROWS_AT_ONCE, np.uint32)
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        rows = matrix[start : start + _ROWS_AT_ONCE]
        for tree, root in enumerate(roots):
            n_moving = len(rows)
            for row in range(n_moving):
                nodes[row], moving[row] = root, row
            while n_moving:
                n_moved = 0
                for row in moving[:n_moving]:
                    node = nodes[row]
                    cell = rows[row, np.uint32(links[node, 0])]
                    inside = (cell >= bounds[node, 0]) & (cell <= bounds[node, 1])
                    nodes[row] = links[node, np.uint32(2 - inside + np.isnan(cell))]
                    moving[n_moved] = row
                    n_moved += nodes[row] != node
                n_moving = n_moved
            for row in range(len(rows)):
                scores[start + row, tree % n_scores] += bounds[nodes[row], 0]
    return scores
