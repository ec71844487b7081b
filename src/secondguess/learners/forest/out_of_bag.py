"""Out-of-bag estimates: the accuracy, column importances, and the best ``min_samples_split``."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from secondguess.core.folds import inner_folds
from secondguess.learners.forest.fitting import Batch, TreeGrower
from secondguess.learners.forest.predicting import (
    Descent,
    Trial,
    add_leaves,
    by_column,
    new_descent,
    try_trees,
)
from secondguess.learners.forest.trees import Trees
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import in_threads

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


def out_of_bag_sums(grower: TreeGrower, batches: list[Batch], votes: bool) -> list[Floats]:
    """Each row's sum over the trees that did not see it, by label; and how many those are."""

    def add(trees: Trees, descent: Descent, bags: Floats) -> list[Floats]:
        sums = np.zeros((len(grower.examples), grower.targets.n_labels))
        add_leaves(trees, descent, bags, votes, sums)
        return [sums]

    return _add_up(add, grower, batches)


def out_of_bag_importances(grower: TreeGrower, batches: list[Batch]) -> Floats:
    """What each column's splits add to the product of an unseen row's answer and its target."""
    *_, credits, counts = _try(grower, batches, _SIZES[-1:], stride=len(grower.examples))
    return credits / ((counts * grower.examples.weights).sum() or np.nan)


def with_best_size(grower: TreeGrower, n_trees: int, seed: int) -> tuple[TreeGrower, list[Batch]]:
    """The grower with the best ``min_split``, and any trial trees that can stay in its forest."""
    n_rows = len(grower.examples)
    sizes = _SIZES[grower.n_draws >= _ROWS_A_SIZE * _SIZES]
    if len(sizes) < 2:
        return grower, []
    n_trial = max(min(n_trees // _TRIAL_SHARE, _TRIAL_ROWS // n_rows), _FEWEST_TRIAL_TREES)
    # In time, out of bag is not enough: the trial is on the latest rows, which no tree draws.
    held = None
    if grower.examples.times is not None:
        held = inner_folds(grower.examples, _TRIAL_FOLDS, seed).holdout()
    trial_grower = replace(grower, bootstrap=True, held=held)
    trial = trial_grower.grow(n_trial, seed)
    losses, weights = squared_errors(trial_grower, trial, sizes, n_trees)
    totals = np.einsum("r,rs->s", weights, losses) * (1 + _SMALL_SIZE_PENALTY / sizes)
    best = int(sizes[totals == totals.min()][-1])
    if best == 2 and grower.bootstrap and held is None and n_trial <= n_trees:
        return grower, trial
    return replace(grower, growth=grower.growth._replace(min_split=best)), []


def _add_up(
    work: Callable[[Trees, Descent, Floats], list[Floats]], grower: TreeGrower, batches: list[Batch]
) -> list[Floats]:
    """The totals of ``work`` over the batches, and how many trees left out each row."""
    table = grower.examples.table
    cells = by_column(table)

    def visit(batch: Batch) -> list[Floats]:
        bags = grower.bags(len(batch.trees.sizes), batch.seed)
        return [*work(batch.trees, new_descent(cells, table.schema), bags), (bags == 0).sum(axis=0)]

    results = in_threads(visit, batches, grower.n_jobs)
    totals = next(results)
    for parts in results:
        for total, part in zip(totals, parts, strict=True):
            total += part
    return totals


def _try(grower: TreeGrower, batches: list[Batch], sizes: Indices, stride: int) -> list[Floats]:
    """A Trial's sums, squares and credits, and how many trees left out each row."""
    places, amounts, width = grower.targets.as_vectors()
    shape = len(places[::stride]), len(sizes), width

    def add(trees: Trees, descent: Descent, bags: Floats) -> list[Floats]:
        parts = [np.zeros(shape), np.zeros(shape[:2]), np.zeros(len(descent.cells))]
        trial, shares = Trial(sizes, stride, *parts), np.empty(width)
        try_trees(trees, descent, places, amounts, grower.examples.weights, bags, shares, trial)
        return parts

    return _add_up(add, grower, batches)


def squared_errors(
    grower: TreeGrower, batches: list[Batch], sizes: Indices, n_trees: int
) -> tuple[Floats, Floats]:
    """The loss that ``n_trees`` trees would have, by row and size, and those rows' weights.

    A few trees will do. Their own scatter would favour large leaves, so the square of the mean is
    estimated from products of different trees, and only the scatter of ``n_trees`` is added back.
    """
    places, amounts, width = grower.targets.as_vectors()
    stride = -(-len(places) * width // _MOST_FOLLOWED)
    sums, squares, _, counts = _try(grower, batches, sizes, stride)
    is_judged = counts > 1 if grower.held is None else grower.held
    rows = np.flatnonzero(is_judged[::stride])
    sums, squares, counts = sums[rows], squares[rows], counts[rows * stride, None]
    products = (np.einsum("rsc,rsc->rs", sums, sums) - squares) / (counts * (counts - 1))
    scatter = (squares / counts - products) / n_trees
    of_truth = sums[np.arange(len(rows)), :, places[rows * stride]] / counts
    truth = amounts[rows * stride, None]
    losses = truth**2 - 2 * truth * of_truth + products + scatter
    return losses, grower.examples.weights[rows * stride]
