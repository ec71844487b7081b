import numpy as np
import pytest
from scipy import stats

from secondguess.evaluation.significance import corrected_t_test, verdict

DIFFERENCES = [1, 2, -1, 3, 0.5]


def test_the_worked_example():
    assert corrected_t_test(DIFFERENCES, 1 / 9) == pytest.approx(0.263333, abs=1e-6)


def test_without_overlap_it_is_the_paired_t_test():
    expected = stats.ttest_1samp(DIFFERENCES, 0).pvalue
    assert corrected_t_test([*DIFFERENCES, np.nan], 0) == pytest.approx(expected)


def test_differences_that_do_not_vary():
    assert corrected_t_test([0, 0, 0], 0.1) == 1
    assert corrected_t_test([2, 2, 2], 0.1) == 0
    assert np.isnan(corrected_t_test([2], 0.1))


def test_verdicts():
    cases = [(1, 0.05), (-1, 0.01), (1, 0.06), (np.nan, np.nan)]
    assert [verdict(*case) for case in cases] == [1, -1, 0, 0]
