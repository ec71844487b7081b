"""Naive Bayes, AODE and TAN."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import erfcx

from secondguess.learners.bayes.aode import AODEClassifier
from secondguess.learners.bayes.counting import LOG_GRID, smoothed
from secondguess.learners.bayes.naive import (
    FAR_MASS,
    MASS_FLOOR,
    MAX_DEVIATIONS,
    Gaussians,
    MatrixNaiveBayes,
    NaiveBayesClassifier,
)
from secondguess.learners.bayes.one_dependence import OneDependenceClassifier
from secondguess.learners.bayes.pairs import counts_at
from secondguess.learners.bayes.tan import TANClassifier
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.storage.onnx import ops, trees
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.graph import require_room
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor, apply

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
    """The steps beyond which the prediction is held, for these classes."""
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


# Stands for the logarithm of 0, and stays finite in a sum.
_NEVER = -1e30


class _Term(NamedTuple):
    """``logs`` for each of the ``keys``, and 0 for any other of the ``n_keys``.

    A row's key is ``stride`` times its code in the ``first`` column, plus that in the ``second``.
    """

    first: int
    stride: int
    second: int
    n_keys: int
    keys: Indices
    logs: Floats


@convert.register
def _tan(model: TANClassifier, rows: Rows) -> Tensor:
    terms = _naive_terms(model, np.flatnonzero(model.parents_ < 0))
    terms += chain.from_iterable(_edge_terms(model, *edge) for edge in model._edges())
    return probabilities(_sums([terms], _codes(model, rows))[:, 0])


@convert.register
def _aode(model: AODEClassifier, rows: Rows) -> Tensor:
    joints = np.maximum(model._log_joints, _NEVER)
    sums = [[_column_term(model, parent, joints)] for parent in model.parents_]
    for *edge, place in model._edges[0]:
        sums[place] += _edge_terms(model, *edge)
    sums.append(_naive_terms(model, np.arange(len(model.schema_))))
    scores = _sums(sums, _codes(model, rows))
    of_parents = ops.logsumexp(scores[:, :-1], 1)
    return probabilities(ops.where(of_parents < _NEVER / 2, scores[:, -1], of_parents))


def _codes(model: OneDependenceClassifier, rows: Rows) -> Tensor:
    """Each cell's bin or value, as a double."""
    cells, cuts = rows.cells, model.binning_.cuts
    if edges := [each for each in cuts if each is not None]:
        numeric, sources = np.flatnonzero(~model.schema_.is_nominal), np.arange(len(cuts))
        sources[numeric] = len(cuts) + np.arange(len(numeric))
        bins = trees.searchsorted(edges, cells[:, numeric], missing=np.nan)
        cells = ops.concatenate([cells, bins])[:, sources]
    return ops.fill_missing(cells, model.gap_codes_)


def _sums(sums: list[list[_Term]], codes: Tensor) -> Tensor:
    """Of shape (rows, sums, classes), with one look-up for all their terms."""
    width, n_classes = max(map(len, sums)), sums[0][0].logs.shape[1]
    nothing = sums[0][0]._replace(keys=np.empty(0, np.intp), logs=np.empty((0, n_classes)))
    terms = [term for each in sums for term in each + [nothing] * (width - len(each))]
    firsts, strides, seconds, n_keys, of_terms, logs = zip(*terms, strict=True)
    starts = np.cumsum([0, *n_keys])
    keys = np.concatenate(list(map(np.add, of_terms, starts)))
    require_room(8 * len(keys) * n_classes)
    codes = codes.astype(np.int64)
    places = codes[:, firsts] * strides + codes[:, seconds] + starts[:-1]
    if starts[-1] <= 2 * len(keys):
        table = np.zeros((starts[-1], n_classes))
        table[keys] = np.concatenate(logs)
    else:
        table = np.concatenate([*logs, np.zeros((1, n_classes))])
        listed = {"keys_tensor": keys, "values_tensor": np.arange(len(keys))}
        places = apply("LabelEncoder", places, **listed, default_tensor=np.array([len(keys)]))
    return ops.take(table, places.reshape_rows(len(sums), width)).sum(2)


def _naive_terms(model: OneDependenceClassifier, columns: Indices) -> list[_Term]:
    """The first takes the prior too."""
    logs = np.log(model._shares)
    first, *others = (_column_term(model, column, logs) for column in columns)
    prior = np.log(smoothed(model.class_totals_, model.alpha))
    return [first._replace(logs=first.logs + prior), *others]


def _column_term(model: OneDependenceClassifier, column: int, logs: Floats) -> _Term:
    """From logarithms in the layout of ``values_.counts``."""
    start, size = model.values_.starts[column], model.values_.sizes[column]
    return _by_value(column, logs[start : start + size])


def _by_value(column: int, logs: Floats) -> _Term:
    return _Term(column, 0, column, len(logs), np.arange(len(logs)), logs)


def _edge_terms(
    model: OneDependenceClassifier, parent: int, child: int, pair: int
) -> Iterator[_Term]:
    """Log P(child | parent, class). A large pair lists only the combinations that are special.

    One that no row had is a numerator, by the child's value, over a denominator, by the parent's.
    """
    values, pairs, n_classes = model.values_, model.pairs_, len(model.class_totals_)
    n_parent, n_child = values.sizes[[parent, child]]

    def logs_at(a: Indices, b: Indices) -> Floats:
        codes = np.zeros((len(values.sizes), len(a)), np.int32)
        codes[parent], codes[child] = a, b
        scores = np.zeros((1, len(a), n_classes))
        model._add_edges(scores, codes, np.array([[parent, child, pair, 0]]))
        return scores[0]

    stored = pairs.keys[pairs.key_starts[pair] : pairs.key_starts[pair + 1]] // n_classes
    if not len(stored):
        keys = np.arange(n_parent * n_child)
        yield _Term(parent, n_child, child, len(keys), keys, logs_at(*np.divmod(keys, n_child)))
        return

    shares = model._shares[values.starts[child] :][:n_child]
    priors = model.backoff * shares if model.backoff > 0 else np.full_like(shares, model.alpha)
    each_a, each_b = np.arange(n_parent), np.arange(n_child)
    with_first = counts_at(pairs, pair, each_a * (n_child if parent < child else 1), n_classes)
    by_parent = logs_at(each_a, 0 * each_a) - np.log(with_first + priors[0])
    yield _by_value(parent, by_parent)
    yield _by_value(child, np.log(priors))

    occurring = stored if parent < child else stored % n_parent * n_child + stored // n_parent
    with_missing = np.append(each_a * n_child + n_child - 1, (n_parent - 1) * n_child + each_b)
    keys = np.union1d(occurring, with_missing)
    a, b = np.divmod(keys, n_child)
    rest = logs_at(a, b) - by_parent[a] - np.log(priors[b])
    yield _Term(parent, n_child, child, n_parent * n_child, keys, rest)
