"""LightGBM's trees as plain arrays, so that a fitted model needs no LightGBM to predict."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices, for_kernels, within
from secondguess.runtime.derived import derived
from secondguess.runtime.kernels import kernel

_ROWS_AT_ONCE = 1024
# Fewer rows than this are quicker to send down a tree one by one.
_ROWS_WORTH_VECTORS = 16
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
        return _sum_leaves(for_kernels(matrix), *self._ranked, self.n_scores)

    @derived()
    def _ranked(self) -> tuple[Indices, Floats, Indices, np.ndarray, Indices, Floats]:
        """The trees with small whole numbers for bounds, so that many rows fit in one register.

        Gives the columns in use; their sorted bounds, padded to a power of two; each node's place
        among those columns; the ranks that go left and the children, counted from the root; where
        each tree starts and the last ends; and the leaves' scores.
        """
        starts, nodes = np.append(self.roots, len(self.links)), np.arange(len(self.links))
        splits = np.flatnonzero(self.links[:, 1] != nodes)
        columns, places = np.unique(self.links[splits, 0]), np.zeros(len(nodes), np.intp)
        places[splits] = np.searchsorted(columns, self.links[splits, 0])
        # A cell's rank is 1 more than the edges below it, so a lower bound's edge lies just under.
        limits = np.column_stack([np.nextafter(self.bounds[:, 0], -np.inf), self.bounds[:, 1]])
        ranked, edges = np.zeros((len(nodes), 4), np.intp), []
        for place in range(len(columns)):
            own = splits[places[splits] == place]
            edges.append(np.unique(limits[own][np.isfinite(limits[own])]))
            ranked[own, :2] = np.searchsorted(edges[-1], limits[own]) + np.array([2, 1])
        # A missing value has rank 0. It goes left only at splits that have no lower bound.
        is_open = np.isneginf(self.bounds[:, 0])
        ranked[is_open, 0] = (self.links[:, 3] != self.links[:, 1])[is_open]
        ranked[:, 2:] = self.links[:, 1:3] - np.repeat(self.roots, np.diff(starts))[:, None]
        most = max(map(len, edges), default=0)
        padded = np.full((len(edges), 2 ** most.bit_length()), np.inf)
        for row, own_edges in zip(padded, edges, strict=True):
            row[: len(own_edges)] = own_edges
        ranked = ranked.astype(np.min_scalar_type(max(most + 1, ranked.max())))
        return columns.astype(np.intp), padded, places, ranked, starts, self.bounds[:, 0].copy()

    def _is_sound(self) -> bool:
        nodes = np.arange(len(self.links))
        return (
            self.links.shape == (len(nodes), 4)
            and self.bounds.shape == (len(nodes), 2)
            and 0 < self.n_scores <= len(self.roots)
            and within(self.roots, 0, len(nodes))
            and self.roots[0] == 0
            and bool((np.diff(self.roots) > 0).all())
            and within(self.links[:, 0], 0, self.n_columns)
            and self._leads_to_leaves(nodes)
        )

    def _leads_to_leaves(self, nodes: Indices) -> bool:
        """Whether a split's children all come after it in its own tree, and a leaf has none."""
        ends = np.append(self.roots, len(nodes))[self.roots.searchsorted(nodes, "right")]
        is_leaf = self.links[:, 1] == nodes
        first, stop = nodes + ~is_leaf, np.where(is_leaf, nodes + 1, ends)
        return within(self.links[:, 1:], first[:, None], stop[:, None])


def read_trees(text: str, units: Floats, n_scores: int) -> TreeArrays:
    """From LightGBM's text format, for trees grown on columns divided by ``units``.

    Each nominal split must be of one value against the rest.
    """
    text = text.partition("end of trees")[0]

    def numbers(name: str, dtype: type = np.int32) -> np.ndarray:
        """Of all the trees, one after another."""
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype)

    # In each tree the splits come first, and then the leaves.
    n_leaves = numbers("num_leaves")
    n_splits, sizes = n_leaves - 1, 2 * n_leaves - 1
    roots, nodes = _starts(sizes), np.arange(sizes.sum(), dtype=np.int32)
    first_leaves = roots + n_splits
    is_leaf = nodes >= first_leaves.repeat(sizes)
    links, bounds = np.repeat(nodes[:, None], 4, axis=1), np.full((len(nodes), 2), -np.inf)
    links[is_leaf, 0], bounds[is_leaf, 0] = 0, numbers("leaf_value", float)

    splits, trees = np.flatnonzero(~is_leaf), np.arange(len(roots)).repeat(n_splits)
    sides = np.column_stack([numbers("left_child"), numbers("right_child")])
    sides = np.where(sides < 0, first_leaves[trees, None] + ~sides, roots[trees, None] + sides)
    columns, thresholds = numbers("split_feature"), numbers("threshold", float)
    kinds = numbers("decision_type")
    # Where training had no missing values, LightGBM takes one for a zero.
    missing_left = np.where(kinds & _HAS_MISSING, kinds & _MISSING_LEFT > 0, thresholds >= 0)
    with np.errstate(over="ignore"):  # Splitting off missing values takes a threshold of 1e300.
        bounds[splits, 1] = thresholds * units[columns]
    if (nominal := np.flatnonzero(kinds & _NOMINAL)).size:
        # A set of values is a run of 32-bit words, of which the last holds the one bit. Each
        # tree's boundaries start again from 0.
        lengths = np.diff(numbers("cat_boundaries"))
        lengths = lengths[lengths > 0]
        values = 32 * (lengths - 1) + np.log2(numbers("cat_threshold", float)[lengths.cumsum() - 1])
        sets = _starts(numbers("num_cat"))[trees[nominal]] + thresholds[nominal].astype(np.intp)
        bounds[splits[nominal]] = values[sets, None]
        missing_left[nominal] = False
    links[splits] = np.column_stack([columns, sides, np.where(missing_left, *sides.T)])
    return TreeArrays(links, bounds, roots, len(units), n_scores)


