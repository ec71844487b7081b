"""From examples to trees: samples, batches, threads, and the kernel that grows a node at a time."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.core.splitting.folds import Folds
from secondguess.core.splitting.subsampling import draw_groups, group_positions
from secondguess.learners.forest.parting import mark_categories, mark_numbers, part
from secondguess.learners.forest.primitives import (
    after,
    as_pointers,
    i64,
    inner_kernel,
    keep_loops_plain,
    outer_kernel,
    uniform,
)
from secondguess.learners.forest.ranking import Binned, ranks_in
from secondguess.learners.forest.splitting import best_split, between, sharpened_cut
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
from secondguess.learners.forest.weighing import plant, weigh_classes, weigh_leaf, weigh_numbers
from secondguess.learners.forest.workspace import (
    Growth,
    Node,
    Scratch,
    Split,
    Stretch,
    TreeTargets,
    new_scratch,
)
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import spawn_seeds, spread
from secondguess.table.examples import Examples


@inner_kernel
def _write_leaf(
    s: Scratch, n_classes: int, n_labels: int, out: Trees, size: int, first: int
) -> int:
    """Give a leaf's link. A mixed one's shares follow the tree's others, from ``first``."""
    if n_classes == 1 and s.shares[0] == 1:
        return -1 - s.classes[0]
    place = out.sizes[size + N_SHARES]
    for c in range(n_classes):
        out.classes[first + place + c], out.shares[first + place + c] = s.classes[c], s.shares[c]
    out.sizes[size + N_SHARES] += n_classes
    out.classes[first + place + n_classes - 1] ^= -1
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
    keep_loops_plain()
    table, y, s = as_pointers(binned), as_pointers(targets), as_pointers(scratch)
    out, (weights, column_gains) = as_pointers(room), as_pointers((bags, gains))
    n_splits, first_subset, first_share = 0, 0, 0
    for tree in range(len(bags)):
        bag, size = after(weights, tree * table.n_rows), 4 * tree
        n_rows, unit = plant(s, y, bag, table.n_rows)
        for column in range(table.n_columns):
            s.narrow_until[column] = 0
        # ``parent`` is the place in ``splits`` that takes the node's link.
        start, depth, n_constant, parent, top = 0, 0, 0, -1, 0
        width = y.n_labels if y.n_labels > 2 else 1
        while True:
            node, split = Node(1, s.whole, 0, 0, 0.0, 0.0, 0.0), Split(-1, 0.0, 0, 0, 0.0, 0, 0, 0)
            stretch = Stretch(after(s.rows, start), after(s.amounts, start), n_rows)
            if n_rows >= growth.min_split and depth < growth.max_depth:
                if y.has_numbers and y.n_labels != 2:
                    node = weigh_numbers(s, stretch, y, bag)
                else:
                    node = weigh_classes(s, stretch, width, unit)
                    if not node.chance_gain:  # One row tells a pure leaf's class.
                        stretch = Stretch(stretch.rows, stretch.amounts, 1)
            if node.chance_gain > 0:
                end = start % table.n_rows + n_rows
                split, n_constant = best_split(s, node, stretch, end, table, n_constant, growth)
            column, link = split.column, i64(out.sizes[size + N_SPLITS])
            if column < 0:
                n_classes = weigh_leaf(s, stretch, y, bag)
                link = _write_leaf(s, n_classes, y.n_labels, out, size, first_share)
            if parent < 0:
                out.sizes[size + ROOT] = link
            else:
                out.splits[parent] = link
            if column < 0:
                if not top:
                    break
                top -= 6
                start, n_rows, depth = s.pending[top], s.pending[top + 1], s.pending[top + 2]
                n_constant, parent = s.pending[top + 3], s.pending[top + 4]
                width = s.pending[top + 5]
                continue

            start += table.n_rows if start < table.n_rows else -table.n_rows
            to = Stretch(after(s.rows, start), after(s.amounts, start), n_rows)
            ranks = ranks_in(table, column, split.last_bin > 0, n_rows)
            rule, threshold, side = split.rule, split.threshold, LEFT
            if split.n_categories:
                mark_categories(stretch, ranks, s.subset, split.cut, s.flags, s.ranks)
                n_left, threshold = part(stretch, to, s.ranks), 0.0
                # The smaller side is listed, so values that the node never saw join the larger.
                first, end = 0, split.cut
                if 2 * n_left > n_rows:
                    first, end, side = split.cut, split.n_categories, RIGHT
                rule = _write_subset(s, first, end, out, size, first_subset)
            else:
                cut = sharpened_cut(s, node, stretch, split, ranks, growth.min_leaf)
                lowest = i64(rule == MISSING_RIGHT)
                below, above = mark_numbers(stretch, ranks, lowest, split.last_bin or cut, s.ranks)
                if split.last_bin:
                    below, above = cut, cut + 1
                n_left = part(stretch, to, s.ranks)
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
            width = s.pending[top + 5] = node.width
            n_rows, depth, parent = n_left, depth + 1, 4 * n_splits + side
            top, n_splits = top + 6, n_splits + 1
        first_subset += out.sizes[size + N_SUBSETS]
        first_share += out.sizes[size + N_SHARES]


# One call to the kernel grows trees of about this many rows in all: enough to hide Python's
# overhead, and few enough to share among threads.
_ROWS_A_BATCH = 30_000
_MOST_TREES_A_BATCH = 128


class Urn(NamedTuple):
    """What a bootstrap draws from.

    A leaf of its own would give a light row a full vote. So such a row is kept only sometimes, and
    then counts as an average one.
    """

    rows: Indices
    chances: Floats  # By row: of being kept,
    weights: Floats  # and what it then adds.
    is_plain: bool  # It has all rows, and all weigh one.


@outer_kernel
def _draw_rows(urn: Urn, n_draws: int, random: NDArray[np.uint64], bags: Floats) -> None:
    """Add each draw's weight to the tree's row of ``bags``. No tree is left without rows."""
    u, (state, weights) = as_pointers(urn), as_pointers((random, bags))
    n_trees, n_rows = bags.shape
    for tree in range(n_trees):
        bag, is_empty = after(weights, tree * n_rows), True
        for draw in range(n_draws):
            row, weight = i64(uniform(state) * len(urn.rows)), 1.0
            if not u.is_plain:
                row = u.rows[row]
                is_kept = uniform(state) < u.chances[row] or (is_empty and draw == n_draws - 1)
                weight, is_empty = u.weights[row] * is_kept, is_empty and not is_kept
            bag[row] += weight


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

    @cached_property
    def _urn(self) -> Urn:
        rows = np.arange(len(self.examples)) if self.held is None else self.held.fold(0).train
        weights, mean = self._weights, self._weights.mean()
        is_plain = self.held is None and bool(weights.min() == 1)
        return Urn(rows.astype(np.intp), weights / mean, np.maximum(weights, mean), is_plain)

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
        bags = np.zeros((n_trees, n_rows))
        _draw_rows(self._urn, self.n_draws, random.integers(2**63, size=1, dtype=np.uint64), bags)
        return bags

    def _grow(self, n_trees: int, seed: int) -> TreeBatch:
        examples, bags = self.examples, self.bags(n_trees, seed)
        room, gains = allocate_trees(n_trees, len(examples)), np.zeros(self.table.n_columns)
        scratch = new_scratch(
            len(examples),
            len(gains),
            self.table.most_categories,
            self.targets.n_labels,
            self.growth,
            seed,
        )
        grow_trees(self.table, self.targets, bags, self.growth, scratch, room, gains)
        return TreeBatch(join_trees(list(in_runs(room, n_trees))), gains, seed)
