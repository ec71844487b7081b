"""Cutting numbers into bins, by width or by entropy, and the transformers that do so."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import xlogy
from sklearn.utils import Tags

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.derived import derived
from secondguess.runtime.kernels import inner, kernel
from secondguess.runtime.options import Rule, whole
from secondguess.table.encoding import encode
from secondguess.table.estimator import TableTransformer
from secondguess.table.examples import Examples, label_table
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


def mdl_cuts(values: Floats, y: Codes, weights: Floats, n_classes: int) -> Floats:
    """The cuts for ascending values, given each one's class and weight."""
    cuts = []
    intervals = [(0, len(values))]
    while intervals:
        start, stop = intervals.pop()
        rows = slice(start, stop)
        sides = np.zeros((4, n_classes))
        split = start + _best_split(values[rows], y[rows], weights[rows], sides)
        if split == start:
            continue
        left = np.bincount(y[start:split], weights[start:split], n_classes)
        right = np.bincount(y[split:stop], weights[split:stop], n_classes)
        if _pays(np.array([left + right, left, right]), stop - start):
            below, above = values[split - 1], values[split]
            middle = below / 2 + above / 2
            cuts.append(middle if below <= middle < above else below)
            intervals += [(start, split), (split, stop)]
    return np.sort(np.array(cuts, dtype=np.float64))


def _pays(counts: Floats, n_rows: int) -> bool:
    """The test of description length, on the class counts of an interval and of its two parts."""
    totals = counts.sum(axis=1)
    shares = counts / totals[:, None]
    entropy = -xlogy(shares, shares).sum(axis=1) / math.log(2)
    present = (counts > 0).sum(axis=1)
    saved = totals[0] * entropy[0] - totals[1:] @ entropy[1:]
    # Whole weights stand for repeated rows.
    cost = math.log2(max(n_rows, totals[0]) - 1) + math.log2(3 ** int(present[0]) - 2)
    cost += present[1:] @ entropy[1:] - present[0] * entropy[0]
    return bool(saved > max(cost, 0))


@kernel
def _best_split(values: Floats, y: Codes, weights: Floats, sides: Floats) -> int:
    """How many rows go left in the split of least entropy (the first on ties), or 0 if none can.

    ``sides`` is zeroed scratch: by class, the total, the weight on the left, the weight on the
    left when the last entry was computed, and n·log n summed over both sides.
    """
    total = 0.0
    for row in range(len(y)):
        sides[0, y[row]] += weights[row]
        total += weights[row]
    for label in range(sides.shape[1]):
        sides[3, label] = _n_log_n(sides[0, label])
    best, least, left = 0, np.inf, 0.0
    for row in range(len(y) - 1):
        sides[1, y[row]] += weights[row]
        left += weights[row]
        if values[row] == values[row + 1]:
            continue
        entropy = _n_log_n(left) + _n_log_n(total - left)
        for label in range(sides.shape[1]):
            count = sides[1, label]
            if count != sides[2, label]:
                sides[2, label] = count
                sides[3, label] = _n_log_n(count) + _n_log_n(sides[0, label] - count)
            entropy -= sides[3, label]
        # The margin keeps rounding from choosing between equally good splits.
        if entropy < least - 1e-13 * total:
            best, least = row + 1, entropy
    return best


@inner
def _n_log_n(count: float) -> float:
    return count * math.log(count) if count > 0 else 0.0


_ROWS_AT_ONCE = 128  # Few enough to stay in the processor's cache.
_FEW_CUTS = 256


@dataclass(frozen=True, eq=False)
class Binning:
    """Each column's ascending cuts, or None for a nominal column, which stays as it is."""

    cuts: tuple[Floats | None, ...]

    def n_values(self, schema: Schema) -> Codes:
        """How many bins or values each column has."""
        sizes = [
            len(column.values) if cuts is None else len(cuts) + 1
            for column, cuts in zip(schema, self.cuts, strict=True)
        ]
        return np.array(sizes, dtype=np.int32)

    def codes(self, table: Table) -> Codes:
        """Each cell's bin or value, with -1 if missing, in the shape (columns, rows)."""
        if len(self.cuts) != len(table.schema):
            raise ValueError("The bins are for another number of columns.")
        codes = np.empty(table.cells.shape[::-1], dtype=np.int32)
        _find_bins(table.cells, *self._joined_cuts, codes)
        return codes

    @derived()
    def _joined_cuts(self) -> tuple[Floats, Indices]:
        n_cuts = np.array([-1 if cuts is None else len(cuts) for cuts in self.cuts], dtype=np.intp)
        return np.concatenate([np.empty(0), *(x for x in self.cuts if x is not None)]), n_cuts

    def schema(self, schema: Schema) -> Schema:
        """The Schema in which bins are values, named by their edges."""
        columns = [
            column if cuts is None else Column(column.name, "nominal", _bin_names(column, cuts))
            for column, cuts in zip(schema, self.cuts, strict=True)
        ]
        return replace(schema, columns=tuple(columns))

    def apply(self, table: Table) -> Table:
        codes = self.codes(table).T
        return Table(self.schema(table.schema), np.where(codes < 0, np.nan, codes))


