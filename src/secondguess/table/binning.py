"""Cutting columns of numbers into bins. A bin includes its upper edge; the outer ones are open."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from secondguess.arrays import Codes, Floats
from secondguess.table.examples import Examples
from secondguess.table.mdl import mdl_cuts
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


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
        """Each cell's bin or value, with -1 for a gap, in the shape (columns, rows)."""
        codes = np.empty(table.cells.shape[::-1], dtype=np.int32)
        for position, (cells, cuts) in enumerate(zip(table.cells.T.copy(), self.cuts, strict=True)):
            if cuts is None:
                codes[position] = np.fmax(cells, -1)
            else:
                codes[position] = np.where(np.isnan(cells), -1, np.searchsorted(cuts, cells))
        return codes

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
