"""What a model keeps of its training rows: a profile, and a fingerprint to recognise them by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from secondguess.runtime.arrays import Floats, Indices, Mask, Targets
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.preparing.steps import Step
from secondguess.table.schema import Column
from secondguess.table.table import Table

MAX_ROWS = 5000
# A wide table keeps fewer rows, so as to stay within this many cells, but never under MIN_ROWS.
MAX_CELLS = 250_000
MIN_ROWS = 200


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """One column that the model uses, over all the rows.

    ``position`` is its place in the sample. A categorical column has the ``counts`` of its values,
    and any other has its range.
    """

    position: int
    column: Column
    missing_share: float
    low: float = np.nan
    high: float = np.nan
    counts: Indices | None = None


@dataclass(frozen=True, eq=False)
class Profile:
    """``sample`` holds rows drawn at random, in their first order, as the model takes them.

    Columns that the model drops are empty in it, and free text is reduced to what the model reads.
    ``held_out`` has the sample's out-of-fold outputs, and zeros for a row that has none.
    """

    sample: Table
    y: Targets
    held_out: Floats | None
    steps: tuple[Step, ...]
    summaries: tuple[ColumnSummary, ...]
    n_rows: int

    def values(self, table: Table, summary: ColumnSummary) -> tuple[Column, Floats]:
        """A column of a table like the sample, in the terms of its summary."""
        position = summary.position
        return self.steps[position].measure(table.schema[position], table.cells[:, position])

    def _is_sound(self) -> bool:
        schema, cells = self.sample.schema, self.sample.cells
        codes = np.nan_to_num(cells[:, schema.is_nominal], nan=-1)
        return (
            cells.shape == (len(self.y), len(self.steps))
            and bool(((codes >= -1) & (codes < schema.n_values[schema.is_nominal])).all())
            and (self.held_out is None or len(self.held_out) == len(self.y))
            and all(0 <= summary.position < len(schema) for summary in self.summaries)
        )


def take_profile(
    examples: Examples, steps: Sequence[Step], held_out: Floats | None = None
) -> Profile:
    """``steps`` say what the model does with each column."""
    table, rows = examples.table, np.flatnonzero(examples.weights)
    cells = table.cells if len(rows) == len(table) else table.cells[rows]
    summaries = tuple(
        _summarise(position, *step.measure(column, np.ascontiguousarray(cells[:, position])))
        for position, (column, step) in enumerate(zip(table.schema, steps, strict=True))
        if step.is_used
    )
    rows = sampled_rows(examples)
    kept = zip(steps, table.schema, table.cells[rows].T, strict=True)
    columns, stand_ins = zip(*(step.stand_in(column, x) for step, column, x in kept), strict=True)
    sample = Table(replace(table.schema, columns=columns), np.column_stack(stand_ins))
    held_out = None if held_out is None else held_out[rows]
    return Profile(sample, examples.y[rows], held_out, tuple(steps), summaries, len(cells))


def sampled_rows(examples: Examples) -> Indices:
    """The rows that a profile keeps."""
    rows = np.flatnonzero(examples.weights)
    size = np.clip(MAX_CELLS // len(examples.table.schema), MIN_ROWS, MAX_ROWS)
    if len(rows) > size:
        rows = np.sort(random_generator(0).choice(rows, size, replace=False))
    return rows


def as_held_out(outputs: Floats, tested: Mask) -> Floats:
    """Zeros mark a row that was not tested, so a regressor's answer of 0 is put just above it."""
    is_zero = tested & ~outputs.any(axis=1)
    return np.where(is_zero[:, None], np.finfo(float).tiny, outputs)


def in_proportion(examples: Examples) -> Examples:
    """With weights of 1 or 0, drawn so that the rows with a 1 are a fair sample of the weighted."""
    chances = examples.weights / examples.weights.max()
    return examples.with_weights((random_generator(0).random(len(chances)) < chances) * 1.0)


def _summarise(position: int, column: Column, cells: Floats) -> ColumnSummary:
    present = cells[~np.isnan(cells)]
    summary = ColumnSummary(position, column, 1 - len(present) / len(cells))
    if column.is_nominal:
        return replace(
            summary, counts=np.bincount(present.astype(np.intp), None, len(column.values))
        )
    if not len(present):
        return summary
    return replace(summary, low=float(present.min()), high=float(present.max()))


Hashes: TypeAlias = NDArray[np.uint64]

SAMPLE_SIZE = 4096
# A number's last bits can change when a spreadsheet saves it again.
_LOOSE_BITS = 12


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The lowest distinct hashes of the training rows.

    ``twin_share`` is the part of those rows that equal another, and so about the part of new rows
    that will match by chance.
    """

    lowest: Hashes
    twin_share: float

    def overlap(self, hashes: Hashes) -> float:
        """About what part of these rows were trained on; 0 where chance explains the matches."""
        if len(self.lowest) == SAMPLE_SIZE:
            hashes = hashes[hashes <= self.lowest[-1]]
        if not len(hashes):
            return 0.0
        chance = self.twin_share
        excess = np.isin(hashes, self.lowest).mean() - chance
        margin = 3 * np.sqrt(chance * (1 - chance) * (1 / len(hashes) + 1 / len(self.lowest)))
        return float(excess / (1 - chance)) if excess > margin else 0.0


def take_fingerprint(table: Table) -> Fingerprint:
    distinct, counts = np.unique(row_hashes(table), return_counts=True)
    return Fingerprint(distinct[:SAMPLE_SIZE].copy(), float(counts[counts > 1].sum() / len(table)))


def row_hashes(table: Table) -> Hashes:
    """Written out, with SplitMix64's mixer, since model files rely on it never changing."""
    hashes = np.zeros(len(table), np.uint64)
    for cells in table.cells.T:
        # No cell is infinite, so that can stand for every NaN. Adding zero makes -0 into 0.
        bits = np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)
        hashes += ((bits + 2 ** (_LOOSE_BITS - 1)) >> _LOOSE_BITS) + 0x9E3779B97F4A7C15
        hashes = (hashes ^ (hashes >> 30)) * 0xBF58476D1CE4E5B9
        hashes = (hashes ^ (hashes >> 27)) * 0x94D049BB133111EB
        hashes ^= hashes >> 31
    return hashes
