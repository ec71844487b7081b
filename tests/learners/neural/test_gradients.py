"""Every layer, cell and loss against central differences, in float64."""

import numpy as np
import pytest
from support import mixed_table

from secondguess.learners.neural.cells import GRU, Elman, Jordan, Steps
from secondguess.learners.neural.coding import GainedTableLayer, TableLayer, fit_coding
from secondguess.learners.neural.layers import (
    ACTIVATIONS,
    Activate,
    CrossEntropy,
    DeltaRule,
    Dense,
    Network,
    SquaredError,
    count_parameters,
)
from secondguess.table.encoding import encode

SLOPED = [name for name in ACTIVATIONS if name != "step"]
random = np.random.default_rng(0)
N = 24
ROWS, WEIGHTS = np.arange(N), random.uniform(0.5, 2, N)
Y = random.integers(3, size=N).astype(np.int32)
TARGETS = np.where(random.random((N, 3)) < 0.2, np.nan, random.normal(size=(N, 3)))
MATRIX = random.normal(size=(N, 4))
STEPS = Steps(random.normal(size=(7, N, 2)), random.integers(7, size=N))
CELLS = {
    "elman": lambda: [Elman(2, 4), Dense(4, 3)],
    "jordan": lambda: [Jordan(2, 4, 3)],
    "gru": lambda: [GRU(2, 4, 7), Dense(4, 3)],
}


def random_network(layers):
    return Network(layers, np.random.default_rng(1).normal(0, 0.4, count_parameters(layers)))


def assert_gradient_matches(layers, inputs, loss):
    network = random_network(layers)

    def mean_loss():
        # The same seed gives the same dropout each time.
        outputs = network.forward(inputs, np.random.default_rng(2))
        return loss(outputs, ROWS) / N, outputs

    mean_loss()  # The first pass also draws the masks.
    network.backward(mean_loss()[1])
    found, expected = network.gradients.copy(), []
    for position, value in enumerate(network.parameters.copy()):
        sides = []
        for shift in (1e-6, -1e-6):
            network.parameters[position] = value + shift
            sides.append(mean_loss()[0])
        network.parameters[position] = value
        expected.append((sides[0] - sides[1]) / 2e-6)
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("dropout", [0, 0.3])
@pytest.mark.parametrize("activation", SLOPED)
def test_dense_layers_and_activations(activation, dropout):
    layers = [Dense(4, 5), Activate(activation, dropout), Dense(5, 3)]
    assert_gradient_matches(layers, MATRIX, CrossEntropy(Y, WEIGHTS, 0.1))


@pytest.mark.parametrize("kind", [TableLayer, GainedTableLayer])
def test_table_layers(kind):
    table = encode(mixed_table(200)[0])
    coding = fit_coding(table, np.ones(200), "robust", 3.0, n_bins=4)
    with_gaps_first = np.argsort(-np.isnan(table.cells).sum(axis=1))[:N].copy()
    batch = coding.apply(table).take(with_gaps_first)
    assert_gradient_matches([kind(coding, 3)], batch, CrossEntropy(Y, WEIGHTS))


@pytest.mark.parametrize("activation", SLOPED)
def test_the_delta_rule_descends_the_squared_error(activation):
    assert_gradient_matches([Dense(4, 3)], MATRIX, DeltaRule(Y, WEIGHTS, activation))


@pytest.mark.parametrize("cell", CELLS)
def test_cells_through_time_with_different_lengths(cell):
    assert_gradient_matches(CELLS[cell](), STEPS, SquaredError(TARGETS, WEIGHTS))


@pytest.mark.parametrize("cell", CELLS)
def test_cells_compute_their_textbook_formulas(cell):
    network = random_network(CELLS[cell]())
    W, theta, U, *rest = (p for layer in network.layers for p in layer.parameters)

    def naive(sequence):
        state = np.zeros(U.shape[1])
        for x in sequence:
            a, b = W @ x - theta, U @ state
            if cell == "gru":
                reset, keep = np.split(1 / (1 + np.exp(-(a + b)[:8])), 2)
                state = keep * state + (1 - keep) * np.tanh(a[8:] + reset * b[8:])
            else:
                state = np.tanh(a + b) if cell == "elman" else rest[0] @ np.tanh(a + b) - rest[1]
        return state if cell == "jordan" else state @ rest[0] - rest[1]

    expected = [naive(STEPS.inputs[start:, i]) for i, start in enumerate(STEPS.starts)]
    np.testing.assert_allclose(network.forward(STEPS), expected, atol=1e-12)


def test_activations_have_their_usual_values():
    z = np.array([-2, -0.5, 0, 0.5, 2])
    expected = {
        "step": [0, 0, 0, 1, 1],
        "ramp": [0, 0.25, 0.5, 0.75, 1],
        "logistic": 1 / (1 + np.exp(-z)),
        "tanh": np.tanh(z),
        "gaussian": np.exp(-(z**2) / 2),
        "relu": [0, 0, 0, 0.5, 2],
    }
    for name in ACTIVATIONS:
        np.testing.assert_allclose(Activate(name).forward(z[None].copy(), None)[0], expected[name])


def test_the_perceptron_rule_on_a_worked_example():
    # The row is of class 1. Neuron 0 fires wrongly, 1 is wrongly silent and 2 is right.
    potentials = np.array([[0.3, -2.0, -0.1]])
    loss = DeltaRule(np.array([1], np.int32), np.ones(1), "step")(potentials, np.arange(1))
    assert loss == 1 and potentials.tolist() == [[1, -1, 0]]
