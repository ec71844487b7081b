"""Laplace kernel regression of a number, with distances that follow the columns that matter."""

import numpy as np
from scipy import linalg

from secondguess.core.regressor import TableRegressor
from secondguess.learners.laplace import LaplaceModel
from secondguess.learners.target_scale import fit_target_scale
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_RIDGE_FACTORS = (1.0, 0.2, 0.03)
# The small fits that weigh the columns: how many, their rows and centres, and the rows shuffled.
_PILOTS, _PILOT_ROWS, _PILOT_CENTRES, _SHUFFLED_ROWS = 2, 3000, 400, 200
# With fewer rows for each column, the weights would fit noise and flatter the held-out answers.
_ROWS_A_COLUMN = 20


class LaplaceRidgeRegressor(LaplaceModel, TableRegressor):
    """With ``log_scale`` it answers a geometric mean, which the pool's calibration then raises."""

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
        return self.target_scale_.answers(scores)

    def _ridges(self) -> list[float]:
        return [factor * self.ridge for factor in _RIDGE_FACTORS]

    def _estimate(self, table: Table) -> Floats:
        return self._answers(table)[:, 0]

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
