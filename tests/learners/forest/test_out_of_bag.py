"""Out-of-bag figures against plain sums over single trees."""

import itertools

import numpy as np
import pytest
from support import mixed_table, priced_table

from secondguess.learners.forest import out_of_bag as judging
from secondguess.learners.forest.growing import TreeGrower
from secondguess.learners.forest.predicting import add_leaves, new_descent
from secondguess.learners.forest.ranking import bin_table
from secondguess.learners.forest.trees import in_runs
from secondguess.learners.forest.workspace import Growth, TreeTargets, class_targets
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

X, y = mixed_table(120)
EXAMPLES = label_table(encode(X), y, np.random.default_rng(0).uniform(0.5, 2, 120))
N_TREES = 10
IS_FIRST, PRICES = np.int32(EXAMPLES.y == 0), priced_table(120)[1].to_numpy() / 100
each_kind = pytest.mark.parametrize(
    "targets, truth",
    [
        (class_targets(EXAMPLES.y, 3), np.eye(3)[EXAMPLES.y]),
        (class_targets(IS_FIRST, 2), np.eye(2)[IS_FIRST]),
        (TreeTargets(0 * IS_FIRST, 1, PRICES), PRICES[:, None]),
    ],
    ids=["three classes", "two classes", "numbers"],
)


def planted(targets, min_split):
    """The grower, its batches, each tree's bag, and each tree's outputs."""
    table = EXAMPLES.table
    grower = TreeGrower(
        EXAMPLES,
        targets,
        bin_table(table),
        Growth(2, 99, min_split, 1, False),
        120,
        True,
        1,
    )
    (batch,) = grower.grow(N_TREES, seed=0)
    each = np.zeros((N_TREES, 120, targets.n_labels))
    for tree, sums in zip(in_runs(batch.trees, 1), each, strict=True):
        add_leaves(tree, new_descent(table, table.schema), np.empty((0, 0)), False, sums)
    return grower, [batch], grower.bags(N_TREES, batch.seed), each


@each_kind
def test_a_row_meets_only_the_trees_that_left_it_out(targets, truth):
    grower, batches, bags, each = planted(targets, 5)
    expected = (each * (bags == 0)[:, :, None]).sum(axis=0)
    np.testing.assert_allclose(judging.out_of_bag_sums(grower, batches, False)[0], expected)


@each_kind
def test_importances_add_up_to_the_gain_over_the_root(targets, truth):
    grower, batches, bags, each = planted(targets, 5)
    roots = (bags @ truth / bags.sum(axis=1, keepdims=True))[:, None]
    gain = np.average(((each - roots) * truth).sum(axis=2), weights=(bags == 0) * EXAMPLES.weights)
    assert judging.out_of_bag_importances(grower, batches).sum() == pytest.approx(gain)


@each_kind
def test_an_endless_forests_loss_is_the_mean_product_of_two_trees_errors(targets, truth):
    grower, batches, bags, each = planted(targets, 2)
    losses, _ = judging.squared_errors(grower, batches, np.array([1000, 2]), n_trees=10**12)
    roots = np.broadcast_to((bags @ truth / bags.sum(axis=1, keepdims=True))[:, None], each.shape)
    for found, probabilities in zip(losses.T, [roots, each], strict=True):
        errors = [(probabilities - truth)[bags[:, row] == 0, row] for row in range(120)]
        expected = [
            np.mean([a @ b for a, b in itertools.combinations(of_row, 2)])
            for of_row in errors
            if len(of_row) > 1
        ]
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_rows_mean_weight_in_the_bags_is_its_own():
    bags = planted(class_targets(EXAMPLES.y, 3), 2)[0].bags(4000, seed=0)
    np.testing.assert_allclose(bags.mean(axis=0) * EXAMPLES.weights.max(), EXAMPLES.weights, 0.1)
    assert (bags == 0).mean(axis=0).min() > 0.33