def _starts(sizes: Codes) -> Codes:
    return np.cumsum(sizes, dtype=np.int32) - sizes


def _sum_leaves_by_level(
    matrix: Floats,
    columns: Indices,
    edges: Floats,
    places: Indices,
    nodes: np.ndarray,
    starts: Indices,
    leaves: Floats,
    n_scores: int,
) -> Floats:
    """All rows take a step down all trees at once, until each stands at a leaf."""
    ranks = np.zeros((len(columns), len(matrix)), np.intp)
    for place, cells in enumerate(matrix.T[columns]):
        ranks[place] = np.where(np.isnan(cells), 0, np.searchsorted(edges[place], cells) + 1)
    low, high = nodes.T[:2]
    left, right = nodes.T[2:] + np.repeat(starts[:-1], np.diff(starts))
    is_split, at = left != np.arange(len(nodes)), np.repeat(starts[:-1], len(matrix))
    moving = np.flatnonzero(is_split[at])
    while len(moving):
        node = at[moving]
        found = ranks[places[node], moving % len(matrix)]
        at[moving] = np.where((found >= low[node]) & (found <= high[node]), left[node], right[node])
        moving = moving[is_split[at[moving]]]
    scores = np.zeros((n_scores, len(matrix)))
    for tree, reached in enumerate(at.reshape(len(starts) - 1, len(matrix))):
        scores[tree % n_scores] += leaves[reached]
    return scores.T


def _seconds_by_level(matrix: Floats, *trees: Any) -> float:
    *_, starts, leaves, _ = trees
    return 3e-4 + 2e-7 * len(matrix) * len(starts) + 2e-8 * matrix.size + 5e-8 * len(leaves)


@kernel(twin=_sum_leaves_by_level, python_seconds=_seconds_by_level)
def _sum_leaves(
    matrix: Floats,
    columns: Indices,
    edges: Floats,
    places: Indices,
    nodes: np.ndarray,
    starts: Indices,
    leaves: Floats,
    n_scores: int,
) -> Floats:
    """Every node moves the rows that stand at it. That has no branches, so it is vectorised."""
    scores = np.zeros((n_scores, len(matrix)))
    ranks = np.empty((len(columns), _ROWS_AT_ONCE), nodes.dtype)
    at, own = np.empty(_ROWS_AT_ONCE, nodes.dtype), np.empty(1, nodes.dtype)
    for first in range(0, len(matrix), _ROWS_AT_ONCE):
        n_rows = min(_ROWS_AT_ONCE, len(matrix) - first)
        for place in range(len(columns)):
            for row in range(n_rows):
                cell, rank, step = matrix[first + row, columns[place]], 0, edges.shape[1] >> 1
                while step:
                    rank += step * (edges[place, np.uint64(rank + step - 1)] < cell)
                    step >>= 1
                ranks[place, row] = 0 if np.isnan(cell) else rank + 1
        for tree in range(len(starts) - 1):
            if n_rows < _ROWS_WORTH_VECTORS:
                for row in range(n_rows):
                    node = starts[tree]
                    while starts[tree] + nodes[node, 2] != node:
                        found = ranks[places[node], row]
                        goes_left = (found >= nodes[node, 0]) & (found <= nodes[node, 1])
                        node = starts[tree] + nodes[node, 3 - goes_left]
                    scores[tree % n_scores, first + row] += leaves[node]
                continue
            for row in range(n_rows):
                at[row] = 0
            for node in range(starts[tree], starts[tree + 1]):
                own[0] = node - starts[tree]  # In the narrow type, or the loop would widen.
                here, low, high = own[0], nodes[node, 0], nodes[node, 1]
                left, right = nodes[node, 2], nodes[node, 3]
                if left != here:
                    of_column = ranks[places[node]]
                    for row in range(n_rows):
                        found, stands = of_column[row], at[row]
                        child = left if (found >= low) & (found <= high) else right
                        at[row] = child if stands == here else stands
            sums, of_tree = scores[tree % n_scores, first:], leaves[starts[tree] :]
            for row in range(n_rows):
                sums[row] += of_tree[at[row]]
    return scores.T
