import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import needs_shared, uci_table

from secondguess import PerceptronClassifier

BITS = pd.DataFrame({"left": [0, 0, 1, 1], "right": [0, 1, 0, 1]})
AND, XOR = [0, 0, 0, 1], [0, 1, 1, 0]
ACTIVATIONS = ["step", "ramp", "logistic", "tanh", "gaussian", "relu"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_learns_and(activation):
    assert PerceptronClassifier(activation=activation).fit(BITS, AND).predict(BITS).tolist() == AND


@pytest.mark.parametrize("seed", range(3))
def test_cannot_learn_xor(seed):
    model = PerceptronClassifier(random_state=seed).fit(BITS, XOR)
    assert model.score(BITS, XOR) <= 0.75 and model.n_iter_ == 500


def test_stops_once_it_makes_no_mistake():
    assert PerceptronClassifier().fit(BITS, AND).n_iter_ < 100


def test_the_described_neuron_computes_and():
    neuron = PerceptronClassifier().fit(BITS, AND).describe().split("\n\n")[-1]
    threshold = float(re.search(r"1: threshold θ = (\S+)", neuron)[1])
    weights = pd.Series({name: float(w) for w, name in re.findall(r"([-+]\S+)  (\w+)", neuron)})
    assert ((2 * BITS - 1) @ weights - threshold > 0).tolist() == AND


@needs_shared
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_many_rare_classes_do_not_silence_the_neurons(activation):
    X, y = uci_table("soybean")
    model = PerceptronClassifier(activation=activation).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.75


def test_probabilities_are_near_the_true_ones():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 3))
    truth = 1 / (1 + np.exp(-X @ [2, -1, 0]))
    y = random.random(2000) < truth
    found = PerceptronClassifier().fit(X, y).predict_proba(X)
    assert log_loss(y, found) < log_loss(y, truth) + 0.02
