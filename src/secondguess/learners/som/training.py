"""Kohonen's batch algorithm on a rectangular grid, and the unit nearest to each row.

Each epoch finds every row's nearest unit, and moves each unit to the mean of the rows that fell
near it on the grid. "Near" is a Gaussian, which starts wide, to order the map, and then narrows.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.kernels import kernel
from secondguess.runtime.parallel import in_threads
from secondguess.runtime.progress import epoch_bar
from secondguess.table.design import Design
from secondguess.table.table import Table

# A missing cell counts this much of a known one: just enough to place a row with nothing else.
MISSING_WEIGHT = 1e-3
# Distances are taken for this many pairs of a row and a unit at once, which fits a cache.
PAIRS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Points:
    """``cells`` is imputed. ``trust`` is each cell's weight, or None if none was missing."""

    cells: Floats
    trust: Floats | None

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Indices | slice) -> "Points":
        return Points(self.cells[rows], None if self.trust is None else self.trust[rows])

    def terms(self, dtype: Any = np.float64) -> np.ndarray:
        """``[ trust × cells | trust ]``, with one column of ones for the trust if there is none.

        Their sums give a unit's mean, and their product with ``unit_terms`` gives distances.
        """
        if self.trust is None:
            return np.column_stack([self.cells, np.ones(len(self))]).astype(dtype, copy=False)
        return np.hstack([self.trust * self.cells, self.trust], dtype=dtype)

    def distances(self, others: Floats) -> Floats:
        """From each row to its own counterpart."""
        squares = (self.cells - others) ** 2
        return np.sqrt((squares if self.trust is None else squares * self.trust).sum(axis=1))


def as_points(design: Design, table: Table) -> Points:
    """Two rows that differ in a category are √2 apart, as standardised numbers usually are."""
    with np.errstate(over="ignore"):
        cells = design.dense(table).clip(-1e15, 1e15)
    cells *= _stretches(design)
    missing = np.isnan(table.cells)[:, design.sources]
    return Points(cells, np.where(missing, MISSING_WEIGHT, 1.0) if missing.any() else None)


def as_cells(design: Design, units: Floats, position: int) -> Floats:
    """The way back, for one column: each unit's number, or the code of its likeliest category."""
    if position in design.numeric:
        at = design.numeric.tolist().index(position)
        spread = np.nan_to_num(design.scaling.spread[at], posinf=0)
        return design.scaling.centre[at] + spread * units[..., at]
    slots = design.slots[design.nominal.tolist().index(position)][:-1]
    shares = np.where(slots >= 0, (units / _stretches(design))[..., slots], 0)
    if np.count_nonzero(slots >= 0) == 1:  # Two categories share one indicator.
        shares[..., np.argmax(slots < 0)] = 1 - shares.sum(axis=-1)
    return shares.argmax(axis=-1).astype(np.float64)


def _stretches(design: Design) -> Floats:
    """√2 for a column of two categories, which has one indicator where others have one each."""
    is_lone = np.bincount(design.sources)[design.sources] == 1
    is_lone[: len(design.numeric)] = False
    return np.where(is_lone, np.sqrt(2), 1.0)


def unit_terms(units: Floats, like: np.ndarray) -> np.ndarray:
    """With rows' terms, these give squared distances, less a part that all units share."""
    squares = units**2
    if like.shape[1] == units.shape[1] + 1:
        squares = squares.sum(axis=1, keepdims=True)
    return np.vstack([-2 * units.T, squares.T], dtype=like.dtype)


def nearest_units(terms: np.ndarray, units: Floats, n_jobs: int | None = None) -> Indices:
    theirs, size = unit_terms(units, terms), PAIRS_AT_ONCE // len(units)
    if len(terms) <= size:
        return (terms @ theirs).argmin(axis=1)
    chunks = (terms[rows] for rows in batch_slices(len(terms), size))
    return np.concatenate(list(in_threads(lambda x: (x @ theirs).argmin(axis=1), chunks, n_jobs)))


MAX_AUTOMATIC_UNITS = 400
# While the neighbourhood is wide, this many rows for each unit place the units as well as all do.
SAMPLED_ROWS_PER_UNIT = 10
EPOCHS_ON_ALL_ROWS = 4
# Below this radius, neighbours no longer pull an empty unit to where the rows are.
FILLING_RADIUS = 0.4
# Beyond this many columns, an exact decomposition would cost more than the training.
MAX_EXACT_WIDTH = 300


