import numpy as np
import pytest
from scipy.special import expit

from secondguess.core.scoring.metrics import METRICS, Predictions
from secondguess.evaluation.scores.intervals import estimate, for_next_period, wilson
from secondguess.evaluation.significance import wilcoxon_test

CHECKED = [METRICS[name] for name in ("accuracy", "log_loss", "auc")]


def grouped_rows(random, n_groups, size):
    """The model suits some groups much better than others."""
    groups = np.repeat(np.arange(n_groups), size)
    odds = random.normal(0, 2, len(groups))
    truth = random.random(len(groups)) < expit(odds * random.normal(0.8, 0.6, n_groups)[groups])
    probabilities = np.column_stack([expit(-odds), expit(odds)])
    rows = Predictions(truth * 1, (odds > 0) * 1, probabilities, np.ones(len(groups)), 1)
    return rows, groups


def test_intervals_of_a_dozen_groups_hold_the_truth():
    random = np.random.default_rng(0)
    everyone, _ = grouped_rows(random, 50_000, 4)
    truth, held = {metric: metric.compute(everyone) for metric in CHECKED}, []
    for _ in range(200):
        rows, groups = grouped_rows(random, 12, 60)
        found = estimate({m: m.compute(rows) for m in CHECKED}, rows, 0, groups=groups)
        held.append([found[m].low <= truth[m] <= found[m].high for m in CHECKED])
    assert np.mean(held, axis=0) == pytest.approx([0.95] * 3, abs=0.04)


def test_the_calibration_errors_interval_reaches_zero_for_true_probabilities():
    random, metric = np.random.default_rng(0), METRICS["calibration_error"]
    chances = random.random(500)
    truth = (random.random(500) < chances) * 1
    rows = Predictions(truth, truth, np.column_stack([1 - chances, chances]), np.ones(500), 1)
    found = estimate({metric: metric.compute(rows)}, rows, 0)[metric]
    assert found.low == 0 < found.score


@pytest.mark.parametrize(
    "differences, p",
    [
        ([1, 2, 3, 4, 5] + [0] * 9, 2 / 32),
        ([1] * 14, 2 / 2**14),
        ([1, 1, 1, -1], 10 / 16),
        ([0, 0], 1),
    ],
)
def test_wilcoxons_test_is_exact_with_zeros_and_ties(differences, p):
    assert wilcoxon_test(np.array(differences, float)) == pytest.approx(p)


def next_period(rates, size, random):
    """The accuracy's interval, from periods of ``size`` rows that are right at these rates."""
    period_of = np.arange(len(rates)).repeat(size)
    hits = (random.random(len(period_of)) < rates[period_of]) * 1
    rows = Predictions(np.ones_like(hits), hits, np.eye(2)[hits], np.ones(len(hits)))
    plain = {METRICS["accuracy"]: wilson(hits.mean(), size)}
    return for_next_period(plain, size, rows, period_of)[METRICS["accuracy"]]


@pytest.mark.parametrize("n_periods", [2, 5])
@pytest.mark.parametrize("size, drift", [(128, 0), (128, 0.06), (3000, 0.02)])
def test_an_interval_in_time_holds_the_next_periods_score(n_periods, size, drift):
    random, held = np.random.default_rng(0), []
    for _ in range(150):
        *rates, truth = random.normal(0.8, drift, n_periods + 1)
        found = next_period(np.array(rates), size, random)
        held.append(found.low <= truth <= found.high)
    assert np.mean(held) >= 0.88


def test_two_small_periods_that_agree_give_a_useful_interval():
    """Student's t, with its one degree of freedom, would give about 33% to 97%."""
    found = next_period(np.full(2, 0.8), 128, np.random.default_rng(0))
    assert found.high - found.low < 0.4


def test_the_auc_of_five_rare_rows_holds_the_truth():
    """A fifth of the rare class looks like the rest, and the others stand clear of it."""
    random, auc, held = np.random.default_rng(0), METRICS["auc"], []
    truth = np.repeat([0, 1], [100, 5])
    for seed in range(20):
        odds = random.normal(size=105) + 9 * truth * (random.random(105) > 0.2)
        rows = Predictions(
            truth, truth, np.column_stack([expit(-odds), expit(odds)]), np.ones(105), 1
        )
        found = estimate({auc: auc.compute(rows)}, rows, seed)[auc]
        held.append(found.low < 0.9 <= found.high)
    assert sum(held) >= 19
