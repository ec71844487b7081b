"""From examples to trees: samples, batches, threads, and the kernel that grows a node at a time."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from secondguess.core.splitting.folds import Folds
from secondguess.core.splitting.subsampling import draw_groups, group_positions
from secondguess.learners.forest.histograms import weigh_classes, weigh_numbers
from secondguess.learners.forest.splitting import best_split, between
from secondguess.learners.forest.trees import (
    COLUMN,
    LEFT,
    MISSING_LEFT,
    MISSING_RIGHT,
    N_SHARES,
    N_SPLITS,
    N_SUBSETS,
    RIGHT,
    ROOT,
    RULE,
    Trees,
    allocate_trees,
    in_runs,
    join_trees,
)
from secondguess.learners.forest.workspace import (
    Binned,
    Growth,
    Node,
    Scratch,
    Split,
    TreeTargets,
    as_pointers,
    i64,
    inner_kernel,
    new_scratch,
    outer_kernel,
)
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import spawn_seeds, spread
from secondguess.table.examples import Examples


@inner_kernel
def _part_numbers(s: Scratch, node: Node, split: Split, keys: int, to: int) -> tuple[int, int, int]:
    """Copy the rows that go left to ``to`` onwards, and the others after them, without branches.

    Gives how many go left, the highest of their bins, and the lowest of the others.
    """
    left, right, below, above = to, to + node.n_rows - 1, 0, 2**32 - 1
    lowest = int(split.rule == MISSING_RIGHT)
    for i in range(node.n_rows):
        key = i64(s.keys[keys + i])
        goes_left = (key <= split.cut) & (key >= lowest)
        s.rows[left] = s.rows[right] = s.rows[node.start + i]
        left, right = left + goes_left, right - 1 + goes_left
        below = max(below, key & -goes_left)
        above = min(above, (key - split.cut - 1) & (2**32 - 1))
    return left - to, below, above + split.cut + 1


@inner_kernel
def _part_categories(s: Scratch, node: Node, split: Split, keys: int, to: int) -> int:
    """As ``_part_numbers``. Gives how many rows go left."""
    left, right = to, to + node.n_rows - 1
    for i in range(split.cut):
        s.flags[s.subset[i]] = 1
    for i in range(node.n_rows):
        goes_left = s.flags[s.keys[keys + i]]
        s.rows[left] = s.rows[right] = s.rows[node.start + i]
        left, right = left + goes_left, right - 1 + goes_left
    for i in range(split.cut):
        s.flags[s.subset[i]] = 0
    return left - to


@inner_kernel
def _write_leaf(s: Scratch, node: Node, n_labels: int, out: Trees, size: int, first: int) -> int:
    """Give a leaf's link. A mixed one's shares follow the tree's others, from ``first``."""
    if node.n_classes == 1 and s.shares[0] == 1:
        return -1 - s.classes[0]
    place = out.sizes[size + N_SHARES]
    for c in range(node.n_classes):
        out.classes[first + place + c], out.shares[first + place + c] = s.classes[c], s.shares[c]
    out.sizes[size + N_SHARES] += node.n_classes
    out.classes[first + place + node.n_classes - 1] ^= -1
    return ~(n_labels + place)


@inner_kernel
def _write_subset(s: Scratch, start: int, end: int, out: Trees, size: int, first: int) -> int:
    """Give a nominal split's rule. Its bins follow the tree's others, from ``first``."""
    place = i64(out.sizes[size + N_SUBSETS])
    out.subsets[first + place] = end - start
    for i in range(end - start):
        out.subsets[first + place + 1 + i] = s.subset[start + i]
    out.sizes[size + N_SUBSETS] += end - start + 1
    return place


