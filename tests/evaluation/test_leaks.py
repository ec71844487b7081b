import numpy as np
import pandas as pd
import pytest

from secondguess.evaluation.leaks import find_leaks
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def leaks(filled_shares, sizes, values=tuple("ABCDEFGH")):
    """Each class has its number of rows, and a value in its share of them."""
    random = np.random.default_rng(0)
    y = np.repeat(range(len(sizes)), sizes)
    filled = random.random(len(y)) < np.take(filled_shares, y)
    X = pd.DataFrame({"seat": pd.Series(random.choice(values, len(y))).where(filled)})
    return find_leaks(label_table(encode(X.assign(noise=random.normal(size=len(y)))), y))


@pytest.mark.parametrize("values", [tuple("ABCD"), np.arange(500.0), np.arange(9).astype("M8[D]")])
@pytest.mark.parametrize(
    ("shares", "sizes"),
    [([0.01, 0.85], [809, 500]), ([0, 0.15], [500, 809]), ([0, 0.8, 0], [900, 60, 400])],
)
def test_a_column_filled_almost_only_for_one_class_is_a_leak(shares, sizes, values):
    (leak,) = leaks(shares, sizes, values)
    assert leak.column == "seat" and "almost only for class '1'" in str(leak)


@pytest.mark.parametrize(
    ("shares", "sizes"),
    [
        ([0.3, 0.3], [980, 20]),  # Nearly all the filled rows are of one class, as all rows are.
        ([0.2, 0.7], [600, 600]),
        ([0, 0.2], [25, 25]),  # Chance could do that.
        ([0, 0], [100, 100]),
    ],
)
def test_other_missing_values_are_none(shares, sizes):
    assert not leaks(shares, sizes)