@dataclass(frozen=True, eq=False)
class Plane:
    """The two directions in which the rows spread most, each as long as its deviation."""

    centre: Floats
    axes: Floats

    def shape_for(self, n_rows: int, fewest_units: int) -> tuple[int, int]:
        """About 5√rows units, on a grid that is longer where the rows are."""
        n_units = max(min(5 * math.sqrt(n_rows), MAX_AUTOMATIC_UNITS), fewest_units)
        long, short = np.linalg.norm(self.axes, axis=1)
        ratio = 2.0 if long >= 2 * short else long / short
        height = max(round(math.sqrt(n_units / ratio)), 1)
        return height, max(round(n_units / height), 1)

    def grid(self, shape: tuple[int, int]) -> Floats:
        """Units spread evenly over the plane, with the grid's longer side on the longer axis."""
        places = (np.indices(shape).reshape(2, -1).T + 0.5) / shape * 4 - 2
        return self.centre + places @ (self.axes if shape[0] > shape[1] else self.axes[::-1])


def principal_plane(cells: Floats, weights: Floats) -> Plane:
    shares = weights / weights.sum()
    centre = shares @ cells
    centred = (cells - centre) * np.sqrt(shares)[:, None]
    if cells.shape[1] <= MAX_EXACT_WIDTH:
        variances, vectors = np.linalg.eigh(centred.T @ centred)
        found = (vectors * np.sqrt(variances.clip(min=0))).T[::-1][:2]
    else:
        _, deviations, directions = randomized_svd(centred, 2, random_state=0)
        found = deviations[:, None] * directions
    axes = np.zeros((2, cells.shape[1]))
    # A direction's sign is arbitrary. Fixing it keeps the map from flipping between machines.
    leans_back = found @ np.sqrt(np.arange(1, cells.shape[1] + 1)) < 0
    axes[: len(found)] = np.where(leans_back[:, None], -found, found)
    return Plane(centre, axes)


def organize(
    points: Points,
    weights: Floats,
    units: Floats,
    shape: tuple[int, int],
    radii: Floats,
    random: np.random.Generator,
    n_jobs: int | None,
) -> Floats:
    """The units after an epoch at each radius."""
    # In single precision, which is twice as fast, and exact enough about the rows' own centre.
    centre = units.mean(axis=0)
    points = Points(points.cells - centre, points.trust)
    terms = points.terms(np.float32)
    units, width = units - centre, units.shape[1]
    n_sampled = SAMPLED_ROWS_PER_UNIT * len(units)
    with epoch_bar(len(radii)) as show:
        for epoch, radius in enumerate(radii):
            rows: Indices | slice = slice(None)
            if len(terms) > 2 * n_sampled and epoch < len(radii) - EPOCHS_ON_ALL_ROWS:
                rows = random.choice(len(terms), n_sampled, replace=False)
            batch = terms[rows]
            nearest = nearest_units(batch, units, n_jobs)
            if radius < FILLING_RADIUS and not np.bincount(nearest, minlength=len(units)).all():
                errors = points.take(rows).distances(units[nearest]) * weights[rows]
                _fill_empty_units(nearest, errors, *shape)
            sums = _sums(batch, weights[rows], nearest, len(units))
            across = _neighbourhood(shape[1], radius) @ sums.reshape(*shape, -1)
            down = _neighbourhood(shape[0], radius) @ across.reshape(shape[0], -1)
            sums = down.reshape(sums.shape)
            # A unit too far from every row's unit to feel any of them stays where it is.
            np.divide(sums[:, :width], sums[:, width:], out=units, where=sums[:, width:] > 1e-200)
            show(None)
    return units + centre


def _neighbourhood(size: int, radius: float) -> Floats:
    """Along one side. A Gaussian over the grid is the product of one along each."""
    places = np.arange(size) / radius
    return np.exp(-0.5 * (places - places[:, None]) ** 2)


@kernel
def _fill_empty_units(nearest: Indices, errors: Floats, height: int, width: int) -> None:
    """Hand each empty unit the worst-fitted row that one of its neighbours can spare."""
    counts, worst = np.zeros(height * width, np.intp), np.full(height * width, -1)
    for row in range(len(nearest)):
        unit = nearest[row]
        counts[unit] += 1
        if worst[unit] < 0 or errors[row] > errors[worst[unit]]:
            worst[unit] = row
    for unit in range(len(counts)):
        if counts[unit]:
            continue
        giver, largest = -1, 0.0
        y, x = divmod(unit, width)
        for i in range(max(y - 1, 0), min(y + 2, height)):
            for j in range(max(x - 1, 0), min(x + 2, width)):
                other = i * width + j
                if counts[other] > 1 and errors[worst[other]] > largest:
                    giver, largest = other, errors[worst[other]]
        if giver >= 0:
            nearest[worst[giver]], counts[giver] = unit, 1


@kernel
def _sums(terms: np.ndarray, weights: Floats, nearest: Indices, n_units: int) -> Floats:
    sums = np.zeros((n_units, terms.shape[1]))
    for row in range(len(terms)):
        unit, weight = nearest[row], weights[row]
        for column in range(terms.shape[1]):
            sums[unit, column] += weight * terms[row, column]
    return sums
