"""From examples to trees: samples, batches and threads."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from secondguess.core.splitting.folds import Folds
from secondguess.core.splitting.subsampling import draw_groups, group_positions
from secondguess.learners.forest.growing import grow_trees
from secondguess.learners.forest.trees import Trees, allocate_trees, in_runs, join_trees
from secondguess.learners.forest.workspace import Binned, Growth, TreeTargets, new_scratch
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import spawn_seeds, spread
from secondguess.table.examples import Examples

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