@outer_kernel
def grow_trees(
    binned: Binned,
    targets: TreeTargets,
    bags: Floats,
    growth: Growth,
    scratch: Scratch,
    room: Trees,
    gains: Floats,
) -> None:
    """Grow a tree for each row of weights in ``bags``, and add up each column's gains."""
    table, y, s = as_pointers(binned), as_pointers(targets), as_pointers(scratch)
    out, (weights, column_gains) = as_pointers(room), as_pointers((bags, gains))
    n_splits, first_subset, first_share, counts = 0, 0, 0, growth.min_leaf > 1
    for tree in range(len(bags)):
        bag, size, n_rows = tree * table.n_rows, 4 * tree, 0
        for row in range(table.n_rows):
            s.rows[n_rows] = row
            n_rows += weights[bag + row] > 0
        # ``parent`` is the place in ``splits`` that takes the node's link.
        start, depth, n_constant, parent, top = 0, 0, 0, -1, 0
        while True:
            node = Node(start, n_rows, 1, 1, 1, 0.0, 1.0, 0.0)
            column, split, keys = -1, Split(0.0, 0, 0, 0.0, 0), 0
            may_split = n_rows >= growth.min_split and depth < growth.max_depth
            if y.has_numbers and (may_split or y.n_labels == 1):
                node = weigh_numbers(s, start, n_rows, y, weights, bag, counts)
            elif may_split:
                node = weigh_classes(s, start, n_rows, y, weights, bag, counts)
            if may_split and node.impurity > 0:
                column, split, keys, n_constant = best_split(s, node, table, n_constant, growth)
            link = i64(out.sizes[size + N_SPLITS])
            if column < 0:
                needs_shares = y.n_labels > 1 if y.has_numbers else not may_split
                if needs_shares:
                    node = weigh_classes(s, start, n_rows, y, weights, bag, counts)
                link = _write_leaf(s, node, y.n_labels, out, size, first_share)
            if parent < 0:
                out.sizes[size + ROOT] = link
            else:
                out.splits[parent] = link
            if column < 0:
                if not top:
                    break
                top -= 5
                start, n_rows, depth = s.pending[top], s.pending[top + 1], s.pending[top + 2]
                n_constant, parent = s.pending[top + 3], s.pending[top + 4]
                continue

            start += table.n_rows if start < table.n_rows else -table.n_rows
            rule, threshold, side = split.rule, split.threshold, LEFT
            if split.n_categories:
                n_left, threshold = _part_categories(s, node, split, keys, start), 0.0
                # The smaller side is listed, so values that the node never saw join the larger.
                first, end = 0, split.cut
                if 2 * n_left > n_rows:
                    first, end, side = split.cut, split.n_categories, RIGHT
                rule = _write_subset(s, first, end, out, size, first_subset)
            else:
                n_left, below, above = _part_numbers(s, node, split, keys, start)
                if math.isnan(threshold):
                    first = table.level_starts[column]
                    threshold = between(
                        table.levels[first + below], table.levels[first + above], 0.5
                    )
                if not rule:
                    rule = MISSING_LEFT if 2 * n_left >= n_rows else MISSING_RIGHT
            out.splits[4 * n_splits + COLUMN], out.splits[4 * n_splits + RULE] = column, rule
            out.thresholds[n_splits] = threshold
            out.sizes[size + N_SPLITS] += 1
            column_gains[column] += split.gain
            s.pending[top], s.pending[top + 1] = start + n_left, n_rows - n_left
            s.pending[top + 2], s.pending[top + 3] = depth + 1, n_constant
            s.pending[top + 4] = 4 * n_splits + LEFT + RIGHT - side
            n_rows, depth, parent = n_left, depth + 1, 4 * n_splits + side
            top, n_splits = top + 5, n_splits + 1
        first_subset += out.sizes[size + N_SUBSETS]
        first_share += out.sizes[size + N_SHARES]


# One call to the kernel grows trees of about this many rows in all: enough to hide Python's
# overhead, and few enough to share among threads.
_ROWS_A_BATCH = 30_000
_MOST_TREES_A_BATCH = 128


class TreeBatch(NamedTuple):
    trees: Trees
    gains: Floats  # By column.
    seed: int  # Gives the trees' samples again.


@dataclass(frozen=True, eq=False)
class TreeGrower:
    """Grows trees on ``n_draws`` rows each, drawn with or without replacement.

    Rows that have groups are drawn in whole groups, so that a row out of bag is of a new group.
    With ``held``, trees draw only the rows that it may learn from.
    """

    examples: Examples
    targets: TreeTargets
    table: Binned
    growth: Growth
    n_draws: int
    bootstrap: bool
    n_jobs: int | None
    held: Folds | None = None

    @cached_property
    def _group_of(self) -> Indices | None:
        return group_positions(self.examples) if self.held is None else None

    @cached_property
    def _weights(self) -> Floats:
        """Their squares must neither overflow nor vanish."""
        return np.maximum(self.examples.weights / self.examples.weights.max(), 1e-100)

    def grow(self, n_trees: int, seed: int) -> list[TreeBatch]:
        """Batches do not depend on the threads, and more trees leave the first as they were."""
        size = min(max(_ROWS_A_BATCH // len(self.examples), 1), _MOST_TREES_A_BATCH)
        sizes = [min(size, n_trees - start) for start in range(0, n_trees, size)]
        jobs = zip(sizes, spawn_seeds(seed, len(sizes)), strict=True)
        return spread(lambda job: self._grow(*job), jobs, self.n_jobs)

    def bags(self, n_trees: int, seed: int) -> Floats:
        """Each row's weight in each tree, of shape (trees, rows)."""
        random, n_rows = np.random.default_rng(seed), len(self.examples)
        weights = self._weights
        if self._group_of is not None:
            draw = partial(draw_groups, self._group_of, self.n_draws, self.bootstrap, random)
            return weights * np.array([draw() for _ in range(n_trees)])
        if not self.bootstrap:
            drawn = np.tile(np.arange(n_rows) < self.n_draws, (n_trees, 1))
            return weights * (random.permuted(drawn, axis=1) if self.n_draws < n_rows else drawn)
        rows = random.integers(n_rows, size=(n_trees, self.n_draws))
        if self.held is not None:
            rows = random.choice(self.held.fold(0).train, rows.shape)
        places = rows + n_rows * np.arange(n_trees)[:, None] if n_trees > 1 else rows
        if weights.min() < 1:
            # A leaf of its own would give a light row a full vote. So such a row is kept only
            # sometimes, and then counts as an average one.
            kept = random.spawn(1)[0].random(rows.shape) * weights.mean() < weights[rows]
            kept[:, 0] |= ~kept.any(axis=1)
            places, weights = places[kept], np.maximum(weights, weights.mean())
        return weights * np.bincount(places.ravel(), minlength=n_trees * n_rows).reshape(-1, n_rows)

    def _grow(self, n_trees: int, seed: int) -> TreeBatch:
        examples, bags = self.examples, self.bags(n_trees, seed)
        room, gains = allocate_trees(n_trees, len(examples)), np.zeros(len(self.table.bins))
        scratch = new_scratch(examples, self.targets.n_labels, seed)
        grow_trees(self.table, self.targets, bags, self.growth, scratch, room, gains)
        return TreeBatch(join_trees(list(in_runs(room, n_trees))), gains, seed)
