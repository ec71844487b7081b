"""The tabular network's inputs, and its forward and backward passes.

    numbers -> [ the number | a learned mix of sines of it ] -+
    codes   -> rows of an embedding table --------------------+-> column gains -> ReLU layers

Activations have shape (units, rows), so that elementwise work runs along the rows.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from secondguess.learners.neural.coding import FARTHEST, MAX_VALUES, scaled_numbers, softly_clipped
from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.table.design import Design, Scaling, fit_design
from secondguess.table.table import Table

SOFT_BOUND = 3.0
# A rare flag is not blown up to a deviation of one.
_LEAST_SPREAD = 0.5
# The variances of the principal components that count as minor. Less is an exact dependence.
_MINOR_VARIANCE = (1e-7, 0.05)
_MAX_COMPONENTS = 8


class Inputs(NamedTuple):
    """``codes`` are rows of the embedding table, for categories and missing-value indicators."""

    numbers: np.ndarray
    codes: Indices

    def take(self, rows: Indices | slice) -> "Inputs":
        return Inputs(self.numbers[rows], self.codes[rows])


@dataclass(frozen=True, eq=False)
class InputEncoder:
    """Numbers are scaled robustly, clipped smoothly and standardised.

    ``components`` adds their minor principal components, whitened. Gradient descent is slow to
    find the small difference between two columns that nearly agree.
    """

    design: Design
    scaling: Scaling
    components: Floats

    @property
    def n_codes(self) -> int:
        design = self.design
        return design.width - len(design.numeric) + len(design.nominal) + len(design.marked)

    def apply(self, table: Table) -> Inputs:
        numbers = self.scaling.apply(_clipped(self.design, table))
        numbers = np.hstack([numbers, bounded(numbers @ self.components)])
        hot = self.design.hot_columns(table)
        return Inputs(numbers.astype(np.float32), self.codes(hot, np.arange(hot.shape[1])))

    def codes(self, hot: np.ndarray, columns: Indices | int) -> Indices:
        """Rows of the embedding table, for the design's slots of these coded columns."""
        design = self.design
        # The table's first rows stand for each column's values that have no slot.
        shift = len(design.nominal) + len(design.marked) - len(design.numeric)
        return np.where(hot < 0, columns, hot.astype(np.intp) + shift)


def fit_encoder(
    table: Table, weights: Floats, *, with_components: bool, directions: Indices | None = None
) -> InputEncoder:
    """A column that ``directions`` constrains has no part in the components."""
    design = fit_design(table, weights, "robust", max_values=MAX_VALUES, directions=directions)
    numbers, shares = _clipped(design, table), weights / weights.sum()
    centre = shares @ numbers
    spread = np.sqrt(shares @ np.square(numbers - centre))
    scaling = Scaling(centre, np.maximum(spread, _LEAST_SPREAD))
    encoder = InputEncoder(design, scaling, np.empty((len(centre), 0)))
    if not with_components or len(centre) < 2:
        return encoder
    standard = scaling.apply(numbers)
    if directions is not None:
        standard[:, directions[design.numeric] != 0] = 0
    variances, axes = np.linalg.eigh(standard.T * shares @ standard)
    least, most = _MINOR_VARIANCE
    minor = np.flatnonzero((variances > least) & (variances < most))[:_MAX_COMPONENTS]
    components = axes[:, minor] / np.sqrt(variances[minor] + 1e-4)
    components[~standard.any(axis=0)] = 0
    return replace(encoder, components=components)


def bounded(numbers: Floats) -> np.ndarray:
    return softly_clipped(numbers, SOFT_BOUND)


def _clipped(design: Design, table: Table) -> np.ndarray:
    return bounded(scaled_numbers(design, table))


Parameters = dict[str, np.ndarray]
Dropout = Callable[[tuple[int, ...]], np.ndarray]

USUAL_SHARPNESS = 1.5
# A number's sines and their mixes. A wider band of frequencies takes more.
_FEW, _MANY = (6, 2), (16, 4)
_CODE_WIDTH = 4
_FIRST_LOG_GAIN = -0.7
_ROWS_ENCODED = 20_000
_ROWS_AT_ONCE = 256  # Few enough to stay in the processor's cache.


