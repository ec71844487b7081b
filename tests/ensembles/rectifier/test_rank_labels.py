import numpy as np
import pytest

from secondguess.ensembles.rectifier.guard import best_blend, mix, tally
from secondguess.ensembles.rectifier.ranks import append_columns, rank_order, relabel
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

ASSORTED = np.array([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6], [0.4, 0.4, 0.2]])
EXAMPLES = label_table(encode([[0], [1], [2], [3]]), ["a", "c", "b", "b"])


def test_labels_are_the_true_classes_ranks_and_ties_keep_declared_order():
    ranked, _ = relabel(EXAMPLES, rank_order(ASSORTED), refined=False)
    assert [ranked.target.values[code] for code in ranked.y] == [1, 2, 3, 2]


def test_probabilities_of_ranks_go_to_the_classes_that_hold_them():
    order = rank_order(ASSORTED)
    _, labels = relabel(EXAMPLES, order, refined=False)
    of_classes = labels.to_classes(np.tile([0.7, 0.2, 0.1], (4, 1)), order)
    np.testing.assert_allclose(of_classes[1:3], [[0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])


def test_a_refined_label_that_contradicts_the_ranking_gets_no_probability():
    order = rank_order(ASSORTED)
    ranked, labels = relabel(EXAMPLES, order, refined=True)
    assert ranked.target.values == ("1", "2: 'b'", "2: 'c'", "3: 'b'")
    # The first row ranks a, b, c, so "c is second" and "b is third" are out.
    of_classes = labels.to_classes(np.tile([0.1, 0.3, 0.4, 0.2], (4, 1)), order)
    np.testing.assert_allclose(of_classes[0], [0.25, 0.75, 0])


def test_appended_columns_are_the_guess_the_margin_and_the_probabilities():
    table = append_columns(EXAMPLES.table, ASSORTED, EXAMPLES.target, "probabilities")
    assert table.schema.names == ["x0", "first guess", "margin", "p(a)", "p(b)", "p(c)"]
    np.testing.assert_allclose(table.cells[1], [1, 1, 0.3, 0.1, 0.6, 0.3])
    again = append_columns(table, ASSORTED, EXAMPLES.target, "class")
    assert again.schema.names[-1] == "assorter's first guess"


def test_the_tally_counts_fixes_and_breaks():
    after = np.eye(3)[[1, 2, 0, 1]]
    counted = tally(EXAMPLES, ASSORTED, after)
    assert (counted.overruled, counted.fixed, counted.broken) == (4, 2, 1)
    assert (counted.gain, counted.standard_error) == pytest.approx((1 / 4, np.sqrt(3) / 4))


def test_the_blend_is_the_best_on_a_grid():
    rectified = np.eye(3)[[0, 2, 0, 1]]
    shares = np.linspace(0, 1, 1001)
    errors = [((mix(ASSORTED, rectified, x) - np.eye(3)[EXAMPLES.y]) ** 2).sum() for x in shares]
    assert 0 < shares[np.argmin(errors)] < 1
    assert best_blend(EXAMPLES, ASSORTED, rectified) == pytest.approx(
        shares[np.argmin(errors)], abs=1e-3
    )
