"""The Poisson, Tweedie and gamma losses, against scikit-learn and simulated claims."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

import secondguess as sg
from secondguess.core.scoring.tweedie import log_density


def claims(power, n_rows=3000, dispersion=3.0, seed=0):
    """Amounts that follow Tweedie's law, around means whose logarithm is linear."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["a", "b"])
    means = np.exp(0.6 * X["a"] - 0.3 * X["b"]).to_numpy()
    if power == 2:
        return X, 500 * random.gamma(2, means / 2)
    counts = random.poisson(means ** (2 - power) / (dispersion * (2 - power)))
    scale = dispersion * (power - 1) * means ** (power - 1)
    return X, 500 * random.gamma(counts * (2 - power) / (power - 1), scale)


LOSSES = [
    ("tweedie=1.2", 1.2, "tweedie"),
    ("Tweedie: 1.75", 1.75, "tweedie"),
    ("gamma", 2, "gamma"),
]


@pytest.mark.parametrize(("loss", "power", "name"), LOSSES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_deviance_is_scikit_learns(loss, power, name, is_weighted):
    X, y = claims(power, 200)
    said = 500 * np.exp(X["a"] / 2)
    weights = np.exp(X["b"]).to_numpy() if is_weighted else None
    found = sg.evaluate(
        None, X.assign(said=said, y=y), "y", predicted="said", loss=loss, sample_weight=weights
    )
    truth = mean_tweedie_deviance(y, said, power=power, sample_weight=weights)
    assert found.scores[f"{name}_deviance"] == pytest.approx(truth, rel=1e-9)


@pytest.mark.parametrize(("loss", "power", "name"), LOSSES)
def test_a_linear_model_has_scikit_learns_slopes_and_keeps_the_total(loss, power, name):
    X, y = claims(power, 500)
    weights = np.exp(X["b"] / 2).to_numpy()
    predicted = sg.LinearRegressor(loss=loss, alpha=0).fit(X, y, weights).predict(X)
    peer = TweedieRegressor(power=power, link="log", alpha=0, tol=1e-9).fit(X, y, weights)
    factors = predicted / peer.predict(X)
    assert np.ptp(factors) < 1e-3
    assert weights @ predicted == pytest.approx(weights @ y)


@pytest.mark.parametrize(("power", "dispersion"), [(1.1, 4), (1.5, 1), (1.9, 3), (1.4, 0.01)])
def test_the_density_is_a_poisson_mixture_of_gammas(power, dispersion):
    y, mean, counts = np.array([0.4, 1.7, 2.0, 6.0]), 2.0, np.arange(1, 3000)[:, None]
    rate = mean ** (2 - power) / (dispersion * (2 - power))
    shape, scale = (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    terms = stats.poisson.pmf(counts, rate) * stats.gamma.pdf(y, counts * shape, scale=scale)
    found = log_density(np.append(y, 0), np.full(5, mean), np.full(5, float(dispersion)), power)
    assert found == pytest.approx([*np.log(terms.sum(axis=0)), -rate], abs=1e-3)


@pytest.mark.parametrize(("power", "dispersion"), [(1.2, 5), (1.5, 20), (1.8, 3), (1.4, 0.2)])
def test_a_planted_power_is_chosen(power, dispersion):
    X, y = claims(power, dispersion=dispersion)
    assert sg.LinearRegressor(loss="tweedie").fit(X, y).tweedie_power_ == power


@pytest.mark.parametrize("model", ["auto", "mlp", "forest"])
@pytest.mark.parametrize(("loss", "power"), [("tweedie=1.5", 1.5), ("gamma", 2)])
def test_models_come_near_the_true_means(model, loss, power):
    (X, y), (new, truth) = claims(power, 800, 1.0), claims(power, 2000, 1.0, seed=1)
    options = {"effort": "quick"} if model == "auto" else {}
    fitted = sg.train(X, y, model=model, loss=loss, n_jobs=1, **options).model
    best = 500 * np.exp(0.6 * new["a"] - 0.3 * new["b"])
    found, least, constant = (
        mean_tweedie_deviance(truth, x, power=power)
        for x in (fitted.predict(new), best, np.full(len(new), y.mean()))
    )
    assert found - least < 0.3 * (constant - least)


@pytest.mark.parametrize(
    ("loss", "first", "message"),
    [
        ("gamma", 0, "holds 0. For amounts that may be 0, choose tweedie"),
        ("tweedie", -3, "holds -3"),
    ],
)
def test_a_target_outside_the_loss_is_refused(loss, first, message):
    X, y = claims(2, 50)
    with pytest.raises(ValueError, match=message):
        sg.train(X, np.append(first, y[1:]), model="linear", loss=loss)


@pytest.mark.parametrize(
    "loss", ["tweedie=1", "tweedie=2", "tweedie=2.5", "tweedie=", "tweedie=1.0"]
)
def test_a_power_outside_one_to_two_is_refused(loss):
    with pytest.raises(ValueError, match="power between 1 and 2"):
        sg.LinearRegressor(loss=loss).fit(*claims(2, 20))
