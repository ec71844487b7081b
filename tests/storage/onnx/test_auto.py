from dataclasses import replace

import numpy as np
import pytest
from onnx_support import assert_exports_alike
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import inner_folds
from secondguess.ensembles.auto.mixture import LogMixture, Mixture, Temperature
from secondguess.ensembles.auto.pairs import Pair, with_pairs
from secondguess.learners.crosses import Crosses, CrossesRegressor
from secondguess.learners.discriminant import Discriminant
from secondguess.learners.laplace import LaplaceRidge, LaplaceRidgeRegressor
from secondguess.learners.neural.tabular.estimator import TabularNetwork, TabularNetworkRegressor
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

SHAPES = {
    "mixed": lambda X: X.assign(twin=X["size"] + X["noise"] / 10, flat=1.0),
    "numbers": lambda X: X[["noise"]],
    "categories": lambda X: X[["colour", "member"]],
    "constant": lambda X: X.assign(only="a")[["only"]],
}
LEARNERS = {
    "linear discriminant": Discriminant(),
    "quadratic discriminant": Discriminant(quadratic=True),
    "kernel": LaplaceRidge(),
    "crosses": Crosses(),
    "crosses for numbers": CrossesRegressor(log_scale=True),
    "network": TabularNetwork(max_epochs=1),
    "kernel for numbers": LaplaceRidgeRegressor(log_scale=True, n_centres=30),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", LEARNERS)
def test_a_member_on_every_shape_of_table(name, shape):
    X, y = priced_table(150) if LEARNERS[name]._is_numeric else mixed_table(150)
    X = SHAPES[shape](X)
    assert_exports_alike(LEARNERS[name].fit(X, y), X, 1e-5 if "network" in name else 1e-9)


@pytest.mark.parametrize("n_numbers", [3, 20])  # Only few numbers get sines.
def test_the_network_for_numbers(n_numbers):
    X, y = priced_table(60)
    X = X.assign(**{f"n{x}": np.sin(X["noise"] * x) for x in range(2, n_numbers)})
    examples, model = (
        label_table(encode(X), y, numeric=True),
        TabularNetworkRegressor(max_epochs=1, log_scale=True),
    )
    model, _ = fit_with_held_out(model, examples, inner_folds(examples, 2, 0))
    assert bool(model.networks_[0].parameters["mixes"].size) == (n_numbers == 3)
    assert_exports_alike(model, X, 1e-6)


def test_both_mixtures():
    X, y = mixed_table(120)
    model = sg.AutoClassifier(members=["logistic", "aode"], cv=2).fit(X, y)
    pool = model.ensemble_.assorter_
    pool.members_ = [pool.members_[0], pool.members_[-1]]
    weights = np.array([0.3, 0.7])
    for pool.mixture_ in [
        Mixture(weights, Temperature(1e-4, 1.3)),
        LogMixture(weights, np.array([0.2, 0.5, 0.4])),
    ]:
        assert_exports_alike(model, X)


def test_differences_and_ratios_of_columns():
    X, y = priced_table(120)
    X = X[["size", "noise"]].assign(noise=X["noise"].round(1))  # Some ratios have no value.
    model = sg.AutoRegressor(members="linear", cv=2).fit(X, y)
    model.pairs_ = [Pair(0, 1, is_ratio=True), Pair(1, 0, is_ratio=False)]
    paired = sg.LinearRegressor().fit(with_pairs(encode(X), model.pairs_).to_frame(), y)
    model.members_ = [replace(model.members_[0], model=paired, takes_pairs=True)]
    assert_exports_alike(model, X)


@pytest.mark.parametrize("loss", ["squared", 0.8])
def test_auto_for_numbers(loss):
    X, y = priced_table(120)
    model = sg.AutoRegressor(loss=loss, members=["linear", "laplace"], cv=2).fit(X, y)
    assert_exports_alike(model, X)
