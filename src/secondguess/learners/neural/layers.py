"""Activations, layers, losses, and the Network that chains layers over one vector of parameters."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices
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


class Layer:
    """A step of a network. ``backward`` follows ``forward``; both may overwrite their argument."""

    # The shape of each parameter. Matrices are weights, which decay; vectors do not.
    shapes: tuple[tuple[int, ...], ...] = ()
    # Views into the Network's vectors, in the order of ``shapes``.
    parameters: list[np.ndarray]
    gradients: list[np.ndarray]

    def initialize(self, random: np.random.Generator) -> None:
        """Give starting values to the parameters that should not start at zero."""

    def forward(self, inputs: Any, random: np.random.Generator | None) -> np.ndarray:
        """Outputs of shape (rows, units). There is a generator only in training."""
        raise NotImplementedError

    def backward(self, gradient: np.ndarray) -> Any:
        """Given the loss's gradient at the outputs, set ``gradients`` and return the inputs'."""
        raise NotImplementedError

    def finished(self) -> "Layer":
        """A new layer that gives the same outputs, so long as the parameters do not change."""
        return copy(self)


class Dense(Layer):
    """The potentials Σwx − θ of neurons that each see every input."""

    def __init__(self, n_inputs: int, n_units: int) -> None:
        self.shapes = ((n_inputs, n_units), (n_units,))

    def initialize(self, random: np.random.Generator) -> None:
        draw_weights(self.parameters[0], 1 / self.shapes[0][0], random)

    def forward(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        weights, thresholds = self.parameters
        self._inputs = inputs
        potentials = inputs @ weights
        potentials -= thresholds
        return potentials

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        np.matmul(self._inputs.T, gradient, out=self.gradients[0])
        threshold_gradient(gradient, self.gradients[1])
        return gradient @ self.parameters[0].T


class Activate(Layer):
    """An activation function, followed in training by dropout."""

    def __init__(self, activation: str, dropout: float = 0.0) -> None:
        self._activation = ACTIVATIONS[activation]
        self._dropout = dropout
        self._masks: np.ndarray = np.empty(0, np.float32)

    def forward(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        self._slopes = np.empty_like(inputs)
        self._activation(inputs, self._slopes)
        if random is not None and self._dropout:
            mask = self._mask(inputs.size, random).reshape(inputs.shape)
            inputs *= mask
            self._slopes *= mask
        return inputs

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        gradient *= self._slopes
        return gradient

    def _mask(self, size: int, random: np.random.Generator) -> np.ndarray:
        """A random stretch of one long mask: drawing afresh would cost as much as the layer."""
        if len(self._masks) < 2 * size:
            kept = random.random(2 * size + 4096, np.float32) >= self._dropout
            self._masks = kept / np.float32(1 - self._dropout)
        start = int(random.random() * (len(self._masks) - size))
        return self._masks[start : start + size]


class Network:
    """Layers in a chain. Its ``parameters`` are ``[ each layer's matrices | each one's vectors ]``.

    One vector means that an optimiser's step is one loop, and that a fitted network is one array.
    """

    def __init__(self, layers: Sequence[Layer], parameters: np.ndarray | None = None) -> None:
        self.layers = layers
        shapes = [shape for layer in layers for shape in layer.shapes]
        self.n_weights = sum(math.prod(shape) for shape in shapes if len(shape) > 1)
        if parameters is None:
            parameters = np.zeros(count_parameters(layers), np.float32)
        self.parameters: np.ndarray = parameters
        self.gradients = np.zeros_like(parameters)

        starts = {2: 0, 1: self.n_weights}
        for layer in layers:
            layer.parameters, layer.gradients = [], []
            for shape in layer.shapes:
                span = slice(starts[len(shape)], starts[len(shape)] + math.prod(shape))
                layer.parameters.append(self.parameters[span].reshape(shape))
                layer.gradients.append(self.gradients[span].reshape(shape))
                starts[len(shape)] = span.stop

    def initialized(self, random: np.random.Generator) -> "Network":
        for layer in self.layers:
            layer.initialize(random)
        return self

    def finished(self) -> "Network":
        """A copy for predicting. Layers remember their last pass, so each thread needs its own."""
        network = copy(self)
        network.layers = [layer.finished() for layer in self.layers]
        return network

    def forward(self, inputs: Any, random: np.random.Generator | None = None) -> np.ndarray:
        for layer in self.layers:
            inputs = layer.forward(inputs, random)
        return inputs

    def backward(self, gradient: np.ndarray) -> None:
        for layer in reversed(self.layers):
            gradient = layer.backward(gradient)


def count_parameters(layers: Sequence[Layer]) -> int:
    return sum(math.prod(shape) for layer in layers for shape in layer.shapes)


def draw_weights(weights: np.ndarray, variance: float, random: np.random.Generator) -> None:
    weights[...] = (random.random(weights.shape, np.float32) - 0.5) * math.sqrt(12 * variance)


def threshold_gradient(gradient: np.ndarray, out: np.ndarray) -> None:
    """Minus the sum over rows, as a product: BLAS does that several times faster than ``sum``."""
    minus_ones = np.empty(len(gradient), gradient.dtype)
    minus_ones.fill(-1)
    np.dot(minus_ones, gradient, out=out)


class TrainingLoss(Protocol):
    @property
    def weights(self) -> Floats: ...

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        """The rows' weighted total loss. ``outputs`` becomes the gradient of total / rows."""


