"""A linear model with a coefficient for each cell of each column, pair and triple of columns.

Among categories of thousands of values, the evidence is spread over many small cells. Trees can
take in only a few of those, where a ridge penalty weighs them all.
"""

import math
from itertools import combinations

import numpy as np
from scipy import optimize, sparse

from secondguess.core.classifier import TableClassifier
from secondguess.core.regressor import TableRegressor
from secondguess.core.splitting.crossfit import CrossFittingModel
from secondguess.core.splitting.folds import Fold, Folds
from secondguess.learners.boosted_trees.encodings import Axis, Crossing, TargetEncoding, axis_of
from secondguess.learners.score_losses import FoldLoss, LogLoss, ScoreLoss
from secondguess.learners.target_scale import scale_for
from secondguess.runtime.arrays import Floats, Indices, batch_slices, softmax
from secondguess.runtime.derived import derived
from secondguess.runtime.errors import counted
from secondguess.table.examples import Examples
from secondguess.table.summaries import FEWEST_ROWS
from secondguess.table.table import Table

# The most columns that are read alone, in pairs and in triples. Those of most values go first.
_COLUMNS = (60, 10, 8)
# Triples are left out where the rows would have more cells than this between them.
_MOST_CELLS = 3_000_000
# The prior variance of a row's score. The first fold tries these in turn, while they help.
_VARIANCES = (0.3, 1.2, 5.0, 20.0)
# A cell's prior variance falls with its rows by this power, since trees see the large ones.
_BY_SIZE = -0.3
_STEPS, _ROWS_AT_ONCE = 25, 4096


def crossing_widths(n_rows: int, n_columns: int) -> list[int]:
    """How many columns are read alone, in pairs and, if they are, in triples."""
    widths = [min(n_columns, most) for most in _COLUMNS]
    return widths if n_rows * n_crossings(widths) <= _MOST_CELLS else widths[:2]


def n_crossings(widths: list[int]) -> int:
    return sum(math.comb(width, size) for size, width in enumerate(widths, 1))


class CrossesModel(CrossFittingModel):
    """A cell of too few rows has no coefficient, since it would tell their values."""

    crossings_: list[Crossing]

    def _train(self, examples: Examples, folds: Folds, loss: FoldLoss) -> Floats:
        """Gives the held-out scores."""
        table = examples.table
        axes = sorted((axis_of(table, x) for x in range(len(table.schema))), key=lambda x: -x.size)
        self.crossings_ = [
            Crossing(crossed)
            for size, width in enumerate(crossing_widths(len(table), len(axes)), 1)
            for crossed in combinations(axes[:width], size)
        ]
        keys, cells = _one_hot(self._keys(table))
        solver = _Solver(cells, loss, len(self.crossings_))
        held_out = np.zeros((len(table), examples.n_outputs))
        first, *others = folds
        variance, held_out[first.test] = solver.best_variance(first)
        for fold in others:
            held_out[fold.test] = solver.held_out(fold, variance)
        self.intercepts_, slopes = solver.fit(folds.final_rows(), variance)
        # No cell has the first key, and the last coefficients are those of unknown cells.
        self.cells_ = TargetEncoding(np.append(-1, keys), np.pad(slopes, [(1, 1), (0, 0)]))
        return held_out

    @derived("crossings_")
    def _numbering(self) -> tuple[list[Axis], Indices, Indices]:
        """The axes; their strides in each crossing; and the key at which each crossing starts."""
        axes = list(dict.fromkeys(axis for crossing in self.crossings_ for axis in crossing.axes))
        strides = np.column_stack([crossing.strides(axes) for crossing in self.crossings_])
        sizes = [math.prod(axis.size for axis in crossing.axes) for crossing in self.crossings_]
        return axes, strides, np.cumsum([0, *sizes[:-1]])

    def _keys(self, table: Table) -> Indices:
        """Of shape (rows, crossings). No two crossings share one."""
        axes, strides, starts = self._numbering
        codes: Indices = np.column_stack([axis.codes(table) for axis in axes])
        return codes @ strides + starts

    def _scores(self, table: Table) -> Floats:
        def of_batch(keys: Indices) -> Floats:
            return self.cells_.of(keys.ravel()).reshape(*keys.shape, -1).sum(axis=1)

        batches = (table.take(rows) for rows in batch_slices(len(table), _ROWS_AT_ONCE))
        return np.vstack([of_batch(self._keys(batch)) for batch in batches]) + self.intercepts_

    def _describe(self) -> str:
        cells = counted(len(self.cells_.keys) - 1, "cell")
        return f"A linear model of {cells}, in {counted(len(self.crossings_), 'crossing')}."


