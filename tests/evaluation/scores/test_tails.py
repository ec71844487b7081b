"""The RMSE's interval holds where a few rows make most of the error, or has no upper end."""

import json

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS, numeric_predictions
from secondguess.evaluation.scores.intervals import estimate

RMSE = REGRESSION_METRICS["rmse"]


def intervals(draw_errors, signal):
    random, found = np.random.default_rng(0), []
    for _ in range(40):
        said = signal * random.normal(size=200)
        rows = numeric_predictions(said + draw_errors(random), said, np.ones(200))
        found.append(vars(estimate({RMSE: RMSE.compute(rows)}, rows, 0)[RMSE]))
    return pd.DataFrame(found)


@pytest.mark.parametrize("signal", [0.5, 20])
def test_lognormal_errors_are_not_bounded_too_low(signal):
    found = intervals(lambda random: random.lognormal(0, 1.5, 200), signal)
    truth = np.exp(1.5**2)  # The root of the second moment.
    assert ((found["low"] <= truth) & (truth <= found["high"])).mean() >= 0.9


@pytest.mark.parametrize("signal", [0.5, 20])
def test_normal_errors_keep_the_interval_that_theory_gives(signal):
    found = intervals(lambda random: random.normal(size=200), signal)
    assert np.isfinite(found["high"]).all()
    assert (found["high"] - found["low"]).median() == pytest.approx(2 * 1.96 / 400**0.5, rel=0.15)


def test_no_upper_bound_is_said_in_every_format():
    table = pd.DataFrame({"y": np.random.default_rng(0).pareto(1.5, 300), "said": 2.0})
    found = sg.evaluate(None, table, "y", predicted="said")
    assert found.intervals["rmse"][1] == np.inf and np.isfinite(found.intervals["mae"]).all()
    assert "no upper bound" in str(found) and "inf" not in str(found)
    assert json.loads(found.to_json(), parse_constant=pytest.fail)["results"][0]["high"] is None
