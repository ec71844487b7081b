"""An additive imitation of a model: a term for each cell, on a scale where the terms add up.

It learns from probes. A probe changes one cell of a background row to that of another, and sees
how far the model moves. A Gaussian process turns a column's probes into a term for each of its
background cells. Any other cell takes the term of the nearest of those, or is probed itself.
"""

from typing import NamedTuple

import numpy as np

from secondguess.core.effects.scales import AdditiveScale, Respond
from secondguess.core.effects.shapley import scattered
from secondguess.runtime.arrays import Floats, Indices, Mask, batch_slices
from secondguess.runtime.parallel import random_generator
from secondguess.table.table import Table

# All the columns share so many probes, and those that moved the model most share as many again.
_PROBES, _FEWEST_PROBES, _MOST_PROBES = 4000, 4, 100
_CELLS_AT_ONCE = 2**21
# What a row's other cells add to the variance of a probe, as a part of the terms' own.
_NOISE = 0.3
# So many of a row's cells may be probed, each in the background rows whose cells are nearest.
_OWN_CELLS, _NEAREST = 6, 2
# A cell needs no probe if it is within so many standard deviations of one of the background.
_NEAR = 0.1
_FARTHEST = 10
# The part of a move's square that is in doubt, however well the probes agreed.
_OF_MOVE = 0.1


class _Cells(NamedTuple):
    """``places`` are the ``values`` in standard units, and zero for those that are no numbers."""

    values: Floats
    places: Floats
    is_number: Mask

    def at(self, *index: Indices | slice | None) -> "_Cells":
        return _Cells(self.values[index], self.places[index], self.is_number[index])

    def distances(self, others: "_Cells") -> Floats:
        """Zero only between equal cells. Categories are 1 apart, and so is a missing cell."""
        least = np.where(self.is_number & others.is_number, 1e-9, 1.0)
        return np.abs(self.places - others.places) + least * (self.values != others.values)


class Neighbours(NamedTuple):
    """A row's ``distances`` from each cell of the background, and by column the ``nearest`` rows.

    ``probes`` put its cells of the ``far`` columns into those.
    """

    distances: Floats
    nearest: Indices
    far: Indices
    probes: Floats


class Imitation(NamedTuple):
    """How far each of a row's cells would move each background row's scores.

    ``moves`` are of shape (background rows, columns, scores). ``doubts`` have no last axis, and are
    their variances, up to a common factor.
    """

    moves: Floats
    doubts: Floats


