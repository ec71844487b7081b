import numpy as np
import pytest

from secondguess.core.scoring.metrics import Predictions
from secondguess.core.uncertainty.conformal import choose_cutoff, conformal_bound


@pytest.mark.parametrize("n, expected", [(0, np.inf), (8, np.inf), (9, 9), (19, 18), (100, 91)])
def test_the_bound_is_the_rank_that_a_new_score_stays_within(n, expected):
    assert conformal_bound(np.arange(n, 0.0, -1), 0.9) == expected


def answered(confidence, is_right):
    probabilities = np.column_stack([1 - confidence, confidence])
    ones = np.ones(len(confidence))
    return Predictions(np.int32(is_right), np.int32(ones), probabilities, ones)


def test_a_rate_of_5_percent_needs_59_rows_without_an_error():
    def cutoff(n_sure):
        is_sure = np.arange(n_sure + 40) < n_sure
        return choose_cutoff(answered(np.where(is_sure, 0.9, 0.6), is_sure), 0.05)

    assert cutoff(58).confidence == np.inf
    assert cutoff(59) == pytest.approx((0.9, 40 / 99, 0))


def test_the_cutoff_meets_its_rate_in_most_draws_and_wastes_little():
    random, errors = np.random.default_rng(0), []
    for _ in range(200):
        confidence = random.uniform(0.5, 1, 2000)
        cutoff = choose_cutoff(answered(confidence, random.random(2000) < confidence), 0.1)
        errors.append((1 - cutoff.confidence) / 2)
    assert np.mean(np.array(errors) <= 0.1) > 0.88 and np.mean(errors) > 0.08
