import numpy as np
import pytest

from secondguess.learners.neural.layers import Dense, Network
from secondguess.learners.neural.training import SCHEDULES, Optimizer, clip_norm


@pytest.mark.parametrize("solver", ["adamw", "sgd"])
def test_steps_follow_the_published_updates_and_only_weights_decay(solver):
    random = np.random.default_rng(0)
    expected = random.normal(size=8)
    network = Network([Dense(3, 2)], expected.astype(np.float32))
    optimizer, mean, square = Optimizer.start(solver, network), 0, 0
    for step in range(1, 6):
        gradient = network.gradients[:] = random.normal(size=8)
        optimizer.step(network, 0.1, 0.5)
        expected[:6] *= np.exp(-0.1 * 0.5)
        if solver == "sgd":
            mean = 0.9 * mean + gradient
            expected -= 0.1 * mean
        else:
            mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
            expected -= 0.1 * (mean / (1 - 0.9**step)) / np.sqrt(square / (1 - 0.99**step))
    np.testing.assert_allclose(network.parameters, expected, atol=1e-5)


def test_clipping_shortens_only_long_gradients():
    long, short = np.array([3.0, 4.0]), np.array([0.3, 0.4])
    clip_norm(long, 1)
    clip_norm(short, 1)
    np.testing.assert_allclose([long, short], [[0.6, 0.8], [0.3, 0.4]])


@pytest.mark.parametrize("name", ["linear", "cosine"])
def test_schedules_warm_up_and_fall_to_zero(name):
    shares = [SCHEDULES[name](done) for done in (0, 0.025, 0.5, 1)]
    assert shares == pytest.approx([0, 0.5, 0.5, 0])