def _one_hot(keys: Indices) -> tuple[Indices, sparse.csr_array]:
    """The sorted keys that have enough rows, and which of them each row has."""
    distinct, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    starts = np.arange(len(keys) + 1) * keys.shape[1]
    cells = sparse.csr_array((np.ones(keys.size), places.ravel(), starts))
    kept = np.flatnonzero(counts >= FEWEST_ROWS)
    return distinct[kept], cells[:, kept]


class _Solver:
    """Penalised fits on some of the rows of ``cells``, by L-BFGS."""

    def __init__(self, cells: sparse.csr_array, loss: FoldLoss, n_crossings: int) -> None:
        self._cells, self._loss, self._n_crossings = cells, loss, n_crossings

    def best_variance(self, fold: Fold) -> tuple[float, Floats]:
        """With the fold's held-out scores."""
        best, least = (_VARIANCES[0], np.empty(0)), math.inf
        for variance in _VARIANCES:
            scores = self.held_out(fold, variance)
            if (loss := self._loss.total(scores, fold.test)) >= least:
                break
            best, least = (variance, scores), loss
        return best

    def held_out(self, fold: Fold, variance: float) -> Floats:
        # A lone row has no others to be predicted from.
        intercepts, slopes = self.fit(fold.train if len(fold.train) else fold.test, variance)
        return self._cells[fold.test] @ slopes + intercepts

    def fit(self, rows: Indices, variance: float) -> tuple[Floats, Floats]:
        """The intercepts, and the slopes of shape (cells, outputs)."""
        loss, cells, intercepts = self._loss, self._cells[rows], self._loss.baseline(rows)
        # Two classes need only one score.
        outputs = np.array([[-0.5, 0.5]]) if len(intercepts) == 2 else np.eye(len(intercepts))
        sizes = cells.sum(axis=0)[:, None]
        priors = variance / self._n_crossings * np.maximum(sizes / FEWEST_ROWS, 1) ** _BY_SIZE

        def slopes_of_rows(scores: Floats) -> Floats:
            return len(rows) * loss.gradient(scores, rows) @ outputs.T

        # In these units all coefficients have about the same curvature, so few steps are needed.
        curvatures = np.square(slopes_of_rows(np.tile(intercepts, (len(rows), 1)))).mean(axis=0)
        units = (sizes >= FEWEST_ROWS) / np.sqrt(sizes * curvatures + 1 / priors)

        def objective(flat: Floats) -> tuple[float, Floats]:
            slopes = flat.reshape(units.shape) * units
            scores = cells @ slopes @ outputs + intercepts
            gradient = cells.T @ slopes_of_rows(scores) + slopes / priors
            penalty = (slopes**2 / priors).sum() / 2
            return loss.total(scores, rows) + penalty, (gradient * units).ravel()

        found = np.zeros(units.size)
        if units.any():
            limits = {"maxiter": _STEPS, "maxcor": 5}
            found = optimize.minimize(
                objective, found, jac=True, method="L-BFGS-B", options=limits
            ).x
        return intercepts, (found.reshape(units.shape) * units) @ outputs


class Crosses(CrossesModel, TableClassifier):
    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        return softmax(self._train(examples, folds, LogLoss.of(examples))) * folds.tested[:, None]

    def _proba(self, table: Table) -> Floats:
        return softmax(self._scores(table))


class CrossesRegressor(CrossesModel, TableRegressor):
    """With ``log_scale``, the cells' effects multiply."""

    def __init__(self, *, loss: str | float = "squared", log_scale: bool = False) -> None:
        self.loss = loss
        self.log_scale = log_scale

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.scale_ = scale_for(examples, self._loss, self.log_scale)
        scores = self._train(examples, folds, ScoreLoss.of(examples, self._loss, self.scale_))
        return self.scale_.predictions(scores) * folds.tested[:, None]

    def _estimate(self, table: Table) -> Floats:
        return self.scale_.predictions(self._scores(table)[:, 0])
