"""Target encodings of categories, and of the feature crosses that explain what trees miss."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.runtime.arrays import FEW_ROWS, Codes, Floats, Indices
from secondguess.runtime.derived import derived
from secondguess.table.examples import Examples
from secondguess.table.summaries import FEWEST_ROWS
from secondguess.table.table import Table

# Each cell is taken to have this many more rows, with the overall shares or mean.
_PRIOR_ROWS = 10.0
_MAX_CLASSES = 8
ENCODING_FOLDS = 10
# A column of this many values is target-encoded even on its own.
MANY_VALUES = 50


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """For each of the sorted ``keys``, a cell's size and its excess of each target; then zeros."""

    keys: Indices
    statistics: Floats

    def of(self, keys: Indices) -> Floats:
        if len(keys) > FEW_ROWS:
            return self.statistics.take(self._index.get_indexer(keys), axis=0)
        places = self.keys.searchsorted(keys)
        places[self.keys.take(places, mode="clip") != keys] = -1
        return self.statistics.take(places, axis=0)

    @derived()
    def _index(self) -> pd.Index:
        index = pd.Index(self.keys)
        index.get_indexer(self.keys[:1])  # Builds the hash table before threads can share it.
        return index


def encoded_classes(examples: Examples) -> Indices:
    """The commoner classes but the commonest, whose share follows from the others'."""
    return np.argsort(-examples.class_totals, kind="stable")[1 : _MAX_CLASSES + 1]


def encoded_targets(examples: Examples) -> Floats:
    """The columns whose means are taken: a number itself, or indicators of the encoded classes."""
    y = examples.y[:, None]
    return y if examples.is_numeric else (y == encoded_classes(examples)).astype(np.float64)


def class_residuals(examples: Examples, probabilities: Floats) -> Floats:
    """What the probabilities miss, for each of the encoded classes."""
    return encoded_targets(examples) - probabilities[:, encoded_classes(examples)]


def fit_target_encodings(
    keys: list[Indices], examples: Examples, truths: Floats, rng: np.random.Generator
) -> list[tuple[TargetEncoding, Floats]]:
    """``fit_target_encoding`` for each crossing's keys."""
    if keys and (examples.groups is not None or examples.times is not None):
        folds = inner_folds(examples, ENCODING_FOLDS, int(rng.integers(2**31)))
        return [fit_target_encoding(each, examples, truths, folds) for each in keys]
    # Independent rows need no more than a random draw, and each crossing gets its own.
    drawn = (Folds(rng.integers(ENCODING_FOLDS, size=len(examples)).astype(np.int32)) for _ in keys)
    return [fit_target_encoding(each, examples, truths, next(drawn)) for each in keys]


def fit_target_encoding(
    keys: Indices, examples: Examples, truths: Floats, folds: Folds
) -> tuple[TargetEncoding, Floats]:
    """The encoding, and each row's out-of-fold statistics, which leave out its own label.

    A cell of too few rows counts as unseen, since it would tell their values and their targets.
    """
    weights = examples.weights / examples.weights.mean()
    excess = truths - np.average(truths, axis=0, weights=weights)
    terms = np.column_stack([np.ones(len(keys)), weights, excess * weights[:, None]])
    distinct, places = np.unique(keys, return_inverse=True)

    def sums(rows: Indices | slice) -> Floats:
        return np.column_stack([np.bincount(places[rows], x, len(distinct)) for x in terms[rows].T])

    total, held_out = sums(slice(None)), np.zeros_like(terms[:, 1:])
    for train, test in folds:
        known = sums(train) if folds.forward else total - sums(test)
        known = known[places[test]]
        held_out[test] = _statistics(known[:, 1:]) * (known[:, :1] >= FEWEST_ROWS)
        if folds.forward:  # Or a cell's size would only tell how late the row is.
            held_out[test, 0] *= (1 - 1 / ENCODING_FOLDS) * len(keys) / len(train)
    return _encoding(distinct, total), held_out


def encoding_from_sums(sums: Floats, forward: bool) -> tuple[TargetEncoding, Floats]:
    """As ``fit_target_encoding``, from the terms' sums, of shape (folds, all keys, terms).

    The out-of-fold statistics are then those of each fold and key.
    """
    total = sums.sum(axis=0)
    known = np.cumsum(sums, axis=0) - sums if forward else total - sums
    held_out = np.stack([_statistics(x[:, 1:]) * (x[:, :1] >= FEWEST_ROWS) for x in known])
    if forward:
        n_rows = known[:, :, :1].sum(axis=1).clip(1)
        held_out[:, :, 0] *= (1 - 1 / ENCODING_FOLDS) * total[:, 0].sum() / n_rows
    return _encoding(np.arange(len(total)), total), held_out


def _encoding(distinct: Indices, total: Floats) -> TargetEncoding:
    # On the scale of the training rows' statistics, which each lack one fold.
    kept = total[:, 0] >= FEWEST_ROWS
    statistics = _statistics(total[kept, 1:] * (1 - 1 / ENCODING_FOLDS))
    # No row has the first key, which is there so that there always is one.
    return TargetEncoding(np.append(-1, distinct[kept]), np.pad(statistics, [(1, 1), (0, 0)]))


