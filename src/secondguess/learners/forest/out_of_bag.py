"""Out-of-bag estimates: predictions, importances, quantile levels and ``min_samples_split``."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from secondguess.core.splitting.folds import inner_folds
from secondguess.learners.forest.growing import TreeBatch, TreeGrower
from secondguess.learners.forest.predicting import (
    Descent,
    add_leaves,
    fill_keys,
    new_descent,
    partition,
)
from secondguess.learners.forest.primitives import (
    as_pointers,
    i64,
    inner_kernel,
    keep_loops_plain,
    outer_kernel,
)
from secondguess.learners.forest.trees import COLUMN, LEFT, N_SPLITS, N_SUBSETS, RIGHT, ROOT, Trees
from secondguess.runtime.arrays import Codes, Floats, Indices, batch_slices
from secondguess.runtime.parallel import in_threads


class Trial(NamedTuple):
    """How trees do on their out-of-bag rows, had nodes below each of some sizes been leaves.

    With no sizes, it credits the columns instead.
    """

    places: Codes  # The rows' targets: see ``TreeTargets.as_vectors``.
    amounts: Floats
    width: int
    weights: Floats
    bags: Floats  # Each row's weight in each tree: (trees, rows).
    stride: int  # Every such row is followed.
    min_splits: Indices  # The sizes, largest first.
    mean: Floats  # Room for a node's prediction.
    sums: Floats  # (followed rows, sizes, width + 1): predictions, then their squared lengths.
    credits: Floats  # By column: what its splits added to the product of prediction and target.


@inner_kernel
def _find_mean(d: Descent, start: int, count: int, t: Trial, bag: int) -> None:
    """The prediction of a node with these in-bag rows, followed by its squared length."""
    weight, square = 0.0, 0.0
    for c in range(t.width):
        t.mean[c] = 0.0
    for i in range(count):
        row = d.rows[start + i]
        t.mean[t.places[row]] += t.bags[bag + row] * t.amounts[row]
        weight += t.bags[bag + row]
    for c in range(t.width):
        t.mean[c] /= weight
        square += t.mean[c] * t.mean[c]
    t.mean[t.width] = square


@outer_kernel
def try_trees(forest: Trees, descent: Descent, trial: Trial) -> None:
    """Send down the training rows: in-bag ones give each node its mean, and the rest judge."""
    keep_loops_plain()
    trees, d, t = as_pointers(forest), as_pointers(descent), as_pointers(trial)
    first_split, first_subset, n_sizes = 0, 0, len(trial.min_splits)
    fill_keys(d)
    for tree in range(len(forest.sizes)):
        bag, link, n_in, n_out = tree * d.n_rows, i64(trees.sizes[4 * tree + ROOT]), 0, 0
        for row in range(d.n_rows):
            d.rows[n_in] = row
            n_in += t.bags[bag + row] > 0
        for row in range(0, d.n_rows, t.stride):
            d.rows[n_in + n_out] = row
            n_out += t.bags[bag + row] == 0
        inside, outside, size, column, top = 0, n_in, 0, -1, 0
        while True:
            credit, n_passed = 0.0, size
            while size < n_sizes and (link < 0 or n_in < t.min_splits[size]):
                size += 1
            if size > n_passed or not n_sizes:
                _find_mean(d, inside, n_in, t, bag)
                for i in range(n_out):
                    row = d.rows[outside + i]
                    credit += t.weights[row] * t.amounts[row] * t.mean[t.places[row]]
                    at = row // t.stride * n_sizes
                    for passed in range(n_passed, size):
                        for c in range(t.width + 1):
                            t.sums[(at + passed) * (t.width + 1) + c] += t.mean[c]
            if column >= 0:
                t.credits[column] += credit
            if link >= 0 and n_out and (size < n_sizes or not n_sizes):
                split = first_split + link
                column = i64(trees.splits[4 * split + COLUMN])
                t.credits[column] -= credit
                inside, n_left = partition(d, inside, n_in, trees, split, first_subset)
                d.pending[top], d.pending[top + 1], n_in = inside + n_left, n_in - n_left, n_left
                outside, n_left = partition(d, outside, n_out, trees, split, first_subset)
                d.pending[top + 2], d.pending[top + 3], n_out = (
                    outside + n_left,
                    n_out - n_left,
                    n_left,
                )
                d.pending[top + 4], d.pending[top + 5], d.pending[top + 6] = split, size, column
                link, top = i64(trees.splits[4 * split + LEFT]), top + 7
            elif top:
                top -= 7
                inside, n_in = d.pending[top], d.pending[top + 1]
                outside, n_out = d.pending[top + 2], d.pending[top + 3]
                link = i64(trees.splits[4 * d.pending[top + 4] + RIGHT])
                size, column = d.pending[top + 5], d.pending[top + 6]
            else:
                break
        first_split += trees.sizes[4 * tree + N_SPLITS]
        first_subset += trees.sizes[4 * tree + N_SUBSETS]


# The candidates for min_samples_split. One counts only if a tree draws ten times as many rows.
_SIZES = np.array([1024, 512, 256, 128, 64, 32, 16, 8, 4, 2])
_ROWS_A_SIZE = 10
# Small sizes cost time and room, and their estimates are the noisiest, so they must win by more.
_SMALL_SIZE_PENALTY = 0.05
# The trees that choose among them: an eighth of the forest, or fewer if they have this many rows
# in all, but enough that most rows are left out twice.
_TRIAL_SHARE, _TRIAL_ROWS, _FEWEST_TRIAL_TREES = 8, 200_000, 6
_TRIAL_FOLDS = 3
# Bounds the rows times the classes that are followed in the trial.
_MOST_FOLLOWED = 100_000
# A run of batches shares one set of totals, which can cost more to make than a tree does to add.
# Runs do not depend on the threads, so neither does the rounding.
_MOST_RUNS, _FEWEST_BATCHES_A_RUN = 8, 3
# The rows that calibrate a quantile, and the levels that they choose among.
_MOST_CALIBRATING, _LEVELS = 20_000, np.linspace(0, 1, 10_001)[1:]


def out_of_bag_sums(
    grower: TreeGrower, batches: list[TreeBatch], votes: bool, rows: slice = slice(None)
) -> list[Floats]:
    """Each row's sum over the trees that did not see it, by label; and how many those are."""

    def add(trees: Trees, descent: Descent, bags: Floats, sums: Floats) -> None:
        add_leaves(trees, descent, bags, votes, sums)

    shape = len(grower.examples.y[rows]), grower.targets.n_labels
    return _add_up(add, [shape], grower, batches, rows)


