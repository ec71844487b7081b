"""A Table as a matrix of plain numbers on a common scale, for learners that take no categories."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse

from secondguess.runtime.arrays import Codes, Floats, Indices, within
from secondguess.runtime.derived import derived
from secondguess.table.imputer import typical_cells
from secondguess.table.table import Table

Scale = Literal["none", "standard", "range", "robust"]
_LARGEST = float(np.finfo(np.float64).max)
_ROUNDING = 1e-14  # Some fifty steps between floats, as a long sum may gather.


@dataclass(frozen=True, eq=False)
class Scaling:
    """Maps x to (x - centre) / spread, by column. A constant column has an infinite spread."""

    centre: Floats
    spread: Floats

    def apply(self, numbers: Floats) -> Floats:
        with np.errstate(over="ignore"):  # Halved, so that the difference cannot overflow.
            return (numbers / 2 - self.centre / 2) / self.spread * 2


def fit_scaling(numbers: Floats, weights: Floats, scale: Scale) -> Scaling:
    """Learn a Scaling from the known cells of a matrix of shape (rows, columns).

    "standard" uses the mean and deviation, "range" maps to [0, 1], and "robust" uses the median
    and the interquartile range, or the deviation where the quartiles coincide.
    """
    centre, spread = np.zeros(numbers.shape[1]), np.ones(numbers.shape[1])
    if scale != "none":
        for position, cells in enumerate(numbers.T):
            known = ~np.isnan(cells) & (weights > 0)
            centre[position], spread[position] = _measure(cells[known], weights[known], scale)
    return Scaling(centre, spread)


def is_constant(numbers: Floats) -> bool:
    """Whether they differ by no more than rounding, as 0.3 and 0.1 + 0.2 do. NaN always differs."""
    return math.isclose(numbers.min(), numbers.max(), rel_tol=_ROUNDING)


def _measure(cells: Floats, weights: Floats, scale: Scale) -> tuple[float, float]:
    low, high = (cells.min(), cells.max()) if len(cells) else (0.0, 0.0)
    if not len(cells) or is_constant(cells):
        return low, np.inf
    if high / 2 - low / 2 > _LARGEST / 2:  # The range itself would overflow.
        centre, spread = _measure(cells / 2, weights, scale)
        return 2 * centre, 2 * min(spread, _LARGEST / 2)
    if scale == "range":
        return low, high - low
    unit = (cells - low) / (high - low)  # So that squares neither overflow nor vanish.
    mean = np.average(unit, weights=weights)
    deviation = np.sqrt(np.average((unit - mean) ** 2, weights=weights)) * (high - low)
    if scale == "standard":
        return low + mean * (high - low), deviation
    quartiles = np.quantile(cells, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
    return quartiles[1], deviation if is_constant(quartiles) else quartiles[2] - quartiles[0]


# So that sums, squares and powers of a scaled number cannot overflow.
MAX_SCALED = 1e15


@dataclass(frozen=True, eq=False)
class Design:
    """The layout of the matrix: ``[ scaled numbers | one-hot values | missing indicators ]``.

    ``slots`` has an array for each nominal column, which gives the matrix column of each value
    and, last, of a missing value; -1 means that there is none. ``marked`` lists the numeric columns
    with a missing indicator. ``sources`` gives the table column behind each matrix column.
    """

    numeric: Indices
    fills: Floats
    scaling: Scaling
    nominal: Indices
    slots: tuple[Codes, ...]
    marked: Indices
    names: tuple[str, ...]
    sources: Indices

    @property
    def width(self) -> int:
        return len(self.names)

    def _is_sound(self) -> bool:
        return (
            all(within(slots, -1, self.width) for slots in self.slots)
            and len(self.numeric) + len(self.marked) <= self.width == len(self.sources)
            and self.numeric.shape == self.fills.shape
            and self.scaling.centre.shape == self.scaling.spread.shape == self.fills.shape
        )

    def numbers(self, table: Table) -> Floats:
        """The numeric columns alone, filled and scaled."""
        cells = table.cells.take(self.numeric, axis=1)
        scaled = self.scaling.apply(np.where(np.isnan(cells), self.fills, cells))
        return scaled.clip(-MAX_SCALED, MAX_SCALED, out=scaled)

    def hot_columns(self, table: Table) -> Codes:
        """For each row, the matrix columns that hold a 1, padded with -1."""
        slots, starts = self._joined_slots
        codes = np.fmax(table.cells.take(self.nominal, axis=1), -1).astype(np.intp)
        hot = slots.take(codes + starts)
        if not len(self.marked):
            return hot
        marks = np.arange(self.width - len(self.marked), self.width, dtype=np.int32)
        is_missing = np.isnan(table.cells.take(self.marked, axis=1))
        return np.concatenate([hot, np.where(is_missing, marks, -1)], axis=1)

    @derived()
    def _joined_slots(self) -> tuple[Codes, Indices]:
        """All columns' slots, and where each column's start, just after its missing value's."""
        joined = np.concatenate([np.empty(0, np.int32), *(np.roll(x, 1) for x in self.slots)])
        return joined.astype(np.int32), np.cumsum([1, *map(len, self.slots)], dtype=np.intp)[:-1]

    def dense(self, table: Table) -> Floats:
        matrix = np.zeros((len(table), self.width))
        matrix[:, : len(self.numeric)] = self.numbers(table)
        hot = self.hot_columns(table)
        matrix.ravel()[(hot + self.width * np.arange(len(table))[:, None])[hot >= 0]] = 1.0
        return matrix

    def sparse(self, table: Table) -> sparse.csr_array:
        hot = self.hot_columns(table)
        first = np.arange(len(self.numeric), dtype=np.int32)
        columns = np.hstack([np.broadcast_to(first, (len(table), len(first))), hot])
        values = np.hstack([self.numbers(table), hot >= 0])
        stored = values != 0
        starts = np.append(0, np.cumsum(stored.sum(axis=1))).astype(np.int32)
        return sparse.csr_array((values[stored], columns[stored], starts), (len(table), self.width))

    def matrix(self, table: Table) -> Any:
        """Sparse where that saves much, and otherwise dense."""
        is_sparse = self.width > 3 * len(table.schema) and len(table) * self.width > 2**17
        return self.sparse(table) if is_sparse else self.dense(table)