@dataclass(frozen=True, eq=False)
class CrossEntropy:
    """Of the outputs' softmax. ``smoothing`` is the share of a target spread over all classes."""

    y: Codes
    weights: Floats
    smoothing: float = 0.0

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        return _cross_entropy(outputs, rows, self.y, self.weights, float(self.smoothing))


@dataclass(frozen=True, eq=False)
class SquaredError:
    """The mean over outputs, for targets of shape (rows, outputs). A missing one costs nothing."""

    targets: Floats
    weights: Floats

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        targets = self.targets[rows]
        errors = np.where(np.isnan(targets), 0, outputs - targets)
        weighted = errors * self.weights[rows, None] / outputs.shape[1]
        outputs[...] = 2 * weighted / len(rows)
        return float(np.vdot(weighted, errors))


@dataclass(frozen=True, eq=False)
class DeltaRule:
    """Half the squared error of one neuron a class, which should fire for its own class alone.

    A step has no slope. Taking it as 1 turns the delta rule into the perceptron rule.
    """

    y: Codes
    weights: Floats
    activation: str

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        slopes = np.empty_like(outputs)
        ACTIVATIONS[self.activation](outputs, slopes)
        targets = np.full_like(outputs, -1 if self.activation == "tanh" else 0)
        targets[np.arange(len(rows)), self.y[rows]] = 1
        errors = outputs - targets
        weighted = errors * self.weights[rows, None]
        outputs[...] = (weighted if self.activation == "step" else weighted * slopes) / len(rows)
        return float(np.vdot(weighted, errors)) / 2


@kernel
def _cross_entropy(
    scores: np.ndarray, rows: Indices, y: Codes, weights: Floats, smoothing: float
) -> float:
    n_rows, n_classes = scores.shape
    spread = smoothing / n_classes
    loss = 0.0
    for i in range(n_rows):
        truth, weight = y[rows[i]], weights[rows[i]]
        top = scores[i, 0]
        for k in range(n_classes):
            if scores[i, k] > top:
                top = scores[i, k]
        expected = (1 - smoothing) * (scores[i, truth] - top)
        total = 0.0
        for k in range(n_classes):
            expected += spread * (scores[i, k] - top)
            # Anything smaller would lead to subnormal gradients.
            scores[i, k] = 0.0 if scores[i, k] - top < -30 else math.exp(scores[i, k] - top)
            total += scores[i, k]
        loss += weight * (math.log(total) - expected)
        share = weight / n_rows
        for k in range(n_classes):
            scores[i, k] = share * (scores[i, k] / total - spread)
        scores[i, truth] -= share * (1 - smoothing)
    return loss
