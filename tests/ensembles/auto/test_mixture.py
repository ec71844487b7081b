import numpy as np
import pytest
from scipy import optimize
from scipy.special import softmax

from secondguess.ensembles.auto.mixture import (
    Labels,
    fit_powers,
    fit_temperature,
    fit_weights,
    likeliest_weights,
)


def test_temperature_undoes_a_known_power():
    random = np.random.default_rng(0)
    truth = random.dirichlet(np.ones(3), 20_000)
    y = (random.random((20_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    timid = truth**0.4 / (truth**0.4).sum(axis=1, keepdims=True)
    power = fit_temperature(timid, Labels(y, np.ones(20_000)), 1e-12).power
    assert power == pytest.approx(2.5, abs=0.1)


def test_weights_minimise_the_penalised_squared_error():
    random = np.random.default_rng(0)
    y = random.integers(3, size=200)
    skills = np.array([2.0, 1.5, -2.0])[:, None, None]
    of_members = softmax(skills * np.eye(3)[y] + 2 * random.normal(size=(3, 200, 3)), axis=2)

    def error(weights):
        mean = np.tensordot(weights, of_members, 1)
        return ((mean - np.eye(3)[y]) ** 2).sum() + 4 * ((weights - 1 / 3) ** 2).sum()

    on_simplex = {
        "bounds": [(0, 1)] * 3,
        "constraints": {"type": "eq", "fun": lambda w: sum(w) - 1},
    }
    expected = optimize.minimize(error, np.full(3, 1 / 3), **on_simplex).x
    weights = fit_weights(of_members, Labels(y, np.ones(200)))
    np.testing.assert_allclose(weights, expected, atol=0.02)
    assert weights[2] == 0


def test_powers_recover_a_known_product_and_ignore_a_harmful_member():
    random = np.random.default_rng(0)
    logs = 2 * random.normal(size=(3, 20_000, 3))
    truth = softmax(np.tensordot([1.5, 0.4, -0.05], logs, 1), axis=1)
    y = (random.random((20_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    powers = fit_powers(logs, Labels(y, np.ones(20_000)))
    np.testing.assert_allclose(powers, [1.5, 0.4, 0], atol=0.04)
    assert powers[2] == 0


def test_the_likeliest_weights_are_those_that_drew_the_classes():
    random = np.random.default_rng(0)
    of_members = random.dirichlet([0.3] * 3, size=(3, 20_000))
    mean = np.einsum("m,mrc->rc", [0.7, 0.3, 0.0], of_members)
    y = (random.random((20_000, 1)) > mean.cumsum(axis=1)).sum(axis=1)
    weights = likeliest_weights(of_members, Labels(y, np.ones(20_000)))
    np.testing.assert_allclose(weights, [0.7, 0.3, 0.0], atol=0.02)
