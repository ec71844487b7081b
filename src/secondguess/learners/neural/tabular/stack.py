"""The folds' networks as one, so that answering costs a few array operations, and not a few each.

Every array has the folds along its first axis. An input that a fold lacks has weights of zero.
"""

from collections.abc import Iterable

import numpy as np

from secondguess.learners.neural.coding import FARTHEST
from secondguess.learners.neural.tabular.fitting import FoldNetwork
from secondguess.learners.neural.tabular.inputs import bounded
from secondguess.learners.neural.tabular.network import Network, Parameters
from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.table.scaling import Scaling
from secondguess.table.table import Table

_ROWS_AT_ONCE = 256  # Few enough to stay in the processor's cache.


class NetworkStack:
    """Gives the mean of each ``FoldNetwork.outputs``, computed in this precision."""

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
