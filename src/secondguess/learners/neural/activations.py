"""Activation functions. Each turns potentials into outputs in place, and writes their slopes."""

from collections.abc import Callable

import numpy as np

from secondguess.runtime.kernels import kernel

Activation = Callable[[np.ndarray, np.ndarray], None]


def step(values: np.ndarray, slopes: np.ndarray) -> None:
    np.greater(values, 0, out=values)
    slopes.fill(0)


def ramp(values: np.ndarray, slopes: np.ndarray) -> None:
    """The step, made to rise in a straight line from 0 at -1 to 1 at 1."""
    np.multiply(np.abs(values) < 1, 0.5, out=slopes)
    np.clip(0.5 * values + 0.5, 0, 1, out=values)


def logistic(values: np.ndarray, slopes: np.ndarray) -> None:
    squash(values)
    np.multiply(values, 1 - values, out=slopes)


def tanh(values: np.ndarray, slopes: np.ndarray) -> None:
    np.tanh(values, out=values)
    np.subtract(1, values * values, out=slopes)


def gaussian(values: np.ndarray, slopes: np.ndarray) -> None:
    np.negative(values, out=slopes)
    # The floor keeps clear of subnormal numbers, which slow some processors a hundredfold.
    np.exp(np.maximum(-0.5 * values * values, -30), out=values)
    slopes *= values


@kernel
def relu(values: np.ndarray, slopes: np.ndarray) -> None:
    for row in range(values.shape[0]):
        for unit in range(values.shape[1]):
            slopes[row, unit] = values[row, unit] > 0
            values[row, unit] *= slopes[row, unit]


def squash(values: np.ndarray) -> None:
    """The logistic function in place, by way of tanh, which is vectorised and cannot overflow."""
    values *= 0.5
    np.tanh(values, out=values)
    values *= 0.5
    values += 0.5


ACTIVATIONS: dict[str, Activation] = {
    "step": step,
    "ramp": ramp,
    "logistic": logistic,
    "tanh": tanh,
    "gaussian": gaussian,
    "relu": relu,
}
