"""A table's cells as a network's inputs, and the first layer, which reads them.

    numbers -> scaled and softly clipped -> [ the number | a ramp between each two knots ]
    categories and missing indicators -> the positions of their ones

The ramps let one weight act on one stretch of a column, as a tree's split does.

A row of weights for each category is an embedding: summing those rows costs the same however many
values a column has. All of a column's weights may also share a learned gain, which lets a network
turn a whole column up or down in a few steps, and so ignore noise as a tree would.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from secondguess.learners.neural.layers import Layer, draw_weights, threshold_gradient
from secondguess.runtime.arrays import Codes, Floats, Indices, within
from secondguess.runtime.kernels import kernel
from secondguess.table.design import Design, Scale, Scaling, fit_design
from secondguess.table.table import Table

# Bounds the weights that a column of identifiers would need.
MAX_VALUES = 1000
# Of a scaled number, so that no later square or sum can overflow.
FARTHEST = 1e9


@dataclass(frozen=True, eq=False)
class InputCoding:
    """Ramp i rises over ``knots[:, i]`` of the number ``ramp_sources[i]``.

    Scaled numbers approach ``bound``, so that no outlier can swamp a row.
    """

    design: Design
    bound: float
    ramp_sources: Indices
    knots: np.ndarray

    @property
    def n_numbers(self) -> int:
        return len(self.design.numeric)

    @property
    def n_dense(self) -> int:
        return self.n_numbers + len(self.ramp_sources)

    @property
    def sources(self) -> Indices:
        """The table column behind each input: numbers, then ramps, then one-hot indicators."""
        sources = self.design.sources
        return np.insert(sources, self.n_numbers, sources[self.ramp_sources])

    def apply(self, table: Table) -> "TableInputs":
        numbers = softly_clipped(scaled_numbers(self.design, table), self.bound)
        return TableInputs(self, numbers, hot_positions(self.design, table))

    def _is_sound(self) -> bool:
        design = self.design
        slots = np.concatenate([[-1], *design.slots])
        return (
            within(self.ramp_sources, 0, self.n_numbers)
            and self.knots.shape == (2, len(self.ramp_sources))
            and within(slots[slots >= 0], self.n_numbers, design.width)
            and self.n_numbers + len(design.marked) <= design.width == len(design.sources)
            and design.fills.shape == design.scaling.centre.shape == (self.n_numbers,)
            and design.scaling.spread.shape == (self.n_numbers,)
        )


class CodedRows(NamedTuple):
    dense: np.ndarray
    hot: Codes


@dataclass(frozen=True, eq=False)
class TableInputs:
    """Coded rows. Ramps are made a batch at a time, since they are many times the table's size."""

    coding: InputCoding
    numbers: np.ndarray
    hot: Codes

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Indices) -> CodedRows:
        dense = np.empty((len(rows), self.coding.n_dense), np.float32)
        _add_ramps(self.numbers, rows, self.coding.ramp_sources, self.coding.knots, dense)
        return CodedRows(dense, self.hot.take(rows, axis=0))


def fit_coding(
    table: Table, weights: Floats, scale: Scale, bound: float, n_bins: int = 0
) -> InputCoding:
    """Learn scales and values, and put up to ``n_bins`` ramps between each number's quantiles."""
    design = fit_design(table, weights, scale, max_values=MAX_VALUES)
    numbers = softly_clipped(scaled_numbers(design, table), bound)
    sources, knots = [], [np.empty((2, 0), np.float32)]
    for position, cells in enumerate(numbers.T if n_bins else []):
        edges = _bin_edges(cells, n_bins)
        # A lone ramp would only repeat its number.
        if len(edges) > 2:
            sources += [position] * (len(edges) - 1)
            knots.append(np.stack([edges[:-1], edges[1:]]))
    return InputCoding(design, bound, np.array(sources, np.intp), np.hstack(knots))


def _bin_edges(cells: np.ndarray, n_bins: int) -> np.ndarray:
    """Quantiles, except that a very common value, such as zero, takes up about one bin at most."""
    values, counts = np.unique(cells, return_counts=True)
    for _ in range(3):
        counts = np.minimum(counts, math.ceil(counts.sum() / n_bins))
    below = np.cumsum(counts)
    return np.unique(values[np.searchsorted(below, np.linspace(0, below[-1], n_bins + 1))])


def widened(coding: InputCoding, table: Table) -> InputCoding:
    """With a scale for numbers that had been constant, and an input for each new category.

    The table's Schema extends the one that was fitted. New inputs precede the missing indicators.
    """
    design = coding.design
    centre, spread = design.scaling.centre, design.scaling.spread
    furthest = np.fmax.reduce(np.abs(table.cells[:, design.numeric] - centre), axis=0)
    scaling = Scaling(centre, np.where(np.isinf(spread) & (furthest > 0), furthest, spread))

    end = design.width - len(design.marked)
    names, sources, all_slots = list(design.names[:end]), list(design.sources[:end]), []
    for position, known in zip(design.nominal, design.slots, strict=True):
        column, codes = table.schema[position], np.unique(table.codes(position))
        slots = np.insert(known, -1, np.full(len(column.values) + 1 - len(known), -1))
        room = max(MAX_VALUES - np.count_nonzero(slots >= 0), 0)
        new = codes[(codes >= 0) & (slots[codes] < 0)][:room]
        slots[new] = len(names) + np.arange(len(new))
        names += [f"{column.name} = {column.values[code]}" for code in new]
        sources += [position] * len(new)
        all_slots.append(slots)
    design = replace(
        design,
        scaling=scaling,
        slots=tuple(all_slots),
        names=(*names, *design.names[end:]),
        sources=np.array([*sources, *design.sources[end:]], np.intp),
    )
    return replace(coding, design=design)


def scaled_numbers(design: Design, table: Table) -> Floats:
    with np.errstate(over="ignore"):
        return design.numbers(table).clip(-FARTHEST, FARTHEST)


def softly_clipped(numbers: Floats, bound: float) -> np.ndarray:
    return np.ascontiguousarray(numbers / np.sqrt(1 + (numbers / bound) ** 2), np.float32)


def hot_positions(design: Design, table: Table) -> Codes:
    """For each row, which one-hot indicators are on, counted from the first; padded with -1."""
    return np.maximum(design.hot_columns(table) - len(design.numeric), -1)


@kernel
def _add_ramps(
    numbers: np.ndarray, rows: Indices, sources: Indices, knots: np.ndarray, dense: np.ndarray
) -> None:
    n_numbers, half = numbers.shape[1], np.float32(0.5)
    for i in range(len(rows)):
        row, ramps = numbers[rows[i]], dense[i, n_numbers:]
        for j in range(n_numbers):
            dense[i, j] = row[j]
        # Apart, so that the second loop is vectorised.
        for j in range(len(sources)):
            ramps[j] = row[np.uintp(sources[j])]
        for j in range(len(sources)):
            height = (ramps[j] - knots[0, j]) / (knots[1, j] - knots[0, j]) - half
            ramps[j] = half if height > half else -half if height < -half else height


# A gain is exp(GAIN_RATE × its parameter), so it learns this much faster than a weight.
GAIN_RATE = 3.0


class TableLayer(Layer):
    """The potentials Σwx − θ over a CodedRows."""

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

    def forward(self, inputs: CodedRows, random: np.random.Generator | None) -> np.ndarray:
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