def fit_design(
    table: Table,
    weights: Floats,
    scale: Scale = "standard",
    *,
    mark_missing: bool = True,
    max_values: int | None = None,
    directions: Indices | None = None,
) -> Design:
    """Lay out a training table. Only values that occur get a column, and of two values only one.

    Missing numbers become the mean. With ``mark_missing``, a column that had missing values gets an
    indicator column; without, a missing category becomes the mode. Beyond a column's commonest
    ``max_values``, values are all zeros. A column that ``directions`` constrains keeps every value.
    """
    schema, typical = table.schema, typical_cells(table, weights)
    numeric, nominal = np.flatnonzero(~schema.is_nominal), np.flatnonzero(schema.is_nominal)
    has_missing = (np.isnan(table.cells).sum(axis=0) > 0) & mark_missing
    layout = [(position, schema[position].name) for position in numeric]

    slots = []
    for position in nominal:
        column = schema[position]
        totals = table.value_counts(position, weights)
        kept = np.sort(np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)][:max_values])
        if np.count_nonzero(totals) <= 2 and not has_missing[position]:
            kept = kept[1:]
        if directions is not None and directions[position]:
            kept = np.arange(len(column.values))
        slot = np.full(len(column.values) + 1, -1, dtype=np.int32)
        slot[kept] = len(layout) + np.arange(len(kept))
        layout += [(position, f"{column.name} = {column.values[code]}") for code in kept]
        if has_missing[position]:
            slot[-1] = len(layout)
            layout.append((position, f"{column.name} is missing"))
        elif column.values and (not mark_missing or len(kept) == 1):
            slot[-1] = slot[int(typical[position])]
        slots.append(slot)

    marked = numeric[has_missing[numeric]]
    layout += [(position, f"{schema[position].name} is missing") for position in marked]
    return Design(
        numeric=numeric,
        fills=typical[numeric],
        scaling=fit_scaling(table.cells[:, numeric], weights, scale),
        nominal=nominal,
        slots=tuple(slots),
        marked=marked,
        names=tuple(name for _, name in layout),
        sources=np.array([position for position, _ in layout], dtype=np.intp),
    )
