"""From examples to trees: samples, working memory, batches and threads."""

from dataclasses import dataclass

import numpy as np

from secondguess.arrays import Floats
from secondguess.ensembles.forest.binning import Binned
from secondguess.ensembles.forest.growing import MAX_BINS, Growth, Scratch, grow_trees
from secondguess.ensembles.forest.trees import Trees, first_trees, join_trees, room_for
from secondguess.table.examples import Examples

# One call to the kernel grows trees of about this many rows in all: enough to hide Python's
# overhead, and few enough to share among threads.
_ROWS_A_BATCH = 40_000
_MOST_TREES_A_BATCH = 128


@dataclass(frozen=True, eq=False)
class Batch:
    trees: Trees
    bags: Floats  # (trees, rows): each row's weight in each tree.
    gains: Floats  # (columns,)


def batch_sizes(n_trees: int, n_rows: int) -> list[int]:
    """They do not depend on the threads, and more trees leave the first ones as they were."""
    size = min(max(_ROWS_A_BATCH // n_rows, 1), _MOST_TREES_A_BATCH)
    return [min(size, n_trees - start) for start in range(0, n_trees, size)]


def grow_batch(
    examples: Examples, table: Binned, growth: Growth, n_draws: int | None, n_trees: int, seed: int
) -> Batch:
    """Grow trees on ``n_draws`` rows each, drawn with replacement, or on all the rows."""
    n_rows = len(examples)
    # Squares of the weights must neither overflow nor vanish.
    weights = np.maximum(examples.weights / examples.weights.max(), 1e-100)
    if n_draws is None:
        bags = np.tile(weights, (n_trees, 1))
    else:
        draws = np.random.default_rng(seed).integers(n_rows, size=(n_trees, n_draws))
        draws += n_rows * np.arange(n_trees)[:, None]
        bags = np.bincount(draws.ravel(), minlength=n_trees * n_rows).reshape(-1, n_rows) * weights
    room, gains = room_for(n_trees, n_rows), np.zeros(len(table.bins))
    grow_trees(table, examples.y, bags, growth, _scratch(examples, seed), room, gains)
    return Batch(join_trees([first_trees(room, n_trees)]), bags, gains)


def _scratch(examples: Examples, seed: int) -> Scratch:
    schema, n_rows, n_classes = examples.table.schema, len(examples), examples.n_classes
    n_bins = max(min(n_rows, MAX_BINS), schema.n_values.max(initial=0)) + 2
    return Scratch(
        random=np.array([seed], dtype=np.uint64),
        pending=np.empty((n_rows, 5), dtype=np.intp),
        columns=np.arange(len(schema)),
        rows=np.empty(n_rows, dtype=np.uint32),
        keys=np.empty(n_rows, dtype=np.uint32),
        labels=np.empty(n_rows, dtype=np.uint32),
        weights=np.empty(n_rows),
        classes=np.zeros(n_classes, dtype=np.uint32),
        label_of=np.zeros(n_classes, dtype=np.uint32),
        shares=np.empty(n_classes),
        excess=np.empty(n_classes),
        histogram=np.zeros((MAX_BINS + n_bins) * n_classes),
        counts=np.zeros(MAX_BINS + n_bins, dtype=np.uint32),
        filled=np.empty(n_bins, dtype=np.uint32),
        scores=np.empty(n_bins),
        words=np.zeros(MAX_BINS // 64, dtype=np.uint64),
        subset=np.empty(n_bins, dtype=np.uint32),
    )
