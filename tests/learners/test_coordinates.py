import numpy as np
from scipy import stats

from secondguess.learners.coordinates import fit_coordinates
from secondguess.table.encoding import encode


def test_ranks_follow_scipys():
    numbers = np.random.default_rng(0).lognormal(size=(1000, 1))
    table = encode(numbers)
    ranked = fit_coordinates(table, np.ones(1000)).ranked(table).cells[:, 0]
    expected = (stats.rankdata(numbers) / 1000 - 0.5) * np.sqrt(12)
    np.testing.assert_allclose(ranked, expected, atol=0.05)
