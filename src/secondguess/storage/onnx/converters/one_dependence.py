"""TAN and AODE, as sums of log probabilities that are looked up by the values of two columns."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from secondguess.learners.bayes.aode import AODEClassifier
from secondguess.learners.bayes.one_dependence import OneDependenceClassifier
from secondguess.learners.bayes.pairs import counts_at
from secondguess.learners.bayes.probabilities import smoothed
from secondguess.learners.bayes.tan import TANClassifier
from secondguess.runtime.arrays import Floats, Indices
from secondguess.storage.onnx import ops, trees
from secondguess.storage.onnx.converters.naive_bayes import probabilities
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.graph import require_room
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor, apply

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