def _statistics(sums: Floats) -> Floats:
    return np.column_stack([sums[:, 0], sums[:, 1:] / (sums[:, :1] + _PRIOR_ROWS)])


_BINS = 24
_MAX_COLUMNS = 4
# How many of the best crossings of each size are tried with one more column.
_BEAM = 4
# An effect must stand this many standard errors clear of chance.
_MIN_Z_SCORE = 5.0


@dataclass(frozen=True, eq=False)
class Axis:
    """A column as codes below ``size``, with 0 for missing. Numbers are cut at the ``edges``."""

    column: int
    size: int
    edges: Floats | None

    def codes(self, table: Table) -> Codes | Indices:
        if self.edges is None:
            return table.codes(self.column) + 1
        cells = table.cells[:, self.column]
        return np.where(np.isnan(cells), 0, np.searchsorted(self.edges, cells) + 1)


@dataclass(frozen=True, eq=False)
class Crossing:
    axes: tuple[Axis, ...]

    def keys(self, table: Table) -> Indices:
        """A number for each row, the same for rows of the same cell."""
        return _keys([axis.codes(table) for axis in self.axes], self.axes)

    def strides(self, among: list[Axis]) -> Indices:
        """What each of these axes' codes is multiplied by, in a sum that gives the keys."""
        strides = np.zeros(len(among), np.int64)
        for at, axis in enumerate(self.axes):
            strides[among.index(axis)] += math.prod(x.size for x in self.axes[at + 1 :])
        return strides


def axis_of(table: Table, column: int) -> Axis:
    if table.schema[column].is_nominal:
        return Axis(column, len(table.schema[column].values) + 1, None)
    cells = table.cells[:, column]
    known = cells[~np.isnan(cells)]
    levels = np.arange(1, _BINS) / _BINS
    edges = np.unique(np.quantile(known, levels, method="lower")) if len(known) else known
    return Axis(column, len(edges) + 2, edges)


def find_crossings(table: Table, axes: list[Axis], residuals: Floats, limit: int) -> list[Crossing]:
    """Greedily, the crossings that best explain held-out residuals of shape (rows, classes)."""
    codes = {axis: axis.codes(table) for axis in axes}
    cells: dict[tuple[Axis, ...], _Cells] = {}
    candidates = [*combinations(axes, 1), *combinations(axes, 2)]
    while candidates:
        level = {
            crossed: _Cells(_keys([codes[axis] for axis in crossed], crossed), residuals)
            for crossed in candidates
            if math.prod(axis.size for axis in crossed) < 2**62
        }
        best = sorted(level, key=lambda crossed: -level[crossed].z_score)[:_BEAM]
        cells |= {crossed: found for crossed, found in level.items() if found.gain > 0}
        candidates = list(
            dict.fromkeys(
                tuple(other for other in axes if other in crossed or other is axis)
                for crossed in best
                for axis in axes
                if axis not in crossed and len(crossed) == len(candidates[-1]) < _MAX_COLUMNS
            )
        )

    chosen: list[Crossing] = []
    while cells and len(chosen) < limit:
        crossed = max(cells, key=lambda crossed: cells[crossed].gain)
        chosen.append(Crossing(crossed))
        residuals = residuals - cells.pop(crossed).effect(residuals)
        cells = {crossed: found for crossed, found in cells.items() if found.weigh(residuals) > 0}
    return chosen


def _keys(codes: list[Codes | Indices], axes: tuple[Axis, ...]) -> Indices:
    return np.asarray(np.ravel_multi_index(codes, [axis.size for axis in axes]))


class _Cells:
    """Rows grouped by key, and how much of their residuals the rows of a group share."""

    def __init__(self, keys: Indices, residuals: Floats) -> None:
        self.places = pd.factorize(keys)[0].astype(np.int32)
        self.sizes = np.bincount(self.places)
        self.weigh(residuals)

    def weigh(self, residuals: Floats) -> float:
        """The squared error that knowing the cell should save, or 0 if it may be chance."""
        squares = np.square(residuals).sum(axis=1)
        own = np.bincount(self.places, squares)
        # Products of different rows in one cell, which average zero unless the cell has an effect.
        shared = ((np.square(self._sums(residuals)).sum(axis=1) - own) / self.sizes).sum()
        variance = 2 * ((own**2 - np.bincount(self.places, squares**2)) / self.sizes**2).sum()
        self.z_score = float(shared / np.sqrt(max(variance, 1e-12)))
        self.gain = 0.0
        if self.z_score > _MIN_Z_SCORE:
            others = self.sizes - 1
            signal = shared / others.sum()
            self.shrinkage = squares.mean() / signal
            self.gain = float(signal * self.sizes @ (others / (others + self.shrinkage)))
        return self.gain

    def effect(self, residuals: Floats) -> Floats:
        """Each row's residuals as predicted by the other rows of its cell."""
        others = self._sums(residuals)[self.places] - residuals
        return others / (self.sizes[self.places] - 1 + self.shrinkage)[:, None]

    def _sums(self, residuals: Floats) -> Floats:
        return np.column_stack([np.bincount(self.places, column) for column in residuals.T])
