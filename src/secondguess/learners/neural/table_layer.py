"""The first layer of a network over a table.

A row of weights for each category is an embedding: summing those rows costs the same however many
values a column has. All of a column's weights may also share a learned gain, which lets a network
turn a whole column up or down in a few steps, and so ignore noise as a tree would.
"""

import numpy as np

from secondguess.learners.neural.coding import Batch, InputCoding
from secondguess.learners.neural.layers import Layer, draw_weights, threshold_gradient
from secondguess.runtime.arrays import Codes, Indices
from secondguess.runtime.kernels import kernel

# A gain is exp(GAIN_RATE × its parameter), so it learns this much faster than a weight.
GAIN_RATE = 3.0


class TableLayer(Layer):
    """The potentials Σwx − θ over a Batch."""

    def __init__(self, coding: InputCoding, n_units: int) -> None:
        self._coding = coding
        self._n_dense = coding.n_dense
        self._sources = coding.sources
        self._n_columns = len(coding.design.numeric) + len(coding.design.nominal)
        self.shapes = ((len(self._sources), n_units), (n_units,))

    def initialize(self, random: np.random.Generator) -> None:
        draw_weights(self.parameters[0], 1 / self._n_columns, random)
        # Each number starts as a straight line, and bends only where the data says so.
        self.parameters[0][self._coding.n_numbers : self._n_dense] = 0

    def forward(self, inputs: Batch, random: np.random.Generator | None) -> np.ndarray:
        weights = self._weights()
        self._inputs = inputs
        potentials = inputs.dense @ weights[: self._n_dense]
        _gather(weights[self._n_dense :], inputs.hot, self.parameters[1], potentials)
        return potentials

    def backward(self, gradient: np.ndarray) -> None:
        weights = self.gradients[0]
        np.matmul(self._inputs.dense.T, gradient, out=weights[: self._n_dense])
        _scatter(gradient, self._inputs.hot, weights[self._n_dense :])
        threshold_gradient(gradient, self.gradients[1])

    def _weights(self) -> np.ndarray:
        return self.parameters[0]


class GainedTableLayer(TableLayer):
    """With a gain for each column."""

    def __init__(self, coding: InputCoding, n_units: int) -> None:
        super().__init__(coding, n_units)
        self.shapes = (*self.shapes, (self._n_columns,))

    def backward(self, gradient: np.ndarray) -> None:
        super().backward(gradient)
        weights, _, gains = self.gradients
        _through_gains(self.parameters[0], self._gains, self._sources, weights, gains, GAIN_RATE)

    def finished(self) -> Layer:
        plain = TableLayer(self._coding, len(self.parameters[1]))
        plain.parameters = [self._weights(), self.parameters[1]]
        return plain

    def _weights(self) -> np.ndarray:
        self._gains = column_gains(self)[self._sources]
        return self.parameters[0] * self._gains[:, None]


def column_gains(layer: Layer) -> np.ndarray:
    return np.exp(np.minimum(GAIN_RATE * layer.parameters[2], 50))


@kernel
def _gather(weights: np.ndarray, hot: Codes, thresholds: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(hot)):
        for unit in range(len(thresholds)):
            sums[i, unit] -= thresholds[unit]
        for j in range(hot.shape[1]):
            slot = hot[i, j]
            if slot >= 0:
                for unit in range(len(thresholds)):
                    sums[i, unit] += weights[slot, unit]


@kernel
def _scatter(gradient: np.ndarray, hot: Codes, sums: np.ndarray) -> None:
    for slot in range(len(sums)):
        for unit in range(sums.shape[1]):
            sums[slot, unit] = 0
    for i in range(len(hot)):
        for j in range(hot.shape[1]):
            slot = hot[i, j]
            if slot >= 0:
                for unit in range(sums.shape[1]):
                    sums[slot, unit] += gradient[i, unit]


@kernel(fastmath={"reassoc"})
def _through_gains(
    weights: np.ndarray,
    gains: np.ndarray,
    sources: Indices,
    gradient: np.ndarray,
    by_column: np.ndarray,
    rate: float,
) -> None:
    """Split the gradient at weights × gains into the weights', in place, and each column's."""
    for column in range(len(by_column)):
        by_column[column] = 0
    for i in range(len(weights)):
        gain, total = gains[i], np.float32(0)
        for unit in range(weights.shape[1]):
            gradient[i, unit] *= gain
            total += gradient[i, unit] * weights[i, unit]
        by_column[sources[i]] += rate * total
