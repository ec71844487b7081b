"""The perceptron for numbers, and the loss that it shares with the pool's learners."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.metrics import mean_tweedie_deviance
from support import priced_table

import secondguess as sg
from secondguess.learners.score_losses import ScoreLoss

RANDOM = np.random.default_rng(0)
Y, WEIGHTS, SCORES = RANDOM.poisson(2, 9) * 1.0, RANDOM.random(9), RANDOM.normal(size=9)
ROWS = np.arange(9)


@pytest.mark.parametrize(("quantile", "power"), [(None, None), (0.8, None), (None, 1), (None, 1.5)])
def test_the_gradient_is_the_slope_of_the_loss(quantile, power):
    loss = ScoreLoss(Y, WEIGHTS, quantile, power)
    slopes = approx_fprime(SCORES, lambda x: loss.total(x[:, None], ROWS) / len(ROWS))
    np.testing.assert_allclose(loss.gradient(SCORES[:, None], ROWS)[:, 0], slopes, atol=1e-6)


@pytest.mark.parametrize("power", [1, 1.5])
def test_the_loss_on_the_log_scale_is_half_of_scikit_learns_deviance(power):
    theirs = mean_tweedie_deviance(Y, np.exp(SCORES), sample_weight=WEIGHTS, power=power)
    ours = ScoreLoss(Y, WEIGHTS, None, power).total(SCORES[:, None], ROWS) / WEIGHTS.sum()
    assert ours == pytest.approx(theirs / 2)


def test_it_learns_what_a_line_cannot():
    X = np.random.default_rng(1).uniform(-2, 2, (1500, 2))
    y = 1e6 + 1e3 * X[:, 0] * X[:, 1]
    assert sg.MLPRegressor(n_networks=1).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.97


def test_a_quantile_has_its_share_of_new_rows_below_it():
    (X, y), (new, truth) = priced_table(1500), priced_table(3000, seed=5)
    model = sg.MLPRegressor(loss=0.8, n_networks=1).fit(X, y)
    assert (truth < model.predict(new)).mean() == pytest.approx(0.8, abs=0.05)


def test_it_learns_batch_by_batch():
    model = sg.MLPRegressor()
    for seed in range(8):
        model.partial_fit(*priced_table(400, seed))
    assert model.score(*priced_table(1000, seed=50)) > 0.9
    with pytest.raises(sg.OptionError, match="keeps none"):
        model.predict_interval(priced_table(5)[0])


def test_a_count_model_refuses_a_later_negative_target():
    X, y = priced_table(50)
    model = sg.MLPRegressor(loss="poisson").partial_fit(X, y)
    with pytest.raises(sg.DataError, match="log scale"):
        model.partial_fit(X, -y)
