"""Out-of-bag figures against plain sums over single trees."""

import itertools

import numpy as np
import pytest
from support import mixed_table

from secondguess.learners.forest import out_of_bag as judging
from secondguess.learners.forest.binning import bin_table
from secondguess.learners.forest.fitting import TreeGrower
from secondguess.learners.forest.predicting import add_leaves, by_column, new_descent
from secondguess.learners.forest.targets import TreeTargets
from secondguess.learners.forest.trees import in_runs
from secondguess.learners.forest.workspace import Growth
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

X, y = mixed_table(120)
EXAMPLES = label_table(encode(X), y, np.random.default_rng(0).uniform(0.5, 2, 120))
TRUTH = np.eye(3)[EXAMPLES.y]
N_TREES = 10


def planted(min_split):
    """The grower, its batches, each tree's bag, and each tree's probabilities."""
    table = EXAMPLES.table
    grower = TreeGrower(
        EXAMPLES,
        TreeTargets(EXAMPLES.y, 3),
        bin_table(table),
        Growth(2, 99, min_split, 1, False),
        120,
        True,
        1,
    )
    (batch,) = grower.grow(N_TREES, seed=0)
    each = np.zeros((N_TREES, *TRUTH.shape))
    for tree, sums in zip(in_runs(batch.trees, 1), each, strict=True):
        add_leaves(tree, new_descent(by_column(table), table.schema), np.empty((0, 0)), False, sums)
    return grower, [batch], grower.bags(N_TREES, batch.seed), each


def test_a_row_meets_only_the_trees_that_left_it_out():
    grower, batches, bags, each = planted(5)
    expected = (each * (bags == 0)[:, :, None]).sum(axis=0)
    np.testing.assert_allclose(judging.out_of_bag_sums(grower, batches, False)[0], expected)


def test_importances_add_up_to_the_gain_over_the_root():
    grower, batches, bags, each = planted(5)
    roots = (bags @ TRUTH / bags.sum(axis=1, keepdims=True))[:, None]
    gain = np.average(((each - roots) * TRUTH).sum(axis=2), weights=(bags == 0) * EXAMPLES.weights)
    assert judging.out_of_bag_importances(grower, batches).sum() == pytest.approx(gain)


def test_an_endless_forests_loss_is_the_mean_product_of_two_trees_errors():
    grower, batches, bags, each = planted(2)
    losses, _ = judging.squared_errors(grower, batches, np.array([1000, 2]), n_trees=10**12)
    roots = np.broadcast_to((bags @ TRUTH / bags.sum(axis=1, keepdims=True))[:, None], each.shape)
    for found, probabilities in zip(losses.T, [roots, each], strict=True):
        errors = [(probabilities - TRUTH)[bags[:, row] == 0, row] for row in range(120)]
        expected = [
            np.mean([a @ b for a, b in itertools.combinations(of_row, 2)])
            for of_row in errors
            if len(of_row) > 1
        ]
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_rows_mean_weight_in_the_bags_is_its_own():
    bags = planted(2)[0].bags(4000, seed=0)
    np.testing.assert_allclose(bags.mean(axis=0) * EXAMPLES.weights.max(), EXAMPLES.weights, 0.1)
    assert (bags == 0).mean(axis=0).min() > 0.33
