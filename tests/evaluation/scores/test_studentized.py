import numpy as np
import pytest

from secondguess.core.scoring.regression_metrics import (
    BIAS,
    REGRESSION_METRICS,
    numeric_predictions,
)
from secondguess.evaluation.scores.intervals import estimate

RMSE, MAE = REGRESSION_METRICS["rmse"], REGRESSION_METRICS["mae"]


def interval(metric, errors, **options):
    rows = numeric_predictions(np.zeros(len(errors)), errors, np.ones(len(errors)))
    found = estimate({metric: metric.compute(rows)}, rows, 0, **options)[metric]
    return found.low, found.high


@pytest.mark.parametrize(("metric", "truth"), [(RMSE, np.sqrt(2)), (MAE, 1), (BIAS, 0)])
@pytest.mark.parametrize("n_rows", [15, 60])
def test_intervals_hold_the_true_score_of_long_tailed_errors(metric, truth, n_rows):
    samples = np.random.default_rng(0).laplace(size=(150, n_rows))
    low, high = np.transpose([interval(metric, errors) for errors in samples])
    assert 0.87 <= np.mean((low <= truth) & (truth <= high)) < 1


@pytest.mark.parametrize("n_rows", [400, 40_000])
def test_the_mean_of_normal_errors_has_the_textbook_interval(n_rows):
    errors = np.random.default_rng(1).normal(size=n_rows)
    assert np.ptp(interval(BIAS, errors)) == pytest.approx(2 * 1.96 / np.sqrt(n_rows), rel=0.12)


def test_rows_that_repeat_within_groups_add_no_certainty():
    errors = np.random.default_rng(2).normal(size=50)
    grouped = interval(MAE, errors.repeat(20), groups=np.arange(50, dtype=np.int32).repeat(20))
    assert grouped == pytest.approx(interval(MAE, errors))


def test_one_huge_error_does_not_take_the_low_end_to_zero():
    errors = np.append(np.random.default_rng(3).normal(size=500), 40)
    assert 0.8 < interval(RMSE, errors)[0] < 1
