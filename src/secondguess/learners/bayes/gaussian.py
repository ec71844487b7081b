"""A column of numbers as one normal distribution a class, read at the column's own precision."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from secondguess.runtime.arrays import Floats
from secondguess.table.examples import Examples
from secondguess.table.scaling import is_constant

# No single column can rule a class out by more than this.
MASS_FLOOR = 1e-75
# Below this in every class, the floor would start to hide which class is the nearest.
FAR_MASS = MASS_FLOOR**0.5
# In standard deviations. Beyond this from every class the prediction is held, or a chance
# difference in spread would in the end give both tails to one class.
MAX_DEVIATIONS = 13


@dataclass(frozen=True, eq=False)
class Gaussians:
    """By class: the known weight, the mean and the summed squared deviations.

    Values are counted in whole ``step``s, which is the mean distance between distinct values.
    """

    step: float
    totals: Floats
    means: Floats
    squares: Floats

    @property
    def deviations(self) -> Floats:
        variances = self.squares / np.where(self.totals > 0, self.totals, 1)
        return np.maximum(np.sqrt(variances), 1 / 6)

    def log_likelihoods(self, cells: Floats) -> Floats:
        """Of shape (rows, classes), with 0 for a missing value."""
        with np.errstate(over="ignore"):
            steps = np.rint(cells / self.step)
        low, high = np.fmin.reduce(steps), np.fmax.reduce(steps)
        if not (abs(low) < 2**52 and high - low < len(steps) / 2):
            return self._at(steps)
        # Few distinct steps, so each is computed once. A missing value reads the last entry.
        table = self._at(np.append(np.arange(low, high + 1), np.nan))
        return table.take(np.fmax(steps - low, -1).astype(np.intp), axis=0)

    def _at(self, steps: Floats) -> Floats:
        # Mirrored into the lower tail, where the subtraction does not cancel.
        below, deviations = -np.abs(steps[:, None] - self.means), self.deviations
        with np.errstate(over="ignore"):
            mass = ndtr((below + 0.5) / deviations) - ndtr((below - 0.5) / deviations)
        mass[np.isnan(steps)] = 1
        logs = np.log(np.maximum(mass, MASS_FLOOR))
        if self.totals.any() and (far := mass.max(axis=1) < FAR_MASS).any():
            logs[far] = self._far_out(steps[far])
        return logs

    def _far_out(self, steps: Floats) -> Floats:
        """Log likelihoods relative to the likeliest class's, for values unlikely in them all."""
        deviations, seen = self.deviations, self.totals > 0
        reach = MAX_DEVIATIONS * deviations + 0.5
        steps = np.clip(steps, (self.means - reach)[seen].min(), (self.means + reach)[seen].max())
        below = -np.abs(steps[:, None] - self.means)
        upper, lower = log_ndtr((below + 0.5) / deviations), log_ndtr((below - 0.5) / deviations)
        logs = upper + np.log(-np.expm1(np.minimum(lower - upper, -1e-12)))
        logs[:, ~seen] = -np.inf
        return np.maximum(logs - logs.max(axis=1, keepdims=True), np.log(FAR_MASS))


def add_gaussians(first: Gaussians, second: Gaussians) -> Gaussians:
    """The moments of both together, in the finer of their steps."""
    fine, coarse = sorted([first, second], key=lambda part: (not part.totals.any(), part.step))
    if not coarse.totals.any():
        return fine
    ratio, totals = coarse.step / fine.step, fine.totals + coarse.totals
    shift = coarse.means * ratio - fine.means
    share = coarse.totals / np.where(totals > 0, totals, 1)
    squares = fine.squares + coarse.squares * ratio**2 + shift**2 * fine.totals * share
    return Gaussians(fine.step, totals, fine.means + shift * share, squares)


def fit_gaussians(cells: Floats, examples: Examples, like: Gaussians | None = None) -> Gaussians:
    """In the steps of ``like``, if that has seen a value."""
    known = ~np.isnan(cells)
    y, weights = examples.y, examples.weights
    if not known.all():
        cells, y, weights = cells[known], y[known], weights[known]
    step = like.step if like and like.totals.any() else _precision(cells)
    steps, y = np.rint(cells / step), y.astype(np.intp)
    totals = np.bincount(y, weights, examples.n_classes).astype(np.float64)
    means = np.bincount(y, weights * steps, len(totals)) / np.where(totals > 0, totals, 1)
    squares = np.bincount(y, weights * (steps - means[y]) ** 2, len(totals)).astype(np.float64)
    return Gaussians(step, totals, means, squares)


def _precision(cells: Floats) -> float:
    steps = np.diff(np.sort(cells) / 2)  # Halved so that their sum cannot overflow.
    steps = steps[steps > 0]
    if len(steps) and not is_constant(cells):
        # Summed in order, as Weka does: a value halfway between two steps must not move.
        return min(float(np.cumsum(steps)[-1]) / len(steps) * 2, np.finfo(float).max)
    return float(np.abs(cells).max(initial=0)) / 100 or 0.01
