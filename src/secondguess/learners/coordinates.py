"""Coordinates for distances, and the synthetic centres that kernel methods use in place of rows."""

from dataclasses import dataclass, replace

import numpy as np

from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.derived import derived
from secondguess.table.design import Scaling, fit_scaling
from secondguess.table.summaries import smoothed_values
from secondguess.table.table import Table

# No number lies further from the mean than this many deviations.
MAX_DEVIATIONS = 4.0
_LEVELS = np.linspace(0, 1, 65)
# Gives a uniform rank a deviation of one.
RANK_SPAN = np.sqrt(12)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Two views of each numeric column. ``knots`` has shape (numeric columns, levels)."""

    numeric: Indices
    scaling: Scaling
    knots: Floats

    def standard(self, table: Table) -> Table:
        """With numbers standardised, and outliers drawn in smoothly."""
        return self._with_numbers(table, self._standard(table))

    def ranked(self, table: Table) -> Table:
        """With numbers as ranks among the training rows, centred on zero."""
        numbers = self._standard(table)
        for cells, (distinct, levels) in zip(numbers.T, self._levels, strict=True):
            cells[:] = np.where(np.isnan(cells), np.nan, np.interp(cells, distinct, levels))
        return self._with_numbers(table, (numbers - 0.5) * RANK_SPAN)

    @derived()
    def _levels(self) -> list[tuple[Floats, Floats]]:
        """Each column's distinct knots. One that is repeated gets the middle of its levels."""
        found = (np.unique(x, return_index=True, return_counts=True) for x in self.knots)
        last = self.knots.shape[1] - 1
        return [(distinct, (first + (counts - 1) / 2) / last) for distinct, first, counts in found]

    def _standard(self, table: Table) -> Floats:
        scores = self.scaling.apply(table.cells.take(self.numeric, axis=1))
        return scores / np.hypot(1, scores / MAX_DEVIATIONS)

    def _with_numbers(self, table: Table, numbers: Floats) -> Table:
        cells = table.cells.copy()
        cells[:, self.numeric] = numbers
        return Table(table.schema, cells)


def fit_coordinates(table: Table, weights: Floats) -> Coordinates:
    numeric = np.flatnonzero(~table.schema.is_nominal)
    scaling = fit_scaling(table.cells[:, numeric], weights, "standard")
    unranked = Coordinates(numeric, scaling, np.empty(0))
    known = (cells[~np.isnan(cells)] for cells in unranked._standard(table).T)
    # Of a small table, plain quantiles would be the whole column.
    smoothed = (smoothed_values(cells) if len(cells) else np.zeros(1) for cells in known)
    knots = [np.quantile(cells, _LEVELS, method="nearest") for cells in smoothed]
    return replace(unranked, knots=np.reshape(knots, (len(numeric), len(_LEVELS))))


# The fewest distinct rows in a cluster, unless the table has fewer.
CLUSTER_ROWS = 10
# These hide a cluster of near copies: numbers also stray by this share of the table's deviation,
# and this share of the codes come from the whole table.
_BLUR = 0.1
# The share of the noise's variance that is independent between columns.
_INDEPENDENT = 0.25
_ROWS_FOR_CORRELATIONS, _POWER_STEPS, _BITS = 1000, 3, 8
# For clustering, a few coordinates stand in for a column's one-hot ones, which could be thousands.
_VALUE_COORDINATES = 4


def draw_centres(numbers: Floats, codes: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Points that lie as the rows do, each drawn from the summary of one cluster of rows.

    Its numbers are normal around the cluster's means. Then come its codes, each drawn apart from
    the others. Clusters share no row, so their summaries cannot be solved for one.
    """
    sample = rng.permutation(len(numbers))[: CLUSTER_ROWS * count]
    points = np.hstack([numbers[sample], *(_as_coordinates(x, rng) for x in codes[sample].T)])
    hashes = (points * rng.normal(size=points.shape[1])).sum(axis=1)
    distinct = np.unique(hashes, return_index=True)[1]
    order, starts, sizes = _clusters(points[distinct], rng)
    rows, chosen = sample[distinct[order]], np.arange(count) % len(sizes)
    numbers, codes = numbers[rows], codes[rows]

    means = np.add.reduceat(numbers, starts) / sizes[:, None]
    residuals = numbers - means.repeat(sizes, axis=0)
    variances = np.add.reduceat(residuals**2, starts) / sizes[:, None]
    spreads = np.sqrt(variances + _BLUR**2 * numbers.var(axis=0))
    drawn = means[chosen] + spreads[chosen] * _noise_like(residuals, count, rng)
    # Further digits would be noise, which a file cannot compress.
    fractions, exponents = np.frexp(drawn)
    drawn = np.ldexp(np.rint(np.ldexp(fractions, _BITS)), exponents - _BITS)

    shape = (count, codes.shape[1])
    near = starts[chosen, None] + rng.integers(sizes[chosen, None], size=shape)
    donors = np.where(rng.random(shape) < _BLUR, rng.integers(len(rows), size=shape), near)
    return np.hstack([drawn, np.take_along_axis(codes, donors, axis=0)])


def _noise_like(residuals: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Standard normal, with most of the residuals' correlations, as their random sums have."""
    some = residuals[rng.permutation(len(residuals))[:_ROWS_FOR_CORRELATIONS]]
    shared = rng.normal(size=(count, len(some))) @ some / (np.linalg.norm(some, axis=0) + 1e-12)
    own = rng.normal(size=shared.shape)
    return np.sqrt(1 - _INDEPENDENT) * shared + np.sqrt(_INDEPENDENT) * own


def _as_coordinates(codes: Floats, rng: np.random.Generator) -> Floats:
    """Any two values are about 1 apart."""
    values, places = np.unique(codes, return_inverse=True)
    if len(values) <= _VALUE_COORDINATES:
        return np.eye(len(values))[places] / np.sqrt(2)
    deviation = (2 * _VALUE_COORDINATES) ** -0.5
    return rng.normal(0, deviation, (len(values), _VALUE_COORDINATES))[places]


def _clusters(points: Floats, rng: np.random.Generator) -> tuple[Indices, Indices, Indices]:
    """The rows by cluster, and each cluster's start and size, from halving along the main axis."""
    found, waiting = [], [np.arange(len(points))]
    while waiting:
        rows = waiting.pop()
        if (n_clusters := len(rows) // CLUSTER_ROWS) < 2:
            found.append(rows)
            continue
        centred, along = points[rows] - points[rows].mean(axis=0), rng.normal(size=len(rows))
        for _ in range(_POWER_STEPS):
            along = centred @ (along @ centred)
        rows, cut = rows[np.argsort(along)], len(rows) * (n_clusters // 2) // n_clusters
        waiting += [rows[:cut], rows[cut:]]
    sizes = np.array([len(rows) for rows in found])
    return np.concatenate(found), np.cumsum(sizes) - sizes, sizes
