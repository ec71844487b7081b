import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import minmax_scale, scale
from support import mixed_table

from secondguess.table.design import fit_design, fit_scaling
from secondguess.table.encoding import encode

TABLE = encode(
    pd.DataFrame(
        {
            "word": ["a", "b", "b", None, "c"],
            "x": [0, 4, None, 2, 2],
            "pair": pd.Categorical(list("pqppp"), list("pqr")),
        }
    )
)


def laid_out(**options):
    design = fit_design(TABLE, np.ones(5), "range", **options)
    return dict(zip(design.names, design.dense(TABLE).T.tolist(), strict=True))


def test_the_layout():
    assert laid_out() == {
        "x": [0, 1, 0.5, 0.5, 0.5],
        "word = a": [1, 0, 0, 0, 0],
        "word = b": [0, 1, 1, 0, 0],
        "word = c": [0, 0, 0, 0, 1],
        "word is missing": [0, 0, 0, 1, 0],
        "pair = q": [0, 1, 0, 0, 0],
        "x is missing": [0, 0, 1, 0, 0],
    }


def test_gaps_can_be_filled_and_rare_values_left_out():
    matrix = laid_out(mark_missing=False, max_values=2)
    assert list(matrix) == ["x", "word = a", "word = b", "pair = q"]
    assert matrix["word = b"] == [0, 1, 1, 1, 0]


def test_the_sparse_matrix_equals_the_dense_one():
    table = encode(mixed_table()[0])
    design = fit_design(table, np.ones(len(table)))
    np.testing.assert_array_equal(design.sparse(table).toarray(), design.dense(table))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("standard", scale),
        ("range", minmax_scale),
        ("robust", lambda x: (x - 2) / (5 - 1)),
    ],
)
def test_scaling_treats_weights_as_repeats(kind, expected):
    x, weights = np.array([[1.0], [2], [5], [40]]), np.array([2, 2, 2, 1])
    scaled = fit_scaling(x, weights.astype(float), kind).apply(x)
    np.testing.assert_allclose(scaled.repeat(weights, axis=0), expected(x.repeat(weights, axis=0)))
