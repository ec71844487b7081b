"""Actual against expected, and the Gini coefficient."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from sklearn.metrics import auc, roc_auc_score

import secondguess as sg
from secondguess.core.scoring.metrics import Predictions, gini
from secondguess.core.scoring.regression_metrics import numeric_predictions
from secondguess.evaluation.scores.totals import actual_against_expected, tenth_of


def policies(seed, n_rows=2000, size=None):
    """With true predictions. ``size`` is the deviation of a claim's logarithm."""
    random = np.random.default_rng(seed)
    years, rates = random.uniform(0.1, 1, n_rows), np.exp(random.normal(-2, 0.5, n_rows))
    amounts = random.poisson(years * rates) * 1.0
    if size:
        amounts *= random.lognormal(-(size**2) / 2, size, n_rows)
    rows = numeric_predictions(amounts, years * rates, np.ones(n_rows))
    return replace(rows, exposures=years)


def test_the_gini_of_a_number_is_that_of_lorenzs_curve():
    rows = policies(0, 300, size=1)
    rows = replace(rows, weights=np.arange(1.0, 301))
    order = np.argsort(rows.predicted / rows.exposures)
    x, y = (np.cumsum([0, *(rows.weights * z)[order]]) for z in (rows.exposures, rows.truth))
    assert gini(rows) == pytest.approx(1 - 2 * auc(x / x[-1], y / y[-1]))


def test_one_rate_for_all_has_no_gini_and_one_tenth():
    rows = policies(0)
    rows = replace(rows, predicted=0.137 * rows.exposures)
    assert gini(rows) == pytest.approx(0, abs=1e-12)
    assert len(set(tenth_of(rows))) == 1


def test_two_classes_have_twice_the_auc_less_one_and_their_expected_counts():
    random = np.random.default_rng(0)
    chances, weights = random.beta(1, 4, 200), random.uniform(1, 2, 200)
    is_bad = random.random(200) < chances
    table = pd.DataFrame({"p": chances, "y": np.where(is_bad, "bad", "good")})
    found = sg.evaluate(None, table, "y", probabilities={"bad": "p"}, sample_weight=weights)
    assert found.scores["gini"] == pytest.approx(
        2 * roc_auc_score(is_bad, chances, sample_weight=weights) - 1
    )
    tenths = found.actual_against_expected
    top = np.argsort(-chances)[: tenths["rows"][0]]
    assert weights[top].sum() == pytest.approx(weights.sum() / 10, abs=1)
    assert tenths["actual"][0] == pytest.approx(weights[top] @ is_bad[top])
    assert tenths["expected"][0] == pytest.approx(weights[top] @ chances[top])


def test_rare_counts_get_about_the_exact_poisson_interval():
    truth = np.repeat([1.0, 0], [12, 20_000])
    rows = numeric_predictions(truth, np.full(len(truth), 10 / len(truth)), np.ones(len(truth)))
    (line,) = actual_against_expected(rows, np.zeros(len(truth), int), None, 1, 1).itertuples()
    assert (line.actual, line.expected, line.ratio) == pytest.approx((12, 10, 1.2))
    exact = chi2.ppf([0.025, 0.975], [24, 26]) / 2 / 10
    assert [line.low, line.high] == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("size", [None, 1.2])
def test_the_intervals_hold_for_true_predictions(size):
    seeds = (policies(seed, size=size) for seed in range(40))
    table = pd.concat(actual_against_expected(x, tenth_of(x), None, 1, 1) for x in seeds)
    assert 0.94 <= ((table["low"] <= 1) & (table["high"] >= 1)).mean() < 0.995


def test_copies_in_groups_make_no_interval_narrower():
    rows, one = policies(0), np.zeros(2000, int)
    copies = np.arange(2000).repeat(4)
    alone = actual_against_expected(rows, one, None, 1, 1)
    grouped = actual_against_expected(rows.take(copies), one[copies], copies, 1, 1)
    assert grouped[["low", "high"]].to_numpy() == pytest.approx(alone[["low", "high"]].to_numpy())


@pytest.mark.parametrize(("shift", "loss"), [(-5, "squared"), (0, 0.9)])
def test_there_is_no_table_where_a_ratio_means_nothing(shift, loss):
    table = pd.DataFrame({"said": np.arange(30.0), "y": np.arange(30.0) + shift})
    assert (
        sg.evaluate(None, table, "y", predicted="said", loss=loss).actual_against_expected is None
    )


def test_rows_without_any_event_leave_room_for_some():
    chances = np.tile([0.98, 0.02], (100, 1))
    rows = Predictions(np.zeros(100, np.int32), np.zeros(100, np.int32), chances, np.ones(100), 1)
    (found,) = actual_against_expected(rows, np.zeros(100, np.int32), None, 1, 1).itertuples()
    assert (found.low, found.high) == pytest.approx((0, chi2.ppf(0.975, 2) / 2 / 2))
    rows = replace(policies(0, 50), truth=np.zeros(50))
    (found,) = actual_against_expected(rows, np.zeros(50, np.int32), None, 1, 1).itertuples()
    assert np.isnan(found.high)  # Nothing says how large a claim would be.