def initial_parameters(
    inputs: Inputs,
    n_codes: int,
    units: Sequence[int],
    sharpness: float,
    random: np.random.Generator,
) -> Parameters:
    """``units`` gives the size of each hidden layer, and then the number of outputs.

    ``sharpness`` is the spread of the sines' frequencies. At 0 there are none.
    """
    n_numbers, n_coded = inputs.numbers.shape[1], inputs.codes.shape[1]
    sines, mixes = (0, 0) if not sharpness else _FEW if sharpness <= USUAL_SHARPNESS else _MANY
    parameters = {
        "log_gains": np.full(n_numbers + n_coded, _FIRST_LOG_GAIN),
        "frequencies": random.normal(0, sharpness, (n_numbers, sines, 1)),
        "phases": random.uniform(-np.pi, np.pi, (n_numbers, sines, 1)),
        "mixes": random.normal(0, 0.1 / math.sqrt(sines or 1), (n_numbers, mixes, sines)),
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


@dataclass(frozen=True, eq=False)
class FoldNetwork:
    encoder: InputEncoder
    parameters: Parameters

    def outputs(self, table: Table, precision: type = np.float32) -> Floats:
        parameters: Parameters = {name: x.astype(precision) for name, x in self.parameters.items()}
        parts = (table.take(rows) for rows in batch_slices(len(table), _ROWS_ENCODED))
        return np.vstack([predict(parameters, self.encoder.apply(part)) for part in parts])


class NetworkStack:
    """The mean of each ``FoldNetwork.outputs``, in a few array operations and not a few each.

    Every array has the folds along its first axis. An input that a fold lacks has weights of zero.
    """

    def __init__(self, folds: list[FoldNetwork], precision: type) -> None:
        encoders = [fold.encoder for fold in folds]
        designs = [encoder.design for encoder in encoders]
        self._numeric, self._nominal = designs[0].numeric, designs[0].nominal
        self._marked = np.unique(np.concatenate([design.marked for design in designs]))
        self._fills = _stacked(design.fills[:, None] for design in designs)
        self._robust = _stacked_scalings([design.scaling for design in designs])
        self._standard = _stacked_scalings([encoder.scaling for encoder in encoders])
        self._components = _stacked(encoder.components.T for encoder in encoders)
        sizes = [*map(len, designs[0].slots), *[2] * len(self._marked)]
        self._first_codes = np.cumsum([0, *sizes], dtype=np.intp)[:-1]

        parts = [self._arranged(fold, precision) for fold in folds]
        self._arrays = {name: _stacked(part[name] for part in parts) for name in parts[0]}
        self._n_layers = Network(folds[0].parameters).n_layers

    def outputs(self, table: Table) -> Floats:
        batches = batch_slices(len(table), _ROWS_AT_ONCE)
        return np.concatenate([self._forward(table.cells[rows]) for rows in batches])

    def _forward(self, cells: Floats) -> Floats:
        arrays, n_folds = self._arrays, len(self._fills)
        numbers = self._numbers(cells)[:, :, None]
        sines = np.sin(arrays["frequencies"] * numbers + arrays["phases"])
        dense = np.concatenate([numbers, arrays["mixes"] @ sines], axis=2)
        dense = dense.reshape(n_folds, -1, len(cells)).transpose(0, 2, 1)
        embedded = arrays["embeddings"].take(self._codes(cells), axis=1)
        values = dense @ weights_by_input(arrays["of_numbers"])
        values += embedded.reshape(n_folds, len(cells), -1) @ weights_by_input(arrays["of_codes"])
        values += arrays["biases_0"]
        for layer in range(1, self._n_layers):
            values = np.maximum(values, 0, out=values) @ arrays[f"weights_{layer}"]
            values += arrays[f"biases_{layer}"]
        return values.sum(axis=0, dtype=np.float64) / n_folds

    def _numbers(self, cells: Floats) -> np.ndarray:
        """As ``InputEncoder.apply`` has them, in the shape (folds, numbers, rows)."""
        numbers = cells.T[self._numeric]
        numbers = self._robust.apply(np.where(np.isnan(numbers), self._fills, numbers))
        numbers = self._standard.apply(bounded(numbers.clip(-FARTHEST, FARTHEST)))
        if not self._components.size:
            return numbers.astype(np.float32)
        minor = bounded(self._components @ numbers)
        return np.concatenate([numbers, minor], axis=1, dtype=np.float32)

    def _codes(self, cells: Floats) -> Indices:
        """Rows of the embeddings. Each column has one for missing values, and then its values'."""
        values = np.fmax(cells.take(self._nominal, axis=1) + 1, 0)
        is_present = ~np.isnan(cells.take(self._marked, axis=1))
        return np.concatenate([values, is_present], axis=1).astype(np.intp) + self._first_codes

    def _arranged(self, fold: FoldNetwork, precision: type) -> Parameters:
        """One fold's parameters, with its gains applied and with the weights by input."""
        own: Parameters = {name: x.astype(precision) for name, x in fold.parameters.items()}
        network, design = Network(own), fold.encoder.design
        arrays = {name: own[name] for name in ("frequencies", "phases", "mixes")}
        for layer in range(network.n_layers):
            arrays[f"weights_{layer}"] = network.weights(layer).T
            arrays[f"biases_{layer}"] = own[f"biases_{layer}"].T

        first, (n_numbers, n_mixes, _) = arrays.pop("weights_0"), own["mixes"].shape
        plain, mixed, coded = np.split(first, [n_numbers, n_numbers * (1 + n_mixes)])
        n_units, width = first.shape[1], own["embeddings"].shape[1]
        mixed = mixed.reshape(n_numbers, n_mixes, n_units)
        arrays["of_numbers"] = np.concatenate([plain[:, None], mixed], axis=1)

        is_own = np.append(np.ones(len(self._nominal), bool), np.isin(self._marked, design.marked))
        arrays["of_codes"] = np.zeros((len(is_own), width, n_units), precision)
        arrays["of_codes"][is_own] = coded.reshape(-1, width, n_units)
        marks = np.arange(design.width - len(design.marked), design.width)
        slots = [*(np.roll(x, 1) for x in design.slots), *(np.array([x, -1]) for x in marks)]
        rows = np.zeros(sum(map(len, design.slots)) + 2 * len(self._marked), np.intp)
        for column, (start, hot) in enumerate(zip(self._first_codes[is_own], slots, strict=True)):
            rows[start : start + len(hot)] = fold.encoder.codes(hot, column)
        return arrays | {"embeddings": own["embeddings"][rows]}


def weights_by_input(weights: np.ndarray) -> np.ndarray:
    """From (folds, columns, inputs of a column, units) to (folds, inputs, units)."""
    return weights.reshape(len(weights), -1, weights.shape[-1])


def _stacked(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Shorter ones end in zeros."""
    given = list(arrays)
    stack = np.zeros((len(given), max(map(len, given)), *given[0].shape[1:]), given[0].dtype)
    for place, array in zip(stack, given, strict=True):
        place[: len(array)] = array
    return stack


def _stacked_scalings(scalings: list[Scaling]) -> Scaling:
    centres, spreads = zip(*((x.centre[:, None], x.spread[:, None]) for x in scalings), strict=True)
    return Scaling(_stacked(centres), _stacked(spreads))
