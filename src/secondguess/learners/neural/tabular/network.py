"""The tabular network's forward and backward passes.

    numbers -> [ the number | a learned mix of sines of it ] -+
    codes   -> rows of an embedding table --------------------+-> column gains -> ReLU layers

Activations have shape (units, rows), so that elementwise work runs along the rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from secondguess.learners.neural.tabular.inputs import Inputs
from secondguess.runtime.arrays import Floats, Indices

Parameters = dict[str, np.ndarray]
Dropout = Callable[[tuple[int, ...]], np.ndarray]

_SINES, _MIXES, _CODE_WIDTH = 6, 2, 4
_FREQUENCY_SPREAD = 1.5
_FIRST_LOG_GAIN = -0.7


def initial_parameters(
    inputs: Inputs, n_codes: int, units: Sequence[int], periodic: bool, random: np.random.Generator
) -> Parameters:
    """``units`` gives the size of each hidden layer, and then the number of outputs."""
    n_numbers, n_coded = inputs.numbers.shape[1], inputs.codes.shape[1]
    sines, mixes = (_SINES, _MIXES) if periodic else (0, 0)
    parameters = {
        "log_gains": np.full(n_numbers + n_coded, _FIRST_LOG_GAIN),
        "frequencies": random.normal(0, _FREQUENCY_SPREAD, (n_numbers, sines, 1)),
        "phases": random.uniform(-np.pi, np.pi, (n_numbers, sines, 1)),
        "mixes": random.normal(0, 0.1 / math.sqrt(_SINES), (n_numbers, mixes, sines)),
        "embeddings": random.normal(0, 0.1, (n_codes, _CODE_WIDTH)),
    }
    width = n_numbers * (1 + mixes) + n_coded * _CODE_WIDTH
    for layer, (n_in, n_out) in enumerate(pairwise([width, *units])):
        spread = max(n_in if layer else n_numbers + n_coded, 1) ** -0.5
        parameters[f"weights_{layer}"] = random.normal(0, spread, (n_out, n_in))
        parameters[f"biases_{layer}"] = np.zeros((n_out, 1))
    parameters[f"weights_{len(units) - 1}"] *= 0.1
    return parameters


@dataclass(eq=False)
class Tape:
    """What the backward pass needs from the forward one."""

    angles: np.ndarray = field(init=False)
    sines: np.ndarray = field(init=False)
    layer_inputs: list[np.ndarray] = field(default_factory=list)
    slopes: list[np.ndarray] = field(default_factory=list)


class Network:
    """Computes with these arrays, in their precision. A log gain of -inf drops its column."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.n_layers = sum(name.startswith("weights") for name in parameters)
        n_numbers, mixes, _ = parameters["mixes"].shape
        numbers, coded = np.split(np.arange(len(parameters["log_gains"])), [n_numbers])
        self._sources: Indices = np.concatenate(
            [numbers, numbers.repeat(mixes), coded.repeat(parameters["embeddings"].shape[1])]
        )

    def forward(
        self, inputs: Inputs, tape: Tape | None = None, dropout: Dropout | None = None
    ) -> np.ndarray:
        """Outputs of shape (rows, outputs)."""
        values = self._embed(inputs, tape)
        for layer in range(self.n_layers):
            if tape:
                tape.layer_inputs.append(values)
            values = self.weights(layer) @ values
            values += self.parameters[f"biases_{layer}"]
            if layer < self.n_layers - 1:
                slopes = (values > 0).astype(values.dtype)
                if dropout:
                    slopes *= dropout(values.shape)
                values *= slopes
                if tape:
                    tape.slopes.append(slopes)
        return values.T

    def backward(self, inputs: Inputs, tape: Tape, of_outputs: np.ndarray, out: Parameters) -> None:
        """Write each parameter's gradient into ``out``, given that of the outputs."""
        gradient = of_outputs.T
        ones = np.ones((len(of_outputs), 1), gradient.dtype)
        for layer in reversed(range(self.n_layers)):
            np.matmul(gradient, tape.layer_inputs[layer].T, out=out[f"weights_{layer}"])
            np.matmul(gradient, ones, out=out[f"biases_{layer}"])
            if layer:
                gradient = self.weights(layer).T @ gradient
                gradient *= tape.slopes[layer - 1]
        first = self.weights(0)
        out["log_gains"][:] = self._by_column(np.einsum("ui,ui->i", out["weights_0"], first))
        out["weights_0"] *= self._gains()

        mixes = self.parameters["mixes"]
        n_numbers, n_mixes, _ = mixes.shape
        gradient = first[:, n_numbers:].T @ gradient
        if mixes.size:
            of_mixes = gradient[: n_numbers * n_mixes].reshape(n_numbers, n_mixes, -1)
            np.matmul(of_mixes, tape.sines.transpose(0, 2, 1), out=out["mixes"])
            of_angles = mixes.transpose(0, 2, 1) @ of_mixes
            of_angles *= np.cos(tape.angles)
            np.matmul(of_angles, tape.layer_inputs[0][:n_numbers, :, None], out=out["frequencies"])
            np.matmul(of_angles, ones, out=out["phases"])
        table = out["embeddings"]
        cells = inputs.codes.T[:, None] * table.shape[1] + np.arange(table.shape[1])[:, None]
        sums = np.bincount(cells.ravel(), gradient[n_numbers * n_mixes :].ravel(), table.size)
        table[:] = sums.reshape(table.shape)

    def column_norms(self) -> Floats:
        """How strongly each column feeds the first layer."""
        return np.sqrt(self._by_column(np.square(self.weights(0)).sum(axis=0)))

    def _embed(self, inputs: Inputs, tape: Tape | None) -> np.ndarray:
        parameters, n_rows = self.parameters, len(inputs.numbers)
        numbers = np.ascontiguousarray(inputs.numbers.T)
        angles = parameters["frequencies"] * numbers[:, None]
        angles += parameters["phases"]
        sines = np.sin(angles)
        if tape:
            tape.angles, tape.sines = angles, sines
        mixed = (parameters["mixes"] @ sines).reshape(-1, n_rows)
        embedded = parameters["embeddings"].take(inputs.codes, axis=0).reshape(n_rows, -1).T
        return np.concatenate([numbers, mixed, embedded])

    def _gains(self) -> np.ndarray:
        return np.exp(self.parameters["log_gains"])[self._sources]

    def weights(self, layer: int) -> np.ndarray:
        """Those of the first layer include their columns' gains."""
        weights = self.parameters[f"weights_{layer}"]
        return weights if layer else weights * self._gains()

    def _by_column(self, of_inputs: np.ndarray) -> np.ndarray:
        return np.bincount(self._sources, of_inputs, len(self.parameters["log_gains"]))


def predict(parameters: Parameters, inputs: Inputs, rows_at_once: int = 512) -> Floats:
    """The outputs, in batches that stay in the processor's cache."""
    network, starts = Network(parameters), range(0, len(inputs.numbers), rows_at_once)
    batches = [network.forward(inputs.take(slice(x, x + rows_at_once))) for x in starts]
    return np.vstack(batches, dtype=np.float64)