def calibrated_level(grower: TreeGrower, batches: list[TreeBatch], level: float) -> float:
    """Which quantile of a row's leaves lies above that share of the targets, out of bag.

    Small leaves are too narrow, and large ones too wide, so it is seldom ``level`` itself.
    """
    rows = slice(None, None, -(-len(grower.examples) // _MOST_CALIBRATING))
    sums, counts = out_of_bag_sums(grower, batches, False, rows)
    judged = np.flatnonzero(counts)
    if not len(judged):
        return level
    labels, weights = grower.targets.labels[rows][judged], grower.examples.weights[rows][judged]
    tied = sums[judged, labels] / counts[judged]
    below = np.cumsum(sums, axis=1)[judged, labels] / counts[judged] - tied

    def share_below(candidate: float) -> float:
        """A target counts in part if the candidate falls among the leaves' rows that equal it."""
        parts = np.clip((candidate - below) / np.maximum(tied, 1e-12), 0, 1)
        return float(np.average(parts, weights=weights))

    return float(_LEVELS[bisect_left(_LEVELS[:-1], level, key=share_below)])


def out_of_bag_importances(grower: TreeGrower, batches: list[TreeBatch]) -> Floats:
    """What each column's splits add to the product of an unseen row's prediction and its target."""
    *_, credits, counts = _try(grower, batches, _SIZES[:0], stride=1)
    return credits / ((counts * grower.examples.weights).sum() or np.nan)


def with_best_size(
    grower: TreeGrower, n_trees: int, seed: int
) -> tuple[TreeGrower, list[TreeBatch]]:
    """The grower with the best ``min_split``, and any trial trees that can stay in its forest."""
    n_rows = len(grower.examples)
    sizes = _SIZES[grower.n_draws >= _ROWS_A_SIZE * _SIZES]
    if len(sizes) < 2:
        return grower, []
    n_trial = max(min(n_trees // _TRIAL_SHARE, _TRIAL_ROWS // n_rows), _FEWEST_TRIAL_TREES)
    # In time, out of bag is not enough: the trial is on the latest rows, which no tree draws.
    held = None
    if grower.examples.times is not None:
        held = inner_folds(grower.examples, _TRIAL_FOLDS, seed).single()
    trial_grower = replace(grower, bootstrap=True, held=held)
    trial = trial_grower.grow(n_trial, seed)
    losses, weights = squared_errors(trial_grower, trial, sizes, n_trees)
    totals = np.einsum("r,rs->s", weights, losses) * (1 + _SMALL_SIZE_PENALTY / sizes)
    best = int(sizes[totals == totals.min()][-1])
    if best == 2 and grower.bootstrap and held is None and n_trial <= n_trees:
        return grower, trial
    return replace(grower, growth=grower.growth._replace(min_split=best)), []


def _add_up(
    add: Callable[..., None],
    shapes: list[tuple[int, ...]],
    grower: TreeGrower,
    batches: list[TreeBatch],
    rows: slice = slice(None),
) -> list[Floats]:
    """Totals of these shapes, which each batch adds to; then how many trees left out each row."""
    table = grower.examples.table.take(rows)

    def visit(run: slice) -> list[Floats]:
        descent = new_descent(table, table.schema)
        totals, counts = [np.zeros(shape) for shape in shapes], np.zeros(len(table))
        for batch in batches[run]:
            bags = np.ascontiguousarray(grower.bags(len(batch.trees.sizes), batch.seed)[:, rows])
            add(batch.trees, descent, bags, *totals)
            counts += (bags == 0).sum(axis=0)
        return [*totals, counts]

    runs = batch_slices(len(batches), max(-(-len(batches) // _MOST_RUNS), _FEWEST_BATCHES_A_RUN))
    results = in_threads(visit, runs, grower.n_jobs)
    totals = next(results)
    for parts in results:
        for total, part in zip(totals, parts, strict=True):
            total += part
    return totals


def _try(grower: TreeGrower, batches: list[TreeBatch], sizes: Indices, stride: int) -> list[Floats]:
    """A Trial's sums and credits, and how many trees left out each row."""
    places, amounts, width = grower.targets.as_vectors()
    weights = grower.examples.weights

    def add(trees: Trees, descent: Descent, bags: Floats, *totals: Floats) -> None:
        mean = np.empty(width + 1)
        try_trees(
            trees,
            descent,
            Trial(places, amounts, width, weights, bags, stride, sizes, mean, *totals),
        )

    shapes = [(len(places[::stride]), len(sizes), width + 1), (grower.table.n_columns,)]
    return _add_up(add, shapes, grower, batches)


def squared_errors(
    grower: TreeGrower, batches: list[TreeBatch], sizes: Indices, n_trees: int
) -> tuple[Floats, Floats]:
    """The loss that ``n_trees`` trees would have, by row and size, and those rows' weights.

    A few trees will do. Their own scatter would favour large leaves, so the square of the mean is
    estimated from products of different trees, and only the scatter of ``n_trees`` is added back.
    """
    places, amounts, width = grower.targets.as_vectors()
    stride = -(-len(places) * (width + 1) // _MOST_FOLLOWED)
    sums, _, counts = _try(grower, batches, sizes, stride)
    is_judged = counts > 1 if grower.held is None else grower.held.tested
    rows = np.flatnonzero(is_judged[::stride])
    sums, squares, counts = sums[rows, :, :-1], sums[rows, :, -1], counts[rows * stride, None]
    products = (np.einsum("rsc,rsc->rs", sums, sums) - squares) / (counts * (counts - 1))
    scatter = (squares / counts - products) / n_trees
    of_truth = sums[np.arange(len(rows)), :, places[rows * stride]] / counts
    truth = amounts[rows * stride, None]
    losses = truth**2 - 2 * truth * of_truth + products + scatter
    return losses, grower.examples.weights[rows * stride]
