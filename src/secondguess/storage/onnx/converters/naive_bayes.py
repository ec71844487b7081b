"""Naive Bayes. Each kind of column gives its log likelihoods in one sum."""

from collections.abc import Iterator

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import erfcx

from secondguess.learners.bayes.gaussian import FAR_MASS, MASS_FLOOR, MAX_DEVIATIONS, Gaussians
from secondguess.learners.bayes.naive import MatrixNaiveBayes, NaiveBayesClassifier
from secondguess.learners.bayes.probabilities import LOG_GRID, smoothed
from secondguess.runtime.arrays import Floats, Mask
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor

# A column with up to so many steps times classes is listed, which is quicker than the formula.
_LISTED_CELLS = 2**14
# So that a square cannot overflow.
_MOST_STEPS = 1e150
_PIECES = 1024


def log_likelihoods(columns: dict[int, Gaussians], cells: Tensor) -> Iterator[Tensor]:
    """Terms of shape (rows, classes), which add up to those of the columns at these positions."""
    listed = [at for at, each in columns.items() if _n_cells(each) <= _LISTED_CELLS]
    computed = sorted(set(columns) - set(listed))
    for positions, method in [(listed, _from_lists), (computed, _from_formula)]:
        if positions:
            some = [columns[at] for at in positions]
            steps = ops.rint(cells[:, positions] / np.array([each.step for each in some]))
            yield method(some, steps).sum(1)


def _span(column: Gaussians, classes: Mask | slice = slice(None)) -> Floats:
    """The steps beyond which the answer is held, for these classes."""
    reach = MAX_DEVIATIONS * column.deviations + 0.5
    return np.array([(column.means - reach)[classes].min(), (column.means + reach)[classes].max()])


def _n_cells(column: Gaussians) -> float:
    """A column that never had a value needs no formula, whatever the number of classes."""
    return np.ptp(_span(column)) * len(column.means) if column.totals.any() else 0


def _from_lists(columns: list[Gaussians], steps: Tensor) -> Tensor:
    spans = np.array([_span(each) for each in columns])
    lows, highs = np.floor(spans[:, 0]), np.ceil(spans[:, 1])
    tables = [
        each._at(np.append(np.arange(low, high + 1), np.nan))
        for each, low, high in zip(columns, lows, highs, strict=True)
    ]
    places = ops.minimum(ops.maximum(steps, lows), highs) - lows
    return ops.look_up(tables, ops.where(ops.isnan(steps), -1, places))


def _from_formula(columns: list[Gaussians], steps: Tensor) -> Tensor:
    seen = np.array([each.totals > 0 for each in columns])
    lows, highs = np.array([_span(each, each.totals > 0) for each in columns]).T
    known = ops.clip(ops.fill_missing(steps, 0), -_MOST_STEPS, _MOST_STEPS)
    near = _log_masses(columns, known)
    far = _log_masses(columns, ops.minimum(ops.maximum(known, lows), highs))
    far = ops.where(seen, far, -np.inf)
    logs = ops.where(
        near.max(2, keepdims=True) < np.log(FAR_MASS),
        ops.maximum(far - far.max(2, keepdims=True), np.log(FAR_MASS)),
        ops.maximum(near, np.log(MASS_FLOOR)),
    )
    return ops.where(ops.isnan(steps)[:, :, None], 0, logs)


def _log_masses(columns: list[Gaussians], steps: Tensor) -> Tensor:
    """Of each step, in the shape (rows, columns, classes)."""
    deviations = np.array([each.deviations for each in columns])
    below = -abs(steps[:, :, None] - np.array([each.means for each in columns]))
    both = _log_ndtr((below[:, None] + [[[0.5]], [[-0.5]]]) / deviations)
    upper, lower = both[:, 0], both[:, 1]
    return upper + ops.log(1 - ops.exp(ops.minimum(lower - upper, -1e-12)))


def _log_ndtr(z: Tensor) -> Tensor:
    """The log of the normal distribution function, up to 3. ONNX Runtime has no Erf in doubles.

    Without its terms -z²/2 and log t, where t = 1 / (4 - z), it is smooth enough for a spline.
    """
    knots = np.arange(1, _PIECES + 2) / _PIECES
    smooth = np.log(erfcx((1 / knots - 4) / np.sqrt(2)) / 2 / knots)
    spline = CubicSpline(range(_PIECES + 2), np.append(-np.log(2 * np.pi) / 2, smooth))
    t = 1 / (4 - z)
    piece = ops.floor(t * _PIECES)
    within, (total, *others) = t * _PIECES - piece, [ops.take(each, piece) for each in spline.c]
    for coefficient in others:
        total = total * within + coefficient
    return total + ops.log(t) - z * z * 0.5


@convert.register
def _naive_bayes(model: NaiveBayesClassifier, rows: Rows) -> Tensor:
    first, *others = _evidence(model, rows)
    return probabilities(sum(others, first + np.log(smoothed(model.class_totals_, model.alpha))))


def probabilities(log_scores: Tensor) -> Tensor:
    below_best = log_scores - log_scores.max(1, keepdims=True)
    return ops.softmax_keeping_ties(ops.rint(below_best / LOG_GRID) * LOG_GRID)


def _evidence(model: NaiveBayesClassifier, rows: Rows) -> Iterator[Tensor]:
    learned, is_nominal = model.columns_, model.schema_.is_nominal
    if len(nominal := np.flatnonzero(is_nominal)):
        logs = [np.log(smoothed(learned[at], model.alpha)) for at in nominal]
        tables = [np.pad(each, [(0, 1), (0, 0)]) for each in logs]
        yield ops.look_up(tables, rows.codes(nominal)).sum(1)
    numeric = np.flatnonzero(~is_nominal).tolist()
    if isinstance(model, MatrixNaiveBayes) and (fine := model._fine(numeric)):
        yield _densities(model, fine, rows.cells[:, fine])
        numeric = sorted(set(numeric) - set(fine))
    yield from log_likelihoods({at: learned[at] for at in numeric}, rows.cells)


def _densities(model: MatrixNaiveBayes, fine: list[int], cells: Tensor) -> Tensor:
    steps, centres, reach, coefficients = model._quadratics(fine)
    is_missing, seen = ops.isnan(cells), model.class_totals_ > 0
    x = ops.where(is_missing, 0, ops.rint(cells / steps) - centres)
    x = ops.minimum(ops.maximum(x, -reach), reach)
    scores = ops.concatenate([(~is_missing).astype(np.float64), x, x * x]) @ coefficients
    return ops.where(seen, ops.spread_columns(scores, np.flatnonzero(seen), len(seen)), -np.inf)
