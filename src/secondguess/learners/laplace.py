"""Kernel ridge regression with a Laplace kernel, of class indicators or of a number."""

from functools import reduce
from typing import ClassVar

import numpy as np
from scipy import linalg

from secondguess.core.classifier import TableClassifier
from secondguess.core.regressor import TableRegressor
from secondguess.core.splitting.crossfit import CrossFittingModel
from secondguess.core.splitting.folds import Folds
from secondguess.learners.coordinates import draw_centres, fit_coordinates
from secondguess.learners.target_scale import fit_target_scale
from secondguess.runtime.arrays import Floats, batch_slices, softmax
from secondguess.runtime.kernels import kernel
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_ROWS_AT_ONCE = 2048
# From fitted indicators to log odds, before the pool calibrates them.
SLOPE = 4.0
_RIDGE_FACTORS = (1.0, 0.2, 0.03)


class LaplaceModel(CrossFittingModel):
    """The kernel is exp(-distance / mean distance), and each output's score is a sum of kernels.

    They have at most ``n_centres`` synthetic centres, so the cost is linear in the rows, not cubic.
    Of ``ridge`` and two lighter ones, the best out of fold is kept.
    """

    _upgrades: ClassVar = [Upgrade("synthetic-centres", add={"centres_are_rows_": True})]

    def __init__(
        self, *, ridge: float = 0.3, n_centres: int = 1000, random_state: Seed = 0
    ) -> None:
        self.ridge = ridge
        self.n_centres = n_centres
        self.random_state = random_state

    def _learned_columns(self, examples: Examples) -> Floats:
        """The target as what the scores should be, of shape (rows, outputs)."""
        raise NotImplementedError

    def _from_scores(self, scores: Floats) -> Floats:
        raise NotImplementedError

    @property
    def _holds_rows(self) -> bool:
        return self.centres_are_rows_

    def _fit(self, examples: Examples) -> None:
        self._fit_folds(examples, Folds.none(len(examples)))

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        points = self._place_centres(examples)
        weights = examples.weights / examples.weights.mean()
        truths = self._learned_columns(examples)
        self.prior_ = np.average(truths, axis=0, weights=weights)

        # The normal equations are sums over rows, so a fold's are the total less the rest.
        parts = {}
        for number in np.unique(folds.fold_of).tolist():
            rows = folds.fold_of == number
            parts[number] = self._sums(points[rows], truths[rows], weights[rows])
        penalty = self._similarities(self.centres_.T)
        gram = reduce(np.add, (own_gram for own_gram, _ in parts.values()))
        moments = np.sum([own_moments for _, own_moments in parts.values()], axis=0)

        ridges, left = [self.ridge * x for x in _RIDGE_FACTORS], (gram, moments)
        held_out = np.tile(self.prior_, (len(examples), len(ridges), 1))
        for number in reversed(folds.numbers() if len(parts) > 1 else []):
            (train, test), (own_gram, own_moments) = folds.fold(number), parts[number]
            rest = left[0] - own_gram, left[1] - own_moments
            if folds.barred is not None:
                rest = self._sums(points[train], truths[train], weights[train])
            prior = np.average(truths[train], axis=0, weights=weights[train])
            tried = np.hstack([_solve(rest[0] + x * penalty, rest[1], prior) for x in ridges])
            held_out[test] = (
                self._fitted(points[test], tried).reshape(len(test), len(ridges), -1) + prior
            )
            if folds.forward:  # The earlier folds leave these rows out too.
                left = rest
        errors = (weights * folds.tested) @ np.square(held_out - truths[:, None]).sum(axis=2)
        best = int(errors.argmin())
        self.coefficients_ = _solve(gram + ridges[best] * penalty, moments, self.prior_)
        return self._from_scores(held_out[:, best])

    def _predictions(self, table: Table) -> Floats:
        return self._from_scores(
            self._fitted(self._points(table), self.coefficients_) + self.prior_
        )

    def _is_sound(self) -> bool:
        points = self._points(Table(self.schema_, np.full((1, len(self.schema_)), np.nan)))
        is_as_wide = self.caps_.shape == self.centres_.shape[:1] == points.shape[1:]
        return self.centres_.ndim == 2 and is_as_wide

    def _describe(self) -> str:
        return f"Ridge regression on a Laplace kernel, around {self.centres_.shape[1]:,} centres."

    def _place_centres(self, examples: Examples) -> Floats:
        table = examples.table
        self.coordinates_ = fit_coordinates(table, examples.weights)
        numeric = self.coordinates_.numeric
        self.marked_ = numeric[np.isnan(table.cells[:, numeric]).any(axis=0)]
        points = self._points(table)
        self.caps_ = np.where(np.arange(points.shape[1]) < 2 * len(numeric), np.inf, 1.0)
        self._centre_on(points, self.n_centres)
        return points

    def _centre_on(self, points: Floats, n_centres: int) -> None:
        rng = random_generator(self.random_state)
        numbers, codes = np.hsplit(points, [2 * len(self.coordinates_.numeric)])
        centres = draw_centres(numbers, codes, min(n_centres, len(points)), rng)
        self.centres_, self.centres_are_rows_ = np.ascontiguousarray(centres.T), False
        some = points[rng.permutation(len(points))[:200]]
        self.scale_ = float(_distances(some, self.centres_, self.caps_).mean()) or 1

    def _points(self, table: Table) -> Floats:
        """Both views of the numbers, at half weight; then codes, which differ by at most 1."""
        coordinates, numeric = self.coordinates_, self.coordinates_.numeric
        views = [
            view(table).cells[:, numeric] for view in (coordinates.standard, coordinates.ranked)
        ]
        codes = np.fmax(table.cells[:, table.schema.is_nominal], -1)
        missing = np.isnan(table.cells[:, self.marked_])
        return np.ascontiguousarray(
            np.hstack([np.nan_to_num(np.hstack(views)) / 2, codes, missing])
        )

    def _similarities(self, points: Floats) -> Floats:
        distances = _distances(np.ascontiguousarray(points), self.centres_, self.caps_)
        distances /= -self.scale_
        return np.exp(distances, out=distances)

    def _sums(self, points: Floats, truths: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The moments end with those of a column of ones, by which they can be centred."""
        n_centres, truths = self.centres_.shape[1], np.column_stack([truths, np.ones(len(truths))])
        gram, moments = np.zeros((n_centres, n_centres)), np.zeros((n_centres, truths.shape[1]))
        for rows in batch_slices(len(points), _ROWS_AT_ONCE):
            roots = np.sqrt(weights[rows])[:, None]
            similarities = self._similarities(points[rows]) * roots
            gram += similarities.T @ similarities
            moments += similarities.T @ (truths[rows] * roots)
        return gram, moments

    def _fitted(self, points: Floats, coefficients: Floats) -> Floats:
        batches = np.array_split(points, len(points) // _ROWS_AT_ONCE + 1)
        return np.vstack([self._similarities(batch) @ coefficients for batch in batches])


class LaplaceRidge(LaplaceModel, TableClassifier):
    def _learned_columns(self, examples: Examples) -> Floats:
        return np.eye(examples.n_classes)[examples.y]

    def _from_scores(self, scores: Floats) -> Floats:
        return softmax(SLOPE * scores)

    def _proba(self, table: Table) -> Floats:
        return self._predictions(table)


def _solve(gram: Floats, moments: Floats, prior: Floats) -> Floats:
    """Coefficients for the learned columns less their mean, ``prior``. Overwrites ``gram``."""
    # Centres that coincide would make it singular.
    gram.flat[:: len(gram) + 1] *= 1 + 1e-9
    factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    centred = moments[:, :-1] - moments[:, -1:] * prior
    return linalg.cho_solve(factor, centred, check_finite=False)


def _distances_by_column(points: Floats, centres: Floats, caps: Floats) -> Floats:
    distances = np.zeros((len(points), centres.shape[1]))
    terms = np.empty_like(distances)
    for cells, others, cap in zip(points.T, centres, caps, strict=True):
        np.abs(np.subtract(others, cells[:, None], out=terms), out=terms)
        distances += np.minimum(terms, cap, out=terms)
    return distances


@kernel(
    twin=_distances_by_column,
    python_seconds=lambda points, centres, caps: (
        3e-9 * len(points) * centres.size + 5e-6 * len(caps)
    ),
)
def _distances(points: Floats, centres: Floats, caps: Floats) -> Floats:
    """Sums of capped differences, from points (rows, columns) to centres (columns, centres)."""
    distances = np.zeros((len(points), centres.shape[1]))
    for row in range(len(points)):
        sums = distances[row]
        for column in range(len(caps)):
            cell, cap, others = points[row, column], caps[column], centres[column]
            for centre in range(len(sums)):
                sums[centre] += min(abs(others[centre] - cell), cap)
    return distances


# The small fits that weigh the columns: how many, their rows and centres, and the rows shuffled.
_PILOTS, _PILOT_ROWS, _PILOT_CENTRES, _SHUFFLED_ROWS = 2, 3000, 400, 200
# With fewer rows for each column, the weights would fit noise and flatter the held-out errors.
_ROWS_A_COLUMN = 20


class LaplaceRidgeRegressor(LaplaceModel, TableRegressor):
    """With ``log_scale`` it predicts a geometric mean, which the pool's calibration then raises."""

    def __init__(
        self,
        *,
        log_scale: bool = False,
        ridge: float = 0.3,
        n_centres: int = 1000,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(ridge=ridge, n_centres=n_centres, random_state=random_state)
        self.log_scale = log_scale

    def _learned_columns(self, examples: Examples) -> Floats:
        self.target_scale_ = fit_target_scale(examples, self.log_scale and examples.y.min() > 0)
        return self.target_scale_.scores(examples.y)[:, None]

    def _from_scores(self, scores: Floats) -> Floats:
        return self.target_scale_.predictions(scores)

    def _estimate(self, table: Table) -> Floats:
        return self._predictions(table)[:, 0]

    def _points(self, table: Table) -> Floats:
        return super()._points(table) * self.stretches_

    def _place_centres(self, examples: Examples) -> Floats:
        self.stretches_ = np.ones(1)
        points = super()._place_centres(examples)
        if len(points) < _ROWS_A_COLUMN * len(examples.table.schema) or not points.size:
            return points
        rows = random_generator(self.random_state).permutation(len(points))[:_PILOT_ROWS]
        scores, caps = self._learned_columns(examples)[rows, 0], self.caps_
        for _ in range(_PILOTS):
            self.stretches_ = self._slopes(points[rows], scores - scores.mean(), caps)
            self.caps_ = caps * self.stretches_
        self._centre_on(points := points * self.stretches_, self.n_centres)
        return points

    def _slopes(self, points: Floats, scores: Floats, caps: Floats) -> Floats:
        """How steeply a small fit changes along each coordinate, as multiples of the mean."""
        stretched = points * self.stretches_
        self._centre_on(stretched, _PILOT_CENTRES)
        similarities = self._similarities(stretched)
        gram = similarities.T @ similarities + self.ridge * self._similarities(self.centres_.T)
        gram.flat[:: len(gram) + 1] *= 1 + 1e-9
        coefficients = linalg.cho_solve(linalg.cho_factor(gram), similarities.T @ scores)
        terms, changes = similarities[:_SHUFFLED_ROWS] * coefficients, np.empty(len(caps))
        for column, (centres, cap) in enumerate(zip(self.centres_, self.caps_, strict=True)):
            gaps = np.minimum(np.abs(stretched[:_SHUFFLED_ROWS, column, None] - centres), cap)
            # Each row takes the cell of the row before.
            moved = terms * np.expm1((gaps - np.roll(gaps, 1, axis=0)) / self.scale_)
            changes[column] = np.sqrt(np.mean(moved.sum(axis=1) ** 2))
        shuffled = points[:_SHUFFLED_ROWS]
        steps = np.minimum(np.abs(shuffled - np.roll(shuffled, 1, axis=0)), caps)
        # The small additions keep every coordinate in play, and a rare flag from leading.
        slopes = (changes + 0.01 * changes.mean() + 1e-12) / (np.sqrt((steps**2).mean(0)) + 0.1)
        return slopes / slopes.mean()
