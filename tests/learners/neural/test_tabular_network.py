import numpy as np
import pandas as pd
import pytest
from support import mixed_table

from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import inner_folds
from secondguess.learners.neural.tabular.estimator import TabularNetwork
from secondguess.learners.neural.tabular.network import Inputs, Network, Tape, initial_parameters
from secondguess.learners.score_losses import LogLoss
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


@pytest.mark.parametrize(("n_numbers", "n_coded"), [(3, 2), (3, 0), (0, 2)])
@pytest.mark.parametrize("periodic", [True, False])
def test_gradients_match_finite_differences(n_numbers, n_coded, periodic):
    random, rows = np.random.default_rng(0), np.arange(7)
    inputs = Inputs(random.normal(size=(7, n_numbers)), random.integers(5, size=(7, n_coded)))
    parameters = initial_parameters(inputs, 5, [6, 4, 3], 1.5 * periodic, random)
    for array in parameters.values():
        array += random.normal(0, 0.3, array.shape)
    network, loss = Network(parameters), LogLoss(rows % 3, random.random(7), 3)

    def dropout(shape):
        return 1.25 * (np.random.default_rng(1).random(shape) > 0.2)

    tape, gradients = Tape(), {name: np.zeros_like(x) for name, x in parameters.items()}
    outputs = network.forward(inputs, tape, dropout)
    network.backward(inputs, tape, loss.gradient(outputs, rows), gradients)
    for name, array in parameters.items():
        for place in np.ndindex(array.shape):
            middle, losses = array[place], []
            for shift in (1e-6, -1e-6):
                array[place] = middle + shift
                losses.append(loss.total(network.forward(inputs, None, dropout), rows) / 7)
            array[place] = middle
            assert gradients[name][place] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-7)


def test_threads_change_nothing():
    X, y = mixed_table()
    one, two = (TabularNetwork(max_epochs=2, n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_weights_set_the_shares_of_identical_rows():
    X, y = np.ones((200, 1)), np.arange(200) % 2
    model = TabularNetwork(max_epochs=4).fit(X, y, sample_weight=1 + 3 * y)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(0.8, abs=0.02)


def test_learns_from_missing_values():
    y = np.arange(300) % 2
    X = np.where(y, np.nan, np.random.default_rng(0).normal(size=300))[:, None]
    assert TabularNetwork(max_epochs=4).fit(X, y).score(X, y) == 1


def test_learns_a_column_of_many_values_and_takes_unseen_ones():
    codes = np.random.default_rng(0).integers(300, size=3000)
    X, y = pd.DataFrame({"shop": [f"shop {code}" for code in codes]}), codes % 7 < 3
    model = TabularNetwork(max_epochs=4).fit(X, y)
    assert model.score(X, y) > 0.99
    assert np.isfinite(model.predict_proba(pd.DataFrame({"shop": ["new", None]}))).all()


def test_drops_irrelevant_columns():
    X = np.random.default_rng(0).normal(size=(1000, 14))
    model = TabularNetwork(max_epochs=8).fit(X, X[:, 0] * X[:, 1] > 0)
    for network in model.networks_:
        assert np.flatnonzero(np.isfinite(network.parameters["log_gains"])).tolist() == [0, 1]


def test_in_time_order_it_learns_from_the_latest_rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=1200), "late": np.arange(1200) >= 1050})
    y, late = (X["x"] > 0) | X["late"], X["late"]
    assert TabularNetwork(max_epochs=4).fit(X, y, time=True).score(X[late], y[late]) > 0.9


def test_held_out_probabilities_cannot_foretell_noise():
    random = np.random.default_rng(0)
    examples = label_table(encode(random.normal(size=(300, 20))), random.integers(2, size=300))
    _, held_out = fit_with_held_out(TabularNetwork(), examples, inner_folds(examples, 3, 0))
    assert np.mean(held_out.argmax(axis=1) == examples.y) < 0.6


@pytest.mark.parametrize("n_rows", [1, 12])
def test_one_row_or_class(n_rows):
    X, y = mixed_table()
    examples = label_table(encode(X), y)
    few = examples.take(np.flatnonzero(examples.y == 0)[:n_rows])
    model = TabularNetwork(max_epochs=1)._fit_encoded(few)
    np.testing.assert_allclose(model._outputs_encoded(examples.table)[:, 0], 1)