class Surrogate:
    """Of the ``used`` columns alone. ``outputs`` and ``scores`` are the background's."""

    def __init__(
        self, respond: Respond, scale: AdditiveScale, background: Table, used: Indices
    ) -> None:
        self.scale, self.outputs = scale, respond(background)
        self.scores = scale.forward(self.outputs)
        self._background, self._used = background, used
        known = np.ma.masked_invalid(background.cells[:, used])
        # Truths are numbers if the table came as an array, and must give the same effects.
        is_truth = np.isin(known.filled(0), (0, 1)).all(axis=0)
        self._is_nominal = background.schema.is_nominal[used] | is_truth
        self._sizes = np.abs(known).max(axis=0).filled(0).clip(1e-300)  # Squares can overflow.
        self._means = (known / self._sizes).mean(axis=0).filled(0)
        self._spreads = (known / self._sizes).std(axis=0).filled(0).clip(1e-9)
        self._cells = self._placed(background.cells)

        self._terms = np.zeros((*known.shape, self.scores.shape[1]))
        # By column: the probes' squared moves, and what the terms miss of them, by their distance.
        self._steepness, self._unexplained, n_probes = np.zeros((3, len(used)))
        leading, n_leading = np.arange(len(used)), _PROBES // _MOST_PROBES
        if len(used) > n_leading:
            n_probes[:] = max(_PROBES // len(used), _FEWEST_PROBES)
            self._learn(respond, leading, int(n_probes[0]))
            leading = np.argsort(-self._steepness, kind="stable")[:n_leading]
        n_probes[leading] = _MOST_PROBES
        self._learn(respond, leading, _MOST_PROBES)
        # A few probes can all miss, so each column is credited with one like the others'.
        for sizes in (self._steepness, self._unexplained):
            sizes += sizes.mean() / n_probes + 1e-24

    def neighbours(self, row: Floats) -> Neighbours:
        distances = self._placed(row).distances(self._cells)
        order, columns = scattered(len(distances)), np.arange(len(self._used))
        left, nearest = distances[order], np.empty((_NEAREST, len(columns)), np.intp)
        for rows in nearest:
            rows[:] = left.argmin(axis=0)
            left[rows, columns] = np.finfo(float).max
        nearest = order[nearest]
        gaps = distances[nearest[0], columns]
        far = np.argsort(-gaps * self._steepness, kind="stable")[:_OWN_CELLS]
        far = far[gaps[far] > _NEAR]
        probes = self._background.cells[nearest[:, far]]
        probes[:, np.arange(len(far)), self._used[far]] = row[self._used[far]]
        return Neighbours(distances, nearest, far, probes.reshape(-1, len(row)))

    def imitate(self, row: Neighbours, of_probes: Floats) -> Imitation:
        """``of_probes`` are the model's outputs for the row's probes."""
        nearest, starts = (row.nearest[0], np.arange(len(self._used))), row.nearest[:, row.far]
        terms = self._terms[nearest]
        probed = self.scale.forward(of_probes).reshape(self.scores[starts].shape)
        terms[row.far] = (self._terms[starts, row.far] + probed - self.scores[starts]).mean(axis=0)
        moves = terms - self._terms
        doubts = self._unexplained * row.distances + self._steepness * row.distances[nearest]
        return Imitation(moves, doubts + _OF_MOVE * np.einsum("rcs,rcs->rc", moves, moves) + 1e-99)

    def _placed(self, rows: Floats) -> _Cells:
        values = rows[..., self._used]
        is_number = ~np.isnan(values) & ~self._is_nominal
        with np.errstate(over="ignore"):
            places = (values / self._sizes - self._means) / self._spreads
        places = np.where(is_number, places.clip(-_FARTHEST, _FARTHEST), 0)
        # No cell is infinite, so that can stand for a missing one, and equals itself.
        return _Cells(np.where(np.isnan(values), np.inf, values), places, is_number)

    def _learn(self, respond: Respond, columns: Indices, n_probes: int) -> None:
        random, (schema, usual) = (
            random_generator(0),
            (self._background.schema, self._background.cells),
        )
        for part in batch_slices(len(columns), max(_CELLS_AT_ONCE // n_probes // len(schema), 1)):
            some = columns[part]
            pairs = [_probe_pairs(self._cells.values[:, x], n_probes, random) for x in some]
            starts, donors = np.stack(pairs, axis=1)
            cells, at = usual[starts], self._used[some, None]
            cells[np.arange(len(some))[:, None], np.arange(n_probes), at] = usual[donors, at]
            scores = self.scale.forward(respond(Table(schema, cells.reshape(-1, len(schema)))))
            self._fit(some, starts, donors, scores.reshape(*starts.shape, -1) - self.scores[starts])

    def _fit(self, columns: Indices, starts: Indices, donors: Indices, moves: Floats) -> None:
        """``starts`` and ``donors`` are the probes' background rows, of shape (columns, probes)."""
        cells = self._cells.at(np.arange(len(self.scores))[:, None], columns[:, None, None])
        before, after = (
            self._cells.at(x[:, None], columns[:, None, None]) for x in (starts, donors)
        )
        # Each term's covariance with each probe's move: of a straight line and a random walk.
        with_terms = cells.places * (after.places - before.places)
        with_terms += (cells.distances(before) - cells.distances(after)) / 2
        each = np.arange(len(columns))[:, None]
        among = with_terms[each, donors] - with_terms[each, starts]
        inverse = np.linalg.inv(among + np.eye(starts.shape[1]) * (_NOISE * among + 1e-3))
        weights = inverse @ moves
        self._terms[:, columns] = (with_terms @ weights).swapaxes(0, 1)
        left_out = weights / np.diagonal(inverse, axis1=1, axis2=2)[..., None]
        distance = before.distances(after).sum(axis=(1, 2)).clip(1e-9)
        self._steepness[columns] = np.square(moves).sum(axis=(1, 2)) / distance
        self._unexplained[columns] = np.square(left_out).sum(axis=(1, 2)) / distance


def _probe_pairs(cells: Floats, n_probes: int, random: np.random.Generator) -> Indices:
    """The rows to change, and those that give them this cell: spread over its distinct values."""
    _, first, codes = np.unique(cells, return_index=True, return_inverse=True)
    values = ((np.arange(n_probes) + 0.5) * len(first) / n_probes).astype(np.intp)
    starts = np.resize(random.permutation(len(cells)), n_probes)
    # A row that has the value already would show nothing.
    values = np.where(
        values == codes[starts], (values + max(len(first) // 2, 1)) % len(first), values
    )
    return np.array([starts, first[values]])
