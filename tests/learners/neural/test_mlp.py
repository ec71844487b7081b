import numpy as np
import pandas as pd
import pytest
from support import mixed_table

import secondguess as sg
from secondguess.learners.neural.coding import fit_coding
from secondguess.table.encoding import encode

X, y = mixed_table(600)
BITS, XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def quick(**options):
    return sg.MLPClassifier(**{"n_networks": 1, "max_iter": 10} | options)


@pytest.mark.parametrize("activation", ["ramp", "logistic", "tanh", "gaussian", "relu"])
def test_learns_xor_with_each_differentiable_activation(activation):
    model = sg.MLPClassifier(activation=activation).fit(BITS, XOR)
    np.testing.assert_allclose(model.predict_proba(BITS)[:, 1], XOR, atol=0.1)


def test_a_step_in_a_hidden_layer_is_refused_with_the_reason():
    with pytest.raises(sg.OptionError, match=r"slope is zero.*PerceptronClassifier"):
        sg.MLPClassifier(activation="step").fit(BITS, XOR)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "sgd", "learning_rate": "constant"},
        {"hidden_layer_sizes": (), "learning_rate_init": 0.05},
        {"hidden_layer_sizes": 20, "learning_rate": "linear", "n_bins": 0},
        {"hidden_layer_sizes": [16, 16, 16], "early_stopping": False},
    ],
)
def test_learns_a_mixed_table(options):
    model = sg.MLPClassifier(n_networks=1, **options).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.8
    assert model.loss_curve_[-1] < model.loss_curve_[0] and len(model.loss_curve_) == model.n_iter_


def test_the_seed_decides_the_result_and_units_do_not():
    expected = quick().fit(X, y).predict_proba(X)
    rescaled = X.assign(size=X["size"] * 2.0**40)
    np.testing.assert_array_equal(quick().fit(rescaled, y).predict_proba(rescaled), expected)
    assert not np.allclose(quick(random_state=1).fit(X, y).predict_proba(X), expected)


def test_a_gap_can_be_the_signal():
    random = np.random.default_rng(0)
    absent = random.random(200) < 0.5
    cells = np.where(absent, np.nan, random.normal(size=200))[:, None]
    assert quick().fit(cells, absent).score(cells, absent) == 1


def test_wild_numbers_and_new_words_give_sound_probabilities():
    wild = X[:3].assign(size=[1e308, -1e308, np.nan], colour="mauve")
    np.testing.assert_allclose(quick().fit(X, y).predict_proba(wild).sum(axis=1), 1)


def test_row_weights_set_the_odds():
    same, classes = np.zeros((100, 1)), np.arange(100) % 2
    model = quick(early_stopping=False, max_iter=50).fit(same, classes, 1 + 3 * classes)
    assert model.predict_proba(same[:1])[0, 1] == pytest.approx(0.8, abs=0.03)


def test_early_stopping_keeps_a_network_from_memorising_noise():
    random = np.random.default_rng(0)
    noise, classes = random.normal(size=(200, 10)), random.integers(2, size=200)
    stopped = quick(max_iter=60, n_iter_no_change=4).fit(noise, classes)
    assert stopped.best_iter_ == np.argmin(stopped.validation_loss_curve_) + 1
    assert stopped.n_iter_ == stopped.best_iter_ + 4 and stopped.score(noise, classes) < 0.8
    assert quick(max_iter=60, early_stopping=False).fit(noise, classes).score(noise, classes) > 0.95


@pytest.mark.parametrize("solver", ["sgd", "adamw"])
def test_divergence_stops_with_advice(solver):
    with pytest.raises(sg.OptionError, match=r"diverged.*Lower learning_rate_init from 1e\+06"):
        quick(solver=solver, learning_rate_init=1e6).fit(X, y)


def test_divergence_in_the_only_step_is_caught_and_the_old_model_stays():
    model = quick().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(sg.OptionError, match="diverged"):
        model.set_params(learning_rate_init=1e6, max_iter=1).fit(BITS, XOR)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_a_vast_network_is_refused_before_it_is_built():
    with pytest.raises(sg.OptionError, match="limit is 200,000,000"):
        quick(hidden_layer_sizes=[10**6, 10**6]).fit(X, y)


def test_the_description_ranks_signal_above_noise():
    ranked = [line.split()[1] for line in quick().fit(X, y).describe().splitlines()[-5:]]
    assert set(ranked[:3]) == {"size", "colour", "member"}


def test_a_column_of_mostly_zeros_still_gets_ramps_over_the_rest():
    table = encode(np.append(np.zeros(950), np.arange(1, 51))[:, None])
    assert fit_coding(table, np.ones(1000), "robust", 3.0, 8).knots.shape[1] >= 6


class TestPartialFit:
    def test_learns_from_batches(self):
        model = sg.MLPClassifier()
        for start in list(range(0, 400, 20)) * 5:
            model.partial_fit(X[start : start + 20], y[start : start + 20])
        assert model.score(X[400:], y[400:]) > 0.8 and len(model.loss_curve_) == 100

    def test_learns_words_and_numbers_that_the_first_batch_did_not_vary(self):
        rows = pd.DataFrame({"word": ["a", "b", "c", "c"], "number": [5, 5, 5, 9]})
        model = sg.MLPClassifier().partial_fit(rows[:1], ["p"], classes=list("pqrs"))
        for _ in range(150):
            model.partial_fit(rows, list("pqrs"))
        assert model.predict(rows).tolist() == list("pqrs")

    def test_new_inputs_disturb_nothing_that_was_learned(self):
        model = quick(n_networks=2).fit(X, y)
        before = model.predict_proba(X)
        model.set_params(learning_rate_init=1e-12).partial_fit(X[:5].assign(colour="mauve"), y[:5])
        assert "colour = mauve" in model.coding_.design.names
        np.testing.assert_allclose(model.predict_proba(X), before, atol=1e-6)

    def test_a_saved_model_carries_on_identically(self, tmp_path):
        model = sg.MLPClassifier().partial_fit(X, y)
        sg.save(model, tmp_path / "model.sg")
        loaded = sg.load(tmp_path / "model.sg").partial_fit(X, y)
        np.testing.assert_array_equal(loaded.parameters_, model.partial_fit(X, y).parameters_)

    def test_classes_must_be_known_from_the_start(self):
        with pytest.raises(sg.DataError, match="needs classes="):
            sg.MLPClassifier().partial_fit(BITS, XOR)
        model = sg.MLPClassifier().partial_fit(BITS, XOR, classes=[0, 1])
        with pytest.raises(sg.DataError, match="y holds 2, but the model's classes are 0, 1"):
            model.partial_fit(BITS, [0, 1, 2, 0])

    def test_a_diverging_batch_loses_nothing(self):
        model = quick().fit(X, y)
        before = model.predict_proba(X)
        with pytest.raises(sg.OptionError, match="diverged"):
            model.set_params(learning_rate_init=1e6).partial_fit(X.assign(colour="mauve"), y)
        np.testing.assert_array_equal(model.predict_proba(X), before)