def _search_bins(cells: Floats, cuts: Floats, n_cuts: Indices, codes: Codes) -> None:
    by_column = np.split(cuts, np.cumsum(np.maximum(n_cuts, 0)))
    for column, values in enumerate(cells.T):
        bins = values if n_cuts[column] < 0 else np.searchsorted(by_column[column], values)
        codes[column] = np.where(np.isnan(values), -1, bins)


@kernel(twin=_search_bins, python_seconds=lambda cells, *_: 2e-8 * cells.size + 1e-5 * len(cells.T))
def _find_bins(cells: Floats, cuts: Floats, n_cuts: Indices, codes: Codes) -> None:
    """``cuts`` holds all columns' in turn. A nominal column has -1 of them."""
    block = np.empty(_ROWS_AT_ONCE)
    for first in range(0, len(cells), _ROWS_AT_ONCE):
        n_rows, stop = min(_ROWS_AT_ONCE, len(cells) - first), 0
        for column in range(len(n_cuts)):
            start, stop = stop, stop + max(n_cuts[column], 0)
            bins = codes[column, first : first + n_rows]
            for i in range(n_rows):
                cell = block[i] = cells[first + i, column]
                bins[i] = -1 if cell != cell else int(cell) if n_cuts[column] < 0 else 0
            # A block meets each cut in vector instructions, which beats a search. Of very many
            # cuts it meets only some, and then each cell steps through the rest.
            stride = 1 + (stop - start) // _FEW_CUTS
            for place in range(start + stride - 1, stop, stride):
                cut = cuts[place]
                for i in range(n_rows):
                    bins[i] += stride if block[i] > cut else 0
            for i in range(n_rows if stride > 1 else 0):
                while 0 <= bins[i] < stop - start and block[i] > cuts[start + bins[i]]:
                    bins[i] += 1


def equal_width_binning(table: Table, n_bins: int = 10) -> Binning:
    """Bins of equal width over each column's range. A constant column gets one."""

    def cut(cells: Floats) -> Floats:
        low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
        if not low < high:
            return np.empty(0)
        # Halved so that the range cannot overflow, which changes no rounding.
        return np.unique(2 * (low / 2 + (high / 2 - low / 2) / n_bins * np.arange(1, n_bins)))

    columns = zip(table.schema, table.cells.T, strict=True)
    return Binning(tuple(None if column.is_nominal else cut(cells) for column, cells in columns))


def mdl_binning(examples: Examples) -> Binning:
    """The cuts that tell more about the class than they cost to describe."""

    def cut(cells: Floats) -> Floats:
        rows = np.flatnonzero(~np.isnan(cells) & (examples.weights > 0))
        values = cells[rows]
        order = np.argsort(values)
        rows = rows[order]
        return mdl_cuts(values[order], examples.y[rows], examples.weights[rows], examples.n_classes)

    columns = zip(examples.table.schema, examples.table.cells.T, strict=True)
    return Binning(tuple(None if column.is_nominal else cut(cells) for column, cells in columns))


def _bin_names(column: Column, cuts: Floats) -> tuple[str, ...]:
    edges = [column.spell(cut) for cut in cuts]
    if len(set(edges)) < len(edges):
        edges = [repr(cut) for cut in cuts.tolist()]
    closed = [f"({low}, {high}]" for low, high in pairwise(["-inf", *edges])]
    return (*closed, f"({edges[-1] if edges else '-inf'}, inf)")


class _Discretizer(TableTransformer):
    binning_: Binning

    @property
    def cuts_(self) -> dict[str, list[float]]:
        """The cuts of each column of numbers, by name."""
        named = zip(self.schema_.names, self.binning_.cuts, strict=True)
        return {name: cuts.tolist() for name, cuts in named if cuts is not None}

    def _transform(self, table: Table) -> Table:
        return self.binning_.apply(table)

    def _as_array(self, table: Table) -> Any:
        if self.schema_.is_nominal.any():
            return super()._as_array(table)
        return table.cells

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class EqualWidthDiscretizer(_Discretizer):
    """Cut each column of numbers or dates into bins of equal width.

    Bins include their upper edge, and the outer ones are unbounded. Categorical columns and missing
    values stay as they are. A frame's bins are categories such as ``(2.5, 5]``; an array of numbers
    gives each bin's position.

    Parameters
    ----------
    n_bins : int
        How many bins a column gets. A constant column gets one.
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_bins": whole(1, 100_000)}

    def __init__(self, *, n_bins: int = 10) -> None:
        self.n_bins = n_bins

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's range. ``y`` is ignored."""
        self._check_options()
        table = encode(X)
        self.binning_ = equal_width_binning(table, self.n_bins)
        return self._fitted_on(table)


class MDLDiscretizer(_Discretizer):
    """Cut each column of numbers or dates where the class changes (Fayyad and Irani's method).

    A column that says nothing about the class gets one bin. Bins are given as by
    ``EqualWidthDiscretizer``.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the cuts from the rows that have a class."""
        table = encode(X)
        self.binning_ = mdl_binning(label_table(table, y, sample_weight))
        return self._fitted_on(table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
