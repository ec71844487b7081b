"""What out-of-bag rows tell: the accuracy, the columns that matter, and how far to grow."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from secondguess.learners.forest.fitting import Batch, Planter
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

Result = TypeVar("Result")

# The candidates for min_samples_split. One counts only if a tree draws ten times as many rows.
_SIZES = np.array([1024, 512, 256, 128, 64, 32, 16, 8, 4, 2])
_ROWS_A_SIZE = 10
# Small sizes cost time and room, and their estimates are the noisiest, so they must win by more.
_HANDICAP = 0.05
# The trees that choose among them: an eighth of the forest, or fewer if they have this many rows
# in all, but enough that most rows are left out twice.
_TRIAL_SHARE, _TRIAL_ROWS, _FEWEST_TRIAL_TREES = 8, 200_000, 6
# Bounds the rows times the classes that are followed in the trial.
_MOST_FOLLOWED = 100_000


def out_of_bag_sums(planter: Planter, batches: list[Batch], votes: bool) -> Floats:
    """For each training row, the sum over the trees that did not see it: (rows, classes)."""

    def add(trees: Trees, descent: Descent, bags: Floats) -> Floats:
        sums = np.zeros((len(planter.examples), planter.examples.n_classes))
        add_leaves(trees, descent, bags, votes, sums)
        return sums

    return np.asarray(sum(_each_batch(add, planter, batches)))


def out_of_bag_importances(planter: Planter, batches: list[Batch]) -> Floats:
    """What each column's splits add to an unseen row's probability of its true class."""
    *_, credits, counts = _try(planter, batches, _SIZES[-1:], stride=len(planter.examples))
    return credits / ((counts * planter.examples.weights).sum() or np.nan)


def with_best_size(planter: Planter, n_trees: int, seed: int) -> tuple[Planter, list[Batch]]:
    """The planter with the best ``min_split``, and any trial trees that can stay in its forest."""
    n_rows = len(planter.examples)
    sizes = _SIZES[planter.n_draws >= _ROWS_A_SIZE * _SIZES]
    if len(sizes) < 2:
        return planter, []
    n_trial = max(min(n_trees // _TRIAL_SHARE, _TRIAL_ROWS // n_rows), _FEWEST_TRIAL_TREES)
    trial_planter = replace(planter, bootstrap=True)
    trial = trial_planter.plant(n_trial, seed)
    losses, weights = brier_losses(trial_planter, trial, sizes, n_trees)
    totals = np.einsum("r,rs->s", weights, losses) * (1 + _HANDICAP / sizes)
    best = int(sizes[totals == totals.min()][-1])
    if best == 2 and planter.bootstrap and n_trial <= n_trees:
        return planter, trial
    return replace(planter, growth=planter.growth._replace(min_split=best)), []


def _each_batch(
    work: Callable[[Trees, Descent, Floats], Result], planter: Planter, batches: list[Batch]
) -> Iterator[Result]:
    table = planter.examples.table
    cells = by_column(table)

    def visit(batch: Batch) -> Result:
        bags = planter.bags(len(batch.trees.sizes), batch.seed)
        return work(batch.trees, new_descent(cells, table.schema), bags)

    return in_threads(visit, batches, planter.n_jobs)


def _try(planter: Planter, batches: list[Batch], sizes: Indices, stride: int) -> list[Floats]:
    """A Trial's sums, squares and credits, and how many trees left out each row."""
    examples = planter.examples
    shape = len(examples.y[::stride]), len(sizes), examples.n_classes

    def add(trees: Trees, descent: Descent, bags: Floats) -> list[Floats]:
        parts = [np.zeros(shape), np.zeros(shape[:2]), np.zeros(len(descent.cells))]
        trial, shares = Trial(sizes, stride, *parts), np.empty(examples.n_classes)
        try_trees(trees, descent, examples.y, examples.weights, bags, shares, trial)
        return [*parts, (bags == 0).sum(axis=0)]

    results = _each_batch(add, planter, batches)
    totals = next(results)
    for parts in results:
        for total, part in zip(totals, parts, strict=True):
            total += part
    return totals


def brier_losses(
    planter: Planter, batches: list[Batch], sizes: Indices, n_trees: int
) -> tuple[Floats, Floats]:
    """The loss that ``n_trees`` trees would have, by row and size, and those rows' weights.

    A few trees will do. Their own scatter would favour large leaves, so the square of the mean is
    estimated from products of different trees, and only the scatter of ``n_trees`` is added back.
    """
    examples = planter.examples
    stride = -(-len(examples) * examples.n_classes // _MOST_FOLLOWED)
    sums, squares, _, counts = _try(planter, batches, sizes, stride)
    rows = np.flatnonzero(counts[::stride] > 1)
    sums, squares, counts = sums[rows], squares[rows], counts[rows * stride, None]
    products = (np.einsum("rsc,rsc->rs", sums, sums) - squares) / (counts * (counts - 1))
    scatter = (squares / counts - products) / n_trees
    of_truth = sums[np.arange(len(rows)), :, examples.y[rows * stride]] / counts
    return 1 - 2 * of_truth + products + scatter, examples.weights[rows * stride]
